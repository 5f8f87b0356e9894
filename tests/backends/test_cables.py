"""Branching cells against cable theory, and against point cells where they must be equal."""

from dataclasses import replace

import numpy as np
import pytest
from cable_circuits import (
    SOMA_RADIUS_UM,
    build_cylinder,
    build_edge,
    build_gray,
    build_sensor,
    build_single_cell,
    build_star,
    list_compartments,
)

import retina_sim as rs
from retina_sim import circuits
from retina_sim.circuits import Cable, Circuit, CurrentClamp, Graded, Light, Region, Spiking, Synapse, VoltageClamp

LENGTH_UM, DIAMETER_UM, TAU_MS = 400, 0.5, 20
SPACE_CONSTANT_UM = 1e4 * np.sqrt(20000 * DIAMETER_UM * 1e-4 / (4 * 150))
#: The input conductance of a semi-infinite cable, and the leak of the soma.
CABLE_NS, SOMA_NS = np.pi * DIAMETER_UM * SPACE_CONSTANT_UM / 2000, 4 * np.pi * SOMA_RADIUS_UM**2 / 2000
INPUT_NS = SOMA_NS + CABLE_NS * np.tanh(LENGTH_UM / SPACE_CONSTANT_UM)
SOMA = (0, 0, 0)


def trace_cell(circuit, duration_ms, interventions=(), cells=None, **options):
    cells = cells or list_compartments(circuit.sheet("cell").cable.morphology)
    response = rs.simulate(
        circuit, build_gray(duration_ms), voltages={"cell": cells}, interventions=interventions, **options
    )
    return response.voltages["cell"]


def compute_attenuation(path_um):
    return np.cosh((LENGTH_UM - path_um) / SPACE_CONSTANT_UM) / np.cosh(LENGTH_UM / SPACE_CONSTANT_UM)


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (4, 4), (5, 7)])
def test_steady_voltages_match_sealed_cable_in_any_lane(shape):
    morphology, cell = build_cylinder(), (0, shape[0] - 1, shape[1] - 1)
    circuit = build_single_cell(morphology, cells=shape)
    traces = trace_cell(circuit, 300, [CurrentClamp("cell", cell, -10)], [*list_compartments(morphology, cell), SOMA])
    expected_mv = -10 / INPUT_NS * compute_attenuation(morphology.compartments.path_um)
    assert traces.millivolts[0, :-1, -1] + 60 == pytest.approx(expected_mv, rel=1e-3)
    if cell != SOMA:
        assert traces.millivolts[0, -1] == pytest.approx(-60, abs=1e-4)


def test_charging_curve_matches_rall_series():
    morphology = build_cylinder(soma_radius_um=0.01)
    circuit = replace(build_single_cell(morphology), time_step_ms=0.025)
    traces = trace_cell(circuit, 60, [CurrentClamp("cell", SOMA, 10)])
    length, position = LENGTH_UM / SPACE_CONSTANT_UM, morphology.compartments.path_um[:, None, None] / SPACE_CONSTANT_UM
    samples, modes = [120, 400, 2000], np.arange(200) * np.pi / length
    times = 1000 * traces.time[samples, None] / TAU_MS
    transients = (2 - (modes == 0)) * np.cos(modes * position) * np.exp(-(1 + modes**2) * times) / (1 + modes**2)
    expected_mv = 10 / CABLE_NS * (np.cosh(length - position[..., 0]) / np.sinh(length) - transients.sum(-1) / length)
    assert traces.millivolts[0][:, samples] + 60 == pytest.approx(expected_mv, rel=0.01, abs=0.01)


