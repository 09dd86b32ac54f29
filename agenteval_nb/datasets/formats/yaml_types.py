"""Giving YAML's unquoted scalars the type that their place calls for."""

import functools
import re
import types
from collections.abc import Callable
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from ...model.case import Case, EvaluatorConfig

Rule = Callable[[Any], Any]

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_BOOLEANS = {
    spell(word): word == "true" for word in ("true", "false") for spell in (str, str.title, str.upper)
}
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}
_DIGITS = r"[-+]?(?:0|[1-9](?:_?[0-9]){0,400})"
_INTEGER = re.compile(_DIGITS)
_DECIMAL = re.compile(rf"(?:{_DIGITS}(?:\.[0-9]*)?|[-+]?\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = frozenset({".inf", "+.inf", "-.inf", ".nan"})


class Unquoted(str):
    """A YAML scalar that was written without quotes, and so might be text, a number or null."""

    __slots__ = ()


def _typed(text: str) -> object:
    if text in _NULLS:
        return None
    if _INTEGER.fullmatch(text):
        return int(text)
    if _DECIMAL.fullmatch(text):
        return float(text)
    if text.lower() in _NOT_FINITE:
        return float(text.replace(".", ""))
    return _BOOLEANS.get(text, text)


def _throughout(convert: Callable[[str], Any], value: object) -> object:
    if type(value) is Unquoted:
        return convert(str(value))
    if type(value) is dict:
        return {key: _throughout(convert, item) for key, item in value.items()}
    return [_throughout(convert, item) for item in value] if type(value) is list else value


def as_data(value: object) -> Any:
    """Read numbers, `true`, `false` and `null` as such. `007`, `no`, `12:30` and dates stay text."""
    return _throughout(_typed, value)


def as_written(value: object) -> Any:
    """Like `as_data`, but a lone number that would print differently, such as `1.10`, stays text."""
    if type(value) is list:
        return [as_written(item) for item in value]
    typed = as_data(value)
    prints_differently = type(value) is Unquoted and type(typed) in (int, float) and str(typed) != value
    return str(value) if prints_differently else typed


def as_text(value: object) -> Any:
    """Keep a scalar other than `null` as text."""
    if type(value) is Unquoted:
        return None if value in _NULLS else str(value)
    return as_written(value)


def _as_id(value: object) -> object:
    typed = as_written(value)
    return typed if type(typed) is int else as_text(value)


def _as_setting(key: str, value: object) -> object:
    if key in ("pattern", "reference"):
        return as_text(value) if key == "pattern" else as_written(value)
    return _SWITCHES.get(value.lower(), as_data(value)) if type(value) is Unquoted else as_data(value)


def _mapping(rule: Callable[[str, Any], Any]) -> Rule:
    return lambda value: (
        {key: rule(key, item) for key, item in value.items()} if type(value) is dict else as_data(value)
    )


def _rule_for_type(wanted: object) -> Rule:
    origin, parts = get_origin(wanted), [part for part in get_args(wanted) if part is not type(None)]
    if origin in (Union, types.UnionType):
        return _rule_for_type(parts[0]) if len(parts) == 1 else _as_id if str in parts else as_data
    if origin is list:
        each = _rule_for_type(parts[0])
        return lambda value: [each(item) for item in value] if type(value) is list else as_text(value)
    if origin is dict:
        each = _rule_for_type(parts[1])
        return _mapping(lambda _, item: each(item))
    if origin is None and isinstance(wanted, type) and issubclass(wanted, BaseModel):
        return lambda value: typed_for(value, wanted)
    return as_text if wanted is str or origin is Literal else as_data


@functools.cache
def rule_for(model: type[BaseModel], field: str) -> Rule:
    """Return the function that types the scalars in one field of a model."""
    if issubclass(model, Case) and field in ("input", "expected", "expected_output"):
        return as_written if field == "input" else as_text
    if issubclass(model, Case) and field == "relevant_docs":
        ids = _rule_for_type(list[int | str])
        return lambda value: as_data(value) if type(value) is dict else ids(value)
    if issubclass(model, Case) and field == "retrieved_docs":
        return as_written
    if model is EvaluatorConfig and field == "config":
        return _mapping(_as_setting)
    if field == "metadata":
        return _mapping(lambda _, item: as_written(item))
    return _rule_for_type(model.model_fields[field].annotation)


def typed_for(value: object, model: type[BaseModel]) -> Any:
    """Type the scalars of a mapping for `model`. A field left blank is dropped, if it has a default."""
    if type(value) is not dict:
        return as_data(value)
    fields, typed = model.model_fields, {}
    for key, item in value.items():
        known = key in fields or (key == "expected" and issubclass(model, Case))
        blank = type(item) is Unquoted and item == ""
        if not (blank and key in fields and fields[key].default_factory is not None):
            typed[key] = rule_for(model, key)(item) if known else as_data(item)
    return typed
