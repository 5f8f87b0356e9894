"""The base classes of mechanisms, which state their parameters and equations once for every back end."""

import dataclasses
import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, ClassVar, NamedTuple, dataclass_transform

import numpy as np

from retina_sim.circuits.morphologies.regions import RegionLike
from retina_sim.core.docstrings import copy_parameter_docs
from retina_sim.core.errors import InputError
from retina_sim.core.parameters import Index, Range, get_field_ranges
from retina_sim.core.validation import CUSTOM_KIND_PREFIX, TupleOf, frozen

TimeConstant = Annotated[float, Range(0.01, 1e6, "ms")]
Millivolts = Annotated[float, Range(-150, 100, "mV")]
Conductance = Annotated[float, Range(0, 1e4, "nS")]
Picoamperes = Annotated[float, Range(-1e6, 1e6, "pA")]
Concentration = Annotated[float, Range(0, 1000, "mM")]
CalciumConcentration = Annotated[float, Range(0.01, 1e6, "nM")]

#: A parameter or state whose name has one of these suffixes is in that unit. A plain `float` also gets the bounds.
TYPES_BY_SUFFIX: dict[str, Any] = {
    "ms": TimeConstant,
    "mv": Millivolts,
    "ns": Conductance,
    "pa": Picoamperes,
    "pf": Annotated[float, Range(0.01, 1e5, "pF")],
    "hz": Annotated[float, Range(0, 1e6, "Hz")],
    "mm": Concentration,
    "nm": CalciumConcentration,
}
UNITS_BY_SUFFIX: dict[str, str] = {suffix: type_.__metadata__[0].unit for suffix, type_ in TYPES_BY_SUFFIX.items()}

#: A number, an array with a value for each cell, or a symbol that records the arithmetic done with it.
Values = Any
#: The (steady state, time constant in ms) of each state.
Kinetics = Sequence[tuple[Values, Values]]


def get_unit(name: str) -> str:
    """Return the unit that the suffix of `name` declares, or "" if it has none."""
    return "" if "_per_" in name else UNITS_BY_SUFFIX.get(name.rpartition("_")[2], "")


class Current(NamedTuple):
    """A current into the cell, of  conductance_ns · (reversal_mv − V) + current_pa."""

    conductance_ns: Values = 0.0  #: its conductance
    reversal_mv: Values = 0.0  #: that conductance's reversal potential
    current_pa: Values = 0.0  #: the part that does not depend on the driving force
    ion: str = ""  #: "calcium" fills a `CalciumPool`, and `SodiumBlock` removes "sodium"


class StepLimits(NamedTuple):
    """The time steps that a mechanism needs."""

    default_ms: float = math.inf  #: the longest step that a circuit chooses by default
    max_ms: float = math.inf  #: a longer step is unstable, and raises `InputError`


@dataclass_transform(frozen_default=True, kw_only_default=True)
class Mechanism:
    """The base class of channels, receptors and release rules. Each subclass is a frozen dataclass.

    A method receives the signals that its parameters name, such as `state` and `voltage_mv`.
    """

    #: Its state variables. Each obeys  τ dx/dt = steady state − x,  with the pair that `compute_kinetics` returns.
    state_names: ClassVar[tuple[str, ...]] = ()
    compute_kinetics: ClassVar[Callable[..., Kinetics]] = lambda self: ()
    kind: ClassVar[str]  #: its name in files
    #: Brian2's names for some of its parameters and states, where {} is the name of the mechanism or synapse.
    symbols: ClassVar[Mapping[str, str]] = {}

    def __init_subclass__(cls, abstract: bool = False) -> None:
        if not abstract and "kind" not in vars(cls):
            words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", cls.__name__).lower()
            cls.kind = CUSTOM_KIND_PREFIX * (not cls.__module__.startswith("retina_sim.")) + words
        inherited = {name: field.type for name, field in getattr(cls, "__dataclass_fields__", {}).items()}
        annotations = {name: inherited[name] for name in vars(cls) if name in inherited}  # a new default
        for name, annotation in inspect.get_annotations(cls, eval_str=True).items():
            default_type = TYPES_BY_SUFFIX[name[-2:]] if get_unit(name) else Annotated[float, Range()]
            annotations[name] = default_type if annotation is float else annotation
        cls.__annotations__ = {"_": dataclasses.KW_ONLY} | annotations
        copy_parameter_docs(cls.__base__)(frozen(cls))
        for name, limits in get_field_ranges(cls).items():
            if get_unit(name) not in ("", limits.unit):
                raise InputError(f"{cls.__name__}.{name} is named for {get_unit(name)}, but has unit {limits.unit!r}")

    def get_step_limits(self, sheet: Any) -> StepLimits:
        """Return the time steps that it needs.

        Parameters
        ----------
        sheet
            The sheet in whose cells it acts.
        """
        return StepLimits()


