"""SWC files: hand-made ones with analytic lengths, and traced cells with their reference statistics."""

import math
import re

import pandas as pd
import pytest

import retina_sim as rs
from retina_sim.circuits.morphologies.skeleton import MAX_POINT_COUNT

#: A stem of 5 + 30 µm, with branches of 50 and 13 µm.
POINTS = (
    (1, 1, 0.5, 0, 0, 5, -1),
    (2, 3, 5.5, 0, 0, 0.5, 1),
    (3, 3, 35.5, 0, 0, 0.5, 2),
    (4, 3, 65.5, 40, 0, 0.25, 3),
    (5, 3, 40.5, 0, 12, 0.25, 3),
)
ROWS = [" ".join(map(str, point)) + "\n" for point in POINTS]
TEXT = "".join(ROWS)
FRAGMENT = "6 3 65.5 43 0 0.25 -1\n7 3 65.5 50 0 0.25 6\n"  # 7 µm long, and 3 µm from point 4


@pytest.fixture
def load_text(tmp_path):
    def write_and_load(text, **options):
        (tmp_path / "cell.swc").write_bytes(text if isinstance(text, bytes) else text.encode())
        return rs.io.load_morphology(tmp_path / "cell.swc", **options)

    return write_and_load


def test_clean_file_keeps_its_points(load_text):
    cell = load_text(TEXT, max_length_um=10)
    assert cell.points == POINTS
    assert cell.length_um == pytest.approx(98)
    assert cell.compartment_count == 1 + 3 + 5 + 2


VARIANTS = {
    "byte-order mark": "\ufeff" + TEXT,
    "byte-order mark before a comment": "\ufeff# cell\n" + TEXT,
    "CRLF": TEXT.replace("\n", "\r\n"),
    "tabs": TEXT.replace(" ", "\t") + "\t\t\t\t\t\t\n",
    "aligned columns": "  " + TEXT.replace(" ", "   ").replace("\n", " \n  "),
    "empty rows": "\n" + TEXT.replace("\n", "\n\n"),
    "no final newline": TEXT.strip(),
    "comments": '# "radii" in µm\n  # indented\n' + TEXT.replace("\n", " # note\n"),
    "Latin-1 header": ("# radii in µm\n" + TEXT).encode("latin-1"),
    "decimal commas": "# version 1.2\n" + TEXT.replace(".", ","),
    "extra columns": TEXT.replace("\n", " 0 label\n"),
    "ids as floats": "".join(" ".join(f"{value:e}" for value in point) + "\n" for point in POINTS),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_text_variant_gives_same_points(load_text, name):
    assert load_text(VARIANTS[name]).points == POINTS


def test_children_may_precede_parents(load_text):
    assert load_text("".join(reversed(ROWS))).area_um2 == pytest.approx(load_text(TEXT).area_um2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the file is empty"),
        ("# header\n", "there are no points"),
        (TEXT.replace(" ", ";"), "no row has 7 fields; .* separated by spaces or tabs"),
        (TEXT.replace(" ", ","), "no row has 7 fields; .* separated by spaces or tabs"),
        ("My cell\n" + TEXT, "the row 'My cell' has an invalid id; .* a comment after #"),
        (TEXT + "6 3 1.5", "the row '6 3 1.5' has an invalid y"),
        (TEXT + "6 3 1 1 nan 1 5", "invalid z"),
        (TEXT + "6 3 1,234 1 1 1 5", "invalid x"),  # beside decimal points, the comma may separate thousands
        (TEXT + "6 3 1 1 1 1 4.5", "invalid parent"),
        (TEXT + "6 3 1 1 1 1 66", "point 6 has the parent 66, which is missing"),
        (TEXT + "5 3 1 1 1 1 4", "2 points have the id 5"),
        (TEXT + "6 3 1 1 1 1 7\n7 3 2 2 2 1 6", "the parents of point 6 form a cycle"),
        (TEXT + "6 3 1 1 1 1 6", "the parents of point 6 form a cycle"),
        (TEXT + "6 1 70 40 0 5 4", "points 1 and 6 are in two separate somata"),
    ],
)
def test_invalid_file_error_names_path_and_cause(load_text, text, message):
    with pytest.raises(rs.InputError, match=rf"cell\.swc: .*{message}"):
        load_text(text, separate_trees="drop")


def test_too_many_points_are_rejected(load_text):
    with pytest.raises(rs.InputError, match="more than 200,000 points"):
        load_text("".join(f"{index} 3 0 0 0 1 {index - 1}\n" for index in range(MAX_POINT_COUNT + 1)))


def test_soma_becomes_root(load_text):
    rooted_at_tip = [(*point[:6], parent) for point, parent in zip(POINTS, (2, 3, 4, -1, 3), strict=True)]
    assert load_text("\n".join(" ".join(map(str, point)) for point in rooted_at_tip)).points == POINTS


def test_diameter_replaces_only_unmeasured_radii(load_text):
    text = TEXT.replace("0.25", "0")
    with pytest.raises(rs.InputError, match=r"2 of 5 points have no radius, so pass diameter_um$"):
        load_text(text)
    assert load_text(text, diameter_um="500 nm").points == POINTS


