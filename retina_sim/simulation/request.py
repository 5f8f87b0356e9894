"""Validation of `simulate`'s arguments, and construction of its `Job`."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any

import numpy as np

from retina_sim.backends.job import Job
from retina_sim.backends.options import SimulationOptions
from retina_sim.circuits.circuit import Circuit
from retina_sim.circuits.decoder import CameraGeometry, MotionDecoder
from retina_sim.circuits.frame_delays import scale_delays
from retina_sim.circuits.geometry import InputKind, SheetShape, get_shear_margin, to_light_shape, to_state_index
from retina_sim.circuits.interventions import CurrentClamp, Intervention, VoltageClamp
from retina_sim.circuits.sheet_info import has_depth
from retina_sim.core.errors import InputError, format_value
from retina_sim.core.validation import validate_integer
from retina_sim.optical_flow.decoder import FlowDecoder
from retina_sim.simulation.runners import RUNNERS
from retina_sim.simulation.votes import VoteDecoder
from retina_sim.stimuli.stimulus import Stimulus

MAX_RESPONSE_BYTES = 2**34  # of activity and maps in one response
INPUT_KIND_BY_AXIS: dict[str, InputKind] = {"eye": "stereo", "z": "volume", "color": "color"}
INPUT_DESCRIPTIONS: dict[InputKind, str] = {
    "image": "single images ('time y x')",
    "color": "single images ('time y x color')",
    "stereo": "two eyes' images ('time eye y x')",
    "volume": "voxels ('time z y x')",
}


def create_job(circuit: Circuit, stimulus: Stimulus, options: SimulationOptions) -> Job:
    runner = RUNNERS[circuit.family]
    if circuit.delay_frame_rate:
        circuit = scale_delays(circuit, stimulus.frame_rate)
    decoder = create_decoder(circuit, stimulus, options.maps)
    runner.validate_options(circuit, options)
    _check_input_kind(circuit, stimulus)
    frame = to_light_shape(circuit.sees, stimulus.frame_shape)
    record = tuple(dict.fromkeys(circuit.sheet(name).name for name in options.record))
    voltages = options.voltages or {}
    pruned = decoder.prune_circuit((*record, *voltages))
    shapes, length = _compute_shapes(pruned, frame, stimulus.um_per_pixel), stimulus.expected_length
    probes = {name: _validate_probe(circuit, name, cells, shapes) for name, cells in voltages.items()}
    _check_interventions(circuit, options.interventions)
    for clamp in (item for item in options.interventions if isinstance(item, CurrentClamp | VoltageClamp)):
        cell = _validate_probe(circuit, clamp.sheet, [clamp.cell], shapes, f"{type(clamp).__name__} of")
        cells = probes.get(clamp.sheet, cell)
        probes[clamp.sheet] = cells if (cells == cell).all(1).any() else np.concatenate([cells, cell])
    lookahead, period = runner.compute_timing(circuit, stimulus, options)
    return Job(
        pruned,
        circuit,
        decoder,
        options,
        frame,
        stimulus.um_per_pixel,
        shapes,
        output_sheets=tuple(dict.fromkeys((*record, *decoder.get_input_sheets()))),
        record=record,
        probes=probes,
        expected_frame_count=length and length * stimulus.trials,
        lookahead=lookahead,
        frame_period=period,
    )


def create_decoder(circuit: Circuit, stimulus: Stimulus, maps: bool) -> MotionDecoder:
    *_, height, width = stimulus.frame_shape
    decoder_class = FlowDecoder if circuit.measures_velocity else VoteDecoder
    return decoder_class(circuit, CameraGeometry((height, width), stimulus.field_of_view), maps)


def check_response_size(job: Job, stimulus: Stimulus) -> None:
    """Raise `InputError` if the response would exceed `MAX_RESPONSE_BYTES`."""
    step_bytes = RUNNERS[job.circuit.family].count_step_bytes(job, job.record)
    size = step_bytes * max(1, (job.expected_frame_count or 0) - stimulus.trials)
    if size > MAX_RESPONSE_BYTES:
        raise InputError(
            f"the maps and recorded sheets would take {size / 2**30:.0f} GiB, past the limit of "
            f"{MAX_RESPONSE_BYTES // 2**30}; keep fewer frames, or take them in parts from simulate_stretches"
        )


def _check_interventions(circuit: Circuit, interventions: Sequence[Intervention]) -> None:
    """Raise `InputError` for a sheet that the circuit lacks, and for voltage clamps that compete for one cell."""
    for item in interventions:
        if (sheet := getattr(item, "sheet", None)) is not None:
            circuit.sheet(sheet)
    for first, second in combinations((item for item in interventions if isinstance(item, VoltageClamp)), 2):
        starts_ms, stops_ms = zip(first.interval_ms, second.interval_ms, strict=True)
        has_cable = bool(circuit.sheet(first.sheet).cable)
        sites = {(item.sheet, to_state_index(item.cell, has_cable)) for item in (first, second)}
        if len(sites) == 1 and max(starts_ms) < min(stops_ms):
            raise InputError(
                f"two voltage clamps hold cell {first.cell} of {first.sheet!r} at {max(0, *starts_ms):g} ms; "
                "give the first a stop_ms"
            )


def _check_input_kind(circuit: Circuit, stimulus: Stimulus) -> None:
    kind: InputKind = INPUT_KIND_BY_AXIS.get(stimulus.axes[-3], "image")
    if kind != circuit.sees:
        hint = "; stimuli.project makes the eyes' images" if (kind, circuit.sees) == ("volume", "stereo") else ""
        expected, actual = INPUT_DESCRIPTIONS[circuit.sees], INPUT_DESCRIPTIONS[kind]
        raise InputError(f"circuit {circuit.name!r} sees {expected}, but the stimulus has {actual}{hint}")
    if circuit.sees == "stereo" and "disparity" in stimulus.parameters:
        _check_projection(circuit, stimulus.parameters)


def _check_projection(circuit: Circuit, parameters: Mapping[str, Any]) -> None:
    """Raise `InputError` if the stimulus was projected for another geometry: the results would be misleading."""
    actual = {"disparity": parameters["disparity"], "depth": np.ravel(parameters.get("side", [None]))[0]}
    expected: Mapping[str, int | None] = circuit.readout.projection if circuit.readout else {}
    if sheet := next(filter(get_shear_margin, circuit.sheets), None):
        expected = {"disparity": max(abs(tap.shear) for tap in sheet.inputs), "depth": sheet.depth}
    for name in actual:
        if actual[name] and name in expected and actual[name] != expected[name]:
            raise InputError(
                f"circuit {circuit.name!r} is wired for a {name} of {expected[name]}, but the stimulus was projected "
                f"with {actual[name]}; to mismatch them on purpose, make a new Stimulus of its frames"
            )


@lru_cache(maxsize=64)
def _compute_shapes(circuit: Circuit, frame: SheetShape, um_per_pixel: float) -> dict[str, SheetShape]:
    shapes, runner = circuit.family.compute_shapes(circuit, frame, um_per_pixel), RUNNERS[circuit.family]
    compartment_counts = {sheet.name: sheet.compartment_count for sheet in circuit.membranes}
    cell_count = sum(shape.size * compartment_counts.get(name, 1) for name, shape in shapes.items())
    noun = "compartments" if max(compartment_counts.values(), default=1) > 1 else "cells"
    if cell_count > runner.max_cells:
        raise InputError(
            f"circuit {circuit.name!r} would have {cell_count:,} {noun} on frames of {frame.height} x {frame.width}, "
            f"past the limit of {runner.max_cells:,}; {runner.size_hint}"
        )
    return shapes


def _validate_probe(
    circuit: Circuit,
    name: str,
    cells: Iterable[Sequence[int]],
    shapes: dict[str, SheetShape],
    label: str = "voltages of",
) -> np.ndarray:
    sheet, is_3d, shape = circuit.sheet(name), has_depth(circuit, name), shapes[name]
    bounds = tuple(shape) if is_3d else (shape.channels, shape.height, shape.width)
    indices = [tuple(np.atleast_1d(cell)) for cell in cells]
    if has_cable := bool(getattr(sheet, "cable", None)):
        bounds, indices = (
            (*bounds, sheet.compartment_count),
            [cell + (np.int64(0),) * (len(cell) == 3) for cell in indices],
        )
    if not indices or any(len(cell) != len(bounds) for cell in indices):
        form = f"(channel, {'z, ' * is_3d}y, x{'[, compartment]' * has_cable})"
        raise InputError(f"{label} {name!r}: expected cells as {form}, not {format_value(cells)}")
    for column, bound in zip(zip(*indices, strict=True), bounds, strict=True):
        for index, _ in dict.fromkeys((item, type(item)) for item in column):
            validate_integer(f"in sheet {name!r} of shape {bounds}, an index", index.item(), 0, bound - 1)
    return np.array([to_state_index(cell, has_cable) for cell in indices])
