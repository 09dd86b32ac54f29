"""Records as columns of plain JSON data. One declaration of a field serves to write it and to check it."""

import collections
import itertools
import operator
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..._util.errors import InputError
from ..._util.values import encodable, jsonable, quote, to_text
from ...model.fields import REQUIRED, fields_of

Columns = dict[str, Any]
_LARGEST = 2**63
_NULL = type(None)


class Kind(NamedTuple):
    """What a column holds. `coerce` makes one of `types`, or None, of a value that is something else."""

    words: str
    types: frozenset[type]
    coerce: Callable[[Any], Any]


def _number(kind: type) -> Callable[[Any], Any]:
    def coerce(value: Any) -> Any:
        try:
            return kind(value) if abs(value) < _LARGEST else None
        except TypeError, ValueError:
            return None

    return coerce


def _object(value: object) -> dict[str, Any] | None:
    plain = jsonable(value)
    return plain if type(plain) is dict else None


def _metadata(value: object) -> dict[str, Any] | None:
    """Each value is a cell of the tables, so its nesting is counted from itself."""
    return (
        {to_text(key): jsonable(item) for key, item in value.items()}
        if type(value) is dict
        else _object(value)
    )


def _objects(value: object) -> list[dict[str, Any]] | None:
    plain = jsonable(value)
    return [item for item in plain if type(item) is dict] if type(plain) is list else None


TEXT = Kind("text", frozenset({str}), to_text)
WHOLE = Kind("a whole number", frozenset({int}), _number(int))
NUMBER = Kind("a number", frozenset({int, float}), _number(float))
FLAG = Kind("true or false", frozenset({bool}), bool)
OBJECT = Kind("an object", frozenset({dict}), _object)
METADATA = OBJECT._replace(coerce=_metadata)
OBJECTS = Kind("a list of objects", frozenset({list}), _objects)
ANY = Kind("JSON", frozenset({str, int, float, bool, dict, list}), jsonable)

Fields = Mapping[str, tuple[Kind, Any]]  # each field's kind, and its default or REQUIRED


KINDS: dict[type, Kind] = {
    str: TEXT,
    int: WHOLE,
    float: NUMBER,
    bool: FLAG,
    dict: OBJECT,
    list: OBJECTS,
    object: ANY,
}


def stored_fields(record: type, apart: Container[str] = (), required: Container[str] = ()) -> Fields:
    """Return how a record's plain fields are stored, leaving out those that are stored `apart`."""
    return {
        name: (KINDS[kind], REQUIRED if name in required else default)
        for name, (kind, default) in fields_of(record).items()
        if kind in KINDS and name not in apart
    }


def _in_range(numbers: Iterable[Any]) -> bool:
    return all(map(operator.lt, map(abs, filter(None, numbers)), itertools.repeat(_LARGEST)))


def plain_column(values: list[Any], kind: Kind = ANY) -> list[Any]:
    """Return values as plain data of one kind, or None. Those that already are cost next to nothing."""
    types = set(map(type, values)) - {_NULL}
    if not types or (kind is FLAG and types <= kind.types):
        return values
    if types == {str} and str in kind.types:
        if all(map(str.isascii, filter(None, values))):
            return values
        return [value and encodable(value) for value in values]
    if kind in (WHOLE, NUMBER) and types <= kind.types and _in_range(values):
        return values
    return [None if value is None else kind.coerce(value) for value in values]


def column_of(records: Sequence[Any], field: str) -> list[Any]:
    """Return one field of each record."""
    return list(map(operator.attrgetter(field), records))


def _any(relation: Callable[[Any, Any], bool], values: Iterable[Any]) -> bool:
    """Whether any value `is` or `is_not` None."""
    return any(map(relation, values, itertools.repeat(None)))


def to_columns(records: Sequence[Any], fields: Fields) -> Columns:
    """Return the records' fields as columns, leaving out those in which every value is the default."""
    columns = {}
    for field, (kind, default) in fields.items():
        if default is None and not _any(operator.is_not, map(operator.attrgetter(field), records)):
            continue
        values = plain_column(column_of(records, field), kind)
        if default is not None and _any(operator.is_, values):
            blank = kind.coerce("" if kind is TEXT else 0) if default is REQUIRED else default
            values = [blank if value is None else value for value in values]
        if default is REQUIRED or default is None or values.count(default) < len(values):
            columns[field] = values
    return columns


def checked_object(plain: object, known: Iterable[str], place: str) -> dict[str, Any]:
    """Return `plain`, which must be an object with no keys but those `known`."""
    if type(plain) is not dict:
        raise InputError(f"{place} must be an object, but is {quote(plain, 40)}.")
    unknown = plain.keys() - known
    if unknown:
        raise InputError(f"{place} has an unknown field, {quote(min(unknown), 40)}.")
    return plain


def checked_column(values: object, kind: Kind, nullable: bool, place: str) -> list[Any]:
    """Return `values`, which must be a list of one kind."""
    if type(values) is not list:
        raise InputError(f"{place} must be a list, but is {quote(values, 40)}.")
    allowed = kind.types | {_NULL} if nullable else kind.types

    def holds(some: list[Any]) -> bool:
        if not set(map(type, some)) <= allowed:
            return False
        if kind is OBJECTS:
            return set(map(type, itertools.chain.from_iterable(filter(None, some)))) <= {dict}
        return kind not in (WHOLE, NUMBER) or _in_range(some)

    if not holds(values):
        at = next(at for at, value in enumerate(values) if not holds([value]))
        raise InputError(f"{place}[{at}] must be {kind.words}, but is {quote(values[at], 40)}.")
    return values


def checked_columns(plain: Any, fields: Fields, place: str, others: Iterable[str] = ()) -> Columns:
    """Return the declared columns of `plain`, which must be equally long and each of its kind."""
    checked_object(plain, [*fields, *others], place)
    columns: Columns = {}
    for field, (kind, default) in fields.items():
        if field in plain:
            columns[field] = checked_column(plain[field], kind, default is None, f"{place}.{field}")
        elif default is REQUIRED:
            raise InputError(f"{place} lacks the field {field!r}.")
    refuse_uneven(columns, place)
    return columns


def refuse_uneven(columns: Columns, place: str) -> None:
    """Raise `InputError` if the columns differ in length."""
    first = next(iter(columns))
    for field, values in columns.items():
        if len(values) != len(columns[first]):
            raise InputError(
                f"{place}.{field} has {len(values):,} values, but {first} has {len(columns[first]):,}."
            )


def refuse_outside(values: Sequence[Any], low: float, high: float, place: str) -> None:
    """Raise `InputError` unless every number lies from `low` to `high`."""
    if values and not low <= min(values) <= max(values) <= high:
        at = next(at for at, value in enumerate(values) if not low <= value <= high)
        raise InputError(f"{place}[{at}] must be from {low:,} to {high:,}, but is {values[at]}.")


def fill(records: Sequence[Any], field: str, values: Iterable[Any]) -> None:
    """Set one field of each record."""
    collections.deque(map(setattr, records, itertools.repeat(field), values), 0)
