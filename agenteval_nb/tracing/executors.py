"""Carrying the running trial into the pools that an agent hands work to."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from .dedupe import INSIDE_BLOCK
from .hooks import patch
from .processes import Hooks, RecordedFunction
from .scope import ACTING, CURRENT, SCORING, Scope

Function = Callable[..., Any]
# Only our own variables are carried. To copy the whole context would change what the user's code sees.
_CARRIED: tuple[ContextVar[Any], ...] = (CURRENT, ACTING, SCORING, INSIDE_BLOCK)
_working: dict[int, Scope | None] = {}


def hook_executor(name: str, hooks: Hooks, module: ModuleType, undo: contextlib.ExitStack) -> None:
    """Make what a trial submits to one of `concurrent.futures`' executors part of that trial.

    Args:
        hooks: Puts the hooks in place in another process.
    """

    def carrying(submit: Function) -> Function:
        def hooked(pool: object, function: Function, /, *args: Any, **kwargs: Any) -> object:
            return submit(pool, _carried(function, name == "ThreadPoolExecutor", hooks), *args, **kwargs)

        return hooked

    patch(undo, getattr(module, name), "submit", carrying)


def hook_multiprocessing(hooks: Hooks, module: ModuleType, undo: contextlib.ExitStack) -> None:
    """Do the same for the pools of `multiprocessing`."""

    def carrying(method: Function) -> Function:
        def hooked(pool: object, func: Function, *args: Any, **kwargs: Any) -> object:
            return method(pool, _carried(func, isinstance(pool, module.ThreadPool), hooks), *args, **kwargs)

        return hooked

    for name in ("apply_async", "map", "map_async", "starmap", "starmap_async", "imap", "imap_unordered"):
        patch(undo, module.Pool, name, carrying)


def _carried(function: Function, to_thread: bool, hooks: Hooks) -> Function:
    scope = CURRENT.get()
    if scope is None or not scope.captures:
        return function
    if to_thread:
        return functools.partial(_run_with, [variable.get() for variable in _CARRIED], function)
    if scope.admission is None or isinstance(function, RecordedFunction):  # a monitor only observes
        return function
    return RecordedFunction(function, scope, hooks)


def has_abandoned_work() -> bool:
    """Whether a pool's thread is still working for a trial that has timed out or been cancelled."""
    return any(scope is not None and scope.given_up for scope in _working.copy().values())


def _run_with(values: list[object], function: Function, /, *args: Any, **kwargs: Any) -> Any:
    tokens = [variable.set(value) for variable, value in zip(_CARRIED, values)]
    _working[id(tokens)] = CURRENT.get()
    try:
        return function(*args, **kwargs)
    finally:
        del _working[id(tokens)]
        for variable, token in zip(_CARRIED, tokens):
            variable.reset(token)
