"""The arbor view: one branching cell, colored by a signal, above the stimulus."""

import numpy as np
from matplotlib.colors import Normalize, to_hex
from matplotlib.ticker import MaxNLocator

from retina_sim.core.errors import InputError
from retina_sim.simulation.response import Response
from retina_sim.stimuli.stimulus import Stimulus
from retina_sim.viz.arbors import get_arbor_signal
from retina_sim.viz.scenes.arbor_meshes import add_scale_bar, build_cell_surface, to_points
from retina_sim.viz.scenes.scene import (
    CUBE_CORNERS,
    TOWARD,
    SceneLabel,
    SceneMesh,
    ViewScene,
    build_image_plane,
    build_outline,
    build_tiles,
)
from retina_sim.viz.style import GRAY, SIGNAL_COLORMAP

MARGIN = 1.15  # the view's width, relative to the arbor's
MIN_PIXEL_COUNT = 4  # of the stimulus, across the view
#: The gray levels of the stimulus's darkest and brightest light. Both are pale, so that the arbor's colors stand out.
STIMULUS_GRAYS = 192, 244
COLOR_BAR_STEP_COUNT = 64


class ArborView:
    """One trial of a traced cell. The color scale spans all trials, so that trials and keyframes are comparable."""

    def __init__(self, stimulus: Stimulus | None, response: Response, trial: int, signal: str) -> None:
        self.response, self.trial, self.signal = response, trial, get_arbor_signal(response, signal)
        cell, values = self.signal.cell, self.signal.values
        self.limits = MaxNLocator().nonsingular(np.nanmin(values), np.nanmax(values))
        self.norm = Normalize(*self.limits)
        points_um, radius_um = cell.morphology.skeleton.positions_um, cell.morphology.skeleton.soma_radius_um
        points_um = to_points(cell.soma_um + cell.compute_offsets(points_um), points_um[:, 2])
        low, high = points_um.min(0) - radius_um, points_um.max(0) + radius_um
        self.center = np.append((low + high)[:2] / 2, low[2])
        self.width_um = max(MARGIN * (high - low)[:2].max(), MIN_PIXEL_COUNT * response.um_per_pixel)
        self.frames = None if stimulus is None else self._crop_frames(stimulus)
        self.surface, self.face_compartments = build_cell_surface(cell, self.width_um)

    def find_peak_time(self) -> float:
        """Return the time at which the signal is largest in any compartment."""
        return float(self.signal.times[np.nanmax(self.signal.values[self.trial], 0).argmax()])

    def build_scene(self, time: float) -> ViewScene:
        """Return the signal at `time` in seconds, above the frame that is presented then."""
        size = np.array([self.width_um, self.width_um, 0])
        title = f"{self.signal.cell.title}, {1000 * time:.0f} ms"
        scene = ViewScene(title, (0, 0, 1), self.center + CUBE_CORNERS * size)
        if self.frames is not None:
            self._add_stimulus(scene, *self.frames, time)
        values = self.signal.get_values(self.trial, time)
        colors = SIGNAL_COLORMAP(self.norm(values), bytes=True)[self.face_compartments, :3]
        scene.meshes.append(SceneMesh(self.surface.copy(deep=False), colors, is_shaded=False))
        if np.isnan(values).any():
            scene.legend["outside the signal's region"] = GRAY
        add_scale_bar(scene, self.center - size / 2, self.width_um)
        self._add_color_bar(scene)
        return scene

    def _crop_frames(self, stimulus: Stimulus) -> tuple[np.ndarray, np.ndarray] | None:
        """Return the light (frame, y, x) of the pixels in view and their center, or None if there are none."""
        shape, um_per_pixel = self.response.frame_shape[-2:], self.response.um_per_pixel
        if (actual := (stimulus.frame_shape[-2:], stimulus.um_per_pixel)) != (shape, um_per_pixel):
            raise InputError(
                f"response does not match stimulus: (frame shape, um_per_pixel) is {shape, um_per_pixel}, "
                f"expected {actual}"
            )
        middle = np.divide(shape, 2) + np.array([-self.center[1], self.center[0]]) / um_per_pixel  # (row, column)
        bounds = (middle + np.array([[-0.5], [0.5]]) * self.width_um / um_per_pixel).round().clip(0, shape).astype(int)
        frames = stimulus.frames[self.trial][..., slice(*bounds[:, 0]), slice(*bounds[:, 1])]
        if not frames.size:
            return None
        down, right = (bounds.mean(0) - np.divide(shape, 2)) * um_per_pixel
        return frames.reshape(len(frames), -1, *frames.shape[-2:]).mean(1), np.array([right, -down, self.center[2]])

    def _add_stimulus(self, scene: ViewScene, frames: np.ndarray, center: np.ndarray, time: float) -> None:
        frame = frames[max(0, int(self.response.onsets.searchsorted(time + 1e-9)) - 1)]
        levels = np.unique([frames.min(), frames.max()])
        grays = STIMULUS_GRAYS[: len(levels)]
        size = np.array([*frame.shape[::-1], 0]) * self.response.um_per_pixel
        image = np.interp(frame, levels, grays).round().astype(np.uint8)
        scene.meshes += [build_image_plane(image, center, size[0]), build_outline(center, size)]
        scene.extent = np.vstack([scene.extent, center + CUBE_CORNERS * size])
        scene.legend |= {
            f"light {level:.0f}": to_hex((gray / 255,) * 3) for level, gray in zip(levels, grays, strict=True)
        }

    def _add_color_bar(self, scene: ViewScene) -> None:
        def compute_points(x: float, fractions: np.ndarray | float) -> np.ndarray:
            return self.center + self.width_um * to_points(x + 0.7j * (fractions - 0.5), 0.0)

        fractions = (np.arange(COLOR_BAR_STEP_COUNT) + 0.5) / COLOR_BAR_STEP_COUNT
        size = self.width_um * np.array([0.04, 0.7 / COLOR_BAR_STEP_COUNT, 0])
        colors = SIGNAL_COLORMAP(fractions, bytes=True)[:, :3]
        scene.meshes.append(build_tiles(compute_points(0.57, fractions), size, colors, TOWARD))
        *names, unit = self.signal.label.replace(" (", ": (").split(": ")
        for row, text in enumerate([unit, *reversed(names)]):
            scene.labels.append(SceneLabel(compute_points(0.545, 1.08 + 0.085 * row), text, 0))
        for tick in MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(*self.limits):
            if 0 <= (fraction := float(self.norm(tick))) <= 1:
                scene.labels.append(SceneLabel(compute_points(0.6, fraction), f"{tick:zg}".replace("-", "−"), 0))
