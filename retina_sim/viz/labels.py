"""Text labels for directions, channels and spike counts."""

import math

import numpy as np

from retina_sim import directions
from retina_sim.circuits.morphologies.regions import Region
from retina_sim.simulation import motion_labels


def format_direction(vector: np.ndarray) -> str:
    """Format `vector` as "↗ 45°" in 2D or "(1, 0, −1)" in 3D, as "undecided" if NaN and as "still" if zero."""
    if np.isnan(vector).any():
        return "undecided"
    if not np.any(vector):
        return "still"
    if len(vector) == 3:
        vector = vector / min(1.0, float(np.linalg.norm(vector)))  # a step in meters would round to zero
        return "(" + ", ".join(f"{round(value, 2) + 0:g}" for value in map(float, vector)).replace("-", "−") + ")"
    arrow = directions.ARROWS[int(directions.find_nearest(vector, directions.COMPASS))]
    return f"{arrow} {round(float(directions.to_angle(vector))) % 360}°"


def describe_direction(vector: np.ndarray) -> str:
    """Describe `vector` by the nearest named direction, as in "up and right (45°)" or "toward and left (−1, 0, 1)"."""
    label = format_direction(vector)
    if not np.nan_to_num(vector).any():
        return label
    candidates = directions.get_named(len(vector))
    *others, last = motion_labels.label_axes(candidates[int(directions.find_nearest(vector, candidates))])
    phrase = f"{', '.join(others)} and {last}" if others else last
    return f"{phrase} {label}" if len(vector) == 3 else f"{phrase} ({label.split()[1]})"


def format_count(count: float) -> str:
    """Format a spike count, with one decimal if it is fractional and below 100."""
    return f"{count:,.0f}" if count >= 100 or count == round(count) else f"{count:.1f}"


def format_position(x_um: float, y_um: float) -> str:
    """Format a position on the retina as "(−30, 60) µm"."""
    return f"({x_um:zg}, {y_um:zg}) µm".replace("-", "−")


def format_region(region: Region) -> str:
    """Format `region` as "soma", "dendrites < 70 µm" or "tips ≥ 80 µm, z 10 to 14 µm"."""
    text, count = "whole cell" if region.part == "all" else str(region.part), len(region.compartments)
    if region.start_um and region.stop_um is not None:
        text += f" {region.start_um:g} to {region.stop_um:g} µm"
    elif region.start_um or region.stop_um is not None:
        text += f" ≥ {region.start_um:g} µm" if region.start_um else f" < {region.stop_um:g} µm"
    if region.z_um:
        text += f", z {min(region.z_um):g} to {max(region.z_um):g} µm"
    return text + f", {count} site{'s' * (count > 1)}" * bool(count)


def select_scale_length(width: float) -> float:
    """Return a scale bar's length: the largest 1, 2 or 5 times a power of ten that is within a quarter of `width`."""
    power = 10.0 ** math.floor(math.log10(width / 4))
    return max(factor * power for factor in (1, 2, 5) if factor == 1 or factor * power <= width / 4)


def format_channel_labels(preferred: np.ndarray | None, channel_count: int) -> list[str]:
    """Return each channel's preferred direction as text, or its index if `preferred` is None or empty."""
    if preferred is None or not len(preferred):
        return [f"channel {channel}" for channel in range(channel_count)]
    return list(map(format_direction, preferred))
