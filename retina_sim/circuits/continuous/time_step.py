"""The default time step of a continuous circuit, and the longest step at which it is stable."""

from collections.abc import Iterator

from retina_sim.circuits.continuous.cables import CABLE_STEP_LIMITS
from retina_sim.circuits.continuous.membranes import Spiking
from retina_sim.circuits.family import CircuitData
from retina_sim.circuits.mechanisms.base import StepLimits
from retina_sim.core.errors import InputError

DEFAULT_STEPS_MS = (1.0, 0.5, 0.25, 0.1, 0.05, 0.025, 0.01)
SPIKE_SYNAPSE_STEP_MS = 0.25  # a spike reaches its synapses at the end of its time step
CUSTOM_SPIKE_STEP_MS = 0.1  # a user's threshold and reset round each spike to the time step


def select_default_step(circuit: CircuitData) -> float:
    """Return the longest of `DEFAULT_STEPS_MS` at which all parts of `circuit` are accurate, or else the shortest."""
    limit_ms = min((limits.default_ms for _, limits in _iter_step_limits(circuit)), default=DEFAULT_STEPS_MS[0])
    return next((step_ms for step_ms in DEFAULT_STEPS_MS if step_ms <= limit_ms), DEFAULT_STEPS_MS[-1])


def check_step_stability(circuit: CircuitData) -> None:
    for path, limits in _iter_step_limits(circuit):
        if circuit.time_step_ms > limits.max_ms:
            raise InputError(
                f"time_step_ms={circuit.time_step_ms:g} is unstable for {path}, whose limit is {limits.max_ms:.3g} ms; "
                f"set it to {limits.default_ms:.3g} or less"
            )


def _iter_step_limits(circuit: CircuitData) -> Iterator[tuple[str, StepLimits]]:
    for sheet in circuit.sheets:
        if sheet.has_custom_spikes:
            yield sheet.name, StepLimits(CUSTOM_SPIKE_STEP_MS)
        if sheet.cable:
            yield f"{sheet.name}.cable", CABLE_STEP_LIMITS
        for mechanism in sheet.mechanisms:
            yield f"{sheet.name}.{mechanism.name} ({type(mechanism).__name__})", mechanism.get_step_limits(sheet)
        for synapse in sheet.synapses:
            path, source = f"{sheet.name}.{synapse.name}", circuit.by_name[synapse.source.source]
            if isinstance(source, Spiking):
                yield path, StepLimits(SPIKE_SYNAPSE_STEP_MS)
            if synapse.receptor:
                yield f"{path} ({type(synapse.receptor).__name__})", synapse.receptor.get_step_limits(sheet)
            for rule in synapse.release:
                yield f"{path} ({type(rule).__name__})", rule.get_step_limits(source)
