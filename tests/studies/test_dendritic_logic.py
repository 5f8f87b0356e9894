"""The simulated gates match cable theory, and their truth tables match the paper's equations."""

import itertools

import numpy as np
import pytest
from cable_circuits import build_cylinder, build_star
from scipy import optimize

import retina_sim as rs
from retina_sim.studies.dendritic_logic import gates, simulation
from retina_sim.studies.dendritic_logic.criterion import judge_responses

SHUNT = {"excitation_ns": 3, "inhibition_ns": 100, "reversal_mv": -60}


def compute_transfer_gohm(first, second, diameter_um, stem_count):
    """Return the transfer resistance between two (stem, path in µm) of a soma with sealed cylinders of 140 µm."""
    space_constant_um = 100 * np.sqrt(20_000 * diameter_um / (4 * 150))
    infinite_ns = np.pi * diameter_um * space_constant_um * 10 / 20_000
    length, (near, far) = 140 / space_constant_um, sorted(site[1] / space_constant_um for site in (first, second))
    load = 4 * np.pi * 25**2 * 10 / 20_000 / infinite_ns + (stem_count - 1) * np.tanh(length)
    proximal = (
        np.cosh(near) + load * np.sinh(near) if first[0] == second[0] else np.cosh(length - near) / np.cosh(length)
    )
    return proximal * np.cosh(length - far) / (infinite_ns * (np.sinh(length) + load * np.cosh(length)))


def solve_soma_mv(sites, conductances_ns, driving_mv, diameter_um):
    """Return the soma's steady depolarization under point conductances on a cell with two stems."""
    sites = [(0, 0), *sites]
    transfer = np.array([[compute_transfer_gohm(a, b, diameter_um, 2) for a in sites] for b in sites])
    coupling = transfer * [0, *conductances_ns]
    return np.linalg.solve(np.eye(len(sites)) + coupling, coupling @ [0, *driving_mv])[0]


@pytest.fixture(scope="module")
def logic():
    return rs.studies.map_dendritic_logic(diameter_um=[0.25, 2], **SHUNT)


def test_figure_1_matches_analytic_steady_state():
    grid = {"excitation_ns": [0.3, 30], "inhibition_ns": [1, 100], "diameter_um": [0.5, 2], "reversal_mv": [-60, -80]}
    result = rs.studies.map_dendritic_logic(1, **grid)
    sites, inputs = [(0, 90), (0, 50), (0, 130), (1, 50)], result.gates["Figure 1"].inputs.to_numpy()
    assert len(result.responses["Figure 1"]) == 16
    for index, (condition, actual_mv) in enumerate(result.responses["Figure 1"].iterrows()):
        reversal_mv, diameter_um, excitation_ns, inhibition_ns = condition
        weights_ns, driving_mv = [excitation_ns, *[inhibition_ns] * 3], [60, *[reversal_mv + 60] * 3]
        expected_mv = np.array([solve_soma_mv(sites, row * weights_ns, driving_mv, diameter_um) for row in inputs])
        np.testing.assert_allclose(actual_mv, expected_mv, rtol=0.005, atol=0.005)
        ratios = [expected_mv[4] / value if value > 0 else np.inf for value in expected_mv[5:]]
        np.testing.assert_allclose(result.placement.loc[index, ["on_path", "beyond", "other_stem"]], ratios, rtol=0.02)


@pytest.mark.parametrize("conductance_ns", [0.5, 3, 20])
def test_nmda_branch_matches_analytic_fixed_point(conductance_ns):
    site = (0, 90)
    input_gohm, transfer_gohm = (compute_transfer_gohm(site, other, 0.5, 3) for other in (site, (0, 0)))

    def compute_current_pa(voltage_mv):
        return -voltage_mv * conductance_ns / (1 + np.exp(-0.062 * voltage_mv) / 3.57)

    local_mv = optimize.brentq(lambda mv: input_gohm * compute_current_pa(mv) - (mv + 60), -60, 0)
    gate = gates.build_three_branch_gate(shares_inputs=False, has_nmda=True).set_diameter(0.5)
    conductances_ns = np.array([[conductance_ns * (item.input_name == "a2") for item in gate.sites]])
    actual_mv = simulation.simulate_gate(gate, conductances_ns, -60)
    assert actual_mv == pytest.approx([transfer_gohm * compute_current_pa(local_mv)], rel=0.005)


def test_rows_are_independent_of_neighbors_and_batch_size(monkeypatch):
    gate, conductances_ns = gates.build_forked_gate(), np.random.default_rng(0).uniform(0, 30, (5, 4))
    expected_mv = simulation.simulate_gate(gate, conductances_ns, -65)
    monkeypatch.setattr(simulation, "BATCH_COMPARTMENT_COUNT", 1)
    np.testing.assert_allclose(simulation.simulate_gate(gate, conductances_ns, -65), expected_mv, atol=1e-3)


