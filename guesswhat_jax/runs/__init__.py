"""A run folder as a passive record: what it holds, whose it is, and who may write to it."""
