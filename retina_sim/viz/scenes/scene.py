"""A 3D scene as plain data, shared by all output formats. x points right, y up and z toward the viewer."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyvista as pv
from numpy.typing import ArrayLike

from retina_sim import directions
from retina_sim.viz.style import FOREGROUND, GRAY

RIGHT, UP, TOWARD = np.eye(3)
#: A cube's corners, and the four of them that bound each face, counterclockwise from outside.
CUBE_CORNERS = np.array([(x, y, z) for z in (-0.5, 0.5) for y in (-0.5, 0.5) for x in (-0.5, 0.5)])
CUBE_FACES = np.array([(0, 4, 6, 2), (1, 3, 7, 5), (0, 1, 5, 4), (2, 6, 7, 3), (0, 2, 3, 1), (4, 5, 7, 6)])
_ANGLES = np.linspace(0, 2 * np.pi, 97)
#: (plane, point, 3): unit circles in the xy, yz and zx planes.
RINGS = np.array([np.roll([np.cos(_ANGLES), np.sin(_ANGLES), 0 * _ANGLES], axis, 0).T for axis in range(3)])
MAX_TEXTURE_SIZE = 512  # pixels per side
AMBIENT, DIFFUSE = 0.42, 0.68  # lighting coefficients of a shaded face, for a light at the camera
LINE_WIDTH = 1.3  # pixels


class SceneMesh(NamedTuple):
    """A mesh with one color, with an RGB row per face, or with `image` as its texture."""

    mesh: pv.PolyData
    color: str | np.ndarray = FOREGROUND
    opacity: float = 1.0
    is_shaded: bool = True
    image: np.ndarray | None = None


class SceneLabel(NamedTuple):
    """Text that faces the camera. `anchor` aligns it to `position`: 0 at its left end, 1 at its right."""

    position: ArrayLike
    text: str
    anchor: float = 0.5
    color: str = FOREGROUND


class Caption(NamedTuple):
    """The text shared by all panels. `decoded` is empty without a read-out, and `true` if the motion is unknown."""

    decoded: str
    true: str
    moment: str  #: the circuit, the trial and the time


@dataclass
class ViewScene:
    """The contents of one panel at one keyframe."""

    title: str
    camera_direction: tuple[float, float, float]  #: from the scene toward the camera
    extent: np.ndarray  #: (point, 3): points that must be in view, at all keyframes
    legend: dict[str, str] = field(default_factory=dict)  #: color by label
    meshes: list[SceneMesh] = field(default_factory=list)
    labels: list[SceneLabel] = field(default_factory=list)


def get_cell_positions(cells: np.ndarray) -> np.ndarray:
    """Return the positions (cell, 3) of the true elements of `cells` (z, row, column), relative to its center."""
    return directions.to_array_offset(np.argwhere(cells) - (np.array(cells.shape) - 1) / 2)


def to_3d(vectors: np.ndarray) -> np.ndarray:
    """Pad `vectors` (..., 2 or 3) with zeros to (..., 3)."""
    return np.pad(vectors, [(0, 0)] * (vectors.ndim - 1) + [(0, 3 - vectors.shape[-1])])


def build_polygons(points: np.ndarray, faces: np.ndarray) -> pv.PolyData:
    """Return the mesh of `points` (..., 3) and `faces` (..., corner), which index the flattened points."""
    points = points.reshape(-1, 3).astype(np.float32)
    return pv.PolyData.from_regular_faces(points, faces.reshape(-1, faces.shape[-1]), deep=True)


def build_cubes(centers: ArrayLike, size: ArrayLike, color: str | np.ndarray, opacity: float = 1.0) -> SceneMesh:
    """Return boxes at `centers`. `size` and `color` are either shared or given as one row per box."""
    points = np.reshape(centers, (-1, 1, 3)) + CUBE_CORNERS * np.atleast_2d(size)[:, np.newaxis]
    faces = CUBE_FACES + len(CUBE_CORNERS) * np.arange(len(points)).reshape(-1, 1, 1)
    mesh = build_polygons(points, faces)
    return SceneMesh(mesh, color if isinstance(color, str) else color.repeat(len(CUBE_FACES), 0), opacity)


def build_tiles(centers: ArrayLike, size: ArrayLike, color: str | np.ndarray, normal: np.ndarray) -> SceneMesh:
    """Return rectangles with the `normal` RIGHT, UP or TOWARD. They render faster than cubes."""
    points = np.reshape(centers, (-1, 1, 3)) + CUBE_CORNERS[CUBE_FACES[2 * normal.argmax() + 1]] * (1 - normal) * size
    return SceneMesh(build_polygons(points, np.arange(4 * len(points)).reshape(-1, 4)), color, is_shaded=False)


def build_lines(starts: ArrayLike, ends: ArrayLike, color: str = GRAY) -> SceneMesh:
    points: np.ndarray = np.stack(np.broadcast_arrays(starts, ends), -2).reshape(-1, 3).astype(np.float32)
    return SceneMesh(pv.line_segments_from_points(points) if len(points) else pv.PolyData(), color, is_shaded=False)


def build_outline(center: ArrayLike, size: ArrayLike, color: str = GRAY) -> SceneMesh:
    """Return the edges of a box."""
    corners = center + CUBE_CORNERS * size
    return build_lines(corners[CUBE_FACES], corners[np.roll(CUBE_FACES, 1, 1)], color)


def build_arrow(start: ArrayLike, vector: ArrayLike, radius: float, color: str) -> SceneMesh:
    """Return an arrow whose shaft has `radius`, independent of its length."""
    length = float(np.linalg.norm(vector))
    head = min(6 * radius, 0.6 * length)
    mesh = pv.Arrow(
        start=np.asarray(start, float),
        direction=np.asarray(vector, float),
        tip_length=head / length,
        tip_radius=2.4 * radius / length,
        shaft_radius=radius / length,
        scale=length,
    )
    return SceneMesh(mesh, color)


def build_image_plane(light: np.ndarray, center: np.ndarray, width: float) -> SceneMesh:
    """Return a plane normal to z, textured with the gray or RGB image `light`."""
    rows, columns = light.shape[:2]
    plane = pv.Plane(center=center, i_size=width, j_size=width * rows / columns, i_resolution=1, j_resolution=1)
    stride = -(-max(rows, columns) // MAX_TEXTURE_SIZE)
    return SceneMesh(plane, "#FFFFFF", is_shaded=False, image=light[::stride, ::stride])
