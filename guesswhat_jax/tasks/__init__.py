"""A task is a model, its losses and its predictions. The one trainer takes any task."""
