"""The base of the objects that users construct."""

from __future__ import annotations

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
    def checked(cls, data: Any, place: str) -> Self:
        """Return `data` as this model, or raise an `InputError` that begins with `place`."""
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InputError(f"{place}: {explain_invalid(error).removesuffix('.')}.") from None

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data = cls._respell(data)
        known = cls.__pydantic_fields__
        for key in data:
            if key not in known:
                raise InputError(f"{cls.__name__} has no field {key!r}.{suggestion(key, known)}")
        return data


def explain_invalid(error: ValidationError) -> str:
    """Return pydantic's first few complaints as `place: cause`, on one line."""
    parts = []
    for problem in error.errors(include_url=False)[:3]:
        place = ".".join(map(str, problem["loc"]))
        cause = problem["msg"].removeprefix("Value error, ")
        parts.append(f"{place}: {cause}" if place else cause)
    return "; ".join(parts)
