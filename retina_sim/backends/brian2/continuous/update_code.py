"""A population's operations as the abstract code of a Brian2 state updater.

Brian2's own methods advance all variables from their previous values, and round each spike to the time step. This code
solves the same equations in the order of the other back ends, and with exact threshold crossings.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from retina_sim.backends.brian2.continuous.equations import format_symbol
from retina_sim.backends.brian2.continuous.printer import ExpressionPrinter, Printed, Unit, print_name
from retina_sim.network.dependencies import list_leaves
from retina_sim.network.expressions import Expression, LaggedValue, Parameter, Term, Variable
from retina_sim.network.lowering.population import Population
from retina_sim.network.operations import INTERVAL, Assignment, RandomInput


class UpdateCode:
    """Collects statements. Local variables are named `prefix` and a number."""

    def __init__(self, population: Population, prefix: str = "_") -> None:
        self.population, self.lines, self._prefix = population, list[str](), prefix
        self._locals: dict[Expression, Printed] = {}  # of temporaries, and of overwritten previous values

    def __str__(self) -> str:
        return "\n".join(self.lines)

    def add_random_input(self, item: RandomInput) -> None:
        name = item.target.symbol
        index = "i" if item.indices is None else f"index_{name}"
        self.lines.append(f"{name} = draw_{item.distribution}(key_{name}, t_in_timesteps + 1, {index})")

    def add_assignments(self, assignments: Iterable[Assignment]) -> None:
        values = {item.variable: _get_new_value(item) for item in assignments}
        printer = self._build_printer(values.values())
        lagged = {leaf.variable for leaf in list_leaves(*values.values()) if isinstance(leaf, LaggedValue)}
        for variable, value in values.items():
            text = printer.format_term(value, variable.unit)
            if variable.definition is not None:
                self._locals[variable] = print_name(self._define_local(text), variable.unit)
                continue
            if variable in lagged:
                self._locals[variable.previous] = print_name(self._define_local(variable.symbol), variable.unit)
            self.lines.append(f"{variable.symbol} = {text}")

    def format_term(self, term: Term, unit: str = "") -> str:
        return self._build_printer([]).format_term(term, unit)

    def _build_printer(self, terms: Iterable[Term]) -> ExpressionPrinter:
        return ExpressionPrinter(terms, self._read_leaf, self._define_local)

    def _define_local(self, text: str, unit: Unit = ()) -> str:
        name = f"{self._prefix}{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def _read_leaf(self, leaf: Any) -> Any:
        if leaf in self._locals:
            return self._locals[leaf]
        if isinstance(leaf, Parameter):
            return print_name(leaf.symbol, leaf.unit)
        if isinstance(leaf, LaggedValue) and leaf.lag != 1:
            return leaf.interpolate_value()
        variable: Variable = leaf.variable if isinstance(leaf, LaggedValue) else leaf
        is_stored = variable.definition is None  # otherwise other code assigns it, so it is computed again
        return print_name(format_symbol(variable, self.population), variable.unit) if is_stored else variable.definition


def _get_new_value(item: Assignment) -> Term:
    if item.tau_ms is None:
        return item.value
    return item.value + (item.variable.previous - item.value) * np.exp(-INTERVAL / item.tau_ms)
