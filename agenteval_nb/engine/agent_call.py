"""One call of the agent for one trial, and the scoring that follows it."""

from __future__ import annotations

import dataclasses
import threading
import time
from collections.abc import Awaitable
from typing import TYPE_CHECKING, Any, NamedTuple

from .._util.async_calls import Raised, submit
from ..model.span import Span
from ..model.suite import EvalTrace
from ..model.trial import Trial
from ..tracing.scope import Scope

if TYPE_CHECKING:
    from .lifecycle import Lifecycle

AGENT = -1
# With one lock for all trials, workers would queue behind whichever lost the GIL while holding it.
_MERGING = [threading.Lock() for _ in range(251)]


class Reply(NamedTuple):
    """An output that comes with a trace of its own, as a target's does."""

    output: Any
    trace: EvalTrace | None


class AgentCall(Scope):
    """A trial in the hands of one worker. When that worker is given up on, a new flight takes over.

    Attributes:
        step: `AGENT`, or the position of the pipeline's step that is running or is next.
        ready_at: When a retry may begin, on the `perf_counter` clock. 0 for a first call.
        after: The abandoned thread or task that must end before a retry begins.
        worker: The thread or task that is running it.
        awaited: What its thread is waiting for on the event loop, if anything.
        stalled: The seconds of its present call during which others blocked the event loop.
        given_up: Whether it timed out or was cancelled. Nothing that it returns is used then.
        holds_lane: Whether an async lane waits for it to be scored before taking another trial.
    """

    __slots__ = (
        "after",
        "awaited",
        "given_up",
        "holds_lane",
        "ready_at",
        "runner",
        "stalled",
        "step",
        "worker",
    )

    def __init__(self, trial: Trial, runner: Lifecycle, step: int) -> None:
        # Scope's fields are set here, as a call of its __init__ would be felt in a run of instant trials.
        self.trial = trial
        self.meter = runner.meter
        self.spans = []
        self.role = "agent"
        self.retry = trial.retries
        self.transcript = None
        self.runner = runner
        self.step = step
        self.ready_at = self.stalled = 0.0
        self.after: Any = None
        self.worker: Any = None
        self.awaited: Any = None
        self.given_up = False
        self.holds_lane = True

    def successor(self, step: int) -> AgentCall:
        """Return the flight that carries this one's trial on from `step`."""
        flight = AgentCall(self.trial, self.runner, step)
        flight.holds_lane = self.holds_lane
        return flight

    def resolve(self, awaitable: Awaitable[Any]) -> Any:
        """Wait on this thread for something to be awaited on the run's loop."""
        self.awaited = submit(awaitable, self.runner.event_loop())
        try:
            outcome = self.awaited.result()
        finally:
            self.awaited = None
        if type(outcome) is Raised:
            raise outcome.error
        return outcome

    def hand_in_spans(self) -> None:
        """Move the spans to the trial. One that is still running is handed in as cut off."""
        with _MERGING[self.trial.id % len(_MERGING)]:
            spans, self.spans = self.spans, []
            spans = [self._cut_off(span) if span.status == "running" else span for span in spans]
            self.trial.spans += tuple([span for span in spans if span.role == "agent"])
            self.trial.side_spans += tuple([span for span in spans if span.role != "agent"])

    def _cut_off(self, span: Span) -> Span:
        cost = 0.0 if span.kind == "llm" and self.given_up else None
        return dataclasses.replace(
            span, status="error", error_type="CancelledError", end=time.perf_counter_ns(), cost_usd=cost
        )

    def charged(self, span: Span) -> None:
        """Count a model call that ended after its spans were handed in: late spend is still spend."""
        with _MERGING[self.trial.id % len(_MERGING)]:
            if not self.given_up and any(held is span for held in reversed(self.spans)):
                return
            if self.runner.state.ended.is_set():
                return
            self.spans = [held for held in self.spans if held is not span]
            field = "spans" if span.role == "agent" else "side_spans"
            others = [
                held
                for held in getattr(self.trial, field)
                if (held.start, held.name) != (span.start, span.name)
            ]
            setattr(self.trial, field, tuple(sorted([*others, span], key=lambda held: held.start or 0)))
        self.runner.state.amend(self.trial)
