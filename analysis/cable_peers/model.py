"""The model of tests/reference/plain_neuron_starburst.py as a circuit and a stimulus."""

from typing import NamedTuple

import numpy as np

import retina_sim as rs
from retina_sim.circuits import Cable, Circuit, Drug, Gaussian, Graded, HodgkinHuxley, Light, Region, Synapse

DURATION_MS, STEP_MS = 700, 0.1
BAR_START_UM, BAR_LENGTH_UM, FIELD_UM, SPACING_UM, COLUMN_COUNT = -120, 200, 30, 30, 8
FINE_PIXEL_UM = 0.2  # interpolation between pixels blurs the bar, which moves a spike near threshold
MARGIN_UM = 160  # beyond the outermost somas
#: The sensors' release is x / (x + 1), where x is their light / 255 · SENSOR_GAIN.
SENSOR_GAIN = 1e-4


class Model(NamedTuple):
    circuit: Circuit
    stimulus: rs.Stimulus
    cells: list[tuple[int, int, int]]
    interventions: tuple = ()


def build_circuit(morphology, shape, synapse_ns, use_hh, field=None, step_ms=STEP_MS, extra_synapses=()):
    radii_um = np.hypot(*morphology.compartments.positions_um[:, :2].T)
    region = Region("all", start_um=1e-9, stop_um=2 / 3 * radii_um.max() + 1e-9, distance="radial", weighting="equal")
    site_count = np.count_nonzero(region.compute_weights(morphology))
    sensor = Graded("sensor", light=Light(1000, None), capacitance_pf=0.01, leak_ns=1000, threshold_mv=-60, half_mv=1e4)
    receptor = LinearReceptor(tau_ms=20)
    excitation = Synapse(
        "sensor", field, conductance_ns=synapse_ns * site_count, reversal_mv=0, receptor=receptor, region=region
    )
    cells = Graded(
        "cell",
        (excitation, *extra_synapses),
        cable=Cable(morphology, rotation_seed=None),
        mechanisms=[HodgkinHuxley()] * use_hh,
        spacing_um=SPACING_UM,
        cells=shape,
    )
    return Circuit("cable", [sensor, cells], readout=None, time_step_ms=step_ms)


class LinearReceptor(rs.circuits.Receptor):
    """The script's synapse, whose open fraction follows the sensors' light."""

    tau_ms: float = 20.0
    state_names = ("open_fraction",)

    def compute_kinetics(self, transmitter):
        return [(transmitter / (1 - transmitter) / SENSOR_GAIN, self.tau_ms)]

    def compute_conductance(self, state):
        return state.open_fraction


def build_exact_model(morphology, synapse_ns, use_hh, step_ms):
    """Return one cell under frames that hold the script's coverage at each pixel. Its time 0 is our step 1."""
    x_um, times_ms = (
        np.arange(-MARGIN_UM, MARGIN_UM + FINE_PIXEL_UM / 2, FINE_PIXEL_UM),
        step_ms * np.arange(round(DURATION_MS / step_ms) + 3),
    )
    phase = (times_ms[:, np.newaxis] + BAR_START_UM - x_um) / FIELD_UM + 0.5
    coverage = phase.clip(0, 1) - (phase - BAR_LENGTH_UM / FIELD_UM).clip(0, 1)
    coverage[0] = 0
    stimulus = rs.Stimulus(
        coverage[:, np.newaxis], frame_rate=1000 / step_ms, um_per_pixel=FINE_PIXEL_UM, light_range=(0, 1)
    )
    # The script starts at -60 mV, which is not the channels' rest. A shunt holds that voltage for the first step.
    shunt = Synapse(
        "sensor",
        conductance_ns=1e4,
        reversal_mv=-60,
        receptor=OpenReceptor(),
        region="all",
        transmitter="hold",
        name="hold",
    )
    circuit = build_circuit(morphology, (1, 1), synapse_ns, use_hh, step_ms=step_ms, extra_synapses=[shunt] * use_hh)
    return Model(circuit, stimulus, [(0, 0, 0)], (Drug("hold", start_ms=step_ms),) * use_hh)


class OpenReceptor(rs.circuits.Receptor):
    def compute_conductance(self):
        return 1000.0


def build_mosaic_model(morphology, cell_count, synapse_ns, use_hh, is_flat):
    """Return a mosaic under a bar in frames of 10 µm pixels at 200 Hz. With `is_flat`, they have one row."""
    shape = max(1, cell_count // COLUMN_COUNT), min(cell_count, COLUMN_COUNT)
    row_count, column_count = (((count - 1) * SPACING_UM + 2 * MARGIN_UM) // 10 for count in shape)
    x_um = 10 * (np.arange(column_count) - (column_count - 1) / 2) + (shape[1] - 1) / 2 * SPACING_UM
    phase = (np.arange(2.5, DURATION_MS, 5)[:, np.newaxis] + BAR_START_UM - x_um) / 10 + 0.5
    coverage = phase.clip(0, 1) - (phase - BAR_LENGTH_UM / 10).clip(0, 1)
    coverage[0] = 0
    frames = np.repeat(255 * coverage[:, np.newaxis], 1 if is_flat else row_count, axis=1).astype(np.float32)
    # The pixels, this field and the interpolation together have the variance of the script's 30 µm interval.
    circuit = build_circuit(morphology, shape, synapse_ns, use_hh, Gaussian(7))
    return Model(circuit, rs.Stimulus(frames, frame_rate=200), [(0, *cell) for cell in np.ndindex(shape)])
