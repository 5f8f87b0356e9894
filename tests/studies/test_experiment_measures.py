"""The experiments' measures, against analytic curves."""

import numpy as np
import pytest
from cable_circuits import build_cylinder, build_star
from scipy import stats

from retina_sim.studies.experiments import measures
from retina_sim.studies.experiments.ganglion_dendrites import (
    compute_angular_deviation,
    compute_cable_distances,
    fit_exponential,
)
from retina_sim.studies.experiments.spike_rates import compute_rate, measure_burst
from retina_sim.studies.experiments.starburst_predictions import fold_cycles

ANGLES_DEG = np.arange(0, 360, 45)


def test_indices_of_cosine_tuning():
    responses = 1 + 0.6 * np.cos(np.radians(ANGLES_DEG - 45))
    assert measures.compute_index(responses[1], responses[5]) == pytest.approx(0.6)
    assert measures.compute_vector_index(responses, ANGLES_DEG) == pytest.approx(0.3)


def test_measures_of_no_response_are_nan():
    x, zeros = np.arange(8.0), np.zeros(8)
    values = measures.compute_index(0, 0), measures.compute_vector_index(zeros, ANGLES_DEG)
    assert np.isnan([*values, measures.find_onset(x, zeros), measures.find_half_maximum(x + 1, zeros)]).all()


def test_half_maximum_of_a_hyperbola():
    contrasts = np.linspace(1, 260, 260)  # c / (c + 40) is 13 / 30 at c = 520 / 17
    assert measures.find_half_maximum(contrasts, contrasts / (contrasts + 40)) == pytest.approx(520 / 17, abs=0.01)


def test_onset_of_a_ramp_ignores_an_earlier_transient():
    x = np.arange(200.0)
    assert measures.find_onset(x, np.interp(x, [10, 15, 20, 62, 112, 199], [0, 2, 0, 0, 5, 1])) == pytest.approx(62)


def test_onset_of_an_exponential_rise():
    x, (lower, upper) = np.linspace(-50, 400, 4501), -20 * np.log([0.8, 0.2])
    onset = measures.find_onset(x, -np.expm1(-x.clip(min=0) / 20))
    assert onset == pytest.approx(lower - (upper - lower) / 3, abs=0.01)


def test_deflection_of_a_step_is_a_normal_distribution():
    times_ms = np.arange(0, 200, 0.5)
    deflection = measures.compute_deflection(-60 + 8.0 * (times_ms >= 100), 0.5, 50)
    np.testing.assert_allclose(deflection, 8 * stats.norm.cdf(times_ms, 99.75, measures.SMOOTHING_MS), atol=0.005)


def test_indicator_relaxes_exponentially_to_its_hill_curve():
    indicator = measures.Indicator(half_nm=200, exponent=2, max_change=10, unbinding_ms=50)
    change = indicator.compute_change(np.array([100.0] + [400] * 30), 2)  # from 20% to 80% bound, with τ = 10 ms
    np.testing.assert_allclose(change, 2 * -np.expm1(-np.arange(31) / 5), atol=1e-12)


def test_folding_averages_cycles_from_their_minimum():
    phases = 2 * np.pi * np.arange(430) / 100
    cycle = fold_cycles(3 + np.sin(phases) + np.sin(phases / 2), 100)
    np.testing.assert_allclose(cycle, 1 - np.cos(phases[:100]), atol=1e-12)


def test_rate_of_one_spike_is_a_gaussian():
    rate_hz = compute_rate(1.0 * (np.arange(500) == 250), 2)
    np.testing.assert_allclose(rate_hz, stats.norm.pdf(0.002 * np.arange(500), 0.5, 0.025), atol=0.01)


def test_burst_of_a_triangular_rate():
    edge_um = np.arange(-2000.0, 2000)
    counts = np.interp(edge_um, [-1000, 0, 500], [0, 1, 0])[np.newaxis]
    counts[0, 100] = 1  # a spontaneous spike
    burst = measure_burst(edge_um, counts, 50, edge_um < 1000)
    assert (burst.first_spike_um, burst.peak_hz, burst.skew) == pytest.approx((-900, 20, 2), rel=0.002)
    assert np.isnan(measure_burst(edge_um, 0 * counts, 50, edge_um < 1000).first_spike_um)


def test_angular_deviation_of_a_wrapped_normal_distribution():
    angles = stats.norm.ppf(np.linspace(0, 1, 2001)[1:-1], 3, np.radians(30))
    assert compute_angular_deviation(np.arange(1, 2000) * np.exp(1j * angles)) == pytest.approx(30, rel=0.01)


def test_exponential_fit_recovers_its_parameters():
    distances_um = np.linspace(3, 60, 40)
    assert fit_exponential(distances_um, 0.2 * np.exp((3 - distances_um) / 5.3)) == pytest.approx((5.3, 0.2), rel=0.01)


def test_cable_distances_follow_the_tree():
    distances_um = compute_cable_distances(build_cylinder(50, max_length_um=10))
    np.testing.assert_allclose(distances_um[1, 1:], [0, 10, 20, 30, 40])
    star = build_star(2)
    tips = [star.find_compartment(x_um, 0) for x_um in (90, -90)]
    assert compute_cable_distances(star)[*tips] == pytest.approx(star.compartments.path_um[tips].sum())
