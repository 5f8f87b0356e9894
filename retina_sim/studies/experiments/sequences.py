"""Trials in which a uniform field precedes or follows a stimulus."""

from collections.abc import Sequence

from retina_sim import stimuli
from retina_sim.stimuli.stimulus import Stimulus
from retina_sim.studies.experiments.protocols import FRAME_RATE, UM_PER_PIXEL, Sweep, build_display

FLICKER_LEAD_MS = 1000
CHECK_RATIO = 10_000 / 1_800  # the brighter checks' light over the background's


def pad_trials(stimulus: Stimulus, background: float, before_ms: float, after_ms: float = 0) -> Stimulus:
    """Return a square `stimulus`, with its coordinates, between two uniform fields of the gray level `background`."""

    def build_field(duration_ms: float) -> list[Stimulus]:
        if not duration_ms:
            return []
        display = build_display(stimulus.frame_shape[-1] * UM_PER_PIXEL, stimulus.trials)
        step_count = round(duration_ms / 1000 * FRAME_RATE) - 1
        return [stimuli.flash(contrast=0, background=background, steps=step_count, **display)]

    joined = stimuli.join([*build_field(before_ms), stimulus, *build_field(after_ms)], along="time")
    return Stimulus(joined.source, coords=stimulus.coords, units=stimulus.units, um_per_pixel=UM_PER_PIXEL)


class FlickeringSweep(Sweep):
    """A sweep in front of 55 µm checks that are redrawn at 15 Hz, and start `FLICKER_LEAD_MS` earlier."""

    def render_trials(self, angles_deg: Sequence[float], field_um: float, trial_count: int) -> tuple[Stimulus, float]:
        bars, first_um = super().render_trials(angles_deg, field_um, trial_count)
        bars = pad_trials(bars, self.background, FLICKER_LEAD_MS)
        noisy = stimuli.add_flickering_background(bars, "55 um", "15 Hz", CHECK_RATIO * self.background)
        return noisy, first_um - self.speed_um_s * FLICKER_LEAD_MS / 1000
