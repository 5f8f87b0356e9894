"""Small circuits of branching cells, which the tests of several back ends share."""

import numpy as np

import retina_sim as rs
from retina_sim.circuits import (
    Cable,
    CalciumChannel,
    CalciumPool,
    CalciumRelease,
    Circuit,
    ContactRule,
    GABAAReceptor,
    Gaussian,
    Graded,
    Light,
    Morphology,
    NMDAReceptor,
    Region,
    Synapse,
)

SOMA_RADIUS_UM = 5


def build_cylinder(length_um=400, diameter_um=0.5, max_length_um=5, soma_radius_um=SOMA_RADIUS_UM):
    """Return a soma with one uniform dendrite that points right."""
    ends = [
        (2, 3, soma_radius_um, 0, 0, diameter_um / 2, 1),
        (3, 3, soma_radius_um + length_um, 0, 0, diameter_um / 2, 2),
    ]
    return Morphology([(1, 1, 0, 0, 0, soma_radius_um, -1), *ends], max_length_um=max_length_um)


def build_star(stem_count=5, fork_um=40, radius_um=90, max_length_um=25):
    """Return a soma with radial stems that each fork into three tips."""
    points = [(1, 1, 0, 0, 0, SOMA_RADIUS_UM, -1)]

    def add_point(distance_um, angle, parent):
        points.append((len(points) + 1, 3, distance_um * np.cos(angle), distance_um * np.sin(angle), 0, 0.15, parent))
        return len(points)

    for angle in np.arange(stem_count) * 2 * np.pi / stem_count:
        fork = add_point(fork_um, angle, add_point(SOMA_RADIUS_UM, angle, 1))
        for turn in (-0.4, 0, 0.4):
            add_point(radius_um, angle + turn, fork)
    return Morphology(points, max_length_um=max_length_um)


def build_sensor(**keywords):
    """Return cells whose release is x / (1 + x) without a lag, where x is the light / 2550."""
    membrane = {"capacitance_pf": 0.01, "leak_ns": 1000, "threshold_mv": -60, "half_mv": 1e3}
    return Graded("sensor", light=Light(1e5, adaptation_ms=None), **membrane | keywords)


def build_single_cell(morphology, kind=Graded, cable=None, **keywords):
    """Return a circuit of one branching cell named "cell", with no input."""
    cable = Cable(morphology, **cable or {})
    cell = kind("cell", light=Light(0), cable=cable, **{"spacing_um": 30, "cells": (1, 1)} | keywords)
    return Circuit("single", [cell], readout=None)


def build_gray(duration_ms, size=2):
    return rs.Stimulus(np.full((round(duration_ms / 10), size, size), 128), frame_rate=100)


def list_compartments(morphology, cell=(0, 0, 0)):
    return [(*cell, index) for index in range(morphology.compartment_count)]


def build_mosaic(morphology=None, ganglion=Graded, **keywords):
    """Return starburst-like cells that inhibit each other, and branching ganglion cells on their null side."""
    cable = Cable(morphology or build_star())
    outer = Region(start_um=50)
    mutual = ContactRule(outer, 15, angles_deg=180, tolerance_deg=90, relative_to="target")
    starburst = Graded(
        "starburst",
        [
            Synapse("bipolar", Gaussian(15), conductance_ns=20, reversal_mv=0, region=Region(stop_um=70)),
            Synapse("starburst", contacts=mutual, conductance_ns=2, receptor=GABAAReceptor(), delay_ms=1.3),
        ],
        cable=cable,
        spacing_um=60,
        threshold_mv=-55,
        softness_mv=1,
        mechanisms=[CalciumChannel(conductance_ns=1, shift_mv=-25, region=outer), CalciumPool()],
    )
    null_side = ContactRule(outer, 15, angles_deg=(180, 0))
    synapses = [
        Synapse("bipolar", conductance_ns=30, receptor=NMDAReceptor(), region="dendrites"),
        Synapse("bipolar", Gaussian(30), conductance_ns=20, reversal_mv=0, name="somatic"),
        Synapse("starburst", contacts=null_side, conductance_ns=5, receptor=GABAAReceptor(), release=CalciumRelease()),
    ]
    sheets = [
        Graded("bipolar", light=Light(10, adaptation_ms=None), spacing_um=20, threshold_mv=-60, half_mv=50),
        starburst,
        ganglion("ganglion", synapses, cable=Cable(build_star(3)), spacing_um=90, **keywords),
    ]
    return Circuit("mosaic", sheets, readout=None, time_step_ms=0.5)


def build_edge(frame_count=12, size=18):
    """Return a bright edge that enters a dark field from the left at 1 mm/s."""
    frames = 255 * (np.arange(size) < 2 * np.arange(frame_count)[:, None, None]) * np.ones((size, 1))
    return rs.Stimulus(frames, frame_rate=50)
