"""`retina-sim validate`."""

import pandas
import pytest

import retina_sim as rs
from retina_sim.cli.main import main

STARBURST = ["validate", "--circuit", "starburst", "--trials", "1"]


def test_command_prints_each_entry_and_the_totals(capsys):
    assert main([*STARBURST, "--entry", "dsgc_nmda_scaling", "8"]) == 0
    assert capsys.readouterr().out.splitlines() == [
        " 8  sac_calcium_bar    fit      not applicable: sheet 'on_starburst' has no dendrites",
        "31  dsgc_nmda_scaling  predict  not applicable: no NMDA receptors with a magnesium block",
        "Fit: 0 of 1 entries pass, and 0 of 4 values (entries not applicable: 1).",
        "Predict: 0 of 1 entries pass, and 0 of 7 values (entries not applicable: 1).",
    ]


def test_command_writes_the_scores_of_the_modified_circuit(tmp_path, capsys):
    output_directory = tmp_path / "new"
    options = ["--entry", "26", "--set", "ganglion.threshold_mv=-48", "--seed", "2", "--out", str(output_directory)]
    assert main([*STARBURST, *options]) == 0
    circuit = rs.circuits.adjust(rs.circuits.starburst(), {"ganglion.threshold_mv": -48})
    expected = rs.studies.score_experiments(circuit, 26, trial_count=1, seed=2)
    stored = pandas.read_csv(output_directory / "scores.csv")
    assert stored["model"].tolist() == pytest.approx(expected["model"].tolist(), abs=1e-6)
    assert f"{expected['passes'].sum()} of 8 values pass" in capsys.readouterr().out
    assert "26. dsgc_bar (fit)" in (output_directory / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["validate", "--circuit", "grayscale"], "frame-locked"),
        ([*STARBURST, "--entry", "predicted"], "did you mean 'predict'"),
        ([*STARBURST, "--out", "file"], "is not a writable directory"),
    ],
)
def test_invalid_input_gives_one_line(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("text")
    assert main(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
