"""Single features that cross the frame: bars, spots, edges and the jumping bar of apparent motion."""

import math
from functools import partial
from typing import Unpack

import numpy as np

from retina_sim.core.docstrings import copy_parameter_docs
from retina_sim.core.errors import InputError
from retina_sim.stimuli.generators.arguments import wrap_generator
from retina_sim.stimuli.generators.conditions import build_pattern_stimulus, resolve_background
from retina_sim.stimuli.generators.coverage import compute_disk_coverage, compute_rectangle_coverage
from retina_sim.stimuli.generators.quantities import (
    Angles,
    Background,
    Delay,
    Durations,
    Length,
    Speeds,
    WeberContrasts,
    Widths,
    to_list,
)
from retina_sim.stimuli.generators.screen import Display, Screen, compute_max_frequency
from retina_sim.stimuli.generators.trials import Pattern, PatternTrial, get_steps_per_second
from retina_sim.stimuli.stimulus import Stimulus

LEAD_TIME_S, TRAIL_TIME_S = 0.1, 0.3  # with units, the time out of view before and after a crossing
#: The separable approximation of a bar's coverage is exact along the axes, and has the area of an oblique bar of this
#: many pixels to about 2%. Smaller oblique bars take the exact coverage, which is slower.
MIN_SEPARABLE_SIZE = 4
AXIS_TOLERANCE = 1e-3  # radians within which a heading counts as parallel to an axis


@wrap_generator
def bar(
    *,
    angle: Angles = 0.0,
    speed: Speeds = 1.0,
    contrast: WeberContrasts = 1.0,
    width: Widths = 4.0,
    length: Length | None = None,
    background: Background | None = None,
    **display: Unpack[Display],
) -> Stimulus:
    """Generate a bar that crosses the frame.

    With units and no `duration`, it comes into view after 0.1 s, and the trial ends 0.3 s after the slowest bar has
    left. Otherwise it passes the center halfway through the trial. Its true motion is zero while it is out of view.

    Parameters
    ----------
    angle
        The direction of motion, counterclockwise from right.
    speed
        The speed of motion.
    contrast
        With units or a `background`, Weber's contrast: 1 is twice the background, and -1 is black. Otherwise the bar is
        light on dark, or dark on light if this is negative.
    width
        Its size along the motion.
    length
        Its size across the motion. By default it spans the frame.
    background
        The background light, as 0 to 1 or as a gray level. With units, the default is mid-gray.

    Examples
    --------
    >>> bars = rs.stimuli.bar(angle=range(0, 360, 45), speed="1 mm/s", width="600 um", length="300 um", trials=10)
    >>> bars.trials, bars.frame_rate
    (80, 100.0)
    """
    max_hz = compute_max_frequency(display, speed, width, 2)
    screen = Screen.from_display(display, speed, width, length, max_frequency_hz=max_hz)
    length_px, level = screen.to_screen_units(length), resolve_background(background, screen.has_units)
    varied = {"angle": angle, "speed": speed, "contrast": contrast, "width": width}
    build_pattern, compute_steps = partial(_build_bar, length_px), partial(_compute_crossing_steps, length_px)
    return build_pattern_stimulus(build_pattern, varied, ("bar", length_px), screen, display, compute_steps, level)


@copy_parameter_docs(bar)
@wrap_generator
def moving_spot(
    *,
    angle: Angles = 0.0,
    speed: Speeds = 1.0,
    contrast: WeberContrasts = 1.0,
    diameter: Widths = 8.0,
    background: Background | None = None,
    **display: Unpack[Display],
) -> Stimulus:
    """Generate a disk that crosses the frame through its center. It is timed like a square `bar` of the same size.

    Parameters
    ----------
    diameter
        The disk's diameter.

    Examples
    --------
    >>> spots = rs.stimuli.moving_spot(angle=[0, 180], speed="1 mm/s", diameter="200 um")
    >>> spots.coords["crossing"].tolist()  # when its center passes the frame's center, in seconds
    [0.52, 0.52]
    """
    max_hz = compute_max_frequency(display, speed, diameter, 2)
    screen = Screen.from_display(display, speed, diameter, max_frequency_hz=max_hz)
    varied = {"angle": angle, "speed": speed, "contrast": contrast, "diameter": diameter}
    level, compute_steps = resolve_background(background, screen.has_units), partial(_compute_crossing_steps, None)
    return build_pattern_stimulus(_build_spot, varied, ("moving_spot",), screen, display, compute_steps, level)


