"""The study: each gate's truth table, over a grid of conductances, diameters and reversal potentials."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
import pandas as pd

from retina_sim.circuits.morphologies.morphology import Morphology
from retina_sim.core.errors import InputError
from retina_sim.core.parameters import OneOrMore, Range
from retina_sim.core.progress import LazyProgressBar
from retina_sim.studies.dendritic_logic import figure
from retina_sim.studies.dendritic_logic.criterion import divide_responses, judge_responses
from retina_sim.studies.dendritic_logic.gates import (
    PLACEMENTS,
    Gate,
    build_and_not_gate,
    build_forked_gate,
    build_three_branch_gate,
)
from retina_sim.studies.dendritic_logic.simulation import MAX_CONDUCTANCE_NS, simulate_gate
from retina_sim.viz.style import Figure

Values = float | str | Sequence[float | str]
Conductances = Annotated[Values, OneOrMore(Range(0.01, MAX_CONDUCTANCE_NS, "nS"))]
GRID_LEVELS = ["reversal_mv", "diameter_um", "excitation_ns", "inhibition_ns"]


@dataclass(frozen=True, repr=False, eq=False)
class DendriticLogic:
    """The result of `map_dendritic_logic`. A *condition* is a reversal potential, a diameter and two conductances.

    Parameters
    ----------
    gates
        By name, such as "Figure 2": its `morphology`, its synapses' `sites`, its rows of `inputs` and their `expected`
        output.
    responses
        For each gate, the soma's voltage above rest in mV, with a row for each condition and a column for each row of
        `inputs`.
    verdicts
        For each gate and condition: `lowest_true_mv`, `highest_false_mv`, their ratio `separation`, and the `verdict`.
    """

    gates: dict[str, Gate]
    responses: dict[str, pd.DataFrame]
    verdicts: pd.DataFrame

    @property
    def summary(self) -> pd.DataFrame:
        """The number of conditions with each verdict, for each gate."""
        return pd.crosstab(self.verdicts.gate, self.verdicts.verdict, dropna=False).loc[list(self.gates)]

    @property
    def placement(self) -> pd.DataFrame:
        """Figure 1's response without inhibition over that with it: `on_path`, `beyond` and `other_stem`.

        A ratio is infinite where inhibition leaves no depolarization. The table is empty if Figure 1 was not run.
        """
        if "Figure 1" not in self.gates:
            return pd.DataFrame(columns=[*GRID_LEVELS, *PLACEMENTS.values()])
        responses = self.responses["Figure 1"]
        excited_mv = responses.loc[:, self.gates["Figure 1"].inputs.a].to_numpy()  # alone, then with each placement
        ratios = divide_responses(excited_mv[:, :1], excited_mv[:, 1:])
        return pd.DataFrame(ratios, responses.index, list(PLACEMENTS.values())).reset_index()

    def plot_truth_tables(self) -> Figure:
        """Draw each gate's dendrites beside its truth table, in its best condition at the reversal nearest to rest."""
        return figure.plot_truth_tables(self.gates, self.responses, self.verdicts)

    def plot_verdicts(self) -> Figure:
        """Draw each gate's verdict in every condition."""
        return figure.plot_verdicts(self.verdicts)

    def __repr__(self) -> str:
        return f"<DendriticLogic: conditions with each verdict>\n{self.summary.rename_axis(index=None, columns=None)}"


