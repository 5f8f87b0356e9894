"""The study's figures: each gate's schematic beside its truth table, and the map of verdicts."""

import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Patch

from retina_sim.studies.dendritic_logic.criterion import FAILS, MIN_GAP_MV, MIN_SEPARATION, VERDICTS
from retina_sim.studies.dendritic_logic.gates import Gate
from retina_sim.studies.dendritic_logic.simulation import REST_MV
from retina_sim.viz import style

MAX_TABLE_ROWS, MAX_TICK_COUNT = 16, 6
TRUE_COLOR, FALSE_COLOR = style.BLUE, style.GRAY
SITE_STYLES = {False: (style.GREEN, "o"), True: (style.VERMILION, "s")}  # by `is_inhibitory`
VERDICT_COLORS = style.BLUE, style.ORANGE, "#B5DDF5", style.LIGHT_GRAY
VERDICT_LABELS = (
    f"holds: true rows ≥ {MIN_SEPARATION:g} × false rows, and ≥ {MIN_GAP_MV:g} mV above",
    "unspecific: inhibition off the path breaks that margin",
    "narrow: a threshold separates the rows, without that margin",
    "fails: no threshold separates the rows",
)


def plot_truth_tables(
    gates: Mapping[str, Gate], responses: Mapping[str, pd.DataFrame], verdicts: pd.DataFrame
) -> style.Figure:
    """Draw a row for each equation: its schematic, and the truth table of each of its gates."""
    groups = [list(group) for _, group in itertools.groupby(gates.values(), lambda gate: gate.equation)]
    figure = style.create_figure(11, 0.4 + 2.9 * len(groups))
    blocks = figure.subfigures(len(groups), 2, squeeze=False, width_ratios=[1, 2.3], hspace=0.05)
    for (left, right), group in zip(blocks, groups, strict=True):
        _draw_schematic(left.add_subplot(), group[0])
        for panel, gate in zip(right.subplots(1, len(group), squeeze=False)[0], group, strict=True):
            condition = _select_condition(verdicts[verdicts.gate == gate.name].reset_index(drop=True))
            _draw_truth_table(panel, gate, responses[gate.name].to_numpy()[condition["index"]], condition)
    handles = [
        Line2D([], [], color=color, marker=marker, linestyle="", label=label)
        for (color, marker), label in zip(SITE_STYLES.values(), ("excitatory", "inhibitory"), strict=True)
    ]
    bars = [Patch(color=TRUE_COLOR, label="the logic gives 1"), Patch(color=FALSE_COLOR, label="the logic gives 0")]
    threshold = Line2D([], [], color=style.FOREGROUND, linestyle="--", linewidth=1, label="a separating threshold")
    soma = Line2D([], [], color=style.GRAY, marker="o", mfc=style.LIGHT_GRAY, ms=12, linestyle="", label="soma")
    figure.legend(handles=[soma, *handles, *bars, threshold], loc="outside upper center", ncols=6, frameon=False)
    return figure


def _select_condition(verdicts: pd.DataFrame) -> pd.Series:
    """Return the row with the reversal nearest to rest, then the best verdict, then the largest separation."""
    keys = (-verdicts.separation, verdicts.verdict.cat.codes, (verdicts.reversal_mv - REST_MV).abs())
    return verdicts.reset_index().iloc[np.lexsort(keys)[0]]


def _draw_schematic(panel: Axes, gate: Gate) -> None:
    morphology = gate.morphology
    panel.add_collection(LineCollection(list(morphology.frusta.ends_um[..., :2]), color=style.GRAY, linewidth=1.5))
    soma_radius_um = morphology.skeleton.soma_radius_um
    panel.add_patch(Circle((0, 0), soma_radius_um, facecolor=style.LIGHT_GRAY, edgecolor=style.GRAY, zorder=2))
    for compartment in sorted({site.compartment for site in gate.sites}):
        sites = [site for site in gate.sites if site.compartment == compartment]
        color, marker = SITE_STYLES[sites[0].is_inhibitory]
        x_um, y_um = morphology.compartments.positions_um[compartment, :2]
        panel.plot(x_um, y_um, marker, color=color, markersize=8)
        # Label excitation above the dendrite and inhibition below it, on the side away from a sloping dendrite.
        side = -1 if sites[0].is_inhibitory else 1
        alignment = ("center", "right", "left")[int(side * np.sign(round(x_um) * round(y_um)))]
        label = ", ".join(site.input_name for site in sites)
        text = panel.annotate(label, (x_um, y_um), (0, 13 * side), textcoords="offset points")
        text.set(color=color, ha=alignment, va="center", bbox={"color": "white", "pad": 0})
    panel.margins(0.08)
    panel.set_title(f"{gate.name.partition(',')[0]}\n{gate.equation}", fontsize="medium", fontweight="bold")
    panel.set_aspect("equal", "datalim")
    panel.set_axis_off()


