"""Excel workbooks, with each cell read as the text that it stands for."""

import contextlib
import datetime
import re
import warnings
import zipfile
from bisect import bisect_right
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

lazy import openpyxl
lazy from openpyxl import load_workbook
lazy from openpyxl.utils import range_boundaries

from ..._util.errors import InputError, error_line
from ..._util.values import quote
from ..headers import KnownHeaders
from .files import PathLike, check_size, existing_file
from .grids import Grid, filled, find_header, table_of_grid
from .table import Table

MAX_WORKBOOK_BYTES = 500_000_000
_MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')


class _Sheet(NamedTuple):
    title: str
    rows: Grid
    numbers: list[int]
    faults: list[str]


def read_workbook(path: PathLike, known: KnownHeaders) -> Table:
    """Read the one visible sheet that holds the rows."""
    name, file = str(path), existing_file(path)
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not used
            sheets = [sheet for sheet in _sheets(name, file) if sheet.rows]
    except InputError:
        raise
    except Exception as error:  # a damaged workbook fails in the zip, the XML or openpyxl, each its own way
        raise InputError(
            f"{name}: this cannot be read as an .xlsx workbook ({error_line(error)})."
        ) from error
    sheets = [sheet for sheet in sheets if find_header(sheet.rows, known)[1]] or sheets[:1]
    if len(sheets) > 1:
        raise InputError(
            f"{name}: the sheets {quote(sheets[0].title)} and {quote(sheets[1].title)} both hold cases. "
            f"Pass one, as in pandas.read_excel(path, {sheets[0].title!r}, dtype=str, na_filter=False)."
        )
    table = Table(name, "grid")
    if not sheets:
        return table
    if sheets[0].faults:
        raise InputError(f"{name}, {sheets[0].faults[0]}")
    return table_of_grid(table, sheets[0].rows, sheets[0].numbers, known)


def sheet_names(file: Path) -> list[str]:
    """Return the names of a workbook's sheets. A file that is no workbook has none."""
    with (
        contextlib.suppress(Exception),
        warnings.catch_warnings(action="ignore"),
        contextlib.closing(openpyxl.load_workbook(file, read_only=True)) as book,
    ):
        return list(book.sheetnames)
    return []


def _sheets(name: str, file: Path) -> Iterator[_Sheet]:
    with contextlib.ExitStack() as stack:
        archive = stack.enter_context(zipfile.ZipFile(file))
        if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
            raise InputError(
                f"{name}: it unpacks to more than {MAX_WORKBOOK_BYTES:,} bytes, which is the limit."
            )
        book = load_workbook(stack.enter_context(file.open("rb")), read_only=True, data_only=True)
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                # Read-only sheets tell neither merged ranges nor formulas that have no saved value.
                part = getattr(sheet, "_worksheet_path", None)
                if part is None:
                    raise InputError(
                        f"{name}: this version of openpyxl cannot be used. Save the sheet as CSV."
                    )
                xml = archive.read(part)
                yield _read_sheet(name, sheet, xml)


def _read_sheet(name: str, sheet: Any, xml: bytes) -> _Sheet:
    sheet.reset_dimensions()  # the stated ones are often wrong
    rows: dict[int, list[str]] = {}
    faults = [
        f"cell {cell.decode()}: the formula has no saved value. Open the workbook in Excel and save it."
        for cell in _uncomputed(xml)
    ]
    width = 0
    for number, cells in enumerate(sheet.iter_rows(), 1):
        width = max(width, len(cells))
        check_size(name, number, min(width, 200))
        row = [_text(cell) for cell in cells]
        while row and not row[-1]:
            row.pop()
        if filled(row):
            check_size(name, len(rows), len(row))
            rows[number] = row
            faults += [
                f"cell {c.coordinate}: it holds the error {c.value}." for c in cells if c.data_type == "e"
            ]
    _spread_merged(rows, xml)
    return _Sheet(sheet.title, list(rows.values()), list(rows), faults)


def _uncomputed(xml: bytes) -> list[bytes]:
    """Return the cells with a formula but no result, as libraries that do not calculate leave them."""
    formula = rb"<f(?:\s[^<>]*)?(?:/>|>[^<]*</f>)(?:<v\s*/>|<v></v>)?</c>"
    return re.findall(rb'<c r="([A-Z]+\d+)"(?![^<>]*t="str")[^<>]*>' + formula, xml) if b"<f" in xml else []


def _spread_merged(rows: dict[int, list[str]], xml: bytes) -> None:
    """Give a cell that is merged down over several rows to each of them."""
    numbers = list(rows)
    for reference in set(_MERGED.findall(xml)):
        column, top, _, bottom = range_boundaries(reference.decode())
        for value in rows.get(top, [])[column - 1 : column]:
            for number in numbers[bisect_right(numbers, top) : bisect_right(numbers, bottom)]:
                row = rows[number]
                row += [""] * (column - len(row))
                row[column - 1] = value


def _text(cell: Any) -> str:
    value = cell.value
    if value is None or isinstance(value, str):
        return (value or "").replace("_x000D_\n", "\n").replace("\r\n", "\n")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, cell.number_format or "")
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, datetime.time) and not value.second and "s" not in cell.number_format.lower():
        return value.isoformat("minutes")
    return str(value)


def _number(value: float, shown_as: str) -> str:
    """Write a number in full, with the per cent sign and the zeros that its format shows."""
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")  # Excel keeps 15 digits
    percent = "%" in re.sub(r'"[^"]*"|\\.', "", shown_as)
    text = f"{number.scaleb(2) if percent else number:f}"
    if zeros := re.fullmatch(r"(0+)(?:\.(0+))?%?", shown_as):
        whole, _, fraction = text.partition(".")
        fraction = fraction.ljust(len(zeros[2] or ""), "0")
        text = whole.zfill(len(zeros[1])) + ("." + fraction if fraction else "")
    return text + "%" * percent
