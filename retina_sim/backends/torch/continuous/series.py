"""One run of a continuous circuit. Each variable is computed for the whole time axis at once, except in loops."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from retina_sim.backends.torch.continuous.fields import FieldSum, build_field_sum, position_mosaics, sample_light
from retina_sim.backends.torch.continuous.loops import Loop
from retina_sim.backends.torch.continuous.scan import scan_relaxation
from retina_sim.backends.torch.continuous.terms import TermEvaluator
from retina_sim.core.errors import InputError
from retina_sim.network.expressions import Expression, LaggedValue, Variable, get_variable
from retina_sim.network.lowering.options import LoweringOptions
from retina_sim.network.network import Network
from retina_sim.network.operations import INTERVAL, Block, Delay, LightInput, Projection, get_clock_values, split_delay
from retina_sim.network.system import System, build_system

MAX_EXPONENT = 50


def build_differentiable_system(network: Network, free_names: Iterable[str]) -> System:
    """Lower `network` with the rate formula, so that each of `free_names` can change on its own."""
    for name, sheet in network.sheets.items():
        if sheet.equations:
            raise InputError(f"sheet {name!r} has its own Brian2 equations, which torch cannot run")
        if sheet.cable and network.is_spiking(name):
            raise InputError(f"sheet {name!r} has a cable, whose spikes have no gradient in torch; make it Graded")
        if sheet.spike_channels and network.is_spiking(name):
            raise InputError(
                f"sheet {name!r} counts the action potentials of {type(sheet.spike_channels).__name__}, which have no "
                "gradient, so torch cannot run it; make it Graded, or remove that mechanism"
            )
    return build_system(network, LoweringOptions(False, variable_paths=frozenset(free_names), shares_terminals=False))


class SeriesRun:
    """Step n shows `light[:, image_indices[n]]`, where `light` is (trial, image, channel, z, y, x).

    A step spans `stride` of the circuit's time steps. At a `stride` of 1, results equal the rate formula's on Numba.
    With longer steps, which suit only circuits without loops, each variable is its mean over the step.
    """

    def __init__(
        self, system: System, values: Mapping[str, Tensor], light: Tensor, image_indices: Tensor, stride: float = 1.0
    ) -> None:
        self.system, self.values, self.light, self.image_indices, self.stride = (
            system,
            values,
            light,
            image_indices,
            stride,
        )
        self.interval_ms = stride * system.network.step_ms
        self.terms = TermEvaluator(
            system, values, light, get_clock_values(system.network.step_ms) | {INTERVAL: self.interval_ms}
        )
        self._mosaics = position_mosaics(system.network, values)
        self.operations = {item.target: item for item in system.operations if not isinstance(item, Block)}
        self._field_sums: dict[Variable, FieldSum] = {}
        self._series: dict[Variable, Tensor] = {}
        self._relaxations: dict[Variable, tuple[Tensor, Tensor]] = {}  # the target and exponent of each state
        self._caches: dict[int, dict[Expression, Any]] = {}  # of the blocks that are partly evaluated
        self._computed: set[Variable] = set()
        # A series is freed after its last read. The sheets' outputs are kept.
        leaves = (leaf for leaves in system.dependencies.reads.values() for leaf in leaves)
        self._read_counts = Counter([*map(get_variable, leaves), *(sheet.output for sheet in system.sheets.values())])

    def compute_outputs(self, names: Iterable[str], known: Mapping[str, Tensor] | None = None) -> dict[str, Tensor]:
        """Return the output of the sheets `names`, and of all upstream sheets, reusing those in `known`."""
        sheets = self.system.sheets
        self._series |= {sheets[name].output: output for name, output in (known or {}).items()}
        return {
            sheet.name: self.read_series(sheets[sheet.name].output)
            for sheet in self.system.network.circuit.upstream(names)
        }

    def read_series(self, leaf: Expression) -> Tensor:
        variable, lag = get_variable(leaf), leaf.lag if isinstance(leaf, LaggedValue) else 0.0
        if variable not in self._series and variable not in self._relaxations:
            self._compute_variable(variable)
        if variable in self._relaxations:
            return self._scan_state(*self._relaxations[variable], lag)
        series = self._series[variable]
        if not lag or self.stride != 1:
            return series
        previous = torch.cat([series[..., :1, :], series[..., :-1, :]], -2)  # the first step is at rest
        return previous if lag == 1 else series.lerp(previous, lag)

    def expand_series(self, value: Any) -> Tensor:
        """Broadcast a number or a tensor along the time and trial axes."""
        value = torch.as_tensor(value).to(self.light)
        return value.expand(*(value.shape[:4] or (1, 1, 1, 1)), len(self.image_indices), len(self.light))

    def get_delay(self, delay: Delay) -> tuple[int, Tensor]:
        """Return a delay as whole steps and a fraction."""
        delay_ms = self.terms.evaluate_term(delay.delay_ms, {}, self.read_series)
        whole_steps = split_delay(delay_ms.item(), self.interval_ms)[0]
        return whole_steps, (delay_ms / self.interval_ms - whole_steps).to(self.light)

    def _compute_variable(self, variable: Variable) -> None:
        if loop := self.system.dependencies.get_loop(variable):
            self._series |= Loop(self, loop).run_steps()
            return
        if variable in self.operations:
            self._series[variable] = self._run_operation(self.operations[variable])
        else:
            (_, value, exponent), block = self.terms.assignments[variable]
            nodes = self._caches.setdefault(id(block), {})
            series = self.expand_series(self.terms.evaluate_term(value, nodes, self.read_series))
            if exponent is None:
                self._series[variable] = series
            else:
                self._relaxations[variable] = series, self.terms.evaluate_term(exponent, nodes, self.read_series)
            self._computed.add(variable)
            if all(item.variable in self._computed for item in block.assignments):
                del self._caches[id(block)]
        for source in map(get_variable, self.system.dependencies.reads[variable]):
            self._read_counts[source] -= 1
            if not self._read_counts[source]:
                self._series.pop(source, None)
                self._relaxations.pop(source, None)

    def _scan_state(self, target: Tensor, exponent: Any, lag: float) -> Tensor:
        exponent = torch.as_tensor(exponent)
        target, fraction = target.expand(np.broadcast_shapes(target.shape, exponent.shape)), torch.tensor(lag)
        if self.stride != 1:  # the interpolation that gives the mean over a step, at the resting time constant
            steps = -(exponent[..., :1, :] if exponent.ndim else exponent)
            fraction = 1 / steps - 1 / steps.clamp(max=MAX_EXPONENT).expm1() + (lag == 1) / self.stride
        return scan_relaxation(target[..., :1, :], target, exponent.exp(), fraction)

    def _run_operation(self, operation: Any) -> Tensor:
        if isinstance(operation, Projection):
            return self.get_field_sum(operation.target)(self.read_series(operation.source))
        if isinstance(operation, LightInput):
            network, name, light = self.system.network, operation.target.population, self.light
            light = (
                sample_light(light, network.pixels, self._mosaics[name]) if network.sheets[name].spacing_um else light
            )
            return light.permute(2, 3, 4, 5, 1, 0).contiguous().index_select(-2, self.image_indices)
        source, (whole_steps, fraction) = self.read_series(operation.source), self.get_delay(operation)
        if not (whole_steps or fraction or fraction.requires_grad):
            return source
        step_count, history = source.shape[-2], source[..., :1, :].expand(*source.shape[:-2], whole_steps + 1, -1)
        line = torch.cat([history, source], -2)
        return line[..., 1 : step_count + 1, :].lerp(line[..., :step_count, :], fraction)

    def get_field_sum(self, target: Variable) -> FieldSum:
        if target not in self._field_sums:
            projection: Any = self.operations[target]
            self._field_sums[target] = build_field_sum(self.system, projection, self._mosaics, self.values)
        return self._field_sums[target]
