"""Which trial the running code belongs to, and in which role."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

from .._util.errors import error_line
from ..model.span import Span
from ..model.trial import Trial
from .admission import Admission


class CostCounter(Protocol):
    """What prices a run's model calls and adds up its spend."""

    model: str | None

    def charge(self, scope: Scope, span: Span) -> None:
        """Price a finished model call, and count it."""


class Scope:
    """Collects the spans of one call of an agent and of the scorers that follow it.

    Attributes:
        spans: In the order in which they began.
        admission: What its calls wait for. None where calls are only observed.
        role: Whom calls are charged to, unless `acting_as` says otherwise.
        retry: The number of calls of the agent that came before this one.
        transcript: The conversation so far, if the call is one.
    """

    __slots__ = ("admission", "meter", "retry", "role", "spans", "transcript", "trial")

    def __init__(self, trial: Trial, meter: CostCounter, admission: Admission | None = None) -> None:
        self.trial = trial
        self.meter = meter
        self.admission = admission
        self.spans: list[Span] = []
        self.role = "agent"
        self.retry = 0
        self.transcript: list[dict[str, Any]] | None = None

    def open(self, kind: str, name: str) -> Span:
        """Begin a step."""
        span = Span(kind, name, "running", start=time.perf_counter_ns(), retry=self.retry, role=self.role)
        acting = _ACTING.get()
        if acting is not None and acting[0] is self:
            span.role = acting[1]
            acting[2].append(span)
        self.spans.append(span)
        return span

    def close(self, span: Span, error: BaseException | None = None) -> None:
        """End a step. It failed if `error` is given or its `error_type` is set."""
        if span.end is None:
            span.end = time.perf_counter_ns()
        if error is not None:
            span.error_type = span.error_type or type(error).__name__
            span.error_message = error_line(error)
        span.status = "error" if span.error_type else "success"
        if span.kind == "llm":
            self.meter.charge(self, span)

    def charged(self, span: Span) -> None:
        """Note that a model call has just been charged, in case the trial has already ended."""


CURRENT: ContextVar[Scope | None] = ContextVar("agenteval_nb.scope", default=None)
_ACTING: ContextVar[tuple[Scope | None, str, list[Span]] | None] = ContextVar(
    "agenteval_nb.role", default=None
)


# What the live runs of this process want to be told of a step that no trial can claim: its kind.
ON_UNATTRIBUTED: set[Callable[[str], None]] = set()


def scope_for(kind: str) -> Scope | None:
    """Return where to record a step. An agent's own thread has lost its scope, so runs are told."""
    scope = CURRENT.get()
    if scope is None and ON_UNATTRIBUTED and threading.current_thread() is not threading.main_thread():
        for tell in ON_UNATTRIBUTED.copy():
            tell(kind)
    return scope


@contextmanager
def acting_as(role: str) -> Iterator[list[Span]]:
    """Charge the steps made inside the block to `role`, and yield the list that collects them."""
    spans: list[Span] = []
    token = _ACTING.set((CURRENT.get(), role, spans))
    try:
        yield spans
    finally:
        _ACTING.reset(token)
