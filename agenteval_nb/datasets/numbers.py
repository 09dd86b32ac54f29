"""Numbers as people and spreadsheets write them: `0,5`, `1,200.5`, `$0.02`, `85%`."""

import re
from typing import Any

from .._util.values import quote
from .columns import Column
from .formats.table import Table

UNKNOWN = frozenset({"", "na", "n/a", "nan", "null", "none", "-"})

_SPACES = re.compile(r"(?<=\d)[ \u00a0\u202f'’](?=\d{3}(?!\d))")
_EXPONENT = r"(?:[eE][-+]?\d{1,3})?"
_WITH_POINT = re.compile(
    rf"[-+]?(?:(?:[1-9]\d{{0,2}}(?:,\d{{3}})+|\d+)(?:\.\d*)?|\.\d+){_EXPONENT}", re.ASCII
)
_WITH_COMMA = re.compile(rf"[-+]?(?:[1-9]\d{{0,2}}(?:\.\d{{3}})+|\d+)(?:,\d+)?{_EXPONENT}", re.ASCII)


def _readings(text: str, unit: str) -> tuple[float | None, float | None]:
    """Return what the text means with a decimal point, and with a decimal comma."""
    text = text.strip()
    scale = 100 if unit == "%" and text.endswith("%") else 1
    text = _SPACES.sub("", text.removeprefix(unit).removesuffix(unit).strip())
    return (
        float(text.replace(",", "")) / scale if _WITH_POINT.fullmatch(text) else None,
        float(text.replace(".", "").replace(",", ".")) / scale if _WITH_COMMA.fullmatch(text) else None,
    )


def read_numbers(table: Table, column: Column, unit: str = "", whole: bool = False) -> list[Any]:
    """Return a column with its numeric texts as floats, and everything else as it was.

    Whether `1,234` has a decimal comma is settled by the column's other cells, or else refused. Among
    `whole` numbers it has none.
    """
    if str not in set(map(type, column.values)):
        return column.values
    texts = dict.fromkeys(value for value in column.values if type(value) is str)
    readings = {text: _readings(text, unit) for text in texts}
    points = any(point is not None and comma is None for point, comma in readings.values())
    commas = any(comma is not None and point is None for point, comma in readings.values())
    numbers: dict[str, float | None] = {}
    for text, (point, comma) in readings.items():
        if point is None or comma is None or point == comma:
            numbers[text] = comma if point is None else point
        elif whole:
            numbers[text] = max(point, comma)
        elif points != commas:
            numbers[text] = point if points else comma
        elif not commas and "," not in text and table.separator != ";":
            numbers[text] = point
        else:
            cause = f"{quote(text)} could be {point:g} or {comma:g}. Write 1234 or 1.2340, say, to be clear."
            raise table.error(cause, column.values.index(text), column.header)
    known = {text: number for text, number in numbers.items() if number is not None}
    return [known.get(value, value) if type(value) is str else value for value in column.values]


def read_optional_numbers(table: Table, column: Column, unit: str = "", whole: bool = False) -> list[Any]:
    """Like `read_numbers`, with None for a text such as `n/a`."""
    values = read_numbers(table, column, unit, whole)
    return [None if type(value) is str and value.strip().lower() in UNKNOWN else value for value in values]
