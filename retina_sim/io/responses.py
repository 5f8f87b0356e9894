"""Conversion of a response to and from an xarray dataset, a netCDF file and a table of steps."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np
import pandas
import xarray

from retina_sim import directions
from retina_sim.backends.traces import SPIKE_DTYPE, Traces
from retina_sim.circuits.circuit import Circuit
from retina_sim.circuits.mechanisms.base import get_unit
from retina_sim.circuits.readouts import Readout
from retina_sim.core.errors import InputError
from retina_sim.core.validation import find_kinds, validate_value
from retina_sim.io.atomic import validate_output_path
from retina_sim.io.netcdf import build_format_attributes, read_netcdf, to_json, write_netcdf
from retina_sim.io.paths import prefix_errors_with_path
from retina_sim.io.protocols import iterate_source_files
from retina_sim.io.tables import FORMAT_VERSION, write_csv
from retina_sim.simulation.intervention_labels import format_interventions
from retina_sim.simulation.response import MAP_FIELDS, Response
from retina_sim.stimuli.stimulus import FIELD_OF_VIEW

SUFFIXES = (".nc", ".csv")
COMPONENTS = ("dx", "dy", "dz")
STEP_DIMS = ("trial", "step")
SECONDS_ATTRS, VOLTS_ATTRS, SPEED_ATTRS = {"units": "s"}, {"units": "V"}, {"units": "pixel/frame"}
SPIKE_FIELDS = SPIKE_DTYPE.names or ()


def to_dataset(response: Response) -> xarray.Dataset:
    """Convert `response` to a dataset. `response.direction` is stored as "decoded", as "direction" is a dimension."""
    trial_count, step_count, column_count = response.counts.shape
    component_count = response.preferred.shape[1]
    preferred = response.preferred if len(response.preferred) else np.full((column_count, component_count), np.nan)
    truth_dim = "component" if _get_component_count(response.truth) == component_count else "true_component"
    variables: dict[str, tuple[Any, ...]] = {
        "counts": ((*STEP_DIMS, "direction"), response.counts),
        "decoded": ((*STEP_DIMS, "component"), response.direction),
        "angle": (STEP_DIMS, response.angle, {"units": "degree"}),
        "speed": (STEP_DIMS, response.speed, SPEED_ATTRS),
        "expansion": (STEP_DIMS, response.expansion, {"units": "1/frame"}),
        "rotation": (STEP_DIMS, response.rotation, {"units": "degree/frame"}),
        "time_to_contact": (STEP_DIMS, response.time_to_contact, SECONDS_ATTRS),
        "motion_interval": (STEP_DIMS, response.motion_interval, SECONDS_ATTRS),
        "truth": ((*STEP_DIMS, truth_dim), response.truth),
        "border_flux": ((*STEP_DIMS, "map_component"), response.border_flux),
        "direction_map": ((*STEP_DIMS, "y", "x", "map_component"), response.direction_map),
        "speed_map": ((*STEP_DIMS, "y", "x"), response.speed_map, SPEED_ATTRS),
        "disparity_map": ((*STEP_DIMS, "y", "x"), response.disparity_map, {"units": "pixel"}),
    }
    for sheet, activity in response.activity.items():
        axes = ("channel", "y", "x") if activity.ndim == 5 else ("channel", "z", "y", "x")
        dims = (*STEP_DIMS, *(_format_key(axis, sheet) for axis in axes))
        variables[_format_key("activity", sheet)] = (dims, activity)
    for sheet, spikes in response.spikes.items():
        for field in SPIKE_FIELDS:
            units = SECONDS_ATTRS if field == "time" else {}
            variables[_format_key(f"spike_{field}", sheet)] = (_format_key("spikes", sheet), spikes[field], units)
    for sheet, traces in response.voltages.items():
        cell, sample = _format_key("cell", sheet), _format_key("sample", sheet)
        variables[_format_key("cells", sheet)] = ((cell, "channel_z_y_x"), traces.cells)
        variables[_format_key("compartments", sheet)] = (cell, traces.compartments)
        variables[sample] = (sample, traces.time, SECONDS_ATTRS)
        variables[_format_key("soma", sheet)] = (("trial", cell, sample), traces.soma, VOLTS_ATTRS)
        variables[_format_key("dendrite", sheet)] = (("trial", cell, sample), traces.dendrite, VOLTS_ATTRS)
        variables[_format_key("release", sheet)] = (("trial", cell, sample), traces.release)
        for transmitter, values in traces.conductance_ns.items():
            key = _format_key(_format_prefix("conductance", sheet), transmitter)
            variables[key] = (("trial", cell, sample), values, {"units": "nS"})
        for name, values in traces.signals.items():
            units = {"units": unit} if (unit := get_unit(name)) else {}
            variables[_format_key(_format_prefix("signal", sheet), name)] = (("trial", cell, sample), values, units)
        variables[_format_key("clamp_current", sheet)] = (
            ("trial", cell, sample),
            traces.clamp_current_pa,
            {"units": "pA"},
        )
        variables[_format_key("rest", sheet)] = ((), traces.rest, VOLTS_ATTRS)
        variables[_format_key("threshold", sheet)] = ((), traces.threshold, VOLTS_ATTRS)
    has_angles = component_count == 2 and len(response.preferred)
    coords: dict[str, Any] = {
        "trial": np.arange(trial_count),
        "step": np.arange(step_count),
        "direction": _compute_preferred_angles(response) if has_angles else np.arange(column_count),
        "component": list(COMPONENTS[:component_count]),
        "preferred": (("direction", "component"), preferred),
        "time": ("step", response.times, SECONDS_ATTRS),
        "frame_time": ("frame", response.frame_times, SECONDS_ATTRS),
        "onset": ("frame", response.onsets, SECONDS_ATTRS),
    }
    for name, labels in response.coords.items():
        units = {"units": response.units[name]} if name in response.units else {}
        coords[_format_key("stimulus", name)] = ("trial", labels, units)
    for sheet in filter(response.activity.__contains__, response.sheets):
        sheet_info = response.sheets[sheet]
        for axis, positions in (("x", sheet_info.x_um), ("y", sheet_info.y_um)):
            coords[_format_key(f"um_{axis}", sheet)] = (_format_key(axis, sheet), positions, {"units": "um"})
    attributes: dict[str, Any] = {
        **build_format_attributes("response"),
        "frame_period": response.frame_period,
        "um_per_pixel": response.um_per_pixel,
        "field_of_view": response.field_of_view,
        "first_frame": response.first_frame,
        "frame_shape": list(response.frame_shape),
        "history": response.history,
        "parameters": to_json(response.parameters),
        **{name: str(response.parameters[name]) for name in ("engine", "seed") if name in response.parameters},
    }
    present = {name: entry for name, entry in variables.items() if entry[1] is not None}
    return xarray.Dataset(present, coords, attributes)


def to_table(response: Response) -> pandas.DataFrame:
    """Convert `response` to a table with one row for each step of each trial."""
    trial_count, step_count, _ = response.counts.shape
    trial, step = np.divmod(np.arange(trial_count * step_count), step_count)
    if response.preferred.shape[1] == 2:
        labels = list(_compute_preferred_angles(response))
    else:
        labels = ["_".join(map(str, vector)) for vector in response.preferred]

    def split_columns(names: Any, values: np.ndarray | None) -> dict[str, np.ndarray]:
        return {} if values is None else dict(zip(names, values.reshape(len(trial), -1).T, strict=False))

    return pandas.DataFrame(
        {"trial": trial, "step": step, "time": response.times[step]}
        | split_columns(COMPONENTS, response.direction)
        | {"angle": response.angle.ravel(), "speed": response.speed.ravel()}
        | {name: getattr(response, name).ravel() for name in ("expansion", "rotation", "time_to_contact")}
        | split_columns((f"count_{label}" for label in labels or range(response.counts.shape[2])), response.counts)
        | split_columns((f"true_{component}" for component in COMPONENTS), response.truth)
        | {f"stimulus_{name}": values[trial] for name, values in response.coords.items()}
        | {f"unit_{name}": unit for name, unit in response.units.items()}
        | ({"interventions": format_interventions(response.interventions)} if response.interventions else {})
        | {"format_version": FORMAT_VERSION}
    )


def save_response(response: Response, path: str | Path) -> None:
    """Write all of `response` as netCDF (.nc), or only its steps as a table (.csv)."""
    if validate_output_path(path, SUFFIXES, iterate_source_files(response)).suffix.lower() == ".csv":
        write_csv(to_table(response), path)
    else:
        write_netcdf(to_dataset(response), path)


def load_response(path: str | Path) -> Response:
    """Read a response that `response.save` wrote.

    Parameters
    ----------
    path
        A netCDF file, which ends in .nc.
    """
    dataset = read_netcdf(path, "response")
    arrays = {str(name): variable.values for name, variable in dataset.variables.items()}

    def get_arrays(kind: str) -> dict[str, np.ndarray]:
        prefix = _format_key(kind, "")
        return {unquote(key.removeprefix(prefix)): values for key, values in arrays.items() if key.startswith(prefix)}

    with prefix_errors_with_path(path, "part of the response is missing", KeyError):
        if dataset.attrs["format_version"] == 1:
            dataset.attrs |= _migrate_v1_attributes(dataset.attrs)
        spikes = {sheet: np.empty(len(times), SPIKE_DTYPE) for sheet, times in get_arrays("spike_time").items()}
        for sheet, table in spikes.items():
            for field in SPIKE_FIELDS:
                table[field] = arrays[_format_key(f"spike_{field}", sheet)]
        voltages = {
            sheet: Traces(
                cells=arrays[_format_key("cells", sheet)],
                time=arrays[_format_key("sample", sheet)],
                soma=soma,
                dendrite=arrays.get(_format_key("dendrite", sheet)),
                rest=float(arrays.get(_format_key("rest", sheet), 0)),
                release=arrays.get(_format_key("release", sheet)),
                conductance_ns=get_arrays(_format_prefix("conductance", sheet)),
                signals=get_arrays(_format_prefix("signal", sheet)),
                clamp_current_pa=arrays.get(_format_key("clamp_current", sheet)),
                compartments=arrays.get(_format_key("compartments", sheet)),
                threshold=float(arrays[_format_key("threshold", sheet)]),
            )
            for sheet, soma in get_arrays("soma").items()
        }
        parameters = json.loads(dataset.attrs["parameters"])
        optional: dict[str, Any] = {
            name: arrays.get(name)
            for name in ("expansion", "rotation", "truth", "motion_interval", "border_flux", *MAP_FIELDS)
        }
        if "window" in parameters:
            optional["window_time_to_contact"] = arrays.get("time_to_contact")
        units = {name: dataset[_format_key("stimulus", name)].attrs.get("units") for name in get_arrays("stimulus")}
        return Response(
            circuit=validate_value(Circuit, parameters["circuit"], "circuit"),
            counts=arrays["counts"],
            direction=arrays["decoded"],
            speed=arrays["speed"],
            frame_times=arrays["frame_time"],
            first_frame=int(dataset.attrs["first_frame"]),
            um_per_pixel=float(dataset.attrs["um_per_pixel"]),
            frame_shape=tuple(map(int, dataset.attrs["frame_shape"])),
            history=int(dataset.attrs["history"]),
            field_of_view=float(dataset.attrs.get("field_of_view", FIELD_OF_VIEW)),
            activity=get_arrays("activity"),
            spikes=spikes,
            voltages=voltages,
            coords=get_arrays("stimulus"),
            units={name: unit for name, unit in units.items() if unit},
            parameters=parameters,
            **optional,
        )


def _migrate_v1_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    """Return the attributes that differ in format 2. In format 1, each circuit had a fixed `frame_period`."""
    parameters = json.loads(attributes["parameters"])
    description = parameters["circuit"] | {"frame_period": attributes["frame_period"]}
    parameters["circuit"] = _migrate_v1_circuit(description).description
    return {"parameters": to_json(parameters), "first_frame": 0, "um_per_pixel": 10.0}


def _migrate_v1_circuit(description: dict[str, Any]) -> Circuit:
    """Build a format 1 circuit, whose 8 or 26 count columns were given the default directions whatever its wiring."""
    readout = description.get("readout", {"kind": "winner"})
    output_sheets = readout.get("ganglion", find_kinds(Readout)[readout["kind"]]().ganglion)
    default_directions = directions.get_named(2 if description.get("sees", "image") == "image" else 3)

    def set_prefers(prefers: Any) -> dict[str, Any]:
        stored = description["sheets"]
        sheets = [sheet | {"prefers": prefers} if sheet["name"] in output_sheets else sheet for sheet in stored]
        return description | {"sheets": sheets}

    for candidate in (set_prefers(default_directions), description):
        with suppress(InputError):
            if (circuit := validate_value(Circuit, candidate, "circuit")).column_count == len(default_directions):
                return circuit
    # The default directions do not fit the wiring, so leave the columns unlabeled.
    return validate_value(Circuit, set_prefers(()) | {"readout": None}, "circuit")


def _format_key(kind: str, name: str) -> str:
    return f"{kind}_{quote(name, safe='')}"  # netCDF treats a slash in a name as a group separator


def _format_prefix(kind: str, sheet: str) -> str:
    return f"{_format_key(kind, sheet)}:"  # no encoded name holds a colon


def _compute_preferred_angles(response: Response) -> np.ndarray:
    degrees = directions.to_angle(response.preferred).round(6)
    return degrees if (degrees % 1).any() else degrees.astype(int)


def _get_component_count(vectors: np.ndarray | None) -> int:
    return 0 if vectors is None else vectors.shape[-1]
