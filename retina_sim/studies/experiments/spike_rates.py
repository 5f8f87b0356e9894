"""Measures of firing rates. Time is the last axis."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from retina_sim.studies.experiments.measures import compute_ratio, find_crossing

RATE_SIGMA_MS = 25.0
BORDER_FRACTION = 0.1  # of a response's peak, at which it starts and ends


class Burst(NamedTuple):
    """The spikes that an edge evokes. Positions are the edge's."""

    first_spike_um: float  #: the median over trials
    peak_hz: float
    skew: float  #: the distance from the start to the peak, over that from the peak to the end
    rate_hz: np.ndarray


def compute_rate(counts: np.ndarray, step_ms: float) -> np.ndarray:
    """Return the rate in Hz, from the spike counts in bins of `step_ms`."""
    return ndimage.gaussian_filter1d(1000 / step_ms * counts, RATE_SIGMA_MS / step_ms)


def measure_burst(edge_um: np.ndarray, counts: np.ndarray, step_ms: float, is_in_window: np.ndarray) -> Burst:
    """Measure the highest peak of the rate where `is_in_window`, from `counts` (trial, sample).

    Spikes before the rate last rises through `BORDER_FRACTION` of that peak are spontaneous. If the rate does not fall
    to that level again, the burst ends at its next minimum.
    """
    rate_hz = compute_rate(counts.mean(0), step_ms)
    peak = (rate_hz * is_in_window).argmax()
    level_hz, before, after = BORDER_FRACTION * rate_hz[peak], slice(peak, None, -1), slice(peak, None)
    start_um = find_crossing(edge_um[before], -rate_hz[before], -level_hz)
    end_um = find_crossing(edge_um[after], -rate_hz[after], -max(level_hz, rate_hz[after].min()))
    is_evoked = (counts > 0) & (start_um <= edge_um) & (edge_um <= end_um)
    firsts_um = edge_um[is_evoked.argmax(1)][is_evoked.any(1)]
    skew = compute_ratio(edge_um[peak] - start_um, end_um - edge_um[peak])
    return Burst(float(np.median(firsts_um)) if len(firsts_um) else np.nan, rate_hz[peak], skew, rate_hz)
