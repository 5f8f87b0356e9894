"""The dendritic logic of Figures 1 to 3 of Hua et al. (2022), simulated in a cable."""

from retina_sim.core.exports import attach_exports

__getattr__, __dir__, __all__ = attach_exports(__name__, __file__)
