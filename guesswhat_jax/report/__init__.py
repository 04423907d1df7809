"""Assembles results once, and shows them as text, Markdown, HTML, CSV and LaTeX."""
