"""Export of a response to Neo and pynapple objects. Both need the extra `export`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from retina_sim.backends.traces import Traces
from retina_sim.circuits.mechanisms.base import get_unit
from retina_sim.core.docstrings import copy_parameter_docs
from retina_sim.core.errors import InputError, require_extra
from retina_sim.io.export.trains import (
    build_cell_columns,
    build_trial_labels,
    group_times_by_train,
    select_cells,
    select_sheets,
    to_trains,
)
from retina_sim.io.netcdf import to_json
from retina_sim.simulation.intervention_labels import format_intervention
from retina_sim.simulation.response import Response, list_intervention_periods

if TYPE_CHECKING:
    import neo
    import pynapple

MAX_TRAINS = 10**6  # Neo takes about a minute and 2 GB to create this many


def to_neo(response: Response, sheets: str | Iterable[str] | None = None, silent: bool = True) -> neo.Block:
    """Convert a response to a Neo block, with a segment for each trial. Needs the extra `export`.

    A segment holds a spike train for each cell, in the order of `analysis.firing_rates` and annotated with its sheet
    and position. It also holds any traces of voltage, release, each transmitter's conductance, mechanisms' states and
    clamp current, and an epoch "interventions" with the times at which each is on.

    Parameters
    ----------
    response
        The result of `simulate` on the spiking engine, with some sheets recorded.
    sheets
        The names of the sheets to export. The default is all recorded sheets.
    silent
        Whether to include the cells that fire in no trial.
    """
    require_extra("neo", "export")
    import neo
    import quantities as units

    names, trial_count = select_sheets(response, sheets, traced_sheets=response.voltages), len(response.counts)
    selections = {name: select_cells(response, name, silent) for name in names}
    if (train_count := trial_count * sum(len(cells) for _, cells, _ in selections.values())) > MAX_TRAINS:
        raise InputError(
            f"{train_count:,} spike trains exceed the limit of {MAX_TRAINS:,}; pass fewer sheets, or silent=False"
        )
    block = neo.Block(name=response.circuit.name, parameters=to_json(response.parameters))
    block.annotate(**{f"unit_{name}": unit for name, unit in response.units.items()})
    labels = _split_vector_labels(build_trial_labels(response))
    for trial in range(trial_count):
        block.segments.append(neo.Segment(f"trial {trial}", index=trial))
        block.segments[-1].annotate(**{name: values[trial].tolist() for name, values in labels.items()})
    if periods := list_intervention_periods(response):
        items, starts_s, stops_s = zip(*periods, strict=True)
        epoch = starts_s * units.s, np.subtract(stops_s, starts_s) * units.s, list(map(format_intervention, items))
        for segment in block.segments:
            segment.epochs.append(neo.Epoch(*epoch, name="interventions"))
    for name, (spike_cells, cells, columns) in selections.items():
        spikes = response.spikes[name]
        train_indices = spikes["trial"].astype(np.int64) * len(cells) + np.searchsorted(cells, spike_cells)
        times, stops = group_times_by_train(spikes["time"], train_indices, trial_count * len(cells))
        rows = zip(*map(np.ndarray.tolist, columns.values()), strict=True)
        cell_tags = [dict(zip(columns, row, strict=True)) for row in rows]
        trains, (start, stop) = iter(np.split(times, stops[:-1])), response.answering(name) * units.s
        for segment in block.segments:
            segment.spiketrains.extend(
                [neo.SpikeTrain(next(trains), stop, units.s, t_start=start, sheet=name, **tags) for tags in cell_tags]
            )
    for name, traces in response.voltages.items():
        indices = dict(zip(("channel", "z", "y", "x"), traces.cells.T, strict=True))
        columns = build_cell_columns(response.sheets[name], indices)
        columns |= {} if traces.compartments is None else {"compartment": traces.compartments}
        times, intervals = traces.time * units.s, np.diff(traces.time) * units.s
        for values, signal_labels in _iterate_signals(name, traces):
            kwargs: dict[str, Any] = signal_labels | {"sheet": name, "array_annotations": columns}
            for segment, samples in zip(block.segments, values, strict=True):
                if np.ptp(intervals) < 1e-6 * intervals[0]:
                    signal = neo.AnalogSignal(samples.T, t_start=times[0], sampling_period=intervals.mean(), **kwargs)
                    segment.analogsignals.append(signal)
                else:  # frame durations vary, so the time step does too
                    segment.irregularlysampledsignals.append(neo.IrregularlySampledSignal(times, samples.T, **kwargs))
    return block


@copy_parameter_docs(to_neo)
def to_pynapple(response: Response, sheets: str | Iterable[str] | None = None, silent: bool = True) -> pynapple.TsGroup:
    """Convert a response to a pynapple group, with a train and position for each cell. Needs the extra `export`.

    The trials follow each other without gaps, and are the group's time support.
    """
    require_extra("pynapple", "export")
    import pynapple

    trains = to_trains(response, sheets, silent)
    labels = trains.trials.copy()
    start, stop = labels.pop("start_s").to_numpy(), labels.pop("stop_s").to_numpy()
    trials = pynapple.IntervalSet(start, stop - 1e-6, metadata=labels)  # pynapple's intervals may not touch
    group = {unit: pynapple.Ts(times, time_support=trials) for unit, times in enumerate(trains.times.values())}
    return pynapple.TsGroup(group, time_support=trials, metadata=trains.cells.reset_index())


def _iterate_signals(sheet: str, traces: Traces) -> Iterator[tuple[np.ndarray, dict[str, str]]]:
    """Yield each traced quantity as (trial, cell, sample), with the keyword arguments for its Neo signal."""
    yield traces.soma + traces.rest, {"name": sheet, "units": "V", "quantity": "voltage"}
    if traces.release is not None:
        yield traces.release, {"name": f"{sheet} release", "units": "dimensionless", "quantity": "release"}
    for transmitter, values in traces.conductance_ns.items():
        kwargs = {"name": f"{sheet} {transmitter}", "units": "nS", "quantity": "conductance"}
        yield values, kwargs | {"transmitter": transmitter}
    for name, values in traces.signals.items():
        scale, unit = (1e-3, "uM") if get_unit(name) == "nM" else (1, get_unit(name))  # Neo's units include no nM
        yield scale * values, {"name": f"{sheet} {name}", "units": unit or "dimensionless", "quantity": "signal"}
    if traces.clamp_current_pa is not None:
        yield traces.clamp_current_pa, {"name": f"{sheet} clamp current", "units": "pA", "quantity": "clamp_current"}


def _split_vector_labels(labels: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Split each vector label into one label per component, because NIX files drop nested lists."""
    result: dict[str, np.ndarray] = {}
    for name, values in labels.items():
        components = zip("xyz", np.moveaxis(values, -1, 0), strict=False)
        result |= {f"{name}_{axis}": array for axis, array in components} if values.ndim > 2 else {name: values}
    return result
