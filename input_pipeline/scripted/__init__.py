"""Scripted, truthful games for scenes that have no dialogues."""
