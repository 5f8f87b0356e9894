"""Seeded stimulus generators. Each stimulus carries its true motion."""

from retina_sim.public import public_names

__getattr__, __dir__, __all__ = public_names(__name__, __file__)
