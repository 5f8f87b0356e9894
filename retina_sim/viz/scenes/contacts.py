"""The contacts onto one cell: as a plotter, or exported to a file."""

from pathlib import Path

import pyvista as pv

from retina_sim.circuits.circuit import Circuit
from retina_sim.core.docstrings import copy_parameter_docs
from retina_sim.io.protocols import iterate_source_files
from retina_sim.stimuli.stimulus import Stimulus
from retina_sim.viz.arbors import CellIndex
from retina_sim.viz.scenes.arguments import Size
from retina_sim.viz.scenes.contact_view import build_contact_scenes
from retina_sim.viz.scenes.playback import VIDEO_SUFFIXES, validate_export_path, write_orbit_video, write_storyboard
from retina_sim.viz.scenes.storyboard import StillStoryboard
from retina_sim.viz.scenes.views import draw_keyframe


def draw_contacts(
    circuit: Circuit,
    stimulus: Stimulus,
    sheet: str | None = None,
    cell: CellIndex | None = None,
    *,
    synapse: str | None = None,
    size: Size | None = None,
) -> pv.Plotter:
    """Draw the cells of a mosaic that contact one cell by a `ContactRule`, beside a close-up of their contacts.

    A contact is a dot at its release site, colored by the direction of that site from its own soma.

    Parameters
    ----------
    circuit
        A continuous circuit. It is not simulated.
    stimulus
        Its frames determine the size of each mosaic, so the contacts are those that `simulate` makes for it.
    sheet
        The target's sheet. By default the last that receives contacts.
    cell
        The target's (channel, y, x). By default the central cell of channel 0.
    synapse
        The name of one of that sheet's synapses. By default the first that has contacts.
    size
        (width, height) in pixels. Font sizes scale with it.

    Returns
    -------
    pyvista.Plotter
        Call its `show()` or `screenshot(path)`.
    """
    storyboard = StillStoryboard(*build_contact_scenes(circuit, stimulus, sheet, cell, synapse))
    return draw_keyframe(storyboard, storyboard.still_keyframe, size)


@copy_parameter_docs(draw_contacts)
def export_contacts(
    path: str | Path,
    circuit: Circuit,
    stimulus: Stimulus,
    sheet: str | None = None,
    cell: CellIndex | None = None,
    *,
    synapse: str | None = None,
    size: Size | None = None,
) -> None:
    """Write the view of `draw_contacts` as an image, a video or a web page.

    Parameters
    ----------
    path
        Its suffix selects the format, as in `export`. In a .gif or an .mp4, the camera circles above the cell.
    """
    suffix = validate_export_path(path, iterate_source_files(stimulus)).suffix.lower()
    scenes, caption = build_contact_scenes(circuit, stimulus, sheet, cell, synapse)
    if suffix in VIDEO_SUFFIXES:
        write_orbit_video(path, scenes, caption, size)
    else:
        write_storyboard(path, StillStoryboard(scenes, caption), size)
