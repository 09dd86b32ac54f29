"""Carrying the running trial into the pools that an agent hands work to."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from .dedupe import INSIDE_BLOCK
from .hooks import patch
from .scope import ACTING, CURRENT, SCORING

# Only our own variables are carried. To copy the whole context would change what the user's code sees.
_CARRIED: tuple[ContextVar[Any], ...] = (CURRENT, ACTING, SCORING, INSIDE_BLOCK)


def hook_thread_pools(module: ModuleType, undo: contextlib.ExitStack) -> None:
    """Make what is submitted to a `ThreadPoolExecutor` in a trial part of that trial."""

    def carrying(submit: Callable[..., Future[Any]]) -> Callable[..., Future[Any]]:
        def hooked(pool: Executor, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
            scope = CURRENT.get()
            if scope is not None and scope.captures:
                function = functools.partial(_run_with, [each.get() for each in _CARRIED], function)
            return submit(pool, function, *args, **kwargs)

        return hooked

    patch(undo, module.ThreadPoolExecutor, "submit", carrying)


def _run_with(values: list[object], function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    tokens = [variable.set(value) for variable, value in zip(_CARRIED, values)]
    try:
        return function(*args, **kwargs)
    finally:
        for variable, token in zip(_CARRIED, tokens):
            variable.reset(token)
