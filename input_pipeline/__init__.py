"""Turns users' files into checked records, then a prepared dataset, then batches."""
