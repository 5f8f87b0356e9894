"""Morphologies as SWC files.

The table is read with pandas, because MorphIO 3.5 drops the points of a cycle without an error, and rejects decimal
commas, a byte-order mark and a soma that is not the root.
"""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd

from retina_sim.circuits.morphologies.morphology import CompartmentLength, Morphology
from retina_sim.circuits.morphologies.skeleton import MAX_POINT_COUNT, SWC_COLUMNS
from retina_sim.core.errors import InputError, format_value
from retina_sim.core.parameters import OneOrMore, Range
from retina_sim.io.atomic import validate_output_path, write_atomically
from retina_sim.io.paths import prefix_errors_with_path, validate_input_file
from retina_sim.io.tracings import SeparateTrees, complete_tracing

Diameter = Annotated[float, Range(0.01, 200, "um")]
Scale = Annotated[float | Sequence[float], OneOrMore(Range(1e-6, 1e6, "um"))]

INTEGER_COLUMNS = ["id", "type", "parent"]
EXPECTED_ROW = f"expected 7 numbers ({' '.join(SWC_COLUMNS)}) separated by spaces or tabs, or a comment after #"


def load_morphology(
    path: str | Path,
    max_length_um: CompartmentLength = 15.0,
    *,
    diameter_um: Diameter | None = None,
    soma_diameter_um: Diameter | None = None,
    scale: Scale | None = None,
    separate_trees: SeparateTrees | None = None,
) -> Morphology:
    """Read a traced cell from an SWC file. If the tracing is incomplete, the error names the options that it needs.

    A soma that is not the root becomes the root. Decimal commas are accepted, and extra columns are ignored.

    Parameters
    ----------
    path
        The file.
    max_length_um
        The maximum length of a compartment.
    diameter_um
        The diameter of the neurites wherever the file's radius is 0 or less, which means unmeasured.
    soma_diameter_um
        Gives the soma the area of a sphere with this diameter, whatever its radii in the file. If no point has the
        soma's type, 1, the root becomes the soma.
    scale
        The µm per unit of a file that is not in µm: one number, or (x, y, z). Radii are scaled by the geometric mean of
        x and y.
    separate_trees
        For trees that are not connected to the soma: "connect" joins each one's root to the nearest point of the soma's
        tree, and "drop" omits them.

    Examples
    --------
    >>> points = [(1, 1, 0, 0, 0, 5, -1), (2, 3, 5, 0, 0, 0.5, 1), (3, 3, 105, 0, 0, 0.5, 2)]
    >>> rs.io.save_morphology(rs.circuits.Morphology(points), "cell.swc")
    >>> rs.io.load_morphology("cell.swc", max_length_um=10, scale=2)
    <Morphology: 210 µm in 3 points, 21 compartments>
    """
    if np.size(scale) not in (1, 3):  # type: ignore[arg-type]
        raise InputError(f"scale must be one number or (x, y, z), not {format_value(scale)}")
    with prefix_errors_with_path(path):
        points = complete_tracing(_read_points(path), diameter_um, soma_diameter_um, scale, separate_trees)
        return Morphology(points, max_length_um=max_length_um)


def save_morphology(morphology: Morphology, path: str | Path) -> None:
    """Write a cell's points as an SWC file, in µm. The file does not store the division into compartments.

    Other programs need ids that rise from the root. Points in another order are renumbered, and centered on the soma.

    Parameters
    ----------
    morphology
        The cell.
    path
        The file, which ends in .swc.
    """
    table = pd.DataFrame(morphology.points, columns=SWC_COLUMNS)
    if not (table["id"].is_monotonic_increasing and (table["parent"] < table["id"]).all()):
        types, positions_um, radii_um, parents = morphology.skeleton
        columns = table.index + 1, types, *positions_um.T, radii_um, np.where(parents < 0, -1, parents + 1)
        table = pd.DataFrame(dict(zip(SWC_COLUMNS, columns, strict=True)))
    rows = table.to_csv(sep=" ", header=False, index=False, lineterminator="\n")
    with write_atomically(validate_output_path(path, [".swc"])) as temporary:
        temporary.write_text(f"# {' '.join(SWC_COLUMNS)}; lengths in micrometers\n{rows}", "ascii")


def _read_points(path: str | Path) -> np.ndarray:
    """Return a row of `SWC_COLUMNS` for each point."""
    with prefix_errors_with_path(path, "cannot be read", OSError):
        try:
            fields = pd.read_csv(
                validate_input_file(path),
                sep=r"\s+",
                comment="#",
                names=SWC_COLUMNS,
                usecols=range(len(SWC_COLUMNS)),
                nrows=MAX_POINT_COUNT + 1,
                dtype=object,
                na_filter=False,
                quoting=csv.QUOTE_NONE,
                compression=None,
                encoding_errors="replace",  # only comments have characters outside ASCII
            )
        except pd.errors.ParserError:
            raise InputError(f"no row has 7 fields; {EXPECTED_ROW}") from None
    if len(fields) > MAX_POINT_COUNT:
        raise InputError(f"there are more than {MAX_POINT_COUNT:,} points; resample the tracing")
    fields = fields[fields["id"] != ""]  # an indented comment leaves an empty row
    if fields.empty:
        raise InputError(f"there are no points; {EXPECTED_ROW}")
    return _convert_fields(fields)


def _convert_fields(fields: pd.DataFrame) -> np.ndarray:
    """Convert text to numbers. In a table without a decimal point, a comma is the decimal mark."""
    text = fields.to_numpy(np.dtypes.StringDType())
    if (np.strings.find(text, ".") < 0).all():
        text = np.strings.replace(text, ",", ".")
    numbers = pd.DataFrame(text, columns=SWC_COLUMNS).apply(pd.to_numeric, errors="coerce")
    is_valid = numbers.abs() < 2**53  # finite, and exact as an integer
    is_valid[INTEGER_COLUMNS] &= numbers[INTEGER_COLUMNS] % 1 == 0
    for row, column in np.argwhere(~is_valid)[:1]:
        values = fields.iloc[row].tolist()
        raise InputError(
            f"the row {' '.join(values).strip()[:80]!r} has an invalid {SWC_COLUMNS[column]}; {EXPECTED_ROW}"
        )
    return text.astype(float)  # pandas' conversion can differ in the last bit
