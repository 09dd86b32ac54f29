"""Writing cases to a file from which they read back the same."""

import contextlib
import csv
import io
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

lazy import openpyxl
lazy import pyarrow.parquet
lazy import yaml
lazy from openpyxl.utils.exceptions import IllegalCharacterError

from .._util.errors import InputError, error_line
from .._util.files import write_file
from .._util.values import jsonable, quote, to_text
from ..model.caseset import CaseSet
from .case_reader import read_cases
from .cells import DICT_FIELDS
from .formats.documents import is_yaml, read_untyped
from .formats.files import PathLike
from .formats.yaml_types import as_written
lazy from .formats.excel import sheet_names

Row = dict[str, Any]

_GRIDS = (".csv", ".tsv", ".xlsx")


def write_cases(cases: CaseSet, path: PathLike) -> Path:
    """Write cases in the format that the path's suffix names, or raise `InputError` and write nothing."""
    file = Path(path).expanduser()
    suffix = file.suffix.lower()
    if suffix not in _WRITERS:
        raise InputError(f"{path}: cases are saved as one of {', '.join(_WRITERS)}.")
    if not len(cases):
        raise InputError(f"{path}: there are no cases to save.")
    rows = _rows(cases)
    flat = [{**row, **row.get("metadata", {}), "metadata": None} for row in rows]
    flat = [{name: value for name, value in row.items() if value is not None} for row in flat]
    is_suite = suffix in (".json", ".yaml", ".yml") and "cases" in _around(file)[0]
    for layout in [rows] if is_suite or flat == rows else [flat, rows]:  # metadata as columns first
        content = _WRITERS[suffix](layout, file)
        if (problem := _difference(cases, content, suffix)) is None:
            return write_file(file, content)
    remedy = "" if suffix in (".jsonl", ".ndjson", ".json") else " Save the cases as .jsonl."
    raise InputError(f"{path} was not written, because {problem}{remedy}")


def _rows(cases: CaseSet) -> list[Row]:
    """Ids that are only positions are left out. Written down, they would pair unrelated cases."""
    ids = cases.ids
    with_ids = cases.has_ids or set(map(type, ids)) != {int} or ids != sorted(ids)
    rows = []
    for row, id in enumerate(ids):
        fields = {"id": id, **cases.fields(row)} if with_ids else cases.fields(row)
        if "category" in fields and fields.get("tags") == [fields["category"]]:
            del fields["tags"]
        rows.append({"expected" if k == "expected_output" else k: jsonable(v) for k, v in fields.items()})
    return rows


def _difference(cases: CaseSet, content: bytes, suffix: str) -> str | None:
    """Return how the cases would read back differently from a file of this content, if they would."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, f"cases{suffix}")
        copy.write_bytes(content)
        try:
            read = read_cases(copy)
        except InputError as error:
            return f"it could not be read back: {str(error).replace(str(copy), 'the file')}"
    if len(read) != len(cases):
        return f"it would read back as {len(read):,} cases, not {len(cases):,}."
    for row, id in enumerate(cases.ids):
        given, found = jsonable(cases.fields(row)), jsonable(read.fields(row))
        for name in {**given, **found}:
            if not _reads_as(name, given.get(name), found.get(name), suffix in _GRIDS):
                return f"the {name} of case {id!r} would read back as {quote(found.get(name), 60)}."
    return None


def _reads_as(name: str, given: Any, found: Any, as_text: bool) -> bool:
    """In a spreadsheet, a number that is a reference or metadata may come back as its text."""
    if given == found:
        return True
    if name == "metadata" and given and found and given.keys() == found.keys():
        return all(_reads_as("expected_output", given[key], found[key], as_text) for key in given)
    return as_text and name == "expected_output" and type(given) in (int, float) and to_text(given) == found


def _around(file: Path) -> tuple[Row, str | None]:
    """Return the object in which a file holds its rows, such as a suite, and their key in it."""
    with contextlib.suppress(InputError):
        document = read_untyped(file)
        if isinstance(document, dict):
            keys = [k for k, v in document.items() if isinstance(v, list) and v and isinstance(v[0], dict)]
            if len(keys) == 1:
                return {k: as_written(v) if is_yaml(file) else v for k, v in document.items()}, keys[0]
    return {}, None


def _document(rows: list[Row], file: Path) -> object:
    around, key = _around(file)
    return rows if key is None else {**around, key: rows}


def _json_lines(rows: list[Row], file: Path) -> bytes:
    return "".join(f"{to_text(row)}\n" for row in rows).encode()


def _json(rows: list[Row], file: Path) -> bytes:
    return f"{json.dumps(jsonable(_document(rows, file)), ensure_ascii=False, indent=2)}\n".encode()


def _yaml(rows: list[Row], file: Path) -> bytes:
    return yaml.safe_dump(jsonable(_document(rows, file)), allow_unicode=True, sort_keys=False).encode()


def _headers(rows: list[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _grid(rows: list[Row]) -> list[list[str]]:
    headers = _headers(rows)
    return [headers, *([to_text(row.get(name, "")) for name in headers] for row in rows)]


def _delimited(rows: list[Row], file: Path) -> bytes:
    text = io.StringIO()
    separator = "\t" if file.suffix.lower() == ".tsv" else ","
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(_grid(rows))
    content = text.getvalue()
    return content.encode("utf-8" if content.isascii() else "utf-8-sig")  # Excel needs the mark


def _workbook(rows: list[Row], file: Path) -> bytes:
    if file.is_file() and len(sheet_names(file)) > 1:
        raise InputError(f"{file} has several sheets, which saving would lose. Save the cases to a new file.")
    book, content = openpyxl.Workbook(), io.BytesIO()
    try:
        for number, cells in enumerate(_grid(rows), 1):
            for column, text in enumerate(cells, 1):
                if text:
                    book.worksheets[0].cell(number, column, text).data_type = "s"  # never a formula
    except IllegalCharacterError as error:
        raise InputError(
            f"{file}: Excel cannot hold a control character. Save the cases as .jsonl."
        ) from error
    book.save(content)
    return content.getvalue()


def _parquet(rows: list[Row], file: Path) -> bytes:
    content = io.BytesIO()
    try:
        columns = {name: [row.get(name) for row in rows] for name in _headers(rows)}
        for name in columns.keys() & {*DICT_FIELDS, "evaluators", "relevant_docs"}:  # their keys vary by row
            columns[name] = [None if value is None else to_text(value) for value in columns[name]]
        pyarrow.parquet.write_table(pyarrow.table(columns), content)
    except (pyarrow.ArrowException, OverflowError) as error:
        cause = f"a Parquet column holds one type of value ({error_line(error)})"
        raise InputError(f"{file}: {cause}. Save the cases as .jsonl.") from error
    return content.getvalue()


_WRITERS: dict[str, Callable[[list[Row], Path], bytes]] = {
    ".jsonl": _json_lines,
    ".ndjson": _json_lines,
    ".json": _json,
    ".yaml": _yaml,
    ".yml": _yaml,
    ".csv": _delimited,
    ".tsv": _delimited,
    ".xlsx": _workbook,
    ".parquet": _parquet,
}
