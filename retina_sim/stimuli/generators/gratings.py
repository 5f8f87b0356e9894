"""Patterns that fill the frame: gratings, plaids and reverse-phi."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Literal, Unpack

import numpy as np

from retina_sim.core.docstrings import copy_parameter_docs
from retina_sim.core.errors import InputError
from retina_sim.core.parameters import OneOrMore, Range
from retina_sim.directions import to_array_offset
from retina_sim.stimuli.generators.arguments import wrap_generator
from retina_sim.stimuli.generators.conditions import build_pattern_stimulus
from retina_sim.stimuli.generators.quantities import Angles, Contrasts, Frequencies, Speeds, Values, Wavelengths
from retina_sim.stimuli.generators.screen import Display, Screen, compute_max_frequency, get_max_magnitude
from retina_sim.stimuli.generators.trials import Pattern, PatternRenderer, PatternTrial, get_steps_per_second
from retina_sim.stimuli.stimulus import Stimulus

Profile = Literal["sine", "square"]
ReversePhiPattern = Literal["checks", "sine", "square"]
Phase = Annotated[float, Range(-360, 360, "deg")]
Separations = Annotated[Values, OneOrMore(Range(0, 179, "deg"))]


@wrap_generator
def grating(
    *,
    angle: Angles = 0.0,
    speed: Speeds | None = None,
    frequency: Frequencies | None = None,
    contrast: Contrasts = 1.0,
    wavelength: Wavelengths = 8.0,
    profile: Profile = "sine",
    phase: Phase | None = None,
    **display: Unpack[Display],
) -> Stimulus:
    """Generate a drifting grating. With units, a trial by default lasts 1 s or two periods, whichever is longer.

    Parameters
    ----------
    angle
        The direction of motion, counterclockwise from right.
    speed
        The drift speed. The default is 1 pixel a frame.
    frequency
        Its temporal frequency, in place of `speed`.
    contrast
        Michelson's contrast about mid-gray: 1 runs from black to white.
    wavelength
        The spatial period: the width of a light and a dark stripe together.
    profile
        Whether the stripes are sinusoidal or sharp.
    phase
        The sine's phase at the center of the first frame. By default each trial has a random one.

    Examples
    --------
    >>> gratings = rs.stimuli.grating(angle=[0, 90], wavelength="400 um", frequency=["1 Hz", "2 Hz"])
    >>> gratings.coords["angle"].tolist(), gratings.coords["frequency"].tolist()
    ([0.0, 0.0, 90.0, 90.0], [1.0, 2.0, 1.0, 2.0])
    """
    build_pattern = partial(_build_grating, profile, None if phase is None else phase / 360)
    others = {"contrast": contrast, "wavelength": wavelength}
    return _build_drifting_stimulus(build_pattern, angle, speed, frequency, others, ("grating", profile), display)


@copy_parameter_docs(grating)
@wrap_generator
def plaid(
    *,
    angle: Angles = 0.0,
    speed: Speeds | None = None,
    frequency: Frequencies | None = None,
    contrast: Contrasts = 1.0,
    wavelength: Wavelengths = 8.0,
    separation: Separations = 120.0,
    profile: Profile = "sine",
    **display: Unpack[Display],
) -> Stimulus:
    """Generate the mean of two gratings that drift in different directions.

    Parameters
    ----------
    angle
        The whole pattern's direction of motion, counterclockwise from right.
    speed
        The whole pattern's speed. Each grating moves at speed × cos(separation / 2).
    frequency
        Each grating's temporal frequency, in place of `speed`.
    separation
        The angle between the two gratings' directions.
    """
    others = {"contrast": contrast, "wavelength": wavelength, "separation": separation}
    build_pattern = partial(_build_plaid, profile)
    return _build_drifting_stimulus(build_pattern, angle, speed, frequency, others, ("plaid", profile), display)


@copy_parameter_docs(grating)
@wrap_generator
def reverse_phi(
    *,
    angle: Angles = 0.0,
    speed: Speeds | None = None,
    frequency: Frequencies | None = None,
    contrast: Contrasts = 1.0,
    wavelength: Wavelengths = 8.0,
    pattern: ReversePhiPattern = "checks",
    reverse: bool = True,
    **display: Unpack[Display],
) -> Stimulus:
    """Generate a pattern whose contrast reverses at each step, so that it appears to move against its true motion.

    Parameters
    ----------
    pattern
        Stripes, or random "checks" that are half a `wavelength` wide, to the nearest pixel.
    reverse
        False gives the control: the same patterns, moving without the reversal.
    """
    build_pattern = partial(_build_reverse_phi, pattern, reverse)
    others = {"contrast": contrast, "wavelength": wavelength}
    return _build_drifting_stimulus(build_pattern, angle, speed, frequency, others, ("reverse_phi", pattern), display)


def _build_drifting_stimulus(
    build_pattern: Callable[[PatternTrial], Pattern],
    angle: Values,
    speed: Values | None,
    frequency: Values | None,
    others: Mapping[str, Values],
    fixed: tuple[object, ...],
    display: Display,
) -> Stimulus:
    if speed is not None and frequency is not None:
        raise InputError(f"pass either speed or frequency, not both ({speed=}, {frequency=})")
    rate = {"speed": 1.0 if speed is None else speed} if frequency is None else {"frequency": frequency}
    wavelength, varied = others["wavelength"], {"angle": angle, **rate, **others}
    max_hz = get_max_magnitude(frequency) or compute_max_frequency(display, rate.get("speed", 0), wavelength, 1)
    screen = Screen.from_display(display, speed, frequency, wavelength, max_frequency_hz=max_hz)
    stimulus = build_pattern_stimulus(build_pattern, varied, fixed, screen, display, _compute_default_steps)
    return stimulus.replace_parameters(stimulus.parameters | rate)


def _compute_speed(trial: PatternTrial) -> float:
    values = trial.values
    return values["speed"] if "speed" in values else values["frequency"] * _compute_pixels_per_period(trial)


def _compute_pixels_per_period(trial: PatternTrial) -> float:
    """Return the distance in pixels that the pattern moves in one temporal period."""
    return trial.values["wavelength"] / math.cos(math.radians(trial.values.get("separation", 0) / 2))


def _compute_default_steps(trial: PatternTrial) -> float:
    return max(get_steps_per_second(trial), 2 * _compute_pixels_per_period(trial) / (_compute_speed(trial) or math.inf))


def _build_grating(profile: Profile, phase: float | None, trial: PatternTrial) -> Pattern:
    return Pattern(_create_wave_renderer(trial, profile, phase=phase), _compute_speed(trial))


def _build_plaid(profile: Profile, trial: PatternTrial) -> Pattern:
    half_angle = trial.values["separation"] / 2
    render_left, render_right = (_create_wave_renderer(trial, profile, offset) for offset in (half_angle, -half_angle))
    return Pattern(lambda times: (render_left(times) + render_right(times)) / 2, _compute_speed(trial))


def _build_reverse_phi(pattern: ReversePhiPattern, reverse: bool, trial: PatternTrial) -> Pattern:
    if pattern == "checks":
        render_frames = _create_checkerboard_renderer(trial, round(trial.values["wavelength"] / 2))
    else:
        render_frames = _create_wave_renderer(trial, pattern)
    sign = -1.0 if reverse else 1.0
    return Pattern(lambda times: render_frames(times) * sign**times, _compute_speed(trial))


def _create_wave_renderer(
    trial: PatternTrial, profile: Profile, angle_offset: float = 0, phase: float | None = None
) -> PatternRenderer:
    """Return a renderer of a grating whose normal is `angle_offset` degrees from the trial's direction of motion."""
    wavelength = trial.values["wavelength"]
    phase = trial.random.random() if phase is None else phase
    phases = trial.project_pixels(angle_offset) / wavelength + phase
    frequency = _compute_speed(trial) * math.cos(math.radians(angle_offset)) / wavelength
    trial.screen.check_aliasing("the grating", frequency)
    if profile == "sine":
        # The angle-difference identity needs one sine per pixel and one per frame, not one for each pair.
        sine, cosine, rate = np.sin(math.tau * phases), np.cos(math.tau * phases), math.tau * frequency
        return lambda times: sine * np.cos(rate * times) - cosine * np.sin(rate * times)
    return lambda times: compute_square_wave(phases - frequency * times, wavelength)


