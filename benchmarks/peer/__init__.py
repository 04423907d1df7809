"""The same models in PyTorch, as someone who knows it well would write them."""
