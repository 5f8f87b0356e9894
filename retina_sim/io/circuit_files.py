"""Circuits as TOML: a built-in circuit with parameters and lesions, or a full list of sheets."""

import inspect
import typing
from collections.abc import Mapping
from dataclasses import field, fields, replace
from pathlib import Path
from typing import Any

from retina_sim.circuits.catalogue import BUILT_IN, CIRCUIT_BUILDERS
from retina_sim.circuits.circuit import Circuit, ParameterSpread
from retina_sim.circuits.frame_locked.cells import FrameLockedSheet
from retina_sim.circuits.lesions import block, block_inhibition, keep_only, silence
from retina_sim.circuits.models.free_running import free_running
from retina_sim.circuits.parameter_access import CIRCUIT_FIELDS, adjust
from retina_sim.circuits.provenance import add_provenance, get_provenance
from retina_sim.circuits.taps import NAMED_OFFSETS
from retina_sim.core.errors import InputError, build_unknown_name_error
from retina_sim.core.parameters import to_builtins
from retina_sim.core.validation import (
    NONE_TEXT,
    TupleOf,
    check_keys,
    frozen,
    is_none,
    lower_keys,
    pop_choice,
    validate_value,
)
from retina_sim.io.atomic import validate_output_path, write_atomically
from retina_sim.io.paths import prefix_errors_with_path
from retina_sim.io.toml_files import (
    FORMAT_VERSION,
    flatten_table,
    format_table,
    prefix_errors_with_key,
    read_toml,
    reject_interventions,
    resolve_path,
    validate_keywords,
)

LESIONS = {lesion.__name__: lesion for lesion in (silence, block, block_inhibition, keep_only)}
#: The keywords of `free_running`, and the parameters that a frame-locked sheet may have.
NEURON_KEYS = tuple(inspect.signature(free_running).parameters)[1:]
LOGIC_KEYS = {item.name for kind in typing.get_args(FrameLockedSheet) for item in fields(kind)}
MECHANISM_KEYS = ("mechanisms", "receptor", "release")
VARIANT_KEYS = ("base", "name", "parameters", "lesions", "spreads", "fit", "sheets", "format")


@frozen
class CircuitVariant:
    """The keys of a file that derives from a built-in circuit."""

    base: str
    name: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)


def load_circuit(source: str | Path, /, **settings: Any) -> Circuit:
    """Read a circuit from a TOML file, or build the built-in circuit of this name.

    Parameters
    ----------
    source
        The file, or a name such as "grayscale".
    **settings
        Changes to a built-in circuit's parameters (`threshold`), or to any sheet's (`"bipolar.threshold"`). With
        `free_running=True` the circuit is then rebuilt on neurons, whose parameters can be set too (`tau_ms`,
        `"ganglion.noise_mv"`).

    Examples
    --------
    >>> rs.load_circuit("grayscale", threshold=4).sheet("bipolar").threshold
    4
    """
    if validate_value(bool, settings.pop("free_running", False), "free_running"):
        logic_settings, neuron_settings = split_settings(settings)
        return build_free_running(load_circuit(source, **logic_settings), neuron_settings)
    if isinstance(source, str) and source.lower() in BUILT_IN:
        return _build_variant(source, settings)
    if not Path(source).suffix and not Path(source).is_file():
        raise build_unknown_name_error("circuit", str(source), BUILT_IN)
    with prefix_errors_with_path(source):
        table = {"name": Path(source).stem} | read_toml(source)
        reject_interventions(table, "circuit")
        lesions, provenance = table.pop("lesions", []), lower_keys(table.pop("fit", {}))
        spreads = validate_value(TupleOf[ParameterSpread], table.pop("spreads", ()), "spreads")
        table = _load_morphologies(table, Path(source).parent)
        if "sheets" in table:
            circuit = _apply_settings(validate_value(Circuit, table, ""), settings)
        else:
            check_keys(table, VARIANT_KEYS)
            variant = validate_value(CircuitVariant, table, "")
            circuit = _build_variant(variant.base, flatten_table(variant.parameters) | settings)
            circuit = replace(circuit, name=variant.name or circuit.name)
        for index, lesion in enumerate(validate_value(TupleOf[Any], lesions, "lesions"), 1):
            with prefix_errors_with_key(f"lesions[{index}]"):
                apply_lesion, keywords = pop_choice(lesion, "kind", LESIONS)
                circuit = apply_lesion(**validate_keywords(apply_lesion, keywords | {"circuit": circuit}))
        circuit = replace(circuit, spreads=spreads) if spreads else circuit
        return add_provenance(circuit, provenance) if provenance and not (settings or lesions) else circuit


