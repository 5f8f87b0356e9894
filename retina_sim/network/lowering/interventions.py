"""Interventions as terms of the equations. Each one's time course is a variable that all cells share."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from retina_sim.circuits.continuous.synapses import Synapse
from retina_sim.circuits.geometry import to_state_index
from retina_sim.circuits.interventions import (
    CurrentClamp,
    Drug,
    Intervention,
    Optogenetics,
    ReceptorKnockout,
    ReleaseKnockout,
    SodiumBlock,
    VoltageClamp,
)
from retina_sim.circuits.lesions import find_synapses
from retina_sim.circuits.mechanisms.base import Current
from retina_sim.network.expressions import Term
from retina_sim.network.lowering.population import Population
from retina_sim.network.network import Network
from retina_sim.network.operations import SHARED, ScheduledInput

MIN_SERIES_RESISTANCE_MOHM = 1e-4  # represents an ideal clamp
MIN_CABLE_RESISTANCE_MOHM = 0.1  # the current follows from the voltage across it, which float32 resolves to 0.1 pA


class InterventionTerms:
    def __init__(self, network: Network, interventions: Sequence[Intervention]) -> None:
        self.network, self.interventions = network, interventions
        self.population = Population(SHARED, "")
        self.schedules: dict[Hashable, ScheduledInput] = {}
        self._blocked = [(item, self._find_blocked_synapses(item)) for item in interventions]

    def get_synapse_factor(self, sheet: str, synapse: Synapse) -> Term:
        """Return the fraction of the synapse's weight that drugs and knock-outs leave."""
        return self._get_remainder([item for item, blocked in self._blocked if synapse in blocked.get(sheet, ())])

    def get_sodium_factor(self, sheet: str) -> Term:
        blocks = [item for item in self.interventions if isinstance(item, SodiumBlock) and item.sheet in (None, sheet)]
        return self._get_remainder(blocks)

    def iter_currents(self, population: Population) -> Iterator[tuple[Any, str, Current]]:
        """Yield each clamp and opsin in `population`, with its label and its current."""
        for index, item in enumerate(self.interventions):
            if isinstance(item, CurrentClamp | VoltageClamp | Optogenetics) and item.sheet == population.sheet:
                label = f"{item.kind}{index}"
                yield item, label, self._build_current(population, item, label)

    def _build_current(self, population: Population, item: Any, label: str) -> Current:
        level = self._get_schedule(item, lambda times_ms: item.compute_level(times_ms, self.network.step_ms))
        conductance_ns: Any
        if isinstance(item, Optogenetics):
            conductance_ns, reversal_mv = item.conductance_ns, item.reversal_mv
        else:
            sheet, is_clamped = self.network.sheets[item.sheet], np.zeros(self.network.state_shapes[item.sheet])
            is_clamped[to_state_index(item.cell, bool(sheet.cable))] = 1
            if isinstance(item, CurrentClamp):
                current_pa = population.add_parameter(f"Imax_{label}", "pA", item.current_pa * is_clamped.ravel())
                return Current(current_pa=current_pa * level)
            minimum_mohm = MIN_CABLE_RESISTANCE_MOHM if sheet.cable else MIN_SERIES_RESISTANCE_MOHM
            resistance_mohm = max(item.series_resistance_mohm, minimum_mohm)
            conductance_ns, reversal_mv = 1000 / resistance_mohm * is_clamped.ravel(), item.voltage_mv
        conductance = population.add_parameter(f"gmax_{label}", "nS", conductance_ns)
        return Current(conductance * level, population.add_parameter(f"E_{label}", "mV", reversal_mv))

    def _find_blocked_synapses(self, item: Intervention) -> dict[str, list[Synapse]]:
        match item:
            case Drug():
                return find_synapses(self.network.circuit, item.transmitter)
            case ReleaseKnockout():
                return find_synapses(self.network.circuit, item.transmitter, source=item.sheet)
            case ReceptorKnockout():
                return find_synapses(self.network.circuit, item.transmitter, sheet=item.sheet)
        return {}

    def _get_remainder(self, blocks: Sequence[Intervention]) -> Term:
        def compute_remainder(times_ms: np.ndarray) -> Any:
            step_ms = self.network.step_ms
            return math.prod(
                1 - getattr(item, "fraction", 1) * item.compute_level(times_ms, step_ms) for item in blocks
            )

        return self._get_schedule(tuple(blocks), compute_remainder) if blocks else 1.0

    def _get_schedule(self, key: Hashable, compute_values: Callable[[np.ndarray], np.ndarray]) -> Term:
        if key not in self.schedules:
            variable = self.population.add_variable(f"schedule{len(self.schedules)}")
            self.schedules[key] = ScheduledInput(variable, compute_values)
        return self.schedules[key].target
