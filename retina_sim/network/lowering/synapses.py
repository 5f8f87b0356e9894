"""Lowering of the postsynaptic side of synapses:  a sum over the field → receptors → a dendrite or the soma."""

from collections.abc import Callable

from retina_sim.circuits.continuous.synapses import Synapse
from retina_sim.circuits.mechanisms.base import Current
from retina_sim.circuits.mechanisms.receptors import ExponentialReceptor
from retina_sim.network.expressions import Term
from retina_sim.network.lowering.membranes import compute_branch_current
from retina_sim.network.lowering.population import CurrentSum, LabeledCurrent, format_label
from retina_sim.network.lowering.sheet import LoweredSheet
from retina_sim.network.lowering.terminals import Terminals
from retina_sim.network.lowering.tracing import TracedMechanism
from retina_sim.network.operations import STEP, Assignment, Projection
from retina_sim.network.wiring import wire_synapse

SYNAPSE_SYMBOLS = {"conductance_ns": "gmax_{}", "reversal_mv": "E_{}", "current_pa": "Imax_{}", "saturation": "smax_{}"}
DENDRITE_SYMBOLS = {"threshold_pa": "Ith_dendrite", "saturation_pa": "Isat_dendrite"}


def lower_synapses(sheet: LoweredSheet, get_terminals: Callable[[Synapse, str], Terminals]) -> None:
    """Lower each synapse of `sheet`. `get_terminals` receives a synapse and its path."""
    description = sheet.description
    branches = description.branches
    if description.dendrites:
        dendrites = sheet.add_parameters(DENDRITE_SYMBOLS, vars(description.dendrites), f"{sheet.name}.dendrites")
    for branch in branches:
        total = CurrentSum(sheet.name, "branch")
        for synapse in branch:
            label, assignments, current, _ = _lower_synapse(sheet, synapse, get_terminals)
            sheet.currents.append(LabeledCurrent(label, current, "branch"))
            sheet.add_block([*assignments, *total.add_currents([current])])
        current = Current(current_pa=compute_branch_current(dendrites, total.drive))
        sheet.add_block(sheet.add_currents(f"branch{branch[0].branch}", [current]))
    for synapse in description.synapses:
        if not any(synapse in branch for branch in branches):
            label, assignments, current, compartments = _lower_synapse(sheet, synapse, get_terminals)
            sheet.add_block([*assignments, *sheet.add_currents(label, [current])], compartments=compartments)


def _lower_synapse(
    sheet: LoweredSheet, synapse: Synapse, get_terminals: Callable[[Synapse, str], Terminals]
) -> tuple[str, list[Assignment], Current, range | None]:
    """Return the synapse's label, the update of its receptors, its current, and the compartments that contain it."""
    path = f"{sheet.name}.{synapse.name}"
    label = format_label(synapse.name, f"synapse{sheet.description.synapses.index(synapse)}")
    terminals, total = get_terminals(synapse, path), sheet.add_variable(f"input_{label}")
    wiring = wire_synapse(sheet.network, sheet.description, synapse, terminals.carries_spikes)
    sheet.inputs.append(Projection(terminals.output, total, wiring, path, terminals.carries_spikes))
    fraction, compartments, _ = sheet.build_fraction_placement(label, wiring.fractions)
    weights = sheet.add_parameters(
        {k: symbol.format(label) for k, symbol in SYNAPSE_SYMBOLS.items()}, vars(synapse), path
    )
    if synapse.receptor:
        receptor = TracedMechanism(sheet, type(synapse.receptor), vars(synapse.receptor), f"{path}.receptor", label)
    else:
        receptor = TracedMechanism(sheet, ExponentialReceptor, vars(synapse), path, label)

    signals = sheet.build_signals(label)
    transmitter = total * (_compute_spike_area(sheet, receptor) / STEP) if terminals.carries_spikes else total
    assignments = receptor.advance_states({**signals, "transmitter": lambda: transmitter})
    open_fraction = receptor.call_method("compute_conductance", signals)
    if synapse.saturation is not None:
        open_fraction = open_fraction / (1 + abs(open_fraction) / weights.saturation)
    open_fraction = open_fraction * sheet.interventions.get_synapse_factor(sheet.name, synapse)
    if synapse.conductance_ns is None:
        return label, assignments, Current(current_pa=weights.current_pa * fraction * open_fraction), compartments
    conductance = weights.conductance_ns * fraction * open_fraction
    sheet.conductances[synapse.transmitter] = sheet.conductances.get(synapse.transmitter, 0) + conductance
    return label, assignments, Current(conductance, weights.reversal_mv), compartments


def _compute_spike_area(sheet: LoweredSheet, receptor: TracedMechanism) -> Term:
    signals = sheet.build_signals(receptor.label)
    if receptor.instance.compute_spike_area:
        return receptor.call_method("compute_spike_area", signals)
    return receptor.advance_states({**signals, "transmitter": lambda: 0.0})[0].tau_ms
