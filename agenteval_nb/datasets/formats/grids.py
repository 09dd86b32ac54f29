"""Finding the table in a grid of text cells, as a CSV file or a worksheet gives it."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

from ..._util.errors import InputError
from ..._util.values import quote
from ..headers import KnownHeaders
from .files import check_size
from .table import Table, table_of_columns

HEADER_SEARCH_ROWS = 30

Grid = list[list[str]]


def filled(row: Sequence[str]) -> int:
    """Return how many of a row's cells are not blank."""
    return sum(1 for cell in row if cell.strip())


def find_header(rows: Grid, known: KnownHeaders) -> tuple[int, int]:
    """Return the header's place among the first rows, none blank, and how many names in it are known."""
    top = rows[:HEADER_SEARCH_ROWS]
    counts = [known.count(row) for row in top]
    widths = [filled(row) for row in top]
    for place, count in enumerate(counts):
        # A title can be a known name too, as "Prompt" is.
        if count and not (widths[place] == 1 and any(later > 1 for later in counts[place + 1 :])):
            return place, count
    return next((place for place, width in enumerate(widths) if width > 1), 0), 0


def table_of_grid(table: Table, rows: Grid, numbers: list[int], known: KnownHeaders) -> Table:
    """Fill an empty table from the rows that are not blank, and their numbers in the file."""
    if not rows:
        return table
    table.numbers = numbers
    place, count = find_header(rows, known)
    _check_header(table, rows, place, count, known)
    header, body, numbers = rows[place], rows[place + 1 :], numbers[place + 1 :]
    if filled(header) > 1 and header in body:  # files joined end to end
        kept = [row for row, cells in enumerate(body) if cells != header]
        body, numbers = [body[row] for row in kept], [numbers[row] for row in kept]
    table.numbers, table.length = numbers, len(body)
    check_size(table.name, len(body), len(header))
    if set(map(len, body)) - {len(header)}:
        body = [_fitted(table, row, cells, header) for row, cells in enumerate(body)]
    cells = list(chain.from_iterable(body))
    columns: list[tuple[str, list[Any]]] = []
    for index, name in enumerate(header):
        values = [cell if cell and not cell.isspace() else None for cell in cells[index :: len(header)]]
        if name.strip():
            columns.append((name.strip(), values))
        elif any(values):
            if not filled(header[index:]):
                row = next(row for row, value in enumerate(values) if value)
                raise _surplus(table, row, values[row] or "")
            columns.append((f"column {index + 1}", values))
    return table_of_columns(table, columns)


def _check_header(table: Table, rows: Grid, place: int, count: int, known: KnownHeaders) -> None:
    """Refuse a header if another row could as well be it, since rows would be lost or invented."""
    assert table.numbers is not None
    width = filled(rows[place])
    rivals = [
        row for row in range(place + 1, min(len(rows), place + 5)) if known.count(rows[row]) > max(count, 1)
    ]
    adjoins = place > 0 and table.numbers[place - 1] + 1 == table.numbers[place]
    if adjoins and count == 1 and filled(rows[place - 1]) >= width:
        rivals.append(place - 1)
    if rivals:
        cause = (
            f"either this or {table.where(rivals[0])} could be the header. Put the header first in the file."
        )
        raise table.error(cause, place)


def _fitted(table: Table, row: int, cells: list[str], header: list[str]) -> list[str]:
    width = len(header)
    if filled(cells[width:]):
        raise _surplus(table, row, next(cell for cell in cells[width:] if cell.strip()))
    if table.separator and filled(header[len(cells) :]):
        has = f"{quote(cells[0], 60)} is one cell" if len(cells) == 1 else f"the line has {len(cells)} cells"
        raise table.error(
            f"{has}, but the header has {width}, separated by {table.separator!r}. "
            "Complete the line, with a separator for each blank cell, or delete it if it is a note.",
            row,
        )
    return cells[:width] + [""] * (width - len(cells))


def _surplus(table: Table, row: int, cell: str) -> InputError:
    advice = (
        f"Put quotes around a cell that holds {table.separator!r}." if table.separator else "Name the column."
    )
    return table.error(f"the cell {quote(cell, 60)} has no header above it. {advice}", row)
