"""Generated cells, compared with the ranges of 7 traced starburst cells and 3 traced direction-selective cells."""

import functools
import math

import numpy as np
import pytest

import retina_sim as rs

GENERATORS = {
    "starburst": rs.circuits.generate_starburst_morphology,
    "ganglion": rs.circuits.generate_ganglion_morphology,
}
#: From analysis/morphology_statistics.py.
TRACED_RANGES = {
    "dendrite_length_um": {"starburst": (4324, 5496), "ganglion": (4006, 6483)},
    "hull_diameter_um": {"starburst": (217, 284), "ganglion": (201, 276)},
    "stem_count": {"starburst": (1, 8), "ganglion": (3, 5)},
    "tip_count": {"starburst": (85, 241), "ganglion": (64, 177)},
    "median_tip_path_um": {"starburst": (115, 188), "ganglion": (122, 148)},
    "median_tip_tortuosity": {"starburst": (1.26, 1.68), "ganglion": (1.37, 2.02)},
    "median_diameter_um": {"starburst": (0.25, 1.0), "ganglion": (0.94, 1.28)},
}


@functools.cache
def generate_cells(cell_type):
    return [GENERATORS[cell_type](seed) for seed in range(20)]


def compute_radial_fractions(cell, weights):
    """Return the fractions of the points' `weights` in the inner, middle and outer third of the hull's radius."""
    distances = np.hypot(*cell.skeleton.positions_um[:, :2].T) / rs.analysis.measure_morphology(cell).hull_diameter_um
    return np.histogram(distances[1:], (0, 1 / 6, 1 / 3, math.inf), weights=weights[1:])[0] / weights[1:].sum()


def count_crossings(cell):
    """Count the pairs of edges that intersect in the retina's plane."""
    positions = cell.skeleton.positions_um[:, :2] @ (1, 1j)
    starts, ends = positions[cell.skeleton.parents[1:]], positions[1:]
    start_sides, end_sides = (((points[:, None] - starts) * (ends - starts).conj()).imag for points in (starts, ends))
    straddles = start_sides * end_sides < -1e-9
    return np.count_nonzero(straddles & straddles.T) // 2


@pytest.mark.parametrize("cell_type", GENERATORS)
def test_statistics_lie_within_traced_ranges(cell_type):
    for statistics in map(rs.analysis.measure_morphology, generate_cells(cell_type)):
        for name, ranges in TRACED_RANGES.items():
            assert ranges[cell_type][0] <= getattr(statistics, name) <= ranges[cell_type][1], name


@pytest.mark.parametrize(
    ("cell_type", "traced_length_percent", "traced_branch_percent"),
    [
        ("starburst", [(9, 18), (28, 42), (44, 60)], [(8, 44), (19, 55), (26, 65)]),
        ("ganglion", [(11, 19), (42, 50), (37, 40)], [(22, 27), (49, 52), (25, 27)]),
    ],
)
def test_mean_radial_distribution_matches_traced_cells(cell_type, traced_length_percent, traced_branch_percent):
    cells, margin = generate_cells(cell_type), 4 if cell_type == "ganglion" else 0  # three cells give narrow ranges
    lengths = [compute_radial_fractions(cell, cell.skeleton.edge_lengths_um) for cell in cells]
    branches = [compute_radial_fractions(cell, 1.0 * (cell.skeleton.child_counts > 1)) for cell in cells]
    for fractions, ranges in ((lengths, traced_length_percent), (branches, traced_branch_percent)):
        for percent, (low, high) in zip(100 * np.mean(fractions, axis=0), ranges, strict=True):
            assert low - margin <= percent <= high + margin


def test_starburst_dendrites_point_outward_and_rarely_cross():
    for cell in generate_cells("starburst")[:5]:
        skeleton = cell.skeleton
        distances_um = np.hypot(*skeleton.positions_um[:, :2].T)
        assert np.mean(distances_um[1:] > distances_um[skeleton.parents[1:]]) > 0.95
        assert count_crossings(cell) < 0.1 * rs.analysis.measure_morphology(cell).tip_count


