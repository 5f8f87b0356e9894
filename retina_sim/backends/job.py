"""The engine interface: its inputs (`Job`, `Batch`) and its output (`BatchResult`)."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from retina_sim.backends.options import SimulationOptions
from retina_sim.backends.traces import Traces
from retina_sim.circuits.circuit import Circuit
from retina_sim.circuits.decoder import MotionDecoder
from retina_sim.circuits.geometry import SheetShape
from retina_sim.core.errors import InputError
from retina_sim.stimuli.stimulus import Stimulus

ProgressCallback = Callable[[float], object]  # receives the number of newly completed steps


class Job(NamedTuple):
    """A validated simulation request: a circuit, its sheet shapes for one frame size, and the options."""

    circuit: Circuit  #: pruned to the sheets that are needed at this frame size
    full_circuit: Circuit  #: before pruning, with its read-out
    decoder: MotionDecoder
    options: SimulationOptions
    frame: SheetShape  #: the shape of one input frame
    um_per_pixel: float
    shapes: dict[str, SheetShape]
    output_sheets: tuple[str, ...]  #: the sheets whose activity is returned, for recording or decoding
    record: tuple[str, ...]  #: the subset of `output_sheets` whose spikes are also returned
    probes: dict[str, np.ndarray]  #: (cell, 4): channel, z or compartment, y, x of the cells that are traced
    expected_frame_count: int | None  #: over all trials
    lookahead: int  #: the number of frames after a batch's last whose onsets the engine needs
    frame_period: float | None  #: the typical period in seconds, if parameters in milliseconds need it
    #: Whether the rate engine uses its formula even where that is inexact. A fit needs a smooth function.
    forces_rate_formula: bool = False


class Batch(NamedTuple):
    """A range of frames of a range of trials. Each frame after the first `Circuit.history` ends one step."""

    frames: np.ndarray  #: (trial, time, channel, z, y, x)
    times: np.ndarray  #: (step + 1,): the stimulus times of the frames that bound its steps
    onsets: np.ndarray  #: when the cells receive those frames, and `Job.lookahead` more
    first_trial: int  #: the position of its first trial in the stimulus
    first_step: int
    light: np.ndarray  #: `frames`, followed by up to `Job.lookahead` more
    is_last: bool  #: whether the trials are known to end with it
    trial_indices: np.ndarray = np.empty(0, int)  #: each trial's `Stimulus.trial_indices` entry, which keys its noise
    #: (trial, step): whether the step's second frame is a copy of its first
    repeated_steps: np.ndarray = np.empty((0, 0), bool)


class BatchResult(NamedTuple):
    counts: np.ndarray  #: (trial, step, direction)
    activity: dict[str, np.ndarray]  #: (trial, step, channel, z, y, x)
    spikes: dict[str, np.ndarray]
    voltages: dict[str, Traces]


class SimulationEngine(Protocol):
    """Owns all the state of one job's simulation. It receives each trial's batches in order."""

    def __init__(self, job: Job, progress: ProgressCallback) -> None: ...

    def run_batch(self, batch: Batch) -> BatchResult: ...


def adapt_stimulus(circuit: Circuit, stimulus: Stimulus) -> Stimulus:
    """Convert `stimulus` to the input format of `circuit`: luminance or color, and rounded or unrounded."""
    if not isinstance(circuit, Circuit):
        raise InputError(f"simulate needs a circuit such as circuits.grayscale(), not {type(circuit).__name__}")
    if not isinstance(stimulus, Stimulus):
        hint = "wrap an array in Stimulus(frames), or open a file with load_stimulus(path)"
        raise InputError(f"simulate needs a Stimulus, not {type(stimulus).__name__}; {hint}")
    if circuit.sees == "color" and len(stimulus.frame_shape) == 2:
        stimulus = stimulus.in_color()
    return stimulus if circuit.family.has_integer_light else stimulus.unrounded()
