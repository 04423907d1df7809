"""The one training loop, with its mesh, checkpoints and logs."""
