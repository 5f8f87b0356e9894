"""Unit conversion through Pint, for text and for quantities of Pint, Brian2 and quantities."""

from __future__ import annotations

import contextlib
import functools
import re
from typing import TYPE_CHECKING, Any

import numpy as np

from retina_sim.core.errors import InputError, format_value

if TYPE_CHECKING:
    import pint

UNIT_PATTERN = r"[^\W\d]+(?:(?:\*\*|\^)\d)?"
#: A number and an optional unit of one or two factors. Pint would evaluate any expression, so it gets only that.
QUANTITY_PATTERN = (
    rf"([+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*((?:°|{UNIT_PATTERN})(?:\s*[/*·]\s*{UNIT_PATTERN})?)?"
)
UM_PER_DEGREE = 31  # of visual angle, on a mouse's retina


def get_unit_seconds(unit: str) -> float:
    """Return the seconds in one `unit` of time, such as "ms" or "minutes"."""
    if unit in ("s", "sec"):  # the usual case, which avoids the slow import of Pint
        return 1.0
    registry = _get_registry()
    if not (unit.isalpha() and unit in registry and registry.Quantity(1, unit).check("[time]")):
        raise InputError(f"its times are in {unit!r}, which is not a known unit of time")
    return float(registry.Quantity(1, unit).m_as("s"))


def parse_quantity(quantity: str, unit: str) -> float:
    """Convert text such as "0.02 s" to a number in `unit`, or raise a ValueError that describes the expected text."""
    if match := re.fullmatch(QUANTITY_PATTERN, quantity.strip()):
        return convert_number(float(match[1]), match[2] or unit, unit)
    raise ValueError(_describe_expected(unit))


@functools.lru_cache(1024)
def parse_retinal_quantity(quantity: str, unit: str) -> float:
    """Parse like `parse_quantity`, but require a unit, and convert a visual angle to its length on the retina."""
    match = re.fullmatch(QUANTITY_PATTERN, quantity.strip())
    if not match or not match[2] or match[2].startswith("px"):  # Pint reads px as 1/96 inch
        raise ValueError(f"a number with a unit such as {unit}")
    return convert_on_retina(float(match[1]), match[2], unit)


def convert_on_retina(number: float, source_unit: str, unit: str) -> float:
    """Convert like `convert_number`, and also from a visual angle to the length that it covers on the retina."""
    if unit.startswith("um"):
        with contextlib.suppress(ValueError):
            return convert_number(number, source_unit, unit.replace("um", "deg")) * UM_PER_DEGREE
    return convert_number(number, source_unit, unit)


def convert_number(number: float, source_unit: str, unit: str) -> float:
    """Convert `number` from `source_unit` to `unit`, rounded so that 0.08 nF is 80 pF and not 80.00000000000001."""
    return float(f"{number * _compute_scale(source_unit, unit):.15g}")


def has_unit(value: object) -> bool:
    """Return whether `value` is a quantity of Pint, Brian2 or quantities, without importing those libraries."""
    cls = type(value)
    return (hasattr(cls, "dimensionality") and hasattr(cls, "magnitude")) or hasattr(cls, "has_same_dimensions")


def split_unit(quantity: Any) -> tuple[Any, str]:
    """Return the magnitude of a quantity, as a number or an array, and its unit as text that Pint parses."""
    if hasattr(quantity, "has_same_dimensions"):  # Brian2 stores SI base units
        return np.asarray(quantity), repr(quantity.dimensions).replace("Dimension()", "")
    if hasattr(quantity.dimensionality, "string"):  # quantities
        return quantity.magnitude, quantity.dimensionality.string
    return quantity.magnitude, f"{quantity.units:D}"


def to_magnitude(value: Any, unit: str, name: str) -> Any:
    """Convert a quantity, or each quantity in a list, to plain numbers in `unit`. Return other values unchanged."""
    if isinstance(value, list | tuple):
        return [to_magnitude(item, unit, name) for item in value]
    if not has_unit(value):
        return value
    numbers, source_unit = split_unit(value)
    try:
        return numbers * _compute_scale(source_unit, unit)
    except ValueError as expected:
        raise InputError(f"{name} must be {expected}, not {format_value(value)}") from None


@functools.lru_cache(1024)
def _compute_scale(source_unit: str, unit: str) -> float:
    """Return the size of `source_unit` in `unit`, or raise ValueError if their dimensions differ.

    Pint treats an angle as dimensionless and a cycle as 2π radians, so it would convert 1 cycle/s to 6.28 Hz. Here an
    angle converts only to an angle, and a cycle otherwise counts as 1.
    """
    registry = _get_registry()
    try:
        source, target = registry.Quantity(1, source_unit), registry.Quantity(1, unit)
        if not _get_angle_exponent(target):
            source = source / registry.turn ** dict(source.unit_items()).get("turn", 0)
        if _get_angle_exponent(source) == _get_angle_exponent(target):
            return float(f"{source.m_as(unit):.15g}")
    except AttributeError, TypeError, ValueError:  # the base classes of Pint's errors for unknown and unlike units
        pass
    raise ValueError(_describe_expected(unit))


def _get_angle_exponent(quantity: pint.Quantity) -> float:
    return dict[str, Any](quantity.to_root_units().unit_items()).get("radian", 0)


def _describe_expected(unit: str) -> str:
    return f"a number of {unit}, or one with a unit of that kind" if unit else "a number with no unit"


@functools.cache
def _get_registry() -> pint.UnitRegistry:
    import pint

    return pint.UnitRegistry()
