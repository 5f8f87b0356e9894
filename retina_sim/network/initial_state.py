"""The changes that turn a steady state into the first state of one trial."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from retina_sim.core.hashed_random import convert_to_normal, derive_stream_keys, hash_murmur
from retina_sim.network.expressions import Expression, Parameter, Variable, evaluate_term
from retina_sim.network.operations import LightInput, RandomInput, get_clock_values
from retina_sim.network.system import System

GRAY = 128


class TrialNoise(NamedTuple):
    keys: np.ndarray  #: one for each `RandomInput`, in order
    bit_mask: int = 0  #: inverts the random bits of the second trial of an antithetic pair

    @classmethod
    def from_seed(cls, system: System, seed: int, trial_index: int) -> TrialNoise:
        return cls(derive_stream_keys(seed, trial_index, (item.stream for item in system.list_operations(RandomInput))))


class StateAccess(Protocol):
    def get_values(self, variable: Variable) -> np.ndarray: ...

    def set_values(self, variable: Variable, values: Any) -> None: ...


def get_light_means(system: System) -> Mapping[str, Variable] | None:
    """Return each photoreceptor sheet's mean light, or None unless all of them adapt.

    Adapted photoreceptors carry no current, so the steady state of all other variables is that under `GRAY`.
    """
    names = [item.target.population for item in system.list_operations(LightInput)]
    if all(system.network.sheets[name].light.adaptation_ms for name in names):  # type: ignore[union-attr]
        return {name: system.sheets[name].variables["L_mean"] for name in names}
    return None


def compute_schedules(system: System, step_indices: np.ndarray) -> np.ndarray:
    """Return (time step, schedule). The step -1 is the rest before the trial."""
    times_ms = step_indices * system.network.step_ms
    columns = [item.compute_values(times_ms) for item in system.schedules]
    return np.array(columns, float).reshape(len(columns), len(times_ms)).T.copy()


def randomize_state(system: System, state: StateAccess, noise: TrialNoise) -> None:
    """Sample each cell's membrane noise, and reset the cells above threshold."""
    known: dict[Expression, Any] = dict(get_clock_values(system.network.step_ms))
    known |= dict(
        zip((item.target for item in system.schedules), compute_schedules(system, np.array([-1]))[0], strict=True)
    )
    for item, key in zip(system.list_operations(RandomInput), hash_murmur(noise.keys, 0), strict=True):
        if item.distribution == "normal":
            cells = np.arange(system.get_shape(item.target.population).size) if item.indices is None else item.indices
            known[item.target] = convert_to_normal(hash_murmur(key, cells) ^ np.uint32(noise.bit_mask))

    def get_leaf(leaf: Parameter | Variable) -> Any:
        if isinstance(leaf, Parameter):
            return leaf.value
        return (
            state.get_values(leaf) if leaf.definition is None else evaluate_term(leaf.definition, dict(known), get_leaf)
        )

    for sheet in system.sheets.values():
        for variable, value, _ in sheet.initial_assignments:
            state.set_values(variable, evaluate_term(value, dict(known), get_leaf))
