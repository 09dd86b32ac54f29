"""When two answers are the same, and where two JSON values differ."""

from __future__ import annotations

import json
import re
import unicodedata
from decimal import Decimal
from typing import Any

from ..model.values import jsonable, quote, to_text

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


def json_difference(actual: Any, expected: Any, path: str = "$") -> str | None:
    """Describe the first place where two JSON values differ. `1` equals `1.0`, but not `true`."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        for key, value in expected.items():
            if key not in actual:
                return f"{path}.{key} is missing; expected {quote(value)}"
            if difference := json_difference(actual[key], value, f"{path}.{key}"):
                return difference
        extra = next((key for key in actual if key not in expected), None)
        return None if extra is None else f"{path}.{extra} was not expected; got {quote(actual[extra])}"
    if isinstance(actual, list) and isinstance(expected, list):
        for index, pair in enumerate(zip(actual, expected)):
            if difference := json_difference(*pair, f"{path}[{index}]"):
                return difference
        if len(actual) == len(expected):
            return None
        return f"{path} has {len(actual)} items; expected {len(expected)}"
    if actual == expected and isinstance(actual, bool) == isinstance(expected, bool):
        return None
    return f"{path} is {quote(actual)}; expected {quote(expected)}"
