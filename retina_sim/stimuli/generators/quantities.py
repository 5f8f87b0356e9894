"""The arguments of the standard stimuli: bare numbers of pixels and frames, or text with a unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from retina_sim.core.parameters import OneOrMore, Range
from retina_sim.core.units import convert_on_retina, has_unit, parse_retinal_quantity, split_unit

LENGTH, SPEED, TIME, FREQUENCY = "um", "um/s", "s", "Hz"
#: The unit of a bare number, for each physical unit.
BARE_UNITS = {LENGTH: "pixels", SPEED: "pixels a frame", TIME: "frames", FREQUENCY: "cycles a frame"}
UNIT_EXAMPLES = {LENGTH: "200 um", SPEED: "1 mm/s", TIME: "500 ms", FREQUENCY: "2 Hz"}
MAX_FRAMES = 10**7

Value = float | str
Values = Value | Sequence[Value]


@dataclass(frozen=True)
class ScreenRange(Range):
    """A range of pixels and frames. Text with a unit is kept as a `QuantityText`, until the screen's scale is known."""

    is_integer: bool = False

    def validate_input(self, base_type: Any, value: Any) -> Any:
        try:
            if has_unit(value) and value.ndim == 0:
                value = f"{convert_on_retina(*split_unit(value), self.unit):.15g} {self.unit}"
            if isinstance(value, str):
                return QuantityText.from_text(value, self)
            return Range(self.low, self.high).validate_input(self.number_type, value)
        except ValueError:
            raise ValueError(f"{self.description}, or text with a unit such as {UNIT_EXAMPLES[self.unit]!r}") from None

    @property
    def number_type(self) -> type:
        return int if self.is_integer else float

    @property
    def description(self) -> str:
        return f"{self.describe_bounds(self.number_type)} {BARE_UNITS[self.unit]}"


class QuantityText(str):
    """Text such as "1 mm/s", with its `magnitude` in the unit of its `bounds`."""

    magnitude: float
    bounds: ScreenRange

    @classmethod
    def from_text(cls, text: str, bounds: ScreenRange) -> QuantityText:
        quantity = cls(text)
        quantity.magnitude, quantity.bounds = parse_retinal_quantity(str(text), bounds.unit), bounds
        return quantity


def to_list(values: Any) -> list[Any]:
    return values if isinstance(values, list) else [values]


WIDTH_RANGE = ScreenRange(0.01, 1e5, LENGTH)
FRAME_COUNT_RANGE = ScreenRange(1, MAX_FRAMES, TIME, is_integer=True)

Length = Annotated[Value, WIDTH_RANGE]
InnerDiameter = Annotated[Value, ScreenRange(0, 1e5, LENGTH)]
Duration = Annotated[int | str, FRAME_COUNT_RANGE]
Delay = Annotated[int | str, ScreenRange(0, MAX_FRAMES, TIME, is_integer=True)]

# Each of these takes one value or a list. A stimulus has every combination of the listed values.
Angles = Annotated[Values, OneOrMore(Range(-720, 720, "deg"))]
Speeds = Annotated[Values, OneOrMore(ScreenRange(0, 1e4, SPEED))]
Frequencies = Annotated[Values, OneOrMore(ScreenRange(0, 0.5, FREQUENCY))]
Widths = Annotated[Values, OneOrMore(WIDTH_RANGE)]
Wavelengths = Annotated[Values, OneOrMore(ScreenRange(2, 1e5, LENGTH))]
Durations = Annotated[Values, OneOrMore(FRAME_COUNT_RANGE)]
Contrasts = Annotated[float | Sequence[float], OneOrMore(Range(-1, 1))]
#: On a dim background, Weber's contrast may exceed 1.
WeberContrasts = Annotated[float | Sequence[float], OneOrMore(Range(-1, 1e4))]
Background = Annotated[float, Range(0, 255)]
