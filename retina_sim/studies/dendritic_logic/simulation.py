"""Simulation of a gate: light opens its synapses, and the soma's steady voltage is its output.

Each combination of conductances is one cell of a column, since a cell costs far less than a trial. Each synapse has
its own column of pixels, and its own sheet of photoreceptors.
"""

import numpy as np

from retina_sim.circuits import Cable, Circuit, Graded, Light, NMDAReceptor, Region, Synapse
from retina_sim.core.errors import InputError
from retina_sim.simulation.simulate import simulate
from retina_sim.stimuli.stimulus import Stimulus
from retina_sim.studies.dendritic_logic.gates import Gate

REST_MV = -60.0
MAX_CONDUCTANCE_NS, SYNAPSE_NS = 1e3, 1e4  # `SYNAPSE_NS` is the conductance at a release of 1
SENSOR_HALF_MV = 4000.0  # large, so that the rounded corner at the threshold releases almost nothing in darkness
#: A site interpolates between rows of photoreceptors, so a cell gets 3 equal rows and must lie within the outer two.
PIXEL_UM, ROWS_PER_CELL = 3000.0, 3
BATCH_COMPARTMENT_COUNT = 2**16


def simulate_gate(gate: Gate, conductances_ns: np.ndarray, reversal_mv: float) -> np.ndarray:
    """Return the soma's voltage above rest in mV, for each row of `conductances_ns`, which is (row, site)."""
    if (extent_um := np.abs(gate.morphology.compartments.positions_um[:, 1]).max()) > PIXEL_UM:
        raise InputError(f"morphology extends {extent_um:,.0f} µm in y, past the limit of {PIXEL_UM:,.0f} µm")
    size = max(1, BATCH_COMPARTMENT_COUNT // max(gate.morphology.compartment_count, 2 * ROWS_PER_CELL + 1))
    batches = np.split(conductances_ns, range(size, len(conductances_ns), size))
    return np.concatenate([_simulate_batch(gate, batch, reversal_mv) for batch in batches])


def _simulate_batch(gate: Gate, conductances_ns: np.ndarray, reversal_mv: float) -> np.ndarray:
    release = conductances_ns / SYNAPSE_NS
    light = release / (1 - release)  # inverts the photoreceptors' release, light / (light + 1)
    frames = np.stack([light.repeat(ROWS_PER_CELL, axis=0)] * 2)  # a trial starts in its first frame's steady state
    stimulus = Stimulus(frames, "time y x", light_range=(0, 1), frame_rate=4000, um_per_pixel=PIXEL_UM)
    somata = [(0, row, 0, 0) for row in range(len(light))]
    circuit = _build_circuit(gate, len(light), reversal_mv)
    response = simulate(circuit, stimulus, voltages={"cell": somata}, progress=False)
    return response.voltages["cell"].millivolts[0, :, -1] - REST_MV


def _build_circuit(gate: Gate, cell_count: int, reversal_mv: float) -> Circuit:
    sensors, synapses = [], []
    for column, site in enumerate(gate.sites):
        sensor = Graded(
            f"sensor_{column}",
            light=Light(SENSOR_HALF_MV, adaptation_ms=None),  # in pA, over a leak of 1 nS
            spacing_um=PIXEL_UM,
            cells=(ROWS_PER_CELL * cell_count, 1),
            centre_um=(PIXEL_UM * (column - (len(gate.sites) - 1) / 2), 0),
            leak_ns=1,
            rest_mv=0,  # float32 resolves a dim light only near 0 mV
            threshold_mv=0,
            half_mv=SENSOR_HALF_MV,
        )
        synapse = Synapse(
            sensor,
            conductance_ns=SYNAPSE_NS,
            reversal_mv=reversal_mv if site.is_inhibitory else 0,
            transmitter="gaba" if site.is_inhibitory else "glutamate",
            receptor=NMDAReceptor() if gate.has_nmda and not site.is_inhibitory else None,
            region=Region(compartments=(site.compartment,)),
        )
        sensors.append(sensor)
        synapses.append(synapse)
    cell = Graded(
        "cell",
        tuple(synapses),
        cable=Cable(gate.morphology, rotation_seed=None),
        spacing_um=ROWS_PER_CELL * PIXEL_UM,
        cells=(cell_count, 1),
        rest_mv=REST_MV,
    )
    return Circuit("dendritic_logic", (*sensors, cell), readout=None)
