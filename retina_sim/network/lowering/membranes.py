"""Lowering of a sheet's voltage, and of the release or spikes that follow from it."""

from typing import Any

import numpy as np

from retina_sim.network.expressions import Term, is_number
from retina_sim.network.lowering.firing_rate import compute_expected_spikes
from retina_sim.network.lowering.sheet import LoweredSheet
from retina_sim.network.operations import INTERVAL, IS_SETTLING, STEP, Assignment, relax_value

CUSTOM_TARGET, CUSTOM_TAU = "_custom_target", "_custom_tau"
MIN_DIFFERENCE_MV = 1e-6  # keeps quotients and roots of voltage differences finite
#: Moves cells with spike channels off their equilibrium, on which they would otherwise stay even if it is unstable.
INITIAL_OFFSET_MV = 0.01


def lower_membrane(sheet: LoweredSheet) -> None:
    cell, voltage, channels = sheet.cell, sheet.voltage, sheet.description.spike_channels
    conductance = sheet.total.conductance + sheet.electrode.conductance
    resistance = 1 / conductance
    target, tau_ms = (sheet.total.drive + sheet.electrode.drive) * resistance, cell.capacitance_pf / conductance
    if sheet.is_spiking and sheet.description.equations:  # Brian2 derives these from the user's dv/dt
        target, tau_ms = sheet.add_variable(CUSTOM_TARGET, "mV"), sheet.add_variable(CUSTOM_TAU, "ms")
    integrates_and_fires = sheet.is_spiking and not channels and sheet.options.is_stochastic
    if integrates_and_fires:
        assignments = _integrate_and_fire(sheet, target, tau_ms)
    else:
        assignments = [Assignment(voltage, target, tau_ms), *_compute_output(sheet, target, tau_ms)]
    sheet.add_block([*assignments, *_compute_clamp_current(sheet, resistance)], "membrane")
    if integrates_and_fires:
        mean_output = sheet.can_fire * compute_expected_spikes(cell, voltage, 0.0, target, tau_ms)
        sheet.add_block([Assignment(sheet.output, mean_output)], "settling")
        is_above = (voltage > cell.threshold_mv) * sheet.can_fire
        sheet.initial_assignments.append(Assignment(voltage, np.where(is_above, cell.reset_mv, voltage)))
    if channels:
        sheet.initial_assignments.append(Assignment(voltage, voltage + INITIAL_OFFSET_MV * sheet.is_unclamped))


def compute_branch_current(dendrites: Any, total_pa: Term) -> Term:
    rectified = {"on": total_pa, "off": -total_pa, "both": abs(total_pa)}[dendrites.polarity]
    excess = np.maximum(rectified - dendrites.threshold_pa, 0)
    return excess if dendrites.saturation_pa is None else excess / (1 + excess / dendrites.saturation_pa)


def compute_crossing_phase(start_mv: Term, stop_mv: Term, threshold_mv: Term) -> Term:
    """Return the fraction of a time step at which a linear rise crosses the threshold."""
    return np.clip((threshold_mv - start_mv) / np.maximum(stop_mv - start_mv, MIN_DIFFERENCE_MV), 0, 1)


def _compute_output(sheet: LoweredSheet, target: Term, tau_ms: Term) -> list[Assignment]:
    cell, voltage = sheet.cell, sheet.voltage
    if not sheet.is_spiking:
        return [Assignment(sheet.output, sheet.alive * compute_release(cell, voltage))]
    if channels := sheet.description.spike_channels:
        return _detect_action_potentials(sheet, channels.spike_threshold_mv)
    rise = (voltage - voltage.previous) * (1 - IS_SETTLING)
    return [Assignment(sheet.output, sheet.can_fire * compute_expected_spikes(cell, voltage, rise, target, tau_ms))]


def compute_release(cell: Any, voltage: Term) -> Term:
    if cell.threshold_mv is None:
        return (voltage - cell.rest_mv) / cell.half_mv
    difference = voltage - cell.threshold_mv
    excess = (difference + np.sqrt(difference**2 + (cell.softness_mv**2 + MIN_DIFFERENCE_MV**2))) * 0.5
    return excess / (excess + cell.half_mv)


def _integrate_and_fire(sheet: LoweredSheet, target: Term, tau_ms: Term) -> list[Assignment]:
    """Return the step of a leaky integrate-and-fire cell, whose crossing and refractory period are solved exactly.

    A negative `refractory_left` is time since the end of the refractory period that has yet to be integrated.
    """
    cell, start = sheet.cell, sheet.voltage.previous
    remaining_ms, phase = sheet.add_variable("refractory_left", "ms"), sheet.add_variable("spike_phase")
    duration_ms = np.maximum(INTERVAL - remaining_ms.previous, 0)
    free_voltage = relax_value(start, target, duration_ms, tau_ms)
    fires = (free_voltage > cell.threshold_mv) * (sheet.can_fire * (1 - IS_SETTLING))
    ratio = (target - start) / np.maximum(target - cell.threshold_mv, MIN_DIFFERENCE_MV)
    elapsed_ms = np.clip(duration_ms - tau_ms * np.log(np.maximum(ratio, 1)), 0, STEP)  # since the crossing
    countdown_ms = np.maximum(remaining_ms.previous - STEP, 0)
    return [
        Assignment(sheet.voltage, np.where(fires, cell.reset_mv, free_voltage)),
        Assignment(remaining_ms, np.where(fires, cell.refractory_ms - elapsed_ms, countdown_ms)),
        Assignment(phase, np.where(fires, 1 - elapsed_ms / STEP, 0)),
        Assignment(sheet.output, fires),
    ]


def _detect_action_potentials(sheet: LoweredSheet, threshold_mv: Term) -> list[Assignment]:
    voltage, start = sheet.voltage, sheet.voltage.previous
    fires = (voltage > threshold_mv) * (start <= threshold_mv) * (sheet.can_fire * (1 - IS_SETTLING))
    phase = compute_crossing_phase(start, voltage, threshold_mv)
    return [Assignment(sheet.add_variable("spike_phase"), phase), Assignment(sheet.output, fires)]


def _compute_clamp_current(sheet: LoweredSheet, resistance: Term) -> list[Assignment]:
    """Return the step's mean voltage-clamp current, from the charge balance. Ohm's law would lose it to rounding."""
    total, electrode, voltage = sheet.total, sheet.electrode, sheet.voltage
    if is_number(electrode.conductance, 0):
        return []
    charging_pa = sheet.cell.capacitance_pf * (voltage - voltage.previous) / INTERVAL
    balance = total.conductance * electrode.drive + electrode.conductance * (charging_pa - total.drive)
    current = sheet.add_variable("I_clamp", "pA")
    sheet.clamp_current = sheet.clamp_current + current
    return [Assignment(current, balance * resistance)]
