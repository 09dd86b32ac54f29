"""The fields of a record, read from its class. The store, the tables and the cluster all go by this."""

import dataclasses
import functools
import types
import typing
from typing import Any, NamedTuple, cast


class Field(NamedTuple):
    """One field.

    Attributes:
        type: Its outermost type, such as `str` or `dict`, and `object` for a user's value.
        default: `REQUIRED` if it has none.
    """

    type: type
    default: object


REQUIRED = sentinel("REQUIRED")


@functools.cache
def fields_of(record: type) -> dict[str, Field]:
    """Return a dataclass's fields, in the order in which it declares them."""
    hints = typing.get_type_hints(record)
    return {
        each.name: Field(_outermost(hints[each.name]), _default(each)) for each in dataclasses.fields(record)
    }


def _outermost(hint: object) -> type:
    if isinstance(hint, types.UnionType):
        hint = next(part for part in typing.get_args(hint) if part is not type(None))
    return object if hint is Any else cast(type, typing.get_origin(hint) or hint)


def _default(declared: dataclasses.Field[object]) -> object:
    if declared.default_factory is not dataclasses.MISSING:
        return declared.default_factory()
    return REQUIRED if declared.default is dataclasses.MISSING else declared.default
