"""The implicit solver of `network.cable_tree` as Brian2 groups, one for each depth of the tree.

Brian2's SpatialNeuron is a single cell. Here a sheet's group has every compartment of every cell, and each level's
group links to those and to the adjacent levels.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from retina_sim.backends.brian2.continuous.spec import SHEET_UPDATE, GroupSpec, LinkSpec, Slot, Values
from retina_sim.circuits.geometry import SheetShape
from retina_sim.core.errors import InputError
from retina_sim.network.cable_tree import build_cable_tree
from retina_sim.network.expressions import evaluate_term
from retina_sim.network.network import Network
from retina_sim.network.operations import CableStep
from retina_sim.network.wiring import get_state_indices

MAX_COMPARTMENT_COUNT, MAX_DEPTH = 50_000, 128
NUMBA_HINT = "use target='numba'"
#: Follows the elimination and the substitution of every level.
SOLVED: Slot = SHEET_UPDATE[0], 2 * MAX_DEPTH + 3
#: In the sheet's group: each compartment's G and I, and the solution u.
SHEET_MODEL = "cable_load : siemens", "cable_current : amp", "cable_voltage : volt"
LEVEL_MODEL = "resistance : ohm (constant)", "load : siemens", "current : amp", "voltage : volt"
ELIMINATION = """\
total_load = {load}
load = total_load / (1 + resistance * total_load)
current = ({current}) / (1 + resistance * total_load)"""
SUBSTITUTION = "voltage = {parent} + resistance * (current - load * {parent})\nown_voltage = voltage"
UNITS = {"load": "siemens", "current": "amp", "voltage": "volt"}


def check_cable_size(network: Network) -> None:
    cables = {name: sheet.cable for name, sheet in network.sheets.items() if sheet.cable}
    if (count := sum(network.state_shapes[name].size for name in cables)) > MAX_COMPARTMENT_COUNT:
        raise InputError(
            f"the circuit has {count:,} compartments, past Brian2's limit of {MAX_COMPARTMENT_COUNT:,}; {NUMBA_HINT}"
        )
    for name, cable in cables.items():
        if (depth := build_cable_tree(cable.morphology).depths.max()) > MAX_DEPTH:
            raise InputError(
                f"sheet {name!r} has {depth} compartments and branch points between its soma and a tip, past Brian2's "
                f"limit of {MAX_DEPTH}; {NUMBA_HINT}"
            )


def iter_level_groups(sheet: str, shape: SheetShape, step: CableStep) -> Iterator[tuple[GroupSpec, Values]]:
    """Yield the group of each level of the cells in the group `sheet`. Its neurons are in (node, cell) order."""
    tree, cells, levels = step.tree, np.arange(shape.size // shape.depth), step.tree.levels
    resistances_ohm = 1e9 * tree.compute_resistances_gohm(evaluate_term(step.resistivity_gohm_um, {}))
    # A junction writes its voltage to a compartment beyond it, which a later level overwrites.
    compartments = tree.compartments.copy()
    for node in np.flatnonzero(compartments < 0)[::-1]:
        compartments[node] = compartments[tree.children[node, 0]]

    def get_indices(nodes: np.ndarray) -> np.ndarray:
        return tree.level_indices[nodes, np.newaxis] * (nodes >= 0)[:, np.newaxis] * len(cells) + cells

    for depth, nodes in enumerate(levels):
        level = _LevelGroup(f"{sheet}_level{depth}", len(cells), resistances_ohm[nodes])
        state_indices = get_state_indices(shape, cells, compartments[nodes, np.newaxis])
        level.link_variables("own", sheet, "cable_", UNITS, state_indices)
        level.add_term("own", tree.compartments[nodes] >= 0)
        for side, children in zip(("left", "right"), tree.children[nodes].T, strict=True):
            if children.max() >= 0:
                level.link_variables(side, f"{sheet}_level{depth + 1}", "", ("load", "current"), get_indices(children))
                level.add_term(side, children >= 0)
        if depth:
            level.link_variables(
                "parent", f"{sheet}_level{depth - 1}", "", ["voltage"], get_indices(tree.parents[nodes])
            )
        yield level.build_spec(depth), level.values


class _LevelGroup:
    def __init__(self, name: str, cell_count: int, resistances_ohm: np.ndarray) -> None:
        self.name, self._cell_count, self._size = name, cell_count, cell_count * len(resistances_ohm)
        self.values: Values = {f"{name}.resistance": resistances_ohm.repeat(cell_count)}
        self._lines, self._links, self._terms = list(LEVEL_MODEL), list[LinkSpec](), list[str]()

    def link_variables(self, label: str, group: str, prefix: str, names: Iterable[str], indices: np.ndarray) -> None:
        self._lines += [f"{label}_index : integer (constant)", *(f"{label}_{x} : {UNITS[x]} (linked)" for x in names)]
        self._links += [LinkSpec(f"{label}_{x}", group, prefix + x, f"{label}_index", label == "own") for x in names]
        self.values[f"{self.name}.{label}_index"] = indices.ravel().astype(np.int32)

    def add_term(self, label: str, is_present: np.ndarray) -> None:
        """Add the load and the current that are linked as `label`, in the nodes that have them."""
        self._lines.append(f"has_{label} : 1 (constant)")
        self._terms.append(label)
        self.values[f"{self.name}.has_{label}"] = 1.0 * is_present.repeat(self._cell_count)

    def build_spec(self, depth: int) -> GroupSpec:
        sums = {name: " + ".join(f"has_{x} * {x}_{name}" for x in self._terms) for name in ("load", "current")}
        return GroupSpec(
            self.name,
            self._size,
            "\n".join(self._lines),
            ELIMINATION.format(**sums),
            updates=(SHEET_UPDATE[0], MAX_DEPTH + 1 - depth),
            late_update=SUBSTITUTION.format(parent="parent_voltage" if depth else "(0 * volt)"),
            late_updates=(SHEET_UPDATE[0], MAX_DEPTH + 2 + depth),
            links=tuple(self._links),
        )
