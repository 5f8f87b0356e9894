"""The positions of a sheet's arbors, and the contacts between two sheets' arbors."""

import zlib
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from retina_sim.circuits.continuous.membranes import Membrane
from retina_sim.circuits.continuous.mosaics import Mosaic
from retina_sim.circuits.continuous.synapses import Synapse
from retina_sim.circuits.geometry import build_routes
from retina_sim.circuits.morphologies.morphology import Morphology
from retina_sim.circuits.morphologies.regions import DENDRITES, SOMA_REGION, Region
from retina_sim.core.errors import InputError

POINT_CELL = Morphology([(1, 1, 0, 0, 0, 5, -1)])
MAX_PAIR_COUNT = 50_000_000  # of compartments within a rule's distance, in one channel


class Sites(NamedTuple):
    """Some of the `Morphology.segments` of some cells. A position in the plane is x + iy, with y up."""

    cells: np.ndarray  #: flat indices in (channel, y, x) order
    compartments: np.ndarray
    weights: np.ndarray  #: each site's fraction of its cell's region
    positions_um: np.ndarray  #: relative to the frame's center
    offsets_um: np.ndarray  #: relative to the soma
    z_um: np.ndarray

    def select_sites(self, selection: np.ndarray) -> Sites:
        return Sites(*(values[selection] for values in self))


class Arbors(NamedTuple):
    """The cells of a flat sheet, in (channel, y, x) order."""

    morphology: Morphology
    somas_um: np.ndarray  #: x + iy
    rotations: np.ndarray  #: exp(i · angle)

    def list_sites(self, region: Region) -> Sites:
        """Return the segments of `region` in every cell, or the somas of point cells."""
        morphology = self.morphology
        weights = (SOMA_REGION if morphology is POINT_CELL else region).compute_segment_weights(morphology)
        cells, segments = np.broadcast_arrays(np.arange(len(self.somas_um))[:, np.newaxis], np.flatnonzero(weights))
        cells, segments, (x_um, y_um, z_um) = cells.ravel(), segments.ravel(), morphology.segments.positions_um.T
        offsets_um = self.rotations[cells] * (x_um + 1j * y_um)[segments]
        compartments, positions_um = morphology.segment_compartments[segments], self.somas_um[cells] + offsets_um
        return Sites(cells, compartments, weights[segments], positions_um, offsets_um, z_um[segments])


def build_arbors(sheet: Membrane, mosaic: Mosaic) -> Arbors:
    shape = mosaic.channels, mosaic.rows.cell_count, mosaic.columns.cell_count
    somas_um = np.broadcast_to(mosaic.columns.positions - 1j * mosaic.rows.positions[:, np.newaxis], shape)
    angles = np.zeros(shape)
    if sheet.cable and (seed := sheet.cable.rotation_seed) is not None:
        angles = np.random.default_rng([seed, zlib.crc32(sheet.name.encode())]).uniform(0, 2 * np.pi, shape)
        angles -= angles[0, shape[1] // 2, shape[2] // 2]
    return Arbors(sheet.cable.morphology if sheet.cable else POINT_CELL, somas_um.ravel(), np.exp(1j * angles).ravel())


def find_contacts(
    source: Membrane, target: Membrane, synapse: Synapse, mosaics: Mapping[str, Mosaic]
) -> tuple[Sites, Sites]:
    """Return the presynaptic and the postsynaptic site of each contact of a `synapse` that has a contact rule."""
    pairs = zip(*_iter_channel_contacts(source, target, synapse, mosaics), strict=True)
    pre, post = (Sites(*map(np.concatenate, zip(*parts, strict=True))) for parts in pairs)
    return pre, post


def _iter_channel_contacts(
    source: Membrane, target: Membrane, synapse: Synapse, mosaics: Mapping[str, Mosaic]
) -> Iterator[tuple[Sites, Sites]]:
    rule, source_shape, shape = synapse.contacts, mosaics[source.name].shape, mosaics[target.name].shape
    assert rule
    sources = build_arbors(source, mosaics[source.name]).list_sites(rule.sites)
    targets = build_arbors(target, mosaics[target.name]).list_sites(synapse.region or DENDRITES)
    source_channels, tolerance = sources.cells // source_shape.channel_size, np.radians(rule.tolerance_deg)
    for channel, angle_deg in enumerate(np.broadcast_to(rule.angles_deg or 0.0, shape.channels)):
        if synapse.across == "own":
            pre = sources.select_sites(source_channels == build_routes(synapse.tap, source_shape, shape)[channel, 0])
        else:
            pre = sources.select_sites((source_channels != channel) | (synapse.across == "all"))
        post = targets.select_sites(targets.cells // shape.channel_size == channel)
        direction = np.exp(1j * np.radians(angle_deg))
        if rule.angles_deg and rule.relative_to == "retina":
            pre = pre.select_sites(abs(np.angle(pre.offsets_um / direction)) <= tolerance)
        pre, post = _pair_nearest_sites(pre, post, rule.max_distance_um)
        is_valid = (pre.cells != post.cells) | (source.name != target.name)
        if rule.relative_to == "target":
            is_valid &= abs(np.angle(pre.offsets_um * np.conj(post.offsets_um * direction))) <= tolerance
        yield pre.select_sites(is_valid), post.select_sites(is_valid)


def _pair_nearest_sites(pre: Sites, post: Sites, max_distance_um: float) -> tuple[Sites, Sites]:
    """Pair each site of `pre` with the nearest site of each cell of `post` that is within `max_distance_um`."""
    from scipy.spatial import KDTree

    pre_tree, post_tree = (KDTree(sites.positions_um.view(float).reshape(-1, 2)) for sites in (pre, post))
    if (pair_count := pre_tree.count_neighbors(post_tree, max_distance_um)) > MAX_PAIR_COUNT:
        raise InputError(
            f"{pair_count:,} pairs of compartments are within max_distance_um={max_distance_um:g}, past the limit of "
            f"{MAX_PAIR_COUNT:,}; lower it, or use smaller frames"
        )
    pairs = pre_tree.sparse_distance_matrix(post_tree, max_distance_um, output_type="ndarray")
    keys = pairs["i"] * (post.cells.max() + 1) + post.cells[pairs["j"]]
    order = np.lexsort((pairs["j"], pairs["v"], keys))
    nearest = pairs[order[np.diff(keys[order], prepend=-1) > 0]]
    return pre.select_sites(nearest["i"]), post.select_sites(nearest["j"])
