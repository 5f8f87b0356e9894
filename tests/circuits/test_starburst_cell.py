"""One starburst cell prefers outward motion because of its dendrites (Euler et al. 2002)."""

from functools import cache

import numpy as np
import pytest

import retina_sim as rs
from retina_sim import circuits

BARS = rs.stimuli.bar(angle=[0, 90, 180, 270], speed="440 um/s", width="600 um", side="360 um")
CALCIUM = "calcium_pool.calcium_nm"
TIPS = circuits.Region("tips", start_um=80, distance="radial")


@cache
def measure_tip_calcium(circuit):
    """Return the mean peak rise of calcium for outward and for inward motion, in tips within 22.5° of its axis."""
    morphology = circuit.sheet("starburst").cable.morphology
    segments = np.flatnonzero(TIPS.compute_segment_weights(morphology))
    x_um, y_um, _ = morphology.segments.positions_um[segments].T
    quarters = np.arctan2(y_um, x_um) / (np.pi / 2)
    is_aligned = abs(quarters - quarters.round()) < 0.25
    cells = [(0, 0, 0, index) for index in morphology.segment_compartments[segments[is_aligned]]]
    calcium_nm = rs.simulate(circuit, BARS, voltages={"starburst": cells}).voltages["starburst"].signals[CALCIUM]
    rises_nm, outward = calcium_nm.max(2) - calcium_nm[..., 0], quarters[is_aligned].round().astype(int)
    return [rises_nm[(outward + turn) % 4, np.arange(len(cells))].mean() for turn in (0, 2)]


def measure_index(circuit):
    outward_nm, inward_nm = measure_tip_calcium(circuit)
    return (outward_nm - inward_nm) / (outward_nm + inward_nm)


@pytest.fixture(params=[0, 5])
def morphology(request):
    return circuits.generate_starburst_morphology(request.param)


def test_tips_prefer_outward_motion_without_inhibition(morphology):
    circuit = circuits.build_starburst_cell(morphology)
    assert {synapse.transmitter for sheet in circuit.sheets for synapse in sheet.synapses} == {"glutamate"}
    assert measure_index(circuit) >= 0.5


def test_outward_calcium_reaches_tenth_of_its_maximum(morphology):
    circuit = circuits.build_starburst_cell(morphology)
    tip = (0, 0, 0, int(np.hypot(*morphology.compartments.positions_um[:, :2].T).argmax()))
    clamps = [circuits.VoltageClamp("starburst", tip, voltage_mv) for voltage_mv in range(-20, 30, 10)]
    responses = (rs.simulate(circuit, BARS[0, :2], interventions=clamp) for clamp in clamps)
    maximum_nm = max(response.voltages["starburst"].signals[CALCIUM].max() for response in responses)
    assert measure_tip_calcium(circuit)[0] >= 0.1 * maximum_nm


def test_isopotential_cell_has_no_preference(morphology):
    circuit = circuits.build_starburst_cell(morphology)
    isopotential = circuits.adjust(circuit, {"starburst.cable.axial_resistivity_ohm_cm": 1e-3})
    assert abs(measure_index(isopotential)) < 0.05 and measure_tip_calcium(isopotential)[0] > 100


def test_forty_compartments_keep_index(morphology):
    full, reduced = (measure_index(circuits.build_starburst_cell(item)) for item in (morphology, morphology.reduce(40)))
    assert reduced == pytest.approx(full, rel=0.1)
