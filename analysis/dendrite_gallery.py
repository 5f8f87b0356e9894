"""Draw the figures of branching cells in docs/views.md."""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from views_gallery import FIGURE_DIRECTORY, save_image_row

import retina_sim as rs
from retina_sim.circuits import Cable, Circuit, ContactRule, Graded, Light, Region, Synapse
from retina_sim.viz.scenes import opengl

STARBURST_SPACING_UM = 30.5  # 1,077 cells per mm²


def build_contact_circuit(starburst, ganglion):
    """Build a mosaic of `starburst` cells whose leftward dendrites contact one `ganglion` cell."""
    null_side = ContactRule(Region(start_um=80, distance="radial"), angles_deg=180)
    synapse = Synapse("starburst", contacts=null_side, conductance_ns=20, reversal_mv=-60, transmitter="gaba")
    sheets = [
        Graded("starburst", light=Light(10), cable=Cable(starburst), spacing_um=STARBURST_SPACING_UM, threshold_mv=-55),
        Graded("ganglion", [synapse], cable=Cable(ganglion), spacing_um=100, cells=(1, 1)),
    ]
    return Circuit("null-side wiring", sheets, readout=None)


def render_figure(figure, dpi):
    """Return the pixels of a Matplotlib figure."""
    figure.set_dpi(dpi)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    return np.asarray(canvas.buffer_rgba())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=FIGURE_DIRECTORY, help="directory for the images")
    parser.add_argument("--quick", action="store_true", help="a reduced cell, a faster bar and smaller images")
    arguments = parser.parse_args()
    directory, quick = arguments.out, arguments.quick
    directory.mkdir(parents=True, exist_ok=True)

    def save_row(name, images):
        save_image_row(images, directory / f"dendrites-{name}.png", len(images[0]) // 2)

    starburst, ganglion = rs.circuits.generate_starburst_morphology(), rs.circuits.generate_ganglion_morphology()
    circuit = rs.circuits.build_starburst_cell(starburst.reduce(20) if quick else starburst)
    bars = rs.stimuli.bar(angle=[0, 180], speed="4 mm/s" if quick else "440 um/s", width="600 um")
    response = rs.simulate(circuit, bars, voltages=rs.viz.select_compartments(circuit, bars))
    peaks_nm = response.voltages["starburst"].signals["calcium_pool.calcium_nm"][0].max(1)
    trials = {"outward": response[0], "inward": response[1]}
    figures = {
        "morphologies": [
            rs.viz.plot_morphology(starburst),
            rs.viz.plot_morphology(ganglion, ganglion.compartments.positions_um[:, 2], label="z (µm)"),
        ],
        "distance": [
            rs.viz.plot_distance_profile(trials, signal=signal, distance="radial", angle_deg=0)
            for signal in ("voltage_mv", "calcium_nm")
        ],
        "dendrogram": [
            rs.viz.plot_dendrogram(circuit.sheet("starburst").cable.morphology, peaks_nm, label="peak calcium (nM)")
        ],
    }
    for name, row in figures.items():
        save_row(name, [render_figure(figure, 60 if quick else 200) for figure in row])

    if opengl.detect_backend() is None:
        print("The 3D images were left out, as there is no OpenGL.")
        return
    size = (380, 342) if quick else (1520, 1368)
    calcium = rs.viz.draw_arbor(bars, response, signal="calcium_nm", size=size)
    voltage = rs.viz.draw_arbor(bars, response, time=0.1 + 0.23 * response.duration, size=size)
    save_row("arbor", [voltage.screenshot(), calcium.screenshot()])
    contacts = rs.viz.draw_contacts(build_contact_circuit(starburst, ganglion), bars, size=(2 * size[0], size[1]))
    save_row("contacts", [contacts.screenshot()])


if __name__ == "__main__":
    main()
