"""Steps that are made while a run is going, but that no trial can claim.

They come from a long-lived worker, from work that a finished trial left behind, or from code that has
nothing to do with the run. Which it is cannot be told, so they are counted and kept to the provider's pace,
but never cached, stopped or taken as a reason to stop a run.
"""

import asyncio
import contextlib
import os
import threading
from collections.abc import Hashable, Iterator, Sequence
from typing import Protocol

from ..model.caseset import CaseSet
from ..model.span import Span
from ..model.trial import Trial
from .admission import Admission
from .scope import OUTSIDE_TRIALS, Scope

NO_TRIAL = Trial(CaseSet([None]), 0, 0, attempt=0)
_SPANS_KEPT = 256  # only so that a step which several sources see counts once


def shows_tool_use(span: Span) -> bool:
    """Whether a step is a tool call, or a model call that asked for one or may have."""
    return span.kind == "tool" or not {"tool_calls", "unreadable"}.isdisjoint(span.attributes or ())


class Run(Protocol):
    """A run that is going."""

    capture: bool
    admission: Admission | None

    @property
    def model(self) -> str | None:
        """The model that `llm_call` assumes."""

    def note_unattributed(self, span: Span) -> None:
        """Learn of a tool call that has begun, or a model call that has ended."""


class Unattributed(Scope):
    """Passes steps on to the runs that they may belong to."""

    __slots__ = ("runs",)

    def __init__(self, runs: Sequence[Run] = ()) -> None:
        super().__init__(NO_TRIAL, self)
        self.runs = runs

    @property
    def is_held(self) -> bool:
        """Whether one of its requests is waiting for a provider."""
        holds = None if self.admission is None else self.admission.holds.get(self)
        return holds is not None and holds.waiting > 0

    @property
    def model(self) -> str | None:
        """The model that `llm_call` assumes."""
        return next((run.model for run in self.runs), None)

    @property
    def captures(self) -> bool:
        return any(run.capture for run in self.runs)

    @property
    def attributed(self) -> bool:
        return False

    def open(self, kind: str, name: str) -> Span:
        if len(self.spans) > 2 * _SPANS_KEPT:
            del self.spans[:_SPANS_KEPT]
        span = super().open(kind, name)
        if kind == "tool":
            self.charge(self, span)
        return span

    def charge(self, scope: Scope, span: Span) -> None:
        """Tell the runs of a step."""
        for run in self.runs:
            run.note_unattributed(span)


class _OutsideTrials(Unattributed):
    """Stands for every run of the process."""

    __slots__ = ()

    def recorder(self) -> Scope | None:
        """Leave out the main thread, which runs the user's other cells, unless a run is on its event loop."""
        if threading.current_thread() is not threading.main_thread():
            return self
        with contextlib.suppress(RuntimeError):
            if asyncio.get_running_loop() in [loop for _, loop in _going.copy().values()]:
                return self
        return None


_outside = _OutsideTrials()
_going: dict[Run, tuple[Hashable, asyncio.AbstractEventLoop | None]] = {}
_lock = threading.Lock()


def is_held_outside_trials() -> bool:
    """Whether a request from a thread that belongs to no trial is waiting for a provider."""
    return _outside.is_held


@contextlib.contextmanager
def listening(run: Run, whole: Hashable, loop: asyncio.AbstractEventLoop | None) -> Iterator[None]:
    """Tell a run of the steps that are made outside any trial during the block.

    Args:
        whole: The same for the batches of one run, of which only one is told.
        loop: The caller's event loop, if the run is on it.
    """
    with _lock:
        _going[run] = (whole, loop)
        _update()
    try:
        yield
    finally:
        with _lock:
            _going.pop(run, None)
            _update()


def _update() -> None:
    _outside.runs = list({whole: run for run, (whole, _) in _going.items()}.values())
    admissions = [run.admission for run in _going if run.admission is not None]
    _outside.admission = max(admissions, key=lambda admission: admission.patience, default=None)
    OUTSIDE_TRIALS[:] = [_outside] if _going else []
    if not _going:
        _outside.spans = []


def _after_fork() -> None:
    global _lock
    _lock = threading.Lock()
    _going.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