def compute_square_wave(cycles: np.ndarray, wavelength: float) -> np.ndarray:
    """Return the sign of sin(2π · cycles), antialiased for a period of `wavelength` pixels."""
    cycles = cycles - 0.25
    edge_distance = (0.25 - np.abs(cycles - np.rint(cycles))) * wavelength  # pixels into the light stripe
    return np.clip(2 * edge_distance, -1, 1)


def _create_checkerboard_renderer(trial: PatternTrial, width: int) -> PatternRenderer:
    """Return a renderer of random light and dark squares on a torus twice the frame's size, averaged per pixel."""
    counts = [2 * -(-length // width) + 2 for length in trial.shape]
    checks = trial.random.integers(0, 2, counts, np.int8) * np.int8(2) - np.int8(1)
    velocity = _compute_speed(trial) * to_array_offset(trial.compute_heading())
    origin = trial.random.integers(0, width, 2)

    def render_frames(times: np.ndarray) -> np.ndarray:
        offsets, (row_fraction, column_fraction) = np.divmod(np.multiply.outer(-velocity, times), 1)
        top, left = offsets.astype(int)
        rows = (top + origin[0] + np.arange(trial.shape[0] + 1)[:, np.newaxis]) // width % counts[0]
        columns = (left + origin[1] + np.arange(trial.shape[1] + 1)) // width % counts[1]
        view = checks[rows, columns]
        blend = view[:, :-1] + row_fraction * np.diff(view, axis=1)
        return blend[..., :-1] + column_fraction * np.diff(blend, axis=2)

    return render_frames
