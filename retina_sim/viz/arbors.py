"""The selection of one branching cell of a circuit, and the signals of its compartments in a response."""

from collections import Counter
from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np

from retina_sim.circuits.circuit import CONTINUOUS, Circuit
from retina_sim.circuits.continuous.arbors import build_arbors
from retina_sim.circuits.continuous.mosaics import Mosaic, compute_mosaics
from retina_sim.circuits.geometry import SheetShape
from retina_sim.circuits.mechanisms.base import get_unit
from retina_sim.circuits.morphologies.morphology import Morphology
from retina_sim.core.errors import InputError
from retina_sim.core.parameters import Components
from retina_sim.simulation.response import Response
from retina_sim.stimuli.stimulus import Stimulus
from retina_sim.viz.labels import format_position
from retina_sim.viz.signals import format_signal_label, get_signals, match_signals

CellIndex = Annotated[tuple[int, int, int], Components(0, 2**15, names=("channel", "y", "x"), item_type=int)]
TRACING_HINT = "voltages=viz.select_compartments(circuit, stimulus)"


class PlacedCell(NamedTuple):
    """One cell of a mosaic. A position in the plane is x + iy, in µm from the frame's center."""

    title: str
    indices: tuple[int, ...]  #: (channel, y, x)
    flat_index: int
    morphology: Morphology
    soma_um: complex
    rotation: complex

    def compute_offsets(self, points_um: np.ndarray) -> np.ndarray:
        """Return the positions on the retina, relative to the soma, of the morphology's `points_um` (..., 3)."""
        return self.rotation * (points_um[..., 0] + 1j * points_um[..., 1])


class ArborSignal(NamedTuple):
    """One signal in every compartment of a cell."""

    cell: PlacedCell
    label: str  #: with the unit
    times: np.ndarray
    values: np.ndarray  #: (trial, compartment, sample); NaN outside a mechanism's region

    def get_values(self, trial: int, time: float) -> np.ndarray:
        """Return each compartment's value in the sample that is nearest to `time`."""
        return self.values[trial, :, np.abs(self.times - time).argmin()]


def select_compartments(
    circuit: Circuit, stimulus: Stimulus, sheet: str | None = None, cell: CellIndex | None = None
) -> dict[str, list[tuple[int, ...]]]:
    """Return the `voltages` argument of `simulate` that traces every compartment of one branching cell, in order.

    Parameters
    ----------
    circuit
        A continuous circuit.
    stimulus
        Its frames determine the size of each mosaic.
    sheet
        The name of a sheet that has a `Cable`. By default the first.
    cell
        (channel, y, x). By default the central cell of channel 0.
    """
    names = [item.name for item in circuit.membranes if item.cable]
    if not names:
        raise InputError(f"circuit {circuit.name!r} has no sheet with a cable, so its cells have no compartments")
    if (name := names[0] if sheet is None else circuit.sheet(sheet).name) not in names:
        raise InputError(f"sheet {name!r} has no cable; choose from {', '.join(names)}")
    placed = locate_cell(circuit, stimulus, name, cell)
    return {name: [(*placed.indices, index) for index in range(placed.morphology.compartment_count)]}


def compute_frame_mosaics(circuit: Circuit, source: Stimulus | Response) -> dict[str, Mosaic]:
    """Return each sheet's mosaic on the frames of `source`."""
    CONTINUOUS.require_circuit(circuit, "its cells have no arbors")
    return compute_mosaics(circuit, SheetShape(1, 1, *source.frame_shape[-2:]), source.um_per_pixel)


def locate_cell(circuit: Circuit, source: Stimulus | Response, sheet: str, cell: tuple[int, ...] | None) -> PlacedCell:
    """Return `cell` of `sheet`, by default the central one of channel 0, on the frames of `source`."""
    mosaic = compute_frame_mosaics(circuit, source)[sheet]
    shape = mosaic.channels, mosaic.rows.cell_count, mosaic.columns.cell_count
    cell = cell or (0, shape[1] // 2, shape[2] // 2)
    if np.greater_equal(cell, shape).any():
        raise InputError(f"cell {cell} is outside sheet {sheet!r}, whose (channel, y, x) shape is {shape}")
    index = int(np.ravel_multi_index(cell, shape))
    morphology, somas_um, rotations = build_arbors(circuit.sheet(sheet), mosaic)
    soma_um, channel = somas_um[index], f", channel {cell[0]}," * (shape[0] > 1)
    title = f"{sheet}{channel} at {format_position(soma_um.real, soma_um.imag)}"
    return PlacedCell(title, cell, index, morphology, soma_um, rotations[index])


def has_traced_arbor(response: Response) -> bool:
    """Return whether `response` has the traces of every compartment of a branching cell."""
    return any(_iter_traced_arbors(response))


def get_arbor_signal(response: Response, signal: str, sheet: str | None = None) -> ArborSignal:
    """Return `signal` of the first cell, of `sheet` if given, that has it and whose compartments are all traced."""
    if sheet is not None and not getattr(response.circuit.sheet(sheet), "cable", None):
        raise InputError(f"sheet {sheet!r} has no cable, so its cells have no compartments")
    arbors = [item for item in _iter_traced_arbors(response) if sheet in (None, item[0])]
    if not arbors:
        owner = f"circuit {response.circuit.name!r}" if sheet is None else f"sheet {sheet!r}"
        raise InputError(f"no cell of {owner} has all its compartments traced; simulate with {TRACING_HINT}")
    candidates: dict[str, tuple[str, tuple[int, ...], list[int], np.ndarray]] = {}
    for name, cell, rows in reversed(arbors):  # so that the first cell with a signal replaces the others
        traces = response.voltages[name]
        signals = {"voltage_mv": traces.millivolts} | get_signals(traces)
        candidates |= {key: (name, cell, rows, values) for key, values in signals.items()}
    key, *others = match_signals(signal, candidates)
    if others:
        raise InputError(f"signal {signal!r} is ambiguous; choose from {', '.join([key, *others])}")
    name, cell, rows, values = candidates[key]
    state = key.rpartition(".")[2]  # with a unit, as in "calcium_nm", it is clear without its mechanism's name
    is_clear = get_unit(state) and len(match_signals(state, candidates)) == 1
    label = format_signal_label(state if is_clear else key).replace("\n", ": ")
    placed = locate_cell(response.circuit, response, name, cell)
    return ArborSignal(placed, label, response.voltages[name].time, values[:, rows])


def _iter_traced_arbors(response: Response) -> Iterator[tuple[str, tuple[int, ...], list[int]]]:
    """Yield the sheet, the (channel, y, x) and each compartment's trace index of every fully traced cell."""
    for name, traces in response.voltages.items():
        if traces.compartments is not None:
            cells, count = (
                map(tuple, traces.cells[:, [0, 2, 3]].tolist()),
                response.circuit.sheet(name).compartment_count,
            )
            rows = {site: row for row, site in enumerate(zip(cells, traces.compartments.tolist(), strict=True))}
            for cell, traced_count in Counter(cell for cell, _ in rows).items():
                if traced_count == count:
                    yield name, cell, [rows[cell, index] for index in range(count)]
