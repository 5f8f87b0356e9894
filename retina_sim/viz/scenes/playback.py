"""Playback of the 3D views: in a window with a slider, or exported to a file."""

import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import numpy as np
import pyvista as pv
from PIL import Image

from retina_sim.core.docstrings import copy_parameter_docs
from retina_sim.core.errors import InputError
from retina_sim.core.progress import create_progress_bar
from retina_sim.io.atomic import validate_output_path, write_atomically, write_buffered
from retina_sim.io.protocols import iterate_source_files
from retina_sim.simulation.response import Response
from retina_sim.stimuli.stimulus import Stimulus
from retina_sim.viz.saving import save
from retina_sim.viz.scenes import opengl
from retina_sim.viz.scenes.arguments import Size, SlowMotion, Views
from retina_sim.viz.scenes.html_page import render_page
from retina_sim.viz.scenes.layout import PanelLayout
from retina_sim.viz.scenes.plotter import ScenePlotter
from retina_sim.viz.scenes.scene import Caption, ViewScene
from retina_sim.viz.scenes.storyboard import VIDEO_FRAME_SECONDS, SceneSource, Storyboard
from retina_sim.viz.scenes.vector_graphics import draw_vector_figure
from retina_sim.viz.scenes.views import overview
from retina_sim.viz.style import BLUE, GRAY
from retina_sim.viz.video import open_video_writer

EXPORT_SUFFIXES = (".png", ".pdf", ".svg", ".gif", ".mp4", ".html")
VIDEO_SUFFIXES = (".gif", ".mp4")
OPENGL_SUFFIXES = (".png", *VIDEO_SUFFIXES)  # the formats that need OpenGL
TIMER_INTERVAL_MS = 20  # how often a playing window polls the clock
ORBIT_FRAME_COUNT, ORBIT_MAX_TILT_DEG = 100, 55


@copy_parameter_docs(overview)
def window(
    stimulus: Stimulus | None,
    response: Response | None = None,
    *,
    views: Views | None = None,
    trial: int | None = None,
    steps: tuple[int, int] | None = None,
    size: Size | None = None,
    slow_motion: SlowMotion = 1,
    signal: str | None = None,
) -> pv.Plotter:
    """Create a window of the 3D views with a time slider. The arrow keys move the slider, and the space bar plays.

    Parameters
    ----------
    response
        The result of `simulate` for `stimulus`, or None to draw only the stimulus.
    trial
        The trial's index, from 0. By default the first, or the first 26 in turn if each has only one step.
    steps
        (first, last), both included and counted from 0. By default all.
    slow_motion
        The factor by which playback is slowed. At 1, a continuous circuit plays in real time.

    Returns
    -------
    pyvista.Plotter
        Call its `show()` to open the window. In a notebook, that displays the web page of `export` instead.
    """
    storyboard = Storyboard(stimulus, response, views, trial, steps, slow_motion, signal)
    layout = PanelLayout(len(storyboard.views), size, strip_count=2)
    if size is None and layout.size[1] > 1000:  # fit a laptop's screen
        layout = PanelLayout(len(storyboard.views), (1080, 940), strip_count=2)
    plotter, last_index, current_index = ScenePlotter(layout, off_screen=False), len(storyboard.keyframes) - 1, -1
    if plotter.notebook:
        still = storyboard.still_keyframe
        plotter.draw_scenes(storyboard.build_scenes(still), storyboard.build_caption(still))
        plotter.set_notebook_page(lambda: render_page(storyboard))
        return plotter
    opengl.require_window()
    if plotter.off_screen:  # VTK fell back to rendering without a window, and show() would return at once
        raise InputError("the display did not accept a window; write a .png, .gif, .mp4 or .html file instead")

    def show_keyframe(position: float) -> None:
        nonlocal current_index
        if (index := min(max(round(position), 0), last_index)) != current_index:
            current_index, caption = index, storyboard.build_caption(storyboard.keyframes[index])
            plotter.draw_scenes(storyboard.build_scenes(storyboard.keyframes[index]), caption)
            plotter.title = f"retina-sim ({index + 1} of {last_index + 1})"
            assert plotter.render_window is not None
            plotter.render_window.SetWindowName(plotter.title)

    def move_slider(offset: int) -> None:
        show_keyframe(current_index + offset)
        slider.GetRepresentation().SetValue(current_index)
        plotter.render()

    start_time: float | None = None  # the monotonic time of keyframe 0 during playback; None while paused

    def toggle_playback() -> None:
        nonlocal start_time
        start_time = time.monotonic() - current_index * storyboard.keyframe_seconds if start_time is None else None

    def advance_playback(*_: object) -> None:
        if start_time is not None:
            due_index = int((time.monotonic() - start_time) / storyboard.keyframe_seconds) % (last_index + 1)
            if due_index != current_index:
                move_slider(due_index - current_index)

    plotter.enable_terrain_style(mouse_wheel_zooms=True)  # keeps the scene upright while it is rotated
    show_keyframe(0)
    if last_index:
        plotter.subplot(0, len(storyboard.views))
        ends = {"pointa": (0.08, 0.25), "pointb": (0.92, 0.25)}
        slider = plotter.add_slider_widget(
            show_keyframe, (0, last_index), value=0, color=GRAY, interaction_event="always", **ends
        )
        slider_style = slider.GetRepresentation()
        slider_style.ShowSliderLabelOff()
        slider_style.GetSliderProperty().SetColor(pv.Color(BLUE).float_rgb)
        slider_style.GetTubeProperty().SetColor(pv.Color(GRAY).float_rgb)
        slider_style.SetSliderLength(0.02)
        slider_style.SetSliderWidth(0.2)  # widths are fractions of the strip
        slider_style.SetTubeWidth(0.07)
        slider_style.SetEndCapLength(0)
        plotter.add_key_event("Left", lambda: move_slider(-1))
        plotter.add_key_event("Right", lambda: move_slider(1))
        plotter.add_key_event("space", toggle_playback)
        assert plotter.iren is not None
        plotter.iren.initialize()
        plotter.iren.add_observer("TimerEvent", advance_playback)
        plotter.iren.create_timer(TIMER_INTERVAL_MS)
        plotter.subplot(0, 0)
    return plotter


