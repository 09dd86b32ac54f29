"""Opening whatever was given as data: a file, a frame, an iterable or a function that gives one."""

import inspect
import os
import re
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from .._util.async_calls import wait_for
from .._util.errors import InputError, suggestion
from .._util.values import quote, to_text
from ..model.case import Case
from ..model.caseset import CaseSet, placeholders_of
from ..model.message_reader import array_as_list
from ..model.suite import TestSuite
from ..model.trial import Trial
from .formats.arrow import is_frame, read_frame, read_parquet
from .formats.csv import read_delimited
from .formats.documents import read_document, read_untyped
from .formats.files import MAX_ROWS, PathLike, check_size, existing_file, read_text
from .formats.json import is_json_lines, parse_json, parse_json_lines
from .formats.table import Table, table_of_columns, table_of_dicts, table_of_rows
from .formats.yaml_types import typed_for
from .headers import KnownHeaders
lazy from .formats.excel import read_workbook

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".yaml", ".yml", ".xlsx", ".parquet")


def open_source(source: Any, known: KnownHeaders) -> Table | CaseSet:
    """Return a source's rows as a table, or as cases if that is what they already are."""
    if callable(source) and not isinstance(source, Iterable) and not is_frame(source):
        source = source()
        if inspect.isawaitable(source):
            source = wait_for(source)
    if isinstance(source, CaseSet):
        return source
    if isinstance(source, TestSuite):
        return CaseSet.from_cases(source.cases, source.name)
    if isinstance(source, str) and (rows := builtin_rows(source)) is not None:
        return table_of_rows(Table(source), rows)
    if isinstance(source, str | os.PathLike):
        return _open_file(source, known)
    if isinstance(source, Mapping):
        return _open_document(Table(), source, known)
    if is_frame(source):
        return read_frame(source)
    if isinstance(source, Case | Trial):
        return _open_rows([source])
    indexed = hasattr(source, "__getitem__") and hasattr(source, "__len__")
    if isinstance(source, bytes) or hasattr(source, "read") or not (isinstance(source, Iterable) or indexed):
        raise InputError(
            f"Cannot read cases from {type(source).__name__}. Give a list of dicts or Cases, a DataFrame, "
            "a file's path or a built-in name."
        )
    return _open_rows(source if type(source) is list else list(islice(source, MAX_ROWS + 1)))


def _open_rows(rows: list[Any]) -> Table | CaseSet:
    table = Table()
    check_size(table.label, len(rows))
    kinds = set(map(type, rows))
    if kinds <= {dict}:
        return table_of_dicts(table, rows)
    if all(issubclass(kind, Trial) for kind in kinds):
        return _cases_of_trials(rows)
    if all(issubclass(kind, Case) for kind in kinds):
        return CaseSet.from_cases(rows)
    cases = [row.case if isinstance(row, Trial) else row for row in rows if isinstance(row, Case | Trial)]
    table.placeholders = placeholders_of(cases)
    return table_of_rows(table, [_as_mapping(row) for row in rows])


def _as_mapping(row: Any) -> Any:
    if isinstance(row, Trial):
        row = row.case
    if isinstance(row, Case):
        fields = {field: getattr(row, field) for field in Case.model_fields}
        given = row.model_fields_set
        return {k: v for k, v in fields.items() if v is not None and (k in given or (v and k != "category"))}
    if isinstance(row, tuple) and hasattr(row, "_asdict"):
        return row._asdict()
    if hasattr(type(row), "__dataclass_fields__"):
        return {field: getattr(row, field) for field in row.__dataclass_fields__}
    return dict(row) if hasattr(type(row), "model_fields") or hasattr(row, "keys") else row


def _cases_of_trials(trials: list[Trial]) -> CaseSet:
    """Return each trial's case once, even if the trials come from several runs."""
    firsts: dict[tuple[str, str], Trial] = {}
    for trial in trials:
        firsts.setdefault((str(trial.case_id), to_text(trial.cases.inputs[trial.row])), trial)
    cases = [trial.case for trial in firsts.values()]
    has_ids = all(trial.cases.has_ids for trial in firsts.values())
    if not has_ids and len({id for id, _ in firsts}) < len(firsts):  # positions in different runs
        for case in cases:
            case.id = None
    found = CaseSet.from_cases(cases)
    found.has_ids = has_ids
    return found


