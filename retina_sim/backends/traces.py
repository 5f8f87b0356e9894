"""The recordings that an engine returns: spikes and voltage traces."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

#: A row for each spike. `time` is in seconds, on the time line of `Response.onsets`.
#: `frame` is the stimulus frame that the spike responds to, so it belongs to step `frame - 1`.
SPIKE_DTYPE = np.dtype(
    [("trial", "i4"), ("frame", "i4"), ("channel", "i4"), ("z", "i4"), ("y", "i4"), ("x", "i4"), ("time", "f8")]
)


class Traces(NamedTuple):
    """The voltage traces of selected cells of one sheet. Frame-locked traces are NaN while no frame is processed."""

    cells: np.ndarray  #: (cell, 4): channel, z, y, x
    time: np.ndarray  #: (sample,): seconds
    soma: np.ndarray  #: (trial, cell, sample): volts above rest
    dendrite: np.ndarray | None  #: as `soma`, of a frame-locked cell's dendrite, which feeds the soma between frames
    threshold: float  #: nominal threshold for spikes or release, in volts above rest; NaN if there is none
    rest: float = 0.0  #: volts
    release: np.ndarray | None = None  #: (trial, cell, sample), of continuous graded cells
    conductance_ns: Mapping[str, np.ndarray] = {}  #: as `release`, for each transmitter's synapses on continuous cells
    signals: Mapping[str, np.ndarray] = {}  #: as `release`, for each state of the mechanisms, by "mechanism.state"
    clamp_current_pa: np.ndarray | None = None  #: as `release`: the current that electrodes pass into the cell
    compartments: np.ndarray | None = None  #: (cell,): in branching cells, the compartment that each trace is from

    @property
    def millivolts(self) -> np.ndarray:
        """(trial, cell, sample): the membrane potential."""
        return 1000 * (self.soma + self.rest)

    def select_window(self, trials: np.ndarray, start: float, stop: float) -> Traces:
        mask = (start <= self.time) & (self.time < stop)
        return combine_signals([self], lambda signals: signals[0][trials][..., mask])._replace(time=self.time[mask])


def join_traces(parts: list[Traces], axis: int) -> Traces:
    if len(parts) == 1:
        return parts[0]
    if axis == 0:
        return combine_signals(parts, np.concatenate)
    time = np.unique(times := np.concatenate([part.time for part in parts]))
    if np.array_equal(time, times):
        return combine_signals(parts, partial(np.concatenate, axis=-1))._replace(time=time)

    def merge_segments(segments: list[np.ndarray]) -> np.ndarray:
        merged = np.full((*segments[0].shape[:-1], len(time)), np.nan)
        for part, segment in zip(parts, segments, strict=True):  # where they overlap, one of them is NaN
            samples = time.searchsorted(part.time)
            merged[..., samples] = np.fmax(merged[..., samples], segment)
        return merged

    return combine_signals(parts, merge_segments)._replace(time=time)


def combine_signals(parts: list[Traces], combine: Callable[[list[np.ndarray]], np.ndarray]) -> Traces:
    """Return `parts[0]` with each signal replaced by `combine` of that signal from all `parts`."""
    present = [
        name for name in ("soma", "dendrite", "release", "clamp_current_pa") if getattr(parts[0], name) is not None
    ]
    signals: dict[str, Any] = {name: combine([getattr(part, name) for part in parts]) for name in present}
    for field in ("conductance_ns", "signals"):
        tables = [getattr(part, field) for part in parts]
        signals[field] = {name: combine([table[name] for table in tables]) for name in tables[0]}
    return parts[0]._replace(**signals)
