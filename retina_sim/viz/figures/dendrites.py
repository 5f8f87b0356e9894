"""Flat figures of one branching cell: its shape, its dendrogram, and a signal against the distance from its soma."""

from typing import Annotated, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import Circle
from numpy.typing import ArrayLike

from retina_sim.circuits.morphologies.morphology import Morphology
from retina_sim.circuits.morphologies.skeleton import list_children
from retina_sim.core.docstrings import copy_parameter_docs
from retina_sim.core.errors import InputError, format_value
from retina_sim.core.parameters import Range
from retina_sim.viz import style
from retina_sim.viz.arbors import get_arbor_signal
from retina_sim.viz.conditions import Responses, add_condition_legend, list_conditions
from retina_sim.viz.labels import select_scale_length

MIN_LINE_WIDTH = 0.7  # points
ARBOR_WIDTH_PT = 300  # about the width of a drawn arbor, which converts diameters to line widths
DISTANCE_BIN_COUNT = 12


def plot_morphology(morphology: Morphology, values: ArrayLike | None = None, *, label: str = "") -> style.Figure:
    """Draw a cell from above, with a scale bar. Thin dendrites are widened so that they are visible.

    Parameters
    ----------
    morphology
        The cell. A reduced one is drawn in full, with one color for each of its compartments.
    values
        A number for each compartment, such as a `Region`'s weights or a signal's peaks, drawn as color. NaN is gray.
    label
        The color bar's label.

    Examples
    --------
    >>> cell = rs.circuits.generate_starburst_morphology()
    >>> weights = rs.circuits.Region(start_um=80).compute_weights(cell)
    >>> figure = rs.viz.plot_morphology(cell, weights, label="fraction of the conductance")
    """
    figure = style.create_figure(5 if values is None else 6, 5)
    panel, radius_um = figure.subplots(), morphology.skeleton.soma_radius_um
    ends_um, radii_um, compartments = morphology.frusta
    points_um = np.vstack([ends_um[..., :2].reshape(-1, 2), [[-radius_um] * 2, [radius_um] * 2]])
    low_um, width_um = points_um.min(0), np.ptp(points_um, axis=0).max()
    widths = np.maximum(MIN_LINE_WIDTH, radii_um.sum(1) * ARBOR_WIDTH_PT / width_um)
    soma_color = _draw_lines(panel, morphology, ends_um[..., :2], compartments, widths, values, label)
    panel.add_patch(Circle((0, 0), radius_um, color=soma_color, linewidth=0, zorder=3))
    length_um, (x_um, y_um) = select_scale_length(width_um), low_um - (0, 0.04 * width_um)
    panel.plot([x_um, x_um + length_um], [y_um, y_um], color=style.FOREGROUND, linewidth=2.5, solid_capstyle="butt")
    panel.annotate(f"{length_um:g} µm", (x_um + length_um, y_um), (5, 0), textcoords="offset points", va="center")
    panel.set_aspect("equal")
    panel.set_axis_off()
    return figure


@copy_parameter_docs(plot_morphology)
def plot_dendrogram(morphology: Morphology, values: ArrayLike | None = None, *, label: str = "") -> style.Figure:
    """Draw a cell's tree against the path distance from its soma, with a row for each tip.

    Examples
    --------
    >>> cell = rs.circuits.generate_ganglion_morphology()
    >>> figure = rs.viz.plot_dendrogram(cell, cell.compartments.positions_um[:, 2], label="z (µm)")
    """
    segments, rows = morphology.segments, _compute_dendrogram_rows(morphology.segments.parents)
    starts_um, stops_um = (segments.path_um + side * segments.lengths_um / 2 for side in (-1, 1))
    corners = [(starts_um, rows[segments.parents]), (starts_um, rows), (stops_um, rows)]
    figure = style.create_figure(6, float(np.clip(1.5 + 0.03 * rows.max(), 2.5, 9)))
    panel, lines = figure.subplots(), np.transpose(corners, (2, 0, 1))[1:]
    soma_color = _draw_lines(panel, morphology, lines, morphology.segment_compartments[1:], 1.0, values, label)
    panel.plot(0, rows[0], "o", color=soma_color, clip_on=False)
    panel.set(xlabel="path distance from the soma (µm)", yticks=[])
    panel.spines[["top", "right", "left"]].set_visible(False)
    return figure


