"""The measures that the experiments share. Time is the last axis."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from retina_sim.circuits.mechanisms.indicators import CalciumIndicator

SMOOTHING_MS = 5.0  # the standard deviation of the filter on currents and voltages


class Indicator(NamedTuple):
    """A calcium indicator with first-order binding, which does not buffer."""

    half_nm: float
    exponent: float
    max_change: float  #: ΔF/F at saturation, relative to no calcium
    unbinding_ms: float

    def compute_change(self, calcium_nm: np.ndarray, step_ms: float) -> np.ndarray:
        """Return ΔF/F relative to the first sample."""
        odds = np.moveaxis((calcium_nm / self.half_nm) ** self.exponent, -1, 0)
        steady, decay = odds / (1 + odds), np.exp(-step_ms * (1 + odds) / self.unbinding_ms)
        bound = steady.copy()
        for index in range(1, len(bound)):
            bound[index] += (bound[index - 1] - steady[index]) * decay[index]
        fluorescence = 1 + self.max_change * bound
        return np.moveaxis(fluorescence / fluorescence[0] - 1, 0, -1)


GCAMP6F = Indicator(
    CalciumIndicator.half_nm, CalciumIndicator.exponent, CalciumIndicator.max_change, CalciumIndicator.tau_ms
)
#: Assumed values, near those that are usually quoted for each.
GCAMP6M, OGB1 = Indicator(167, 3, 37, 480), Indicator(200, 1, 13, 20)


def compute_index(preferred: float, null: float) -> float:
    """Return (preferred − null) / (preferred + null), or NaN if there is no response."""
    return compute_ratio(preferred - null, preferred + null)


def compute_ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator > 0 else np.nan


def compute_vector_index(responses: np.ndarray, angles_deg: np.ndarray) -> float:
    """Return the length of the vector sum over the scalar sum."""
    return compute_ratio(abs(np.sum(responses * np.exp(1j * np.radians(angles_deg)))), np.sum(responses))


def find_half_maximum(contrasts: np.ndarray, responses: np.ndarray) -> float:
    """Return the lowest contrast at which the responses, interpolated from 0 at 0, reach half their largest."""
    return find_crossing(np.append(0, contrasts), np.append(0, responses), responses.max() / 2)


def find_crossing(x: np.ndarray, y: np.ndarray, level: float) -> float:
    """Return the x at which y first rises through `level`, or NaN."""
    indices = np.flatnonzero((y[:-1] < level) & (y[1:] >= level))
    return float(np.interp(level, y[indices[0] :][:2], x[indices[0] :][:2])) if len(indices) else np.nan


def find_onset(x: np.ndarray, response: np.ndarray) -> float:
    """Return the x at which the line through 20% and 80% of the rise to the peak meets the baseline of 0."""
    stop = response.argmax() + 1
    upper = find_crossing(x[:stop], response[:stop], 0.8 * response.max())
    is_before = x[:stop] < upper
    lower = find_crossing(x[:stop][is_before][::-1], -response[:stop][is_before][::-1], -0.2 * response.max())
    return lower - (upper - lower) / 3


def compute_deflection(traces: np.ndarray, step_ms: float, baseline_ms: float) -> np.ndarray:
    """Return the smoothed `traces` minus their mean in the first `baseline_ms`."""
    baseline = traces[..., : max(1, round(baseline_ms / step_ms))].mean(-1, keepdims=True)
    return ndimage.gaussian_filter1d(traces - baseline, SMOOTHING_MS / step_ms, mode="nearest")
