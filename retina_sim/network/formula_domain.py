"""The circuits for which the formula of `lowering/firing_rate.py` gives the mean of the spiking engine.

The bounds enclose the cells on which `analysis/continuous_accuracy.py` finds it accurate. It describes a slow noise, a
reset beyond the noise's reach and a weak adaptation, and it knows nothing of the timing of a presynaptic cell's spikes.
"""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from retina_sim.circuits.circuit import Circuit
from retina_sim.circuits.continuous.membranes import Graded, Spiking
from retina_sim.circuits.continuous.synapses import Synapse
from retina_sim.network.lowering.tracing import takes_signal

MIN_NOISE_MV, MAX_NOISE_PER_RESET = 1.5, 0.5  # the latter as a fraction of threshold_mv − reset_mv
MAX_NOISE_MS = 100.0  # and noise_ms is at least the membrane's time constant
MAX_ADAPTATION_PER_LEAK, MAX_ADAPTATION_AREA_MS = 0.125, 8.0  # adaptation_ns / leak_ns, and that times adaptation_ms


def has_rate_formula(circuit: Circuit) -> bool:
    """Return whether the formula applies at all, if only approximately. It describes point cells with a reset."""
    return not any(isinstance(sheet, Spiking) and (sheet.spike_channels or sheet.cable) for sheet in circuit.membranes)


def is_formula_accurate(circuit: Circuit) -> bool:
    """Return whether all inputs are deterministic, and each spiking sheet is a plain cell within the bounds."""
    return all(
        (_is_plain_cell(sheet) if isinstance(sheet, Spiking) else _is_noiseless(sheet))
        and not any(
            isinstance(circuit.sheet(item.source.source), Spiking) or _is_random(item) for item in sheet.synapses
        )
        for sheet in circuit.membranes
    )


def iter_bounds(cell: Mapping[str, Any]) -> Iterator[tuple[str, Any, Any]]:
    """Yield (name, low, high) for the parameters of a spiking `cell`. Each bound reads the values that are current."""
    yield "threshold_mv", cell["reset_mv"] + MIN_NOISE_MV / MAX_NOISE_PER_RESET, math.inf
    yield "noise_mv", MIN_NOISE_MV, MAX_NOISE_PER_RESET * (cell["threshold_mv"] - cell["reset_mv"])
    yield "noise_ms", -math.inf, MAX_NOISE_MS
    yield "capacitance_pf", -math.inf, cell["noise_ms"] * cell["leak_ns"]
    yield "adaptation_ns", -math.inf, MAX_ADAPTATION_PER_LEAK * cell["leak_ns"]
    yield "adaptation_ns", -math.inf, MAX_ADAPTATION_AREA_MS * cell["leak_ns"] / cell["adaptation_ms"]


def _is_plain_cell(sheet: Spiking) -> bool:
    reads_voltage = any(takes_signal(synapse.receptor, "voltage_mv") for synapse in sheet.synapses)
    is_in_bounds = all(low <= getattr(sheet, name) <= high for name, low, high in iter_bounds(vars(sheet)))
    return is_in_bounds and not (sheet.mechanisms or sheet.cable or reads_voltage)


def _is_noiseless(sheet: Graded) -> bool:
    return not (sheet.noise_mv or any(takes_signal(item, "white_noise") for item in sheet.mechanisms))


def _is_random(synapse: Synapse) -> bool:
    return any(rule.sample_release for rule in synapse.release) or takes_signal(synapse.receptor, "white_noise")
