"""Small circuits for the published experiments. The toy retina has every part they need, with arbitrary values."""

from functools import cache

from cable_circuits import build_sensor, build_star

from retina_sim.circuits import (
    AMPAReceptor,
    Cable,
    CalciumChannel,
    CalciumPool,
    Circuit,
    ContactRule,
    GABAAReceptor,
    GapJunction,
    Gaussian,
    Graded,
    Light,
    NicotinicReceptor,
    NMDAReceptor,
    PoissonRelease,
    Region,
    Spiking,
    Synapse,
)
from retina_sim.circuits.mechanisms.base import Millivolts
from retina_sim.studies.experiments.preparation import Preparation

POLARITIES = {"on": -1, "off": 1}
OUTER = Region(start_um=50)
COUPLED_CHANNEL, COUPLING_NS, LEAK_NS = 1, 1.0, 5.0


class ModulatedCalciumChannel(CalciumChannel):
    """Calcium channels with the parameter that an mGluR2 antagonist sets to 0."""

    mglur2_shift_mv: Millivolts = 3.0

    def compute_kinetics(self, voltage_mv):
        return CalciumChannel.compute_kinetics(self, voltage_mv - self.mglur2_shift_mv)


def build_bipolar(polarity):
    gain_pa = 12 * POLARITIES[polarity]
    synapses = [
        Synapse("photoreceptor", Gaussian(15), current_pa=gain_pa, name="fast"),
        Synapse("photoreceptor", Gaussian(15), current_pa=-0.8 * gain_pa, tau_ms=100, name="slow"),
        Synapse("amacrine", Gaussian(40), conductance_ns=0.5, receptor=GABAAReceptor()),
    ]
    return Graded(f"{polarity}_bipolar", synapses, spacing_um=30, threshold_mv=-60)


def build_starburst(polarity):
    name = f"{polarity}_starburst"
    mutual = ContactRule(OUTER, 25, angles_deg=180, tolerance_deg=90, relative_to="target")
    synapses = [
        Synapse(f"{polarity}_bipolar", conductance_ns=0.8, receptor=AMPAReceptor(), region=Region(stop_um=70)),
        Synapse(name, contacts=mutual, conductance_ns=2, receptor=GABAAReceptor()),
    ]
    mechanisms = [ModulatedCalciumChannel(conductance_ns=0.1, shift_mv=-15), CalciumPool()]
    return Graded(name, synapses, cable=Cable(build_star()), spacing_um=60, threshold_mv=-50, mechanisms=mechanisms)


def build_ganglion(has_dendrites):
    synapses, null_side = [], ContactRule(OUTER, 60, angles_deg=(180, 270, 0, 90))
    site = {"region": "dendrites", "release": PoissonRelease()} if has_dendrites else {"field": Gaussian(40)}
    for polarity in POLARITIES:
        bipolar, starburst = f"{polarity}_bipolar", f"{polarity}_starburst"
        synapses += [
            Synapse(source, conductance_ns=weight_ns, receptor=receptor, name=f"{polarity}_{receptor.kind}", **options)
            for source, weight_ns, receptor, options in (
                (bipolar, 6, AMPAReceptor(), site),
                (bipolar, 6, NMDAReceptor(), site),
                (starburst, 8, NicotinicReceptor(), {"contacts": ContactRule(OUTER, 60)}),
                (starburst, 30, GABAAReceptor(), {"contacts": null_side}),
            )
        ]
    options = {"capacitance_pf": 50, "leak_ns": LEAK_NS}
    mechanisms = [GapJunction(conductance_ns=COUPLING_NS, channels=COUPLED_CHANNEL)]
    if has_dendrites:
        options = {"cable": Cable(build_star(3), membrane_resistance_ohm_cm2=2000)}
        mechanisms = [CalciumChannel(conductance_ns=0.1, shift_mv=-25), CalciumPool()]
    options |= {"spacing_um": 90, "prefers": (0, 90, 180, 270), "threshold_mv": -54, "noise_mv": 0.5}
    return Spiking("ganglion", synapses, mechanisms=mechanisms, **options)


@cache
def build_toy_retina(has_ganglion_dendrites=False):
    sheets = [
        Graded("photoreceptor", light=Light(-20), spacing_um=20),
        *map(build_bipolar, POLARITIES),
        Graded(
            "amacrine",
            Synapse("on_bipolar", Gaussian(60), conductance_ns=1, receptor=AMPAReceptor()),
            spacing_um=60,
            threshold_mv=-60,
        ),
        *map(build_starburst, POLARITIES),
        build_ganglion(has_ganglion_dendrites),
    ]
    return Circuit("toy", sheets, time_step_ms=1)


def build_linear_ganglion(*synapses):
    """Return four types of passive point cell, whose `synapses` read `build_sensor()`."""
    ganglion = Spiking(
        "ganglion",
        synapses,
        spacing_um=90,
        prefers=(0, 90, 180, 270),
        leak_ns=LEAK_NS,
        threshold_mv=-5,
    )
    return Circuit("linear", [build_sensor(spacing_um=10), ganglion], time_step_ms=0.5)


def build_tiny_preparation(circuit, **options):
    return Preparation(circuit, **{"field_um": 400, "patch_um": 250, "trial_count": 1, "direction_count": 4} | options)
