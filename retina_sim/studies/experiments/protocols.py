"""The stimuli that several experiments share. Contrasts are Weber's, and keep the light within 0 to 255."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from retina_sim import stimuli
from retina_sim.stimuli.stimulus import Stimulus

FRAME_RATE, UM_PER_PIXEL = 200, 10
BASELINE_MS = 50.0  # before anything changes


class Sweep(NamedTuple):
    """A bar that moves along its length through the field's center, or without a width a spot of that diameter."""

    width_um: float | None
    length_um: float
    speed_um_s: float
    background: float
    contrast: float | tuple[float, ...]
    #: The trial ends when the leading edge is this far past the center. By default the trailing edge is 250 µm past.
    stop_um: float | None = None

    def invert_contrast(self) -> Sweep:
        """Return the sweep with the gray levels of bar and background exchanged."""
        ratio = 1 + float(np.max(self.contrast))
        return self._replace(background=self.background * ratio, contrast=1 / ratio - 1)

    def render_trials(self, angles_deg: Sequence[float], field_um: float, trial_count: int) -> tuple[Stimulus, float]:
        """Return the trials in (angle, contrast, repeat) order, and the leading edge's first position in µm."""
        radians, speed = np.radians(angles_deg), self.speed_um_s
        start_um = field_um / 2 * (abs(np.cos(radians)) + abs(np.sin(radians))).max() + speed * BASELINE_MS / 1000
        stop_um = self.length_um + 250 if self.stop_um is None else self.stop_um
        half_steps = math.ceil(max(start_um + self.length_um / 2, stop_um - self.length_um / 2) / speed * FRAME_RATE)
        options: dict[str, Any] = {"angle": list(angles_deg), "speed": f"{speed} um/s", "steps": 2 * half_steps}
        options |= {"contrast": np.atleast_1d(self.contrast).tolist(), "background": self.background}
        options |= build_display(field_um, trial_count)
        if self.width_um is None:
            trials = stimuli.moving_spot(diameter=f"{self.length_um} um", **options)
        else:
            trials = stimuli.bar(width=f"{self.length_um} um", length=f"{self.width_um} um", **options)
        # A frame is shown from its own time on, so it is on average half a frame late.
        first_um = self.length_um / 2 - speed * (half_steps + 0.5) / FRAME_RATE
        return trials[:, : math.ceil((stop_um - first_um) / speed * FRAME_RATE)], first_um


def build_display(field_um: float, trial_count: int) -> dict[str, Any]:
    """Return a generator's keywords for a square field."""
    side = round(field_um / UM_PER_PIXEL)
    return {"side": side, "um_per_pixel": UM_PER_PIXEL, "frame_rate": FRAME_RATE, "trials": trial_count}


def build_gray(duration_ms: float, field_um: float, trial_count: int) -> Stimulus:
    return stimuli.flash(
        contrast=0, duration=f"{duration_ms} ms", onset=1, hold=1, **build_display(field_um, trial_count)
    )


WEI = Sweep(110, 385, 440, background=7.25, contrast=34)
KOREN = Sweep(220, 660, 440, background=2.35, contrast=107)
#: The paper calls its contrast high, within a range up to 1,000%.
HANSON = Sweep(None, 200, 1000, background=23, contrast=10, stop_um=250)
DIAMOND = Sweep(500, 2000, 1000, background=70, contrast=2.6, stop_um=450)
DIAMOND_CONTRASTS = (0.1, 0.2, 0.35, 0.6, 1.0, 1.5, 2.6)
TRENHOLM = Sweep(300, 300, 600, background=100, contrast=0.96, stop_um=250)
