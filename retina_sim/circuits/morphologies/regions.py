"""The part of a branching cell in which a mechanism or a synapse lies."""

import math
from dataclasses import KW_ONLY
from typing import Annotated, Literal

import numpy as np
from pydantic import BeforeValidator

from retina_sim.circuits.morphologies.morphology import Coordinate, Morphology
from retina_sim.circuits.morphologies.skeleton import AXON, SOMA
from retina_sim.core.errors import InputError
from retina_sim.core.parameters import Index, Range, to_builtins
from retina_sim.core.validation import TupleOf, frozen

Distance = Annotated[float, Range(0, 1e5, "um")]


@frozen
class Region:
    """The compartments of a branching cell that meet all of these conditions at their centers.

    A conductance or a current is the total for the cell, and is divided among its region's compartments.

    Parameters
    ----------
    part
        "dendrites", their terminal compartments ("tips"), the "soma", the "axon", or "all".
    start_um, stop_um
        The range of distances from the soma. It includes `start_um` and excludes `stop_um`.
    distance
        Whether that distance is along the dendrite ("path"), or a straight line in the retina's plane ("radial").
    z_um
        The (lowest, highest) z relative to the soma, which selects one arbor of a bistratified cell.
    compartments
        Indices of compartments, for single sites.
    weighting
        Each compartment's fraction of the total is in proportion to its "area" or its "length", or is "equal".

    Examples
    --------
    >>> inner = rs.circuits.Region(stop_um=80)
    >>> synapse = rs.circuits.Synapse("bipolar", conductance_ns=3, reversal_mv=0, region=inner)
    >>> channels = rs.circuits.HodgkinHuxley(region="soma")  # short for Region("soma")
    """

    part: Literal["dendrites", "tips", "soma", "axon", "all"] = "dendrites"
    _: KW_ONLY
    start_um: Distance = 0.0
    stop_um: Distance | None = None
    distance: Literal["path", "radial"] = "path"
    z_um: tuple[Coordinate, Coordinate] | None = None
    compartments: TupleOf[Index] = ()
    weighting: Literal["area", "length", "equal"] = "area"

    def compute_segment_weights(self, morphology: Morphology) -> np.ndarray:
        """Return the fraction of the total in each of `morphology.segments`.

        Parameters
        ----------
        morphology
            The cell.
        """
        cell, count = morphology.segments, morphology.compartment_count
        if max(self.compartments, default=0) >= count:
            raise InputError(f"the region has compartment {max(self.compartments)}, but the cell has 0 to {count - 1}")
        is_dendrite = ~np.isin(cell.types, (SOMA, AXON))
        is_selected = {
            "dendrites": is_dendrite,
            "tips": is_dendrite & ~np.isin(np.arange(len(cell.parents)), cell.parents),
            "soma": cell.types == SOMA,
            "axon": cell.types == AXON,
            "all": True,
        }[self.part]
        distances = cell.path_um if self.distance == "path" else np.hypot(*cell.positions_um[:, :2].T)
        is_selected &= (self.start_um <= distances) & (distances < (math.inf if self.stop_um is None else self.stop_um))
        if self.z_um:
            is_selected &= (min(self.z_um) <= cell.positions_um[:, 2]) & (cell.positions_um[:, 2] <= max(self.z_um))
        if self.compartments:
            is_selected &= np.isin(morphology.segment_compartments, self.compartments)
        weights = is_selected * {"area": cell.areas_um2, "length": cell.lengths_um, "equal": 1.0}[self.weighting]
        if not weights.any():
            settings = {"part": self.part} | to_builtins(self, include_defaults=False)
            raise InputError(
                f"the region with {', '.join(f'{key}={value!r}' for key, value in settings.items())} is empty in a "
                f"cell whose {self.distance} distances reach {distances.max():.0f} µm"
            )
        return weights / weights.sum()

    def validate_extent(self, morphology: Morphology, path: str) -> None:
        """Raise `InputError` unless the region contains a compartment.

        Parameters
        ----------
        morphology
            The cell.
        path
            The region's name in the message.
        """
        try:
            self.compute_segment_weights(morphology)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def compute_weights(self, morphology: Morphology) -> np.ndarray:
        """Return the fraction of the total in each compartment, which is 0 outside the region.

        Parameters
        ----------
        morphology
            The cell.
        """
        return np.bincount(morphology.segment_compartments, self.compute_segment_weights(morphology))


def _expand_part(value: object) -> object:
    return {"part": value} if isinstance(value, str) else value


SOMA_REGION, DENDRITES, WHOLE_CELL = Region("soma"), Region("dendrites"), Region("all")
#: A `Region`, or the name of its `part`.
RegionLike = Annotated[Region, BeforeValidator(_expand_part)]
