"""Score the papers' circuits on free-running neurons at full size, and write docs/free-running.md.

The defaults of `free_running` were set on small frames with seeds 0 and 5. Nothing here uses either.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from markdown_tables import format_markdown_table

import retina_sim as rs
from retina_sim.analysis.rates import get_cell_axes
from retina_sim.circuits import Circuit, free_running
from retina_sim.directions import COMPASS, CUBE
from retina_sim.simulation.votes import find_winner

SEED = 2022
ROOT = Path(__file__).parents[1]
HUA, EYES, VOXELS = rs.circuits.grayscale(threshold=4), rs.circuits.binocular(), rs.circuits.voxel_scan()
HUA_TRIALS, HAN_TRIALS, STEPS = 800, 52, 12
#: The dot count, noise ratio and noise kind of each condition.
DOTS = [
    (8, 0, "static"),
    *((size, ratio, "static") for ratio in (4, 16) for size in (8, 16, 32)),
    *((8, 4, "redrawn"), (32, 4, "redrawn"), (32, 16, "redrawn")),
]

Rows = Iterator[dict[str, object]]


def simulate_spikes(
    circuit: Circuit, stimulus: rs.Stimulus, target: str = "numba", seed: int = SEED, **options
) -> rs.Response:
    return rs.simulate(circuit, stimulus, "spiking", target=target, seed=seed, progress=False, **options)


def make_stimulus(logic: Circuit, size: int, trials: int, seed: int = SEED, **options) -> rs.Stimulus:
    """Make the stimulus of the paper that `logic` comes from, at 32 x 32 or 32³."""
    if logic.axes == 2:
        return rs.stimuli.moving_object(size, trials, seed, **options)
    return rs.stimuli.random_dots_3d(size, trials, seed, eyes=logic.sees == "stereo", **options)


def score_stimuli(logic: Circuit, stimuli: list[rs.Stimulus]) -> dict[str, object]:
    """Return mean accuracies over equally long `stimuli`, and how often the top global cell matches the decoding."""
    fractions, steps = [], 0
    for index, stimulus in enumerate(stimuli):
        response = simulate_spikes(free_running(logic), stimulus, seed=SEED + index, record="global")
        winners = find_winner(response.activity["global"].reshape(response.counts.shape), response.preferred)
        accuracies = [rs.analysis.accuracy(result).value for result in (rs.simulate(logic, stimulus), response)]
        fractions.append([*accuracies, (winners == response.direction).all(-1).mean()])
        steps += response.speed.size
    columns = ("Logic", "Neurons", "Global cell")
    return {"Steps": steps} | dict(zip(columns, map("{:.1%}".format, np.mean(fractions, 0)), strict=True))


def score_objects() -> Rows:
    for size in (4, 16, 32, 64, 128, 256):
        for noise in (0, 0.1):
            stimulus = make_stimulus(HUA, size, HUA_TRIALS, noise=noise, noise_kind="redrawn")
            yield {"Pixels": size, "Redrawn noise": f"{noise:.0%}"} | score_stimuli(HUA, [stimulus])


def score_dots() -> Rows:
    for logic in (EYES, VOXELS):
        for size, noise, kind in sorted(DOTS, key=lambda condition: condition[1]):
            stimulus = make_stimulus(logic, size, HAN_TRIALS, noise=noise, noise_kind=kind)
            row = {"Circuit": f"`{logic.name}`", "Dots": size, "Noise": f"{noise:.0%}" + f" {kind}" * bool(noise)}
            yield row | score_stimuli(logic, [stimulus])


def score_wandering() -> Rows:
    """Score a new direction at every frame, with constant frame periods and with periods that vary by up to 10%."""
    rng = np.random.default_rng(SEED)
    for logic, noise, trials in ((HUA, 0, 8), (HUA, 0.1, 8), (EYES, 4, 1), (VOXELS, 4, 1)):
        directions, even, uneven = np.array(COMPASS if logic.axes == 2 else CUBE), [], []
        for index in range(10):
            path = directions[rng.integers(1, len(directions), STEPS).cumsum() % len(directions)].tolist()
            stimulus = make_stimulus(logic, 16, trials, SEED + index, path=path, noise=noise, noise_kind="redrawn")
            times = rng.uniform(0.9, 1.1, STEPS + 1).cumsum() / 30
            even.append(stimulus)
            uneven.append(rs.Stimulus(stimulus.frames, " ".join(stimulus.axes), times, stimulus.direction))
        row = {"Circuit": f"`{logic.name}`", "Redrawn noise": f"{noise:.0%}"}
        yield row | score_stimuli(logic, even) | {"Neurons, uneven frames": score_stimuli(logic, uneven)["Neurons"]}


def collect_spikes(response: rs.Response, offset_s: float = 0) -> set[tuple]:
    """Return each spike's sheet, cell and time step."""
    step_s = response.circuit.time_step_ms / 1000
    return {
        (name, *cell, int((time - offset_s) / step_s))
        for name, spikes in response.spikes.items()
        for *cell, time in spikes[["trial", "channel", "z", "y", "x", "time"]].tolist()
    }


