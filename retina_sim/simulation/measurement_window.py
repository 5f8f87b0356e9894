"""The steps over which a response is measured, so that the blank steps around a stimulus do not dilute it."""

import numpy as np

from retina_sim.simulation.response import Response
from retina_sim.stimuli.generators.quantities import to_list
from retina_sim.stimuli.stimulus import FRAME_RATE

#: The generators whose one feature crosses the frame.
CROSSING_GENERATORS = ("bar", "moving_spot", "edge", "apparent_motion")


def find_visible_steps(response: Response) -> np.ndarray:
    """Return (trial, step): whether the motion is in view. All steps of a trial without motion count as visible."""
    if response.truth is None:
        return np.ones(response.counts.shape[:2], bool)
    is_moving = np.linalg.norm(response.truth, axis=-1) > 0
    return is_moving | ~is_moving.any(1, keepdims=True)


def compute_step_weights(response: Response) -> np.ndarray:
    """Return the weight (trial, step), from 0 to 1, of each step in a mean response; 0 for unsettled steps.

    A bar or an edge counts while it crosses the central quarter of the frame. Further out it is clipped by the frame,
    and the distance that it travels depends on its speed and the stimulus duration.
    """
    weights = find_visible_steps(response).astype(float)
    if response.parameters.get("stimulus", {}).get("generator") in CROSSING_GENERATORS and response.truth is not None:
        weights *= _compute_center_overlap(response, np.linalg.norm(response.truth, axis=-1).max(1).round(9))
    return weights * response.settled


def _compute_center_overlap(response: Response, speed: np.ndarray) -> np.ndarray:
    """Return the fraction of each (trial, step) in which a feature at `speed` px/frame is in the central quarter."""
    params, coords = response.parameters["stimulus"], response.coords
    rate = params.get("frame_rate", FRAME_RATE)
    with np.errstate(divide="ignore"):
        length = min(response.frame_shape) / 4 / speed  # in frames
    if "interval" in coords:  # round up to an integer number of jumps
        in_seconds = any(isinstance(value, str) for value in to_list(params["interval"]))
        interval = np.rint(coords["interval"] * (rate if in_seconds else 1))
        length = np.ceil(length / interval) * interval
    # A stimulus without units crosses the center at half its duration.
    crossing = coords["crossing"] * rate if "crossing" in coords else params.get("duration", params.get("steps")) / 2
    frames = np.rint(response.frame_times * rate)
    spans, distance = np.diff(frames), np.abs((frames[1:] + frames[:-1]) / 2 - np.reshape(crossing, (-1, 1)))
    return np.clip(((length[:, np.newaxis] + spans) / 2 - distance) / spans, 0, 1)
