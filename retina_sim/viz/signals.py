"""The names and labels of a traced cell's signals."""

from collections.abc import Collection

import numpy as np

from retina_sim.backends.traces import Traces
from retina_sim.circuits.mechanisms.base import get_unit
from retina_sim.core.errors import build_unknown_name_error


def get_signals(traces: Traces) -> dict[str, np.ndarray]:
    """Return the mechanisms' states and a graded cell's release, each as (trial, cell, sample)."""
    return dict(traces.signals) | ({} if traces.release is None else {"release": traces.release})


def match_signals(pattern: str, names: Collection[str]) -> list[str]:
    """Return the `names` that equal `pattern` as a whole, or before or after their dot. At least one must."""
    if not (matches := [name for name in names if pattern in (name, *name.rsplit(".", 1))]):
        raise build_unknown_name_error("signal", pattern, names)
    return matches


def format_signal_label(name: str) -> str:
    """Format "calcium_pool.calcium_nm" as "calcium pool" above "calcium (nM)"."""
    unit = get_unit(name)
    return (f"{name.rpartition('_')[0]} ({unit})" if unit else name).replace(".", "\n").replace("_", " ")
