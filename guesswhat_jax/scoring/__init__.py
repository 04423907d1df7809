"""Turns predictions into metrics, and says by which protocol they were got."""
