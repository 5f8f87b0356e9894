"""The base class of the continuous engines, which runs a batch's trials in parallel and keeps their state."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from retina_sim.backends.job import Batch, BatchResult, Job, ProgressCallback
from retina_sim.backends.probes import Probe
from retina_sim.backends.timeline import Timeline, build_timeline
from retina_sim.backends.traces import SPIKE_DTYPE, Traces, join_traces
from retina_sim.core.threads import map_parallel
from retina_sim.network.lowering.options import LoweringOptions
from retina_sim.network.network import build_network
from retina_sim.network.system import build_system


class TrialResult(NamedTuple):
    """One trial's results for a batch. Cell indices are flat, in (channel, z, y, x) order."""

    counts: np.ndarray  #: (bin, column)
    activity: dict[str, np.ndarray]  #: (bin, cell): each output sheet's output, summed over the bin's time steps
    #: The index in `Timeline.segments` and the cell of each spike of each recorded spiking sheet, in order.
    spikes: dict[str, tuple[np.ndarray, np.ndarray]]
    traces: dict[str, Traces]


class ContinuousEngine[State](ABC):
    """Holds the state of each unfinished trial. A back end implements `start_trial` and `run_trial`."""

    def __init__(self, job: Job, progress: ProgressCallback, options: LoweringOptions) -> None:
        self.job, self.progress, self.returns_spikes = job, progress, job.options.engine == "spiking"
        self.network = build_network(job.circuit, job.frame, job.um_per_pixel)
        traced_cables = frozenset(name for name in job.probes if self.network.sheets[name].cable)
        options = options._replace(interventions=job.options.interventions, traced_cables=traced_cables)
        self.system = build_system(self.network, options)
        self.spike_sheets = [name for name in job.record if self.returns_spikes and self.network.is_spiking(name)]
        self.probes = {name: Probe(self.system, name, cells) for name, cells in job.probes.items()}
        self._states: dict[int, State] = {}
        self._origin_s = 0.0

    @abstractmethod
    def start_trial(self, trial_index: int, frame: np.ndarray) -> State:
        """Return the initial state of a trial, adapted to its first `frame` (pixel,)."""

    @abstractmethod
    def run_trial(self, state: State, frames: np.ndarray, timeline: Timeline) -> TrialResult:
        """Simulate `frames` (frame, pixel) over the time steps in `timeline`, and update `state` in place."""

    def run_batch(self, batch: Batch) -> BatchResult:
        if is_first := not batch.first_step:
            self._origin_s = float(batch.onsets[0])
        frame_count, bin_count = batch.light.shape[1], len(batch.times) - 1
        timeline = build_timeline(self.job.circuit, batch.onsets, frame_count, bin_count, self._origin_s, is_first)

        def advance_trial(index: int) -> TrialResult:
            # The noise is keyed by `trial_indices`; `position` is only the trial's position in the stimulus.
            position, frames = batch.first_trial + index, batch.light[index].reshape(frame_count, -1)
            state = (
                self.start_trial(int(batch.trial_indices[index]), frames[0]) if is_first else self._states.pop(position)
            )
            result = self.run_trial(state, frames, timeline)
            if not batch.is_last:
                self._states[position] = state
            self.progress(bin_count)
            return result

        results = self.map_trials(advance_trial, len(batch.light))
        counts = np.stack([result.counts for result in results])
        return BatchResult(
            counts.round().astype(np.int64) if self.returns_spikes else counts,
            {name: self._stack_activity(name, timeline, results) for name in self.job.output_sheets},
            {name: self._collect_spikes(name, batch, timeline, results) for name in self.spike_sheets},
            {name: join_traces([result.traces[name] for result in results], axis=0) for name in self.probes},
        )

    def map_trials(self, advance_trial: Callable[[int], TrialResult], trial_count: int) -> list[TrialResult]:
        return map_parallel(advance_trial, range(trial_count))

    def _stack_activity(self, name: str, timeline: Timeline, results: list[TrialResult]) -> np.ndarray:
        """Return (trial, bin, channel, z, y, x): the spike counts or the mean release of the sheet `name`."""
        cells = np.stack([result.activity[name] for result in results], dtype=np.float32)
        if not self.network.is_spiking(name):
            cells /= timeline.bin_widths[:, np.newaxis].astype(np.float32).clip(min=1e-9)
        elif self.returns_spikes:
            cells = cells.astype(np.int32)
        return cells.reshape(*cells.shape[:2], *self.job.shapes[name])

    def _collect_spikes(self, name: str, batch: Batch, timeline: Timeline, results: list[TrialResult]) -> np.ndarray:
        logs, segments = [result.spikes[name] for result in results], timeline.segments
        indices, cells = map(np.concatenate, zip(*logs, strict=True))
        trials = batch.first_trial + np.arange(len(logs)).repeat([len(log_cells) for _, log_cells in logs])
        # The midpoint of its segment, and not the crossing itself, so that rounding errors do not reach the times.
        midpoints = timeline.first_step + segments.step_indices + (segments.starts + segments.stops) / 2
        frames = batch.first_step + 1 + segments.interval_indices[indices]
        columns = [
            trials,
            frames,
            *np.unravel_index(cells, self.job.shapes[name]),
            timeline.to_seconds(midpoints[indices]),
        ]
        return np.rec.fromarrays(columns, SPIKE_DTYPE).view(SPIKE_DTYPE, np.ndarray)
