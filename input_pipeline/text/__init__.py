"""Vocabularies, and dialogues as tokens."""