def test_tree_with_three_halves_rule_equals_its_equivalent_cylinder():
    radius_um = DIAMETER_UM / 2
    thin_um = radius_um / 3 ** (2 / 3)
    reach_um = 300 * np.sqrt(thin_um / radius_um)
    points = [(1, 1, 0, 0, 0, SOMA_RADIUS_UM, -1), (2, 3, 5, 0, 0, radius_um, 1), (3, 3, 105, 0, 0, radius_um, 2)]
    for index, (x, y) in zip((4, 6, 8), ((1, 0), (0, 1), (0, -1)), strict=True):
        points += [
            (index, 3, 105, 0, 0, thin_um, 3),
            (index + 1, 3, 105 + x * reach_um, y * reach_um, 0, thin_um, index),
        ]
    tree, cylinder = (
        trace_cell(build_single_cell(morphology), 60, [CurrentClamp("cell", SOMA, 10)], [SOMA]).millivolts + 60
        for morphology in (circuits.Morphology(points, max_length_um=5), build_cylinder())
    )
    assert tree == pytest.approx(cylinder, rel=2e-3)


def test_dendritic_clamp_is_reciprocal_to_somatic_clamp():
    morphology = build_cylinder()
    tip = (*SOMA, morphology.compartment_count - 1)
    traces = trace_cell(build_single_cell(morphology), 300, [CurrentClamp("cell", tip, -10)], [SOMA])
    assert traces.compartments.tolist() == [0, tip[3]] and not traces.cells.any()
    assert traces.millivolts[0, 0, -1] + 60 == pytest.approx(-10 / INPUT_NS * compute_attenuation(397.5), rel=1e-3)
    assert traces.clamp_current_pa[0, :, -1].tolist() == [0, -10]


@pytest.mark.parametrize("resistance_mohm", [0, 100])
def test_voltage_clamp_passes_input_conductance_and_fails_to_clamp_dendrite(resistance_mohm):
    morphology = build_cylinder()
    traces = trace_cell(build_single_cell(morphology), 30, [VoltageClamp("cell", SOMA, 0, resistance_mohm)])
    current_pa = 60 / (1 / INPUT_NS + resistance_mohm / 1000)
    assert traces.clamp_current_pa[0, 0] == pytest.approx(current_pa, rel=5e-3)
    expected_mv = current_pa / INPUT_NS * compute_attenuation(morphology.compartments.path_um)
    assert traces.millivolts[0, :, 0] + 60 == pytest.approx(expected_mv, rel=1e-3)


def test_two_electrodes_report_their_own_currents():
    morphology = build_cylinder()
    tip = (*SOMA, morphology.compartment_count - 1)
    clamps = [VoltageClamp("cell", SOMA, -60), VoltageClamp("cell", tip, -20)]
    currents_pa = trace_cell(build_single_cell(morphology), 30, clamps, [SOMA]).clamp_current_pa[0, :, -1]
    length = 397.5 / SPACE_CONSTANT_UM
    assert currents_pa == pytest.approx(40 * CABLE_NS * np.array([-1, np.cosh(length)]) / np.sinh(length), rel=0.02)


MECHANISMS = {
    "calcium": [
        circuits.CalciumChannel(conductance_ns=1, shift_mv=-20),
        circuits.CalciumPool(),
        circuits.CalciumActivatedPotassiumChannel(conductance_ns=1),
        circuits.CalciumIndicator(),
    ],
    "gap_junction": [circuits.GapJunction(conductance_ns=0.5), circuits.GlutamateIndicator()],
    "noise": [circuits.MembraneNoise(noise_mv=2)],
}


