"""Runs published networks on photographs, to find objects and to describe them."""
