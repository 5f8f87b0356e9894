"""Kernels for one chunk of branching cells, each of which is a lane. They are called as blocks are."""

from typing import Any

import numpy as np

from retina_sim.backends.numba.continuous.block_kernels import HEADER_LENGTH
from retina_sim.backends.numba.continuous.floats import LANES, broadcast, load, store, store_prefix
from retina_sim.backends.numba.continuous.storage import CableStorage
from retina_sim.core.jit import compile_kernel
from retina_sim.network.cable_tree import CableTree

LINK_COUNT = 5
NODE_SIZE = 2 * LANES  # a node's scratch space: its load, and then its current, which its voltage replaces


@compile_kernel
def advance_cables(row: Any, constants: Any, indices: Any, memory: Any, chunk: int, first: int, count: int) -> None:
    """Solve the system of `network.cable_tree` with the G and I of `CableStep.equation`.

    With fewer cells than lanes, each store overruns into later compartments, which are stored afterwards.
    """
    voltages, conductances, drives = row[HEADER_LENGTH] + first, row[HEADER_LENGTH + 1], row[HEADER_LENGTH + 2]
    scratch, links, node_count = row[HEADER_LENGTH + 3], row[HEADER_LENGTH + 4], row[HEADER_LENGTH + 5]
    coefficients, rest = row[1], load(constants, row[2] + chunk * LANES)
    for node in range(node_count - 1, -1, -1):
        link, coefficient = links + LINK_COUNT * node, coefficients + 3 * node
        offset, left, right = indices[link], scratch + indices[link + 1], scratch + indices[link + 2]
        conductance = load(memory, conductances + indices[link + 4])
        current = load(memory, drives + indices[link + 4]) - conductance * rest
        current = current + (load(memory, voltages + offset) - rest) * constants[coefficient]
        current = current + load(memory, left + LANES) + load(memory, right + LANES)
        conductance = conductance + constants[coefficient + 1] + load(memory, left) + load(memory, right)
        factor = 1 / (1 + conductance * constants[coefficient + 2])
        store(memory, scratch + NODE_SIZE * node, conductance * factor)
        store(memory, scratch + NODE_SIZE * node + LANES, current * factor)
    for node in range(node_count):
        link, start = links + LINK_COUNT * node, scratch + NODE_SIZE * node
        parent = load(memory, scratch + indices[link + 3] + LANES)
        flow = load(memory, start + LANES) - load(memory, start) * parent
        voltage = parent + flow * constants[coefficients + 3 * node + 2]
        store(memory, start + LANES, voltage)
        store(memory, voltages + indices[link], voltage + rest)


@compile_kernel
def sum_cells(row: Any, constants: Any, indices: Any, memory: Any, chunk: int, first: int, count: int) -> None:
    """Run a `CellSum` in place."""
    start, lane_count, total = row[HEADER_LENGTH] + first, row[HEADER_LENGTH + 1], broadcast(0)
    for compartment in range(row[HEADER_LENGTH + 2]):
        total = total + load(memory, start + compartment * lane_count)
    store_prefix(memory, start, total, lane_count)


def build_node_links(tree: CableTree, storage: CableStorage, inputs: range) -> np.ndarray:
    """Return each node's offset in a chunk, the scratch offsets of its children and parent, and its sums' offset.

    A missing child or parent is one node past the last, whose values stay zero. So do the sums outside the
    compartments `inputs`, which share one vector to save space in the cache.
    """
    offsets = np.where(tree.compartments < 0, storage.spare_offset, tree.compartments * storage.lane_count)
    neighbors = np.column_stack([tree.children, tree.parents]) % (len(offsets) + 1)
    sum_offsets = np.where(np.isin(tree.compartments, inputs), offsets, storage.spare_offset)
    return np.column_stack([offsets, neighbors * NODE_SIZE, sum_offsets])


def build_node_coefficients(tree: CableTree, charging_ns_um2: float, leak_ns_um2: float, resistivity: float) -> Any:
    """Return each node's C / dt, that plus its leak, and its resistance to its parent."""
    resistances = tree.compute_resistances_gohm(resistivity)
    return np.column_stack([np.outer(tree.areas_um2, [charging_ns_um2, charging_ns_um2 + leak_ns_um2]), resistances])
