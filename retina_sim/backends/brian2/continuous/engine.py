"""The continuous Brian2 engine, which selects a target and simulates each trial as consecutive bounded runs."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from retina_sim.backends.brian2.continuous.cables import check_cable_size
from retina_sim.backends.brian2.continuous.plan import NetworkPlan, build_plan
from retina_sim.backends.brian2.continuous.recording import TrialRecorder, iter_monitors
from retina_sim.backends.brian2.continuous.spec import MAX_RUN_STEPS, MonitorSpec, NetworkSpec, Values
from retina_sim.backends.brian2.continuous.state import BrianState, NetworkRunner, build_initial_state
from retina_sim.backends.brian2.internals import MONITOR_INDICES
from retina_sim.backends.brian2.standalone.binary import StandaloneBinary
from retina_sim.backends.continuous_engine import ContinuousEngine, TrialResult
from retina_sim.backends.job import Job, ProgressCallback
from retina_sim.backends.timeline import Timeline
from retina_sim.circuits.circuit import Circuit
from retina_sim.circuits.continuous.membranes import Spiking
from retina_sim.network.initial_state import TrialNoise, compute_schedules
from retina_sim.network.lowering.options import LoweringOptions
from retina_sim.network.network import build_network
from retina_sim.network.operations import CableStep
from retina_sim.network.steady_state import check_voltages
from retina_sim.network.system import build_system

MAX_RUN_VALUES = 2**23  # in the monitors of one run
PEAK_SPIKE_PROBABILITY = 0.1  # for each cell and time step in a highly active sheet


class BrianEngine(ContinuousEngine[BrianState]):
    """One network or binary serves all trials, and finds their steady state too."""

    is_editable = False

    def __init__(self, job: Job, progress: ProgressCallback) -> None:
        check_cable_size(build_network(job.circuit, job.frame, job.um_per_pixel))
        super().__init__(job, progress, build_lowering_options(job.circuit))
        self.plan = self._solver_plan = plan = build_plan(self.system, self.is_editable)
        if names := [name for name, sheet in self.network.sheets.items() if sheet.equations]:
            from retina_sim.backends.brian2.continuous.custom_equations import check_equations

            for name in names:
                check_equations(self.system.sheets[name], plan.groups[plan.names[name]], plan.build_spec().timed_arrays)
        if names or self.is_editable:  # trials start from the rest of the intact circuit, with its built-in membranes
            network = build_network(_remove_equations(job.circuit), job.frame, job.um_per_pixel)
            self._solver_plan = build_plan(build_system(network, self.system.options), is_editable=False)
        self.monitors = dict(iter_monitors(job, plan, self.probes))
        self._runners: tuple[NetworkRunner, NetworkRunner] | None = None
        self._is_parallel = True

    def map_trials(self, advance_trial: Callable[[int], TrialResult], trial_count: int) -> list[TrialResult]:
        self.get_runners(trial_count)
        if self._is_parallel:
            return super().map_trials(advance_trial, trial_count)
        return list(map(advance_trial, range(trial_count)))

    def get_runners(self, trial_count: int = 1) -> tuple[NetworkRunner, NetworkRunner]:
        """Return the runners of the trials and of the steady-state solver, which are usually the same."""
        if self._runners is None:
            runner = self.build_runner(self.plan, self.monitors, trial_count)
            is_shared = self._solver_plan is self.plan
            self._runners = runner, runner if is_shared else self.build_runner(self._solver_plan, {}, trial_count)
        return self._runners

    def start_trial(self, trial_index: int, frame: np.ndarray) -> BrianState:
        noise = TrialNoise.from_seed(self.system, self.job.options.seed, trial_index)
        return build_initial_state(*self.get_runners(), frame, noise)

    def run_trial(self, state: BrianState, frames: np.ndarray, timeline: Timeline) -> TrialResult:
        recorder, run_length = TrialRecorder(self.job, self.probes, state, timeline), state.runner.max_step_count
        for start in range(0, len(timeline.step_indices), run_length):
            indices, steps = (
                x[start : start + run_length] for x in (timeline.light.image_indices, timeline.step_indices)
            )
            images = timeline.light.compute_images(frames, indices[0], indices[-1] + 1)
            results = state.run_steps(
                int(steps[0]), images, indices - indices[0], compute_schedules(self.system, steps)
            )
            for name, sheet in self.system.sheets.items():
                with np.errstate(over="ignore"):
                    check_voltages(name, state.get_values(sheet.voltage), sheet.is_spiking)
            recorder.add_run(start, results)
        return recorder.build_result()

    def build_runner(
        self, plan: NetworkPlan, monitors: Mapping[MonitorSpec, np.ndarray | None], trial_count: int
    ) -> NetworkRunner:
        indices = {item: cells.astype(np.int32) for item, cells in monitors.items() if cells is not None}
        settings = plan.values | {f"{item.name}.{MONITOR_INDICES}": cells for item, cells in indices.items()}
        sizes = (
            item.cell_count * len(item.variables) or PEAK_SPIKE_PROBABILITY * plan.groups[item.group].size
            for item in monitors
        )
        max_step_count = int(np.clip(MAX_RUN_VALUES // (1 + sum(sizes)), 1, MAX_RUN_STEPS))
        return NetworkRunner(
            plan, self.prepare_network(plan.build_spec(list(monitors)), settings, trial_count), max_step_count
        )

    def prepare_network(
        self, spec: NetworkSpec, settings: Values, trial_count: int
    ) -> Callable[[Values], dict[str, np.ndarray]]:
        binary = StandaloneBinary(f"{__package__}.builder:build_network", spec)
        if binary.prepare_entry(self.job.options.target, self._is_worth_compiling(spec, settings, trial_count)):
            return lambda values: binary.run(settings | values)
        from retina_sim.backends.brian2.continuous.runtime import RuntimeNetwork

        self._is_parallel = False
        return RuntimeNetwork(spec, settings).run_network

    def _is_worth_compiling(self, spec: NetworkSpec, settings: Values, trial_count: int) -> bool:
        """Estimate whether the numpy target would take longer than compiling, from rough timings of a desktop core."""
        job = self.job
        if job.expected_frame_count is None or job.frame_period is None:
            return True
        part_count = len(self.system.populations) + len(spec.connections) / 2
        part_count += sum(len(step.tree.levels) for step in self.system.list_operations(CableStep)) / 2
        summed_count = sum(np.size(settings[f"{item.name}.w"]) for item in spec.connections if item.summed)
        step_s = 100e-6 * part_count + 10e-9 * summed_count + 20e-9 * sum(group.size for group in spec.groups)
        step_count = job.expected_frame_count * job.frame_period / spec.step_s
        # Brian2 generates its code anew for each run.
        return step_count * step_s + trial_count * 0.05 * part_count > 5 + part_count


def build_lowering_options(circuit: Circuit) -> LoweringOptions:
    """Keep the adaptation and noise of spiking sheets even at 0. Users' equations name them, and values can change."""
    sheets = [sheet for sheet in circuit.membranes if isinstance(sheet, Spiking) or sheet.equations]
    paths = frozenset(f"{sheet.name}.{name}" for sheet in sheets for name in ("adaptation_ns", "noise_mv"))
    return LoweringOptions(is_stochastic=True, variable_paths=paths)


def _remove_equations(circuit: Circuit) -> Circuit:
    sheets = [copy.copy(sheet) for sheet in circuit.membranes]
    for sheet in sheets:
        vars(sheet)["equations"] = None  # without validation, which is stricter for the built-in membrane
    return replace(circuit, sheets=tuple(sheets))
