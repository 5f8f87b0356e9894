"""Experiments on the calcium in starburst dendrites."""

from dataclasses import replace

import numpy as np

from retina_sim import stimuli
from retina_sim.circuits.parameter_access import adjust, parameters
from retina_sim.studies.experiments.electrodes import PREFERRED_AND_NULL, record_ganglion, split_edges
from retina_sim.studies.experiments.entries import Measurement, Panel, Target, define_entry
from retina_sim.studies.experiments.imaging import (
    Selectivity,
    get_arbor_radius,
    image_calcium,
    is_aligned,
    list_sites,
    list_varicosities,
    measure_selectivity,
    select_central_sector,
)
from retina_sim.studies.experiments.measures import GCAMP6F, GCAMP6M, compute_index, compute_ratio
from retina_sim.studies.experiments.preparation import (
    GABAZINE,
    GABRA2_KNOCKOUT,
    STARBURST_SHEETS,
    VGAT_KNOCKOUT,
    NotApplicableError,
    Preparation,
)
from retina_sim.studies.experiments.protocols import KOREN, WEI

CHEN = "Chen et al. 2016, eLife 21053"
BIN_COUNT, SITES_PER_BIN = 5, 40
OUTWARD_PROFILE, INWARD_PROFILE = (0.3, 1.1, 1.4, 4.2, 3.9), (0.25, 0.55, 0.45, 0.65, 0.3)  # ΔF/F, read by eye


def _to_panels(results: dict[str, Selectivity]) -> list[Panel]:
    return [Panel("time, s", f"ΔF/F, {name}", result.curves) for name, result in results.items()]


@define_entry(
    8,
    "sac_calcium_bar",
    "fit",
    f"{CHEN}, Fig 2",
    Target.from_index("ON DSI", 0.69, sem=0.01),
    Target.from_index("ON VSI", 0.44, sem=0.01),
    Target.from_index("OFF DSI", 0.72, sem=0.01),
    Target.from_index("OFF VSI", 0.48, sem=0.01),
)
def measure_calcium_selectivity(preparation: Preparation) -> Measurement:
    """Image GCaMP6m in the last 20 µm of starburst dendrites under WEI's bar.

    Our choice: 48 varicosities at the field's center, pooled by the direction of motion relative to their own.
    """
    results = {name: measure_selectivity(preparation, name, WEI, GCAMP6M) for name in STARBURST_SHEETS}
    return Measurement([x for item in results.values() for x in (item.index, item.vector_index)], _to_panels(results))


@define_entry(
    9,
    "sac_calcium_vgat_ko",
    "fit",
    f"{CHEN}, Fig 2",
    Target.from_index("ON DSI", 0.73, sem=0.03),
    Target.from_index("ON VSI", 0.48),
    Target.from_index("ON DSI in gabazine", 0.43, sem=0.05),
    Target.from_index("ON VSI in gabazine", 0.30),
    Target.from_index("OFF DSI", 0.83, sem=0.01),
    Target.from_index("OFF VSI", 0.59),
    Target.from_index("OFF DSI in gabazine", 0.40, sem=0.05),
    Target.from_index("OFF VSI in gabazine", 0.22),
)
def measure_vgat_knockout(preparation: Preparation) -> Measurement:
    """Repeat entry 8 where starburst cells release no GABA, and then with all GABA blocked."""
    results = {
        name + label: measure_selectivity(preparation, name, WEI, GCAMP6M, interventions)
        for name in STARBURST_SHEETS
        for label, interventions in (("", VGAT_KNOCKOUT), (" in gabazine", [GABAZINE]))
    }
    return Measurement([x for item in results.values() for x in (item.index, item.vector_index)], _to_panels(results))


@define_entry(
    10,
    "sac_calcium_gabra2_ko",
    "fit",
    f"{CHEN}, Fig 4D and its supplement",
    Target.from_index("ON DSI", 0.71, sem=0.02),
    Target.from_index("OFF DSI", 0.55, sem=0.02),
    Target.from_index("ON DSI before gabazine", 0.76, sem=0.01),
    Target.from_index("ON DSI in gabazine", 0.63, sem=0.03),
)
def measure_gabra2_knockout(preparation: Preparation) -> Measurement:
    """Repeat entry 8 where starburst cells have no GABA receptors, and then with all GABA blocked."""
    on, off = (measure_selectivity(preparation, name, WEI, GCAMP6M, GABRA2_KNOCKOUT) for name in STARBURST_SHEETS)
    blocked = measure_selectivity(preparation, STARBURST_SHEETS[0], WEI, GCAMP6M, [GABAZINE])
    panels = _to_panels({"ON": on, "OFF": off, "ON in gabazine": blocked})
    return Measurement([on.index, off.index, on.index, blocked.index], panels)


