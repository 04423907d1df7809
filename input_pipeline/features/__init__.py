"""Region features: their files, their store in a dataset, and their place in a batch."""
