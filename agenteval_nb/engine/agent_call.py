"""One call of the agent for one trial, and the scoring that follows it."""

import asyncio
import concurrent.futures
import dataclasses
import inspect
import io
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Iterator
from types import CoroutineType
from typing import Any, NamedTuple

from .._util.async_calls import RunLoop, submit, unwrap
from .._util.errors import AgentFailure
from ..model.span import Span
from ..model.suite import EvalTrace
from ..model.trial import Trial
from ..tracing.admission import Admission
from ..tracing.dedupe import is_outer_record
from ..tracing.http.cache import ReplyCache
from ..tracing.pricing import ESTIMATE, price_call
from ..tracing.scope import OUTSIDE_TRIALS, SCORING, UNSENT, Scope
from .environment import Environment
from .run_state import RunState

SET_UP, AGENT = -2, -1
MAX_PIECES = 5_000_000


class GivenUp(Exception):
    """Raised in a worker whose trial the watchdog has taken from it."""


class Reply(NamedTuple):
    """An output that comes with a trace of its own, as a target's does."""

    output: Any
    trace: EvalTrace | None


class AgentCall(Scope):
    """A trial in the hands of one worker. When that worker is given up on, a successor takes over.

    Its `wait` and `sleep` suspend on an event loop and block on a thread. That is the only difference
    between a sync and an async trial.

    Attributes:
        stage: `SET_UP`, `AGENT`, or the position of the scorer that is running or is next. The teardown
            follows the last scorer.
        retry_at: When a retry may begin, on the `perf_counter` clock. 0 for a first call.
        after: The abandoned thread or task that must end before a retry begins.
        next_try: The retry that follows it, once it has failed.
        worker: The thread or task that is running it.
        awaited: What its thread is waiting for on the event loop, if anything.
        stalled: The seconds of its present stage during which others blocked the event loop.
    """

    __slots__ = (
        "after",
        "awaited",
        "environment",
        "loop",
        "next_try",
        "on_loop",
        "retry_at",
        "stage",
        "stalled",
        "state",
        "worker",
    )

    def __init__(
        self, trial: Trial, stage: int, state: RunState, admission: Admission | None, loop: RunLoop
    ) -> None:
        self.trial, self.meter, self.admission = trial, state.meter, admission
        self.spans, self.role, self.transcript, self.prompts = [], "agent", None, None
        self.retry, self.stage, self.state, self.loop = trial.retries, stage, state, loop
        self.retry_at = self.stalled = 0.0
        self.requested = None
        self.given_up = self.on_loop = False
        self.after: threading.Thread | asyncio.Task[None] | None = None
        self.worker: threading.Thread | asyncio.Task[None] | None = None
        self.next_try: AgentCall | None = None
        self.awaited: concurrent.futures.Future[Any] | None = None
        self.environment: Environment | None = None

    def successor(self, stage: int) -> AgentCall:
        """Return the call that carries this one's trial on from `stage`."""
        call = AgentCall(self.trial, stage, self.state, self.admission, self.loop)
        call.environment = self.environment
        return call

    @property
    def env(self) -> Any:
        """What `environment=` gave the trial."""
        return None if self.environment is None else self.environment.value

    @property
    def captures(self) -> bool:
        return self.state.capture

    @property
    def cache(self) -> ReplyCache | None:
        return self.state.cache

    def begin_scoring(self) -> None:
        """Charge what the calling context does from now on to the judges."""
        self.role = "judge"
        SCORING.set(self)

    def recorder(self) -> Scope | None:
        """Return this call while its agent or its scorers run. Work that outlives them is unattributed."""
        state = self.state
        if state.ended.is_set():
            return OUTSIDE_TRIALS[0].recorder() if OUTSIDE_TRIALS else None
        if self.given_up:
            return state.left_behind if _is_surviving_task(self.worker) else self
        if self.stage < 0:
            return self
        is_expected = self.role == "environment" or SCORING.get() is self
        return self if is_expected and not state.has(self.trial.id) else state.left_behind

    def resolve(self, awaitable: Awaitable[Any]) -> Any:
        """Block this thread until something has been awaited on the run's loop."""
        self.awaited = submit(awaitable, self.loop.get())
        try:
            return unwrap(self.awaited.result())
        finally:
            self.awaited = None

    async def sleep(self, seconds: float) -> None:
        """Wait for some time, or raise `GivenUp` if the run is cancelled meanwhile."""
        if self.on_loop:
            await asyncio.sleep(seconds)
        elif self.state.cancelled.wait(seconds):
            raise GivenUp

    async def wait(self, value: object) -> Any:
        """Return what the user's code has returned, once it is awaited and a stream's pieces are joined."""
        while type(value) is not str:
            if type(value) is CoroutineType:
                value = await value if self.on_loop else self.resolve(value)
            elif isinstance(value, Iterator) and not isinstance(value, io.IOBase):
                pieces: list[Any] = []
                for piece in value:
                    self._add_piece(pieces, piece)
                return _joined(pieces)
            elif inspect.isawaitable(value):
                value = _awaited(value)
            elif isinstance(value, AsyncIterator):
                value = self._gather(value)
            else:
                break
        return value

    async def _gather(self, stream: AsyncIterator[Any]) -> Any:
        pieces: list[Any] = []
        async for piece in stream:
            self._add_piece(pieces, piece)
        return _joined(pieces)

    def _add_piece(self, pieces: list[Any], piece: object) -> None:
        if self.given_up or len(pieces) >= MAX_PIECES:
            message = f"the answer had not ended after {len(pieces):,} pieces"
            raise AgentFailure(message, failure_type="endless_output")
        if piece is not None:
            pieces.append(piece)

    def hand_in_spans(self) -> None:
        """Move the spans to the trial. One that is still running is handed in as cut off."""
        with self.state.spans_lock:
            held, self.spans = self.steps(), []
            spans = [
                self._cut_off(span) if span.status == "running" else span
                for span in held
                if span.status != "running" or not is_outer_record(span, held)
            ]
            if self.state.checks_tools and any(map(_is_unreadable, spans)):
                self.trial.tools_unseen = "a model's reply could not be read"
            self.trial.spans += tuple([span for span in spans if span.role == "agent"])
            self.trial.side_spans += tuple([span for span in spans if span.role != "agent"])

    def _cut_off(self, span: Span) -> Span:
        """Return a running step as it stands. The budget is charged an estimate until a model call ends."""
        notes = dict(span.attributes or {})
        cut = dataclasses.replace(
            span,
            status="error",
            error_type="CancelledError",
            end=time.perf_counter_ns(),
            attributes=notes or None,
        )
        if span.kind != "llm":
            return cut
        if notes.pop(UNSENT, False):
            cut.cost_usd = 0.0
            return cut
        cut.add_attributes(incomplete=True)
        cut.cost_usd = price_call(cut, self.state.meter.prices)
        self.state.meter.count(cut)
        span.add_attributes(**{ESTIMATE: (cut.attributes or {}).get(ESTIMATE)})
        return cut

    def charged(self, span: Span) -> None:
        """Count a model call that ended after its spans were handed in: late spend is still spend."""
        with self.state.spans_lock:
            if not self.given_up and any(held is span for held in reversed(self.spans)):
                return
            if self.state.ended.is_set():
                return
            self.spans = [held for held in self.spans if held is not span]
            field = "spans" if span.role == "agent" else "side_spans"
            others = [
                held
                for held in getattr(self.trial, field)
                if (held.start, held.name) != (span.start, span.name)
            ]
            setattr(self.trial, field, tuple(sorted([*others, span], key=lambda held: held.start or 0)))
        self.state.amend(self.trial)


async def _awaited(awaitable: Awaitable[Any]) -> Any:
    return await awaitable


def _is_surviving_task(worker: object) -> bool:
    """Whether the caller is a task that has outlived a cancelled trial, and so may be serving others."""
    try:
        return isinstance(worker, asyncio.Task) and worker.done() and asyncio.current_task() is not None
    except RuntimeError:  # it is a thread
        return False


def _is_unreadable(span: Span) -> bool:
    return span.role == "agent" and "unreadable" in (span.attributes or ())


def _joined(pieces: list[Any]) -> Any:
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces
