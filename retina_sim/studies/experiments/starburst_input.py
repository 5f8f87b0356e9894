"""Experiments on the input to starburst cells, and on their somatic voltage."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from retina_sim import stimuli
from retina_sim.circuits.interventions import Drug, Intervention, VoltageClamp
from retina_sim.stimuli.stimulus import Stimulus
from retina_sim.studies.experiments.entries import Measurement, Panel, Target, define_entry
from retina_sim.studies.experiments.imaging import (
    get_arbor_radius,
    image_calcium,
    image_glutamate,
    list_varicosities,
    select_central_sector,
)
from retina_sim.studies.experiments.measures import OGB1, compute_ratio, find_crossing, find_half_maximum, find_onset
from retina_sim.studies.experiments.preparation import GABAZINE, Preparation, get_central_cell
from retina_sim.studies.experiments.protocols import BASELINE_MS, DIAMOND, DIAMOND_CONTRASTS, WEI, build_display

SRIVASTAVA = "Srivastava et al. 2022, eLife 81533"
LABELS = "proximal", "distal"
ONSET = f"{BASELINE_MS} ms"
WEI_FLASH: dict[str, Any] = {"contrast": WEI.contrast, "background": WEI.background, "onset": ONSET}


def patch_starburst(
    preparation: Preparation, stimulus: Stimulus, holding_mv: float | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the times, and (condition, sample): the central ON cell's inward current, or else its depolarization."""
    sheet = preparation.get_sheet("on_starburst", needs_cable=True)
    cell = get_central_cell(sheet)
    clamps = [] if holding_mv is None else [VoltageClamp(sheet.name, cell, holding_mv)]
    traces = preparation.run_trials(stimulus, {sheet.name: [cell]}, clamps).voltages[sheet.name]
    if holding_mv is None:
        return traces.time, preparation.measure_deflection(traces.millivolts)[:, 0]
    return traces.time, -preparation.measure_deflection(traces.clamp_current_pa)[:, 0]


def _image_spots(
    preparation: Preparation, diameters_um: Sequence[float], interventions: Iterable[Intervention] = ()
) -> tuple[np.ndarray, np.ndarray, Panel]:
    """Return the peaks and the plateaus as (spot, proximal and distal), and the traces for the spot of 200 µm."""
    display = build_display(max(preparation.field_um, 1.25 * max(diameters_um)), 3 * preparation.trial_count)
    diameters = [f"{diameter_um} um" for diameter_um in diameters_um]
    spots = stimuli.spot(diameter=diameters, background=100, onset=ONSET, hold="2 s", duration="2.05 s", **display)
    times_s, signals = image_glutamate(preparation, spots, interventions)
    signals = signals.reshape(len(diameters), -1, *signals.shape[1:]).mean(1)
    curves = {label: (times_s, x / x.max()) for label, x in zip(LABELS, signals[diameters_um.index(200)], strict=True)}
    return signals.max(-1), signals[..., times_s > 1.05].mean(-1), Panel("time, s", "glutamate / peak", curves)


@define_entry(
    1,
    "glutamate_kinetics",
    "fit",
    f"{SRIVASTAVA}, Figs 1D and 2",
    Target.from_index("proximal plateau / peak", 0.34, sd=0.07),
    Target.from_index("distal plateau / peak", 0.21, sd=0.07),
)
def measure_glutamate_kinetics(preparation: Preparation) -> Measurement:
    """Image glutamate on ON starburst dendrites under a 200 µm spot for 2 s.

    The plateau is the mean of the last second. Our choices: 100% contrast, and 40 µm as the limit of proximal.
    """
    (peaks,), (plateaus,), panel = _image_spots(preparation, [200])
    return Measurement(list(map(compute_ratio, plateaus, peaks, strict=True)), [panel])


@define_entry(
    2,
    "glutamate_spot_size",
    "fit",
    f"{SRIVASTAVA}, Fig 4",
    Target.from_quantity("proximal plateau's gain from 200 to 800 µm in drugs, %", 23),
    Target.from_quantity("distal plateau's gain from 200 to 800 µm in drugs, %", 20),
    Target.from_quantity("spot with the largest peak in drugs, µm", 200),
    Target.from_bounds("peak for 800 µm / 200 µm without drugs", high=1),
)
def measure_glutamate_spot_size(preparation: Preparation) -> Measurement:
    """Repeat entry 1 with spots of 100 to 800 µm, with and without GABA and AMPA receptors blocked."""
    diameters_um = [100, 200, 400, 800]
    peaks, plateaus, _ = _image_spots(preparation, diameters_um, [GABAZINE, Drug("ampa")])
    control_peaks = _image_spots(preparation, diameters_um)[0].mean(1)
    gains = [100 * (compute_ratio(large, small) - 1) for small, large in plateaus[[1, 3]].T]
    curves = {"control": control_peaks, "drugs": peaks.mean(1), "plateau in drugs": plateaus.mean(1)}
    return Measurement(
        [*gains, diameters_um[peaks.mean(1).argmax()], compute_ratio(*control_peaks[[3, 1]])],
        [Panel("spot diameter, µm", "glutamate", {name: (np.array(diameters_um), y) for name, y in curves.items()})],
    )


