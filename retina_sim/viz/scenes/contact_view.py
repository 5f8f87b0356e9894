"""The contacts view: the cells of a mosaic that contact one target cell, beside a close-up of their contacts."""

import numpy as np

from retina_sim.circuits.circuit import Circuit
from retina_sim.circuits.continuous.arbors import Arbors, Sites, build_arbors, find_contacts
from retina_sim.circuits.continuous.cables import ContactRule
from retina_sim.circuits.continuous.synapses import Synapse
from retina_sim.circuits.morphologies.morphology import Morphology
from retina_sim.core.errors import InputError
from retina_sim.stimuli.stimulus import Stimulus
from retina_sim.viz.arbors import PlacedCell, compute_frame_mosaics, locate_cell
from retina_sim.viz.scenes.arbor_meshes import add_scale_bar, build_cell_surface, build_spheres, to_points
from retina_sim.viz.scenes.scene import (
    CUBE_CORNERS,
    RINGS,
    Caption,
    SceneLabel,
    SceneMesh,
    ViewScene,
    build_lines,
    build_polygons,
)
from retina_sim.viz.style import BLACK, BLUE, DIRECTION_COLORMAP, VERMILION

ARBOR_COLOR, DENDRITE_COLOR, OTHER_SOMA_COLOR = "#F0F0F0", "#9CCDEB", "#B8B8B8"
SECTOR_COUNT = 24  # of the histogram of directions
DOT_RADIUS_RANGE = 0.0042, 0.012  # as fractions of the close-up's width; fewer dots are larger
MAX_ROUND_DOTS = 500  # more are drawn as hexagons, which have few triangles
LAYER_GAP_UM = 1.5  # between the parts of a scene, so that they occlude each other in order


def build_contact_scenes(
    circuit: Circuit, stimulus: Stimulus, sheet: str | None, cell: tuple[int, ...] | None, synapse: str | None
) -> tuple[list[ViewScene], Caption]:
    """Return the scenes and the caption of the contacts that `synapse` makes onto `cell` of `sheet`."""
    sheet, item = _select_synapse(circuit, sheet, synapse)
    mosaics, source = compute_frame_mosaics(circuit, stimulus), circuit.sheet(item.source.source)
    target = locate_cell(circuit, stimulus, sheet, cell)
    pre, post = find_contacts(source, circuit.sheet(sheet), item, mosaics)
    pre, post = (sites.select_sites(post.cells == target.flat_index) for sites in (pre, post))
    if not len(pre.cells):
        raise InputError(f"the synapse {item.name!r} makes no contact onto cell {target.indices} of sheet {sheet!r}")
    assert item.contacts
    reach_um = _compute_reach(target.morphology) + item.contacts.max_distance_um
    arbors = build_arbors(source, mosaics[source.name])
    is_near = abs(arbors.somas_um - target.soma_um) <= reach_um + _compute_reach(arbors.morphology)
    if source.name == sheet:
        is_near[target.flat_index] = False
    scenes = [
        _build_mosaic_scene(f"The {source.name} cells within reach", target, arbors, is_near, pre),
        _build_close_up(target, item.contacts, pre, post, 2 * reach_um),
    ]
    contact_count, cell_count = len(pre.cells), len(np.unique(pre.cells))
    counts = f"{contact_count:,} contact{'s' * (contact_count > 1)} from {cell_count:,} cell{'s' * (cell_count > 1)}"
    return scenes, Caption("", counts, f"{circuit.name}, synapse {item.name} onto {sheet}")


def _select_synapse(circuit: Circuit, sheet: str | None, name: str | None) -> tuple[str, Synapse]:
    """Return the target sheet's name and its synapse. By default, the last sheet's first one with contacts."""
    synapses = [(item.name, part) for item in reversed(circuit.membranes) for part in item.synapses if part.contacts]
    if not synapses:
        raise InputError(f"circuit {circuit.name!r} has no synapse with contacts")
    for target, synapse in synapses:
        if sheet in (None, target) and name in (None, synapse.name):
            return target, synapse
    choices = ", ".join(repr((target, synapse.name)) for target, synapse in synapses)
    raise InputError(f"no synapse with contacts matches (sheet, synapse) = {sheet, name}; choose from {choices}")


def _compute_reach(morphology: Morphology) -> float:
    """Return the largest distance in the plane from the soma's center to the cell's membrane, in µm."""
    return max(float(np.hypot(*morphology.skeleton.positions_um[:, :2].T).max()), morphology.skeleton.soma_radius_um)


def _create_target_scene(title: str, target: PlacedCell, center: np.ndarray, width_um: float) -> ViewScene:
    """Return a square scene that holds the target and a scale bar."""
    scene = ViewScene(title, (0, 0, 1), center + CUBE_CORNERS * (width_um, width_um, 0), {"target": BLACK})
    scene.meshes.append(SceneMesh(build_cell_surface(target, width_um / 2)[0], BLACK, is_shaded=False))
    add_scale_bar(scene, center - (width_um / 2, width_um / 2, 0), width_um)
    return scene