@pytest.mark.parametrize("name", MECHANISMS)
def test_isopotential_cell_equals_point_cell(name):
    morphology = build_star()
    synapse = Synapse("sensor", circuits.Gaussian(20), conductance_ns=30, receptor=circuits.NMDAReceptor())
    keywords = {"mechanisms": MECHANISMS[name], "spacing_um": 60, "threshold_mv": -60}
    lumped = {"capacitance_pf": morphology.area_um2 / 100, "leak_ns": morphology.area_um2 / 2000}
    point, branching = (
        rs.simulate(
            Circuit("cell", [build_sensor(), Graded("cell", synapse, **keywords, **membrane)], None, time_step_ms=0.02),
            build_edge(),
            "spiking",
            target="numba",
            voltages={"cell": [(0, 1, 2)]},
            interventions=[circuits.Optogenetics("cell", 0.5, start_ms=50)],
        ).voltages["cell"]
        for membrane in (lumped, {"cable": Cable(morphology, axial_resistivity_ohm_cm=1e-6)})
    )
    assert np.ptp(point.millivolts) > 20
    assert branching.millivolts == pytest.approx(point.millivolts, abs=0.1)
    assert branching.release == pytest.approx(point.release, abs=0.005)
    assert branching.conductance_ns["glutamate"] == pytest.approx(point.conductance_ns["glutamate"], abs=0.02)
    for key, expected in point.signals.items():
        assert branching.signals[key] == pytest.approx(expected, rel=0.02, abs=0.01)


@pytest.mark.parametrize("keywords", [{"adaptation_ns": 0.2}, {"mechanisms": [circuits.HodgkinHuxley()]}])
def test_isopotential_cell_fires_as_point_cell(keywords):
    morphology = build_star()
    lumped = {"capacitance_pf": morphology.area_um2 / 100, "leak_ns": morphology.area_um2 / 2000}
    point, branching = (
        rs.simulate(
            Circuit("cell", [Spiking("cell", light=Light(0), **keywords, **membrane)], None, time_step_ms=0.01),
            build_gray(100),
            "spiking",
            target="numba",
            record="cell",
            interventions=[CurrentClamp("cell", (0, 1, 0), 200, start_ms=10)],
        ).spikes["cell"]
        for membrane in (lumped, {"cable": Cable(morphology, axial_resistivity_ohm_cm=1e-6)})
    )
    assert len(point) > 5 and branching[["y", "x"]].tolist() == [(1, 0)] * len(point)
    assert branching["time"] == pytest.approx(point["time"], abs=3e-4)


def test_action_potential_speed_grows_with_root_of_diameter():
    def measure_delay_ms(diameter_um):
        morphology = build_cylinder(3000, diameter_um, 10, soma_radius_um=1)
        circuit = replace(build_single_cell(morphology, mechanisms=[circuits.HodgkinHuxley()]), time_step_ms=0.01)
        traces = trace_cell(circuit, 40, [CurrentClamp("cell", SOMA, 500, 1, 2)], [(*SOMA, 100), (*SOMA, 200), SOMA])
        return 0.01 * np.diff(traces.millivolts[0, :2].argmax(1))[0]

    assert measure_delay_ms(0.5) / measure_delay_ms(2) == pytest.approx(2, rel=0.02)


def test_mechanism_acts_and_is_traced_only_in_its_region():
    morphology = build_cylinder(max_length_um=20)
    channel = circuits.PotassiumChannel(conductance_ns=50, shift_mv=-30, region=Region(start_um=200, stop_um=300))
    circuit = build_single_cell(morphology, cable={"axial_resistivity_ohm_cm": 1e5}, mechanisms=[channel])
    traces, path_um = trace_cell(circuit, 20), morphology.compartments.path_um
    is_inside = (path_um > 200) & (path_um < 300)
    assert (np.isnan(traces.signals["potassium_channel.n"][0, :, -1]) == ~is_inside).all()
    assert (traces.millivolts[0, is_inside, -1] < -70).all()
    assert traces.millivolts[0, abs(path_um - 250) > 150, -1] == pytest.approx(-60, abs=0.1)


def build_gradient_circuit(synapse, morphology, **keywords):
    cell = Graded("cell", synapse, cable=Cable(morphology, **keywords), spacing_um=40, cells=(5, 5))
    return Circuit("gradient", [build_sensor(), cell], readout=None)


