"""One ON starburst amacrine cell, whose dendrites prefer outward motion without any inhibition.

    photoreceptor → sustained bipolar → inner dendrites ─┐
                  → transient bipolar → middle dendrites ┴→ calcium channels in the outer dendrites

Outward motion reaches the slow inner input first, so that it sums with the fast one. The thin dendrites keep that sum
local, and the calcium channels' threshold amplifies the difference. docs/dendrites.md has the values' sources.
"""

from retina_sim.circuits.circuit import Circuit
from retina_sim.circuits.continuous.cables import Cable
from retina_sim.circuits.continuous.membranes import Graded
from retina_sim.circuits.continuous.synapses import Gaussian, Light, Synapse
from retina_sim.circuits.mechanisms.calcium import CalciumPool
from retina_sim.circuits.mechanisms.channels import CalciumChannel
from retina_sim.circuits.morphologies.generators import generate_starburst_morphology
from retina_sim.circuits.morphologies.morphology import Morphology
from retina_sim.circuits.morphologies.regions import Region
from retina_sim.core.signatures import validate_arguments


@validate_arguments
def build_starburst_cell(morphology: Morphology | None = None) -> Circuit:
    """Build one branching ON starburst cell at the frame's center, with its bipolar inputs and calcium at its tips.

    The cell is the sheet "starburst". Its traces have the signal "calcium_pool.calcium_nm".

    Parameters
    ----------
    morphology
        Its shape. By default it is `generate_starburst_morphology()`.

    Examples
    --------
    >>> rs.circuits.build_starburst_cell().sheet("starburst").cable.membrane_resistance_ohm_cm2
    15000.0
    """
    inner, middle, outer = (
        Region(start_um=start_um, stop_um=stop_um, distance="radial", weighting="length")
        for start_um, stop_um in ((0, 60), (60, 110), (80, None))
    )
    starburst = Graded(
        "starburst",
        (
            Synapse("sustained_bipolar", conductance_ns=6, reversal_mv=0, tau_ms=2, region=inner),
            Synapse("transient_bipolar", conductance_ns=14, reversal_mv=0, tau_ms=2, region=middle),
        ),
        cable=Cable(morphology or generate_starburst_morphology(), 150, membrane_resistance_ohm_cm2=15000),
        mechanisms=(CalciumChannel(conductance_ns=0.1, shift_mv=-15, region=outer), CalciumPool(rise_nm_per_pa=200)),
        spacing_um=30,
        cells=(1, 1),
    )
    sheets = (
        Graded("photoreceptor", light=Light(-30), spacing_um=10, capacitance_pf=5, rest_mv=-40),
        _build_bipolar("sustained_bipolar", rise_ms=40, decay_ms=150, sustained_fraction=0.45),
        _build_bipolar("transient_bipolar", rise_ms=10, decay_ms=100, sustained_fraction=0.1),
        starburst,
    )
    return Circuit("starburst_cell", sheets, readout=None)


def _build_bipolar(name: str, rise_ms: float, decay_ms: float, sustained_fraction: float) -> Graded:
    """Build ON cells whose response to a step decays to `sustained_fraction`, from a fast input minus a slow one."""
    field, gain_pa = Gaussian(15), -10
    synapses = (
        Synapse("photoreceptor", field, current_pa=gain_pa, tau_ms=rise_ms, name="fast"),
        Synapse("photoreceptor", field, current_pa=gain_pa * (sustained_fraction - 1), tau_ms=decay_ms, name="slow"),
    )
    return Graded(name, synapses, spacing_um=15, capacitance_pf=5, threshold_mv=-60, half_mv=20)
