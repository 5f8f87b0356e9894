"""Sweeps: a grid of simulations from a study file, on one worker or a cluster."""
