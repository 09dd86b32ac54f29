"""Bringing back the steps that an agent makes in other processes.

What a trial hands to a process pool is recorded there, and its steps travel back with its result. A process
that is forked in any other way can only signal that it made some.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import weakref
from collections.abc import Callable
from typing import Any

from ..model.span import Span
from .admission import Admission
from .scope import CURRENT, OUTSIDE_TRIALS, CostCounter, Scope
from .unattributed import NO_TRIAL, Unattributed, shows_tool_use

Hooks = Callable[[], contextlib.AbstractContextManager[None]]

_KINDS = ("llm", "tool")
_senders: weakref.WeakValueDictionary[bytes, Scope] = weakref.WeakValueDictionary()
# For each run that has forked in a trial, a byte for each of `_KINDS`, which its children can set.
_signals: weakref.WeakKeyDictionary[CostCounter, mmap.mmap] = weakref.WeakKeyDictionary()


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
    """Stands for the run in a child that one of its trials has forked."""

    capture, model = True, None
    admission: Admission | None = None

    def __init__(self, signals: mmap.mmap) -> None:
        self._signals = signals

    def note_unattributed(self, span: Span) -> None:
        for place, seen in enumerate((span.kind == "llm", shows_tool_use(span))):
            if seen:
                self._signals[place] = 1


def kinds_in_children(meter: CostCounter) -> set[str]:
    """Return the kinds of step that a run's forked processes have made without reporting them."""
    signals = _signals.get(meter)
    return set() if signals is None else {kind for place, kind in enumerate(_KINDS) if signals[place]}


def _before_fork() -> None:
    scope = CURRENT.get()
    if scope is not None and scope.admission is not None:
        _signals.setdefault(scope.meter, mmap.mmap(-1, len(_KINDS)))


def _in_child() -> None:
    scope = CURRENT.get()
    signals = None if scope is None or scope.admission is None else _signals.get(scope.meter)
    OUTSIDE_TRIALS[:] = [] if signals is None else [Unattributed([_Signalling(signals)])]
    if signals is not None:
        CURRENT.set(None)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
