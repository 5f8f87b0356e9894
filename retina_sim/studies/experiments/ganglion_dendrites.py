"""Imaging of calcium in the dendrites of a ganglion cell."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from retina_sim.circuits.continuous.arbors import Sites
from retina_sim.circuits.continuous.membranes import Membrane
from retina_sim.circuits.interventions import Intervention, SodiumBlock
from retina_sim.circuits.morphologies.morphology import Morphology
from retina_sim.circuits.morphologies.regions import DENDRITES
from retina_sim.circuits.parameter_access import adjust
from retina_sim.studies.experiments.electrodes import EIGHT_DIRECTIONS, get_preferences
from retina_sim.studies.experiments.entries import Measurement, Panel, Target, define_entry
from retina_sim.studies.experiments.ganglion_cells import AP5
from retina_sim.studies.experiments.imaging import image_calcium, list_sites
from retina_sim.studies.experiments.measures import OGB1, compute_ratio, compute_vector_index
from retina_sim.studies.experiments.preparation import NotApplicableError, Preparation
from retina_sim.studies.experiments.protocols import HANSON

SWEEP = HANSON._replace(speed_um_s=500, stop_um=200)
SITE_COUNT = 48
CORRELATION_TRIAL_FACTOR = 10
TRIALS_PER_RUN = 8  # which bounds the memory of the traces
DECAY_CONSTANTS_UM = np.geomspace(0.5, 500, 600)
MIN_RESIDUAL = 1e-6  # of ΔF/F; smaller standard deviations are rounding errors


def compute_cable_distances(morphology: Morphology) -> np.ndarray:
    """Return (compartment, compartment): the distances in µm along the tree that joins the compartments' centers."""
    cell = morphology.compartments
    children, shape = np.arange(1, len(cell.parents)), (len(cell.parents),) * 2
    lengths_um = abs(cell.path_um[children] - cell.path_um[cell.parents[children]])
    return sparse.csgraph.dijkstra(sparse.csr_array((lengths_um, (children, cell.parents[children])), shape), False)


def compute_angular_deviation(vectors: np.ndarray) -> float:
    """Return the circular standard deviation in degrees of the directions of `vectors` (x + iy), or NaN for a zero."""
    if not vectors.all():
        return np.nan
    return np.degrees(np.sqrt(2 * abs(np.log(abs(np.mean(vectors / abs(vectors)))))))


def fit_exponential(distances_um: np.ndarray, correlations: np.ndarray) -> tuple[float, float]:
    """Return the decay constant in µm of the least-squares exponential, and its value at the shortest distance."""
    if not len(correlations):
        return np.nan, np.nan
    curves = np.exp(-(distances_um - distances_um.min()) / DECAY_CONSTANTS_UM[:, np.newaxis])
    amplitudes = curves @ correlations / (curves**2).sum(1)
    best = ((amplitudes[:, np.newaxis] * curves - correlations) ** 2).sum(1).argmin()
    return DECAY_CONSTANTS_UM[best], amplitudes[best]


