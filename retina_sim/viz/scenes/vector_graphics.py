"""Scenes as shapes and text in a Matplotlib figure, for PDF and SVG.

VTK's export embeds a bitmap and needs OpenGL. This module instead draws depth-sorted polygons from back to front.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba_array

from retina_sim import directions
from retina_sim.viz.scenes.camera import SceneCamera
from retina_sim.viz.scenes.layout import PanelLayout, TextOverlay
from retina_sim.viz.scenes.scene import AMBIENT, DIFFUSE, LINE_WIDTH, Caption, SceneMesh, ViewScene
from retina_sim.viz.style import Figure, escape_text

POINTS_PER_INCH = 72  # a pixel of the layout becomes a point
LINE_SEGMENT_COUNT = 6  # lines are subdivided, so that each segment is depth-sorted separately
MAX_SUBDIVIDED_LINES = 500  # in one mesh; more lines than this are short, and would make the file large
SEAM_WIDTH = 0.3  # points; an outline that hides the antialiasing seams between adjacent faces


class ProjectedPolygon(NamedTuple):
    """A face or a line segment, projected to panel coordinates."""

    depth: float
    corners: np.ndarray
    color: np.ndarray
    width: float


def draw_vector_figure(scenes: Sequence[ViewScene], caption: Caption, layout: PanelLayout) -> Figure:
    """Return a figure equivalent to what a `ScenePlotter` with `layout` renders."""
    figure = Figure(figsize=tuple(np.divide(layout.size, POINTS_PER_INCH)))
    for scene, (left, bottom, right, top) in zip(scenes, layout.viewports, strict=True):
        panel = figure.add_axes((left, bottom, right - left, top - bottom), xlim=(0, 1), ylim=(0, 1))
        camera = layout.create_camera(scene)
        _draw_scene(panel, scene, camera, layout)
        overlays = layout.build_scene_text(scene)
        for position, text, anchor, color in scene.labels:
            pixels, _ = camera.project(position, layout.panel_size)
            overlays.append(TextOverlay(tuple(pixels / layout.panel_size), text, layout.font_size, anchor, color))
        _draw_text(panel, overlays)
    _draw_text(figure.add_axes((0, 0, 1, layout.strip_fraction)), layout.build_caption_text(caption))
    return figure


def _draw_scene(panel: Axes, scene: ViewScene, camera: SceneCamera, layout: PanelLayout) -> None:
    """Draw `scene` from back to front. Images stay bitmaps, so the polygons are drawn in batches between them."""
    parts = [part for part in scene.meshes if part.mesh.n_points]
    shapes = [shape for part in parts if part.image is None for shape in _project_polygons(part, camera, layout)]
    shapes.sort(key=lambda shape: -shape.depth)
    textured = [part for part in parts if part.image is not None]
    images = [(camera.project(part.mesh.points, layout.panel_size)[1].max(), part) for part in textured]
    for depth, part in sorted(images, key=lambda image: -image[0]):
        behind_count = sum(shape.depth > depth for shape in shapes)
        _add_polygons(panel, shapes[:behind_count])
        _add_image(panel, part, camera, layout)
        del shapes[:behind_count]
    _add_polygons(panel, shapes)


def _project_polygons(part: SceneMesh, camera: SceneCamera, layout: PanelLayout) -> list[ProjectedPolygon]:
    mesh = part.mesh
    colors = to_rgba_array(part.color if isinstance(part.color, str) else part.color / 255, part.opacity)
    if mesh.n_lines:
        starts, ends = mesh.points[np.asarray(mesh.lines, np.int64).reshape(-1, 3)[:, 1:].T]
        stops = np.linspace(starts, ends, (LINE_SEGMENT_COUNT if mesh.n_lines <= MAX_SUBDIVIDED_LINES else 1) + 1)
        corners = np.stack([stops[:-1], stops[1:]], -2).reshape(-1, 2, 3)
    else:
        corners = _get_face_vertices(part)
    colors = np.broadcast_to(colors, (len(corners), 4)).copy()
    if part.is_shaded:  # by a light at the camera, as in VTK
        normals = directions.normalize(np.cross(corners, np.roll(corners, -1, 1)).sum(1))
        cosines = (normals * directions.normalize(camera.position - corners[:, 0])).sum(-1)
        colors[:, :3] = (colors[:, :3] * (AMBIENT + DIFFUSE * cosines[:, np.newaxis])).clip(0, 1)
        corners, colors = corners[cosines > 0], colors[cosines > 0]
    pixels, depths = camera.project(corners, layout.panel_size)
    width = LINE_WIDTH * layout.scale if mesh.n_lines else SEAM_WIDTH * (part.opacity == 1)
    # An unshaded plate is sorted by its far edge, so that it is drawn before the cells on it.
    depths = depths.mean(-1) if part.is_shaded else depths.max(-1)
    return [
        ProjectedPolygon(depth, outline, color, width)
        for depth, outline, color in zip(depths, pixels / layout.panel_size, colors, strict=True)
    ]


def _get_face_vertices(part: SceneMesh) -> np.ndarray:
    """Return the vertices (face, corner, 3), triangulating a mesh whose faces differ in their corner count."""
    mesh = part.mesh if part.mesh.GetPolys().IsHomogeneous() > 0 else part.mesh.triangulate()
    return np.asarray(mesh.points[np.asarray(mesh.regular_faces, np.int64)], float)


def _add_polygons(panel: Axes, shapes: list[ProjectedPolygon]) -> None:
    if shapes:
        _, corners, colors, widths = zip(*shapes, strict=True)
        panel.add_collection(PolyCollection(corners, color=colors, linewidths=widths), autolim=False)


def _add_image(panel: Axes, part: SceneMesh, camera: SceneCamera, layout: PanelLayout) -> None:
    assert part.image is not None
    bottom_left, bottom_right, top_left, top_right = part.mesh.points
    rows, columns = part.image.shape[:2]
    left, right = np.linspace([top_left, top_right], [bottom_left, bottom_right], rows + 1, axis=1)
    corners = camera.project(np.linspace(left, right, columns + 1, axis=1), layout.panel_size)[0] / layout.panel_size
    rgb = np.broadcast_to(np.atleast_3d(part.image), (rows, columns, 3)) / 255
    panel.pcolormesh(corners[..., 0], corners[..., 1], rgb, rasterized=True)


def _draw_text(panel: Axes, overlays: list[TextOverlay]) -> None:
    panel.set_axis_off()
    for (x, y), text, size, anchor, color in overlays:
        alignment = ("left", "center", "right")[round(2 * anchor)]
        panel.text(x, y, escape_text(text), size=size, color=color, ha=alignment, va="center_baseline")
