"""Telling whether a user's function is the same as in another run."""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import types
from typing import Any

from .values import digest, jsonable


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
    keywords = sorted((getattr(own, "__kwdefaults__", None) or {}).items())
    plain = [_literal(bound), _literal(getattr(own, "__defaults__", None)), _literal(keywords)]
    return name, None if code is None else digest([_literal(code), *plain])


def settings_in(function: Any) -> Any:
    """Return the texts and numbers that a function was made with, and that it never assigns itself."""
    code, cells = getattr(function, "__code__", None), getattr(function, "__closure__", None)
    if code is None or not cells:
        return []
    assigned = {step.argval for step in dis.get_instructions(code) if step.opname == "STORE_DEREF"}
    values = []
    for name, cell in zip(code.co_freevars, cells):
        with contextlib.suppress(ValueError):  # a cell that is still empty
            if name not in assigned and type(cell.cell_contents) in (str, int, float):
                values.append(repr(cell.cell_contents))
    return values


def _literal(value: Any) -> Any:
    """Compiled code stands for the source, which a function typed at a prompt does not keep."""
    if isinstance(value, types.CodeType):
        steps = [step for step in dis.get_instructions(value) if step.opname != "EXTENDED_ARG"]
        return [[step.opname, _literal(_operand(step, value))] for step in steps]  # so no docstring
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, tuple | list):
        return [_literal(item) for item in value]
    return repr(value) if isinstance(value, str | bytes | int | float | None) else type(value).__name__


def _operand(step: dis.Instruction, code: types.CodeType) -> Any:
    """Python 3.11 does not look up the constant that holds a call's keywords."""
    return code.co_consts[step.arg or 0] if step.opcode in dis.hasconst else step.argval


def version_of(scorer: Any, config: dict[str, Any]) -> str:
    """Return a digest of a scorer's own code, rubric, stated version and settings."""
    function = getattr(scorer, "function", scorer)
    ours = str(getattr(function, "__module__", None)).startswith("agenteval_nb.scorers.")
    name, code = identity_of(function, "evaluate")
    rubric = [
        getattr(getattr(scorer, "template", None), f, None) for f in ("prompt_template", "verdict_scores")
    ]
    settings = {key: identity_of(value) if callable(value) else value for key, value in config.items()}
    return digest(
        jsonable(
            [
                name if ours else [code, settings_in(function), getattr(scorer, "version", None)],
                rubric,
                settings,
            ]
        )
    )