def _select_sites(sheet: Membrane) -> tuple[Sites, np.ndarray]:
    """Return neighboring compartments in the middle of the ON arbor, and the cable distances between them."""
    assert sheet.cable
    regions = [item.region for item in sheet.synapses if item.source.source == "on_starburst" and item.region]
    sites = list_sites(sheet, (*regions, DENDRITES)[0])
    sites = sites.select_sites(np.unique(sites.compartments, return_index=True)[1])
    distances_um = compute_cable_distances(sheet.cable.morphology)
    middle = sites.compartments[distances_um[0, sites.compartments].argsort()[len(sites.compartments) // 2]]
    sites = sites.select_sites(distances_um[middle, sites.compartments].argsort(kind="stable")[:SITE_COUNT])
    return sites, distances_um[np.ix_(sites.compartments, sites.compartments)]


def _image_peaks(
    preparation: Preparation, sites: Sites, offsets_deg: Sequence[float], drugs: Sequence[Intervention] = ()
) -> np.ndarray:
    """Return (repeat, direction, site): the peak ΔF/F in each trial."""
    spots = preparation.render_sweep(SWEEP, np.add(get_preferences(preparation)[0], offsets_deg).tolist())[0]
    spots = spots[spots.coords["repeat"].argsort(kind="stable")]
    single, sheet = replace(preparation, trial_count=1), preparation.get_ganglion()
    blocks = (spots[start : start + TRIALS_PER_RUN] for start in range(0, spots.trials, TRIALS_PER_RUN))
    peaks = [image_calcium(single, sheet, sites, item, OGB1, [SodiumBlock(), *drugs]).change.max(-1) for item in blocks]
    return np.concatenate(peaks).reshape(preparation.trial_count, len(offsets_deg), -1)


@define_entry(
    34,
    "dsgc_dendritic_calcium",
    "fit",
    "Jain et al. 2020, eLife 52949, Figs 3E, 5 and 6",
    Target.from_index("VSI", 0.19, sd=0.08),
    Target.from_index("change of the VSI in D-AP5", 0.0),
    Target.from_bounds("peak in D-AP5 / control", high=0.99),
    Target.from_quantity("angular SD for one set of trials, °", 52.8),
    Target.from_quantity("angular SD for all sets, °", 31.6),
    Target.from_quantity("decay constant of the correlation, µm", 5.3),
    Target.from_index("peak correlation", 0.175),
)
def measure_dendritic_calcium(preparation: Preparation) -> Measurement:
    """Image OGB-1 in a ganglion cell's ON dendrites under a 200 µm spot at 500 µm/s, with sodium channels blocked.

    Eight directions give each site's tuning. Ten times the trials, across the preferred axis, give the correlation of
    the peaks' residuals, to which an exponential of the cable distance is fitted. Our choices: 1,000% contrast; up to
    48 neighboring compartments that ON starburst cells can contact, in one cell without its mosaic; and the circular
    standard deviation.
    """
    if not (sheet := preparation.get_ganglion()).cable:
        raise NotApplicableError(f"sheet {sheet.name!r} has no dendrites")
    preparation = replace(preparation, circuit=adjust(preparation.circuit, {f"{sheet.name}.cells": (1, 1)}))
    (sites, distances_um), angles_deg = _select_sites(preparation.get_ganglion()), np.array(EIGHT_DIRECTIONS)
    blocked, control = (_image_peaks(preparation, sites, EIGHT_DIRECTIONS, drugs) for drugs in ([AP5], []))
    index, blocked_index = (
        np.mean([compute_vector_index(site, angles_deg) for site in peaks.mean(0).T]) for peaks in (control, blocked)
    )
    vectors = np.exp(1j * np.radians(angles_deg)) @ control
    deviations_deg = np.mean(list(map(compute_angular_deviation, vectors))), compute_angular_deviation(vectors.sum(0))

    repeated = replace(preparation, trial_count=CORRELATION_TRIAL_FACTOR * preparation.trial_count)
    peaks = _image_peaks(repeated, sites, [90])[:, 0]
    scores, is_noisy = (peaks - peaks.mean(0)) / peaks.std(0).clip(min=MIN_RESIDUAL), peaks.std(0) > MIN_RESIDUAL
    is_pair = np.triu(np.outer(is_noisy, is_noisy), 1)
    distances_um, correlations = distances_um[is_pair], (scores.T @ scores / len(scores))[is_pair]
    bins_um, bins = np.unique(5 * np.ceil(distances_um / 5), return_inverse=True)
    profile = bins_um, np.bincount(bins, correlations) / np.bincount(bins)
    tuning = {"control": (angles_deg, control.mean((0, 2))), "D-AP5": (angles_deg, blocked.mean((0, 2)))}
    ratio = compute_ratio(blocked.mean(), control.mean())
    return Measurement(
        [index, blocked_index - index, ratio, *deviations_deg, *fit_exponential(distances_um, correlations)],
        [
            Panel("direction from the preferred, °", "peak ΔF/F", tuning),
            Panel("cable distance, µm", "correlation of residuals", {"mean": profile}),
        ],
    )