def evaluate_equation_3(a1, b1, c1, a2, b2, c2, a3, b3, c3):
    return (a1 and b1 and c1) or (a2 and not b2 and not c2) or (a3 and b3 and not c3)


@pytest.mark.parametrize(
    ("name", "input_count", "evaluate"),
    [
        ("Figure 2", 4, lambda a, b, c, d: (not a and b) or (not a and c and not d)),
        ("Figure 3, 3 inputs, passive", 3, lambda *row: evaluate_equation_3(*row * 3)),
        ("Figure 3, 9 inputs, NMDA", 9, evaluate_equation_3),
    ],
)
def test_truth_table_matches_equation(logic, name, input_count, evaluate):
    rows = list(itertools.product((False, True), repeat=input_count))
    assert list(logic.gates[name].inputs.itertuples(index=False)) == rows
    assert logic.gates[name].expected.tolist() == list(itertools.starmap(evaluate, rows))


def test_threshold_computes_equations_1_and_2_in_thin_dendrites(logic):
    assert (logic.responses["Figure 1"].iloc[0] > 1).tolist() == [0, 0, 0, 0, 1, 0, 1, 1]
    assert (logic.responses["Figure 2"].iloc[0] > 0.5).tolist() == [0, 0, 1, 0, 1, 1, 1, 1, *[0] * 8]
    verdicts = logic.verdicts.groupby("gate").verdict.apply(list)
    assert verdicts["Figure 2"] == ["holds", "narrow"]
    assert verdicts["Figure 3, 9 inputs, passive"] == ["fails", "fails"]
    assert logic.summary.sum(axis=1).tolist() == [2] * 6


@pytest.mark.parametrize(
    ("excited_mv", "separation", "verdict"),
    [
        ([10, 4, 9, 8], 2, "holds"),
        ([10, -2, 9, 8], np.inf, "holds"),
        ([10, 4, 9, 3], 0.75, "unspecific"),
        ([10, 6, 9, 9], 1.5, "narrow"),
        ([0.9, 0.1, 0.9, 0.9], 9, "narrow"),
        ([10, 8, 9, 8], 1, "fails"),
    ],
)
def test_verdict_follows_margins(excited_mv, separation, verdict):
    row = judge_responses(gates.build_and_not_gate(), np.array([[0, 0, 0, 0, *excited_mv]], float)).iloc[0]
    assert (row.separation, row.verdict) == (pytest.approx(separation), verdict)


def test_custom_morphology_runs_with_traced_and_uniform_diameters(tmp_path):
    star = build_star(max_length_um=10)  # its diameter is 0.3 µm
    result = rs.studies.map_dendritic_logic([1, 2], morphology=star.reduce(5), diameter_um=[0.3, "2 um"], **SHUNT)
    np.testing.assert_array_equal(result.placement.diameter_um, [0.3, 2, np.nan])
    uniform, _, traced = result.responses["Figure 1"].to_numpy()
    np.testing.assert_allclose(traced, uniform, atol=1e-3)
    assert result.placement.other_stem[1] > result.placement.other_stem[2]  # a thick stem couples better to the soma
    excited, on_path, beyond, other = (site.compartment for site in result.gates["Figure 1"].sites)
    path = [beyond]
    while path[-1]:
        path.append(star.compartments.parents[path[-1]])
    assert 0 < path.index(excited) < path.index(on_path)
    assert other not in path
    rs.viz.save(result.plot_verdicts(), tmp_path / "verdicts.png")
    assert (tmp_path / "verdicts.png").stat().st_size


def test_truth_table_figure_draws_simulated_voltages(logic):
    panels = [panel for panel in logic.plot_truth_tables().axes if panel.containers]
    assert [len(panel.containers[0]) for panel in panels] == [8, 16, 8, 8, 512, 512]
    np.testing.assert_array_equal(panels[1].containers[0].datavalues, logic.responses["Figure 2"].iloc[0])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"figures": 4}, "figures"),
        ({"excitation_ns": []}, "excitation_ns"),
        ({"inhibition_ns": [10, 5000]}, "inhibition_ns"),
        ({"diameter_um": "3 mV"}, "diameter_um"),
        ({"morphology": "cell.swc"}, "morphology must be"),
        ({"morphology": build_cylinder()}, "at least 2 dendrites"),
        ({"morphology": build_star(max_length_um=100)}, "max_length_um=100"),
        ({"morphology": build_star(radius_um=5000, max_length_um=500)}, "past the limit"),
        ({"figures": 2, "morphology": build_star()}, "Figure 1 only"),
    ],
)
def test_invalid_argument_raises(arguments, message):
    with pytest.raises(rs.InputError, match=message):
        rs.studies.map_dendritic_logic(**arguments)
