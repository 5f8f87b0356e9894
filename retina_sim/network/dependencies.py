"""The graph of which variables each variable is computed from, and its feedback loops."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache

from retina_sim.network.expressions import Expression, LaggedValue, Term, Variable, get_variable, iter_nodes
from retina_sim.network.operations import Block, CableStep, CellSum, Delay, Operation, Projection, list_targets


class Dependencies:
    """A state's decay from its own previous value is no loop. With `ignores_resets`, nor is a membrane's reset."""

    def __init__(self, operations: Iterable[Operation], ignores_resets: bool) -> None:
        self.reads: dict[Variable, list[Expression]] = defaultdict(list)  #: in the order of the operations
        for operation in operations:
            if isinstance(operation, Block):
                is_reset = ignores_resets and operation.role == "membrane"
                ignored = {variable.previous for variable in list_targets(operation) if is_reset}
                for variable, *terms in operation.assignments:
                    self.reads[variable] += [leaf for leaf in list_leaves(*terms) if leaf not in ignored]
            elif isinstance(operation, CableStep):
                self.reads[operation.target] += list_leaves(*operation.equation)
            else:
                has_source = isinstance(operation, Projection | Delay | CellSum)
                self.reads[operation.target] += [operation.source] if has_source else []  # type: ignore[union-attr]
        self._bits = bits = {variable: 1 << index for index, variable in enumerate(self.reads)}
        #: For each variable, a bit for each one from which it is computed directly or indirectly.
        self._ancestors = ancestors = dict.fromkeys(self.reads, 0)
        sources = {variable: set(map(get_variable, leaves)) for variable, leaves in self.reads.items()}
        previous = None
        while previous != ancestors:
            previous = dict(ancestors)
            for variable, direct_sources in sources.items():
                for source in direct_sources:
                    ancestors[variable] |= ancestors[source] | bits[source]
        loop_bits = sum(bits[variable] & ancestors[variable] for variable in ancestors)
        #: The variables that are in a loop, or computed from one that is.
        self.looped = {variable for variable in ancestors if ancestors[variable] & loop_bits}

    def depends_on(self, variable: Variable, source: Variable) -> bool:
        return bool(self._ancestors[variable] & self._bits[source])

    def get_loop(self, variable: Variable) -> list[Variable]:
        """Return the variables that form a loop with `variable`, in the order of the operations, if there is one."""
        if not self.depends_on(variable, variable):
            return []
        return [other for other in self.reads if self.depends_on(variable, other) and self.depends_on(other, variable)]

    def count_settling_steps(self) -> int:
        """Return how many steps of infinite length bring all variables outside `looped` to their steady state."""

        @cache
        def count_steps(variable: Variable) -> int:
            leaves = self.reads[variable]
            return max((count_steps(get_variable(leaf)) + isinstance(leaf, LaggedValue) for leaf in leaves), default=1)

        return max((count_steps(variable) for variable in self.reads if variable not in self.looped), default=0)


def list_leaves(*terms: Term, inline_temporaries: bool = False) -> list[Expression]:
    """Return the variables and lagged values that `terms` read."""
    nodes = iter_nodes(*terms, inline_temporaries=inline_temporaries)
    return [node for node in nodes if isinstance(node, Variable | LaggedValue)]
