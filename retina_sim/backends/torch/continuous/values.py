"""A circuit's free parameters as one vector, scaled so that a change of 1 is comparable in every element."""

import math
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

import numpy as np
import torch
from torch import Tensor

from retina_sim.circuits.circuit import Circuit
from retina_sim.circuits.parameter_access import CENTER_NAMES, CircuitParameter, adjust, parameters
from retina_sim.circuits.spreads import MIN_RESET_GAP_MV
from retina_sim.core.errors import InputError, build_unknown_name_error
from retina_sim.network.formula_domain import iter_bounds

#: A change of 1 adds this much, in each unit, to a parameter that may be zero or negative. Others are scaled by e.
STEPS = {"mV": 5.0, "um": 50.0, "degree": 90.0, "ms": 20.0, "pA": 10.0, "nS": 1.0, "pF": 1.0, "": 0.5}
#: At zero these disable a costly mechanism, so a wildcard does not free them; only their full name does.
ENABLING_SUFFIXES = ("depression", "adaptation_ns")
MOSAIC_SUFFIXES = ("spacing_um", *CENTER_NAMES)


class FreeParameters:
    """`free` has names of `circuits.parameters`, with * as a wildcard. A change of zero gives `circuit` itself.

    With `keeps_formula`, the free parameters stay within the bounds in which the rate formula is accurate.
    """

    def __init__(self, circuit: Circuit, free: str | Iterable[str] = "*", keeps_formula: bool = False) -> None:
        self.circuit, self.all, self.keeps_formula = circuit, parameters(circuit), keeps_formula
        patterns = [free] if isinstance(free, str) else list(free)
        self.names = _select_names(self.all, patterns)
        if any(synapse.is_placed for sheet in circuit.membranes for synapse in sheet.synapses):
            if names := [name for name in patterns if name.endswith(MOSAIC_SUFFIXES)]:
                raise InputError(f"{names[0]!r} cannot be free, since the circuit's regions and contacts depend on it")
            self.names = [name for name in self.names if not name.endswith(MOSAIC_SUFFIXES)]
        selected = [self.all[name] for name in self.names]
        self.scaled = np.array([_is_scaled(name, self.all[name]) for name in self.names], bool)
        self.start = np.array([parameter.value for parameter in selected])
        #: A fraction's odds are scaled, since 0.99 differs from 0.9 as much as 0.9 does from 0.5.
        self.odds = self.scaled & np.array([name.endswith("depression") for name in self.names], bool)
        self.step = np.array([_get_step_size(parameter) for parameter in selected])
        self.lowest, self.highest = (
            np.array([getattr(item.range, end) for item in selected]) for end in ("low", "high")
        )
        self.low, self.high = self._to_change(self.lowest), self._to_change(self.highest)  #: the bounds of the change

    def compute_values(self, change: Tensor | np.ndarray) -> dict[str, Tensor]:
        """Return every parameter, in its unit and within its bounds, as a scalar tensor on the CPU."""
        start, step, scaled, low, high = map(torch.tensor, (self.start, self.step, self.scaled, self.low, self.high))
        change = torch.as_tensor(change).cpu().double().clamp(low, high)
        grown = start * (change * scaled).exp()
        free = torch.where(scaled, grown / (1 + torch.tensor(self.odds) * (grown - start)), start + step * change)
        fixed = torch.tensor([parameter.value for parameter in self.all.values()], dtype=torch.float64)
        values = dict(zip(self.all, fixed, strict=True)) | dict(zip(self.names, free.unbind(), strict=True))
        for sheet in (name.removesuffix(".reset_mv") for name in self.all if name.endswith(".reset_mv")):
            cell = {
                name: values[f"{sheet}.{name}"]
                for name in vars(self.circuit.sheet(sheet))
                if f"{sheet}.{name}" in values
            }
            for name, lowest, highest in iter_bounds(cell) if self.keeps_formula else ():
                if f"{sheet}.{name}" in self.names:
                    cell[name] = cell[name].clamp(max=highest).clamp(min=lowest)
            cell["reset_mv"] = cell["reset_mv"].minimum(cell["threshold_mv"] - MIN_RESET_GAP_MV)
            values |= {f"{sheet}.{name}": value for name, value in cell.items()}
        return values

    def to_circuit(self, change: Tensor | np.ndarray) -> Circuit:
        values = {name: value.item() for name, value in self.compute_values(torch.as_tensor(change).detach()).items()}
        changed = {name: value for name, value in values.items() if value != self.all[name].value}
        limits = {name: self.all[name].range for name in changed}
        return adjust(self.circuit, {n: min(max(v, limits[n].low), limits[n].high) for n, v in changed.items()})

    def compute_change(self, settings: Mapping[str, float]) -> np.ndarray:
        """Return the change that gives free parameters the values in `settings`, and is zero for the others."""
        values = [settings.get(name, start) for name, start in zip(self.names, self.start, strict=True)]
        return self._to_change(np.clip(values, self.lowest, self.highest))

    def _to_change(self, values: np.ndarray) -> np.ndarray:
        ratio = values / np.where(self.scaled, self.start, 1) * (1 - self.odds * self.start) / (1 - self.odds * values)
        ratio = np.maximum(ratio, math.ulp(1))
        return np.where(self.scaled, np.log(ratio), (values - self.start) / self.step)


def _select_names(available: dict[str, CircuitParameter], patterns: list[str]) -> list[str]:
    for pattern in patterns:
        if not any(fnmatchcase(name, str(pattern)) for name in available):
            raise build_unknown_name_error("parameter", pattern, available)
    return [
        name
        for name, (value, _) in available.items()
        if name in patterns
        or (any(fnmatchcase(name, pattern) for pattern in patterns) and (value or not name.endswith(ENABLING_SUFFIXES)))
    ]


def _is_scaled(name: str, parameter: CircuitParameter) -> bool:
    return parameter.value > 0 and parameter.range.low >= 0 and not name.endswith("delay_ms")


def _get_step_size(parameter: CircuitParameter) -> float:
    unit = parameter.range.unit
    return max(STEPS[unit], abs(parameter.value)) if unit == "pA" else STEPS.get(unit, 1.0)
