"""Checking what users give: objects with fields, numbers and ranges."""

import math
from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from .errors import InputError, suggestion


class Validated(BaseModel):
    """A pydantic model that refuses unknown fields, naming the one that was probably meant."""

    # No defer_build: a model that is built on first use can break when that is on two threads at once.
    model_config = ConfigDict(extra="forbid", hide_input_in_errors=True)

    @classmethod
    def _respell(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Turn a subclass's other accepted spellings into its field names."""
        return data

    @classmethod
    def checked(cls, data: object, place: str) -> Self:
        """Return `data` as this model, or raise an `InputError` that begins with `place`."""
        return validate(data, cls, place)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, data: object) -> Any:
        if not isinstance(data, dict):
            return data
        data = cls._respell(data)
        known = cls.__pydantic_fields__
        for key in data:
            if key not in known:
                raise InputError(f"{cls.__name__} has no field {key!r}.{suggestion(key, known)}")
        return data


def validate[M: BaseModel](data: object, model: type[M], place: str) -> M:
    """Return `data` as any pydantic model, or raise an `InputError` that begins with `place`."""
    if not isinstance(data, (dict, model, Mapping)):
        found = "nothing" if data is None else f"a value of type {type(data).__name__}"
        raise InputError(f"{place}: expected the fields of a {model.__name__}, but found {found}.")
    try:
        return model.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{place}: {explain_invalid(error).removesuffix('.')}.") from None


def explain_invalid(error: ValidationError) -> str:
    """Return pydantic's first few complaints as `place: cause`, on one line."""
    parts = []
    for problem in error.errors(include_url=False)[:3]:
        place = ".".join(map(str, problem["loc"]))
        cause = problem["msg"].removeprefix("Value error, ")
        parts.append(f"{place}: {cause}" if place else cause)
    return "; ".join(parts)


def is_number(value: object) -> bool:
    """Whether a value is a real number of any type. A boolean is not."""
    return type(value) is float or (isinstance(value, Real | Decimal) and not isinstance(value, bool))


def read_range(given: Any) -> tuple[float | None, float | None] | None:
    """Read `(lowest, highest)`, with None for an open end or for both. Anything else gives None."""
    match (None, None) if given is None else given:
        case [low, high] if all(end is None or is_number(end) for end in (low, high)):
            low, high = -math.inf if low is None else float(low), math.inf if high is None else float(high)
            if low < high:
                return low if math.isfinite(low) else None, high if math.isfinite(high) else None
    return None
