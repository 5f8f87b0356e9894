"""Compare branching cells with NEURON, Arbor and Jaxley, and print the tables of docs/dendrites.md.

    python -m venv /tmp/peers && /tmp/peers/bin/pip install neuron arbor jaxley numba scipy setuptools
    python analysis/cable_peers accuracy /tmp/peers/bin/python CELL.swc ...
    python analysis/cable_peers speed /tmp/peers/bin/python

The peers run the scripts in tests/reference. Their times exclude construction and compilation. Ours are whole warm
calls of `simulate` that trace the soma and one tip of every cell at each step. All take turns on one core.
"""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
import time
import tracemalloc
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from model import DURATION_MS, STEP_MS, Model, build_exact_model, build_mosaic_model
from scipy.spatial import KDTree

import retina_sim as rs

REFERENCE_DIRECTORY = Path(__file__).parents[2] / "tests" / "reference"
SYNTHETIC_CELL = REFERENCE_DIRECTORY / "synthetic_sac.swc"
SYNAPSE_NS = {False: 0.05, True: 1.0}  # without and with Hodgkin-Huxley channels, as in the peers' scripts
PEER_DURATION_MS = 150  # their cost for each step does not depend on it
SPIKE_STEP_MS, SPIKE_THRESHOLD_MV = 0.025, -20