@pytest.mark.parametrize(
    ("soma_rows", "message"),
    [
        ("1 1 0.5 0 0 0 -1\n", "the soma has no radius"),
        ("1 0 0.5 0 0 0 -1\n", "no point has the soma's type, 1"),
        ("1 1 0.5 0 0 0 -1\n8 1 0.5 2 0 0 1\n9 1 0.5 -2 0 0 1\n", "the soma has no radius"),
        ("1 1 0.5 0 0 0 -1\n8 1 0.5 20 0 0 1\n9 1 0.5 40 0 0 8\n", "the soma has no radius"),
    ],
)
def test_soma_diameter_gives_area_of_sphere(load_text, soma_rows, message):
    text = soma_rows + "".join(ROWS[1:])
    with pytest.raises(rs.InputError, match=f"{message}, so pass soma_diameter_um"):
        load_text(text)
    assert load_text(text, soma_diameter_um=8).compartments.areas_um2[0] == pytest.approx(math.pi * 8**2)


def test_soma_diameter_overrides_file(load_text):
    assert load_text(TEXT, soma_diameter_um=8).points == ((1, 1, 0.5, 0, 0, 4, -1), *POINTS[1:])


def test_scale_converts_positions_and_radii(load_text):
    text = "1 1 0 0 0 5000 -1\n2 3 30000 0 4000 500 1\n"
    with pytest.raises(rs.InputError, match="the points span 30,000 units, so pass scale"):
        load_text(text)
    assert load_text(text, scale="1 nm").points[1] == pytest.approx((2, 3, 30, 0, 4, 0.5, 1))
    assert load_text(text, scale=(0.001, 0.004, 0.01)).points[1] == pytest.approx((2, 3, 30, 0, 40, 1, 1))
    with pytest.raises(rs.InputError, match=r"scale must be one number or \(x, y, z\)"):
        load_text(text, scale=(1, 2))


def test_separate_trees_are_connected_or_dropped_on_request(load_text):
    with pytest.raises(rs.InputError, match=r"2 of 7 points are not connected to point 1 \(there are 2 trees\)"):
        load_text(FRAGMENT + TEXT)
    assert load_text(FRAGMENT + TEXT, separate_trees="connect").length_um == pytest.approx(98 + 3 + 7)
    assert load_text(FRAGMENT.replace("0.25", "0") + TEXT, separate_trees="drop").points == POINTS


def test_drop_keeps_largest_of_several_cells(load_text):
    assert load_text("8 1 0 99 0 0 -1\n9 3 9 99 0 1 8\n" + TEXT, separate_trees="drop").points == POINTS


def test_one_error_names_all_missing_options(load_text):
    with pytest.raises(rs.InputError, match=r"pass separate_trees.*pass soma_diameter_um.*pass diameter_um$"):
        load_text("1 0 0 0 0 0 -1\n2 0 9 0 0 0 1\n3 0 0 9 0 0 -1\n")


def test_saved_cell_loads_identically(tmp_path):
    cell = rs.circuits.Morphology([*POINTS, (9, 2, 0.1 + 0.2, -100 / 3, 1e-7, 1 / 7, 1)])
    rs.io.save_morphology(cell, tmp_path / "CELL.SWC")
    assert rs.io.load_morphology(tmp_path / "CELL.SWC") == cell
    assert (tmp_path / "CELL.SWC").read_text().splitlines()[1] == "1 1 0.5 0.0 0.0 5.0 -1"
    with pytest.raises(rs.InputError, match=r"must end in \.swc"):
        rs.io.save_morphology(cell, tmp_path / "cell.txt")


def test_saved_parents_precede_children(tmp_path):
    cell = rs.circuits.Morphology(POINTS[::-1])
    rs.io.save_morphology(cell, tmp_path / "cell.swc")
    loaded = rs.io.load_morphology(tmp_path / "cell.swc")
    assert [(point[0], point[6]) for point in loaded.points] == [(1, -1), (2, 1), (3, 2), (4, 3), (5, 3)]
    assert loaded.compartments.areas_um2 == pytest.approx(cell.compartments.areas_um2)


def load_with_suggested_options(path):
    try:
        return rs.io.load_morphology(path)
    except rs.InputError as error:
        values = {"diameter_um": 0.25, "soma_diameter_um": 10, "separate_trees": "connect"}
        return rs.io.load_morphology(path, **{name: values[name] for name in re.findall(r"pass (\w+)", str(error))})


def test_unmodified_files_have_reference_lengths(data):
    reference = pd.read_csv(data / "swc_unmodified/reference.csv", index_col="file")
    lengths_um = reference["summed_edge_length"].to_dict()
    lengths_um["decimal_commas.swc"] += 66.83  # from the soma to the roots of its five stems
    cells = {name: load_with_suggested_options(data / "swc_unmodified" / name) for name in lengths_um}
    assert {name: cell.length_um for name, cell in cells.items()} == pytest.approx(lengths_um, abs=0.1)
    assert [len(cell.points) for cell in cells.values()] == reference["node_count"].tolist()


def test_traced_cells_have_reference_statistics(data):
    reference = pd.read_csv(data / "morphologies/reference.csv", index_col="cell").drop(columns="node_count")
    reference.loc["dsgc_rsme", ["stem_count", "tip_count"]] -= 1  # the reference counts its axon as a stem and a tip
    reference = reference.replace({"soma_radius_um": {0: 5}, "median_diameter_um": {0: 0.25}})
    tolerances = {"dendrite_length_um": 0.5, "hull_diameter_um": 0.5, "median_tip_path_um": 0.5, "z_range_um": 0.1}
    cells = [load_with_suggested_options(data / f"morphologies/{name}.swc") for name in reference.index]
    for name, values in pd.DataFrame(map(rs.analysis.measure_morphology, cells)).items():
        tolerance = tolerances.get(name, 0.06 if name == "max_path_um" else 0.006)
        assert values.tolist() == pytest.approx(reference[name].tolist(), abs=tolerance), name
