"""The HTML report, its plots and tables, and the play page. All of it takes plain values."""
