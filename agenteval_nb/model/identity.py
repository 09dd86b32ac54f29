"""Telling whether a user's function is the same as in another run."""

from __future__ import annotations

import functools
import inspect
import types
from typing import Any

from .values import digest


def identity_of(function: Any, method: str = "run") -> tuple[str, str | None]:
    """Return a function's name, and a digest of its own code that is the same in every process.

    An object stands for its `method`, or else its `__call__`.
    """
    if isinstance(function, str):
        return function, None
    bound = []
    while isinstance(function, functools.partial):
        bound += [*function.args, *sorted(function.keywords.items())]
        function = function.func
    own = inspect.unwrap(function)
    name = getattr(own, "__qualname__", None) or type(own).__qualname__
    if not hasattr(own, "__code__"):
        own = inspect.unwrap(getattr(type(own), method, None) or type(own).__call__)
    code = getattr(own, "__code__", None)
    plain = [_literal(bound), _literal(getattr(own, "__defaults__", None))]
    return name, None if code is None else digest([_literal(code), *plain])


def _literal(value: Any) -> Any:
    """Compiled code stands for the source, which a function typed at a prompt does not keep."""
    if isinstance(value, types.CodeType):
        return [value.co_code.hex(), value.co_names, _literal(value.co_consts)]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, tuple | list):
        return [_literal(item) for item in value]
    return repr(value) if isinstance(value, str | bytes | int | float | None) else type(value).__name__
