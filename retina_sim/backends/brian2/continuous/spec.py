"""A Brian2 network as equations and sizes. A binary depends only on these; all values are passed at run time."""

from dataclasses import dataclass

import numpy as np

from retina_sim.backends.brian2.internals import POST_INDICES, PRE_INDICES

#: In SI units, by "object.variable". An array has the variable's own dtype.
Values = dict[str, float | np.ndarray]
#: A position in Brian2's schedule: a slot, and the order within it.
Slot = tuple[str, int]

#: Terminals read the previous step's outputs, so they update, fire and deliver before the sheets update.
TERMINAL_UPDATE: Slot = "start", 0
TERMINAL_SPIKES: Slot = "start", 1
SHEET_UPDATE: Slot = "groups", 0
#: A sheet's own spikes are delivered at once, and wait in the targets' inputs for the next step.
SHEET_SPIKES: Slot = "thresholds", 0
MONITORING: Slot = "end", 0

TIMER = "timer"  # the group that has a run's `t_start` and `duration`
IMAGE_INDICES = "image_index"  # the TimedArray with the index of each time step's image
FILM, RING = "_film", "_ring"  # the tables of a photoreceptor group's images, and of a terminal group's delay line
CONTACT_ARRAYS = PRE_INDICES, POST_INDICES, "w"
MAX_RUN_STEPS = 2**14


@dataclass(frozen=True)
class LinkSpec:
    """A linked variable, which refers to `group.source[index]`."""

    variable: str
    group: str
    source: str
    index: str | None = None
    is_unique: bool = False  #: whether no two cells share an index, so that writes can be vectorized


@dataclass(frozen=True)
class GroupSpec:
    """A NeuronGroup. A step runs `update`, then integrates `custom_model` with `method`, and then `final_update`."""

    name: str
    size: int
    model: str
    update: str = ""
    custom_model: str = ""  #: a user's equations, which are part of `model`
    method: str = ""
    final_update: str = ""
    settling_update: str = ""  #: follows those while `is_settling` is 1
    updates: Slot = SHEET_UPDATE
    late_update: str = ""  #: runs apart from those, at `late_updates`
    late_updates: Slot = SHEET_UPDATE
    threshold: str | None = None
    reset: str | None = None
    refractory: str | bool = False
    fires: Slot = SHEET_SPIKES  #: the reset has the next order
    links: tuple[LinkSpec, ...] = ()
    table: str | None = None  #: an array of float32 whose length is not compiled in, for a link to index


@dataclass(frozen=True)
class ConnectionSpec:
    """A Synapses object."""

    name: str
    source: str
    target: str
    summed: str = ""
    on_pre: str | None = None
    delivers: Slot = ("synapses", -1)
    sums: Slot | None = None  #: by default, just before the target's update


@dataclass(frozen=True)
class MonitorSpec:
    """A StateMonitor of `cell_count` cells, which `MONITOR_INDICES` selects, or a SpikeMonitor if that is 0."""

    name: str
    group: str
    variables: tuple[str, ...] = ()
    cell_count: int = 0


@dataclass(frozen=True)
class NetworkSpec:
    step_s: float
    groups: tuple[GroupSpec, ...]
    connections: tuple[ConnectionSpec, ...]
    monitors: tuple[MonitorSpec, ...]
    timed_arrays: tuple[str, ...] = (IMAGE_INDICES,)  #: each has a value for every time step of a run
