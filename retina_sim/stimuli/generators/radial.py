"""Concentric gratings that expand or collapse."""

import math
from functools import partial
from typing import Unpack

import numpy as np

from retina_sim.core.errors import InputError
from retina_sim.stimuli.generators.arguments import wrap_generator
from retina_sim.stimuli.generators.conditions import build_pattern_stimulus
from retina_sim.stimuli.generators.coverage import compute_annulus_coverage
from retina_sim.stimuli.generators.gratings import Phase, Profile, compute_square_wave
from retina_sim.stimuli.generators.quantities import Contrasts, Delay, Frequencies, InnerDiameter, Length, Wavelengths
from retina_sim.stimuli.generators.screen import Display, Screen, get_max_magnitude
from retina_sim.stimuli.generators.trials import Pattern, PatternTrial
from retina_sim.stimuli.stimulus import Stimulus


@wrap_generator
def rings(
    *,
    wavelength: Wavelengths = 8.0,
    frequency: Frequencies = 0.125,
    contrast: Contrasts = 1.0,
    expanding: bool = True,
    profile: Profile = "sine",
    phase: Phase = 0.0,
    diameter: Length | None = None,
    inner_diameter: InnerDiameter = 0.0,
    onset: Delay = 0,
    **display: Unpack[Display],
) -> Stimulus:
    """Generate concentric rings about the frame's center, on mid-gray. Their true motion, the mean velocity, is zero.

    With units, by default they are shown for 1 s or two periods, whichever is longer.

    Parameters
    ----------
    wavelength
        The spatial period along a radius.
    frequency
        The temporal frequency. The rings move at wavelength × frequency.
    contrast
        Michelson's contrast about mid-gray: 1 runs from black to white.
    expanding
        False makes them collapse.
    profile
        Whether the rings are sinusoidal or sharp.
    phase
        The sine's phase at the center, at the onset.
    diameter
        The diameter of the disk in which they are shown. By default they fill the frame.
    inner_diameter
        The diameter of a mid-gray disk over their center.
    onset
        The time at which they appear.

    Examples
    --------
    >>> expanding = rs.stimuli.rings(wavelength="450 um", frequency="2 Hz", inner_diameter="50 um")
    >>> np.unique(expanding.frames[0, :, 32, 32]).tolist()  # within the gray disk
    [128]
    """
    arguments = wavelength, frequency, diameter, inner_diameter, onset
    screen = Screen.from_display(display, *arguments, max_frequency_hz=get_max_magnitude(frequency))
    outer_px, inner_px, onset_frame = map(screen.to_screen_units, (diameter, inner_diameter, onset))
    if outer_px and inner_px >= outer_px:
        raise InputError(f"inner_diameter={inner_diameter!r} must be less than diameter={diameter!r}")
    coverage = compute_annulus_coverage(screen.shape, 0, 0, inner_px / 2, (outer_px or 2 * sum(screen.shape)) / 2)

    def compute_steps(trial: PatternTrial) -> float:
        return onset_frame + max(screen.frame_rate, 2 / (trial.values["frequency"] or math.inf))

    build_pattern = partial(_build_rings, 1 if expanding else -1, profile, phase / 360, coverage, onset_frame)
    varied = {"wavelength": wavelength, "frequency": frequency, "contrast": contrast}
    return build_pattern_stimulus(build_pattern, varied, ("rings",), screen, display, compute_steps)


def _build_rings(
    sign: int, profile: Profile, phase: float, coverage: np.ndarray, onset_frame: int, trial: PatternTrial
) -> Pattern:
    wavelength, frequency = trial.values["wavelength"], trial.values["frequency"]
    trial.screen.check_aliasing("the rings' motion", frequency)
    phases = np.hypot(trial.project_pixels(), trial.project_pixels(90)) / wavelength + phase

    def render_frames(times: np.ndarray) -> np.ndarray:
        cycles = phases - sign * frequency * (times - onset_frame)
        wave = np.sin(math.tau * cycles) if profile == "sine" else compute_square_wave(cycles, wavelength)
        return wave * coverage * (times >= onset_frame)

    return Pattern(render_frames)
