"""Compartments, regions and contacts against geometry."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from cable_circuits import build_cylinder, build_edge, build_mosaic, build_sensor, build_star

import retina_sim as rs
from retina_sim import circuits
from retina_sim.circuits import Cable, Circuit, ContactRule, Graded, Morphology, Region, Synapse

SOMA = (1, 1, 0, 0, 0, 5, -1)


def test_cone_has_analytic_area_and_resistance():
    cell = Morphology([SOMA, (2, 3, 5, 0, 0, 2, 1), (3, 3, 5, 100, 0, 0.5, 2)], max_length_um=15).compartments
    assert cell.path_um[1:] == pytest.approx((np.arange(7) + 0.5) * 100 / 7)
    assert cell.areas_um2[0] == pytest.approx(100 * np.pi)
    assert cell.areas_um2[1:].sum() == pytest.approx(2.5 * np.pi * np.hypot(100, 1.5))
    assert cell.resistances_per_um.sum() == pytest.approx(100 / (np.pi * 2 * 0.5))


def test_order_of_points_does_not_change_compartments():
    star = build_star()
    shuffled = Morphology(np.random.default_rng(0).permutation(star.points), max_length_um=25)
    assert shuffled.compartments.path_um == pytest.approx(star.compartments.path_um)
    assert shuffled.area_um2 == pytest.approx(star.area_um2)


@pytest.mark.parametrize("count", [1, 2, 7, 40, 1000])
def test_reduction_keeps_area_and_forms_tree(count):
    full = circuits.generate_ganglion_morphology(1)
    cell = full.reduce(count).compartments
    assert len(cell.parents) == min(count, full.compartment_count)
    assert cell.areas_um2.sum() == pytest.approx(full.area_um2)
    assert (cell.parents < np.arange(len(cell.parents))).all()


@pytest.mark.parametrize(
    ("points", "message"),
    [
        ([SOMA, (2, 3, 9, 0, 0, 1, 3), (3, 3, 20, 0, 0, 1, 2)], "point 2 form a cycle"),
        ([SOMA, (2, 3, 9, 0, 0, 1, 7)], "parent 7, which is missing"),
        ([SOMA, (2, 3, 9, 0, 0, 0, 1)], "1 of 2 points have a radius of 0"),
        ([SOMA, (2, 3, 9, 0, 0, 1, 1.5)], "whole number"),
        ([SOMA, (2, 3, 9, 0, 0, 1, 1), (3, 1, 20, 0, 0, 1, 2)], "point 3 has the soma's type"),
        ([SOMA, (2, 3, 1e6, 0, 0, 1, 1)], "check that the points are in µm"),
        ([(1, 1, 0, 0)], "rows of finite numbers"),
        (np.zeros((10**6, 7)), "past the limit of 200,000"),
    ],
)
def test_invalid_points_are_rejected(points, message):
    with pytest.raises(rs.InputError, match=message):
        Morphology(points)


def test_region_selects_by_distance_and_part():
    hook = Morphology([SOMA, (2, 3, 5, 0, 0, 1, 1), (3, 3, 55, 0, 0, 1, 2), (4, 3, 55, 0, 50, 1, 3)], max_length_um=10)
    assert np.flatnonzero(Region(start_um=60).compute_weights(hook)).tolist() == [7, 8, 9, 10]
    assert np.flatnonzero(Region(start_um=52, distance="radial").compute_weights(hook)).tolist() == [6, 7, 8, 9, 10]
    assert np.flatnonzero(Region(z_um=(10, 30)).compute_weights(hook)).tolist() == [7, 8]
    assert np.flatnonzero(Region("tips").compute_weights(hook)).tolist() == [10]
    assert Region("all").compute_weights(hook)[0] == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cable": None}, "cell.sensor has a region, so sheet 'cell' needs a cable"),
        ({"cable": Cable(build_cylinder(50))}, "cell.sensor.region: .*start_um=100.0 is empty .* reach 48 µm"),
        ({"dendrites": circuits.Dendrites()}, "has a cable, so it takes no dendrites"),
    ],
)
def test_invalid_placement_is_rejected(keywords, message):
    synapse = Synapse("sensor", conductance_ns=1, reversal_mv=0, region=Region(start_um=100))
    with pytest.raises(rs.InputError, match=message):
        Graded("cell", synapse, **{"cable": Cable(build_cylinder())} | keywords)


def measure_pair_conductances(rule, target_cable, source_cells):
    """Return the conductances of one target at the center while each of `source_cells` in turn is depolarized."""
    cable = Cable(build_star(12, 20, 90, 8), axial_resistivity_ohm_cm=1e-3, rotation_seed=None)
    source = Graded("source", cable=cable, spacing_um=70, cells=(3, 3), threshold_mv=-50, half_mv=0.01)
    synapse = Synapse("source", contacts=rule, conductance_ns=10, reversal_mv=-60, transmitter="gaba")
    target = Graded("target", synapse, cable=target_cable, spacing_um=70, cells=(1, 1))
    circuit = Circuit("pair", [build_sensor(), source, target], readout=None)
    channels = [(channel, 0, 0) for channel in range(circuit.channels["target"])]
    responses = (
        rs.simulate(
            circuit,
            build_edge(2),
            voltages={"target": channels},
            interventions=circuits.VoltageClamp("source", cell, 0),
        )
        for cell in source_cells
    )
    return np.array([response.voltages["target"].conductance_ns["gaba"][0, :, -1] for response in responses])


@pytest.mark.parametrize("target_cable", [None, Cable(build_star(6, 10, 30, 8))])
def test_direction_rule_connects_cells_from_opposite_side(target_cable):
    rule = ContactRule(Region(start_um=40), 15, angles_deg=(0, 90), tolerance_deg=25)
    cells = [(0, *cell) for cell in np.ndindex(3, 3)]
    conductances_ns = measure_pair_conductances(rule, target_cable, cells).reshape(3, 3, 2)
    assert conductances_ns.sum((0, 1)) == pytest.approx(10, rel=1e-3)
    # Dendrites that point right come from the left neighbor, and those that point up from the one below.
    assert conductances_ns[1, 0, 0] > 8 and conductances_ns[2, 1, 1] > 8
    assert conductances_ns[:, 2, 0].max() < 1e-3 and conductances_ns[0, :, 1].max() < 1e-3


def test_relative_rule_connects_antiparallel_dendrites():
    rule = ContactRule(Region(start_um=20), 5, angles_deg=180, tolerance_deg=20, relative_to="target")
    right, above, center = measure_pair_conductances(rule, Cable(build_cylinder(40)), [(0, 1, 2), (0, 0, 1), (0, 1, 1)])
    assert right == pytest.approx(10, rel=1e-3) and max(above, center) < 1e-3


def test_cell_makes_no_contact_with_itself():
    synapse = Synapse("cell", contacts=ContactRule(), conductance_ns=10, reversal_mv=-80, transmitter="gaba")
    cell = Graded("cell", synapse, cable=Cable(build_star()), spacing_um=60, cells=(1, 2), threshold_mv=-50)
    response = rs.simulate(
        Circuit("pair", [build_sensor(), cell], readout=None),
        build_edge(2),
        voltages={"cell": [(0, 0, 0), (0, 0, 1)]},
        interventions=circuits.VoltageClamp("cell", (0, 0, 0), 0),
    )
    autapse_ns, neighbor_ns = response.voltages["cell"].conductance_ns["gaba"][0, :, -1]
    assert autapse_ns < 1e-3 and neighbor_ns > 5


def test_circuit_and_response_survive_files_and_pickle(tmp_path):
    circuit = build_mosaic(build_star().reduce(20))
    rs.io.save_circuit(circuit, tmp_path / "mosaic.toml")
    assert rs.load_circuit(tmp_path / "mosaic.toml") == circuit == pickle.loads(pickle.dumps(circuit))
    response = rs.simulate(circuit, build_edge(3), voltages={"starburst": [(0, 1, 1), (0, 1, 1, 7)]})
    response.save(tmp_path / "response.nc")
    loaded = rs.io.load_response(tmp_path / "response.nc")
    assert loaded.circuit == circuit and loaded.voltages["starburst"].compartments.tolist() == [0, 7]


def test_cable_replaces_lumped_parameters():
    circuit = circuits.adjust(build_mosaic(), {"starburst.cable.capacitance_uf_cm2": "0.02 F/m**2"})
    assert circuit.sheet("starburst").tau_ms == pytest.approx(40)
    assert "starburst.leak_ns" not in circuits.parameters(circuit)
    with pytest.raises(rs.InputError, match="leak_ns"):
        circuits.adjust(circuit, {"starburst.leak_ns": 2})
    assert replace(circuit, time_step_ms=None).time_step_ms == 0.25


@pytest.mark.parametrize("entry", ['"cells/star.swc"', '{ File = "cells/star.swc", max_length_um = "0.015 mm" }'])
def test_circuit_file_names_swc_file_beside_it(entry, tmp_path):
    (tmp_path / "cells").mkdir()
    rs.io.save_morphology(build_star(), tmp_path / "cells" / "star.swc")
    sheet = f'kind = "graded"\nname = "cell"\nlight = {{}}\ncable = {{ morphology = {entry} }}'
    (tmp_path / "cell.toml").write_text(f'readout = "none"\n[[sheets]]\n{sheet}\n')
    assert rs.load_circuit(tmp_path / "cell.toml").sheet("cell").cable.morphology == build_star(max_length_um=15)
