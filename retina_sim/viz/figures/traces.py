"""The traces of a continuous circuit's cells: voltages, conductances, clamp currents and mechanisms' states."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from retina_sim.backends.traces import Traces
from retina_sim.circuits.circuit import CONTINUOUS
from retina_sim.circuits.geometry import to_state_index
from retina_sim.core.docstrings import copy_parameter_docs
from retina_sim.core.errors import InputError
from retina_sim.simulation.intervention_labels import format_transmitter
from retina_sim.viz import steps, style
from retina_sim.viz.arbors import locate_cell
from retina_sim.viz.conditions import Condition, Responses, Stimuli, add_condition_legend, list_conditions
from retina_sim.viz.figures.physiology import add_shared_legend, get_spike_times, validate_panel_count
from retina_sim.viz.figures.time_axis import create_time_panels
from retina_sim.viz.labels import format_channel_labels, format_direction, format_position
from retina_sim.viz.signals import format_signal_label, get_signals, match_signals

SPIKE_PEAK_MV = 20  # an integrate-and-fire spike has no waveform, so it is drawn as a line up to this voltage
PANEL_HEIGHT_IN = 1.5


class Recording(NamedTuple):
    """One traced cell in one condition."""

    condition: Condition
    sheet: str
    cell_index: int  #: among the sheet's traced cells

    @property
    def traces(self) -> Traces:
        return self.condition.response.voltages[self.sheet]

    @property
    def compartment(self) -> int:
        """The traced compartment's index, which is 0 for a soma."""
        return 0 if self.traces.compartments is None else int(self.traces.compartments[self.cell_index])

    def draw_trace(self, panel: Axes, values: np.ndarray, color: str = "", label: str = "") -> None:
        """Plot this cell's trial of `values` (trial, cell, sample), by default in its condition's color."""
        samples = values[self.condition.trial, self.cell_index]
        panel.plot(
            self.traces.time, samples, color=color or self.condition.color, lw=self.condition.linewidth, label=label
        )


def draw_voltages(conditions: list[Condition], sheet: str | None) -> style.Figure:
    """Draw each traced cell's membrane potential with its spikes and, unless conditions are overlaid, its release."""
    cells, is_overlay = _list_cells(conditions, sheet), bool(conditions[0].label)
    figure, panels = _create_cell_panels(conditions, cells)
    for panel, recordings in zip(panels, cells, strict=True):
        thresholds = {1000 * (item.traces.threshold + item.traces.rest) for item in recordings}
        if recordings[0].compartment and recordings[0].traces.release is None:  # spikes are detected at the soma
            thresholds.clear()
        for threshold in filter(np.isfinite, thresholds):
            panel.axhline(threshold, color=style.GRAY, linestyle=":", linewidth=1, label="threshold")
        for item in recordings:
            item.draw_trace(panel, item.traces.millivolts, label="voltage")
        note = ""
        if spike_counts := _draw_spikes(panel, recordings):
            note = f"; {', '.join(map(str, spike_counts))} spike{'s' * (spike_counts != [1])}"
        elif (first := recordings[0]).traces.release is None:
            note = "; for its spikes, record the sheet on the spiking engine"
        elif not is_overlay:
            _draw_release(panel, first, first.traces.release)
        panel.set_ylabel("mV")
        panel.set_title(panel.get_title("left") + note, loc="left", fontsize=10)
    return figure if is_overlay else add_shared_legend(figure)


def conductances(
    response: Responses, trial: int = 0, sheet: str | None = None, *, stimulus: Stimuli = None
) -> style.Figure:
    """Draw the conductance that each transmitter opens, in nS, with a panel for each traced cell.

    Overlaid conditions have a panel for each cell and transmitter.

    Parameters
    ----------
    response
        The result of `simulate` for a continuous circuit, with some cells traced by `voltages=`. Or several by label,
        as in ``{"control": ..., "gabazine": ...}``, which are overlaid.
    trial
        Which trial to draw, counted from 0.
    sheet
        Draw only this sheet's cells. By default all traced cells are drawn.
    stimulus
        The stimulus that was simulated, or one for each label. Its light is then drawn on the same time axis.
    """
    conditions = list_conditions(response, trial, stimulus)
    CONTINUOUS.require_circuit(conditions[0].response.circuit, "it has no conductances, so draw voltages")
    traced = _list_cells(conditions, sheet)
    if not (cells := [recordings for recordings in traced if any(item.traces.conductance_ns for item in recordings)]):
        names = " or ".join(dict.fromkeys(recordings[0].sheet for recordings in traced))
        raise InputError(f"no synapse onto {names} is a conductance; trace another sheet, or draw voltages")
    if conditions[0].label:
        return _draw_quantities(
            conditions,
            cells,
            lambda traces: {f"{format_transmitter(name)}\n(nS)": x for name, x in traces.conductance_ns.items()},
            starts_at_zero=True,
        )
    figure, panels = _create_cell_panels(conditions, cells)
    colors = dict(style.TRANSMITTER_COLORS)
    for panel, (item,) in zip(panels, cells, strict=True):
        for transmitter, values in item.traces.conductance_ns.items():
            unused = [color for color in style.PALETTE if color not in colors.values()] or [style.GRAY]
            label = style.escape_text(format_transmitter(transmitter))
            item.draw_trace(panel, values, colors.setdefault(transmitter, unused[0]), label)
        # A sheet's cells share a scale, so that preferred and null can be compared.
        peak = max(np.nanmax(values[trial]) for values in item.traces.conductance_ns.values())
        panel.set(ylabel="nS", ylim=(0, 1.08 * peak or 1))
    return add_shared_legend(figure)


