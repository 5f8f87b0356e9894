"""The operations that make up one time step. Every back end executes the same list of them.

Units are mV, ms, nS, pA and pF. Each variable is assigned once in a step. Voltages and outputs hold at the ends of
steps, and conductances at their midpoints, so the scheme is of second order and adds no latency (Hines 1984). Branching
cells advance by the implicit Euler method, as in NEURON, which damps their fast modes.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

from retina_sim.network.cable_tree import CableTree
from retina_sim.network.expressions import Expression, Parameter, Term, Variable
from retina_sim.network.wiring import Wiring

#: The circuit's time step.
STEP = Parameter("dt", "ms", None)
#: The interval by which the state variables advance. It differs from `STEP` in the steady-state solver and in fits.
INTERVAL = Parameter("dt_relax", "ms", None)
#: 1 in the steady-state solver, in which spiking cells output their mean rate and there is no noise; otherwise 0.
IS_SETTLING = Parameter("is_settling", "", None)
#: A projection may skip a source below this. Most spiking cells are below it, even as mean rates.
NEGLIGIBLE_OUTPUT = 2e-7
#: The name of the population whose variables have one value for all cells.
SHARED = ""
#: A "membrane" block assigns the voltage and the output. A "settling" block runs in the steady-state solver only.
BlockRole = Literal["mechanism", "membrane", "settling"]


class Assignment(NamedTuple):
    """Sets `variable` to `value` or, given `tau_ms`, solves  tau_ms · d variable / dt = value − variable  exactly."""

    variable: Variable
    value: Term
    tau_ms: Term = None

    @property
    def result(self) -> Term:
        """The variable's new value."""
        if self.tau_ms is None:
            return self.value
        return relax_value(self.variable.previous, self.value, INTERVAL, self.tau_ms)


class Block(NamedTuple):
    """One mechanism's assignments. The previous value of a variable is gone once the block that assigns it ends."""

    population: str
    assignments: tuple[Assignment, ...]
    role: BlockRole = "mechanism"
    #: In branching cells, a back end may skip all compartments but these, since the block has no effect there.
    compartments: range | None = None


class CableStep(NamedTuple):
    """Advances branching cells' voltages, `target`. The currents besides the leak are  drive − conductance · V."""

    population: str
    target: Variable
    conductance: Variable
    drive: Variable
    rest_mv: Parameter
    area_um2: Parameter
    capacitance_pf_um2: Term
    leak_ns_um2: Term
    resistivity_gohm_um: Term
    tree: CableTree
    input_compartments: range  #: outside these, `conductance` and `drive` are zero

    @property
    def equation(self) -> tuple[Term, Term]:
        """Each compartment's G in nS and I in pA, as `cable_tree` defines them."""
        charging_ns = self.capacitance_pf_um2 / INTERVAL * self.area_um2
        current_pa = charging_ns * (self.target.previous - self.rest_mv) + self.drive - self.conductance * self.rest_mv
        return charging_ns + self.leak_ns_um2 * self.area_um2 + self.conductance, current_pa


class CellSum(NamedTuple):
    """Copies `source` to `target`, except that each soma receives the sum over its cell's first `stop` compartments."""

    population: str
    source: Variable
    target: Variable
    stop: int


class Projection(NamedTuple):
    """Sums `source` over each target's `wiring`."""

    source: Expression
    target: Variable
    wiring: Wiring
    path: str  #: of the synapse, for the field's parameters
    carries_spikes: bool


class Delay(NamedTuple):
    source: Expression
    target: Variable
    delay_ms: Parameter


class LightInput(NamedTuple):
    """Sets `target` to the mean light, from 0 to 255, on each photoreceptor during the step."""

    target: Variable


class RandomInput(NamedTuple):
    """Sets `target` to hashed random numbers. The "normal" ones have mean 0 and variance 1."""

    target: Variable
    distribution: Literal["normal", "uniform"]
    stream: str  #: inputs with the same stream receive the same numbers
    indices: np.ndarray | None = None  #: the index that is hashed for each value, if that is not its own


class ScheduledInput(NamedTuple):
    """Sets `target`, which all cells share, to `compute_values(start_ms)` of each step. Rest is before 0."""

    target: Variable
    compute_values: Callable[[np.ndarray], np.ndarray]


SheetOperation = Block | CableStep | CellSum
Operation = SheetOperation | Projection | Delay | LightInput | RandomInput | ScheduledInput


def relax_value(start: Term, target: Term, duration_ms: Term, tau_ms: Term) -> Term:
    """Return the value that decays exponentially from `start` toward `target` after `duration_ms`."""
    return start + (start - target) * np.expm1(-duration_ms / tau_ms)


def get_clock_values(step_ms: float, settling_interval_ms: float | None = None) -> dict[Expression, float]:
    """Return the values of `STEP`, `INTERVAL` and `IS_SETTLING`, for a trial or for the steady-state solver."""
    return {STEP: step_ms, INTERVAL: settling_interval_ms or step_ms, IS_SETTLING: float(bool(settling_interval_ms))}


def split_delay(delay_ms: float, step_ms: float) -> tuple[int, float]:
    """Return a delay as a number of whole steps and a fraction of one."""
    steps = round(delay_ms / step_ms, 6)  # or round-off would delay part of each spike
    return int(steps), steps % 1


def list_targets(operation: Operation) -> list[Variable]:
    """Return the variables that `operation` assigns."""
    return [item.variable for item in operation.assignments] if isinstance(operation, Block) else [operation.target]
