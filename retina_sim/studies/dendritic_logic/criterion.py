"""The criterion by which a threshold at the soma computes a truth table."""

import numpy as np
import pandas as pd

from retina_sim.studies.dendritic_logic.gates import PLACEMENTS, Gate

MIN_SEPARATION, MIN_GAP_MV = 2.0, 1.0
RESOLUTION_MV = 1e-3  # smaller differences may be float32 rounding
HOLDS, UNSPECIFIC, NARROW, FAILS = VERDICTS = "holds", "unspecific", "narrow", "fails"


def judge_responses(gate: Gate, responses_mv: np.ndarray) -> pd.DataFrame:
    """Return the margins and the verdict for each condition of `responses_mv`, which is (condition, row of inputs)."""
    expected = gate.expected.to_numpy()
    true_mv, false_mv = responses_mv[:, expected].min(1), responses_mv[:, ~expected].max(1)
    is_control = gate.inputs.filter(list(PLACEMENTS)[1:]).to_numpy().any(1)
    on_path_true_mv = responses_mv[:, expected & ~is_control].min(1)
    tests = [_has_margin(true_mv, false_mv), _has_margin(on_path_true_mv, false_mv), true_mv - false_mv > RESOLUTION_MV]
    return pd.DataFrame(
        {
            "lowest_true_mv": true_mv,
            "highest_false_mv": false_mv,
            "separation": divide_responses(true_mv, false_mv),
            "verdict": pd.Categorical(np.select(tests, VERDICTS[:-1], FAILS), VERDICTS),
        }
    )


def divide_responses(numerator_mv: np.ndarray, denominator_mv: np.ndarray) -> np.ndarray:
    """Return the ratio of two depolarizations: 0 if the first is absent, and else infinite if the second is."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = numerator_mv / np.where(denominator_mv > RESOLUTION_MV, denominator_mv, 0)
    return np.where(numerator_mv > RESOLUTION_MV, ratio, 0)


def _has_margin(true_mv: np.ndarray, false_mv: np.ndarray) -> np.ndarray:
    return (true_mv >= MIN_SEPARATION * false_mv) & (true_mv - false_mv >= MIN_GAP_MV)
