"""Rows from any source, held as columns, each row knowing where it came from."""

import contextlib
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

from ..._util.errors import InputError
from ..._util.values import quote, without_nan
from .files import check_size


@dataclass(slots=True)
class Table:
    """Columns of equal length, with None for a missing value.

    Attributes:
        name: The file's path, or `inline`.
        origin: `rows` for dicts, whose keys may differ; `yaml` for the same with scalars still
            untyped; `grid` for the text cells of a spreadsheet; `frame` for typed columns.
        unit: What the source calls a row.
        numbers: Each row's number in the source, unless it is the position from 1.
        separator: What stood between the cells of a text file.
        rows: The mappings that the columns were made from, if there were any.
        extras: Columns that are known to hold no field, whatever they are called.
        placeholders: What masking may have put in place of its text, if it comes from a saved run.
    """

    name: str = "inline"
    origin: Literal["rows", "yaml", "grid", "frame"] = "rows"
    columns: dict[str, list[Any]] = field(default_factory=dict)
    length: int = 0
    unit: str = "row"
    numbers: Sequence[int] | None = None
    separator: str = ""
    rows: Sequence[Mapping[Any, Any]] = ()
    extras: frozenset[str] = frozenset()
    placeholders: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        """What messages call the source."""
        return "The data" if self.name == "inline" else self.name

    def where(self, row: int) -> str:
        """Return a row's place, such as `line 7`."""
        return f"{self.unit} {row + 1 if self.numbers is None else self.numbers[row]}"

    def error(self, cause: str, row: int | None = None, column: str | None = None) -> InputError:
        """Return an error that names the source, and the row and column if they are given."""
        place = [self.label]
        if row is not None:
            place.append(self.where(row))
        if column is not None:
            place.append(f"column {quote(column)}")
        return InputError(f"{', '.join(place)}: {cause}")


def table_of_columns(table: Table, columns: Iterable[tuple[Any, list[Any]]]) -> Table:
    """Fill an empty table from (header, values) pairs, refusing a header that appears twice."""
    for key, values in columns:
        header = str(key)
        if header in table.columns:
            raise table.error(f"there are two columns named {quote(header)}. Rename one.")
        table.columns[header] = values if table.origin == "grid" else without_nan(values)
    return table


def table_of_rows(table: Table, rows: Sequence[Any]) -> Table:
    """Fill an empty table from mappings. A key that only some rows have is missing in the others."""
    kinds = set(map(type, rows))
    if not all(issubclass(kind, Mapping) for kind in kinds):
        row = next(row for row, value in enumerate(rows) if not isinstance(value, Mapping))
        found = quote(rows[row], 60)
        raise table.error(f'expected named fields, such as {{"input": ...}}, but found {found}.', row)
    return table_of_dicts(table, rows if kinds == {dict} else [dict(row) for row in rows])


def table_of_dicts(table: Table, rows: Sequence[dict[Any, Any]]) -> Table:
    """Like `table_of_rows`, for rows that are known to be plain dicts."""
    table.rows, table.length = rows, len(rows)
    check_size(table.label, len(rows), len(rows[0]) if rows else 0)
    if rows and sum(map(len, rows)) == len(rows) * len(rows[0]):
        with contextlib.suppress(KeyError):  # without one, every row has just the first row's keys
            columns = [(key, list(map(operator.itemgetter(key), rows))) for key in rows[0]]
            return table_of_columns(table, columns)
    keys = dict.fromkeys(chain.from_iterable(rows))
    check_size(table.label, len(rows), len(keys))
    return table_of_columns(table, ((key, [row.get(key) for row in rows]) for key in keys))