@copy_parameter_docs(conductances)
def plot_clamp_currents(
    response: Responses, trial: int = 0, sheet: str | None = None, *, stimulus: Stimuli = None
) -> style.Figure:
    """Draw the electrode's current for each clamped cell, in pA. As in a recording, an inward current is negative.

    Parameters
    ----------
    response
        The result of `simulate` with a `VoltageClamp` or a `CurrentClamp`. Or several by label, which are overlaid.
    """
    conditions = list_conditions(response, trial, stimulus)
    is_traced = any(condition.response.voltages for condition in conditions)
    cells = [list(filter(_is_clamped, items)) for items in (_list_cells(conditions, sheet) if is_traced else ())]
    if not any(cells):
        raise InputError(
            f"no cell of {sheet or 'the circuit'} is clamped; simulate with interventions=[VoltageClamp(...)]"
        )
    return _draw_quantities(conditions, cells, lambda traces: {"clamp current\n(pA)": traces.clamp_current_pa})


@copy_parameter_docs(conductances)
def plot_signals(
    response: Responses,
    trial: int = 0,
    sheet: str | None = None,
    *,
    signals: str | Iterable[str] | None = None,
    stimulus: Stimuli = None,
) -> style.Figure:
    """Draw the states of the traced cells' mechanisms, such as calcium and fluorescence, with a panel for each.

    Parameters
    ----------
    signals
        Names from `Traces.signals`, such as "calcium_pool.calcium_nm", or their part before or after the dot, or a
        graded cell's "release". By default all states are drawn.
    """
    conditions = list_conditions(response, trial, stimulus)
    CONTINUOUS.require_circuit(conditions[0].response.circuit, "it has no mechanisms, so draw voltages")
    cells = _list_cells(conditions, sheet)
    names = list(dict.fromkeys(name for items in cells for item in items for name in get_signals(item.traces)))
    selected = [name for name in names if name != "release"] if signals is None else []
    for pattern in [signals] if isinstance(signals, str) else signals or ():
        selected += match_signals(pattern, names)
    if not selected:
        raise InputError("no traced cell has a mechanism with a state; trace a sheet with one, such as a CalciumPool")

    def get_quantities(traces: Traces) -> dict[str, np.ndarray]:
        values = get_signals(traces)
        return {format_signal_label(name): values[name] for name in selected if name in values}

    return _draw_quantities(conditions, cells, get_quantities)


def _list_cells(conditions: list[Condition], sheet: str | None) -> list[list[Recording]]:
    """Return each traced cell's recordings: one for each condition that traced it."""
    traced = {name: None for item in conditions for name in item.response.sheets if name in item.response.voltages}
    cells: dict[tuple[str, tuple[int, ...]], dict[str, Recording]] = {}
    for name in steps.select_recorded_sheets(traced, sheet, "voltages={sheet: [(channel, y, x)]}"):
        for condition in (item for item in conditions if name in item.response.voltages):
            for index, cell in enumerate(condition.response.voltages[name].cells.tolist()):
                item = Recording(condition, name, index)
                cells.setdefault((name, (*cell, item.compartment)), {})[condition.label] = item
    return [list(recordings.values()) for recordings in cells.values()]


def _create_cell_panels(
    conditions: list[Condition], cells: Sequence[list[Recording]]
) -> tuple[style.Figure, list[Axes]]:
    """Create a panel for each of `cells`, in which one cell may be listed several times in a row."""
    validate_panel_count(len(cells), "traces")
    titles, positions = zip(*(_describe_cell(recordings[0]) for recordings in cells), strict=True)
    figure, panels = create_time_panels(conditions, [PANEL_HEIGHT_IN] * len(cells), positions)
    for panel, title, previous in zip(panels, titles, ("", *titles), strict=False):
        panel.set_title(title * (title != previous), loc="left", fontsize=10)
        panel.ticklabel_format(axis="y", useOffset=False)
    if conditions[0].label:
        add_condition_legend(figure, {item.label: item.color for item in conditions})
    return figure, panels


