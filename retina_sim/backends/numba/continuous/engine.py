"""The Numba engine for continuous circuits: spikes for the target "numba", or rates from the formula."""

from typing import NamedTuple

import numpy as np

from retina_sim.backends.continuous_engine import ContinuousEngine, TrialResult
from retina_sim.backends.job import Job, ProgressCallback
from retina_sim.backends.numba.continuous.floats import LANES
from retina_sim.backends.numba.continuous.layout import build_layout
from retina_sim.backends.numba.continuous.recording import COUNTED_CHANNEL, RECORDED_SHEET, RecordingBuffers
from retina_sim.backends.numba.continuous.state import TrialState, build_resting_state
from retina_sim.backends.numba.continuous.stepping import StepInputs, run_steps
from retina_sim.backends.numba.continuous.tables import pad_size
from retina_sim.backends.numba.vectors import allocate_aligned
from retina_sim.backends.timeline import Timeline
from retina_sim.core.errors import InputError
from retina_sim.network.initial_state import TrialNoise, compute_schedules, randomize_state
from retina_sim.network.lowering.options import LoweringOptions
from retina_sim.network.steady_state import check_voltages

SPIKE_LOG_CAPACITY = 2**16  # beyond one spike for each cell; the kernel returns when the log is full


class Trial(NamedTuple):
    state: TrialState
    noise: TrialNoise


class KernelEngine(ContinuousEngine[Trial]):
    def __init__(self, job: Job, progress: ProgressCallback, is_stochastic: bool = True) -> None:
        if names := [sheet.name for sheet in job.circuit.membranes if sheet.equations]:
            raise InputError(
                f"sheet {names[0]!r} has its own Brian2 equations; use engine='spiking' on a Brian2 target"
            )
        super().__init__(job, progress, LoweringOptions(is_stochastic))
        self.layout = build_layout(self.system)
        # The output sheets come first among the summed sheets.
        names = list(dict.fromkeys((*job.output_sheets, *job.circuit.ganglion)))
        ends = np.cumsum([0, *(pad_size(job.shapes[name].size) for name in names)]).tolist()
        self._starts = dict(zip(names, ends, strict=False))
        self._sum_count, self._activity_count = ends[-1], ends[len(job.output_sheets)]
        self._sheets = np.array(list(map(self._describe_sheet, names)), RECORDED_SHEET)
        channels = [
            (
                start := self._starts[name] + channel * job.shapes[name].channel_size,
                start + job.shapes[name].channel_size,
                column,
            )
            for name, columns in job.circuit.columns.items()
            for channel, column in enumerate(columns)
        ]
        self._channels = np.array(channels, COUNTED_CHANNEL)
        offsets = [
            self.layout.offsets[item] + self.layout.storages[name].get_offsets(probe.cell_indices)
            for name, probe in self.probes.items()
            for item in probe.variables
        ]
        self._probe_offsets = np.concatenate([np.empty(0, np.int64), *offsets])

    def start_trial(self, trial_index: int, frame: np.ndarray) -> Trial:
        noise = TrialNoise.from_seed(self.system, self.job.options.seed, trial_index)
        return self.randomize_trial(build_resting_state(self.layout, frame), noise)

    def randomize_trial(self, state: TrialState, noise: TrialNoise) -> Trial:
        randomize_state(self.system, state, noise)
        return Trial(state, noise)

    def run_trial(self, state: Trial, frames: np.ndarray, timeline: Timeline) -> TrialResult:
        step_count, bin_count = len(timeline.step_indices), len(timeline.bin_widths)
        buffers = RecordingBuffers(
            self._sheets,
            self._channels,
            allocate_aligned(self._sum_count + LANES, np.float32),
            np.zeros((bin_count, self.job.circuit.column_count)),
            np.zeros((bin_count, self._activity_count), np.float32),
            self._probe_offsets,
            np.empty((step_count + 1, len(self._probe_offsets)), np.float32),
            np.empty(((self._sum_count + SPIKE_LOG_CAPACITY) * bool(self.spike_sheets), 2), np.int32),
        )
        frames = np.require(frames[: timeline.light.frame_indices.max(initial=0) + 1], np.float32, ["C", "W"])
        schedules = compute_schedules(self.system, timeline.step_indices)
        inputs = StepInputs(frames, timeline.light, schedules, timeline.first_step, *state.noise)
        program, memory, step, segment, logs = self.layout.get_program(), state.state.memory, -1, 0, []
        while step < step_count:
            step, segment, spike_count = run_steps(program, memory, inputs, timeline.segments, buffers, step, segment)
            logs.append(buffers.spikes[:spike_count].copy())
        for name, sheet in self.system.sheets.items():
            check_voltages(name, state.state.get_values(sheet.voltage), sheet.is_spiking)
        return self._build_result(buffers, np.concatenate(logs), timeline)

    def _describe_sheet(self, name: str) -> tuple[int, ...]:
        sheet, offsets = self.system.sheets[name], self.layout.offsets
        phase = offsets[sheet.variables["spike_phase"]] if "spike_phase" in sheet.variables else -1
        pitch = self.layout.storages[name].soma_pitch
        return (
            offsets[sheet.output],
            phase,
            pitch,
            self.job.shapes[name].size,
            self._starts[name],
            name in self.spike_sheets,
        )

    def _build_result(self, buffers: RecordingBuffers, spike_log: np.ndarray, timeline: Timeline) -> TrialResult:
        (segments, offsets), activity, spikes, traces = spike_log.T, {}, {}, {}
        for name in self.job.output_sheets:
            start, stop = self._starts[name], self._starts[name] + self.job.shapes[name].size
            activity[name], is_in_sheet = buffers.activity[:, start:stop], (start <= offsets) & (offsets < stop)
            spikes[name] = segments[is_in_sheet], offsets[is_in_sheet] - start
        stop = 0
        for name, probe in self.probes.items():
            start, stop = stop, stop + len(probe.variables) * len(probe.cells)
            samples = np.hsplit(buffers.samples[:, start:stop], len(probe.variables))
            traces[name] = probe.compute_traces(dict(zip(probe.variables, samples, strict=True)), timeline)
        return TrialResult(buffers.counts, activity, spikes, traces)