class MembraneMechanism(Mechanism, abstract=True):
    """The base class of a sheet's `mechanisms`. A subclass defines `compute_kinetics`, `compute_currents` or both.

    Parameters
    ----------
    name
        Identifies it among the sheet's mechanisms, in `adjust` and in traces. By default it is its `kind`.
    channels
        The sheet's channels whose cells receive its currents. By default all do.
    region
        In a branching cell, the `Region` in which it lies. By default that is the whole cell, but gap junctions and
        mechanisms that spikes drive lie at the soma.
    """

    name: str = ""
    channels: TupleOf[Index] = ()
    region: RegionLike | None = None
    compute_currents: ClassVar[Callable[..., Sequence[Current]]] = lambda self: ()
    #: If it generates action potentials, the voltage whose upward crossings a `Spiking` sheet counts as spikes.
    spike_threshold_mv: ClassVar[float | None] = None

    def __post_init__(self) -> None:
        vars(self)["name"] = self.name or self.kind.removeprefix(CUSTOM_KIND_PREFIX)


class Channel(MembraneMechanism, abstract=True):
    """The base class of ion channels. A subclass defines `compute_kinetics`, and `compute_conductance` as a fraction.

    Parameters
    ----------
    conductance_ns
        The cell's conductance if all channels are open.
    reversal_mv
        The reversal potential.
    """

    conductance_ns: Conductance = 1.0
    reversal_mv: Millivolts = -80.0
    compute_conductance: ClassVar[Callable[..., Values]] = lambda self: 1.0
    ion: ClassVar[str] = ""  #: as in `Current`
    symbols: ClassVar[Mapping[str, str]] = {"conductance_ns": "gmax_{}", "reversal_mv": "E_{}"}

    def compute_currents(self, open_fraction: Values) -> Sequence[Current]:
        return [Current(self.conductance_ns * open_fraction, self.reversal_mv, ion=self.ion)]

    def get_step_limits(self, sheet: Any) -> StepLimits:
        return StepLimits(0.25)


class Receptor(Mechanism, abstract=True):
    """The base class of a synapse's `receptor`. Its kinetics follow `transmitter`, the release summed over the field.

    A subclass defines `compute_kinetics`, and `compute_conductance` as a fraction of the synapse's weight. A spike is
    an impulse of transmitter whose area in ms `compute_spike_area` returns; by default it raises the first state by 1.
    `default_transmitter` and `default_reversal_mv` apply to a synapse that gives none.
    """

    compute_conductance: ClassVar[Callable[..., Values]]
    compute_spike_area: ClassVar[Callable[..., Values] | None] = None
    default_transmitter: ClassVar[str] = "glutamate"
    default_reversal_mv: ClassVar[float | None] = None
    symbols: ClassVar[Mapping[str, str]] = {"open_fraction": "s_{}"}


class Release(Mechanism, abstract=True):
    """The base class of a synapse's `release` rules, which map `activity` to the transmitter that is released.

    The activity is a graded cell's release, a spiking cell's spikes in the step, or the previous rule's result. A
    subclass defines `compute_release` and, if release is random, a `sample_release` with that mean.
    """

    compute_release: ClassVar[Callable[..., Values]] = lambda self, activity: activity
    sample_release: ClassVar[Callable[..., Values] | None] = None

    @property
    def name(self) -> str:
        """Identifies it among the synapse's rules, in `adjust`."""
        return self.kind.removeprefix(CUSTOM_KIND_PREFIX)

    @property
    def reads_activity(self) -> bool:
        """Whether its release depends on `activity`. If not, it is graded and never negative."""
        return "activity" in inspect.signature(self.compute_release).parameters


def compute_linoid(x: Values) -> Values:
    """Return x / (1 − exp(−x)), which is common in rate functions, without its singularity at 0."""
    x = x + 1e-12
    return x / -np.expm1(-x)


def convert_rates(opening_per_ms: Values, closing_per_ms: Values) -> tuple[Values, Values]:
    """Return the steady state and time constant of a gate with the rates α and β."""
    tau_ms = 1 / (opening_per_ms + closing_per_ms)
    return opening_per_ms * tau_ms, tau_ms
