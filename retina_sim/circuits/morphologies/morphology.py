"""The shape of a branching cell."""

from dataclasses import KW_ONLY, fields, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import PlainValidator

from retina_sim.circuits.morphologies.discretization import Compartments, Frusta, discretize_skeleton
from retina_sim.circuits.morphologies.reduction import reduce_compartments
from retina_sim.circuits.morphologies.skeleton import MAX_POINT_COUNT, SWC_COLUMNS, Skeleton, build_skeleton
from retina_sim.core.errors import InputError
from retina_sim.core.parameters import Range
from retina_sim.core.signatures import validate_arguments
from retina_sim.core.validation import Converted, frozen

CompartmentLength = Annotated[float, Range(0.1, 1e4, "um")]
CompartmentCount = Annotated[int, Range(1)]
Coordinate = Annotated[float, Range(unit="um")]


def _normalize_points(points: Any) -> tuple[tuple[float, ...], ...]:
    if hasattr(points, "__len__") and len(points) > MAX_POINT_COUNT:
        raise InputError(f"there are {len(points):,}, past the limit of {MAX_POINT_COUNT:,}")
    try:
        table = np.array(points, float)
    except TypeError, ValueError:
        table = np.empty(0)
    if table.shape[1:] != (len(SWC_COLUMNS),) or not table.size or not np.isfinite(table).all():
        raise ValueError(f"rows of finite numbers ({', '.join(SWC_COLUMNS)})")
    if (table[:, [0, 1, 6]] % 1).any():
        raise InputError("each id, type and parent must be a whole number")
    return tuple((int(row[0]), int(row[1]), *row[2:6], int(row[6])) for row in table.tolist())


@frozen
class Morphology:
    """The shape of a branching cell, and its division into compartments. Compartment 0 is the soma.

    The compartments are NEURON's: the soma is one, and each unbranched section is divided equally. Their indices rise
    with the path distance from the soma. Positions are relative to the soma, with x to the right and y up.

    Parameters
    ----------
    points
        The rows of an SWC file: (id, type, x, y, z, radius, parent id), in µm. The root has type 1, the soma's, and
        parent -1. Type 2 is axon, and any other is dendrite.
    max_length_um
        The maximum length of a compartment.
    max_compartment_count
        If there are more compartments than this, they are merged, as `reduce` describes.

    Examples
    --------
    >>> points = [(1, 1, 0, 0, 0, 5, -1), (2, 3, 5, 0, 0, 0.5, 1), (3, 3, 105, 0, 0, 0.5, 2)]
    >>> rs.circuits.Morphology(points, max_length_um=10)
    <Morphology: 105 µm in 3 points, 11 compartments>
    """

    points: Converted[ArrayLike, Annotated[tuple[tuple[float, ...], ...], PlainValidator(_normalize_points)]]
    _: KW_ONLY
    max_length_um: CompartmentLength = 15.0
    max_compartment_count: CompartmentCount | None = None

    def __post_init__(self) -> None:
        _ = self.segments  # validates the points

    @cached_property
    def skeleton(self) -> Skeleton:
        """The points as arrays."""
        return build_skeleton(np.array(self.points))

    @cached_property
    def _discretization(self) -> tuple[Compartments, Frusta]:
        return discretize_skeleton(self.skeleton, self.max_length_um)

    @cached_property
    def _reduction(self) -> tuple[Compartments, np.ndarray]:
        if (count := self.max_compartment_count) and count < len(self.segments.parents):
            return reduce_compartments(self.segments, count)
        return self.segments, np.arange(len(self.segments.parents))

    @property
    def segments(self) -> Compartments:
        """The compartments before any reduction. Regions, fields and contacts are evaluated on these."""
        return self._discretization[0]

    @property
    def compartments(self) -> Compartments:
        """Arrays with a value for each compartment, such as `areas_um2`, `positions_um`, `path_um` and `parents`."""
        return self._reduction[0]

    @property
    def segment_compartments(self) -> np.ndarray:
        """The index of the compartment that contains each of `segments`."""
        return self._reduction[1]

    @property
    def frusta(self) -> Frusta:
        """The pieces of the neurites, for drawing: their `ends_um`, `radii_um` and `compartments`."""
        frusta = self._discretization[1]
        return frusta._replace(compartments=self.segment_compartments[frusta.compartments])

    @property
    def compartment_count(self) -> int:
        return len(self.compartments.parents)

    @property
    def length_um(self) -> float:
        """The summed distance from each point to its parent."""
        return float(self.skeleton.edge_lengths_um.sum())

    @property
    def area_um2(self) -> float:
        """The membrane's area."""
        return float(self.segments.areas_um2.sum())

    @validate_arguments
    def find_compartment(self, x_um: Coordinate, y_um: Coordinate) -> int:
        """Return the index of the compartment that is nearest to a position in the retina's plane.

        Parameters
        ----------
        x_um, y_um
            The position, right of and above the soma.
        """
        distances = np.hypot(*(self.segments.positions_um[:, :2] - (x_um, y_um)).T)
        return int(self.segment_compartments[distances.argmin()])

    @validate_arguments
    def reduce(self, compartment_count: CompartmentCount) -> Morphology:
        """Return the same cell with at most `compartment_count` compartments.

        Neighboring compartments and parallel branches are merged. Areas are summed, and each axial resistance is set
        so that a uniform current gives the same mean voltages. Synapses keep their positions on the full arbor.

        Parameters
        ----------
        compartment_count
            Including the soma. With 1, the cell is isopotential.
        """
        return replace(self, max_compartment_count=compartment_count)

    def __repr__(self) -> str:
        sizes = f"{self.length_um:,.0f} µm in {len(self.points):,} points, {self.compartment_count:,} compartments"
        return f"<Morphology: {sizes}>"

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}
