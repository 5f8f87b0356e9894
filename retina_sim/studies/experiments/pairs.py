"""Paired recordings."""

import numpy as np

from retina_sim.circuits.continuous.membranes import Membrane
from retina_sim.circuits.interventions import CurrentClamp, Drug, Intervention, SodiumBlock, VoltageClamp
from retina_sim.studies.experiments.electrodes import get_preferences, patch_ganglion
from retina_sim.studies.experiments.entries import Measurement, Panel, Target, define_entry
from retina_sim.studies.experiments.measures import compute_ratio, find_crossing
from retina_sim.studies.experiments.preparation import (
    GABRA2_KNOCKOUT,
    VGAT_KNOCKOUT,
    Preparation,
    get_central_cell,
    get_gap_junction,
)
from retina_sim.studies.experiments.protocols import BASELINE_MS, build_gray

CHEN = "Chen et al. 2016, eLife 21053"
STEP_MS, HOLDING_MV, DURATION_MS = 20, -70, 200
NO_CURRENT_PA = 1  # below what a recording resolves


def build_voltage_step(sheet: Membrane, cell: tuple[int, ...]) -> list[Intervention]:
    """Return clamps that step a cell to 0 mV, with glutamate receptors blocked."""
    start_ms, stop_ms = BASELINE_MS, BASELINE_MS + STEP_MS
    steps = (HOLDING_MV, 0, start_ms), (0, start_ms, stop_ms), (HOLDING_MV, stop_ms, None)
    return [Drug("glutamate"), *(VoltageClamp(sheet.name, cell, mv, 0, *interval) for mv, *interval in steps)]


def _find_cell(sheet: Membrane, distance_um: float, angle_deg: float) -> tuple[int, int, int]:
    """Return the cell that is nearest to a position, relative to the central cell."""
    assert sheet.spacing_um
    (_, row, column), offset = (
        get_central_cell(sheet),
        distance_um / sheet.spacing_um * np.exp(1j * np.radians(angle_deg)),
    )
    return 0, row - round(offset.imag), column + round(offset.real)


@define_entry(
    16,
    "pair_sac_dsgc",
    "fit",
    f"{CHEN}, Fig 3F",
    Target.from_quantity("IPSC from the null side, pA", 247.9, sem=40.8),
    Target.from_quantity("IPSC from the preferred side, pA", 43, sem=30.1),
    Target.from_quantity("EPSC from the null side, pA", 130.9, sem=40.4),
    Target.from_quantity("EPSC from the preferred side, pA", 130.9, sem=32.2),
)
def measure_starburst_to_ganglion(preparation: Preparation) -> Measurement:
    """Step an ON starburst cell 70 µm from a ganglion cell to 0 mV for 20 ms, with glutamate receptors blocked.

    The IPSC is at 0 mV and the EPSC at −60 mV. The two recorded EPSCs do not differ significantly, so their mean is the
    target of both. Our choice: the step starts from −70 mV.
    """
    sheet, preferences = preparation.get_sheet("on_starburst", needs_cable=True), get_preferences(preparation)
    gray, recordings = build_gray(DURATION_MS, preparation.field_um, preparation.trial_count), {}
    cells = [[_find_cell(sheet, 70, angle_deg + turn) for angle_deg in preferences] for turn in (0, 180)]
    for cell in {*cells[0], *cells[1]}:
        voltages = patch_ganglion(preparation, gray, [0, -60], build_voltage_step(sheet, cell)).voltages
        recordings[cell] = [
            preparation.measure_deflection(voltages[f"clamped {n}"].clamp_current_pa)[0] for n in (0, 1)
        ]
    curves = {
        f"{name}, {side} side": (
            voltages["free"].time,
            np.mean([recordings[cell][index][channel] for channel, cell in enumerate(side_cells)], axis=0),
        )
        for index, name in enumerate(("IPSC", "EPSC"))
        for side, side_cells in zip(("null", "preferred"), cells, strict=True)
    }
    return Measurement([float(abs(y).max()) for _, y in curves.values()], [Panel("time, s", "current, pA", curves)])


