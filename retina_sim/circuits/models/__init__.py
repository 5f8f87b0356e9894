"""The built-in circuits, a module for each model."""