@define_entry(
    11,
    "sac_calcium_along_dendrite",
    "fit",
    "Acarón Ledesma et al. 2024, Nat Commun 10.1038/s41467-024-46234-7, Fig 4d",
    *(
        Target.from_index(f"DSI in bin {index + 1}", round(compute_index(*pair), 2))
        for index, pair in enumerate(zip(OUTWARD_PROFILE, INWARD_PROFILE, strict=True))
    ),
    *(
        Target.from_quantity(f"outward, bin {index + 1} / bin 5", round(change / OUTWARD_PROFILE[-1], 2))
        for index, change in enumerate(OUTWARD_PROFILE[:-1])
    ),
)
def measure_calcium_profile(preparation: Preparation) -> Measurement:
    """Image GCaMP6f along ON starburst dendrites under a 275 x 220 µm bar at 440 µm/s, with WEI's light levels.

    Responses are the median peaks in five equal bins of distance. Only their ratios are scored.
    """
    sheet = preparation.get_sheet("on_starburst", needs_cable=True)
    sites = list_sites(sheet)
    sites = sites.select_sites(is_aligned(sites.offsets_um))
    bins = (BIN_COUNT * abs(sites.offsets_um) / get_arbor_radius(sheet)).astype(int).clip(max=BIN_COUNT - 1)
    sites = sites.select_sites(
        np.concatenate([np.resize(np.flatnonzero(bins == n), SITES_PER_BIN) for n in range(BIN_COUNT)])
    )
    bars = preparation.render_sweep(WEI._replace(width_um=275, length_um=220), [0, 180])[0]
    peaks = image_calcium(preparation, sheet, sites, bars, GCAMP6F).change.max(-1)
    outward, inward = np.median(peaks.reshape(2, BIN_COUNT, SITES_PER_BIN), axis=-1)
    centers = (np.arange(BIN_COUNT) + 0.5) / BIN_COUNT
    return Measurement(
        [*map(compute_index, outward, inward, strict=True), *(compute_ratio(x, outward[-1]) for x in outward[:-1])],
        [Panel("distance / radius", "peak ΔF/F", {"outward": (centers, outward), "inward": (centers, inward)})],
    )


@define_entry(
    12,
    "sac_calcium_mglur2",
    "fit",
    "Koren et al. 2017, Neuron 10.1016/j.neuron.2017.07.020, Figs 2 and 4D",
    Target.from_index("DSI", 0.54, sem=0.04),
    Target.from_index("DSI in LY341495", 0.09, sem=0.08),
    Target.from_quantity("outward, drug / control", 0.98),
    Target.from_quantity("inward, drug / control", 2.8),
    Target.from_index("DSI for one sector", 0.57, sem=0.04),
    Target.from_index("DSI for one sector in LY341495", 0.46, sem=0.05),
    Target.from_index("IPSC DSI", 0.37, sem=0.03),
    Target.from_index("IPSC DSI in LY341495", 0.17, sem=0.04),
)
def measure_mglur2_block(preparation: Preparation) -> Measurement:
    """Block mGluR2, and measure GCaMP6m in ON varicosities and a ganglion cell's IPSC charge under KOREN's bar.

    The IPSC is that for a dark bar's trailing edge. The drug sets each parameter "mglur2_shift_mv" to 0. Our choice:
    the sector is a 132 µm disk, centered at 70% of the radius.
    """
    if not (names := [name for name in parameters(preparation.circuit) if name.endswith(".mglur2_shift_mv")]):
        raise NotApplicableError("no calcium channels with mGluR2")
    conditions = preparation, replace(preparation, circuit=adjust(preparation.circuit, dict.fromkeys(names, 0)))
    control, blocked = (measure_selectivity(item, "on_starburst", KOREN, GCAMP6M) for item in conditions)
    ratios = compute_ratio(blocked.outward, control.outward), compute_ratio(blocked.inward, control.inward)
    return Measurement(
        [
            control.index,
            blocked.index,
            *ratios,
            *map(image_sector, conditions),
            *map(_measure_charge_index, conditions),
        ],
        _to_panels({"control": control, "LY341495": blocked}),
    )


def image_sector(preparation: Preparation) -> float:
    sheet = preparation.get_sheet("on_starburst", needs_cable=True)
    bars = preparation.render_sweep(KOREN._replace(stop_um=450), [0, 180])[0]
    bars = stimuli.apply_aperture(bars, "132 um", x=f"{0.7 * get_arbor_radius(sheet)} um")
    image = image_calcium(preparation, sheet, select_central_sector(list_varicosities(sheet)), bars, GCAMP6M)
    return compute_index(*image.change.max(-1).mean(1))


def _measure_charge_index(preparation: Preparation) -> float:
    sweep = KOREN.invert_contrast()
    recording = record_ganglion(preparation, sweep, PREFERRED_AND_NULL, [0])
    return compute_index(*recording.currents_pa[0][::-1, 0, split_edges(recording, sweep)[1]].sum(-1))