@define_entry(
    3,
    "sac_input_field",
    "fit",
    "Vlasits et al. 2016, Neuron 10.1016/j.neuron.2016.02.020, Fig 1",
    Target.from_quantity("extent for spots, % of the radius", 74, sd=13),
    Target.from_quantity("extent for rings, % of the radius", 77, sd=10),
)
def measure_input_field(preparation: Preparation) -> Measurement:
    """Clamp an ON starburst cell at −72 mV, and flash 25 µm spots along a radius, or rings 24 µm thick.

    The extent is where the charge falls to 5% of its largest. Our choices: WEI's light levels, flashes of 250 ms, and
    no uncaging.
    """
    radius_um = get_arbor_radius(preparation.get_sheet("on_starburst", needs_cable=True))
    distances_um = radius_um * np.linspace(0.15, 1.2, 8)
    options: dict[str, Any] = WEI_FLASH | {"hold": "250 ms"}
    options |= {"duration": "350 ms", **build_display(preparation.field_um, preparation.trial_count)}
    spots = stimuli.spot(diameter="25 um", x=[f"{distance_um} um" for distance_um in distances_um], **options)
    rings = stimuli.join(
        [
            stimuli.apply_aperture(stimuli.flash(**options), f"{2 * um + 24} um", inner_diameter=f"{2 * um - 24} um")
            for um in distances_um
        ]
    )
    percents, curves = 100 * distances_um / radius_um, {}
    for name, stimulus in ("spots", spots), ("rings", rings):
        charges = patch_starburst(preparation, stimulus, -72)[1].sum(-1)
        curves[name] = percents, charges / charges.max()
    extents = [find_crossing(x[::-1], y[::-1], 0.05) for x, y in curves.values()]
    return Measurement(extents, [Panel("distance, % of the radius", "charge / largest", curves)])


@define_entry(
    4,
    "sac_contrast",
    "fit",
    "Poleg-Polsky and Diamond 2016, J Neurosci 10.1523/JNEUROSCI.4013-15.2016, Figs 5 to 7",
    Target.from_quantity("C50 of the EPSC's peak, %", 32.5, sd=13.5),
    Target.from_quantity("C50 of the sustained EPSC, %", 50, sd=27),
    Target.from_quantity("C50 of the voltage, %", 26, sd=17),
    Target.from_quantity("C50 of distal calcium, %", 66, sd=35),
    Target.from_quantity("largest EPSC, pA", 120),
)
def measure_starburst_contrast(preparation: Preparation) -> Measurement:
    """Record an ON starburst cell's EPSC, voltage and outward calcium (OGB-1) under DIAMOND's bar at 10 to 260%.

    Our choices: −65 mV, and the last 150 ms as sustained. Thresholds depend on a recording's noise, and are not scored.
    """
    sheet = preparation.get_sheet("on_starburst", needs_cable=True)
    bars = preparation.render_sweep(DIAMOND._replace(contrast=DIAMOND_CONTRASTS, stop_um=650), [0])[0]
    sites = select_central_sector(list_varicosities(sheet))
    calcium = image_calcium(preparation, sheet, sites, bars, OGB1).change.mean(1).max(-1)
    (times_s, currents_pa), (_, voltages_mv) = (patch_starburst(preparation, bars, mv) for mv in (-65, None))
    responses = {
        "EPSC peak": currents_pa.max(-1),
        "sustained EPSC": currents_pa[:, times_s > times_s[-1] - 0.15].mean(-1),
        "voltage": voltages_mv.max(-1),
        "calcium": calcium,
    }
    percents = 100 * np.array(DIAMOND_CONTRASTS)
    return Measurement(
        [*(find_half_maximum(percents, values) for values in responses.values()), currents_pa.max()],
        [Panel("contrast, %", "response / largest", {name: (percents, y / y.max()) for name, y in responses.items()})],
    )


@define_entry(
    5,
    "sac_soma_bar",
    "fit",
    "Acarón Ledesma et al. 2024, Nat Commun 10.1038/s41467-024-46234-7, Figs 2 and 5e",
    Target.from_quantity("depolarization, mV", 22, sem=2),
    Target.from_quantity("EPSC latency, ms", 46, sem=4),
)
def measure_somatic_response(preparation: Preparation) -> Measurement:
    """Record an ON starburst soma under a 275 x 440 µm bar at 440 µm/s, and its EPSC for a flashed 100 µm spot.

    Light levels are WEI's. Our choices: −65 mV, and the onset from the line through 20% and 80% of the rise.
    """
    bar = preparation.render_sweep(WEI._replace(width_um=275, length_um=440, stop_um=400), [0])[0]
    times_s, (voltage_mv,) = patch_starburst(preparation, bar, None)
    options: dict[str, Any] = WEI_FLASH | {"duration": "400 ms"}
    spot = stimuli.spot(diameter="100 um", **options, **build_display(preparation.field_um, preparation.trial_count))
    spot_times_s, (current_pa,) = patch_starburst(preparation, spot, -65)
    times_ms = 1000 * spot_times_s - BASELINE_MS
    return Measurement(
        [voltage_mv.max(), find_onset(times_ms, current_pa)],
        [
            Panel("time, s", "depolarization, mV", {"bar": (times_s, voltage_mv)}),
            Panel("time after the flash, ms", "EPSC, pA", {"spot": (times_ms, current_pa)}),
        ],
    )
