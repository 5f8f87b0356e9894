"""Simulate Hua et al.'s Figures 1 to 3 as cables, and write docs/dendritic-logic.md with its figures.

The traced cell is morphologies/dsgc_rsme.swc in the directory that RETINA_SIM_DATA names.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from markdown_tables import format_markdown_table

import retina_sim as rs

REST_MV = -60
#: The rows of the traced cell's table: excitation and inhibition in nS, and the uniform diameter in µm, if any.
TRACED_CONDITIONS = [(1, 10, np.nan), (100, 50, np.nan), (10, 10, np.nan), (10, 10, 0.5)]
PLACEMENT_HEADER = ["On the path", "Beyond", "Other stem", "Verdict"]


def get_placement(logic: rs.studies.DendriticLogic) -> pd.DataFrame:
    """Return Figure 1's ratios and verdicts."""
    return logic.placement.merge(logic.verdicts.query("gate == 'Figure 1'"))


def format_placement(row: pd.Series) -> list[object]:
    ratios = [f"{ratio:.2f}".replace("inf", "∞") for ratio in (row.on_path, row.beyond, row.other_stem)]
    return [f"{row.reversal_mv:g} mV", *ratios, row.verdict]


def format_model_placement(logic: rs.studies.DendriticLogic) -> str:
    table = get_placement(logic).query("excitation_ns == 10 and inhibition_ns == 30")
    table = table[(table.reversal_mv == REST_MV) | (table.diameter_um == 1)]
    rows = [[f"{row.diameter_um:g} µm", *format_placement(row)] for _, row in table.iterrows()]
    return format_markdown_table(["Diameter", "Reversal", *PLACEMENT_HEADER], rows)


def format_traced_placement(morphology: rs.circuits.Morphology) -> str:
    rows = []
    for reversal_mv in (REST_MV, REST_MV - 5):
        for excitation_ns, inhibition_ns, diameter_um in TRACED_CONDITIONS:
            grid = {"excitation_ns": excitation_ns, "inhibition_ns": inhibition_ns, "reversal_mv": reversal_mv}
            table = get_placement(rs.studies.map_dendritic_logic(1, morphology=morphology, diameter_um=0.5, **grid))
            row = table[np.isclose(table.diameter_um, diameter_um, equal_nan=True)].iloc[0]
            diameter = "as traced" if np.isnan(diameter_um) else f"{diameter_um:g} µm"
            rows.append([f"{excitation_ns}, {inhibition_ns} nS", diameter, *format_placement(row)])
    return format_markdown_table(["Excitation, inhibition", "Diameter", "Reversal", *PLACEMENT_HEADER], rows)


def format_traced_counts(morphology: rs.circuits.Morphology) -> str:
    verdicts = rs.studies.map_dendritic_logic(1, morphology=morphology).verdicts.query("diameter_um.isna()")
    groups = verdicts.verdict.eq("holds").groupby(verdicts.reversal_mv, sort=False)
    return ", ".join(f"{holds.sum()} of {len(holds)} at {reversal_mv:g} mV" for reversal_mv, holds in groups)


def format_summary(logic: rs.studies.DendriticLogic) -> str:
    verdicts = logic.verdicts
    by_reversal = verdicts.verdict.eq("holds").groupby([verdicts.gate, verdicts.reversal_mv], sort=False).sum()
    at_rest = verdicts[verdicts.reversal_mv == REST_MV].groupby("gate").separation.max()
    rows = [
        [name, f"{holds} ({', '.join(map(str, by_reversal[name]))})", *others, f"{at_rest[name]:.2f}"]
        for name, (holds, *others) in logic.summary.iterrows()
    ]
    reversals = ", ".join(f"{value:g}" for value in verdicts.reversal_mv.unique())
    header = ["Gate", f"Holds (at {reversals} mV)", "Unspecific", "Narrow", "Fails", f"Best separation at {REST_MV} mV"]
    return format_markdown_table(header, rows)


def format_minimum_inhibition(logic: rs.studies.DendriticLogic) -> str:
    holding = logic.verdicts.query("verdict == 'holds' and reversal_mv == @REST_MV")
    table = holding.pivot_table("inhibition_ns", "gate", "diameter_um", "min").loc[["Figure 1", "Figure 2"]]
    rows = [[name, *("none" if np.isnan(ns) else f"{ns:g} nS" for ns in row)] for name, row in table.iterrows()]
    return format_markdown_table(["Diameter", *(f"{diameter_um:g} µm" for diameter_um in table)], rows)


def search_thin_dendrites() -> dict[str, object]:
    """Return the template's fields for a finer grid around the best condition of Figure 3's 9 inputs with NMDA."""
    grid = {"excitation_ns": np.geomspace(0.2, 3, 16), "inhibition_ns": (3, 10, 30, 100), "reversal_mv": REST_MV}
    verdicts = rs.studies.map_dendritic_logic(3, diameter_um=(0.1, 0.15, 0.2, 0.25), **grid).verdicts
    nmda, passive = (verdicts[verdicts.gate == f"Figure 3, 9 inputs, {kind}"] for kind in ("NMDA", "passive"))
    separable = nmda[nmda.verdict != "fails"]
    return {
        "fine_count": len(nmda),
        "fine_separable_count": len(separable),
        "fine_max_diameter_um": separable.diameter_um.max(),
        "fine_separation": nmda.separation.max(),
        "fine_gap_mv": (nmda.lowest_true_mv - nmda.highest_false_mv).max(),
        "fine_passive_separation": passive.separation.max(),
    }


def render_page(logic: rs.studies.DendriticLogic, morphology: rs.circuits.Morphology) -> str:
    template = Path(__file__).with_name("dendritic_logic.md.in").read_text("utf-8")
    return template.format(
        condition_count=len(logic.responses["Figure 1"]),
        summary=format_summary(logic),
        minimum_inhibition=format_minimum_inhibition(logic),
        placement=format_model_placement(logic),
        traced=format_traced_placement(morphology),
        traced_counts=format_traced_counts(morphology),
        traced_diameter_um=2 * np.median(morphology.skeleton.radii_um),
        **search_thin_dendrites(),
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs")
    parser.add_argument("--data", type=Path, default=os.environ.get("RETINA_SIM_DATA"), help="directory of real files")
    if (arguments := parser.parse_args()).data is None:
        parser.error("pass --data, or set RETINA_SIM_DATA")
    traced_cell = rs.io.load_morphology(arguments.data / "morphologies/dsgc_rsme.swc")
    result = rs.studies.map_dendritic_logic()
    rs.viz.save(result.plot_truth_tables(), arguments.out / "figures/dendritic-logic-tables.png", dpi=100)
    rs.viz.save(result.plot_verdicts(), arguments.out / "figures/dendritic-logic-map.png", dpi=100)
    (arguments.out / "dendritic-logic.md").write_text(render_page(result, traced_cell), "utf-8")
