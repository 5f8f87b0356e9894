"""The traces of a continuous sheet's cells, computed from samples of the variables that a back end stores."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from retina_sim.backends.timeline import Timeline
from retina_sim.backends.traces import Traces
from retina_sim.network.dependencies import list_leaves
from retina_sim.network.expressions import Expression, Parameter, Term, Variable, evaluate_term, get_variable, is_number
from retina_sim.network.initial_state import compute_schedules
from retina_sim.network.operations import SHARED, get_clock_values
from retina_sim.network.system import System

MV_PER_VOLT = 1000
CHUNK_SIZE = 2**15  # samples whose intermediate results stay in the cache


class Probe:
    """Voltage and release are those at the start of each time step. The other traces hold during the step."""

    def __init__(self, system: System, name: str, cells: np.ndarray) -> None:
        self.system, self.sheet, self.cells = system, system.sheets[name], cells
        self.cell_indices = np.ravel_multi_index(tuple(cells.T), system.get_shape(name))
        sheet, self._voltage = self.sheet, self.sheet.build_signals("")["voltage_mv"]()
        self._terms = [self._voltage, *sheet.conductances.values(), *sheet.signals.values()]
        if not sheet.is_spiking:
            self._terms.append(sheet.release)
        if not is_number(sheet.clamp_current, 0):
            self._terms.append(sheet.clamp_current)
        variables = dict.fromkeys(map(get_variable, list_leaves(*self._terms, inline_temporaries=True)))
        #: The variables to sample, before the first time step and after each one.
        self.variables = [item for item in variables if item.definition is None and item.population != SHARED]

    def compute_traces(self, samples: Mapping[Variable, np.ndarray], timeline: Timeline) -> Traces:
        """Return the traces of one trial, given each variable's `samples` (time step + 1, cell)."""
        sheet, steps = self.sheet, timeline.step_indices
        traces, rest_mv = self._evaluate_terms(samples, steps), sheet.description.rest_mv
        soma = traces[self._voltage]
        soma -= rest_mv
        soma /= MV_PER_VOLT
        channels = sheet.description.spike_channels
        threshold_mv = channels.spike_threshold_mv if channels and sheet.is_spiking else sheet.description.threshold_mv
        return Traces(
            self.cells * (1, 0, 1, 1) if sheet.description.cable else self.cells,
            timeline.to_seconds(steps),
            soma=soma,
            dendrite=None,
            threshold=np.nan if threshold_mv is None else (threshold_mv - rest_mv) / MV_PER_VOLT,
            rest=rest_mv / MV_PER_VOLT,
            release=traces.get(sheet.release),
            conductance_ns={name: traces[term] for name, term in sheet.conductances.items()},
            signals={name: traces[term] for name, term in sheet.signals.items()},
            clamp_current_pa=traces.get(sheet.clamp_current),
            compartments=self.cells[:, 1] if sheet.description.cable else None,
        )

    def _evaluate_terms(self, samples: Mapping[Variable, np.ndarray], steps: np.ndarray) -> dict[Term, np.ndarray]:
        """Return (1, cell, time step) for each term, which is evaluated in the precision of `samples`."""
        dtype, schedules = samples[self.sheet.voltage].dtype, compute_schedules(self.system, steps).T[..., np.newaxis]
        traces = {term: np.empty((len(steps), len(self.cells))) for term in self._terms}
        values: dict[Expression, Any] = {}

        def get_leaf(leaf: Parameter | Variable) -> Any:
            if isinstance(leaf, Variable):
                return evaluate_term(leaf.definition, values, get_leaf)
            return np.asarray(leaf.value[self.cell_indices] if np.ndim(leaf.value) else leaf.value, dtype)

        for start in range(0, len(steps), row_count := 1 + CHUNK_SIZE // len(self.cells)):
            rows, values = slice(start, start + row_count), dict(get_clock_values(self.system.network.step_ms))
            values |= {item.target: x[rows] for item, x in zip(self.system.schedules, schedules, strict=True)}
            for variable, series in samples.items():
                values[variable], values[variable.previous] = series[1:][rows], series[:-1][rows]
            for term, trace in traces.items():
                trace[rows] = evaluate_term(term, values, get_leaf)
        return {term: trace.T[np.newaxis] for term, trace in traces.items()}
