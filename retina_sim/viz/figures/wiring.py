"""Wiring diagrams: of a whole circuit, or of the branches that dendritic ganglion cells have learned."""

from collections.abc import Mapping

import numpy as np
from matplotlib.colors import LinearSegmentedColormap

from retina_sim.circuits.circuit import Circuit
from retina_sim.directions import ARROWS
from retina_sim.viz import style
from retina_sim.viz.figures.diagram.drawing import draw_circuit_diagram

_EFFECT_COLORS = [style.VERMILION, style.LIGHT_GRAY, style.BLUE]
EFFECT_COLORMAP = LinearSegmentedColormap.from_list("effect", _EFFECT_COLORS).with_extremes(bad="white")


def wiring_diagram(wirings: Circuit | Mapping[str, np.ndarray]) -> style.Figure:
    """Draw how a circuit is wired.

    Each sheet of cells is a box, with the photoreceptors on top, so feedback runs upward. A line's head shows its
    effect, and its color the transmitter. A dashed line is delayed. A diamond marks a displaced input: one that
    is spatially offset from the receiving cell. Lesions and drugs are marked too. A box lists its sheet's mechanisms,
    a line is labeled with its receptor, and a loop with a resistor is a gap junction. The box of a sheet with a `Cable`
    also lists the region of each input and mechanism.

    Parameters
    ----------
    wirings
        Any circuit. Or results of `learning.wiring` by name, which are drawn with a column for each direction and a
        row for each dendritic branch.

    Returns
    -------
    matplotlib.figure.Figure
        Its size grows with the circuit, so that the font size stays constant.

    Examples
    --------
    >>> import retina_sim as rs
    >>> figure = rs.viz.wiring_diagram(rs.circuits.starburst())
    """
    return draw_circuit_diagram(wirings) if isinstance(wirings, Circuit) else _draw_learned_branches(wirings)


def _draw_learned_branches(wirings: Mapping[str, np.ndarray]) -> style.Figure:
    branches = {
        style.escape_text(name) + (f"\nbranch {branch + 1}" if effects.shape[1] > 1 else ""): effects[:, branch]
        for name, effects in wirings.items()
        for branch in range(effects.shape[1])
    }
    figure = style.create_figure(10.5, 0.6 * len(branches) + 1.5)
    panels = figure.subplots(len(branches), len(ARROWS), squeeze=False, gridspec_kw={"wspace": 0.08})
    for row_panels, (name, cells) in zip(panels, branches.items(), strict=True):
        row_panels[0].set_ylabel(name, rotation=0, ha="right", va="center")
        for panel, (bipolar, horizontal) in zip(row_panels, cells, strict=True):
            grid = np.hstack([bipolar, np.full((3, 1), np.nan), horizontal])
            grid[1, 5] = np.nan  # no horizontal cell compares a pixel with itself
            mesh = panel.pcolormesh(grid[::-1], cmap=EFFECT_COLORMAP, vmin=-1, vmax=1, edgecolors="white", linewidth=1)
            panel.set(xticks=[], yticks=[], aspect="equal", xlim=(-0.2, 7.2), ylim=(-0.2, 3.2))
            panel.spines[:].set_color(style.GRAY)
    for top, bottom, arrow in zip(panels[0], panels[-1], ARROWS, strict=True):
        top.set_title(arrow, fontsize=16)
        bottom.set_xticks([1.5, 5.5], ["bipolar", "horiz."], fontsize=8)
        bottom.tick_params(length=0)
    colorbar = figure.colorbar(mesh, ax=panels, location="bottom", shrink=0.3, aspect=25)
    colorbar.set_ticks([-1, 0, 1], labels=["veto", "no effect", "needed"])
    return figure
