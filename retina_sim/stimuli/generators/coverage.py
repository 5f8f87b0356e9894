"""The exact fraction of each pixel's area that a shape covers. Lengths are in pixels."""

import itertools

import numpy as np

PIXEL_CORNERS = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5)])  # counterclockwise
DECIMALS = 9  # of the result, which removes floating-point error from empty and fully covered pixels


def compute_disk_coverage(shape: tuple[int, ...], x: float, y: float, radius: float) -> np.ndarray:
    """Return the coverage (y, x) of a disk whose center is `x` right of and `y` above the frame's center."""

    def integrate_arc(limit: np.ndarray) -> np.ndarray:
        arc_height = np.sqrt((radius - limit) * (radius + limit))
        return (limit * arc_height + radius**2 * np.arctan2(limit, arc_height)) / 2

    height, width = shape
    row_edges = np.arange(height + 1)[:, np.newaxis] - height / 2 + y
    column_edges = np.arange(width + 1) - width / 2 - x
    dy, dx = np.abs(row_edges).clip(max=radius), np.abs(column_edges).clip(max=radius)
    # The disk's signed area within the rectangle from its center to each pixel corner is a summed-area table.
    arc_start = np.minimum(dx, np.sqrt((radius - dy) * (radius + dy)))
    table = np.sign(row_edges) * np.sign(column_edges) * (arc_start * dy + integrate_arc(dx) - integrate_arc(arc_start))
    return np.diff(np.diff(table, axis=0), axis=1).round(DECIMALS).clip(0, 1)


def compute_annulus_coverage(
    shape: tuple[int, ...], x: float, y: float, inner_radius: float, outer_radius: float
) -> np.ndarray:
    return compute_disk_coverage(shape, x, y, outer_radius) - compute_disk_coverage(shape, x, y, inner_radius)


def compute_interval_coverage(pixel_count: int, size: float) -> np.ndarray:
    """Return the coverage (pixel, interval) of adjacent intervals of `size` pixels, from the first pixel's edge."""
    edges = size * np.arange(np.ceil(pixel_count / size) + 1)
    return np.diff((edges - np.arange(pixel_count)[:, np.newaxis]).clip(0, 1))


def compute_rectangle_coverage(
    along: np.ndarray, across: np.ndarray, width: float, length: float, heading: np.ndarray
) -> np.ndarray:
    """Return the coverage of a rotated rectangle, by Green's theorem on each pixel's boundary.

    `along` and `across` are the pixel centers relative to the rectangle's center. `width` is its size along the unit
    vector `heading`, which must not be parallel to an axis. `length` is its size across, and may be infinite.
    """

    def integrate_clipped(position: np.ndarray) -> np.ndarray:
        clipped = position.clip(-length / 2, length / 2)
        return clipped * (position - clipped / 2)

    cosine, sine = heading
    along, across = np.broadcast_arrays(along, across)
    coverage, is_near = np.zeros(along.shape), np.abs(along) < width / 2 + 1
    along, across = along[is_near], across[is_near]
    for (u0, v0), (u1, v1) in itertools.pairwise(PIXEL_CORNERS @ [[cosine, -sine], [sine, cosine]]):
        slope = (v1 - v0) / (u1 - u0)
        start, end = (across + v0 + slope * ((along + u).clip(-width / 2, width / 2) - along - u0) for u in (u0, u1))
        coverage[is_near] += (integrate_clipped(start) - integrate_clipped(end)) / slope
    return coverage.round(DECIMALS).clip(0, 1)
