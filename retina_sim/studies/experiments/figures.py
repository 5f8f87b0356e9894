"""The figure of one experiment: the model's traces, and its values against the recorded ranges."""

import math

import numpy as np
from matplotlib.axes import Axes

from retina_sim.studies.experiments.entries import Panel, Target
from retina_sim.studies.experiments.scoring import EntryResult
from retina_sim.viz.style import BLUE, GRAY, LIGHT_GRAY, PALETTE, VERMILION, Figure, create_figure, remove_spines

WIDTH_INCHES, PANEL_HEIGHT_INCHES, ROW_HEIGHT_INCHES = 9.5, 2.9, 0.23
MAX_MARKED_POINTS = 20  # longer curves are drawn as lines only
MAX_DEVIATION = 4  # in tolerances; values beyond it are drawn as arrows at the edge


def draw_entry(result: EntryResult) -> Figure:
    panels, targets = result.measurement.panels, result.entry.targets
    column_count = 3 if len(panels) in (3, 5, 6) else 2
    row_count = math.ceil(len(panels) / column_count)
    heights = PANEL_HEIGHT_INCHES * row_count, 0.8 + ROW_HEIGHT_INCHES * len(targets)
    figure = create_figure(WIDTH_INCHES, sum(heights))
    top, bottom = figure.subfigures(2, height_ratios=heights, squeeze=False).flat
    for index, panel in enumerate(panels):
        _draw_panel(top.add_subplot(row_count, min(column_count, len(panels)), index + 1), panel)
    _draw_values(bottom.add_subplot(), result)
    return figure


def compute_deviation(target: Target, value: float) -> float:
    """Return `value` on a scale on which the passing range is −1 to 1, or starts at one of those if it is open."""
    if math.isfinite(target.high - target.low):
        return (2 * value - target.low - target.high) / (target.high - target.low)
    sign, bound = (1, target.high) if math.isfinite(target.high) else (-1, target.low)
    return sign + (value - bound) / max(0.1, abs(bound) / 4)


def _draw_panel(axes: Axes, panel: Panel) -> None:
    for index, (label, (x, y)) in enumerate(panel.curves.items()):
        marker = "o" if len(x) <= MAX_MARKED_POINTS else ""
        axes.plot(x, y, color=PALETTE[index % len(PALETTE)], marker=marker, markersize=4, label=label)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label)
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, fontsize="small", borderaxespad=0)
    remove_spines(axes)


def _draw_values(axes: Axes, result: EntryResult) -> None:
    targets, limit = result.entry.targets, MAX_DEVIATION + 0.2
    for row, (target, value) in enumerate(zip(targets, result.measurement.values, strict=True)):
        low, high = (sign * (1 if math.isfinite(x) else limit) for sign, x in ((-1, target.low), (1, target.high)))
        axes.barh(row, high - low, 0.7, low, color=LIGHT_GRAY)
        if math.isnan(deviation := compute_deviation(target, value)):
            axes.text(0, row, "no value", color=VERMILION, ha="center", va="center", fontsize="small")
            continue
        if not math.isnan(target.value):
            axes.plot(compute_deviation(target, target.value), row, "|", color=GRAY, markersize=11)
        marker, color = ("o", BLUE) if target.accepts_value(value) else ("X", VERMILION)
        marker = marker if abs(deviation) <= MAX_DEVIATION else "<>"[int(deviation > 0)]
        axes.plot(np.clip(deviation, -MAX_DEVIATION, MAX_DEVIATION), row, marker, color=color)
    axes.set_yticks(range(len(targets)), [target.name for target in targets], fontsize="small")
    axes.set(
        xlim=(-limit, limit), ylim=(len(targets) - 0.5, -0.5), xlabel="model − recorded, in tolerances (gray passes)"
    )
    remove_spines(axes)
