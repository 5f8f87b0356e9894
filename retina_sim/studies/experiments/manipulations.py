"""Manipulations that change a circuit's parts or parameters, which an `Intervention` cannot."""

from collections.abc import Mapping
from dataclasses import replace

from retina_sim.circuits.continuous.membranes import Graded
from retina_sim.circuits.continuous.synapses import INHIBITORY_TRANSMITTERS, Light, Synapse
from retina_sim.circuits.interventions import Optogenetics
from retina_sim.circuits.mechanisms.gap_junction import GapJunction
from retina_sim.circuits.morphologies.regions import WHOLE_CELL
from retina_sim.circuits.parameter_access import adjust, parameters
from retina_sim.stimuli.light import WHITE
from retina_sim.studies.experiments.preparation import STARBURST_SHEETS, NotApplicableError, Preparation
from retina_sim.studies.experiments.protocols import UM_PER_PIXEL

OPSIN_RANGE_MV = 10.0  # the depolarization of the sheet "opsin" by white light


def set_chloride_reversal(preparation: Preparation, reversal_mv: float) -> Preparation:
    """Set the reversal potential of the ganglion cells' inhibition, as a pipette's solution does."""
    sheet = preparation.get_ganglion()
    names = [
        item.name for item in sheet.synapses if item.transmitter in INHIBITORY_TRANSMITTERS and item.conductance_ns
    ]
    settings = {f"{sheet.name}.{name}.reversal_mv": reversal_mv for name in names}
    return _apply_settings(preparation, settings, f"inhibitory conductances on sheet {sheet.name!r}")


def remove_magnesium(preparation: Preparation) -> Preparation:
    names = [name for name in parameters(preparation.circuit) if name.endswith(".magnesium_mm")]
    return _apply_settings(preparation, dict.fromkeys(names, 0), "NMDA receptors with a magnesium block")


def block_gap_junctions(preparation: Preparation) -> Preparation:
    """Block the gap junctions of every sheet."""
    settings = {
        f"{sheet.name}.{item.name}.conductance_ns": 0
        for sheet in preparation.circuit.membranes
        for item in sheet.mechanisms
        if isinstance(item, GapJunction)
    }
    return _apply_settings(preparation, settings, "gap junctions")


def express_opsin(preparation: Preparation, conductance_ns: float, background: float) -> Preparation:
    """Give starburst cells a cation conductance that follows the light on each compartment.

    It is 0 at the gray level `background`, and `conductance_ns` if all of a cell is under white light.
    """
    names = [preparation.get_sheet(name, needs_cable=True).name for name in STARBURST_SHEETS]
    threshold_mv = OPSIN_RANGE_MV * background / WHITE
    sensor = Graded(
        "opsin",
        light=Light(OPSIN_RANGE_MV, adaptation_ms=None),
        spacing_um=UM_PER_PIXEL,
        capacitance_pf=0.1,
        leak_ns=1,
        rest_mv=0,
        threshold_mv=threshold_mv,
        half_mv=OPSIN_RANGE_MV - threshold_mv,  # so that white gives a release of one half
    )
    channels = Synapse(
        "opsin",
        conductance_ns=2 * conductance_ns,
        reversal_mv=Optogenetics.reversal_mv,
        tau_ms=Optogenetics.tau_ms,
        transmitter="opsin",
        region=WHOLE_CELL,
    )
    sheets = [
        replace(sheet, synapses=(*sheet.synapses, channels)) if sheet.name in names else sheet
        for sheet in preparation.circuit.membranes
    ]
    return replace(preparation, circuit=replace(preparation.circuit, sheets=(sensor, *sheets)))


def _apply_settings(preparation: Preparation, settings: Mapping[str, float], part: str) -> Preparation:
    if not settings:
        raise NotApplicableError(f"no {part}")
    return replace(preparation, circuit=adjust(preparation.circuit, settings))
