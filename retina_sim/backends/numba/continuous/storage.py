"""The order in which a population's values lie in memory. Its blocks all run on one chunk before the next."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from retina_sim.backends.numba.continuous.floats import LANES
from retina_sim.backends.numba.continuous.tables import interleave_lanes, pad_size
from retina_sim.circuits.geometry import SheetShape
from retina_sim.network.wiring import get_state_indices

CHUNK_SIZE = 512  # point cells whose temporaries stay in the L1 cache


class ConstantTable(NamedTuple):
    """Constants as (vector, constant, lane), for the values from `start` to `stop` in each chunk."""

    values: np.ndarray
    stride: int  #: for each value of the population, or 0 if all have the same constants
    chunk_stride: int
    start: int
    stop: int


class PointStorage:
    """Point cells, in their own order."""

    chunk_size = CHUNK_SIZE
    soma_pitch = 1  #: the vector of somas that starts at cell n lies at the offset n · soma_pitch

    def __init__(self, size: int) -> None:
        self.size = size

    def get_offsets(self, indices: Any) -> Any:
        """Return the offsets of the values with these `indices`, which may be a slice."""
        return indices

    def arrange_values(self, values: Any) -> Any:
        """Return one number, or the `size` values to store, given the values in the population's own order."""
        return values

    def build_table(self, constants: Sequence[Any], compartments: range | None) -> ConstantTable:
        table = interleave_lanes(constants)
        stride = len(constants) * (len(table) > 1)
        return ConstantTable(table, stride, stride * CHUNK_SIZE, 0, CHUNK_SIZE)


class CableStorage(PointStorage):
    """Branching cells as (chunk, compartment, lane), where a lane is a cell. Unused lanes repeat the last cell.

    With fewer cells than `LANES`, a vector spans several compartments. Each chunk ends with a vector that no block
    uses, at `spare_offset`.
    """

    def __init__(self, shape: SheetShape) -> None:
        cell_count, self.compartment_count = shape.size // shape.depth, shape.depth
        self.lane_count = min(cell_count, LANES)
        self.spare_offset = pad_size(shape.depth * self.lane_count)
        self.chunk_size = self.spare_offset + LANES
        self.soma_pitch, self.size = self.chunk_size // LANES, pad_size(cell_count) // LANES * self.chunk_size
        compartments, lanes = np.divmod(np.arange(self.chunk_size), self.lane_count)
        cells = (np.arange(0, cell_count, LANES)[:, np.newaxis] + lanes).clip(max=cell_count - 1)
        self._indices = get_state_indices(shape, cells, compartments.clip(max=shape.depth - 1)).ravel()
        self._offsets = np.unique(self._indices, return_index=True)[1]

    def get_offsets(self, indices: Any) -> Any:
        return self._offsets[indices]

    def arrange_values(self, values: Any) -> Any:
        return values[self._indices] if np.ndim(values) else values

    def build_table(self, constants: Sequence[Any], compartments: range | None) -> ConstantTable:
        compartments = compartments or range(self.compartment_count)
        start, stop = (
            compartments.start * self.lane_count // LANES * LANES,
            pad_size(compartments.stop * self.lane_count),
        )
        indices = self._indices.reshape(-1, self.chunk_size)[:, start:stop]
        chunks = [values[indices] for values in constants]
        is_periodic = all((values == values[0]).all() for values in chunks)
        table = interleave_lanes([values[0] if is_periodic else values.ravel() for values in chunks])
        return ConstantTable(table, len(constants), 0 if is_periodic else len(constants) * (stop - start), start, stop)
