"""The 3D views as one web page that needs no server, no network and no OpenGL to write."""

import io
import json
import zipfile
from collections.abc import Sequence
from contextlib import closing
from importlib import resources
from typing import Any

import jinja2
import numpy as np

from retina_sim.core.errors import InputError
from retina_sim.core.progress import create_progress_bar
from retina_sim.viz.scenes.camera import VIEW_ANGLE, fit_camera
from retina_sim.viz.scenes.layout import PanelLayout
from retina_sim.viz.scenes.plotter import ScenePlotter, create_actors
from retina_sim.viz.scenes.scene import ViewScene
from retina_sim.viz.scenes.storyboard import Keyframe, SceneSource

MIN_PANEL_SIZE, FONT_SIZE = 300, 12  # pixels: a square panel on a narrow phone, and the font size of its labels
MAX_KEYFRAMES = 200
MAX_POINTS = 6_000_000  # about 70 MB, which browsers can still open
SAMPLE_COUNT = 16  # keyframes of a real-time trial whose point counts determine the keyframe limit


def render_page(storyboard: SceneSource) -> str:
    """Return the HTML page of all the keyframes of `storyboard`, subsampled to fit if they are in real time."""
    if storyboard.is_real_time:
        storyboard.limit_keyframes(MAX_KEYFRAMES)
        sample = storyboard.keyframes[:: -(-len(storyboard.keyframes) // SAMPLE_COUNT)]
        scenes = map(storyboard.build_scenes, (storyboard.still_keyframe, *sample))
        storyboard.limit_keyframes(min(map(_compute_keyframe_limit, scenes)))
    return render_keyframes(storyboard, storyboard.keyframes)


def render_keyframes(storyboard: SceneSource, keyframes: Sequence[Keyframe]) -> str:
    """Return an HTML page that holds the meshes of all `keyframes`, and whose slider shows one at a time."""
    entries: list[dict[str, Any]] = []
    with closing(ScenePlotter(PanelLayout(len(storyboard.views)), off_screen=True)) as plotter:
        with create_progress_bar("drawing", len(keyframes), "moment") as bar:
            for keyframe in keyframes:
                scenes, panels = storyboard.build_scenes(keyframe), []
                if not storyboard.is_real_time and len(keyframes) > (limit := _compute_keyframe_limit(scenes)):
                    raise InputError(
                        f"a page holds {limit} such keyframes, not {len(keyframes)}; "
                        "choose fewer steps or views, or write a video"
                    )
                for renderer, scene in zip(plotter.renderers, scenes, strict=False):
                    actors = create_actors(scene)
                    for actor in actors:
                        renderer.AddViewProp(actor)
                    panels.append({"actors": len(actors), **_serialize_text(scene)})
                entries.append({"caption": storyboard.build_caption(keyframe)._asdict(), "panels": panels})
                bar.update()
        viewer = _render_viewer_scripts(plotter.render_window, [panel["actors"] for panel in entries[0]["panels"]])
    files, panel_size = resources.files(__package__), np.full(2, MIN_PANEL_SIZE)
    cameras = [fit_camera(scene, panel_size, FONT_SIZE) for scene in storyboard.build_scenes(keyframes[0])]
    return jinja2.Template((files / "page.html").read_text("utf-8"), autoescape=True).render(
        viewer=viewer,
        script=(files / "page.js").read_text("utf-8"),
        moments=entries,
        cameras=np.array(cameras).tolist(),
        min_panel_size=MIN_PANEL_SIZE,
        font_size=FONT_SIZE,
        view_angle=VIEW_ANGLE,
        keyframe_seconds=storyboard.keyframe_seconds,
    )


def _serialize_text(scene: ViewScene) -> dict[str, Any]:
    labels = [label._replace(position=np.asarray(label.position).tolist()) for label in scene.labels]
    return {"title": scene.title, "legend": list(scene.legend.items()), "labels": labels}


def _compute_keyframe_limit(scenes: list[ViewScene]) -> int:
    point_count = sum(part.mesh.n_points for scene in scenes for part in scene.meshes)
    return min(MAX_KEYFRAMES, max(1, MAX_POINTS // point_count))


def _render_viewer_scripts(window: Any, visible_counts: list[int]) -> str:
    """Return the scripts of vtk.js's offline viewer, with the meshes of `window`.

    Initially the first `visible_counts[i]` actors of panel i are visible. PyVista's export would start a web server.
    """
    from trame_vtk.modules.vtk import serializers
    from trame_vtk.tools.vtksz2html import write_html

    serializers.initialize_serializers()
    context = serializers.SynchronizationContext()
    context.set_ignore_last_dependencies(True)
    scene = serializers.serialize(None, window, serializers.reference_id(window), context, 0)
    for panel, visible_count in zip(scene["dependencies"], visible_counts, strict=False):
        for actor in [item for item in panel["dependencies"] if "Actor" in item["type"]][visible_count:]:
            actor["properties"]["visibility"] = 0  # set after serialization, which skips hidden actors
    arrays = {array["hash"]: array for array in serializers.extract_array_hash(scene)}
    hashes = {key: array | {"content": context.get_cached_data_array(key)} for key, array in arrays.items()}
    buffer, page = io.BytesIO(), io.StringIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("index.json", json.dumps({"scene": scene, "hashes": hashes}))
    write_html(buffer.getvalue(), page)
    scripts = page.getvalue().partition("<body>")[2].rpartition("</body>")[0]
    return scripts.replace("https://kitware.github.io/vtk-js/icon/", "data:,")  # the viewer's only network request