def split_settings(settings: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split `settings` into those for the frame-locked circuit and those for its free-running neurons."""
    logic_settings: dict[str, Any] = {}
    neuron_settings: dict[str, Any] = {}
    for key, value in lower_keys(settings).items():
        sheet, _, name = key.partition(".")
        is_logic = name in LOGIC_KEYS if name else sheet not in NEURON_KEYS
        (logic_settings if is_logic else neuron_settings)[key] = value
    return logic_settings, neuron_settings


def build_free_running(logic: Circuit, settings: Mapping[str, Any]) -> Circuit:
    """Call `free_running` with the undotted keys of `settings`, then apply the "sheet.parameter" keys."""
    keywords = {key: value for key, value in settings.items() if "." not in key}
    neurons = free_running(**validate_keywords(free_running, keywords | {"circuit": logic}))
    return _apply_settings(neurons, {key: value for key, value in settings.items() if key not in keywords})


def save_circuit(circuit: Circuit, path: str | Path) -> None:
    """Write every sheet of a circuit as a TOML file, which you can edit and `load_circuit` reads.

    The file of a fitted circuit also has a table `[fit]` with its cell, data, seed, scores and the package version.

    Parameters
    ----------
    circuit
        Any circuit without custom Brian2 equations.
    path
        The file, which ends in .toml.
    """
    with write_atomically(validate_output_path(path, [".toml"])) as temporary:
        temporary.write_text(to_toml(circuit), "utf-8")


def to_toml(circuit: Circuit) -> str:
    import tomli_w

    if names := [sheet.name for sheet in circuit.membranes if sheet.equations]:
        raise InputError(f"sheet {names[0]!r} has its own Brian2 equations, which are code and cannot be saved as TOML")
    description = {"format": FORMAT_VERSION} | _to_shorthand(to_builtins(circuit, include_defaults=False))
    sheets = description.pop("sheets")
    if not circuit.family.get_time_step_s(circuit):
        del description["time_step_ms"]
    fit = [tomli_w.dumps({"fit": provenance})] if (provenance := get_provenance(circuit)) else []
    return "\n".join([format_table(description), *fit, *(f"[[sheets]]\n{format_table(sheet)}" for sheet in sheets)])


def _load_morphologies(value: Any, directory: Path, key: str = "") -> Any:
    """Return `value` with each morphology that names an SWC file, relative to `directory`, read from that file."""
    if key.lower().rpartition(".")[2] == "morphology":
        keywords = lower_keys({"file": value} if isinstance(value, str) else value)
        if "file" not in keywords:
            return value
        from retina_sim.io.morphologies import load_morphology  # which imports pandas

        path = resolve_path(directory, validate_value(str, keywords.pop("file"), "file"))
        return load_morphology(**validate_keywords(load_morphology, keywords | {"path": path}))
    if isinstance(value, list):
        return [_load_morphologies(item, directory) for item in value]
    if isinstance(value, dict):
        return {name: _load_morphologies(item, directory, name) for name, item in value.items()}
    return value


def _build_variant(base: str, settings: Mapping[str, Any]) -> Circuit:
    if base.lower() not in BUILT_IN:
        raise build_unknown_name_error("base", base, BUILT_IN)
    build_model = CIRCUIT_BUILDERS[base.lower()]
    adjustments = {key: value for key, value in settings.items() if "." in key or key in CIRCUIT_FIELDS}
    keywords = lower_keys({key: value for key, value in settings.items() if key not in adjustments})
    check_keys(keywords, inspect.signature(build_model).parameters, f"parameter of {build_model.__name__}:")
    return _apply_settings(build_model(**validate_keywords(build_model, keywords)), adjustments)


def _apply_settings(circuit: Circuit, settings: Mapping[str, Any]) -> Circuit:
    """Adjust `circuit` with `settings` in their file form, and reject Brian2 equations, which would run as code."""
    if settings:
        changes = {key: None if is_none(value) else value for key, value in lower_keys(settings).items()}
        circuit = adjust(circuit, changes)
    if names := [sheet.name for sheet in circuit.membranes if sheet.equations]:
        raise InputError(
            f"{names[0]}.equations: Brian2 equations are code, so they are given in Python and never read from a file"
        )
    return circuit


def _to_shorthand(value: Any) -> Any:
    """Abbreviate a description: replace known offsets with their name, and a default tap with its source."""
    if value is None:
        return NONE_TEXT
    if isinstance(value, list):
        names = [name for name, offsets in NAMED_OFFSETS.items() if value == [list(offset) for offset in offsets]]
        return names[0] if names else [_to_shorthand(item) for item in value]
    if isinstance(value, dict):
        is_plain_tap = list(value) == ["source"]
        value |= {key: _abbreviate_mechanisms(value[key]) for key in MECHANISM_KEYS if key in value}
        return value["source"] if is_plain_tap else {key: _to_shorthand(item) for key, item in value.items()}
    return value


def _abbreviate_mechanisms(value: Any) -> Any:
    """Omit a mechanism's default name, and replace a mechanism that has only defaults with its kind."""
    if isinstance(value, list):
        return list(map(_abbreviate_mechanisms, value))
    table = {key: item for key, item in value.items() if (key, item) != ("name", value["kind"])}
    return table if len(table) > 1 else table["kind"]