def map_dendritic_logic(
    figures: Annotated[int | Sequence[int], OneOrMore(Range(1, 3), int)] = (1, 2, 3),
    *,
    excitation_ns: Conductances = (0.3, 1, 3, 10, 30, 100),
    inhibition_ns: Conductances = (1, 3, 10, 30, 100),
    diameter_um: Annotated[Values, OneOrMore(Range(0.05, 20, "um"))] = (0.25, 0.5, 1, 2),
    reversal_mv: Annotated[Values, OneOrMore(Range(-150, 0, "mV"))] = (-60, -65, -80),
    morphology: Morphology | None = None,
    progress: bool = True,
) -> DendriticLogic:
    """Simulate the dendrites of Hua et al.'s Figures 1 to 3 as cables, and map where they compute the paper's logic.

    The logic *holds* if the soma's lowest depolarization among the true rows is at least twice its highest among the
    false rows, and at least 1 mV above it. Figure 1's true rows include inhibition off the path to the soma; if only
    those break the margin, the veto is *unspecific*. Otherwise the verdict is *narrow* if a threshold still separates
    the rows, and *fails* if none does.

    Parameters
    ----------
    figures
        The numbers of the paper's figures to simulate. Figure 3 gives four gates: with 3 shared or 9 independent
        inputs, and with passive or NMDA excitation.
    excitation_ns, inhibition_ns
        The conductances of an active synapse. Excitation reverses at 0 mV.
    diameter_um
        The diameters of the dendrites.
    reversal_mv
        The reversal potentials of inhibition. The cell rests at -60 mV.
    morphology
        A cell for Figure 1, in place of a soma with two straight dendrites. It is simulated without any reduction, at
        each `diameter_um` and with its own diameters, which the tables list as NaN.
    progress
        Whether a long run shows a progress bar.

    References
    ----------
    Hua, Todo, Tang, Tao, Li and Inoue (2022). A Novel Bio-Inspired Motion Direction Detection Mechanism in Binary and
    Grayscale Background. *Mathematics* 10(20), 3767. doi:10.3390/math10203767

    Examples
    --------
    >>> logic = rs.studies.map_dendritic_logic(1, excitation_ns=10, inhibition_ns=30, reversal_mv=-60)
    >>> dict(zip(logic.verdicts.diameter_um, logic.verdicts.verdict))
    {0.25: 'holds', 0.5: 'holds', 1.0: 'holds', 2.0: 'unspecific'}
    """
    gates, responses, verdicts = _build_gates(np.atleast_1d(figures).tolist(), morphology), {}, []
    reversals_mv, diameters_um = np.unique(reversal_mv)[::-1].tolist(), np.unique(diameter_um).tolist()
    pairs_ns = np.array(list(itertools.product(np.unique(excitation_ns), np.unique(inhibition_ns))), float)
    with LazyProgressBar("dendritic logic", sum(len(gate.inputs) for gate in gates), "row", progress) as advance_bar:
        for gate in gates:
            traced_diameters = [np.nan] if morphology and gate.name == "Figure 1" else []
            circuits = list(itertools.product(reversals_mv, diameters_um + traced_diameters))
            conductances_ns, parts = _compute_conductances(gate, pairs_ns), []
            for reversal, diameter in circuits:
                parts.append(simulate_gate(gate.set_diameter(diameter), conductances_ns, reversal))
                advance_bar(len(gate.inputs) / len(circuits))
            rows = [(*circuit, *pair) for circuit in circuits for pair in pairs_ns]
            conditions = pd.DataFrame(rows, columns=GRID_LEVELS, dtype=float)
            responses_mv = np.reshape(parts, (len(conditions), len(gate.inputs)))
            responses[gate.name] = pd.DataFrame(responses_mv, pd.MultiIndex.from_frame(conditions))
            conditions.insert(0, "gate", gate.name)
            verdicts.append(conditions.join(judge_responses(gate, responses_mv)))
    return DendriticLogic({gate.name: gate for gate in gates}, responses, pd.concat(verdicts, ignore_index=True))


def _build_gates(figures: Sequence[int], morphology: Morphology | None) -> list[Gate]:
    if morphology and 1 not in figures:
        raise InputError(f"morphology applies to Figure 1 only, but figures is {figures}")
    gates = [build_and_not_gate(morphology)] if 1 in figures else []
    gates += [build_forked_gate()] if 2 in figures else []
    if 3 in figures:
        gates += itertools.starmap(build_three_branch_gate, itertools.product((True, False), (False, True)))
    return gates


def _compute_conductances(gate: Gate, pairs_ns: np.ndarray) -> np.ndarray:
    """Return (pair and row of inputs, site) in nS, for `pairs_ns` of (excitation, inhibition)."""
    weights = np.column_stack([gate.inputs[site.input_name] * site.weight for site in gate.sites])
    active_ns = pairs_ns[:, [int(site.is_inhibitory) for site in gate.sites]]
    return (active_ns[:, None] * weights).reshape(-1, len(gate.sites))
