"""Turning one column into the values of one `Case` field, checked as `Case` would check them."""

import ast
import functools
import json
import numbers
import re
import string
import uuid
import warnings
from collections.abc import Callable, Mapping
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationError

from .._util.validation import is_number
from .._util.values import MAX_NESTING, quote
from ..model.case import Case
from ..model.message_reader import array_as_list, read_calls, read_messages
from ..model.messages import is_chat, texts_of
from .columns import Column
from .formats.table import Table
from .numbers import read_optional_numbers

_NUMBER_UNITS = {"max_turns": "", "max_tool_calls": "", "max_latency_ms": "ms", "max_cost_usd": "$"}
DICT_FIELDS = ("metadata", "output_json_schema", "required_tool_arguments", "expected_tool_arguments")
_TOOL_LISTS = ("expected_tools", "expected_trajectory")
_PHRASE_LISTS = ("expected_contains", "must_not_contain")
_WHOLE_NUMBER = re.compile(r"(?:0|[1-9][0-9]{0,14})(?:\.0)?")
_QUOTED = "(?:\"[^\"]*\"|'[^']*'|“[^”]*”|‘[^’]*’)"
_BULLETED_OR_QUOTED = (re.compile(r"(?:[-*•]|\d+[.)])\s+(.+)"), re.compile("[\"'`“‘](.+)[\"'`”’]"))
_TUPLE_OR_SET = re.compile(r"""\s*(?:[({]\s*["'].*["'],?\s*[)}]|\(\)|set\(\))\s*""", re.DOTALL)
_LIST_START = re.compile(r"""\s*\[\s*(?:["'{\]]|-?\d+\s*(?:,|\]\s*$))""")
_IDS = re.compile(r"\s*[^\s,;|]+(?:[ \t]*[,;|\n]\s*[^\s,;|]+)*\s*")
_MAX_LITERAL = 1_000_000


