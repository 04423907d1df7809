"""Decoding, whole games, and the rules of SPIEL."""
