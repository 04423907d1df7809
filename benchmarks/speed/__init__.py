"""Times our code beside the PyTorch peer, on the same work."""