class Peers:
    def __init__(self, python: Path, directory: Path) -> None:
        self.python, self.directory = python.absolute(), directory
        shutil.copytree(REFERENCE_DIRECTORY, directory, dirs_exist_ok=True)

    def run_script(self, *arguments: object) -> float:
        """Return the lowest cost that a script prints, in ns for a compartment and a step."""
        environment = os.environ | {"PATH": f"{self.python.parent}{os.pathsep}{os.environ['PATH']}"}
        command = [self.python, *map(str, arguments)]
        output = subprocess.run(
            command, cwd=self.directory, env=environment, check=True, capture_output=True, text=True
        )
        return min(map(float, re.findall(r"([\d.]+) ns", output.stdout)))

    def record_neuron(self, path: Path, use_hh: bool, step_ms: float) -> np.lib.npyio.NpzFile:
        """Return every compartment's voltage at every step."""
        options = [
            "--record-all",
            "--dt-ms",
            step_ms,
            "--synapse-ns",
            SYNAPSE_NS[use_hh],
            *["--hh", "--no-tables"] * use_hh,
        ]
        program = "import plain_neuron_starburst as script; script.SAMPLE_INTERVAL_MS = 0; script.main()"
        self.run_script("-c", program, path.absolute(), *options)
        return np.load(self.directory / "neuron_voltages.npz")

    def measure_costs(self, cell_count: int, use_hh: bool) -> dict[str, float]:
        flag, neuron_flag = ["hh"] * use_hh, ["--hh"] * use_hh
        options = "--cell-count", cell_count, "--duration-ms", PEER_DURATION_MS, "--synapse-ns", SYNAPSE_NS[use_hh]
        return {
            "NEURON": self.run_script("plain_neuron_starburst.py", SYNTHETIC_CELL, *options, *neuron_flag),
            "Arbor": self.run_script("bench_arbor.py", cell_count, STEP_MS, PEER_DURATION_MS // 3, *flag),
            "Jaxley": self.run_script("bench_jaxley.py", cell_count, 100, "jaxley.dhs.cpu", *flag),
        }


def simulate_model(model: Model, compartments: list[int]) -> rs.Response:
    voltages = {"cell": [(*cell, index) for cell in model.cells for index in compartments]}
    options = {"target": "numba", "progress": False, "interventions": model.interventions}
    return rs.simulate(model.circuit, model.stimulus, "spiking", voltages=voltages, **options)


def find_spike_times(voltages_mv: np.ndarray, step_ms: float) -> np.ndarray:
    steps = np.flatnonzero(np.diff(1 * (voltages_mv > SPIKE_THRESHOLD_MV)) > 0)
    return step_ms * (steps + (SPIKE_THRESHOLD_MV - voltages_mv[steps]) / np.diff(voltages_mv)[steps])


def compare_voltages(peers: Peers, path: Path, use_hh: bool, step_ms: float) -> dict[str, object]:
    morphology, expected = rs.io.load_morphology(path), peers.record_neuron(path, use_hh, step_ms)
    features = np.column_stack([morphology.compartments.positions_um[:, :2], morphology.compartments.areas_um2])
    indices = KDTree(features).query(np.column_stack([expected["positions_um"], expected["areas_um2"]]))[1]
    assert sorted(indices) == list(range(morphology.compartment_count))
    expected_mv = expected["voltage_mv"][..., 0].T
    model = build_exact_model(morphology, SYNAPSE_NS[use_hh], use_hh, step_ms)
    actual_mv = simulate_model(model, indices.tolist()).voltages["cell"].millivolts[0, :, 1 : 1 + expected_mv.shape[1]]
    row = {"Cell": path.stem, "Compartments": len(indices), "Channels": use_hh, "Step, ms": step_ms}
    row |= {"Range, mV": np.ptp(expected_mv), "Largest difference, mV": abs(actual_mv - expected_mv).max()}
    if use_hh:
        trains = [[find_spike_times(trace, step_ms) for trace in traces] for traces in (actual_mv, expected_mv)]
        pairs = [(actual, expected) for actual, expected in zip(*trains, strict=True) if len(actual) == len(expected)]
        row |= {"Somatic spikes": len(trains[1][0]), "Compartments with another count": len(indices) - len(pairs)}
        row["Largest shift, ms"] = max(abs(actual - expected).max(initial=0) for actual, expected in pairs)
    return row


def time_model(model: Model, morphology: rs.circuits.Morphology) -> float:
    start_s = time.process_time()
    simulate_model(model, [0, int(morphology.compartments.positions_um[:, 0].argmax())])
    return time.process_time() - start_s


def compare_speed(peers: Peers, cell_count: int, use_hh: bool, round_count: int) -> dict[str, object]:
    morphology, costs = rs.io.load_morphology(SYNTHETIC_CELL), defaultdict(list)
    scale = 1e9 * STEP_MS / (DURATION_MS * cell_count * morphology.compartment_count)
    for _ in range(round_count):
        for name, cost in peers.measure_costs(cell_count, use_hh).items():
            costs[name].append(cost)
        for name, is_flat in ("Ours", True), ("Ours, with a 2D retina", False):
            model = build_mosaic_model(morphology, cell_count, SYNAPSE_NS[use_hh], use_hh, is_flat)
            costs[name] += [scale * time_model(model, morphology) for _ in range(3)]
    best = {name: min(values) for name, values in costs.items()}
    ratios = {"Faster peer / ours": min(best["Arbor"], best["Jaxley"]), "NEURON / ours": best["NEURON"]}
    return {"Cells": cell_count, "Channels": use_hh} | best | {name: x / best["Ours"] for name, x in ratios.items()}


def measure_scaling(cell_count: int) -> dict[str, object]:
    """Count reading the cell, describing the circuit and a first call on two frames as the time to build."""
    start_s = time.process_time()
    morphology = rs.io.load_morphology(SYNTHETIC_CELL)
    model = build_mosaic_model(morphology, cell_count, 0.06, False, False)  # a new weight, so nothing is cached
    time_model(model._replace(stimulus=model.stimulus[:, :2]), morphology)
    row = {"Cells": cell_count, "Build, s": time.process_time() - start_s}
    row["Run, s"] = min(time_model(model, morphology) for _ in range(2))
    row["Tracing 8 cells, s"] = min(time_model(model._replace(cells=model.cells[:8]), morphology) for _ in range(2))
    model = build_mosaic_model(morphology, cell_count, 0.07, False, False)
    tracemalloc.start()
    time_model(model, morphology)
    row["Peak memory, MB"] = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return row


def print_table(rows: list[dict[str, object]]) -> None:
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.3g}".format), end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["accuracy", "speed"])
    parser.add_argument("python", type=Path, help="an interpreter that has the peers")
    parser.add_argument("cells", type=Path, nargs="*", default=[SYNTHETIC_CELL], help="SWC files, for accuracy")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with tempfile.TemporaryDirectory() as directory:
        peers = Peers(arguments.python, Path(directory))
        if arguments.measure == "accuracy":
            cases = (False, STEP_MS), (True, STEP_MS), (True, SPIKE_STEP_MS)
            print_table([compare_voltages(peers, path, *case) for case in cases for path in arguments.cells])
            return
        cases = [(cell_count, use_hh) for use_hh in (False, True) for cell_count in (1, 64, 512)]
        print_table([compare_speed(peers, *case, arguments.rounds) for case in cases])
        print_table([measure_scaling(cell_count) for cell_count in (512, 5120)])


if __name__ == "__main__":
    main()
