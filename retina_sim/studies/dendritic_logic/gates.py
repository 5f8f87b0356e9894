"""The paper's Figures 1 to 3 as gates: a cell, the sites of its synapses, and its expected truth table."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from retina_sim.circuits.morphologies.morphology import Morphology
from retina_sim.circuits.morphologies.regions import DENDRITES
from retina_sim.circuits.morphologies.skeleton import AXON, SOMA
from retina_sim.core.errors import InputError

#: The soma includes the load of all other dendrites: 79 pF and 3.9 nS, near that of `starburst()`'s ganglion cell.
SOMA_RADIUS_UM = 25
COMPARTMENT_UM, DENDRITE_UM, TRUNK_UM = 20, 140, 40
#: Figure 1's inhibitory inputs: the paper's own, and the two controls that lie off the path to the soma.
PLACEMENTS = {"b": "on_path", "beyond": "beyond", "other stem": "other_stem"}
#: Equation 3: the excitatory and the inhibitory (inverted) inputs of each branch.
TERMS = (("abc", ""), ("a", "bc"), ("ab", "c"))


class Site(NamedTuple):
    """A synapse on one compartment."""

    input_name: str
    compartment: int
    is_inhibitory: bool = False
    weight: float = 1.0  #: its fraction of the excitatory or inhibitory conductance


class Gate(NamedTuple):
    """A cell with synapses, and its expected output for each row of inputs."""

    name: str
    equation: str
    morphology: Morphology
    sites: Sequence[Site]
    inputs: pd.DataFrame  #: a boolean column for each input
    expected: pd.Series
    has_nmda: bool = False

    def set_diameter(self, diameter_um: float) -> Gate:
        """Return the gate with dendrites of one diameter, or unchanged for NaN."""
        if np.isnan(diameter_um):
            return self
        points = np.array(self.morphology.points)
        points[~np.isin(points[:, 1], (SOMA, AXON)), 5] = diameter_um / 2
        return self._replace(morphology=replace(self.morphology, points=points))


def build_and_not_gate(morphology: Morphology | None = None) -> Gate:
    """Return Figure 1, with excitation at 2/3 of the longest dendrite and at most one inhibitory input in each row.

    The inhibition lies at 1/3 of that dendrite, at its tip, or at 1/3 of the longest dendrite of another stem.
    """
    morphology = replace(morphology or _build_stems([180, 0]), max_compartment_count=None)
    cell, is_dendrite = morphology.compartments, DENDRITES.compute_weights(morphology) > 0
    stems = np.arange(morphology.compartment_count)
    for index in np.flatnonzero(cell.parents > 0):
        stems[index] = stems[cell.parents[index]]
    if (stem_count := len(set(stems[is_dendrite]))) < 2:
        raise InputError(f"morphology needs at least 2 dendrites that start at the soma, not {stem_count}")

    def find_ancestor(tip: int, fraction: float) -> int:
        path = [tip]
        while (parent := int(cell.parents[path[-1]])) > 0:
            path.append(parent)
        return min(path, key=lambda index: abs(cell.path_um[index] - fraction * cell.path_um[tip]))

    tip = int(np.flatnonzero(is_dendrite)[-1])  # indices rise with the path distance
    other_tip = int(np.flatnonzero(is_dendrite & (stems != stems[tip]))[-1])
    on_path, excited = find_ancestor(tip, 1 / 3), find_ancestor(tip, 2 / 3)
    if not on_path < excited < tip:
        raise InputError(
            f"the longest dendrite of morphology has too few compartments for 3 sites; "
            f"lower its max_length_um={morphology.max_length_um:g}"
        )
    inhibited = zip(PLACEMENTS, (on_path, tip, find_ancestor(other_tip, 1 / 3)), strict=True)
    sites = [Site("a", excited), *(Site(name, compartment, True) for name, compartment in inhibited)]
    rows = [(a, *(name == active for name in PLACEMENTS)) for a in (False, True) for active in (None, *PLACEMENTS)]
    inputs = pd.DataFrame(rows, columns=["a", *PLACEMENTS])
    return Gate("Figure 1", "a·¬b", morphology, sites, inputs, inputs.a & ~inputs.b)


def build_forked_gate() -> Gate:
    """Return Figure 2: `a` on the trunk, `b` on one branch, and `d` proximal to `c` on the other."""
    fork = SOMA_RADIUS_UM + TRUNK_UM
    upper, lower = np.exp(1j * np.radians([25, -25]))
    length_um = DENDRITE_UM - TRUNK_UM
    nodes = [(SOMA_RADIUS_UM, 1), (fork, 2), (fork + length_um * upper, 3), (fork + length_um * lower, 3)]
    morphology = _build_morphology(nodes)
    positions = {"a": fork - 10, "b": fork + 90 * upper, "c": fork + 90 * lower, "d": fork + 50 * lower}
    sites = [Site(name, _find_site(morphology, position), name in "ad") for name, position in positions.items()]
    inputs = _enumerate_inputs("abcd")
    expected = ~inputs.a & inputs.b | ~inputs.a & inputs.c & ~inputs.d
    return Gate("Figure 2", "¬a·b + ¬a·c·¬d", morphology, sites, inputs, expected)


def build_three_branch_gate(shares_inputs: bool, has_nmda: bool) -> Gate:
    """Return Figure 3, with each branch's excitation in one compartment and its inhibition proximal to that.

    With `shares_inputs`, all branches receive the same a, b and c through equal synapses. Otherwise the 9 inputs are
    independent. Equal synapses would then fail by symmetry, so each branch's excitatory weights sum to 1.
    """
    angles_deg = (45, 0, -45)
    morphology, sites, terms = _build_stems(angles_deg), [], []
    for number, (angle_deg, (excitatory, inhibitory)) in enumerate(zip(angles_deg, TERMS, strict=True), 1):
        suffix, direction = "" if shares_inputs else str(number), np.exp(1j * np.radians(angle_deg))
        distal, proximal = (_find_site(morphology, (SOMA_RADIUS_UM + path_um) * direction) for path_um in (90, 50))
        weight = 1 if shares_inputs else 1 / len(excitatory)
        branch = [Site(name + suffix, distal, weight=weight) for name in excitatory]
        branch += [Site(name + suffix, proximal, True) for name in inhibitory]
        sites += branch
        terms.append("·".join("¬" * site.is_inhibitory + site.input_name for site in branch))
    inputs = _enumerate_inputs(dict.fromkeys(site.input_name for site in sites))
    literals = np.column_stack([inputs[site.input_name] != site.is_inhibitory for site in sites])
    expected = pd.Series(literals.reshape(len(inputs), len(TERMS), -1).all(2).any(1))
    name = f"Figure 3, {inputs.shape[1]} inputs, {'NMDA' if has_nmda else 'passive'}"
    return Gate(name, " + ".join(terms), morphology, sites, inputs, expected, has_nmda)


def _enumerate_inputs(names: Iterable[str]) -> pd.DataFrame:
    columns = list(names)
    return pd.DataFrame(list(itertools.product((False, True), repeat=len(columns))), columns=columns)


def _find_site(morphology: Morphology, position_um: complex) -> int:
    return morphology.find_compartment(position_um.real, position_um.imag)


def _build_stems(angles_deg: Sequence[float]) -> Morphology:
    nodes: list[tuple[complex, int]] = []
    for direction in np.exp(1j * np.radians(angles_deg)):
        nodes += [(SOMA_RADIUS_UM * direction, 1), ((SOMA_RADIUS_UM + DENDRITE_UM) * direction, len(nodes) + 2)]
    return _build_morphology(nodes)


def _build_morphology(nodes: Sequence[tuple[complex, int]]) -> Morphology:
    """Return a soma with SWC id 1 and 1 µm dendrites. `nodes` are (x + iy, parent id), with ids from 2."""
    points = [(id_, 3, xy.real, xy.imag, 0, 0.5, parent) for id_, (xy, parent) in enumerate(nodes, 2)]
    return Morphology([(1, SOMA, 0, 0, 0, SOMA_RADIUS_UM, -1), *points], max_length_um=COMPARTMENT_UM)
