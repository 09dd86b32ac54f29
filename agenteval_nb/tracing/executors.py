"""Carrying the running trial into the pools that an agent hands work to."""

import contextlib
import functools
import sys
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
            if _is_of_interpreters(pool):  # those can neither be sent a trial nor import this package
                return submit(pool, function, *args, **kwargs)
            return submit(pool, _carried(function, name == "ThreadPoolExecutor", hooks), *args, **kwargs)

        return hooked

    patch(undo, getattr(module, name), "submit", carrying)


def _is_of_interpreters(pool: object) -> bool:
    module = sys.modules.get("concurrent.futures.interpreter")
    return isinstance(pool, getattr(module, "InterpreterPoolExecutor", ()))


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
        return for_another_thread(function)
    if scope.admission is None or isinstance(function, RecordedFunction):  # a monitor only observes
        return function
    return RecordedFunction(function, scope, hooks)


def hook_anyio(module: ModuleType, undo: contextlib.ExitStack) -> None:
    """Do the same for AnyIO's threads, on which Pydantic AI runs sync tools. A cancelled one runs on."""
    backend = getattr(module, "AsyncIOBackend", object)
    original = vars(backend).get("run_sync_in_worker_thread")
    if isinstance(original, classmethod):

        def hooked(kind: type, func: Function, *args: Any, **kwargs: Any) -> object:
            return original.__func__(kind, for_another_thread(func), *args, **kwargs)

        replacement: Any = classmethod(hooked)
        backend.run_sync_in_worker_thread = replacement  # type: ignore[union-attr]
        undo.callback(setattr, backend, "run_sync_in_worker_thread", original)


def for_another_thread(function: Function) -> Function:
    """Return a function that is part of the running trial, and keeps its environment, wherever it runs."""
    scope = CURRENT.get()
    if scope is None:
        return function
    # What a set-up starts, such as a server, runs until the teardown ends it.
    environment = None if scope.role == "environment" else scope.environment
    in_use = contextlib.nullcontext if environment is None else functools.partial(environment.used_by, scope)
    return functools.partial(_run_with, [variable.get() for variable in _CARRIED], in_use, function)


def has_abandoned_work() -> bool:
    """Whether a pool's thread is still working for a trial that has timed out or been cancelled."""
    return any(scope is not None and scope.given_up for scope in _working.copy().values())


def _run_with(
    values: list[object],
    in_use: Callable[[], contextlib.AbstractContextManager[None]],
    function: Function,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    tokens = [variable.set(value) for variable, value in zip(_CARRIED, values)]
    _working[id(tokens)] = CURRENT.get()
    try:
        with in_use():
            return function(*args, **kwargs)
    finally:
        del _working[id(tokens)]
        for variable, token in zip(_CARRIED, tokens):
            variable.reset(token)
