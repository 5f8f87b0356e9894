"""The monitors that a job needs, and conversion of their data to a `TrialResult`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from retina_sim.backends.brian2.continuous.plan import NetworkPlan
from retina_sim.backends.brian2.continuous.printer import get_si_scale
from retina_sim.backends.brian2.continuous.spec import MonitorSpec
from retina_sim.backends.brian2.continuous.state import BrianState
from retina_sim.backends.continuous_engine import TrialResult
from retina_sim.backends.job import Job
from retina_sim.backends.probes import Probe
from retina_sim.backends.timeline import Timeline

MAX_PHASE = 1 - 1e-9  # keeps a spike within its time step


def iter_monitors(
    job: Job, plan: NetworkPlan, probes: Mapping[str, Probe]
) -> Iterator[tuple[MonitorSpec, np.ndarray | None]]:
    """Yield each monitor with the indices of its recorded cells, or with None for a spike monitor."""
    for name in _list_recorded_sheets(job):
        group, size = plan.names[name], job.shapes[name].size
        if plan.network.is_spiking(name):
            yield MonitorSpec(f"{group}_spikes", group, ("spike_phase",)), None
        else:
            yield MonitorSpec(f"{group}_activity", group, ("output",), size), _list_somas(plan, name)
    for name, probe in probes.items():
        symbols = tuple(sorted(variable.symbol for variable in probe.variables))
        yield MonitorSpec(f"{plan.names[name]}_traces", plan.names[name], symbols, len(probe.cells)), probe.cell_indices


class TrialRecorder:
    """The results of one trial of a batch, accumulated over its runs from the `state` that precedes them."""

    def __init__(self, job: Job, probes: Mapping[str, Probe], state: BrianState, timeline: Timeline) -> None:
        self.job, self.probes, self.plan, self.timeline = job, probes, state.plan, timeline
        bin_count, self._segments = len(timeline.bin_widths), timeline.segments
        self._counts = np.zeros((bin_count, job.circuit.column_count))
        self._activity = {name: np.zeros((bin_count, job.shapes[name].size), np.float32) for name in job.output_sheets}
        self._spikes: dict[str, list[np.ndarray]] = defaultdict(list)
        self._samples = {
            variable: [state.get_values(variable)[np.newaxis, probe.cell_indices]]
            for probe in probes.values()
            for variable in probe.variables
        }
        for name in _list_recorded_sheets(job):  # the previous batch's last step may extend into this batch's bins
            sheet = state.system.sheets[name]
            output = state.get_values(sheet.output)[somas := _list_somas(self.plan, name)]
            if sheet.is_spiking:
                phases = state.get_values(sheet.variables["spike_phase"])[somas][cells := np.flatnonzero(output)]
                self._add_spikes(name, np.minimum(phases, MAX_PHASE) - 1, cells)
            else:
                self._add_outputs(name, -1, output[np.newaxis])

    def add_run(self, first_step: int, results: Mapping[str, np.ndarray]) -> None:
        """Add the monitor data of a run from the batch's time step `first_step`."""
        for name in _list_recorded_sheets(self.job):
            group = self.plan.names[name]
            if self.plan.network.is_spiking(name):
                seconds, cells, phases = (results[f"{group}_spikes.{key}"] for key in ("t", "i", "spike_phase"))
                steps = np.rint(seconds / self.timeline.time_step_s) - self.timeline.first_step
                self._add_spikes(
                    name, steps + np.minimum(phases, MAX_PHASE), _list_somas(self.plan, name).searchsorted(cells)
                )
            else:
                self._add_outputs(name, first_step, results[f"{group}_activity.output"])
        for variable, samples in self._samples.items():
            key = f"{self.plan.names[variable.population]}_traces.{variable.symbol}"
            samples.append(results[key] / get_si_scale(variable.unit))

    def build_result(self) -> TrialResult:
        spikes = {name: tuple(np.concatenate(runs, axis=1)) for name, runs in self._spikes.items()}
        traces = {
            name: probe.compute_traces(
                {item: np.concatenate(self._samples[item]) for item in probe.variables}, self.timeline
            )
            for name, probe in self.probes.items()
        }
        return TrialResult(self._counts, self._activity, spikes, traces)

    def _add_outputs(self, name: str, first_step: int, outputs: np.ndarray) -> None:
        steps, bins = self._segments.step_indices - first_step, self._segments.interval_indices
        is_selected = (steps >= 0) & (steps < len(outputs)) & (bins >= 0)
        terms = outputs[steps[is_selected]] * self._segments.fractions[is_selected, np.newaxis]
        distinct_bins, starts = np.unique(bins[is_selected], return_index=True)
        self._activity[name][distinct_bins] += np.add.reduceat(terms, starts)

    def _add_spikes(self, name: str, times: np.ndarray, cells: np.ndarray) -> None:
        """Add spikes whose `times` are in time steps from the batch's first."""
        segments = self._segments
        bounds = np.append(segments.step_indices + segments.starts, segments.step_indices[-1:] + segments.stops[-1:])
        indices = bounds.searchsorted(times, "right") - 1
        is_in_batch = (indices >= 0) & (indices < len(segments.starts))
        indices, cells = indices[is_in_batch], cells[is_in_batch]
        if name in self.job.record:
            self._spikes[name].append(np.array([indices, cells])[:, np.lexsort((cells, indices))])
        bins = segments.interval_indices[indices]
        bins, cells = bins[bins >= 0], cells[bins >= 0]
        if name in self._activity:
            np.add.at(self._activity[name], (bins, cells), 1)
        if name in self.job.circuit.columns:
            np.add.at(
                self._counts, (bins, self.job.circuit.columns[name][cells // self.job.shapes[name].channel_size]), 1
            )


def _list_somas(plan: NetworkPlan, name: str) -> np.ndarray:
    """Return the index in its group of each cell of the sheet `name`."""
    indices = np.arange((shape := plan.network.state_shapes[name]).size).reshape(shape)
    return indices[:, : plan.network.shapes[name].depth].ravel()


def _list_recorded_sheets(job: Job) -> list[str]:
    return [name for name in job.shapes if name in (*job.output_sheets, *job.circuit.ganglion)]
