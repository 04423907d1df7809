"""Declares settings, and builds and checks the configs that hold them."""
