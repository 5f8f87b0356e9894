"""Print a Markdown table of the statistics of traced cells and of generated ones.

    python analysis/morphology_statistics.py [--data DIRECTORY]

The traced cells are morphologies/sac_*.swc and morphologies/dsgc_*.swc in DIRECTORY, by default RETINA_SIM_DATA.
"""

import argparse
import math
import os
from pathlib import Path

import numpy as np
import pandas as pd

import retina_sim as rs
from retina_sim.circuits.morphologies.skeleton import DENDRITE

SEED_COUNT = 20
#: The prefix of the traced cells' files, and the generator.
CELL_TYPES = {
    "Starburst": ("sac", rs.circuits.generate_starburst_morphology),
    "Ganglion": ("dsgc", rs.circuits.generate_ganglion_morphology),
}
LABELS = {
    "dendrite_length_um": "Dendritic length, µm",
    "hull_diameter_um": "Hull diameter, µm",
    "stem_count": "Stems",
    "tip_count": "Tips",
    "median_tip_path_um": "Median path to a tip, µm",
    "max_path_um": "Longest path, µm",
    "median_tip_tortuosity": "Median tortuosity",
    "median_diameter_um": "Median diameter, µm",
}
#: Tracings without radii are loaded with this diameter, and then omitted from the range of diameters.
UNMEASURED_DIAMETER_UM = 0.01


def measure_cell(cell: rs.circuits.Morphology) -> dict[str, float]:
    """Return the table's statistics by label. Radial distances are fractions of the hull's radius."""
    statistics, skeleton = rs.analysis.measure_morphology(cell), cell.skeleton
    if statistics.median_diameter_um == UNMEASURED_DIAMETER_UM:
        statistics = statistics._replace(median_diameter_um=math.nan)
    values = {label: getattr(statistics, name) for name, label in LABELS.items()}
    is_dendrite = skeleton.types == DENDRITE
    distances = np.hypot(*skeleton.positions_um[:, :2].T) / (statistics.hull_diameter_um / 2)
    ends, starts = distances[is_dendrite], distances[skeleton.parents[is_dendrite]]
    for name, positions, weights in (
        ("Length", (starts + ends) / 2, skeleton.edge_lengths_um[is_dendrite]),
        ("Branch points", ends, 1.0 * (skeleton.child_counts[is_dendrite] > 1)),
    ):
        sums, _ = np.histogram(positions, (0, 1 / 3, 2 / 3, math.inf), weights=weights)
        for third, fraction in zip(("inner", "middle", "outer"), sums / sums.sum(), strict=True):
            values[f"{name} in the {third} third, %"] = 100 * fraction
    for distance in (0.2, 0.4, 0.6, 0.8):
        values[f"Sholl crossings at {distance} radii"] = np.count_nonzero((starts < distance) != (ends < distance))
    return values | {"Compartments of at most 15 µm": cell.compartment_count}


def format_range(values: pd.Series) -> str:
    digit_count = 2 if values.max() < 3 else 0
    return " to ".join(dict.fromkeys(f"{value:,.{digit_count}f}" for value in (values.min(), values.max())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=os.environ.get("RETINA_SIM_DATA"), help="directory of real files")
    if not (data_directory := parser.parse_args().data):
        parser.error("pass --data, or set RETINA_SIM_DATA")
    columns = {}
    for name, (prefix, generate_cell) in CELL_TYPES.items():
        if not (paths := sorted(data_directory.glob(pattern := f"morphologies/{prefix}_*.swc"))):
            parser.error(f"no file in {data_directory} matches {pattern}")
        traced = [
            rs.io.load_morphology(path, diameter_um=UNMEASURED_DIAMETER_UM, soma_diameter_um=10) for path in paths
        ]
        for source, cells in (("traced", traced), ("generated", list(map(generate_cell, range(SEED_COUNT))))):
            columns[f"{name}, {len(cells)} {source}"] = pd.DataFrame(map(measure_cell, cells)).apply(format_range)
    print(f"| Statistic | {' | '.join(columns)} |\n|{'---|' * (1 + len(columns))}")
    for row in pd.DataFrame(columns).itertuples():
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
