"""The growth of a flat dendritic arbor from a few statistics.

Each branch runs straight to the target point that is farthest from the arbor, so the arbor fills its field. It starts
at the point that minimizes the branch's length plus a fraction of the path to the soma. A smooth random deformation
then bends all branches alike, so that neighbors meander without crossing.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

POINT_SPACING_UM = 3.2
#: Dendrites undulate by less than this above and below their stratum.
MAX_UNDULATION_UM = 2.0
#: A stem reaches its stratum, and can branch, at this multiple of the soma's radius.
STEM_LENGTH_RATIO = 2.5
#: The deformation is a sequence of sinusoidal shears, each of which is invertible and preserves area.
WAVENUMBERS_PER_UM = 2 * np.pi * np.linspace(1 / 8, 1 / 200, 24)


class GrowthRule(NamedTuple):
    """The statistics that distinguish the arbors of a cell type."""

    soma_radius_um: float
    path_weight: float  #: the cosine of the angle at which a branch leaves its parent; near 1, branches are radial
    densities: tuple[float, ...]  #: the relative density of branches, at equal steps from the soma to the perimeter
    max_step_ratio: float  #: the maximum distance from the arbor to the next target, over the dendrites' mean spacing
    shear: float  #: the peak slope of each shear, which sets the tortuosity


class Arbor(NamedTuple):
    """Points that follow their parents. Point 0 is the center of the soma, at the origin."""

    positions_um: np.ndarray  #: (point, 3)
    parents: np.ndarray
    paths_um: np.ndarray


def grow_arbor(
    rule: GrowthRule, rng: np.random.Generator, radius_um: float, length_um: float, stem_count: int, stratum_um: float
) -> Arbor:
    """Add branches within `radius_um` of the soma, at z = `stratum_um`, until their sum reaches `length_um`."""
    deform = _draw_deformation(rule, rng, stratum_um)
    stem_um = STEM_LENGTH_RATIO * rule.soma_radius_um
    max_step_um = rule.max_step_ratio * np.pi * radius_um**2 / length_um
    targets, weights = _draw_targets(rule, rng, stem_um, radius_um, round(length_um / POINT_SPACING_UM))
    stem_turns = rng.random() + (np.arange(stem_count) + rng.uniform(-0.2, 0.2, stem_count)) / stem_count
    stem_targets = list((stem_um + 0.1 * radius_um) * np.exp(2j * np.pi * stem_turns))
    # Before the deformation, positions are complex numbers x + iy.
    flat_positions, flat_paths_um, gaps_um = np.zeros(1, complex), np.zeros(1), np.full(len(targets), np.inf)
    positions_um, parents, paths_um, total_um = np.zeros((1, 3)), [-1], np.zeros(1), 0.0
    while stem_targets or total_um < length_um:
        if stem_targets:
            target, parent = stem_targets.pop(), 0
        else:
            is_reachable = gaps_um <= max(max_step_um, gaps_um[gaps_um > 0].min())
            target = targets[(gaps_um * weights * is_reachable).argmax()]
            costs = np.abs(target - flat_positions) + rule.path_weight * flat_paths_um
            parent = int(np.where(flat_paths_um < stem_um, np.inf, costs).argmin())
        distance_um = abs(offset := target - flat_positions[parent])
        first_step_um = min(POINT_SPACING_UM, distance_um) if parent else rule.soma_radius_um
        steps_um = np.linspace(distance_um, first_step_um, max(round(distance_um / POINT_SPACING_UM), 1))[::-1]
        branch, branch_paths_um = target - (1 - steps_um / distance_um) * offset, flat_paths_um[parent] + steps_um
        points_um = deform(branch, np.interp(branch_paths_um, (rule.soma_radius_um, stem_um), (0, 1)))
        arc_um = np.linalg.norm(np.diff(points_um, axis=0, prepend=positions_um[[parent]]), axis=1).cumsum()
        parents += [parent, *range(len(parents), len(parents) + len(branch) - 1)]
        flat_positions, flat_paths_um = np.append(flat_positions, branch), np.append(flat_paths_um, branch_paths_um)
        positions_um, paths_um = np.vstack([positions_um, points_um]), np.append(paths_um, paths_um[parent] + arc_um)
        gaps_um = np.minimum(gaps_um, np.abs(targets - branch[:, None]).min(0))
        total_um += arc_um[-1]
    return Arbor(positions_um, np.array(parents), paths_um)


def _draw_targets(
    rule: GrowthRule, rng: np.random.Generator, inner_radius_um: float, radius_um: float, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return uniform points in an annulus, and the weight of each one's distance from the arbor."""
    radii_um = np.sqrt(rng.uniform(inner_radius_um**2, radius_um**2, count))
    densities = np.interp(radii_um, np.linspace(0, radius_um, len(rule.densities)), rule.densities)
    return radii_um * np.exp(2j * np.pi * rng.random(count)), densities * rng.uniform(0.7, 1, count)


def _draw_deformation(
    rule: GrowthRule, rng: np.random.Generator, stratum_um: float
) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """Return a function from complex positions, and the deformation's strength at each (0 to 1), to (x, y, z)."""
    count = len(WAVENUMBERS_PER_UM)
    directions = np.exp(1j * np.pi * (rng.random() + np.arange(count) * (np.sqrt(5) - 1) / 2))  # evenly spread
    wavevectors, amplitudes_um = WAVENUMBERS_PER_UM / directions, 1j * directions * rule.shear / WAVENUMBERS_PER_UM
    shear_phases, height_phases = 2 * np.pi * rng.random((2, count))

    def deform_positions(positions: np.ndarray, strengths: np.ndarray) -> np.ndarray:
        sheared = np.append(0, positions)  # the soma's displacement is subtracted
        for wavevector, amplitude_um, phase in zip(wavevectors, amplitudes_um, shear_phases, strict=True):
            sheared += amplitude_um * np.sin((sheared * wavevector).real + phase)
        heights = np.sin((positions[:, None] * wavevectors).real + height_phases).sum(1) / np.sqrt(count / 2)
        positions = positions + strengths * (sheared[1:] - sheared[0] - positions)
        z_um = strengths * (stratum_um + MAX_UNDULATION_UM * np.tanh(heights))
        return np.column_stack([positions.real, positions.imag, z_um])

    return deform_positions
