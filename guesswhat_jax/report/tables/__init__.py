"""The report's tables, and the ways in which they are written."""
