"""The retinal circuits that detect motion direction, as spiking networks and on a fast rate engine."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
