"""Sheets and terminals as Brian2 groups, each with the values of its parameters."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from retina_sim.backends.brian2.continuous import cables, spec
from retina_sim.backends.brian2.continuous.equations import format_equations, format_symbol
from retina_sim.backends.brian2.continuous.printer import UNITS, format_si_unit, get_si_scale
from retina_sim.backends.brian2.continuous.spec import FILM, RING, GroupSpec, LinkSpec, Values
from retina_sim.backends.brian2.continuous.update_code import UpdateCode
from retina_sim.backends.brian2.names import format_group_name
from retina_sim.circuits.continuous.membranes import REFRACTORY_FLAG
from retina_sim.network.dependencies import list_leaves
from retina_sim.network.expressions import Variable, get_variable
from retina_sim.network.lowering.population import Population
from retina_sim.network.lowering.sheet import LoweredSheet
from retina_sim.network.lowering.terminals import Terminals
from retina_sim.network.operations import (
    NEGLIGIBLE_OUTPUT,
    Block,
    CableStep,
    Delay,
    LightInput,
    Operation,
    Projection,
    RandomInput,
    list_targets,
)
from retina_sim.network.system import System

CLOCK = "dt_relax : second (constant, shared)", "is_settling : 1 (constant, shared)"
LIGHT_INDEX = f"L_index = int({spec.IMAGE_INDICES}(t - t_start)) * N + i : integer (constant over dt)"
#: A delay line holds `delay_steps` values in a ring buffer, and then interpolates by `delay_fraction` of a step.
DELAY_MODEL = (
    "delay_stored : 1 (linked)",
    "delay_index = t_in_timesteps % (delay_steps + int(delay_steps == 0)) * N + i : integer (constant over dt)",
    "delay_steps : integer (constant, shared)",
    "delay_fraction : 1 (constant, shared)",
    "delay_overdue : 1",
)
DELAY_UPDATE = """\
due = int(delay_steps > 0) * delay_stored + int(delay_steps == 0) * {source}
delay_stored = {source}
{target} = due + delay_fraction * (delay_overdue - due)
delay_overdue = due"""
#: For a sheet with custom equations, which Brian2 itself integrates, thresholds and resets.
CUSTOM_THRESHOLD, CUSTOM_RESET = "v > V_th", "v = V_reset; g_adapt += adapt_jump"
CUSTOM_REFRACTORY = "t - lastspike < t_refractory - 1e-6 * dt"


def format_population_name(system: System, population: str) -> str:
    sheet = format_group_name(system.populations[population].sheet, system.sheets)
    return sheet if population in system.sheets else f"{sheet}_terminals{list(system.terminals).index(population)}"


def build_sheet_group(system: System, sheet: LoweredSheet, is_editable: bool) -> tuple[GroupSpec, Values]:
    """Return a sheet's group and values. If `is_editable`, each cell has its own membrane parameters."""
    name, custom = format_population_name(system, sheet.name), sheet.description.equations
    equations, links = (
        format_equations(sheet, sheet.assignment_blocks),
        [LinkSpec("t_start", spec.TIMER, "t_start")],
    )
    if custom:  # a user's definition replaces ours, unless their equations need ours
        custom_names = {"v", *re.findall(r"^\s*(\w+)\s*[=:]", custom.model, re.MULTILINE)} - {"I_input"}
        equations = {key: line for key, line in equations.items() if key not in custom_names or key in sheet.variables}
        equations["v"] = custom.model.replace(REFRACTORY_FLAG, "") if custom.keeps_builtin_spikes else custom.model
    per_cell = {
        sheet.alive.symbol,
        *(key for key, item in sheet.parameters.items() if is_editable and item.path.rpartition(".")[0] == sheet.name),
    }
    parameters, values = _declare_parameters(system, sheet, per_cell)
    lines = [*equations.values(), *_declare_variables([*sheet.inputs, *sheet.blocks], equations), *parameters, *CLOCK]
    lines += [
        f"{item.target.symbol} = {item.target.symbol}_values(t - t_start) : 1 (shared)" for item in system.schedules
    ]
    lines += ["t_start : second (linked)"]
    lines += cables.SHEET_MODEL if sheet.description.cable else ()
    for item in sheet.inputs:
        if isinstance(item, RandomInput) and item.indices is not None:
            lines.append(f"index_{item.target.symbol} : integer (constant)")
            values[f"{name}.index_{item.target.symbol}"] = item.indices.astype(np.int32)
    if sheet.description.light:
        lines, links = [*lines, LIGHT_INDEX], [*links, LinkSpec("L", name, FILM, "L_index", is_unique=True)]
    size, table = system.get_shape(sheet.name).size, FILM if sheet.description.light else None
    group = GroupSpec(name, size, "\n".join(lines), links=tuple(links), table=table)
    return _add_sheet_updates(group, sheet), values


