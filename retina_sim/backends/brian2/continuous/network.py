"""The Brian2 objects of a `NetworkSpec`, on the active device."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from retina_sim.backends.brian2.continuous.functions import FUNCTIONS
from retina_sim.backends.brian2.continuous.spec import (
    FILM,
    MAX_RUN_STEPS,
    MONITORING,
    ConnectionSpec,
    GroupSpec,
    MonitorSpec,
    NetworkSpec,
    Slot,
)
from retina_sim.backends.brian2.continuous.state_updater import build_state_updater
from retina_sim.backends.brian2.internals import SPIKE_BUFFER, declare_unique_index, link_resizable_array
from retina_sim.backends.brian2.isolation import brian2


class NetworkObjects:
    """A network with explicit names, clocks and namespaces, which isolate it from a user's Brian2 model.

    It has no connections, values or monitors yet. `code_class` is Brian2's `codeobj_class`.
    """

    def __init__(self, spec: NetworkSpec, code_class: type | None = None) -> None:
        self.spec, self._code_class = spec, code_class
        self.clock = brian2.Clock(spec.step_s * brian2.second, name="retina_clock")
        self.groups = {group.name: self._build_group(group) for group in spec.groups}
        for group in spec.groups:
            for link in group.links:
                cells, source = self.groups[group.name], self.groups[link.group]
                if link.source == group.table:
                    link_resizable_array(cells, link.variable, link.source, link.index)
                else:
                    setattr(cells, link.variable, brian2.linked_var(source, link.source, index=link.index))
                if link.is_unique:
                    declare_unique_index(cells, link.index)
        self.synapses = {connection.name: self._build_synapses(connection) for connection in spec.connections}
        self.network = brian2.Network(*self.groups.values(), *self.synapses.values(), name="retina")
        self.set_timed_arrays(dict.fromkeys(spec.timed_arrays, np.zeros(MAX_RUN_STEPS)))

    def set_timed_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        timed = {name: brian2.TimedArray(values, dt=self.clock.dt, name=name) for name, values in arrays.items()}
        for group in self.groups.values():
            group.namespace.update(timed)

    def get_state_variables(self) -> dict[str, Any]:
        """Return every variable that a run may change, which is the state that the next run resumes from."""
        return {
            f"{name}.{variable.name}": variable
            for name, group in self.groups.items()
            for variable in list_stored_arrays(group)
            if not variable.constant and variable.name != FILM
        }

    def build_monitor(self, monitor: MonitorSpec, cells: ArrayLike | None = None) -> Any:
        group, options = self.groups[monitor.group], {"name": monitor.name, "codeobj_class": self._code_class}
        if not monitor.cell_count:
            return brian2.SpikeMonitor(group, monitor.variables, when="end", **options)
        (when, order), record = MONITORING, np.zeros(monitor.cell_count, int) if cells is None else cells
        return brian2.StateMonitor(
            group, monitor.variables, record, clock=self.clock, when=when, order=order, **options
        )

    def _build_group(self, group: GroupSpec) -> Any:
        cells = brian2.NeuronGroup(
            group.size,
            group.model,
            threshold=group.threshold,
            reset=(group.reset or "") if group.threshold else None,
            refractory=group.refractory,
            events={"settling": "is_settling > 0"} if group.settling_update else None,
            method=build_state_updater(group),
            order=group.updates[1],
            clock=self.clock,
            namespace=dict(FUNCTIONS),
            name=group.name,
            codeobj_class=self._code_class,
        )
        if cells.equations.diff_eq_names:
            cells.state_updater.when = group.updates[0]
        elif group.update:
            self._schedule_code(cells, "update", group.update, group.updates)
        if group.late_update:
            self._schedule_code(cells, "late_update", group.late_update, group.late_updates)
        if group.settling_update:  # an event, since a compiled network cannot deactivate its code
            cells.set_event_schedule("settling", "after_groups", 0)
            cells.run_on_event("settling", group.settling_update, "after_groups", 1)
        if group.threshold:
            cells.set_event_schedule("spike", *group.fires)
        if group.reset:
            cells.resetter["spike"].when, cells.resetter["spike"].order = group.fires[0], group.fires[1] + 1
        if group.table:
            cells.variables.add_dynamic_array(group.table, size=0, dtype=np.float32)
        return cells

    def _schedule_code(self, cells: Any, label: str, code: str, slot: Slot) -> None:
        options = {"name": f"{cells.name}_{label}", "codeobj_class": self._code_class}
        cells.run_regularly(code, clock=self.clock, when=slot[0], order=slot[1], **options)

    def _build_synapses(self, connection: ConnectionSpec) -> Any:
        synapses = brian2.Synapses(
            self.groups[connection.source],
            self.groups[connection.target],
            f"w : 1 (constant)\n{connection.summed}",
            on_pre=connection.on_pre,
            delay=connection.on_pre and 0 * brian2.second,  # the terminals have the delay
            dtype={"w": np.float32},  # memory bandwidth limits the speed
            clock=self.clock,
            namespace={},
            name=connection.name,
            codeobj_class=self._code_class,
        )
        if connection.on_pre:
            synapses.pre.when, synapses.pre.order = connection.delivers
        if connection.sums:
            (updater,) = synapses.summed_updaters.values()
            updater.when, updater.order = connection.sums
        return synapses


def list_stored_arrays(group: Any) -> list[Any]:
    """Return the writable array variables that a Brian2 group stores itself, without its buffers of events."""
    return [
        variable
        for variable in group.variables.values()
        if isinstance(variable, brian2.core.variables.ArrayVariable)
        and variable.owner.name == group.name
        and not (variable.read_only or variable.name in (SPIKE_BUFFER, SPIKE_BUFFER.replace("spike", "settling")))
    ]


def get_recorded_variables(spec: MonitorSpec, monitor: Any) -> dict[str, Any]:
    """Return the variables that hold a monitor's data, by name."""
    names = spec.variables if spec.cell_count else ("i", "t", *spec.variables)
    return {f"{spec.name}.{name}": monitor.variables[name] for name in names}
