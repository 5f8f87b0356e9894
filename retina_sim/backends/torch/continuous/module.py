"""A continuous circuit as a torch module."""

import math
from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from retina_sim.backends.job import adapt_stimulus
from retina_sim.backends.timeline import LightSchedule, build_timeline
from retina_sim.backends.torch.base_module import BaseCircuitModule, FramesLike
from retina_sim.backends.torch.continuous.series import SeriesRun, build_differentiable_system
from retina_sim.backends.torch.continuous.values import FreeParameters
from retina_sim.circuits.circuit import Circuit
from retina_sim.circuits.geometry import SheetShape
from retina_sim.core.errors import InputError
from retina_sim.core.motion_timing import extend_onsets
from retina_sim.core.signatures import validate_arguments
from retina_sim.network.network import build_network
from retina_sim.stimuli.stimulus import FRAME_RATE, UM_PER_PIXEL, FrameRate, PixelSize, Stimulus
from retina_sim.stimuli.validation import compute_median_rate


class ContinuousModule(BaseCircuitModule):
    """The expected counts and activity of the rate engine's formula, with their gradients.

    Parameters
    ----------
    output
        A sheet whose activity it returns instead of the counts.
    free
        The names among `circuits.parameters` that training may change, with * as a wildcard.
    frame_rate, um_per_pixel
        The frame rate in Hz and the pixel size in µm, for frames that are not a `Stimulus`.

    Its one torch parameter, `change`, starts at zero. `values()` gives the circuit's parameters in their units.
    """

    @validate_arguments
    def __init__(
        self,
        circuit: Circuit,
        *,
        output: str | None = None,
        free: str | Iterable[str] = "*",
        frame_rate: FrameRate = FRAME_RATE,
        um_per_pixel: PixelSize = UM_PER_PIXEL,
    ) -> None:
        super().__init__(circuit, output)
        self.free, self.frame_rate, self.um_per_pixel = FreeParameters(circuit, free), frame_rate, um_per_pixel
        self.change = nn.Parameter(torch.zeros(len(self.free.names)))

    def values(self) -> dict[str, Tensor]:
        """Return the current value of each of `circuits.parameters`, in its unit and within its bounds."""
        return self.free.compute_values(self.change)

    def to_circuit(self) -> Circuit:
        """Return an ordinary circuit with the current parameter values."""
        return self.free.to_circuit(self.change)

    def cells(self, frames: FramesLike, names: list[str]) -> dict[str, Tensor]:
        """Return each step's expected spike count, or its mean release, for each sheet in `names`."""
        light, circuit = self.to_light_tensor(frames), self.circuit
        times, scale = np.arange(light.shape[1]) / self.frame_rate, self.um_per_pixel
        if isinstance(frames, Stimulus):
            times, scale = adapt_stimulus(circuit, frames).times, frames.um_per_pixel
        frame_rate = compute_median_rate(times)
        if circuit.delay_frame_rate not in (None, frame_rate):  # delays are trainable, so they are not rescaled
            raise InputError(
                f"the delays of circuit {circuit.name!r} are set for {circuit.delay_frame_rate:g} Hz, but "
                f"frame_rate={frame_rate:g} Hz; give free_running delay_ms={1000 / frame_rate:.3g}"
            )
        horizon_s = (circuit.latency_ms + circuit.time_step_ms) / 1000
        onsets = extend_onsets(times, 1 + math.ceil(horizon_s / (times[-1] - times[-2])))
        timeline = build_timeline(circuit, onsets, len(times), len(times) - 1, times[0])
        system = build_differentiable_system(
            build_network(circuit, SheetShape(*light.shape[2:]), scale), self.free.names
        )
        image_indices = torch.tensor(timeline.light.image_indices, device=light.device)
        outputs = SeriesRun(
            system, self.values(), _compute_images(light, timeline.light), image_indices
        ).compute_outputs(names)
        segments, activity = timeline.segments, {}
        is_counted = segments.interval_indices >= 0
        steps, bins, fractions = (
            x[is_counted] for x in (segments.step_indices, segments.interval_indices, segments.fractions)
        )
        for name in names:
            weights = fractions if system.sheets[name].is_spiking else fractions / timeline.bin_widths[bins]
            shape = system.network.shapes[name]
            somas = outputs[name][:, : shape.depth]
            sums = _sum_terms(somas.permute(5, 4, 0, 1, 2, 3), steps, weights, bins, len(times) - 1)
            activity[name] = sums.expand(-1, -1, *shape)
        return activity


def _compute_images(frames: Tensor, light: LightSchedule) -> Tensor:
    image_count = len(light.term_starts) - 1
    images = np.arange(image_count).repeat(np.diff(light.term_starts))
    return _sum_terms(frames, light.frame_indices, light.weights, images, image_count)


def _sum_terms(values: Tensor, sources: np.ndarray, weights: np.ndarray, targets: np.ndarray, count: int) -> Tensor:
    """Multiply the second axis of `values` by the sparse matrix with `weights` at (`targets`, `sources`)."""
    terms = values[:, sources] * values.new_tensor(weights).view(-1, 1, 1, 1, 1)
    return values.new_zeros(len(values), count, *values.shape[2:]).index_add(
        1, torch.tensor(targets, device=values.device), terms
    )