def decode(text: str) -> Any:
    """Parse a list or dict written as JSON, or as Python prints it. Raise ValueError otherwise."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", "it is too large")
    # Python would join the items of NumPy's ['a' 'b'] into one.
    if len(text) < _MAX_LITERAL and not re.search(r"""[^\s,:\[{(]['"]\s+['"]""", text):
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.literal_eval(text.strip())
        except ValueError, SyntaxError, TypeError, RecursionError, MemoryError:
            pass
    raise ValueError(f"{quote(text, 60)} is not valid JSON ({cause}).")


def convert(table: Table, column: Column, function: Callable[[Any], Any]) -> list[Any]:
    """Apply `function` to each value that is there, and name the cell if it raises ValueError."""
    seen: dict[str | bool, Any] = {}
    results: list[Any] = []
    try:
        for value in column.values:
            if type(value) is str or type(value) is bool:
                if value not in seen:
                    seen[value] = function(value)
                results.append(seen[value])
            else:
                results.append(None if value is None else function(value))
    except ValueError as error:
        raise table.error(str(error), len(results), column.header) from error
    return results


def _label(value: object) -> object:
    """Return a name or a category as text, even if it looks like a number."""
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value) if isinstance(value, numbers.Number) else value


def _split(field: str, text: str) -> list[str]:
    marks = "\n|" if field == "turns" else "\n|;"
    if field in _PHRASE_LISTS:
        if re.fullmatch(rf"\s*{_QUOTED}(?:\s*,\s*{_QUOTED})+\s*", text):
            return [part[1:-1] for part in re.findall(_QUOTED, text)]
        if not any(mark in text for mark in marks) and re.search(r"(?<!\d),|,(?!\d)", text):
            raise ValueError(
                f"{quote(text, 60)} could be one phrase or several. Separate phrases with semicolons, "
                f"or write a JSON list such as {quote([text], 70)}."
            )
    elif field != "turns":
        text = re.sub(r"->|→", ",", text)
        marks += ","
    parts = [part.strip() for part in re.split(f"[{marks}]", text) if part.strip()]
    if field != "turns" and (len(parts) > 1 or field not in _PHRASE_LISTS):
        for item in _BULLETED_OR_QUOTED:
            found = [item.fullmatch(part) for part in parts]
            parts = [each[1] for each in found if each] if all(found) else parts
    return parts


def names_in(text: str) -> list[str]:
    """Return the names that a cell lists."""
    return _split("tags", text)


def _list(field: str, value: object) -> object:
    if isinstance(value, str):
        if not value.strip():
            return None
        structured = value.lstrip().startswith(("[", "{") if field == "evaluators" else "[")
        if not structured and _TUPLE_OR_SET.fullmatch(value) and not re.search(r"""["']\s*:""", value):
            structured, value = True, f"[{value.strip().removeprefix('set')[1:-1]}]"
        value = decode(value) if structured else _split(field, value)
    value = array_as_list(value)
    if isinstance(value, numbers.Number) and field != "turns":
        value = [value]
    if field == "evaluators":
        value = [value] if isinstance(value, dict | frozendict) else value
        return [{"name": v} if isinstance(v, str) else v for v in value] if isinstance(value, list) else value
    if (
        field in _TOOL_LISTS
        and isinstance(value, list)
        and any(isinstance(item, dict | frozendict) for item in value)
    ):
        return [call.name for message in read_calls(value) for call in message.tool_calls]
    if field == "turns" and is_chat(value):
        return texts_of(read_messages(value), "user")
    if field != "relevant_docs" and isinstance(value, list):
        return [item if type(item) is str else _label(item) for item in value]
    return value


def _relevant_docs(value: object) -> object:
    """Read a list of ids, or a dict of id to grade."""
    if isinstance(value, str) and re.match(r"\s*\{(?:\s*\}|.*:)", value, re.DOTALL):
        value = decode(value)
    if not isinstance(value, Mapping):
        return _list("relevant_docs", value)
    return {str(id): grade for id, grade in value.items() if grade is not None}


def _retrieved_docs(value: object) -> object:
    """Read a ranking. Text is split only if it is a list of ids, since a passage has commas of its own."""
    if isinstance(value, str):
        if _LIST_START.match(value):
            value = decode(value)
        elif _IDS.fullmatch(value):
            value = _split("retrieved_docs", value)
        else:
            value = [part.strip() for part in value.split("|") if part.strip()] or None
    value = array_as_list(value)
    return [value] if isinstance(value, numbers.Number) else value


def _choices(value: object) -> object:
    """Read a list of options, a dict of them by letter, or ARC's `{"text": [...], "label": [...]}`."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        value = decode(value)
    elif isinstance(value, str):
        mark = next((mark for mark in "\n|;" if mark in value.strip()), ",")
        value = [part.strip() for part in value.split(mark) if part.strip()]
    value = _unpadded(value)
    if isinstance(value, dict | frozendict) and value:
        pairs = zip(value["label"], value["text"]) if _is_labelled(value) else value.items()
        by_label = {str(label).upper(): text for label, text in pairs}
        for labels in (string.ascii_uppercase, "123456789"):
            if by_label.keys() == set(labels[: len(by_label)]):
                value = [by_label[label] for label in sorted(by_label)]
                break
        else:
            raise ValueError(
                f"choices are a list, or a dict by letter from A, but this is {quote(value, 60)}."
            )
    if not isinstance(value, list):
        return value
    return [str(item) if isinstance(item, numbers.Number) else item for item in value] or None


def _is_labelled(choices: Mapping[Any, Any]) -> bool:
    return choices.keys() == {"label", "text"} and all(type(part) is list for part in choices.values())


def _dict(value: object) -> object:
    if isinstance(value, str):
        return decode(value) if value.strip() else None
    return value


def _unpadded(value: object, depth: int = MAX_NESTING) -> Any:
    """Drop the nulls that a typed column adds for the keys of other rows, and turn arrays into lists."""
    if type(value) is str or not depth:
        return value
    if isinstance(value, dict | frozendict):
        return {key: _unpadded(item, depth - 1) for key, item in value.items() if item is not None}
    value = array_as_list(value)
    return [_unpadded(item, depth - 1) for item in value] if isinstance(value, list) else value


def without_padding(table: Table, column: Column) -> Column:
    """Return a column of nested values as its rows had them before they were put in a frame."""
    return Column(column.header, list(map(_unpadded, column.values))) if table.origin == "frame" else column


def _prepared(table: Table, field: str, column: Column) -> list[Any]:
    if field in _NUMBER_UNITS:
        return read_optional_numbers(table, column, _NUMBER_UNITS[field])
    if field in DICT_FIELDS or field == "evaluators":
        column = without_padding(table, column)
    if field in DICT_FIELDS:
        return convert(table, column, _dict)
    if field in ("name", "category", "simulated_user", "expected_tool", "expects_tool_error"):
        return convert(table, column, _label)
    own = {"choices": _choices, "relevant_docs": _relevant_docs, "retrieved_docs": _retrieved_docs}
    return convert(table, column, own.get(field) or functools.partial(_list, field))


@functools.cache
def _adapter(field: str) -> TypeAdapter[list[Any]]:
    info = Case.model_fields[field]
    one: Any = Annotated[(info.annotation, *info.metadata)] if info.metadata else info.annotation
    return TypeAdapter(list[one | None])


def field_values(table: Table, field: str, column: Column) -> list[Any]:
    """Return a column as valid values of a `Case` field, with None where a row gives none."""
    values = _prepared(table, field, column)
    try:
        return _adapter(field).validate_python(values)
    except ValidationError as error:
        problem = error.errors(include_url=False)[0]
        row, *inside = problem["loc"]
        at = f" (at {'.'.join(map(str, inside))})" if inside else ""
        cause = problem["msg"].removeprefix("Value error, ").removesuffix(".")
        found = quote(column.values[int(row)], 60)
        raise table.error(f"{found} is not valid as {field}{at}: {cause}.", int(row), column.header) from None


def _id(value: Any) -> int | str | None:
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, uuid.UUID):
        return str(value)
    if is_number(value):
        return int(value) if -1e300 < value < 1e300 and value == int(value) else str(value)
    raise ValueError(f"an id is text or a number, but this is {quote(value, 60)}.")


def id_values(table: Table, column: Column) -> list[Any]:
    """Return a column of ids. In a spreadsheet, they are numbers if all are plain whole numbers."""
    if set(map(type, column.values)) == {int}:
        return column.values
    ids = convert(table, column, _id)
    if table.origin == "grid" and all(id is None or _WHOLE_NUMBER.fullmatch(id) for id in ids):
        return [id and int(id.partition(".")[0]) for id in ids]
    return ids
