"""The points of a traced or generated cell, as a validated tree."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from retina_sim.core.errors import InputError

SOMA, AXON, DENDRITE = 1, 2, 3  # SWC's point types. Any other type counts as a dendrite.
SWC_COLUMNS = ("id", "type", "x", "y", "z", "radius", "parent")
MAX_POINT_COUNT = 200_000


class Skeleton(NamedTuple):
    """Points in depth-first order. Point 0 is the root, which belongs to the soma."""

    types: np.ndarray
    positions_um: np.ndarray  #: (point, 3), relative to the center of the soma
    radii_um: np.ndarray
    parents: np.ndarray  #: -1 for the root

    @property
    def edge_lengths_um(self) -> np.ndarray:
        """The distance from each point to its parent."""
        return np.linalg.norm(self.positions_um - self.positions_um[self.parents.clip(min=0)], axis=1)

    @property
    def child_counts(self) -> np.ndarray:
        return np.bincount(self.parents[1:], minlength=len(self.parents))

    @property
    def soma_area_um2(self) -> float:
        """The lateral area of the soma's edges, or that of a sphere around its thickest point if that is larger."""
        points = np.flatnonzero(self.types == SOMA)
        ends = points[1:][self.types[self.parents[points[1:]]] == SOMA]
        areas = compute_frustum_areas(self.edge_lengths_um[ends], *self.radii_um[[ends, self.parents[ends]]])
        return float(max(areas.sum(), 4 * np.pi * self.radii_um[points].max() ** 2))

    @property
    def soma_radius_um(self) -> float:
        """The radius of the sphere that has the soma's area."""
        return float(np.sqrt(self.soma_area_um2 / (4 * np.pi)))

    def iter_sections(self) -> Iterator[np.ndarray]:
        """Yield the point indices of each unbranched run of one type outside the soma, parents first."""
        parents = self.parents[1:]
        starts = 1 + np.flatnonzero((self.child_counts[parents] > 1) | (self.types[parents] != self.types[1:]))
        return (run for run in np.split(np.arange(len(self.types)), starts) if self.types[run[0]] != SOMA)


def compute_frustum_areas(lengths: np.ndarray, first_radii: np.ndarray, second_radii: np.ndarray) -> np.ndarray:
    """Return the lateral areas. As in NEURON, coincident points with different radii contribute an annulus."""
    return np.pi * (first_radii + second_radii) * np.hypot(lengths, first_radii - second_radii)


def build_skeleton(table: np.ndarray) -> Skeleton:
    """Validate a `table` with a row of `SWC_COLUMNS` for each point, in any order."""
    ids, types, radii = table[:, 0].astype(int), table[:, 1].astype(int), table[:, 5]
    parents = find_parent_rows(ids, table[:, 6].astype(int))
    if len(roots := np.flatnonzero(parents < 0)) > 1:
        raise InputError(f"the points form {len(roots)} separate trees, but a cell has one point with parent -1")
    order = _sort_depth_first(parents)
    if len(order) < len(ids):
        raise InputError(f"the parents of point {np.delete(ids, order)[0]} form a cycle, and never reach a root")
    if types[order[0]] != SOMA:
        raise InputError(f"the root, point {ids[order[0]]}, has type {types[order[0]]}, but the soma's type is {SOMA}")
    if len(strays := np.flatnonzero((types == SOMA) & (parents >= 0) & (types[parents] != SOMA))):
        raise InputError(f"point {ids[strays[0]]} has the soma's type, {SOMA}, but its parent does not")
    if invalid_count := np.count_nonzero(radii <= 0):
        raise InputError(f"{invalid_count} of {len(ids)} points have a radius of 0 or less")
    positions = table[order, 2:5] - table[types == SOMA, 2:5].mean(0)
    return Skeleton(types[order], positions, radii[order], np.append(-1, order.argsort()[parents[order[1:]]]))


def find_parent_rows(ids: np.ndarray, parent_ids: np.ndarray) -> np.ndarray:
    """Return the index in `ids` of each of `parent_ids`, or -1 for a root."""
    distinct_ids, rows, counts = np.unique(ids, return_index=True, return_counts=True)
    if counts.max() > 1:
        raise InputError(f"{counts.max()} points have the id {distinct_ids[counts.argmax()]}")
    if len(orphans := np.flatnonzero((parent_ids >= 0) & ~np.isin(parent_ids, ids))):
        raise InputError(f"point {ids[orphans[0]]} has the parent {parent_ids[orphans[0]]}, which is missing")
    return np.where(parent_ids < 0, -1, rows[distinct_ids.searchsorted(parent_ids)])


def list_children(parents: np.ndarray) -> list[list[int]]:
    """Return the indices of each item's children, in ascending order."""
    children: list[list[int]] = [[] for _ in parents]
    for index in np.flatnonzero(parents >= 0).tolist():
        children[parents[index]].append(index)
    return children


def _sort_depth_first(parents: np.ndarray) -> np.ndarray:
    children, order, stack = list_children(parents), [], np.flatnonzero(parents < 0).tolist()
    while stack:
        order.append(index := stack.pop())
        stack += reversed(children[index])
    return np.array(order, int)