def test_starburst_dendrites_are_thin_beyond_their_base():
    compartments = generate_cells("starburst")[0].compartments
    assert compartments.areas_um2[0] == pytest.approx(math.pi * 10**2)
    diameters_um = compartments.areas_um2[1:] / compartments.lengths_um[1:] / math.pi
    assert diameters_um[compartments.path_um[1:] > 30] == pytest.approx(0.25, abs=0.02)
    assert diameters_um[compartments.parents[1:] == 0].min() > 0.4


@pytest.mark.parametrize("cell_type", GENERATORS)
def test_default_cells_are_compact(cell_type):
    for cell in generate_cells(cell_type):
        coordinates = np.array(cell.points)[:, 2:5]
        assert len(coordinates) < 1500
        assert np.array_equal(coordinates, coordinates.round(2))
        assert 400 <= cell.compartment_count <= 500


@pytest.mark.parametrize("cell_type", GENERATORS)
def test_seed_determines_cell(cell_type):
    assert GENERATORS[cell_type](3) == generate_cells(cell_type)[3]
    assert len({cell.points for cell in generate_cells(cell_type)}) == 20


@pytest.mark.parametrize("cell_type", GENERATORS)
@pytest.mark.parametrize(("diameter_um", "length_um", "stem_count"), [(120, 2200, 3), (400, 9000, 7)])
def test_cell_has_requested_size(cell_type, diameter_um, length_um, stem_count):
    cell = GENERATORS[cell_type](diameter_um=diameter_um, length_um=length_um, stem_count=stem_count, max_length_um=5)
    statistics = rs.analysis.measure_morphology(cell)
    assert statistics.hull_diameter_um == pytest.approx(diameter_um, rel=0.12)
    assert statistics.dendrite_length_um == pytest.approx(length_um, rel=0.02)
    assert statistics.stem_count == stem_count
    assert cell.compartments.lengths_um.max() <= 5


@pytest.mark.parametrize("strata_um", [15, (12, 24), (-10, 5, 20)])
def test_region_selects_one_arbor(strata_um):
    cell = rs.circuits.generate_ganglion_morphology(strata_um=strata_um)
    for z_um in np.atleast_1d(strata_um):
        is_selected = rs.circuits.Region(z_um=(z_um - 2, z_um + 2)).compute_weights(cell) > 0
        assert cell.compartments.lengths_um[is_selected].sum() == pytest.approx(5300 / np.size(strata_um), rel=0.05)
        assert np.ptp(cell.compartments.positions_um[is_selected, :2], axis=0).min() > 160


@pytest.mark.parametrize(
    ("cell_type", "options", "message"),
    [
        ("starburst", {"length_um": 500}, "length_um must be from 1680 to 15079 for diameter_um=240, not 500"),
        ("starburst", {"diameter_um": 80}, "length_um must be from 560 to 1675 for diameter_um=80, not 4900"),
        ("ganglion", {"stem_count": 1}, "stem_count must be at least 2, one for each of strata_um"),
        ("ganglion", {"strata_um": ()}, "strata_um must be at least one value"),
    ],
)
def test_invalid_size_error_gives_valid_range(cell_type, options, message):
    with pytest.raises(rs.InputError, match=message):
        GENERATORS[cell_type](**options)


def test_statistics_of_cross_are_analytic_and_exclude_axon():
    soma_and_axon = [(1, 1, 0, 0, 0, 5, -1), (2, 2, 0, 0, -500, 2, 1)]
    stems = [(3, 3, -30, 0, 0, 0.5, 1), (4, 3, 30, 0, 0, 0.5, 1)]
    branches = [(5, 3, 30, 40, 0, 0.25, 4), (6, 4, 30, -40, 0, 0.25, 4)]
    statistics = rs.analysis.measure_morphology(rs.circuits.Morphology(soma_and_axon + stems + branches))
    hull_diameter_um = 2 * math.sqrt(60 * 80 / 2 / math.pi)
    assert statistics == pytest.approx((140, 2, 1, 3, 70, 70, 1.4, hull_diameter_um, 0, 5, 0.75))


def test_measuring_cell_without_dendrites_raises():
    with pytest.raises(rs.InputError, match="no dendritic tip"):
        rs.analysis.measure_morphology(rs.circuits.Morphology([(1, 1, 0, 0, 0, 5, -1)]))
