"""Turns games into the batches of each objective."""