def plot_distance_profile(
    response: Responses,
    trial: int = 0,
    sheet: str | None = None,
    *,
    signal: str = "voltage_mv",
    distance: Literal["path", "radial"] = "path",
    time: Annotated[float, Range(0, unit="s")] | None = None,
    angle_deg: Annotated[float, Range(-720, 720, "degree")] | None = None,
    tolerance_deg: Annotated[float, Range(0, 180, "degree")] = 30.0,
) -> style.Figure:
    """Draw a signal against the distance from the soma: a dot for each compartment, and a line through their means.

    Parameters
    ----------
    response
        The result of `simulate` with ``voltages=select_compartments(...)``. Or several by label, which are overlaid,
        as in ``{"outward": response[0], "inward": response[1]}``.
    trial
        Which trial to draw, counted from 0.
    sheet
        The sheet whose first fully traced cell is drawn. By default the first that has `signal`.
    signal
        "voltage_mv", a graded cell's "release", or a name from `Traces.signals` or its part after the dot, such as
        "calcium_nm".
    distance
        Along the dendrite ("path"), or a straight line in the retina's plane ("radial").
    time
        Seconds into the trial. By default each compartment's maximum over the trial is drawn.
    angle_deg
        Draw only the soma and the dendrites in this direction from it on the retina, counterclockwise from right.
    tolerance_deg
        The maximum deviation from `angle_deg`.
    """
    conditions = list_conditions(response, trial)
    figure = style.create_figure(5.5, 3.8, conditions[0].response)
    panel, titles = figure.subplots(), dict[str, None]()
    for condition in conditions:
        traced = get_arbor_signal(condition.response, signal, sheet)
        if time is not None and not traced.times[0] <= time <= condition.response.bins[-1] + 1e-9:
            raise InputError(
                f"time must be from {traced.times[0]:g} to {condition.response.bins[-1]:g} s, not {time!r}"
            )
        morphology = traced.cell.morphology
        values = traced.values[trial].max(1) if time is None else traced.get_values(trial, time)
        values = values[morphology.segment_compartments]
        offsets_um = traced.cell.compute_offsets(morphology.segments.positions_um)
        is_drawn = np.isfinite(values)
        if angle_deg is not None:
            deviations_deg = abs(np.angle(offsets_um * np.exp(-1j * np.radians(angle_deg)), deg=True))
            is_drawn &= (deviations_deg <= tolerance_deg) | (offsets_um == 0)
            if not is_drawn[1:].any():
                raise InputError(f"no dendrite within {tolerance_deg=:g} of {angle_deg=:g} has the signal {signal!r}")
        distances_um = morphology.segments.path_um if distance == "path" else abs(offsets_um)
        _draw_profile(panel, distances_um[is_drawn], values[is_drawn], condition.color)
        titles[traced.cell.title] = None
    quantity = f"peak {traced.label}" if time is None else f"{traced.label} at {time:g} s"
    sector = "" if angle_deg is None else f"; dendrites at {angle_deg:g}° ± {tolerance_deg:g}°"
    panel.set(xlabel=f"{distance} distance from the soma (µm)", ylabel=style.escape_text(quantity))
    panel.set_title(style.escape_text(" and ".join(titles) + sector), loc="left", fontsize=10)
    panel.ticklabel_format(axis="y", useOffset=False)
    style.remove_spines(panel)
    if conditions[0].label:
        add_condition_legend(figure, {item.label: item.color for item in conditions})
    return figure


def _draw_profile(panel: Axes, distances_um: np.ndarray, values: np.ndarray, color: str) -> None:
    edges_um = np.histogram_bin_edges(distances_um, DISTANCE_BIN_COUNT)
    _, bins, counts = np.unique(np.digitize(distances_um, edges_um[1:-1]), return_inverse=True, return_counts=True)
    panel.scatter(distances_um, values, s=9, color=color, alpha=0.4, linewidths=0)
    panel.plot(np.bincount(bins, distances_um) / counts, np.bincount(bins, values) / counts, color=color, linewidth=1.8)


def _draw_lines(
    panel: Axes,
    morphology: Morphology,
    lines: np.ndarray,
    compartments: np.ndarray,
    widths: np.ndarray | float,
    values: ArrayLike | None,
    label: str,
) -> str | tuple[float, ...]:
    """Draw `lines` in the colors of their `compartments`, with a color bar, and return the soma's color."""
    collection = LineCollection(list(lines), linewidths=widths, color=style.FOREGROUND, capstyle="round")
    panel.add_collection(collection)
    panel.autoscale_view()
    if values is None:
        return style.FOREGROUND
    values = _validate_values(values, morphology.compartment_count)
    collection.set(array=values[compartments], cmap=style.SIGNAL_COLORMAP, edgecolor=None)
    collection.set_clim(values[np.isfinite(values)].min(), values[np.isfinite(values)].max())
    panel.figure.colorbar(collection, ax=panel, label=style.escape_text(label), shrink=0.6)
    return tuple(collection.to_rgba(values[:1])[0])


def _validate_values(values: ArrayLike, compartment_count: int) -> np.ndarray:
    try:
        array = np.asarray(values, float)
    except TypeError, ValueError:
        raise InputError(f"values must be numbers, not {format_value(values)}") from None
    if array.shape != (compartment_count,):
        raise InputError(f"values must have the shape ({compartment_count},) of the compartments, not {array.shape}")
    if not np.isfinite(array).any():
        raise InputError(f"values must have a finite number, but all {compartment_count} are NaN or infinite")
    return array


def _compute_dendrogram_rows(parents: np.ndarray) -> np.ndarray:
    """Return each segment's row: consecutive for the tips in depth-first order, and midway for the others."""
    children, rows = list_children(parents), np.zeros(len(parents))
    tip_count, stack = 0, [0]
    while stack:
        stack += children[index := stack.pop()]
        rows[index] = tip_count
        tip_count += not children[index]
    for index in reversed(range(len(parents))):
        if children[index]:
            rows[index] = (rows[children[index]].min() + rows[children[index]].max()) / 2
    return rows
