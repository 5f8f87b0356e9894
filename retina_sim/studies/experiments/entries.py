"""A published experiment as data: its protocol, its recorded values, and the rule that scores a model against them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from retina_sim.studies.experiments.preparation import Preparation

INDEX_TOLERANCE, RELATIVE_TOLERANCE = 0.1, 0.25
PASSING_FRACTION = 0.75  # of an entry's values


class Target(NamedTuple):
    """A recorded `value`, and the range in which a model's passes. `value` is NaN if only a bound is known."""

    name: str
    value: float
    low: float
    high: float

    @classmethod
    def from_index(cls, name: str, value: float, sem: float = 0.0, sd: float = 0.0) -> Target:
        tolerance = max(2 * sem, sd, INDEX_TOLERANCE)
        return cls(name, value, value - tolerance, value + tolerance)

    @classmethod
    def from_quantity(cls, name: str, value: float, sem: float = 0.0, sd: float = 0.0) -> Target:
        tolerance = max(2 * sem, sd, RELATIVE_TOLERANCE * abs(value))
        return cls(name, value, value - tolerance, value + tolerance)

    @classmethod
    def from_bounds(cls, name: str, low: float = -math.inf, high: float = math.inf) -> Target:
        return cls(name, math.nan, low, high)

    def accepts_value(self, value: float) -> bool:
        return bool(self.low <= value <= self.high)


class Panel(NamedTuple):
    """A plot of the model's traces or curves, each as (x, y) under its label."""

    x_label: str
    y_label: str
    curves: Mapping[str, tuple[np.ndarray, np.ndarray]]


class Measurement(NamedTuple):
    values: Sequence[float]  #: in the order of the entry's `targets`; NaN where there was no response to measure
    panels: Sequence[Panel]


class Entry(NamedTuple):
    number: int
    name: str
    role: Literal["fit", "predict"]
    source: str
    protocol: str  #: with each choice that the paper leaves open
    targets: Sequence[Target]
    measure: Callable[[Preparation], Measurement]

    def accepts_values(self, values: Sequence[float]) -> bool:
        passes = [target.accepts_value(value) for target, value in zip(self.targets, values, strict=True)]
        return sum(passes) >= PASSING_FRACTION * len(passes)


def define_entry(
    number: int, name: str, role: Literal["fit", "predict"], source: str, *targets: Target
) -> Callable[[Callable[[Preparation], Measurement]], Entry]:
    """Return a decorator that makes an `Entry` of a function, whose docstring states the protocol."""
    return lambda measure: Entry(
        number, name, role, source, " ".join((measure.__doc__ or "").split()), targets, measure
    )
