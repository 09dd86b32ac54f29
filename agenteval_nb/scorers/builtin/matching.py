"""When two answers are the same, and where two JSON values differ."""

from __future__ import annotations

import itertools
import json
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from ..._util.values import jsonable, quote, to_text

ABSENT = object()

_PLAIN_NUMBER = re.compile(r"[+-]?(?:(?:0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{3})+)(?:\.[0-9]+)?|\.[0-9]+)")
_FENCED = re.compile(r"```(?:json)?\n(.*)\n```", re.DOTALL)


def as_text(value: Any) -> str:
    """Return an output or a reference as text: nothing for None, JSON for what is not text."""
    return value if isinstance(value, str) else "" if value is None else to_text(value)


def is_blank(value: Any) -> bool:
    """Whether a value is None, or text with nothing but white space."""
    return value is None or (isinstance(value, str) and not value.strip())


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def parse_json(text: str) -> Any:
    """Parse strict JSON, in which NaN and Infinity are errors.

    Raises:
        ValueError: If it is not JSON, or is nested too deeply to read.
    """
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def normalise(text: str) -> str:
    """Drop letter case, Unicode composition, outer white space and a final full stop."""
    return unicodedata.normalize("NFC", text.strip().removesuffix(".").rstrip().casefold())


def _comparable(value: Any) -> str | Decimal:
    if type(value) is float:
        return Decimal(repr(value))
    text = normalise(as_text(value))
    return Decimal(text.replace(",", "")) if _PLAIN_NUMBER.fullmatch(text) else text


def structure_of(answer: Any) -> Any:
    """Return an answer as JSON data, reading text that is JSON, in a code fence or not."""
    if not isinstance(answer, str):
        return jsonable(answer)
    fenced = _FENCED.fullmatch(answer.strip())
    try:
        return parse_json(fenced[1] if fenced else answer)
    except ValueError:
        return answer


def has_reference(expected: Any, strict: bool) -> bool:
    """Whether a case has something to match. Only in a suite does an empty reference count."""
    if strict or expected is None:
        return expected is not None
    return bool(expected.strip()) if isinstance(expected, str) else jsonable(expected) not in ([], {})


def matches_reference(answer: Any, reference: Any, strict: bool) -> bool:
    """Whether an answer is its reference: as trimmed text if `strict`, as in suites, or by `same_answer`."""
    return as_text(answer).strip() == as_text(reference).strip() if strict else same_answer(answer, reference)


def same_answer(answer: Any, reference: Any) -> bool:
    """Whether an answer matches a reference by the rules of `evaluate`."""
    if type(answer) is str and type(reference) is str:
        return answer == reference or _comparable(answer) == _comparable(reference)
    answer, reference = jsonable(answer), jsonable(reference)
    if isinstance(reference, dict):
        return isinstance(structure_of(answer), dict) and all(same_fields(answer, reference).values())
    if isinstance(reference, list):
        if not isinstance(answer, list) and any(same_answer(answer, option) for option in reference):
            return True
        items = structure_of(answer)
        return (
            isinstance(items, list)
            and len(items) == len(reference)
            and all(map(_same_part, items, reference))
        )
    return _comparable(answer) == _comparable(reference)


def _same_part(part: Any, reference: Any) -> bool:
    """Inside a structure a list is a list, and not a choice of alternatives."""
    return (isinstance(part, list) or not isinstance(reference, list)) and same_answer(part, reference)


def same_fields(answer: Any, reference: dict[str, Any]) -> dict[str, bool]:
    """Return, for each field of a reference, whether the answer has it with a matching value."""
    fields = structure_of(answer)
    if not isinstance(fields, dict):
        fields = {}
    return {key: key in fields and _same_part(fields[key], value) for key, value in reference.items()}


def first_difference(first: Any, second: Any, path: str = "$") -> tuple[str, Any, Any] | None:
    """Return the path at which two JSON values first differ, and what each has there or `ABSENT`.

    `1` equals `1.0`, but not `true`.
    """
    parts: Iterable[tuple[Any, Any, str]]
    if isinstance(first, dict) and isinstance(second, dict):
        parts = ((first.get(key, ABSENT), second.get(key, ABSENT), f"{path}.{key}") for key in second | first)
    elif isinstance(first, list) and isinstance(second, list):
        items = enumerate(itertools.zip_longest(first, second, fillvalue=ABSENT))
        parts = ((a, b, f"{path}[{index}]") for index, (a, b) in items)
    else:
        same = first == second and isinstance(first, bool) == isinstance(second, bool)
        return None if same else (path, first, second)
    return next(filter(None, itertools.starmap(first_difference, parts)), None)


def json_difference(actual: Any, expected: Any, path: str = "$") -> str | None:
    """Describe the first place where a JSON value is not what was expected."""
    found = first_difference(actual, expected, path)
    if found is None:
        return None
    path, actual, expected = found
    if expected is ABSENT:
        return f"{path} was not expected; got {quote(actual)}"
    return f"{path} is {'missing' if actual is ABSENT else quote(actual)}; expected {quote(expected)}"
