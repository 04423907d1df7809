"""Users' files, to checked records, to a prepared dataset, to batches."""