@copy_parameter_docs(bar)
@wrap_generator
def edge(
    *,
    angle: Angles = 0.0,
    speed: Speeds = 1.0,
    contrast: WeberContrasts = 1.0,
    background: Background | None = None,
    **display: Unpack[Display],
) -> Stimulus:
    """Generate an edge that crosses the frame, leaving light (ON) or dark (OFF) behind it. It is timed like a `bar`.

    Parameters
    ----------
    contrast
        Positive for an ON edge, and negative for an OFF edge. With units or a `background` it is Weber's contrast.
    """
    screen = Screen.from_display(display, speed)
    varied = {"angle": angle, "speed": speed, "contrast": contrast}
    level, compute_steps = resolve_background(background, screen.has_units), partial(_compute_crossing_steps, None)
    return build_pattern_stimulus(_build_edge, varied, ("edge",), screen, display, compute_steps, level)


@copy_parameter_docs(bar)
@wrap_generator
def apparent_motion(
    *,
    angle: Angles = 0.0,
    speed: Speeds = 1.0,
    contrast: WeberContrasts = 1.0,
    interval: Durations = 2,
    gap: Delay = 0,
    width: Widths = 4.0,
    length: Length | None = None,
    background: Background | None = None,
    **display: Unpack[Display],
) -> Stimulus:
    """Generate a bar that moves in discrete jumps. Its true motion is its mean velocity.

    Parameters
    ----------
    speed
        Its mean speed. Each jump is speed × interval long.
    interval
        The time from one jump to the next.
    gap
        The time for which it is hidden before each jump.
    """
    screen = Screen.from_display(display, speed, interval, gap, width, length)
    length_px, gap_frames = screen.to_screen_units(length), screen.to_screen_units(gap)
    level = resolve_background(background, screen.has_units)
    for frames in map(screen.to_screen_units, to_list(interval)):
        if frames <= gap_frames:
            raise InputError(f"a gap of {gap_frames} frames would hide the bar for all of an interval of {frames}")
        if screen.step_count and frames > screen.step_count:
            raise InputError(f"an interval of {frames} frames leaves no jump in {screen.step_count} steps")
    varied = {"angle": angle, "speed": speed, "contrast": contrast, "interval": interval, "width": width}
    build_pattern = partial(_build_jumping_bar, length_px, gap_frames)
    fixed, compute_steps = ("apparent_motion", gap_frames, length_px), partial(_compute_crossing_steps, length_px)
    return build_pattern_stimulus(build_pattern, varied, fixed, screen, display, compute_steps, level)


def _build_bar(length: float | None, trial: PatternTrial, times: np.ndarray | None = None) -> Pattern:
    """Build a bar's pattern. `times` gives the time at which each frame samples its trajectory."""
    along, across, max_offset = _compute_bar_geometry(length, trial)
    times = np.arange(trial.step_count + 1) if times is None else times
    positions, speeds, crossing = _compute_trajectory(trial, max_offset, times)

    def render_separable(times: np.ndarray) -> np.ndarray:
        if trial.screen.has_units and (np.abs(positions[times]) >= max_offset).all():  # the bar is out of view
            return np.full(times.shape, -1.0)
        return _compute_stripe_coverage(along - positions[times], trial.values["width"]) * across - 1

    def render_exact(times: np.ndarray) -> np.ndarray:
        offset, (width, height) = along - positions[times], size
        coverage = compute_rectangle_coverage(offset, trial.project_pixels(90), width, height, trial.compute_heading())
        return 2 * coverage * (np.abs(positions[times]) < max_offset) - 1

    size = trial.values["width"], length or math.inf
    is_separable = min(size) >= MIN_SEPARABLE_SIZE or np.abs(trial.compute_heading()).min() < AXIS_TOLERANCE
    return Pattern(render_separable if is_separable else render_exact, speeds, crossing)


