"""Random starburst and ganglion cells, with the statistics of traced ones."""

import math
from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from retina_sim.circuits.morphologies.growth import GrowthRule, grow_arbor
from retina_sim.circuits.morphologies.morphology import CompartmentLength, Morphology
from retina_sim.circuits.morphologies.skeleton import DENDRITE, SOMA
from retina_sim.core.errors import InputError
from retina_sim.core.parameters import OneOrMore, Range, Seed

MAX_TOTAL_LENGTH_UM = 30_000

FieldDiameter = Annotated[float, Range(80, 1000, "um")]
DendriteLength = Annotated[float, Range(100, MAX_TOTAL_LENGTH_UM, "um")]
StemCount = Annotated[int, Range(1, 12)]
Strata = Annotated[float | Sequence[float], OneOrMore(Range(-60, 60, "um"))]

#: An arbor that is shorter than this multiple of its diameter does not span its field.
MIN_LENGTH_RATIO = 7
#: The minimum of a field's area divided by its arbor's length.
MIN_DENDRITE_SPACING_UM = 3


class Taper(NamedTuple):
    """A dendritic diameter that decays exponentially with the path from the soma's surface."""

    base_um: float
    tip_um: float
    length_constant_um: float


STARBURST_RULE = GrowthRule(soma_radius_um=5, path_weight=0.75, densities=(0.35, 1), max_step_ratio=3, shear=0.29)
STARBURST_TAPER = Taper(base_um=0.7, tip_um=0.25, length_constant_um=8)
GANGLION_RULE = GrowthRule(
    soma_radius_um=6, path_weight=0.3, densities=(1, 1, 1, 0.7, 0.35), max_step_ratio=1.3, shear=0.27
)
GANGLION_TAPER = Taper(base_um=2.0, tip_um=0.9, length_constant_um=40)


def generate_starburst_morphology(
    seed: Seed = 0,
    *,
    diameter_um: FieldDiameter = 240.0,
    length_um: DendriteLength = 4900.0,
    stem_count: StemCount = 4,
    max_length_um: CompartmentLength = 15.0,
) -> Morphology:
    """Generate a starburst amacrine cell: thin, radial dendrites that branch most in their outer third.

    The defaults are a mouse's. The soma is 10 µm across, and the dendrites taper from 0.7 to 0.25 µm within about
    30 µm. They lie within 2 µm of z = 0.

    Parameters
    ----------
    seed
        Each seed gives another cell.
    diameter_um
        The diameter of the dendritic field.
    length_um
        The summed length of the dendrites, which the last branch exceeds slightly.
    stem_count
        The number of dendrites that leave the soma.
    max_length_um
        The maximum length of a compartment.

    Examples
    --------
    >>> cell = rs.circuits.generate_starburst_morphology(seed=1, stem_count=5)
    >>> rs.analysis.measure_morphology(cell).stem_count
    5
    """
    points = _generate_points(STARBURST_RULE, STARBURST_TAPER, seed, diameter_um, length_um, stem_count, [0.0])
    return Morphology(points, max_length_um=max_length_um)


def generate_ganglion_morphology(
    seed: Seed = 0,
    *,
    diameter_um: FieldDiameter = 230.0,
    length_um: DendriteLength = 5300.0,
    stem_count: StemCount = 4,
    strata_um: Strata = (12.0, 24.0),
    max_length_um: CompartmentLength = 15.0,
) -> Morphology:
    """Generate a ganglion cell without an axon: tapering dendrites that fill a field in each stratum.

    The defaults are those of a mouse's bistratified ON-OFF direction-selective cell. The soma is 12 µm across, and the
    dendrites taper from 2 to 0.9 µm.

    Parameters
    ----------
    seed
        Each seed gives another cell.
    diameter_um
        The diameter of each arbor's field.
    length_um
        The summed length of the dendrites, which is divided equally among the arbors.
    stem_count
        The number of dendrites that leave the soma, which are divided among the arbors.
    strata_um
        The z of each arbor relative to the soma; by default, the ON and the OFF arbor. Beyond its stems, an arbor lies
        within 2 µm of its stratum.
    max_length_um
        The maximum length of a compartment.

    Examples
    --------
    >>> cell = rs.circuits.generate_ganglion_morphology(strata_um=(12, 24))
    >>> is_off_arbor = rs.circuits.Region(z_um=(18, 30)).compute_weights(cell) > 0
    >>> round(cell.compartments.lengths_um[is_off_arbor].sum() / cell.length_um, 1).item()
    0.5
    """
    strata = np.atleast_1d(strata_um).tolist()
    if stem_count < len(strata):
        raise InputError(f"stem_count must be at least {len(strata)}, one for each of strata_um, not {stem_count}")
    points = _generate_points(GANGLION_RULE, GANGLION_TAPER, seed, diameter_um, length_um, stem_count, strata)
    return Morphology(points, max_length_um=max_length_um)


def _generate_points(
    rule: GrowthRule,
    taper: Taper,
    seed: int,
    diameter_um: float,
    length_um: float,
    stem_count: int,
    strata_um: list[float],
) -> np.ndarray:
    """Return the SWC rows of a soma with one arbor in each of `strata_um`."""
    arbor_count, rng = len(strata_um), np.random.default_rng(seed)
    _check_length(length_um, diameter_um, stem_count, strata_um)
    table = np.array([[1, SOMA, 0, 0, 0, rule.soma_radius_um, -1]])
    for index, stratum_um in enumerate(strata_um):
        arbor_stem_count = len(range(index, stem_count, arbor_count))
        arbor = grow_arbor(rule, rng, diameter_um / 2, length_um / arbor_count, arbor_stem_count, stratum_um)
        ids = np.append(1, len(table) + np.arange(1, len(arbor.parents)))
        decay = np.exp((rule.soma_radius_um - arbor.paths_um) / taper.length_constant_um)
        radii_um = (taper.tip_um + (taper.base_um - taper.tip_um) * decay) / 2
        columns = ids, np.full(len(ids), DENDRITE), arbor.positions_um.round(2), radii_um.round(3), ids[arbor.parents]
        table = np.vstack([table, np.column_stack(columns)[1:]])
    return table + 0.0  # normalizes -0.0 to 0.0


def _check_length(length_um: float, diameter_um: float, stem_count: int, strata_um: list[float]) -> None:
    minimum_um = math.ceil(len(strata_um) * MIN_LENGTH_RATIO * diameter_um + stem_count * max(map(abs, strata_um)))
    maximum_um = min(int(len(strata_um) * math.pi * diameter_um**2 / 4 / MIN_DENDRITE_SPACING_UM), MAX_TOTAL_LENGTH_UM)
    if not minimum_um <= length_um <= maximum_um:
        raise InputError(
            f"length_um must be from {minimum_um} to {maximum_um} for diameter_um={diameter_um:g}, not {length_um:g}"
        )