def _draw_quantities(
    conditions: list[Condition],
    cells: list[list[Recording]],
    get_quantities: Callable[[Traces], Mapping[str, np.ndarray | None]],
    starts_at_zero: bool = False,
) -> style.Figure:
    """Draw a panel for each cell and quantity. `get_quantities` returns a sheet's arrays by axis label."""
    rows = []
    for recordings in cells:
        curves: dict[str, list[tuple[Recording, np.ndarray]]] = {}
        for item in recordings:
            for label, values in get_quantities(item.traces).items():
                if values is None or not np.isnan(values[:, item.cell_index]).all():  # as outside a mechanism's region
                    curves.setdefault(label, []).extend([] if values is None else [(item, values)])
        rows += [(recordings, label, items) for label, items in curves.items()]
    if not rows:
        labels = "; ".join(_describe_cell(recordings[0])[0] for recordings in cells[:1])
        raise InputError(f"the traced compartments, such as {labels}, are outside the regions of these signals")
    figure, panels = _create_cell_panels(conditions, [recordings for recordings, _, _ in rows])
    first_panels: dict[tuple[str, str], Axes] = {}
    for panel, (recordings, label, items) in zip(panels, rows, strict=True):
        panel.set_ylabel(style.escape_text(label))
        # A sheet's cells share a scale, so that preferred and null can be compared.
        if (first_panel := first_panels.setdefault((recordings[0].sheet, label), panel)) is not panel:
            panel.sharey(first_panel)
        for item, values in items:
            item.draw_trace(panel, values, label=item.condition.label)
    for panel in panels * starts_at_zero:
        panel.set_ylim(bottom=-0.02 * panel.get_ylim()[1])  # keeps a blocked conductance off the axis
    return figure


def _draw_spikes(panel: Axes, recordings: list[Recording]) -> list[int]:
    """Draw one cell's recorded spikes, and return each condition's count. Overlaid ones get a row of ticks each."""
    counts: list[int] = []
    low_mv, high_mv = panel.get_ylim()
    for item in (item for item in recordings if item.sheet in item.condition.response.spikes):
        response, trial = item.condition.response, item.condition.trial
        times = get_spike_times(response, trial, item.sheet, item.cell_index)
        if item.condition.label:
            row_mv = (high_mv - low_mv) * min(0.15, 0.6 / len(recordings))
            top_mv = high_mv + (len(recordings) - len(counts)) * row_mv
            panel.vlines(times, top_mv - 0.8 * row_mv, top_mv, color=item.condition.color, linewidth=0.8)
        elif not (item.compartment or getattr(response.circuit.sheet(item.sheet), "spike_channels", None)):
            # Only an integrate-and-fire soma has spikes that its trace does not show.
            voltages = np.interp(times, item.traces.time, item.traces.millivolts[trial, item.cell_index])
            panel.vlines(times, voltages, SPIKE_PEAK_MV, color=item.condition.color, linewidth=0.8)
        counts.append(len(times))
    return counts


def _draw_release(panel: Axes, item: Recording, release: np.ndarray) -> None:
    release_axes = panel.twinx()
    item.draw_trace(release_axes, release, style.ORANGE, "release")
    release_axes.set_ylabel("release", color=style.ORANGE)
    release_axes.spines["top"].set_visible(False)
    # Release follows the voltage closely, so offset the two curves vertically.
    (low, high), (release_low, release_high) = panel.get_ylim(), release_axes.get_ylim()
    panel.set_ylim(low - 0.5 * (high - low), high)
    release_axes.set_ylim(release_low, release_high + 1.5 * (release_high - release_low))


def _describe_cell(item: Recording) -> tuple[str, tuple[float, float]]:
    """Return the cell's title, and its (x, y) in µm."""
    info, (channel, z, y, x) = item.condition.response.sheets[item.sheet], item.traces.cells[item.cell_index]
    label = f"{format_channel_labels(info.preferred, info.channels)[channel]}, " * (info.channels > 1)
    position = f"z {z}, " * (len(info.shape) == 4) + f"at {format_position(info.x_um[x], info.y_um[y])}"
    if item.traces.compartments is not None:
        position += f", {_describe_compartment(item, (channel, y, x))}"
    return f"{style.escape_text(item.sheet)}: {label}{position}", (info.x_um[x], info.y_um[y])


def _describe_compartment(item: Recording, cell: tuple[int, ...]) -> str:
    """Return "soma", or the compartment's index, path distance and direction from the soma."""
    if not item.compartment:
        return "soma"
    placed = locate_cell(item.condition.response.circuit, item.condition.response, item.sheet, cell)
    compartments = placed.morphology.compartments
    offset_um = placed.compute_offsets(compartments.positions_um[item.compartment])
    direction = f" {format_direction(np.array([offset_um.real, offset_um.imag]))}" if offset_um else ""
    return f"compartment {item.compartment} ({compartments.path_um[item.compartment]:.0f} µm{direction})"


def _is_clamped(item: Recording) -> bool:
    channel, z, y, x = item.traces.cells[item.cell_index]
    has_cable, site = item.traces.compartments is not None, (channel, item.compartment or z, y, x)
    return any(
        hasattr(clamp, "cell") and vars(clamp)["sheet"] == item.sheet and to_state_index(clamp.cell, has_cable) == site
        for clamp in item.condition.response.interventions
    )
