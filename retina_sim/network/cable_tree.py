"""The linear system of a branching cell, as a binary tree that one pass in each direction solves (Hines 1984).

Node n has a conductance G to rest, receives a current I, and is joined to its parent by a resistance r. From the tips
to the soma, each node's subtree is replaced by its Norton equivalent as the parent sees it::

    G += the children's loads,  I += the children's currents,  load = G / (1 + r G),  current = I / (1 + r G)

From the soma to the tips, its voltage above rest is then  u = u_parent + r (current − load · u_parent).  The
elimination has no subtraction, so it is accurate in float32 at any resistance, including 0.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from retina_sim.circuits.morphologies.morphology import Morphology
from retina_sim.circuits.morphologies.skeleton import list_children

#: Joins the soma to a parent at rest, so that the root needs no formula of its own.
ROOT_RESISTANCE_GOHM = 1e12


class CableTree(NamedTuple):
    """Nodes: the compartments in their order and, as in NEURON, junctions without area at the branch points.

    The index -1 means none.
    """

    compartments: np.ndarray
    areas_um2: np.ndarray
    parents: np.ndarray
    children: np.ndarray  #: (node, 2)
    resistances_per_um: np.ndarray  #: the integral of dx / cross-section from each node to its parent
    depths: np.ndarray

    @property
    def levels(self) -> list[np.ndarray]:
        """The indices of the nodes at each depth, from the soma's on."""
        return [np.flatnonzero(self.depths == depth) for depth in range(self.depths.max() + 1)]

    @property
    def level_indices(self) -> np.ndarray:
        """Each node's index within its level."""
        ranks = self.depths.argsort(kind="stable").argsort()
        return ranks - np.sort(self.depths).searchsorted(self.depths)

    def compute_resistances_gohm(self, resistivity_gohm_um: float) -> np.ndarray:
        return np.append(ROOT_RESISTANCE_GOHM, resistivity_gohm_um * self.resistances_per_um[1:])


@lru_cache(maxsize=16)
def build_cable_tree(morphology: Morphology) -> CableTree:
    cell, rows = morphology.compartments, list[tuple[int, int, float, int]]()
    attachments = {0: (-1, 0.0)}  # each compartment's parent node, and the resistance from that node to its own start

    def add_node(compartment: int, parent: int, resistance: float) -> int:
        rows.append((compartment, parent, resistance, rows[parent][3] + 1 if rows else 0))
        return len(rows) - 1

    def attach_children(node: int, children: list[int]) -> None:
        for half in filter(None, (children[::2], children[1::2])):
            if len(half) > 1:
                attach_children(add_node(-1, node, 0.0), half)
            else:
                attachments[half[0]] = node, 0.0

    for index, children in enumerate(list_children(cell.parents)):
        (parent, resistance), (proximal, distal) = attachments[index], cell.resistances_per_um[index]
        node = add_node(index, parent, resistance + proximal)
        if len(children) == 1:
            attachments[children[0]] = node, distal
        elif children:
            attach_children(add_node(-1, node, distal) if distal else node, children)
    compartments, parents, resistances, depths = map(np.array, zip(*rows, strict=True))
    pairs = np.array([[*children, -1, -1][:2] for children in list_children(parents)])
    return CableTree(compartments, np.append(cell.areas_um2, 0)[compartments], parents, pairs, resistances, depths)
