"""Cell-to-cell variability of the parameters of a continuous sheet."""

import zlib
from dataclasses import replace
from typing import Annotated

import numpy as np

from retina_sim.circuits.circuit import CONTINUOUS, Circuit, ParameterSpread
from retina_sim.circuits.continuous.membranes import LUMPED_NAMES
from retina_sim.core.errors import InputError, build_unknown_name_error
from retina_sim.core.parameters import Range, Seed, get_field_ranges
from retina_sim.core.validation import validate_value

MIN_RESET_GAP_MV = 0.1  # the minimum of threshold_mv - reset_mv in any cell


def spread(circuit: Circuit, sheet: str, seed: Seed = 0, **deviations: float | str) -> Circuit:
    """Add random cell-to-cell variability to the parameters of a continuous sheet.

    Voltages are sampled from a Gaussian whose mean is the sheet's value. Non-negative parameters are sampled from a
    log-normal distribution with that mean.

    Parameters
    ----------
    circuit
        The original circuit, which is not modified.
    sheet
        The sheet's name.
    seed
        The random seed of the cells' values. Each seed represents one retina.
    **deviations
        For each parameter to vary, its standard deviation between cells, in the parameter's own unit.

    Examples
    --------
    >>> varied = rs.circuits.spread(rs.circuits.starburst(), "ganglion", leak_ns=1, threshold_mv=2)
    """
    if not deviations:
        raise InputError("spread needs a parameter and its standard deviation, such as threshold_mv=1")
    ranges = get_variable_parameters(circuit, sheet)
    spreads = []
    for name, deviation in deviations.items():
        if name not in ranges:
            raise build_unknown_name_error(f"parameter of sheet {sheet!r} to spread:", name, ranges)
        value = validate_value(Annotated[float, Range(0, unit=ranges[name].unit)], deviation, name)
        spreads.append(ParameterSpread(sheet, name, value, seed))
    return replace(circuit, spreads=(*circuit.spreads, *spreads))


def get_variable_parameters(circuit: Circuit, name: str) -> dict[str, Range]:
    sheet = circuit.sheet(name)
    CONTINUOUS.require_circuit(circuit, "its spreads are among simulate's imperfections")
    ranges = get_field_ranges(type(sheet))
    fixed_names = "spacing_um", *(LUMPED_NAMES if sheet.cable else ())
    return {key: limits for key, limits in ranges.items() if key not in fixed_names and getattr(sheet, key) is not None}


def sample_spreads(circuit: Circuit, name: str, cells: int) -> dict[str, np.ndarray]:
    """Return a value per cell for each parameter of sheet `name` that has a spread."""
    sheet, values = circuit.sheet(name), dict[str, np.ndarray]()
    for entry in (entry for entry in circuit.spreads if entry.sheet == name):
        ranges = get_variable_parameters(circuit, name)
        if entry.parameter not in ranges:
            raise build_unknown_name_error(f"parameter of sheet {name!r} to spread:", entry.parameter, ranges)
        mean, limits = getattr(sheet, entry.parameter), ranges[entry.parameter]
        rng = np.random.default_rng([entry.seed, zlib.crc32(f"{name}.{entry.parameter}".encode())])
        z_scores = rng.normal(size=cells)
        if limits.low < 0:
            samples = mean + entry.deviation * z_scores
        elif mean > 0:
            sigma = np.sqrt(np.log1p((entry.deviation / mean) ** 2))
            samples = mean * np.exp(sigma * z_scores - sigma**2 / 2)
        else:
            raise InputError(f"{entry.parameter} of sheet {name!r} is 0 and cannot be negative, so it cannot be spread")
        values[entry.parameter] = samples.clip(limits.low, limits.high)
    if values.keys() & {"threshold_mv", "reset_mv"} and "reset_mv" in vars(sheet):
        merged = vars(sheet) | values
        values["reset_mv"] = np.minimum(merged["reset_mv"], merged["threshold_mv"] - MIN_RESET_GAP_MV)
    return values