@define_entry(
    17,
    "pair_sac_sac",
    "fit",
    f"{CHEN}, Figs 1D and 3D",
    Target.from_quantity("IPSC, pA", 16.4, sem=2.8),
    Target.from_bounds("IPSC without GABA release, pA", high=NO_CURRENT_PA),
    Target.from_bounds("IPSC without GABA receptors, pA", high=NO_CURRENT_PA),
)
def measure_starburst_to_starburst(preparation: Preparation) -> Measurement:
    """Step an ON starburst cell as in entry 16, and clamp eight neighbors 50 to 100 µm away at −80 mV.

    Kostadinov and Sanes (2015) found such pairs less often in adults; that is not scored.
    """
    sheet, curves = preparation.get_sheet("on_starburst", needs_cable=True), {}
    neighbors = sorted({_find_cell(sheet, 75, angle_deg) for angle_deg in range(20, 360, 45)})
    clamps = [
        *(VoltageClamp(sheet.name, cell, -80) for cell in neighbors),
        *build_voltage_step(sheet, get_central_cell(sheet)),
    ]
    gray = build_gray(DURATION_MS, preparation.field_um, preparation.trial_count)
    for name, knockout in ("control", ()), ("no release", VGAT_KNOCKOUT), ("no receptors", GABRA2_KNOCKOUT):
        traces = preparation.run_trials(gray, {sheet.name: neighbors}, [*clamps, *knockout]).voltages[sheet.name]
        curves[name] = traces.time, preparation.measure_deflection(traces.clamp_current_pa)[0, : len(neighbors)].mean(0)
    return Measurement([float(abs(y).max()) for _, y in curves.values()], [Panel("time, s", "current, pA", curves)])


@define_entry(
    18,
    "pair_dsgc_coupling",
    "fit",
    "Trenholm et al. 2013, J Neurosci 10.1523/JNEUROSCI.0808-13.2013, Figs 2 and 3",
    Target.from_quantity("coupling one way", 0.14, sem=0.01),
    Target.from_quantity("coupling the other way", 0.13, sem=0.01),
    Target.from_quantity("corner frequency, Hz", 10),
    Target.from_bounds("largest coupling in another type", high=0.01),
)
def measure_ganglion_coupling(preparation: Preparation) -> Measurement:
    """Inject −80 pA into one ganglion cell, and divide a neighbor's steady deflection by its own.

    Our choices: spikes are blocked, and the corner is where the ratio of the two responses' spectra is 1 / √2 of that.
    """
    sheet = preparation.get_ganglion()
    junction = get_gap_junction(sheet)
    (_, row, column), channels = get_central_cell(sheet), range(len(get_preferences(preparation)))
    cells = [(channel, row, column + index) for channel in channels for index in (0, 1)]

    def inject_current(drivers: list[tuple[int, int, int]]) -> np.ndarray:
        clamps = [SodiumBlock(), *(CurrentClamp(sheet.name, cell, -80) for cell in drivers)]
        response = preparation.run_trials(build_gray(400, preparation.field_um, 1), {sheet.name: cells}, clamps)
        return response.voltages[sheet.name].millivolts[0].reshape(len(channels), 2, -1)

    control_mv, coupled = inject_current([]), (*junction.channels, 0)[0]
    forward, backward = (control_mv - inject_current(cells[index::2]) for index in (0, 1))  # which cancels the noise
    coefficients = [compute_ratio(follower, driver) for driver, follower in forward[..., -1]]
    spectra = abs(np.fft.rfft(np.diff(forward[coupled]), sample_count := round(4000 / preparation.step_ms)))
    corner_hz = find_crossing(
        np.fft.rfftfreq(sample_count, preparation.step_ms / 1000),
        -spectra[1] / spectra[0],
        -coefficients[coupled] / 2**0.5,
    )
    times_ms = preparation.step_ms * np.arange(forward.shape[-1])
    curves = {"driver": (times_ms, -forward[coupled, 0]), "follower": (times_ms, -forward[coupled, 1])}
    others = np.delete(coefficients, coupled)
    return Measurement(
        [coefficients[coupled], compute_ratio(*backward[coupled, :, -1]), corner_hz, others.max(initial=0)],
        [Panel("time, ms", "deflection, mV", curves)],
    )
