"""The appearance that all figures share: a colorblind-safe palette, the font and the figure layout."""

import io
from functools import cache
from pathlib import Path

import matplotlib.figure
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex
from PIL import ImageFont

from retina_sim import directions
from retina_sim.io.protocols import iterate_source_files
from retina_sim.simulation.response import Response
from retina_sim.stimuli.stimulus import Stimulus

# The palette of Okabe and Ito.
BLUE, ORANGE, GREEN, VERMILION = "#0072B2", "#E69F00", "#009E73", "#D55E00"
PURPLE, SKY, YELLOW, BLACK = "#CC79A7", "#56B4E9", "#F0E442", "#000000"
PALETTE = (BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, BLACK, YELLOW)
FOREGROUND, GRAY, LIGHT_GRAY = "#222222", "#8C8C8C", "#E6E6E6"
TRUE_COLOR, DECODED_COLOR = FOREGROUND, VERMILION
TRANSMITTER_COLORS = {"glutamate": BLUE, "gaba": VERMILION, "acetylcholine": GREEN, "glycine": PURPLE}
#: Matplotlib's bundled font, which has the arrow glyphs. The 3D views and videos use it too.
FONT_PATH = str(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))

#: A cyclic colormap for 0° to 360°. It varies in lightness and blue-yellow, which dichromats also distinguish.
DIRECTION_COLORMAP = LinearSegmentedColormap.from_list(
    "direction",
    ["#EE8A1A", "#F5D63D", "#BDF5C4", "#5CCBF2", "#2E7FE8", "#4433A8", "#6E1243", "#B8401C", "#EE8A1A"],
    N=361,
)
#: For a quantity along a dendrite. It omits the palest yellows, which a thin line on white would not show.
SIGNAL_COLORMAP = LinearSegmentedColormap.from_list(
    "signal", matplotlib.colormaps["plasma"](np.linspace(0, 0.88, 64))
).with_extremes(bad=GRAY)


class Figure(matplotlib.figure.Figure):
    """A figure that a notebook shows without pyplot."""

    source_paths: tuple[Path, ...] = ()  #: the input files of the data, which `save` does not overwrite

    def _repr_png_(self) -> bytes:
        buffer = io.BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def create_figure(width: float = 6.5, height: float = 4.0, source: Stimulus | Response | None = None) -> Figure:
    """Return an empty figure with constrained layout, sized in inches. `source` supplies its `source_paths`."""
    figure = Figure(figsize=(width, height), layout="constrained")
    figure.source_paths = tuple(iterate_source_files(source))
    return figure


def remove_spines(*panels: Axes) -> None:
    """Hide the top and right spines of `panels`."""
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)


def escape_text(text: object) -> str:
    """Escape dollar signs, which Matplotlib would parse as mathtext."""
    return str(text).replace("$", r"\$")


def measure_text_width(text: str) -> float:
    """Return the width of a line of `text`, in units of the font size."""
    return load_font(100).getlength(text) / 100


@cache
def load_font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(FONT_PATH, size)


def get_channel_colors(preferred: np.ndarray | None, channel_count: int) -> list[str]:
    """Return a color per channel: from DIRECTION_COLORMAP for over four 2D directions, otherwise from PALETTE."""
    if channel_count <= 4 or preferred is None or preferred.shape != (channel_count, 2):
        return [PALETTE[channel % (len(PALETTE) - 1)] for channel in range(channel_count)]
    return [to_hex(color) for color in 0.9 * DIRECTION_COLORMAP(directions.to_angle(preferred) / 360)[:, :3]]