def format_overlap(first: set[tuple], second: set[tuple]) -> str:
    return f"{len(first & second):,} of {len(first | second):,}"


def measure_shift_overlap(logic: Circuit) -> str:
    """Report how many noise-free spikes are unchanged when the stimulus starts a third of a frame later."""
    stimulus = make_stimulus(logic, 16, 1, steps=3)
    upsampled = np.concatenate([np.zeros_like(stimulus.frames[:, :3]), stimulus.frames.repeat(3, 1)], 1)
    early, late = (
        simulate_spikes(
            free_running(logic, noise_mv=0, delay_ms=1000 / 30),
            rs.Stimulus(frames, " ".join(stimulus.axes), frame_rate=90),
            record=logic.by_name,
        )
        for frames in (upsampled, np.concatenate([upsampled[:, :1], upsampled], 1))
    )
    return format_overlap(collect_spikes(early), collect_spikes(late, offset_s=1 / 90))


def score_cells() -> Rows:
    for logic in (HUA, EYES, VOXELS):
        neurons = free_running(logic)
        stimulus = make_stimulus(logic, 32, 1, steps=6, noise=0.1 if logic is HUA else 4)
        response = simulate_spikes(neurons, stimulus, record=logic.by_name)
        trains = {
            name: pd.DataFrame(spikes).groupby(list(get_cell_axes(response.sheets[name].shape)))["time"]
            for name, spikes in response.spikes.items()
            if len(spikes)
        }
        most_active = {name: train.size().nlargest(50).index.tolist() for name, train in trains.items()}
        traces = simulate_spikes(neurons, stimulus, voltages=most_active).voltages.values()
        pair = make_stimulus(logic, 16, 4 if logic is HUA else 1)
        on_targets = (
            collect_spikes(simulate_spikes(neurons, pair, target, record=logic.by_name))
            for target in ("numba", "numpy")
        )
        yield {
            "Circuit": f"`{logic.name}`",
            "Spikes unchanged by a shift": measure_shift_overlap(logic),
            "Shortest interval": f"{1000 * min(train.diff().min() for train in trains.values()):.1f} ms",
            "Samples above threshold": sum(np.count_nonzero(trace.soma > trace.threshold) for trace in traces),
            "Spikes shared with Brian2": format_overlap(*on_targets),
        }


def score_lesion() -> Rows:
    stimulus = make_stimulus(HUA, 16, HUA_TRIALS)
    for state, logic in (("intact", HUA), ("silent", rs.circuits.silence(HUA, "horizontal"))):
        row: dict[str, object] = {"Horizontal cells": state}
        for name, response in (
            ("Logic", rs.simulate(logic, stimulus)),
            ("Neurons", simulate_spikes(free_running(logic), stimulus)),
        ):
            row[f"{name}: `dsi_vector`"] = f"{rs.analysis.tuning(response, permutations=1)['dsi_vector'].mean():.3f}"
            row[f"{name}: accuracy"] = f"{rs.analysis.accuracy(response).value:.1%}"
        yield row


def score_others() -> Rows:
    """Score two circuits for which the conversion has no special case, on bars in 8 directions."""
    bars = rs.stimuli.bar(angle=range(0, 360, 45), speed=1, width=8, steps=6, trials=5, seed=SEED)
    for name in ("circuits/on_off_coincidence.toml", "barlow_levick"):
        logic = rs.load_circuit(ROOT / name if "." in name else name)
        responses = {"Logic": rs.simulate(logic, bars), "Neurons": simulate_spikes(free_running(logic), bars)}
        row = {"Circuit": f"`{name}`", "Trials": bars.trials}
        for kind, response in responses.items():
            row[kind] = f"{rs.analysis.accuracy(rs.analysis.integrate(response)).value:.1%}"
        yield row


def format_table(rows: Rows) -> str:
    frame = pd.DataFrame(rows).astype(str)
    for size in {"Pixels", "Dots"}.intersection(frame):  # merge sizes with equal scores into one row
        frame = frame.groupby(list(frame.columns.drop(size)), sort=False, as_index=False).agg(", ".join)[frame.columns]
    return format_markdown_table(frame.columns, frame.to_numpy())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "docs", help="folder for the page")
    page, template = parser.parse_args().out / "free-running.md", Path(__file__).with_name("free_running.md.in")
    scorers = score_objects, score_dots, score_wandering, score_cells, score_lesion, score_others
    tables = {scorer.__name__.removeprefix("score_"): format_table(scorer()) for scorer in scorers}
    page.write_text(template.read_text("utf-8").format(**tables), "utf-8")
