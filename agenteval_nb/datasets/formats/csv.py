"""CSV and TSV files, whichever separator they use."""

import contextlib
import csv
import io
import itertools
import re
import threading
from collections.abc import Iterator
from typing import Any

from ..._util.errors import InputError
from ..headers import KnownHeaders
from .files import MAX_BYTES, PathLike, check_size, read_text
from .grids import HEADER_SEARCH_ROWS, Grid, filled, find_header, table_of_grid
from .table import Table

_SEPARATORS = ",;\t|"
_PREVIEW = 200_000
_limit_lock = threading.Lock()


class _BadQuotes(InputError):
    """Quotes in a file do not pair up."""


@contextlib.contextmanager
def _long_cells() -> Iterator[None]:
    """Lift the csv module's limit on a cell's length, which is one for the whole process, and put it back."""
    with _limit_lock:
        usual = csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
        try:
            yield
        finally:
            csv.field_size_limit(usual)


@_long_cells()
def read_delimited(path: PathLike, usual: str, known: KnownHeaders) -> Table:
    """Read a file whose cells are most likely separated by `usual`."""
    name, text = str(path), read_text(path)
    if "\0" in text[:4]:
        raise InputError(f"{name}, line 1: this is not UTF-8 text. Save the file as UTF-8.")
    separators = usual + _SEPARATORS.replace(usual, "")
    if stated := re.match(r'"?sep=([^\w\n"])"?[,;\t]*(?=\n)', text, re.IGNORECASE):  # Excel's hint
        separators, text = stated[1], text[stated.end() :]
    separator, spaced = _dialect(text[:_PREVIEW], separators, known)
    try:
        rows, numbers = _rows(name, text, delimiter=separator, skipinitialspace=spaced, strict=True)
    except _BadQuotes:
        if separator != "\t":
            raise
        # Tab-separated files are often written with no quoting at all. Then every line is whole.
        rows, numbers = _rows(name, text, delimiter=separator, quoting=csv.QUOTE_NONE)
        if len(set(map(len, rows[find_header(rows, known)[0] :]))) > 1:
            raise
    return table_of_grid(Table(name, "grid", unit="line", separator=separator), rows, numbers, known)


def _dialect(preview: str, separators: str, known: KnownHeaders) -> tuple[str, bool]:
    """Return the separator that gives the likeliest header, and whether a space follows it there."""
    best, choice = (-1, -1), (separators[0], False)
    for separator in separators:
        rows = _top(preview, separator, True)
        if rows:
            place, count = find_header(rows, known)
            merit = (count, filled(rows[place]))
            if merit > best and (count or best[1] < 2 or place == 0):
                as_typed = _top(preview, separator, False)[place : place + 1]
                spaced = any(cell.startswith(" ") for row in as_typed for cell in row[1:])
                best, choice = merit, (separator, spaced)
    rows = _top(preview, " ", True) if best[0] <= 0 and best[1] < 2 else []
    if len(set(map(len, rows))) == 1 and len(rows[0]) > 2 and known.count(rows[0]):
        return " ", True  # a table of words and numbers
    return choice


def _top(preview: str, separator: str, spaced: bool) -> Grid:
    rows = filter(filled, csv.reader(io.StringIO(preview), delimiter=separator, skipinitialspace=spaced))
    return list(itertools.islice(rows, HEADER_SEARCH_ROWS))


def _rows(name: str, text: str, **dialect: Any) -> tuple[Grid, list[int]]:
    """Return the rows that are not blank, and the line on which each starts."""
    reader = csv.reader(io.StringIO(text), **dialect)
    rows: Grid = []
    numbers, line = [], 1
    try:
        for row in reader:
            if row and (row[0].strip() or filled(row)):
                rows.append(row)
                numbers.append(line)
                if not len(rows) % 100_000:
                    check_size(name, len(rows) - 1)
            line = reader.line_num + 1
    except csv.Error as error:
        raise _BadQuotes(
            f"{name}, line {line}: a quoted cell does not end properly ({error}). "
            'Close it with a quote, and write each quote inside it twice ("").'
        ) from error
    return rows, numbers
