"""Finds and opens photographs, and reads what their boxes hold."""
