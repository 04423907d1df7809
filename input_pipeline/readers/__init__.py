"""Readers of the files that users bring: games, scenes, questions, attributes and vectors."""
