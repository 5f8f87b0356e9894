"""Meshes of branching cells. The retina is the xy plane, and lengths are in µm."""

import numpy as np
import pyvista as pv

from retina_sim.viz.arbors import PlacedCell
from retina_sim.viz.labels import select_scale_length
from retina_sim.viz.scenes.scene import RIGHT, TOWARD, UP, SceneLabel, SceneMesh, ViewScene, build_polygons, build_tiles
from retina_sim.viz.style import FOREGROUND

TUBE_SIDE_COUNT = 4
#: Added to each neurite's radius, as a fraction of the view's width, so that the thinnest is two pixels wide.
RADIUS_PADDING = 0.002


def to_points(positions_um: np.ndarray | complex, z_um: np.ndarray | float) -> np.ndarray:
    """Convert positions x + iy and their heights to (..., 3)."""
    return np.stack(np.broadcast_arrays(np.real(positions_um), np.imag(positions_um), z_um), -1)


def build_cell_surface(cell: PlacedCell, view_width_um: float) -> tuple[pv.PolyData, np.ndarray]:
    """Return the triangles of the soma and the neurites of `cell`, and the compartment of each triangle."""
    ends_um, radii_um, compartments = cell.morphology.frusta
    soma = build_spheres(to_points(cell.soma_um, 0.0), cell.morphology.skeleton.soma_radius_um, FOREGROUND, 24).mesh
    has_length = (ends_um[:, 0] != ends_um[:, 1]).any(1)
    ends_um, radii_um = ends_um[has_length], radii_um[has_length] + RADIUS_PADDING * view_width_um
    points, faces = _build_tubes(to_points(cell.soma_um + cell.compute_offsets(ends_um), ends_um[..., 2]), radii_um)
    surface = build_polygons(np.vstack([soma.points, points]), np.vstack([soma.regular_faces, soma.n_points + faces]))
    return surface, np.append(np.zeros(soma.n_cells, int), compartments[has_length].repeat(2 * TUBE_SIDE_COUNT))


def build_spheres(centers: np.ndarray, radius: float, color: str | np.ndarray, resolution: int) -> SceneMesh:
    """Return unshaded spheres of `resolution` meridians. `color` is shared, or an RGB row for each sphere."""
    sphere = pv.Sphere(radius=radius, theta_resolution=resolution, phi_resolution=resolution // 4 * 2 + 1)
    points = np.reshape(centers, (-1, 1, 3)) + sphere.points
    faces = np.asarray(sphere.regular_faces, np.int64) + sphere.n_points * np.arange(len(points)).reshape(-1, 1, 1)
    mesh = build_polygons(points, faces)
    return SceneMesh(mesh, color if isinstance(color, str) else color.repeat(sphere.n_cells, 0), is_shaded=False)


def add_scale_bar(scene: ViewScene, corner: np.ndarray, view_width_um: float) -> None:
    """Add a labeled bar of a round length, below and right of `corner`."""
    length_um = select_scale_length(view_width_um)
    center = corner + length_um / 2 * RIGHT - 0.025 * view_width_um * UP
    scene.meshes.append(build_tiles(center, (length_um, 0.009 * view_width_um, 0), FOREGROUND, TOWARD))
    scene.labels.append(SceneLabel(center + (length_um / 2 + 0.02 * view_width_um) * RIGHT, f"{length_um:g} µm", 0))


def _build_tubes(ends: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the points and the triangles of open tubes with `ends` (tube, 2, 3) and `radii` (tube, 2)."""
    axes = ends[:, 1] - ends[:, 0]
    axes /= np.linalg.norm(axes, axis=1, keepdims=True)
    normals = np.cross(axes, np.where(abs(axes[:, 2:]) < 0.9, TOWARD, RIGHT))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    sides = np.arange(TUBE_SIDE_COUNT)
    angles = 2 * np.pi * sides[:, np.newaxis] / TUBE_SIDE_COUNT
    rings = np.cos(angles) * normals[:, np.newaxis] + np.sin(angles) * np.cross(axes, normals)[:, np.newaxis]
    overlaps = 0.3 * (radii * (-1, 1))[..., np.newaxis] * axes[:, np.newaxis]  # close the gaps at bends
    points = (ends + overlaps)[:, :, np.newaxis] + radii[..., np.newaxis, np.newaxis] * rings[:, np.newaxis]
    following = np.roll(sides, -1)
    quads = np.column_stack([sides, following, following + TUBE_SIDE_COUNT, sides + TUBE_SIDE_COUNT])
    faces = quads[:, [0, 1, 2, 0, 2, 3]] + 2 * TUBE_SIDE_COUNT * np.arange(len(ends)).reshape(-1, 1, 1)
    return points.reshape(-1, 3), faces.reshape(-1, 3)
