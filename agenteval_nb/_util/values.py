"""Users' values as JSON and as text. Whatever an agent returns, these functions do not raise."""

import collections
import contextlib
import copy
import dataclasses
import datetime
import enum
import functools
import hashlib
import itertools
import json
import math
import operator
import re
import types
from collections.abc import Iterator, Mapping
from decimal import Decimal
from string.templatelib import Template, convert
from typing import Any

from .introspect import attributes_of, if_imported, is_users_module
from .secrets import mask, mask_value

MAX_NESTING = 100
_LONGEST_INTEGER_BITS = 14_000  # Python refuses to write out more than 4,300 digits
_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})
_MAX_OBJECTS = 1000  # inside one plain object, which may lead to everything in the process
_NEAR_ATTRIBUTES = 100
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=>)")


_encode = json.JSONEncoder(ensure_ascii=False, check_circular=False).encode


def encodable(text: str) -> str:
    """Return `text` with lone surrogates backslash-escaped, so that it can be written as UTF-8."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def jsonable(value: Any, _parents: tuple[int, ...] = (), _objects: list[object] | None = None) -> Any:
    """Return `value` as plain JSON data.

    Models, dataclasses and plain objects become dicts, sets and arrays lists, NaN null, and anything else
    its text. A cycle, or nesting past `MAX_NESTING`, is cut with `...`.
    """
    kind = type(value)
    if kind is str:
        return encodable(value)
    if value is None or kind is bool:
        return value
    if kind is int:
        return value if value.bit_length() < _LONGEST_INTEGER_BITS else hex(value)
    if kind is float:
        return value if math.isfinite(value) else None if value != value else str(value)
    if id(value) in _parents or len(_parents) >= MAX_NESTING:
        return "..."
    parents = (*_parents, id(value))
    try:
        if kind is dict or isinstance(value, Mapping):
            return {
                encodable(key) if type(key) is str else to_text(key): jsonable(item, parents, _objects)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [jsonable(item, parents, _objects) for item in value]
        if (simpler := _simpler(value)) is not value:
            return jsonable(simpler, parents, _objects)
        return _attributes_as_json(value, parents, _objects)
    except Exception:
        return f"<{kind.__name__}>"


def _simpler(value: object) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes | bytearray):
        return value.decode("utf-8", "backslashreplace")
    if isinstance(value, Template):
        parts = (
            p if isinstance(p, str) else format(convert(p.value, p.conversion), p.format_spec) for p in value
        )
        return "".join(parts)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, type):
        return value.__qualname__
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    for method in ("model_dump", "tolist", "to_dict"):
        if hasattr(type(value), method):
            return getattr(value, method)()
    if callable(value) and hasattr(value, "__qualname__"):
        return value.__qualname__
    if type(value).__repr__ is object.__repr__ and type(value).__str__ is object.__str__:
        return value  # its text would be only its address
    text = str(value)
    return _ADDRESS.sub("", text) if text.startswith("<") else text


def _attributes_as_json(value: object, parents: tuple[int, ...], opened: list[object] | None) -> object:
    """Return an object's public attributes. Inside one, a library's object is only named."""
    kind = type(value)
    if opened is not None and (len(opened) >= _MAX_OBJECTS or not is_users_module(kind.__module__)):
        return f"<{kind.__name__}>"
    opened = [] if opened is None else opened
    opened.append(value)
    public = {name: item for name, item in attributes_of(value).items() if not name.startswith("_")}
    return jsonable(public, parents, opened) if public else f"<{kind.__name__}>"


def to_text(value: object) -> str:
    """Return text as it is, and any other value as JSON."""
    plain = jsonable(value)
    return plain if type(plain) is str else str(plain) if type(plain) is int else _encode(plain)


def masked_text(value: object) -> str:
    """Like `to_text`, with secrets masked, and so is any text under a key such as `api_key`."""
    plain = mask_value(jsonable(value))
    return plain if type(plain) is str else _encode(plain)


def digest(plain: object) -> str:
    """Return 12 hex digits that identify a JSON value."""
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()[:12]


def shorten(text: str, limit: int) -> str:
    """Cut `text` to `limit` characters, ending in an ellipsis if anything was cut."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def quote(value: object, limit: int = 120) -> str:
    """Return a short one-line form of a value, for a message or an explanation."""
    text = value if isinstance(value, str) else masked_text(value)
    if len(text) > limit:
        text = shorten(mask(text[: limit + 200]), limit)  # a secret cut in two could not be found later
    return repr(text) if isinstance(value, str) else text