def _open_file(path: PathLike, known: KnownHeaders) -> Table | CaseSet:
    name, suffix = str(path), Path(path).suffix.lower()
    if not suffix and not os.path.exists(path):
        raise InputError(
            f"{quote(name)} is neither a file nor a built-in dataset ({', '.join(BUILTIN_NAMES)})."
            f"{suggestion(name, BUILTIN_NAMES)}"
        )
    existing_file(path)
    if suffix not in _SUFFIXES:
        raise InputError(f"{name}: cannot read this kind of file. Save it as one of {', '.join(_SUFFIXES)}.")
    if suffix in (".csv", ".tsv"):
        return read_delimited(path, "," if suffix == ".csv" else "\t", known)
    if suffix == ".xlsx":
        return read_workbook(path, known)
    if suffix == ".parquet":
        return read_parquet(path)
    if suffix in (".yaml", ".yml"):
        return _open_document(Table(name, "yaml"), read_untyped(path), known)
    text = read_text(path)
    opens_document = text[:1000].lstrip().startswith(("[", "{\n"))
    if (opens_document or (suffix == ".json" and not is_json_lines(text))) and text.strip():
        return _open_document(Table(name), parse_json(text, name), known)
    rows, lines = parse_json_lines(text, name)
    return table_of_rows(Table(name, unit="line", numbers=lines), rows)


def _open_document(table: Table, document: object, known: KnownHeaders) -> Table | CaseSet:
    """Read a list of rows, a suite, an object that holds the rows, a dict of columns or a lone row."""
    if isinstance(document, Mapping):
        if _is_suite(document):
            data = typed_for(document, TestSuite) if table.origin == "yaml" else document
            return CaseSet.from_cases(TestSuite.checked(dict(data), table.label).cases, table.name)
        held = _held_rows(table, document, known)
        if held is None and (columns := _as_columns(table, document)) is not None:
            table.length = len(next(iter(columns.values())))
            return table_of_columns(table, columns.items())
        document = [document] if held is None else held
    if not isinstance(document, list | None):
        raise table.error(f"expected a list of rows, but found {quote(document, 60)}.")
    return table_of_rows(table, document or ())


def _is_suite(document: Mapping[str, Any]) -> bool:
    cases = document.get("cases")
    if "name" not in document or not isinstance(cases, list) or document.keys() - TestSuite.model_fields:
        return False
    fields = {*Case.model_fields, "expected"}
    return all(isinstance(case, dict) and case.keys() <= fields for case in cases)


def _held_rows(table: Table, document: Mapping[str, Any], known: KnownHeaders) -> list[Any] | None:
    """Return the one list of rows among an object's members, if it has one."""
    lists = {
        key: value
        for key, value in document.items()
        if isinstance(value, list) and value and isinstance(value[0], Mapping) and not known.count([key])
    }
    likely = [key for key, rows in lists.items() if known.count(rows[0])]
    if not likely and known.count(document):
        return None
    keys = likely or list(lists)
    if len(keys) > 1:
        raise table.error(
            f"both {quote(keys[0])} and {quote(keys[1])} hold rows. "
            f"Pass one of the lists, as in json.load(file)[{keys[0]!r}]."
        )
    return lists[keys[0]] if keys else None


def _as_columns(table: Table, document: Mapping[str, Any]) -> dict[str, list[Any]] | None:
    """Return a dict of lists, or pandas' dict of dicts by row number, as columns."""
    values = list(document.values())
    if not values:
        return None
    if all(isinstance(value, dict) and value.keys() == values[0].keys() for value in values):
        if not all(str(key).isdecimal() for key in values[0]):
            return None
        return {name: [rows[key] for key in values[0]] for name, rows in document.items()}
    columns = {name: array_as_list(value) for name, value in document.items()}
    if not all(isinstance(column, list | tuple | range) for column in columns.values()):
        return None
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{quote(name, 40)} has {len(column)}" for name, column in columns.items())
        raise table.error(f"the columns differ in length: {lengths}.")
    return {name: list(column) for name, column in columns.items()}


BUILTIN_NAMES = ("hard", "arithmetic-50")
MAX_ARITHMETIC = 1_000_000


def builtin_rows(name: str) -> list[dict[str, Any]] | None:
    """Return the rows of a built-in dataset, or None if `name` is not one."""
    if name == "hard":
        return list(read_document(Path(__file__).with_name("hard.yaml")))
    sized = re.fullmatch(r"arithmetic-([0-9]{1,30})", name)
    if sized is None:
        return None
    if not 1 <= int(sized[1]) <= MAX_ARITHMETIC:
        raise InputError(f"{name}: arithmetic-N takes an N from 1 to {MAX_ARITHMETIC:,}.")
    return [_sum(number) for number in range(1, int(sized[1]) + 1)]


def _sum(number: int) -> dict[str, Any]:
    return {
        "id": number,
        "input": f"What is {number} + 1?",
        "expected": str(number + 1),
        "expected_tools": ["calculator"],
    }