def build_terminal_group(system: System, terminals: Terminals) -> tuple[GroupSpec, Values]:
    """Return the group and values of `terminals`. Those of spiking cells fire when they release."""
    name, code = format_population_name(system, terminals.name), UpdateCode(terminals, "local")
    blocks = [operation for operation in terminals.operations if isinstance(operation, Block)]
    terms = [term for block in blocks for item in block.assignments for term in item[1:]]
    equations, (parameters, values) = (
        format_equations(terminals, blocks),
        _declare_parameters(system, terminals, {"alive"}),
    )
    lines, links = [*equations.values(), *_declare_variables(terminals.operations, equations), *parameters, *CLOCK], []
    for operation in terminals.operations:
        if isinstance(operation, RandomInput):
            code.add_random_input(operation)
        elif isinstance(operation, Block):
            code.add_assignments(operation.assignments)
        elif isinstance(operation, Delay):
            code.lines.append(
                DELAY_UPDATE.format(source=code.format_term(operation.source), target=operation.target.symbol)
            )
            lines, links = [*lines, *DELAY_MODEL], [LinkSpec("delay_stored", name, RING, "delay_index", is_unique=True)]
            terms.append(operation.source)
    table, sheet_name = RING if links else None, format_population_name(system, terminals.sheet)
    for variable in sorted(set(map(get_variable, list_leaves(*terms))), key=lambda variable: variable.symbol):
        if variable.population == terminals.sheet:
            links.append(LinkSpec(format_symbol(variable, terminals), sheet_name, variable.symbol))
            lines.append(f"{links[-1].variable} : {format_si_unit(UNITS[variable.unit])} (linked)")
    return GroupSpec(
        name,
        system.get_shape(terminals.name).size,
        "\n".join(lines),
        str(code),
        updates=spec.TERMINAL_UPDATE,
        threshold=f"{terminals.output.symbol} > {NEGLIGIBLE_OUTPUT}" if terminals.carries_spikes else None,
        fires=spec.TERMINAL_SPIKES,
        links=tuple(links),
        table=table,
    ), values


def _add_sheet_updates(group: GroupSpec, sheet: LoweredSheet) -> GroupSpec:
    custom = sheet.description.equations
    update, final, settling = UpdateCode(sheet), UpdateCode(sheet, "_final"), UpdateCode(sheet, "local")
    late = UpdateCode(sheet, "local")
    for item in sheet.inputs:
        if isinstance(item, RandomInput):
            update.add_random_input(item)
    for block in sheet.blocks:
        if isinstance(block, CableStep):
            conductance, current = map(update.format_term, block.equation, ("nS", "pA"), strict=True)
            update.lines += [f"cable_load = {conductance}", f"cable_current = {current}"]
            late.lines.append(f"v = {block.rest_mv.symbol} + cable_voltage")
        elif not isinstance(block, Block):  # a sum over each cell, which synapses compute
            continue
        elif block.role == "membrane" and sheet.description.cable:
            late.add_assignments(block.assignments)
        elif block.role == "mechanism" or (block.role == "membrane" and not custom):
            update.add_assignments(block.assignments)
        elif not custom:
            settling.add_assignments(block.assignments)
        elif block.role == "membrane" and not sheet.description.has_custom_spikes:
            final.add_assignments(block.assignments[0 if sheet.is_spiking else 1 :])  # a graded voltage is integrated
    (late if sheet.description.cable else final).lines += [
        f"{item.target.symbol} = 0" for item in sheet.inputs if isinstance(item, Projection) and item.carries_spikes
    ]
    if custom:
        group = replace(group, custom_model=custom.model, method=custom.method)
    if custom and sheet.description.has_custom_spikes:
        final.lines += ["output = 0", "spike_phase = 0.5"]
        threshold = f"({custom.threshold or CUSTOM_THRESHOLD}) and {final.format_term(sheet.can_fire)} > 0"
        reset = f"{CUSTOM_RESET if custom.reset is None else custom.reset}\noutput = 1"
        group = replace(group, threshold=threshold, reset=reset, refractory=CUSTOM_REFRACTORY)
    elif sheet.is_spiking:
        group = replace(group, threshold=f"output > {NEGLIGIBLE_OUTPUT}")
    group = replace(group, late_update=str(late), late_updates=cables.SOLVED)
    return replace(group, update=str(update), final_update=str(final), settling_update=str(settling))


def _declare_variables(operations: Sequence[Operation], defined: dict[str, str]) -> Iterator[str]:
    """Yield the declarations of the variables that `operations` assign, other than those that are `defined`."""
    declared: set[Variable] = set()
    for operation in operations:
        is_summed = isinstance(operation, Projection) and not operation.carries_spikes
        for variable in list_targets(operation):
            if variable.definition is None and variable.symbol not in defined and variable not in declared:
                declared.add(variable)
                flags = " (linked)" if is_summed or isinstance(operation, LightInput) else ""
                yield f"{variable.symbol} : {format_si_unit(UNITS[variable.unit])}{flags}"
            if is_summed:
                yield f"index_{variable.symbol} : integer (constant)"
            elif isinstance(operation, RandomInput):
                yield f"key_{variable.symbol} : 1 (constant, shared)"


def _declare_parameters(system: System, population: Population, per_cell: set[str]) -> tuple[list[str], Values]:
    name, size = format_population_name(system, population.name), system.get_shape(population.name).size
    lines, values = list[str](), Values()
    for symbol, parameter in population.parameters.items():
        value = parameter.value * get_si_scale(parameter.unit)
        is_shared = not (np.ndim(value) or symbol in per_cell)
        lines.append(f"{symbol} : {format_si_unit(UNITS[parameter.unit])} (constant{', shared' * is_shared})")
        values[f"{name}.{symbol}"] = value if is_shared else np.broadcast_to(value, size)
    return lines, values