def _build_mosaic_scene(title: str, target: PlacedCell, arbors: Arbors, is_near: np.ndarray, pre: Sites) -> ViewScene:
    """Return the somas at `is_near`, the arbors that make contacts, and their dendrites that lead to those."""
    cells, cell_indices, counts = np.unique(pre.cells, return_inverse=True, return_counts=True)
    radius_um, segments = arbors.morphology.skeleton.soma_radius_um, arbors.morphology.segments
    # A contact rule ignores z, so the source's cells are drawn in one plane behind the target.
    z_um = target.morphology.skeleton.positions_um[:, 2].min() - radius_um
    offsets_um = arbors.rotations[cells, np.newaxis] * (segments.positions_um[:, :2] @ (1, 1j))  # (cell, segment)
    positions_um = arbors.somas_um[cells, np.newaxis] + offsets_um
    outline_um = target.soma_um + target.compute_offsets(target.morphology.skeleton.positions_um)
    points = to_points(np.concatenate([positions_um.ravel(), arbors.somas_um[is_near], outline_um]), z_um)
    center, width_um = (points.min(0) + points.max(0)) / 2, np.ptp(points, axis=0).max() + 4 * radius_um
    scene = _create_target_scene(title, target, center, width_um)

    for label, somas_um, color, height_um in (
        ("somas with contacts", arbors.somas_um[cells], BLUE, z_um),
        ("other somas", arbors.somas_um[np.setdiff1d(is_near.nonzero(), cells)], OTHER_SOMA_COLOR, z_um - LAYER_GAP_UM),
    ):
        if len(somas_um):
            scene.meshes.append(build_spheres(to_points(somas_um, height_um), radius_um, color, 12))
            scene.legend[label] = color
    leads_to_contact, is_example = np.zeros((2, *offsets_um.shape), bool)
    leads_to_contact[cell_indices, abs(offsets_um[cell_indices] - pre.offsets_um[:, np.newaxis]).argmin(1)] = True
    for segment in range(len(segments.parents) - 1, 0, -1):
        leads_to_contact[:, segments.parents[segment]] |= leads_to_contact[:, segment]
    is_example[np.argmax(counts * abs(arbors.somas_um[cells] - target.soma_um))] = True  # mostly clear of the target
    for label, mask, color, height_um in (
        ("dendrites with contacts", leads_to_contact & ~is_example, DENDRITE_COLOR, z_um - LAYER_GAP_UM),
        ("their cells' other dendrites", ~leads_to_contact & ~is_example, ARBOR_COLOR, z_um - 2 * LAYER_GAP_UM),
        ("one whole cell", is_example, VERMILION, z_um),
    ):
        points, is_drawn = to_points(positions_um, height_um), mask[:, 1:]
        if is_drawn.any():
            scene.meshes.append(build_lines(points[:, segments.parents[1:]][is_drawn], points[:, 1:][is_drawn], color))
            scene.legend[label] = color
    return scene


def _build_close_up(target: PlacedCell, rule: ContactRule, pre: Sites, post: Sites, width_um: float) -> ViewScene:
    """Return the target with a dot at each contact's release site, and the histogram of their directions."""
    center = to_points(target.soma_um, post.z_um.mean())
    scene = _create_target_scene(f"Contacts onto {target.title}", target, center, width_um)
    colors: str | np.ndarray = BLUE
    if pre.offsets_um.all():  # a contact from a soma has no direction
        is_relative = rule.relative_to == "target" and bool(post.offsets_um.all())
        angles_deg = np.angle(pre.offsets_um / (post.offsets_um if is_relative else 1), deg=True) % 360
        colors = _get_direction_colors(angles_deg)
        _add_histogram(scene, angles_deg, center + width_um * np.array([0.7, -0.3, 0]), 0.11 * width_um, is_relative)
    else:
        scene.legend["contact"] = BLUE
    radius_um = width_um * np.clip(0.15 / np.sqrt(len(pre.cells)), *DOT_RADIUS_RANGE)
    soma_radius_um = target.morphology.skeleton.soma_radius_um
    is_on_soma = abs(pre.positions_um - target.soma_um) < soma_radius_um  # which would hide the dot
    dots = to_points(pre.positions_um, np.where(is_on_soma, post.z_um.clip(soma_radius_um), post.z_um - LAYER_GAP_UM))
    scene.meshes.append(build_spheres(dots, radius_um, colors, 6 if len(dots) > MAX_ROUND_DOTS else 12))
    return scene


def _get_direction_colors(angles_deg: np.ndarray) -> np.ndarray:
    return DIRECTION_COLORMAP(angles_deg / 360, bytes=True)[:, :3]


def _add_histogram(
    scene: ViewScene, angles_deg: np.ndarray, center: np.ndarray, radius: float, is_relative: bool
) -> None:
    """Add a polar histogram of `angles_deg`, inside a ring that is the key to the contacts' colors."""
    counts, edges_deg = np.histogram(angles_deg, SECTOR_COUNT, (0, 360))
    edges, colors = np.exp(1j * np.radians(edges_deg)), _get_direction_colors((edges_deg[1:] + edges_deg[:-1]) / 2)
    for inner, outer in ((0, 0.8 * counts / counts.max()), (0.88, 1)):
        corners = np.column_stack([inner * edges[:-1], outer * edges[:-1], outer * edges[1:], inner * edges[1:]])
        mesh = build_polygons(center + radius * to_points(corners, 0.0), np.arange(corners.size).reshape(-1, 4))
        scene.meshes.append(SceneMesh(mesh, colors, is_shaded=False))
    scene.extent = np.vstack([scene.extent, center + radius * RINGS[0]])
    lines = ["contacts, by", "the dendrite's", "direction", *["from target's"] * is_relative]
    labels = [(1.95j + 0.6j * row, text, 0.5) for row, text in enumerate(reversed(lines))]
    labels += [(1.08, "0°", 0), (1.3j, "90°", 0.5), (-1.08, "180°", 1), (-1.3j, "270°", 0.5)]
    scene.labels += [SceneLabel(center + radius * to_points(offset, 0.0), text, x) for offset, text, x in labels]
