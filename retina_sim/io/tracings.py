"""The completion of a tracing that lacks radii, a soma, a unit or connections, as the user's options specify."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from retina_sim.circuits.morphologies.skeleton import SOMA, find_parent_rows
from retina_sim.core.errors import InputError

SeparateTrees = Literal["connect", "drop"]

#: Coordinates that span more than this are probably in nm or voxels, so they need an explicit `scale`.
MAX_UNSCALED_SPAN = 10_000


def complete_tracing(
    table: np.ndarray,
    diameter_um: float | None,
    soma_diameter_um: float | None,
    scale: float | Sequence[float] | None,
    separate_trees: SeparateTrees | None,
) -> np.ndarray:
    """Return the SWC rows of `table` as one tree in µm, rooted in the soma. Raise one error for all missing options."""
    factors = np.broadcast_to(1.0 if scale is None else scale, 3)
    ids, types = table[:, :2].T.astype(int)
    positions, radii = table[:, 2:5] * factors, table[:, 5] * np.sqrt(factors[0] * factors[1])
    parents = find_parent_rows(ids, table[:, 6].astype(int))
    trees = _label_trees(ids, parents)
    root = _select_root(types, parents, trees)
    _move_root(parents, root)
    is_separate, problems = trees != trees[root], []
    is_included = ~is_separate | (separate_trees != "drop")

    if scale is None and (span := np.ptp(positions[is_included], axis=0).max()) > MAX_UNSCALED_SPAN:
        problems.append(f"the points span {span:,.0f} units, so pass scale in µm per unit")
    if separate_trees is None and is_separate.any():
        problems.append(
            f"{is_separate.sum():,} of {len(ids):,} points are not connected to point {ids[root]} (there are "
            f"{trees.max() + 1} trees), so pass separate_trees='connect' or 'drop'"
        )
    if soma_diameter_um is None and types[root] != SOMA:
        problems.append(f"no point has the soma's type, {SOMA}, so pass soma_diameter_um to make point {ids[root]} one")
    elif soma_diameter_um is None and (radii[is_included & (types == SOMA)] <= 0).any():
        problems.append("the soma has no radius, so pass soma_diameter_um")
    types[root] = SOMA
    is_soma, is_unmeasured = is_included & (types == SOMA), is_included & (types != SOMA) & (radii <= 0)
    if diameter_um is None and is_unmeasured.any():
        problems.append(f"{is_unmeasured.sum():,} of {len(ids):,} points have no radius, so pass diameter_um")
    if problems:
        raise InputError("; ".join(problems))

    if separate_trees == "connect":
        is_separate_root = is_separate & (parents < 0)
        _, nearest = KDTree(positions[~is_separate]).query(positions[is_separate_root])
        parents[is_separate_root] = np.flatnonzero(~is_separate)[nearest]
    is_soma_edge = is_soma & (parents >= 0)
    for index in np.flatnonzero(is_soma_edge & ~is_soma[parents])[:1]:
        raise InputError(f"points {ids[root]} and {ids[index]} are in two separate somata; give one of them type 3")
    if diameter_um:
        radii[is_unmeasured] = diameter_um / 2
    if soma_diameter_um:  # a soma that is longer than this becomes a thinner cylinder, with the sphere's area
        length_um = np.linalg.norm(positions - positions[parents], axis=1)[is_soma_edge].sum()
        radii[is_soma] = soma_diameter_um / 2 / max(1, length_um / soma_diameter_um)
    return np.column_stack([ids, types, positions, radii, np.where(parents < 0, -1, ids[parents])])[is_included]


def _label_trees(ids: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Return the index of each point's tree. Raise if the parents form a cycle."""
    children = np.flatnonzero(parents >= 0)
    edges = coo_array((np.ones(len(children)), (children, parents[children])), shape=(len(ids), len(ids)))
    _, trees = connected_components(edges, directed=False)
    for index in np.flatnonzero(~np.isin(trees, trees[parents < 0]))[:1]:
        raise InputError(f"the parents of point {ids[index]} form a cycle, and never reach a root")
    return trees


def _select_root(types: np.ndarray, parents: np.ndarray, trees: np.ndarray) -> int:
    """Return the first point of the soma, or else a root. Among several, return the one in the largest tree."""
    is_soma, is_root = types == SOMA, parents < 0
    candidates = np.flatnonzero(is_soma & (is_root | ~is_soma[parents]) if is_soma.any() else is_root)
    return int(candidates[np.bincount(trees)[trees[candidates]].argmax()])


def _move_root(parents: np.ndarray, index: int) -> None:
    """Reverse the edges between point `index` and its root, in place."""
    previous = -1
    while index >= 0:
        parents[index], previous, index = previous, index, int(parents[index])
