"""A continuous circuit as one list of operations, from which every back end starts.

a sheet's output → terminals (release rules, delay) → projection (sum over a field) → receptors → a membrane
"""

from collections.abc import Hashable
from functools import cached_property, lru_cache

from retina_sim.circuits.continuous.synapses import Synapse
from retina_sim.circuits.geometry import SheetShape
from retina_sim.network.dependencies import Dependencies
from retina_sim.network.expressions import Expression, Variable, get_variable
from retina_sim.network.lowering import mechanisms
from retina_sim.network.lowering.cables import CableSheet, lower_cable
from retina_sim.network.lowering.interventions import InterventionTerms
from retina_sim.network.lowering.membranes import lower_membrane
from retina_sim.network.lowering.options import LoweringOptions
from retina_sim.network.lowering.population import Population
from retina_sim.network.lowering.sheet import LoweredSheet
from retina_sim.network.lowering.synapses import lower_synapses
from retina_sim.network.lowering.terminals import Terminals, get_sharing_key
from retina_sim.network.network import Network
from retina_sim.network.operations import Block, Operation, list_targets


class System:
    """Terminals and projections read the previous step's outputs and come first, so feedback needs no ordering."""

    def __init__(self, network: Network, options: LoweringOptions) -> None:
        self.network, self.options, self._terminals = network, options, dict[Hashable, Terminals]()
        interventions = InterventionTerms(network, options.interventions)
        self.sheets = {
            name: (CableSheet if sheet.cable else LoweredSheet)(network, name, options, interventions)
            for name, sheet in network.sheets.items()
        }
        for sheet in self.sheets.values():
            mechanisms.lower_interventions(sheet)
            mechanisms.lower_light(sheet)
            lower_synapses(sheet, self._get_terminals)
            mechanisms.lower_mechanisms(sheet)
            if isinstance(sheet, CableSheet):
                lower_cable(sheet)
            else:
                lower_membrane(sheet)
        self.terminals = {item.name: item for item in self._terminals.values() if item.operations}
        self.populations: dict[str, Population] = {**self.sheets, **self.terminals}
        self.schedules = list(interventions.schedules.values())
        self.operations: list[Operation] = [
            *self.schedules,
            *(operation for terminals in self.terminals.values() for operation in terminals.operations),
            *(operation for sheet in self.sheets.values() for operation in sheet.inputs),
            *(block for sheet in self.sheets.values() for block in sheet.blocks),
        ]

    def list_operations[T](self, kind: type[T]) -> list[T]:
        return [operation for operation in self.operations if isinstance(operation, kind)]

    def get_shape(self, population: str) -> SheetShape:
        return self.network.state_shapes[self.populations[population].sheet]

    def get_sheet_name(self, leaf: Expression) -> str:
        """Return the name of the sheet whose cells or terminals have the variable that `leaf` reads."""
        return self.populations[get_variable(leaf).population].sheet

    @cached_property
    def variables(self) -> list[Variable]:
        """Every variable that an operation assigns, except the temporaries."""
        targets = dict.fromkeys(variable for operation in self.operations for variable in list_targets(operation))
        return [variable for variable in targets if variable.definition is None]

    @cached_property
    def state_variables(self) -> list[Variable]:
        """The voltages, and the other variables that obey a differential equation."""
        assignments = (item for block in self.list_operations(Block) for item in block.assignments)
        relaxing = (item.variable for item in assignments if item.tau_ms is not None)
        return list(dict.fromkeys([*(sheet.voltage for sheet in self.sheets.values()), *relaxing]))

    @cached_property
    def dependencies(self) -> Dependencies:
        return Dependencies(self.operations, self.options.is_stochastic)

    def _get_terminals(self, synapse: Synapse, path: str) -> Terminals:
        key, source = get_sharing_key(synapse) if self.options.shares_terminals else path, synapse.source.source
        if key not in self._terminals:
            name = f"{source}\0{sum(bool(item.operations) for item in self._terminals.values())}"  # never a sheet's
            self._terminals[key] = Terminals(name, self.sheets[source], synapse, path)
        return self._terminals[key]


@lru_cache(maxsize=8)
def build_system(network: Network, options: LoweringOptions) -> System:
    return System(network, options)