@pytest.mark.parametrize("field", [None, circuits.Gaussian(12, offset_um=20, angles_deg=[90])])
@pytest.mark.parametrize("rotation_seed", [None, 3])
def test_each_site_reads_light_at_its_own_position(field, rotation_seed):
    morphology, cell = build_star(), (0, 1, 4)
    region = Region(start_um=30, weighting="equal")
    synapse = Synapse("sensor", field, conductance_ns=7, reversal_mv=0, region=region)
    circuit = build_gradient_circuit(synapse, morphology, rotation_seed=rotation_seed)
    y_um, x_um = 10 * np.mgrid[25:-26:-1, -25:26]
    stimulus = rs.Stimulus(np.array([128 + 0.3 * x_um + 0.15 * y_um] * 2))
    response = rs.simulate(circuit, stimulus, voltages={"cell": list_compartments(morphology, cell)})
    x_um, y_um, _ = response.sheets["cell"].get_compartment_positions(cell).T
    assert (x_um[0], y_um[0]) == (80, 40)
    assert np.allclose(x_um - 80, morphology.compartments.positions_um[:, 0]) == (rotation_seed is None)
    level = (128 + 0.3 * x_um + 0.15 * (y_um + 20 * bool(field))) / 2550
    is_site = morphology.compartments.path_um >= 30
    expected_ns = 7 * is_site / is_site.sum() * level / (1 + level)
    expected_ns[0] = expected_ns.sum()
    assert response.voltages["cell"].conductance_ns["glutamate"][0, :, -1] == pytest.approx(expected_ns, rel=1e-3)


def test_reduced_cell_keeps_total_input_and_somatic_response():
    morphology = circuits.generate_starburst_morphology(4)
    synapse = Synapse("sensor", conductance_ns=20, reversal_mv=0, region=Region(stop_um=90))
    full, reduced = (
        rs.simulate(build_gradient_circuit(synapse, item), build_edge(20, 36), voltages={"cell": [(0, 2, 2)]})
        for item in (morphology, morphology.reduce(40))
    )
    full, reduced = full.voltages["cell"], reduced.voltages["cell"]
    assert reduced.conductance_ns["glutamate"] == pytest.approx(full.conductance_ns["glutamate"], abs=1e-4)
    assert np.ptp(full.millivolts) > 15 and reduced.millivolts == pytest.approx(full.millivolts, abs=0.5)


def test_spread_and_lesion_apply_to_whole_cells():
    morphology = build_star()
    circuit = circuits.spread(build_single_cell(morphology, cells=(5, 5), threshold_mv=-90), "cell", rest_mv=3)
    circuit = circuits.silence(circuit, "cell", 0.4)
    cells = [(0, *cell, index) for cell in np.ndindex(5, 5) for index in (0, morphology.compartment_count - 1)]
    response = rs.simulate(circuit, build_gray(30), record="cell", voltages={"cell": cells})
    somas_mv, tips_mv = response.voltages["cell"].millivolts[0, :, -1].reshape(-1, 2).T
    assert 2 < somas_mv.std() < 4 and tips_mv == pytest.approx(somas_mv, abs=1e-3)
    release = response.activity["cell"][0, -1].ravel()
    assert (release == 0).sum() == 10
    assert release[release > 0] == pytest.approx(((somas_mv + 90) / (somas_mv + 100))[release > 0], abs=1e-4)


@pytest.mark.parametrize(
    ("cell", "message"),
    [((0, 0, 0, 81), "from 0 to 80, not 81"), ((0, 0), r"expected cells as \(channel, y, x\[, compartment\]\)")],
)
def test_invalid_compartment_is_rejected(cell, message):
    with pytest.raises(rs.InputError, match=message):
        trace_cell(build_single_cell(build_cylinder()), 20, cells=[cell])


def test_soma_cannot_have_two_voltage_clamps_under_two_addresses():
    clamps = [VoltageClamp("cell", SOMA, 0), VoltageClamp("cell", (*SOMA, 0), -60)]
    with pytest.raises(rs.InputError, match="two voltage clamps"):
        trace_cell(build_single_cell(build_cylinder()), 20, clamps)
