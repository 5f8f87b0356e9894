"""The division of a skeleton into compartments, as NEURON divides a cell that it imports from an SWC file."""

import math
from typing import NamedTuple

import numpy as np

from retina_sim.circuits.morphologies.skeleton import SOMA, Skeleton, compute_frustum_areas
from retina_sim.core.errors import InputError

MAX_COMPARTMENT_COUNT = 20_000


class Compartments(NamedTuple):
    """A cell's compartments. Index 0 is the soma, and each parent precedes its children."""

    parents: np.ndarray  #: -1 for the soma
    types: np.ndarray  #: as in SWC
    areas_um2: np.ndarray
    lengths_um: np.ndarray  #: 0 for the soma
    positions_um: np.ndarray  #: (compartment, 3): the centers, relative to the soma's
    path_um: np.ndarray  #: from the soma to each center, along the neurite
    #: (compartment, 2): the integral of dx / cross-section from the center to the proximal end, and to the distal end.
    resistances_per_um: np.ndarray


class Frusta(NamedTuple):
    """The skeleton's edges outside the soma, cut so that each lies in one compartment."""

    ends_um: np.ndarray  #: (frustum, 2, 3): the proximal and the distal end
    radii_um: np.ndarray  #: (frustum, 2)
    compartments: np.ndarray


def discretize_skeleton(skeleton: Skeleton, max_length_um: float) -> tuple[Compartments, Frusta]:
    """Divide each section into equal compartments of at most `max_length_um`, and sort them by path distance."""
    if (count := skeleton.edge_lengths_um.sum() / max_length_um) > MAX_COMPARTMENT_COUNT:
        raise InputError(
            f"max_length_um={max_length_um:g} gives {count:,.0f} compartments, past the limit of "
            f"{MAX_COMPARTMENT_COUNT:,}; raise it, or check that the points are in µm"
        )
    soma = [-1], [SOMA], [skeleton.soma_area_um2], [0.0], np.zeros((1, 3)), [0.0], np.zeros((1, 2))
    parts = [Compartments(*map(np.array, soma))]
    frusta = [Frusta(np.empty((0, 2, 3)), np.empty((0, 2)), np.empty(0, int))]
    # For the last point of each section, its compartment and its path distance.
    end_compartments, end_paths_um, total = np.zeros(len(skeleton.types), int), np.zeros(len(skeleton.types)), 1
    for points in skeleton.iter_sections():
        parent, outline = skeleton.parents[points[0]], _get_outline(skeleton, points)
        arc_um = np.append(0, np.linalg.norm(np.diff(outline[:, :3], axis=0), axis=1).cumsum())
        count = math.ceil(round(arc_um[-1] / max_length_um, 9))
        end_compartments[points[-1]] = total + count - 1 if count else end_compartments[parent]
        end_paths_um[points[-1]] = end_paths_um[parent] + arc_um[-1]
        if count:
            section, pieces = _divide_section(outline, arc_um, count, skeleton.types[points[0]])
            parents = np.append(end_compartments[parent], total + section.parents[1:])
            parts.append(section._replace(parents=parents, path_um=section.path_um + end_paths_um[parent]))
            frusta.append(pieces._replace(compartments=total + pieces.compartments))
            total += count
    cell, pieces = Compartments(*map(np.concatenate, zip(*parts))), Frusta(*map(np.concatenate, zip(*frusta)))  # noqa: B905
    order = cell.path_um.argsort(kind="stable")
    return reorder_compartments(cell, order), pieces._replace(compartments=order.argsort()[pieces.compartments])


def reorder_compartments(cell: Compartments, order: np.ndarray) -> Compartments:
    """Return the compartments with the indices in `order`, which starts with the soma."""
    parents = np.append(-1, order.argsort()[cell.parents[order[1:]]])
    return Compartments(*(values[order] for values in cell))._replace(parents=parents)


def _get_outline(skeleton: Skeleton, points: np.ndarray) -> np.ndarray:
    """Return rows of (x, y, z, radius). They start at the parent, except in a stem with two or more points."""
    indices = np.append(skeleton.parents[points[0]], points)
    outline = np.column_stack([skeleton.positions_um[indices], skeleton.radii_um[indices]])
    if skeleton.types[indices[0]] != SOMA:
        return outline
    outline[0, 3] = outline[1, 3]
    return outline[1:] if len(points) > 1 or points[0] in skeleton.parents else outline


def _divide_section(outline: np.ndarray, arc_um: np.ndarray, count: int, type_: int) -> tuple[Compartments, Frusta]:
    half_um = arc_um[-1] / count / 2
    cuts_um = half_um * np.arange(1, 2 * count)
    cuts = np.column_stack([np.interp(cuts_um, arc_um, column) for column in outline.T])
    indices = arc_um.searchsorted(cuts_um)
    points, lengths_um = np.insert(outline, indices, cuts, axis=0), np.diff(np.insert(arc_um, indices, cuts_um))
    halves = np.insert(np.zeros(len(outline), int), indices, 1).cumsum()[:-1]  # of each frustum
    proximal_um, distal_um = points[:-1, 3], points[1:, 3]
    compartments = Compartments(
        np.arange(count) - 1,
        np.full(count, type_),
        np.bincount(halves // 2, compute_frustum_areas(lengths_um, proximal_um, distal_um)),
        np.full(count, 2 * half_um),
        cuts[::2, :3],
        cuts_um[::2],
        np.bincount(halves, lengths_um / (np.pi * proximal_um * distal_um)).reshape(count, 2),
    )
    ends = np.stack([points[:-1], points[1:]], axis=1)
    return compartments, Frusta(ends[..., :3], ends[..., 3], halves // 2)