def detach(value: object) -> Any:
    """Return a copy that later changes to `value` cannot reach. Only uncopyable parts are shared."""
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    try:
        shared = {id(part): part for part in _whole_parts(value) if _owns_resource(part)}
        with contextlib.suppress(Exception):
            return copy.deepcopy(value, dict(shared))
        shared |= {id(p): p for p in _whole_parts(value) if id(p) not in shared and not _can_copy(p)}
        return copy.deepcopy(value, shared)
    except Exception:
        return copy.copy(value) if kind in (list, dict, set) else value


def _whole_parts(value: Any) -> Iterator[object]:
    """Yield the libraries' objects, such as locks and clients, in containers and the user's own objects."""
    seen, waiting = set(), [value]
    while waiting:
        part = waiting.pop()
        if (kind := type(part)) in _IMMUTABLE or id(part) in seen:
            continue
        seen.add(id(part))
        if kind is dict or kind is list:
            waiting += [*part, *part.values()] if kind is dict else part
        elif (inside := _parts_of(part)) is None:
            yield part
        else:
            waiting += inside


def _owns_resource(value: object) -> bool:
    """Whether an object or a near attribute has a `__del__`, which a copy would run, even a half-made one."""
    near = [value]
    for part in itertools.islice(near, _NEAR_ATTRIBUTES):
        if hasattr(type(part), "__del__"):
            return True
        near += [item for item in attributes_of(part).values() if type(item) not in _IMMUTABLE]
    return False


def _can_copy(value: object) -> bool:
    try:
        copy.deepcopy(value)
    except Exception:
        return False
    return True


def _parts_of(value: object) -> list[object] | None:
    """Return what a value holds, or None if it must be copied or shared whole."""
    if isinstance(value, dict):
        return [*value, *value.values(), *attributes_of(value).values()]
    if isinstance(value, list | tuple | set | frozenset | collections.deque):
        return [*value, *attributes_of(value).values()]
    kind: type = type(value)
    return list(attributes_of(value).values()) if _is_copied_by_attribute(kind) else None


@functools.lru_cache(maxsize=256)
def _is_copied_by_attribute(kind: type) -> bool:
    own = [vars(base) for base in kind.__mro__ if is_users_module(base.__module__)]
    copies_itself = ("__deepcopy__", "__reduce__", "__reduce_ex__", "__getstate__")
    if any(name in members for members in own for name in copies_itself):
        return False
    is_record = (
        kind is types.SimpleNamespace or dataclasses.is_dataclass(kind) or hasattr(kind, "model_fields")
    )
    return bool(own) or is_record


def decoded(value: object) -> Any:
    """Return the list or object that a text holds as JSON, and any other value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
        try:
            return json.loads(value)
        except ValueError, RecursionError:
            pass
    return value


_NEVER_MISSING = frozenset({str, int, bool, list, dict, type(None)})


def without_nan(values: list[Any]) -> list[Any]:
    """Return the values with None in place of NaN and of pandas' NA and NaT."""
    kinds = set(map(type, values)) - _NEVER_MISSING
    if not kinds or (kinds == {float} and all(map(operator.eq, values, values))):
        return values
    pandas, numpy = if_imported("pandas"), if_imported("numpy")
    blanks = {type(pandas.NA), type(pandas.NaT)} if pandas else set()
    floats = (float, Decimal, numpy.floating) if numpy else (float, Decimal)
    return [
        None if type(value) in blanks or (isinstance(value, floats) and value != value) else value
        for value in values
    ]
