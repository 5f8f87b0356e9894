"""Fitting a continuous circuit to a recorded cell."""
