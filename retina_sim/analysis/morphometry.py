"""Statistics of a cell's dendritic arbor."""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from retina_sim.circuits.morphologies.morphology import Morphology
from retina_sim.circuits.morphologies.skeleton import AXON, SOMA
from retina_sim.core.errors import InputError


class MorphologyStatistics(NamedTuple):
    """The statistics of a cell's dendrites. Lengths are in 3D, and paths start at the root of the soma."""

    dendrite_length_um: float  #: including the edges from the soma to the stems
    stem_count: int  #: the dendrites that leave the soma
    branch_point_count: int  #: the points with several children
    tip_count: int  #: the points without children
    max_path_um: float  #: from the soma to the most distal tip
    median_tip_path_um: float  #: from the soma to a tip
    median_tip_tortuosity: float  #: the path to a tip, divided by the straight distance
    hull_diameter_um: float  #: of the circle with the area of the convex hull in the retina's plane
    z_range_um: float  #: from the lowest to the highest point
    soma_radius_um: float  #: of the sphere with the soma's area
    median_diameter_um: float  #: over the points, so it depends on their spacing


def measure_morphology(morphology: Morphology) -> MorphologyStatistics:
    """Return the length, the extent and the branching of a cell's dendrites. The axon is excluded.

    Parameters
    ----------
    morphology
        The cell.

    Examples
    --------
    >>> points = [(1, 1, 0, 0, 0, 5, -1), (2, 3, 30, 0, 0, 0.5, 1), (3, 3, 30, 40, 0, 0.5, 2)]
    >>> statistics = rs.analysis.measure_morphology(rs.circuits.Morphology(points))
    >>> statistics.dendrite_length_um, statistics.tip_count, statistics.median_tip_tortuosity
    (70.0, 1, 1.4)
    """
    skeleton = morphology.skeleton
    is_dendrite, child_counts = ~np.isin(skeleton.types, (SOMA, AXON)), skeleton.child_counts
    is_tip, positions_um = is_dendrite & (child_counts == 0), skeleton.positions_um - skeleton.positions_um[0]
    distances_um = np.linalg.norm(positions_um[is_tip], axis=1)
    if not distances_um.any():
        raise InputError(f"morphology has no dendritic tip to measure: {morphology!r}")
    paths_um = skeleton.edge_lengths_um
    for index, parent in enumerate(skeleton.parents[1:].tolist(), 1):
        paths_um[index] += paths_um[parent]
    with np.errstate(divide="ignore"):
        tortuosities = paths_um[is_tip] / distances_um
    return MorphologyStatistics(
        dendrite_length_um=float(skeleton.edge_lengths_um[is_dendrite].sum()),
        stem_count=int(np.count_nonzero(skeleton.types[skeleton.parents[is_dendrite]] == SOMA)),
        branch_point_count=int(np.count_nonzero(child_counts[is_dendrite] > 1)),
        tip_count=int(is_tip.sum()),
        max_path_um=float(paths_um[is_tip].max()),
        median_tip_path_um=float(np.median(paths_um[is_tip])),
        median_tip_tortuosity=float(np.median(tortuosities)),
        hull_diameter_um=_compute_hull_diameter(positions_um[is_dendrite, :2]),
        z_range_um=float(np.ptp(positions_um[is_dendrite, 2])),
        soma_radius_um=skeleton.soma_radius_um,
        median_diameter_um=float(2 * np.median(skeleton.radii_um[is_dendrite])),
    )


def _compute_hull_diameter(positions: np.ndarray) -> float:
    try:
        return 2 * math.sqrt(ConvexHull(positions).volume / math.pi)
    except QhullError:  # collinear points have no area
        return 0.0
