"""Branching cells: their passive properties, and the rule by which their arbors make contacts."""

from dataclasses import KW_ONLY
from typing import Annotated, Literal

from retina_sim.circuits.mechanisms.base import StepLimits
from retina_sim.circuits.morphologies.morphology import Morphology
from retina_sim.circuits.morphologies.regions import DENDRITES, RegionLike
from retina_sim.core.errors import InputError
from retina_sim.core.parameters import Range, Seed
from retina_sim.core.validation import TupleOf, frozen

ANGLE_RANGE = Range(-720, 720, "degree")
#: The implicit Euler method is stable at any step, and lags by half a step.
CABLE_STEP_LIMITS = StepLimits(0.25)
PF_PER_UF_CM2_AND_UM2, NS_OHM_CM2_PER_UM2, GOHM_PER_OHM_CM_AND_UM = 0.01, 10.0, 1e-5


@frozen
class Cable:
    """The shape and passive properties of a sheet's branching cells. They replace its `capacitance_pf` and `leak_ns`.

    Parameters
    ----------
    morphology
        The `Morphology` that all cells share.
    axial_resistivity_ohm_cm
        The cytoplasm's resistivity. A value near 0 makes the cell isopotential.
    membrane_resistance_ohm_cm2
        The specific resistance of the leak, which reverses at the sheet's `rest_mv`.
    capacitance_uf_cm2
        The specific capacitance.
    rotation_seed
        Fixes the random angle by which each cell is rotated about its soma. The central cell of channel 0 is not
        rotated, and with None no cell is.

    Examples
    --------
    >>> soma = rs.circuits.Morphology([(1, 1, 0, 0, 0, 10, -1)])
    >>> cable = rs.circuits.Cable(soma, membrane_resistance_ohm_cm2=15000)
    >>> round(rs.circuits.Graded("amacrine", cable=cable, spacing_um=30).tau_ms, 3)
    15.0
    """

    morphology: Morphology
    axial_resistivity_ohm_cm: Annotated[float, Range(1e-6, 1e5, "ohm*cm")] = 150.0
    membrane_resistance_ohm_cm2: Annotated[float, Range(1, 1e9, "ohm*cm**2")] = 20000.0
    capacitance_uf_cm2: Annotated[float, Range(0.01, 100, "uF/cm**2")] = 1.0
    _: KW_ONLY
    rotation_seed: Seed | None = 0


@frozen
class ContactRule:
    """Contacts where two sheets' arbors overlap in the retina's plane.

    Each release site makes one contact with each other cell that has a compartment of the synapse's `region` within
    `max_distance_um`, on the nearest one. A cell's contacts share the synapse's weight, in proportion to their sites'
    weights. A point cell's only site, and its only compartment, is its soma.

    Parameters
    ----------
    sites
        The `Region` of the source's cells that releases transmitter.
    max_distance_um
        The maximum distance between the centers of the two compartments.
    angles_deg
        If given, a site makes contacts only if its direction from its own soma is within `tolerance_deg` of this
        angle, counterclockwise from right. Several angles give the sheet a channel for each.
    tolerance_deg
        The maximum deviation from that angle.
    relative_to
        With "target", the angle is measured from the direction of the contacted dendrite, so 180 is antiparallel.

    Examples
    --------
    >>> outer = rs.circuits.Region(start_um=80, distance="radial")
    >>> null_side = rs.circuits.ContactRule(outer, angles_deg=(180, 270, 0, 90))  # for cells that prefer 0, 90, ...
    >>> gaba = rs.circuits.Synapse("starburst", contacts=null_side, conductance_ns=20, reversal_mv=-60)
    """

    sites: RegionLike = DENDRITES
    max_distance_um: Annotated[float, Range(0.1, 1000, "um")] = 10.0
    _: KW_ONLY
    angles_deg: TupleOf[Annotated[float, ANGLE_RANGE]] = ()
    tolerance_deg: Annotated[float, Range(0, 180, "degree")] = 45.0
    relative_to: Literal["retina", "target"] = "retina"

    def __post_init__(self) -> None:
        if self.relative_to == "target" and not self.angles_deg:
            raise InputError("relative_to='target' needs angles_deg, such as 180 for antiparallel dendrites")
