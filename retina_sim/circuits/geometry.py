"""The shapes of frames and sheets, and the cells that a tap connects, in either family of circuits."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from retina_sim.circuits.taps import Tap
from retina_sim.core.errors import InputError
from retina_sim.directions import to_array_offset

#: The photoreceptors' input: a gray image, a color image, two eyes' images, or a voxel grid.
InputKind = Literal["image", "color", "stereo", "volume"]


class SheetShape(NamedTuple):
    channels: int
    depth: int
    height: int
    width: int

    @property
    def channel_size(self) -> int:
        """The cell count of one channel."""
        return self.depth * self.height * self.width

    @property
    def size(self) -> int:
        return self.channels * self.channel_size


def to_light_shape(sees: InputKind, frame_shape: tuple[int, ...]) -> SheetShape:
    """Convert a stimulus's `frame_shape`, ([eye, color or z,] y, x), to the shape of the photoreceptors' input."""
    *layers, height, width = frame_shape
    channels, depth = (1, layers[0]) if sees == "volume" else (math.prod(layers), 1)
    return SheetShape(channels, depth, height, width)


def to_state_index(cell: Sequence[int], has_cable: bool) -> tuple[int, ...]:
    """Convert (channel, [z,] y, x) or (channel, y, x, compartment) to (channel, z or compartment, y, x)."""
    if len(cell) == 3:
        return cell[0], 0, *cell[1:]
    return (cell[0], *cell[3:], *cell[1:3]) if has_cable else tuple(cell)


def compute_extent(sheet: Any, tap: Tap, source: SheetShape) -> tuple[int, int, int]:
    """Return the (z, y, x) cell counts of a `sheet` that reads `source` through `tap`."""
    if tap.field == "frame":
        return 1, 1, 1
    height, width = (math.ceil(cells * tap.enlargement / tap.stride) for cells in (source.height, source.width))
    if not sheet.depth:
        return source.depth, height, width
    if source.depth > 1:
        raise InputError(f"sheet {sheet.name!r} builds depth, so its inputs must be flat, not {source.depth} deep")
    if width <= (margin := get_shear_margin(sheet)):
        raise InputError(f"{sheet.depth} planes of depth need images over {margin} pixels wide, not {width}")
    return sheet.depth, height, width - margin


def get_shear_margin(sheet: Any) -> int:
    """Return the number of columns by which a sheet that builds depth planes is narrower than its inputs."""
    return max(abs(tap.shear) for tap in sheet.inputs) * (sheet.depth - 1) if sheet.depth else 0


def build_routes(tap: Tap, source: SheetShape, target: SheetShape) -> np.ndarray:
    """Return a row (source channel, dz, dy, dx) for each channel of `target`, with offsets along the array axes."""
    table = np.empty((target.channels, 4), np.int64)
    table[:, 0] = tap.channels or range(source.channels)
    table[:, 1:] = to_array_offset([(*offset, 0)[:3] for offset in tap.offsets])
    return table
