"""The choices that a back end makes when it lowers a circuit."""

from typing import Any, NamedTuple

import numpy as np

from retina_sim.circuits.interventions import Intervention


class LoweringOptions(NamedTuple):
    #: Whether cells fire and noise is sampled. If not, a spiking cell outputs its expected spike count.
    is_stochastic: bool
    interventions: tuple[Intervention, ...] = ()
    #: Parameters that may change after lowering, so that a value of 0 must not remove their mechanism.
    variable_paths: frozenset[str] = frozenset()
    shares_terminals: bool = True  #: whether synapses with equal release rules and delays compute them once
    traced_cables: frozenset[str] = frozenset()  #: the branching sheets whose conductances are summed for traces

    def is_enabled(self, path: str, value: Any) -> bool:
        return path in self.variable_paths or bool(np.any(value))
