"""Published checkpoints, turned into our parameters."""
