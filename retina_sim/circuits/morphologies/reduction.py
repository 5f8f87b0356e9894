"""Reduction of a cell to fewer compartments, which keeps its area, its layout and its electrotonic delays."""

import heapq
from collections.abc import Iterable

import numpy as np

from retina_sim.circuits.morphologies.discretization import Compartments, reorder_compartments
from retina_sim.circuits.morphologies.skeleton import list_children


def reduce_compartments(cell: Compartments, count: int) -> tuple[Compartments, np.ndarray]:
    """Return `count` compartments, and the index of the one that contains each compartment of `cell`."""
    roots, labels = np.unique(_cluster_compartments(cell, count), return_inverse=True)
    areas = np.bincount(labels, cell.areas_um2)

    def compute_means(values: np.ndarray) -> np.ndarray:
        return np.bincount(labels, cell.areas_um2 * values) / areas

    # A uniform membrane current that leaves through the soma gives each cluster the same mean voltage as in `cell`.
    parents = np.append(-1, labels[cell.parents[roots[1:]]])
    voltages = compute_means(_compute_uniform_voltages(cell))
    resistances = (voltages - voltages[parents.clip(min=0)]).clip(min=0) / _sum_subtrees(parents, areas)
    reduced = Compartments(
        parents,
        cell.types[roots],
        areas,
        np.bincount(labels, cell.lengths_um),
        np.column_stack([compute_means(axis) for axis in cell.positions_um.T]),
        compute_means(cell.path_um),
        np.column_stack([resistances, np.zeros(len(roots))]),
    )
    sort_keys = reduced.path_um.copy()
    for index, parent in enumerate(parents[1:], 1):
        sort_keys[index] = max(sort_keys[index], sort_keys[parent])
    order = sort_keys.argsort(kind="stable")
    return reorder_compartments(reduced, order), order.argsort()[labels]


def _cluster_compartments(cell: Compartments, count: int) -> np.ndarray:
    """Return the lowest index in each compartment's cluster.

    Ward's method on the positions merges a cluster with its parent or a sibling, so the clusters form a tree. The soma
    is merged last.
    """
    centers = cell.positions_um.copy()
    weights, parents, labels = cell.lengths_um.copy(), cell.parents.copy(), np.arange(len(cell.parents))
    children = list(map(set, list_children(parents)))
    heap = list[tuple[float, int, int]]()

    def compute_cost(first: int, second: int) -> float:
        if not first:
            return np.inf
        return np.square(centers[first] - centers[second]).sum() / (1 / weights[first] + 1 / weights[second])

    def push_pairs(index: int, others: Iterable[int]) -> None:
        for first, second in (sorted((index, other)) for other in others if other != index):
            heapq.heappush(heap, (compute_cost(first, second), first, second))

    for index, parent in enumerate(parents[1:].tolist(), 1):
        push_pairs(index, [parent, *children[parent]])
    for _ in range(len(labels) - count):
        cost, first, second = heapq.heappop(heap)
        while labels[first] != first or labels[second] != second or cost != compute_cost(first, second):
            cost, first, second = heapq.heappop(heap)
        weights[first] += weights[second]
        centers[first] += (centers[second] - centers[first]) * weights[second] / weights[first]
        labels[labels == second], parents[list(children[second])] = first, first
        children[parents[second]].remove(second)
        for child in children[second]:
            push_pairs(child, children[first])
        children[first] |= children[second]
        push_pairs(first, [*children[first], *((parents[first], *children[parents[first]]) if first else ())])
    return labels


def _compute_uniform_voltages(cell: Compartments) -> np.ndarray:
    """Return each center's voltage above the soma's, for a unit resistivity and a unit current per area."""
    currents, voltages = _sum_subtrees(cell.parents, cell.areas_um2), np.zeros(len(cell.parents))
    proximal_drops = cell.resistances_per_um[:, 0] * currents
    distal_drops = cell.resistances_per_um[:, 1] * (currents - cell.areas_um2)
    for index, parent in enumerate(cell.parents[1:], 1):
        voltages[index] = voltages[parent] + distal_drops[parent] + proximal_drops[index]
    return voltages


def _sum_subtrees(parents: np.ndarray, values: np.ndarray) -> np.ndarray:
    sums = values.copy()
    for index in range(len(parents) - 1, 0, -1):
        sums[parents[index]] += sums[index]
    return sums
