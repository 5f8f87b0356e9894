"""A population's model: the differential equations and currents that Brian2 shows, records and lets users build on."""

from collections.abc import Sequence
from typing import Any

from retina_sim.backends.brian2.continuous.printer import UNITS, ExpressionPrinter, Unit, format_si_unit, print_name
from retina_sim.network.expressions import Expression, LaggedValue, Parameter, Variable, is_number
from retina_sim.network.lowering.population import Population
from retina_sim.network.lowering.sheet import LoweredSheet
from retina_sim.network.operations import SHARED, Block


def format_symbol(variable: Variable, population: Population) -> str:
    """Return the name of `variable` in the group of `population`. Terminals link to their sheet's variables."""
    return variable.symbol if variable.population in (population.name, SHARED) else f"source_{variable.symbol}"


def format_equations(population: Population, blocks: Sequence[Block]) -> dict[str, str]:
    """Return the line that defines each state variable and each subexpression, by name."""
    lines: dict[str, str] = {}
    assignments = [item for block in blocks if block.role != "settling" for item in block.assignments]
    is_sheet = isinstance(population, LoweredSheet)
    states = [
        item for item in assignments if item.tau_ms is not None and not (is_sheet and item.variable.symbol == "v")
    ]

    def read_leaf(leaf: Expression) -> Any:
        if isinstance(leaf, Parameter):
            return print_name(leaf.symbol, leaf.unit)
        variable = leaf.variable if isinstance(leaf, LaggedValue) else leaf
        assert isinstance(variable, Variable)
        is_stored = variable.definition is None
        return print_name(format_symbol(variable, population), variable.unit) if is_stored else variable.definition

    def define_subexpression(text: str, unit: Unit, name: str = "") -> str:
        name = name or f"term{len(lines)}"
        lines[name] = f"{name} = {text} : {format_si_unit(unit)}"
        return name

    def define_named(name: str, term: Any, unit: str) -> None:
        if (text := printer.format_term(term, unit)) != name:
            define_subexpression(text, UNITS[unit], name)
        if isinstance(term, Expression) and term.operands:
            printer.names[term] = print_name(name, unit)

    derivatives = [(item.value - item.variable) / item.tau_ms for item in states]
    outputs = [item.value for item in assignments if is_sheet and item.variable.symbol == "output"]
    terms = [*derivatives, *outputs, *(term for _, current, _ in population.currents for term in current[:3])]
    printer = ExpressionPrinter(terms, read_leaf, define_subexpression)
    if isinstance(population, LoweredSheet):
        for label, (conductance, reversal, constant, _), _ in population.currents:
            if not is_number(conductance, 0):
                define_named(f"g_{label}", conductance, "nS")
            define_named(f"I_{label}", conductance * (reversal - population.voltage) + constant, "pA")
        lines = _format_membrane(population) | lines
        if not population.is_spiking:
            define_named("release", outputs[0], "")
    for variable, value, tau_ms in states:
        target, tau = printer.format_term(value, variable.unit), printer.format_term(tau_ms, "ms")
        tau = tau if tau.isidentifier() else f"({tau})"
        name, unit = variable.symbol, format_si_unit(UNITS[variable.unit])
        lines[name] = f"d{name}/dt = ({target} - {name}) / {tau} : {unit}"
    return lines


def _format_membrane(sheet: LoweredSheet) -> dict[str, str]:
    inputs = [item for item in sheet.currents if item.destination == "input"]
    currents = ["I_input", *(f"I_{item.label}" for item in sheet.currents if item.destination == "membrane")]
    conductances = [f"g_{item.label}" for item in inputs if not is_number(item.current.conductance_ns, 0)]
    return {
        "v": "v : volt"
        if sheet.description.cable
        else f"dv/dt = (g_L * (E_L - v) + {' + '.join(currents)}) / C_m : volt",
        "I_input": f"I_input = {' + '.join(f'I_{item.label}' for item in inputs) or '0 * amp'} : amp",
        "g_input": f"g_input = {' + '.join(conductances) or '0 * siemens'} : siemens",
    }
