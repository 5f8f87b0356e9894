"""Kernels that sum the sheets' outputs into bins and log their spikes."""

from typing import NamedTuple

import numpy as np
from numpy import uint64 as u64

from retina_sim.backends.numba.continuous.floats import LANES, greater, has_nonzero, load, store
from retina_sim.backends.timeline import Segments
from retina_sim.core.jit import compile_kernel

#: A recorded sheet. `phase` is the offset of its spikes' phases, or -1 if it does not fire. `sums` is its offset there.
#: `pitch` is its storage's `soma_pitch`.
RECORDED_SHEET = np.dtype([(name, np.int64) for name in ("output", "phase", "pitch", "size", "sums", "logs_spikes")])
#: The range in `RecordingBuffers.sums` of one channel of a counted sheet, and the column that it counts in.
COUNTED_CHANNEL = np.dtype([(name, np.int64) for name in ("start", "stop", "column")])


class RecordingBuffers(NamedTuple):
    sheets: np.ndarray
    channels: np.ndarray
    sums: np.ndarray  #: each recorded cell's output since the start of the bin
    counts: np.ndarray  #: (bin, column)
    activity: np.ndarray  #: (bin, cell): the leading part of `sums` at the end of each bin
    probe_offsets: np.ndarray  #: in the memory
    samples: np.ndarray  #: (time step + 1, probe)
    spikes: np.ndarray  #: (spike, 2): the segment, and the cell's offset in `sums`


@compile_kernel
def record_segment(
    buffers: RecordingBuffers, memory: np.ndarray, segments: Segments, index: int, spike_count: int
) -> int:
    """Record the spikes whose phase lies in a segment, and its fraction of other outputs. Return the spike count."""
    sums, start, stop = buffers.sums, segments.starts[index], segments.stops[index]
    is_counted, is_whole = segments.interval_indices[index] >= 0, stop - start == 1
    for sheet in buffers.sheets:
        for first in range(0, sheet.size, LANES):
            output = load(memory, sheet.output + first * sheet.pitch)
            if not has_nonzero(output):
                continue
            if not is_whole and sheet.phase < 0:
                output = output * (stop - start)
            elif not is_whole:
                phase = load(memory, sheet.phase + first * sheet.pitch)
                output = output * (greater(stop + (stop == 1), phase) - greater(start, phase))
            if is_counted:
                store(sums, sheet.sums + first, load(sums, sheet.sums + first) + output)
            if sheet.logs_spikes:
                store(sums, len(sums) - LANES, output)  # the last vector is scratch space
                for lane in range(min(LANES, sheet.size - first)):
                    if sums[u64(len(sums) - LANES + lane)]:
                        buffers.spikes[spike_count, 0], buffers.spikes[spike_count, 1] = (
                            index,
                            sheet.sums + first + lane,
                        )
                        spike_count += 1
    return spike_count


@compile_kernel
def close_bin(buffers: RecordingBuffers, index: int) -> None:
    sums = buffers.sums
    for channel in buffers.channels:
        total = 0.0
        for cell in range(channel.start, channel.stop):
            total += sums[u64(cell)]
        buffers.counts[index, channel.column] += total
    for cell in range(buffers.activity.shape[1]):
        buffers.activity[u64(index), u64(cell)] = sums[u64(cell)]
    for cell in range(len(sums)):
        sums[u64(cell)] = 0
