"""Recordings from the ganglion cell at the field's center."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from retina_sim import directions
from retina_sim.circuits.interventions import Intervention, VoltageClamp
from retina_sim.simulation.response import Response
from retina_sim.stimuli.stimulus import Stimulus
from retina_sim.studies.experiments.preparation import Preparation, compute_edge_positions
from retina_sim.studies.experiments.protocols import Sweep

EIGHT_DIRECTIONS = tuple(range(0, 360, 45))
PREFERRED_AND_NULL = 0, 180


class GanglionRecording(NamedTuple):
    """Arrays are (direction, contrast, sample), as the mean over trials relative to the baseline."""

    edge_um: np.ndarray  #: (sample,): the leading edge's distance past the soma
    voltage_mv: np.ndarray
    currents_pa: dict[float, np.ndarray]  #: by holding potential; an EPSC is negative
    spikes: np.ndarray  #: each trial's mean number of spikes in each sample


def get_preferences(preparation: Preparation) -> np.ndarray:
    """Return each ganglion channel's preferred direction in degrees."""
    circuit = preparation.circuit
    return directions.to_angle(circuit.preferred[circuit.columns[preparation.get_ganglion().name]])


def patch_ganglion(
    preparation: Preparation,
    stimulus: Stimulus,
    holdings_mv: Sequence[float],
    interventions: Iterable[Intervention] = (),
    series_resistance_mohm: float = 0.0,
) -> Response:
    """Record the central cell of each channel, as the sheet "free", and as a copy "clamped N" at each potential.

    The copies have the same inputs, so one simulation stands for several recordings from the same cell.
    """
    ganglion, cells = preparation.get_ganglion(), [(index, 0, 0) for index in range(len(get_preferences(preparation)))]
    names = ["free", *(f"clamped {index}" for index in range(len(holdings_mv)))]
    clamps = [
        VoltageClamp(name, cell, voltage_mv, series_resistance_mohm)
        for name, voltage_mv in zip(names[1:], holdings_mv, strict=True)
        for cell in cells
    ]
    copies = [replace(ganglion, name=name, cells=(1, 1)) for name in names]
    return preparation.run_trials(stimulus, dict.fromkeys(names, cells), [*clamps, *interventions], copies, ["free"])


def record_ganglion(
    preparation: Preparation,
    sweep: Sweep,
    offsets_deg: Sequence[float],
    holdings_mv: Sequence[float] = (),
    interventions: Iterable[Intervention] = (),
) -> GanglionRecording:
    """Record under motion at each of `offsets_deg` from the preferred direction.

    The types are taken as rotated copies, so one direction of motion gives an offset for each of them.
    """
    preferences, angles_deg, pairs = get_preferences(preparation), list[float](), list[tuple[int, int]]()
    for offset in offsets_deg:
        matches = np.argwhere(np.isclose(np.cos(np.radians(np.subtract.outer(angles_deg, preferences) - offset)), 1))
        pairs.append(tuple(matches[0]) if len(matches) else (len(angles_deg), 0))
        angles_deg += [] if len(matches) else [preferences[0] + offset]
    stimulus, first_um = preparation.render_sweep(sweep, angles_deg)
    response = patch_ganglion(preparation, stimulus, holdings_mv, interventions)
    free, spikes, (angles, channels) = response.voltages["free"], response.spikes["free"], np.transpose(pairs)

    def select_pairs(values: np.ndarray) -> np.ndarray:
        return values.reshape(len(angles_deg), -1, *values.shape[1:])[angles, :, channels]

    counts = np.zeros(free.soma.shape)
    np.add.at(counts, (spikes["trial"], spikes["channel"], free.time.searchsorted(spikes["time"]) - 1), 1)
    currents = (response.voltages[f"clamped {index}"].clamp_current_pa for index in range(len(holdings_mv)))
    return GanglionRecording(
        compute_edge_positions(free, sweep, first_um),
        select_pairs(preparation.measure_deflection(free.millivolts)),
        {mv: select_pairs(preparation.measure_deflection(x)) for mv, x in zip(holdings_mv, currents, strict=True)},
        select_pairs(preparation.average_repeats(counts)),
    )


def split_edges(recording: GanglionRecording, sweep: Sweep) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the samples that respond to the leading and to the trailing edge, allowing 60 ms of latency."""
    is_leading = recording.edge_um < sweep.length_um / 2 + 0.06 * sweep.speed_um_s
    return is_leading, ~is_leading