def _build_spot(trial: PatternTrial) -> Pattern:
    max_offset = _compute_bar_geometry(None, trial)[2]
    positions, speeds, crossing = _compute_trajectory(trial, max_offset, np.arange(trial.step_count + 1))
    (dx, dy), radius = trial.compute_heading(), trial.values["diameter"] / 2

    def render_frames(times: np.ndarray) -> np.ndarray:
        offsets, coverage = positions[times.ravel()], np.zeros((times.size, *trial.shape))
        for index in np.flatnonzero(np.abs(offsets) < max_offset):
            coverage[index] = compute_disk_coverage(trial.shape, dx * offsets[index], dy * offsets[index], radius)
        return 2 * coverage - 1

    return Pattern(render_frames, speeds, crossing)


def _build_edge(trial: PatternTrial) -> Pattern:
    along = trial.project_pixels()
    positions, speeds, crossing = _compute_trajectory(trial, along.max() + 0.5, np.arange(trial.step_count + 1))
    return Pattern(lambda times: np.clip(2 * (positions[times] - along), -1, 1), speeds, crossing)


def _build_jumping_bar(length: float | None, gap: int, trial: PatternTrial) -> Pattern:
    interval = trial.values["interval"]
    pattern = _build_bar(length, trial, np.arange(trial.step_count + 1) // interval * interval)
    return pattern._replace(render=lambda times: np.where(times % interval < interval - gap, pattern.render(times), -1))


def _compute_bar_geometry(length: float | None, trial: PatternTrial) -> tuple[np.ndarray, np.ndarray, float]:
    """Return each pixel's position along the motion, twice its coverage across it, and `max_offset`.

    The bar is in view while its distance from the center is below `max_offset`. A spot counts as the square around it.
    """
    width = trial.values.get("width", trial.values.get("diameter", 0))
    length = trial.values.get("diameter", length)
    along, across = trial.project_pixels(), 2 * _compute_stripe_coverage(trial.project_pixels(90), length or math.inf)
    return along, across, along.max(where=across > 0, initial=0) + (width + 1) / 2


def _compute_crossing_steps(length: float | None, trial: PatternTrial) -> float:
    """Return the steps that a feature needs to cross the frame, including the lead and trail times."""
    if not (speed := trial.values["speed"]):
        return get_steps_per_second(trial)
    crossing = 2 * _compute_bar_geometry(length, trial)[2] / speed + trial.values.get("interval", 0)
    return crossing + (LEAD_TIME_S + TRAIL_TIME_S) * trial.screen.frame_rate


def _compute_trajectory(
    trial: PatternTrial, max_offset: float, times: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return a feature's offset from the center per frame, its true speed per step, and the frame of its crossing.

    The speed is zero if the offset reaches `max_offset` in either frame of the step.
    """
    screen, speed = trial.screen, trial.values["speed"]
    is_centered = screen.step_count or not speed
    crossing = times[-1] / 2 if is_centered else LEAD_TIME_S * screen.frame_rate + max_offset / speed
    # Jitter the start, or every bar with an integer speed would have the same subpixel phase.
    positions = speed * (times - crossing) + (0 if screen.has_units else trial.random.uniform(-0.5, 0.5))
    is_visible = np.abs(positions) < max_offset
    return positions, speed * (is_visible[:-1] & is_visible[1:]), crossing


def _compute_stripe_coverage(offset: np.ndarray, width: float) -> np.ndarray:
    """Return the fraction of a pixel within a stripe whose center is `offset` pixels away."""
    return np.clip((width + 1) / 2 - np.abs(offset), 0, min(width, 1))
