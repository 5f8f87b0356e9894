"""The continuous Brian2 network that `spiking_network` returns."""

from collections.abc import Callable
from typing import Any

import numpy as np

from retina_sim.backends.brian2.continuous.engine import BrianEngine
from retina_sim.backends.brian2.continuous.network import list_stored_arrays
from retina_sim.backends.brian2.continuous.runtime import RuntimeNetwork
from retina_sim.backends.brian2.continuous.spec import NetworkSpec, Values
from retina_sim.backends.brian2.continuous.state import BrianState, build_films
from retina_sim.backends.brian2.isolation import brian2, check_network_not_run
from retina_sim.backends.job import Batch, BatchResult, Job
from retina_sim.network.operations import Projection


class _EditableEngine(BrianEngine):
    is_editable = True

    def __init__(self, job: Job) -> None:
        super().__init__(job, lambda step_count: None)
        self.runtimes: list[RuntimeNetwork] = []
        self.edited_state: Values = {}  #: the state variables that the user has set, from which every trial starts
        self.snapshot: list[tuple[Any, np.ndarray]] = []  #: all variables before the first trial

    def prepare_network(self, spec: NetworkSpec, settings: Values, trial_count: int) -> Any:
        self._is_parallel = False
        self.runtimes.append(RuntimeNetwork(spec, settings))
        return self.runtimes[-1].run_network

    def start_trial(self, trial_index: int, frame: np.ndarray) -> BrianState:
        for variable, values in self.snapshot:  # a network_operation may have changed any of them
            variable.set_value(values)
        state = super().start_trial(trial_index, frame)
        state.values |= self.edited_state
        return state


class ContinuousNetwork[ResponseT]:
    """One network on Brian2's numpy target, at rest under the first frame. Its time starts from 0 in each trial.

    `network` is the Brian2 Network, `groups[sheet]` a NeuronGroup with its cells in (channel, z, y, x) order,
    and `synapses[source, target]` a list of Synapses. Branching cells have a neuron for each compartment, in
    (channel, compartment, y, x) order.
    """

    def __init__(self, job: Job, batch: Batch, build_response: Callable[[BatchResult], ResponseT]) -> None:
        self._engine = engine = _EditableEngine(job)
        self._batch, self._build_response, frame = batch, build_response, batch.light[0, 0].ravel()
        state = engine.start_trial(int(batch.trial_indices[0]), frame)
        self._runtime, plan = engine.runtimes[0], engine.plan
        self._runtime.set_values(state.values | build_films(plan, frame[np.newaxis]))
        self._initial_state, objects = self._runtime.copy_state(), self._runtime.objects
        self.network = objects.network
        self.groups = {name: objects.groups[plan.names[name]] for name in plan.system.sheets}
        self.synapses: dict[tuple[str, str], list[Any]] = {}
        for projection in plan.system.list_operations(Projection):
            source = plan.system.get_sheet_name(projection.source)
            between = self.synapses.setdefault((source, projection.target.population), [])
            stages = (objects.synapses[stage.name] for stage in plan.stages[projection.target])
            between += [synapses for synapses in stages if synapses not in between]

    def run(self) -> ResponseT:
        """Run the network with any changes made to it. To run it again, use Brian2's `store` and `restore`."""
        check_network_not_run(self.network)
        state = self._runtime.copy_state()
        self._engine.edited_state = {key: x for key, x in state.items() if (x != self._initial_state[key]).any()}
        groups = (item for item in self.network.objects if isinstance(item, brian2.NeuronGroup | brian2.Synapses))
        variables = (item for group in groups for item in list_stored_arrays(group) if not item.name.startswith("_"))
        self._engine.snapshot = [(variable, variable.get_value().copy()) for variable in variables]
        return self._build_response(self._engine.run_batch(self._batch))
