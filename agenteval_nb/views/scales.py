"""The values of a measure in words and as bars: a pass rate, a score from 0 to 1, or a number with a unit."""

import math
from collections.abc import Iterable

from ..analysis.intervals import Estimate
from ..analysis.measure import Measure
from .document import Range
from .words import decimal, dollars, duration, excerpt, percent, percent_range, points

_UNITS = {"USD": dollars, "ms": duration}


def number(value: float, digits: int = 3) -> str:
    """Return a number with some significant digits, and never with an exponent unless it is extreme."""
    if not 1e-9 < abs(value) < 1e15:
        return "–" if value != value else f"{value + 0.0:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


class Wording:
    """How to write a measure's values.

    Args:
        measure: What is measured.
        is_rate: Whether changes are in points. By default, whether the measure is a yes or a no.
    """

    def __init__(self, measure: Measure, is_rate: bool | None = None) -> None:
        self.is_passing, self.scale, self.sign = measure.name is None, measure.scale, measure.sign
        self.is_rate = measure.is_rate if is_rate is None else is_rate
        self.name = "pass rate" if measure.name is None else excerpt(measure.name, 60)
        self._usual = self.scale.range == (0, 1) and not self.scale.unit

    @property
    def about(self) -> str:
        """What a reader would not assume of the scale, such as `1 to 10, lower is better`. May be empty."""
        low, high = self.scale.range
        ends = "" if self._usual or low is None or high is None else f"{low:g} to {high:g}"
        return ", ".join(filter(None, [ends, "lower is better" * (self.scale.better == "lower")]))

    def _with_unit(self, value: float, digits: int = 3) -> str:
        unit = self.scale.unit
        if value != value:
            return "–"
        if unit in _UNITS and digits <= 3:
            return "-" * bool(value < 0) + _UNITS[unit](abs(value))
        return number(value, digits) + (f" {excerpt(unit, 20)}" if unit else "")

    def value(self, value: float) -> str:
        """Return `78%`, `0.72` or `1.2 s`."""
        return (
            percent(value) if self.is_passing else decimal(value) if self._usual else self._with_unit(value)
        )

    def span(self, low: float, high: float) -> str:
        """Return an interval, with enough digits to tell its ends apart."""
        if self.is_passing:
            return percent_range(low, high)
        if low != low or high != high:
            return "–"
        if self._usual:
            digits = 2 if high - low >= 0.02 else 3
            return f"{low:.{digits}f}-{high:.{digits}f}"
        ends = ([self._with_unit(end, digits) for end in (low, high)] for digits in (3, 4, 5))
        return " to ".join(next((pair for pair in ends if pair[0] != pair[1]), [self._with_unit(low)] * 2))

    def change(self, delta: float) -> str:
        """Return a signed change: `+8` for a rate, in points, and otherwise `+0.040` or `-120 ms`."""
        if self.is_rate:
            return points(delta)
        return "0" if delta == 0 else "+" * bool(delta > 0) + self._with_unit(delta, 2)

    def amount(self, delta: float) -> str:
        """Return the same, with `points` after that of a rate."""
        return self.change(delta) + " points" * self.is_rate

    def change_span(self, low: float, high: float) -> str:
        """Return the interval of a change."""
        return "no interval" if low != low or high != high else f"{self.change(low)} to {self.change(high)}"

    def extent(self, shown: Iterable[Estimate]) -> tuple[float, float]:
        """Return the ends of an axis: those of the scale, or where it is open, 0 and what is shown."""
        values = [0.0, *(value for one in shown for value in one[:3] if value == value)]
        low, high = self.scale.range
        return min(values) if low is None else low, max(values) if high is None else high

    def bar(self, one: Estimate | None, among: Iterable[Estimate] = ()) -> Range:
        """Return a table's cell that draws an estimate, on an axis that fits some others too."""
        if one is None or not one.cases:
            return Range(0, 0, 0)
        start, end = self.extent([one, *among])
        ends = (start if one.low != one.low else one.low, end if one.high != one.high else one.high)
        value, low, high = ((value - start) / (end - start or 1) for value in (one.mean, *ends))
        return Range(value, low, high)