@copy_parameter_docs(window)
def export(
    path: str | Path,
    stimulus: Stimulus | None,
    response: Response | None = None,
    *,
    views: Views | None = None,
    trial: int | None = None,
    steps: tuple[int, int] | None = None,
    size: Size | None = None,
    slow_motion: SlowMotion = 1,
    signal: str | None = None,
) -> None:
    """Write the 3D views as an image, a video or a web page.

    Parameters
    ----------
    path
        Its suffix selects the format. For one step: .png, or the vector formats .pdf and .svg.
        For all steps: .gif, .mp4, or .html, one file that works offline.
    steps
        (first, last), both included and counted from 0. By default all. An image shows the first.
    size
        (width, height) in pixels, or in points (1/72 inch) for PDF and SVG. A page fits the browser's window instead.

    Examples
    --------
    >>> import retina_sim as rs
    >>> dots = rs.stimuli.random_dots_3d(size=8, trials=1, side=12)
    >>> rs.viz.export("dots.pdf", dots, rs.simulate(rs.circuits.voxel_scan(), dots))
    """
    validate_export_path(path, iterate_source_files(stimulus, response))
    write_storyboard(path, Storyboard(stimulus, response, views, trial, steps, slow_motion, signal), size)


def write_storyboard(path: str | Path, storyboard: SceneSource, size: Size | None) -> None:
    """Write `storyboard` in the format that the suffix of a validated `path` selects."""
    suffix = Path(path).suffix.lower()
    layout, keyframes, still = PanelLayout(len(storyboard.views), size), storyboard.keyframes, storyboard.still_keyframe
    if suffix == ".html":
        page = render_page(storyboard)
        with write_atomically(path) as temporary_path:
            temporary_path.write_text(page, encoding="utf-8")
        return
    if suffix not in OPENGL_SUFFIXES:
        save(draw_vector_figure(storyboard.build_scenes(still), storyboard.build_caption(still), layout), path)
        return
    with closing(ScenePlotter(layout, off_screen=True)) as plotter:
        if suffix == ".png":
            plotter.draw_scenes(storyboard.build_scenes(still), storyboard.build_caption(still))
            with write_buffered(path) as file:
                Image.fromarray(plotter.screenshot()).save(file, "png")
            return
        with open_video_writer(path) as write_frame, create_progress_bar("rendering", len(keyframes), "picture") as bar:
            for index, keyframe in enumerate(keyframes):
                plotter.draw_scenes(storyboard.build_scenes(keyframe), storyboard.build_caption(keyframe))
                plotter.render()
                write_frame(plotter.screenshot(), index * storyboard.keyframe_seconds)
                bar.update()


def write_orbit_video(path: str | Path, scenes: list[ViewScene], caption: Caption, size: Size | None) -> None:
    """Write a looping video in which each camera tilts away from the z axis, circles it, and returns."""
    layout, phases = PanelLayout(len(scenes), size), np.linspace(0, 1, ORBIT_FRAME_COUNT, endpoint=False)
    cameras = list(map(layout.create_camera, scenes))
    with (
        closing(ScenePlotter(layout, off_screen=True)) as plotter,
        open_video_writer(path) as write_frame,
        create_progress_bar("rendering", len(phases), "picture") as bar,
    ):
        plotter.draw_scenes(scenes, caption)
        for index, phase in enumerate(phases):
            tilt, azimuth = np.radians(ORBIT_MAX_TILT_DEG) * np.sin(np.pi * phase), np.pi * (1 + phase)
            back = np.array([np.sin(tilt) * np.cos(azimuth), np.sin(tilt) * np.sin(azimuth), np.cos(tilt)])
            back *= 1 + 0.15 * np.sin(tilt)  # the nearer edge of a tilted scene would leave the panel
            for renderer, (position, focus) in zip(plotter.renderers, cameras, strict=False):
                renderer.camera.position = focus + np.linalg.norm(position - focus) * back
                renderer.reset_camera_clipping_range()
            plotter.render()
            write_frame(plotter.screenshot(), index * VIDEO_FRAME_SECONDS)
            bar.update()


def validate_export_path(path: str | Path, inputs: Iterable[Path] = ()) -> Path:
    """Return `path`, or raise InputError if it cannot be written, needs unavailable OpenGL, or is one of `inputs`."""
    path = validate_output_path(path, EXPORT_SUFFIXES, inputs)
    if path.suffix.lower() in OPENGL_SUFFIXES:
        opengl.require_rendering()
    return path
