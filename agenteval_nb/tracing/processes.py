"""Bringing back the steps that an agent makes in other processes.

What a trial hands to a process pool is recorded there, and its steps travel back with its result. A process
that is started in any other way can only signal that it made some.
"""

import contextlib
import functools
import mmap
import os
import weakref
from collections.abc import Callable
from types import ModuleType
from typing import Any
lazy import ctypes
lazy from multiprocessing.process import BaseProcess
lazy from multiprocessing.sharedctypes import RawArray

from ..model.span import Span
from .admission import Admission
from .hooks import patch
from .scope import CURRENT, OUTSIDE_TRIALS, CostCounter, Scope
from .unattributed import NO_TRIAL, Unattributed, shows_tool_use

Hooks = Callable[[], contextlib.AbstractContextManager[None]]
type Signals = mmap.mmap | ctypes.Array[ctypes.c_byte]

_KINDS = ("llm", "tool")
_senders: weakref.WeakValueDictionary[bytes, Scope] = weakref.WeakValueDictionary()
# For each run whose trials have started processes, a byte for each of `_KINDS`, which those can set.
_of_forked: weakref.WeakKeyDictionary[CostCounter, Signals] = weakref.WeakKeyDictionary()
_of_spawned: weakref.WeakKeyDictionary[CostCounter, Signals] = weakref.WeakKeyDictionary()


class RecordedFunction:
    """Stands in for a function that is sent to another process."""

    def __init__(self, function: Callable[..., Any], scope: Scope, hooks: Hooks) -> None:
        self.function, self.model, self._hooks = function, scope.meter.model, hooks
        self._key, self._role = os.urandom(8), scope.role
        _senders[self._key] = scope

    def charge(self, scope: Scope, span: Span) -> None:
        """Leave a model call for the run's process to price."""

    def __call__(self, *args: Any, **kwargs: Any) -> _Parcel:
        scope = Scope(NO_TRIAL, self)
        scope.role, token = self._role, CURRENT.set(scope)
        try:
            with self._hooks():
                result = self.function(*args, **kwargs)
        except Exception as error:
            vars(error)["_agenteval_steps"] = _Parcel(self._key, scope.steps(), None)
            raise
        finally:
            CURRENT.reset(token)
        return _Parcel(self._key, scope.steps(), result)


class _Parcel:
    """A result with its steps. When it is unpickled, it hands those over and becomes the result."""

    def __init__(self, key: bytes, spans: list[Span], result: object) -> None:
        self._contents = (key, spans, result)

    def __reduce__(self) -> tuple[object, ...]:
        return _deliver, self._contents


def _deliver(key: bytes, spans: list[Span], result: object) -> object:
    sender = _senders.get(key) or next(iter(OUTSIDE_TRIALS), None)
    for span in spans:
        scope = sender.recorder() if sender is not None and span.role == "agent" else sender
        if scope is not None:
            span.retry = scope.retry
            scope.spans.append(span)
            if span.kind == "llm" or not scope.attributed:
                scope.meter.charge(scope, span)
    return result


class _Signalling:
    """Stands for the run in a child that one of its trials has started."""

    capture, model = True, None
    admission: Admission | None = None

    def __init__(self, signals: Signals) -> None:
        self._signals = signals

    def note_unattributed(self, span: Span) -> None:
        for place, seen in enumerate((span.kind == "llm", shows_tool_use(span))):
            if seen:
                self._signals[place] = 1


def kinds_in_children(meter: CostCounter) -> set[str]:
    """Return the kinds of step that a run's child processes have made without reporting them."""
    shared = [each[meter] for each in (_of_forked, _of_spawned) if meter in each]
    return {kind for signals in shared for place, kind in enumerate(_KINDS) if signals[place]}


def hook_process(hooks: Hooks, module: ModuleType, undo: contextlib.ExitStack) -> None:
    """Have a `multiprocessing.Process` signal its steps even if it is not forked, as by default it is not."""

    def signalling(start: Callable[[BaseProcess], None]) -> Callable[[BaseProcess], None]:
        def hooked(process: BaseProcess) -> None:
            scope = CURRENT.get()
            if scope is None or scope.admission is None or not scope.captures or "run" in vars(process):
                return start(process)
            signals = _of_spawned.get(scope.meter) or _of_spawned.setdefault(
                scope.meter, RawArray(ctypes.c_byte, len(_KINDS))
            )
            vars(process)["run"] = functools.partial(_run_signalling, process, signals, hooks)
            try:
                return start(process)
            finally:
                del vars(process)["run"]

        return hooked

    patch(undo, module.BaseProcess, "start", signalling)


def _run_signalling(process: BaseProcess, signals: Signals, hooks: Hooks) -> None:
    OUTSIDE_TRIALS[:] = [Unattributed([_Signalling(signals)])]
    with hooks():
        type(process).run(process)


def _before_fork() -> None:
    scope = CURRENT.get()
    if scope is not None and scope.admission is not None:
        _of_forked.setdefault(scope.meter, mmap.mmap(-1, len(_KINDS)))


def _in_child() -> None:
    scope = CURRENT.get()
    signals = None if scope is None or scope.admission is None else _of_forked.get(scope.meter)
    OUTSIDE_TRIALS[:] = [] if signals is None else [Unattributed([_Signalling(signals)])]
    if signals is not None:
        CURRENT.set(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