def _draw_truth_table(panel: Axes, gate: Gate, responses_mv: np.ndarray, condition: pd.Series) -> None:
    expected, positions = gate.expected.to_numpy(), np.arange(len(responses_mv))
    colors = np.where(expected, TRUE_COLOR, FALSE_COLOR)
    if len(positions) <= MAX_TABLE_ROWS:
        bars = panel.bar(positions, responses_mv, color=colors)
        panel.bar_label(bars, fmt="{:z.1f}", fontsize="small", padding=2, bbox={"color": "white", "pad": 0})
        table = gate.inputs.assign(logic=expected).astype(int).astype(str)
        panel.set_xticks(positions, ["\n".join(row) for row in table.to_numpy()])
        panel.tick_params("x", length=0, pad=4)
        panel.annotate(
            "\n".join(table),
            (0, 0),
            (-2, -4),
            xycoords="axes fraction",
            textcoords="offset points",
            ha="right",
            va="top",
        )
    else:
        order = np.lexsort((responses_mv, expected))
        panel.bar(positions, responses_mv[order], width=1, color=colors[order], antialiased=False)
        panel.set(xticks=[], xlabel=f"all {len(positions)} rows, sorted")
    if condition.verdict != FAILS and condition.lowest_true_mv > condition.highest_false_mv:
        threshold_mv = (condition.lowest_true_mv + condition.highest_false_mv) / 2
        panel.axhline(threshold_mv, color=style.FOREGROUND, linestyle="--", linewidth=1)
    variant = f"{gate.name.partition(', ')[2]}: ".removeprefix(": ")
    panel.set_title(
        f"{variant}{condition.verdict}, separation {condition.separation:.3g}\n"
        f"exc. {condition.excitation_ns:.3g} nS, inh. {condition.inhibition_ns:.3g} nS at "
        f"{condition.reversal_mv:g} mV, {_format_diameter(condition.diameter_um)}",
        fontsize=9.5,
    )
    panel.set_ylabel("mV above rest")
    panel.margins(x=0.01, y=0.15)
    style.remove_spines(panel)


def plot_verdicts(verdicts: pd.DataFrame) -> style.Figure:
    """Draw a panel of excitation against inhibition for each gate (rows), and reversal and diameter (columns)."""
    names, diameters_um = verdicts.gate.unique(), np.unique(verdicts.diameter_um)
    reversals_mv = verdicts.reversal_mv.unique()
    figure = style.create_figure(max(9, 2 + 0.85 * len(reversals_mv) * len(diameters_um)), 2.1 + 1.05 * len(names))
    widths = [len(diameters_um) + 1.8 * (index == 0) for index in range(len(reversals_mv))]
    blocks = figure.subfigures(1, len(reversals_mv), squeeze=False, width_ratios=widths, wspace=0.03)[0]
    for block, reversal_mv in zip(blocks, reversals_mv, strict=True):
        block.suptitle(f"inhibition reverses at {reversal_mv:g} mV" + " (rest)" * int(reversal_mv == REST_MV))
        block.supxlabel("inhibition (nS)", fontsize="medium")
        panels = block.subplots(len(names), len(diameters_um), squeeze=False)
        for (row, name), (column, diameter_um) in itertools.product(enumerate(names), enumerate(diameters_um)):
            is_selected = (verdicts.gate == name) & (verdicts.reversal_mv == reversal_mv)
            is_selected &= np.isclose(verdicts.diameter_um, diameter_um, equal_nan=True)
            panel, is_first = panels[row, column], column == 0 and block is blocks[0]
            _draw_verdicts(panel, verdicts[is_selected])
            panel.tick_params(labelleft=is_first, labelbottom=row == len(names) - 1, length=0, labelsize=7)
            panel.set_title(_format_diameter(diameter_um) if row == 0 else "", fontsize="medium")
            if is_first:
                panel.set_ylabel("excitation (nS)", fontsize=8)
                label = name.replace(", ", "\n")
                panel.annotate(label, (0, 0.5), (-38, 0), "axes fraction", "offset points", ha="right", va="center")
    handles = [Patch(color=color, label=label) for color, label in zip(VERDICT_COLORS, VERDICT_LABELS, strict=True)]
    figure.legend(handles=handles, loc="outside lower center", ncols=2, frameon=False)
    return figure


def _draw_verdicts(panel: Axes, verdicts: pd.DataFrame) -> None:
    if verdicts.empty:
        panel.set_axis_off()
        return
    codes = verdicts.assign(code=verdicts.verdict.cat.codes).pivot_table("code", "excitation_ns", "inhibition_ns")
    colormap = ListedColormap(VERDICT_COLORS)
    panel.pcolormesh(codes, cmap=colormap, vmin=0, vmax=len(VERDICTS) - 1, edgecolor="white", linewidth=0.3)
    for axis, values, rotation in ((panel.xaxis, codes.columns, 90), (panel.yaxis, codes.index, 0)):
        indices = np.arange(0, len(values), -(-len(values) // MAX_TICK_COUNT))
        axis.set_ticks(indices + 0.5, [f"{value:.3g}" for value in values[indices]], rotation=rotation)
    panel.spines[:].set_visible(False)


def _format_diameter(diameter_um: float) -> str:
    return "own ⌀" if np.isnan(diameter_um) else f"⌀ {diameter_um:g} µm"
