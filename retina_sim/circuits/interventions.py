"""What an experimenter does to a continuous circuit during a simulation: clamps, drugs, light and knock-outs."""

import math
from typing import Annotated, ClassVar

import numpy as np

from retina_sim.circuits.mechanisms.base import Conductance, Millivolts, Picoamperes
from retina_sim.core.docstrings import copy_parameter_docs
from retina_sim.core.errors import InputError
from retina_sim.core.parameters import Fraction, Index, Range
from retina_sim.core.validation import ByKind, TupleOf, frozen

Milliseconds = Annotated[float, Range(0, 1e9, "ms")]


class Intervention:
    """The base class of `simulate`'s interventions. Times count from the trial's first frame.

    Parameters
    ----------
    sheet
        The name of the sheet that it acts on.
    cell
        The cell's (channel, [z,] y, x). In a branching cell that is the soma, and a fourth index is a compartment.
    transmitter
        A transmitter such as "gaba", or a kind of receptor such as "nmda".
    start_ms
        When it starts.
    stop_ms
        When it stops. By default it lasts for the rest of the trial.
    """

    start_ms: float = 0.0
    stop_ms: float | None = None
    kind: ClassVar[str]
    #: Whether a `start_ms` of 0 means long before the trial, so that the resting state includes its effect.
    precedes_trial: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if self.stop_ms is not None and self.stop_ms <= self.start_ms:
            name = type(self).__name__
            raise InputError(f"{name} needs a stop_ms after its start_ms of {self.start_ms:g}, not {self.stop_ms:g}")

    @property
    def interval_ms(self) -> tuple[float, float]:
        """The times between which it is applied, which may be infinite."""
        start_ms = -math.inf if self.precedes_trial and not self.start_ms else self.start_ms
        return start_ms, self.stop_ms or math.inf

    def compute_level(self, times_ms: np.ndarray, step_ms: float) -> np.ndarray:
        """Return its mean strength, from 0 to 1, in each time step.

        Parameters
        ----------
        times_ms
            The start of each step.
        step_ms
            The steps' length.
        """
        tau_ms = getattr(self, "tau_ms", 0.0)

        def compute_step_response(onset_ms: float) -> np.ndarray:
            fraction = ((times_ms + step_ms - onset_ms) / step_ms).clip(0, 1)
            if not tau_ms:
                return fraction
            decay = np.exp(-(times_ms - onset_ms).clip(min=0) / tau_ms)
            return fraction + tau_ms / step_ms * decay * np.expm1(-fraction * step_ms / tau_ms)

        start_ms, stop_ms = self.interval_ms
        return compute_step_response(start_ms) - compute_step_response(stop_ms)


Interventions = TupleOf[Annotated[Intervention, ByKind(Intervention)]]


@copy_parameter_docs(Intervention)
@frozen
class CurrentClamp(Intervention):
    """A current that an electrode injects into one cell, which is then traced.

    Parameters
    ----------
    current_pa
        The current, which depolarizes if it is positive.

    Examples
    --------
    >>> step = rs.circuits.CurrentClamp("ganglion", cell=(0, 0, 0), current_pa=-42, start_ms=100)
    >>> response = rs.simulate(rs.circuits.starburst(), rs.Stimulus(np.full((30, 8, 8), 128)), interventions=[step])
    >>> response.voltages["ganglion"].millivolts[0, 0, [0, -1]].round()
    array([-55., -65.])
    """

    sheet: str
    cell: tuple[Index, ...]
    current_pa: Picoamperes
    start_ms: Milliseconds = 0.0
    stop_ms: Milliseconds | None = None
    kind: ClassVar[str] = "current_clamp"
    precedes_trial: ClassVar[bool] = False


@copy_parameter_docs(Intervention)
@frozen
class VoltageClamp(Intervention):
    """An electrode that holds one cell at a voltage. The cell is traced, with the electrode's `clamp_current_pa`.

    A clamped integrate-and-fire cell does not spike. With a `start_ms` of 0 the cell is held before the trial too.

    Parameters
    ----------
    voltage_mv
        The command voltage.
    series_resistance_mohm
        The uncompensated resistance between the amplifier and the cell. At 10 MΩ, 100 pA cause an error of 1 mV.
        In a branching cell it is at least 0.1 MΩ.
    """

    sheet: str
    cell: tuple[Index, ...]
    voltage_mv: Millivolts
    series_resistance_mohm: Annotated[float, Range(0, 1e4, "Mohm")] = 0.0
    start_ms: Milliseconds = 0.0
    stop_ms: Milliseconds | None = None
    kind: ClassVar[str] = "voltage_clamp"

    def compute_level(self, times_ms: np.ndarray, step_ms: float) -> np.ndarray:
        (start_ms, stop_ms), middles_ms = self.interval_ms, times_ms + step_ms / 2
        return 1.0 * ((start_ms <= middles_ms) & (middles_ms < stop_ms))  # part of a step would clamp all of it


@copy_parameter_docs(Intervention)
@frozen
class Optogenetics(Intervention):
    """A light-gated conductance in every cell of a sheet. The defaults are channelrhodopsin-2's, as in PyRhO.

    Parameters
    ----------
    conductance_ns
        The conductance under steady illumination. It is spread evenly over a branching cell's membrane.
    reversal_mv
        Its reversal potential. An inhibitory opsin has one below rest.
    tau_ms
        The time constant with which it opens and closes.
    """

    sheet: str
    conductance_ns: Conductance
    start_ms: Milliseconds = 0.0
    stop_ms: Milliseconds | None = None
    reversal_mv: Millivolts = 0.0
    tau_ms: Milliseconds = 11.0
    kind: ClassVar[str] = "optogenetics"
    precedes_trial: ClassVar[bool] = False


@copy_parameter_docs(Intervention)
@frozen
class Drug(Intervention):
    """An antagonist that weakens every synapse of one transmitter. With a `start_ms` of 0 it is already in the bath.

    Parameters
    ----------
    fraction
        The fraction of each synapse's weight that it blocks.
    tau_ms
        The time constant with which it washes in and out.
    """

    transmitter: str
    fraction: Fraction = 1.0
    start_ms: Milliseconds = 0.0
    stop_ms: Milliseconds | None = None
    tau_ms: Milliseconds = 0.0
    kind: ClassVar[str] = "drug"


@copy_parameter_docs(Intervention)
@frozen
class ReleaseKnockout(Intervention):
    """A knock-out of one transmitter's release from one sheet. The sheet's other transmitters are unaffected.

    Parameters
    ----------
    fraction
        The fraction of the release that is lost.
    """

    transmitter: str
    sheet: str
    fraction: Fraction = 1.0
    kind: ClassVar[str] = "release_knockout"


@copy_parameter_docs(Intervention)
@frozen
class ReceptorKnockout(Intervention):
    """A knock-out of one transmitter's receptors on one sheet.

    Parameters
    ----------
    fraction
        The fraction of the receptors that is lost.
    """

    transmitter: str
    sheet: str
    fraction: Fraction = 1.0
    kind: ClassVar[str] = "receptor_knockout"


@copy_parameter_docs(Intervention)
@frozen
class SodiumBlock(Intervention):
    """Tetrodotoxin: integrate-and-fire cells become passive, and sodium channels do not conduct.

    Parameters
    ----------
    sheet
        The name of the sheet that it acts on. By default it acts on all.
    """

    sheet: str | None = None
    start_ms: Milliseconds = 0.0
    stop_ms: Milliseconds | None = None
    kind: ClassVar[str] = "sodium_block"
