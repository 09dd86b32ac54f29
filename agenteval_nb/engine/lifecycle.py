"""The life of a trial: call the agent, retry, score, report. Lanes and the watchdog drive it."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import itertools
import math
import re
import threading
from time import perf_counter
from typing import Any

from .._util.async_calls import LOOP_DEPTH, BackgroundLoop, Raised, background_loop, free_depth
from .._util.errors import error_line
from ..model.configs import retry_after
from ..scorers.pass_rule import decide
from ..tracing.scope import CURRENT
from . import outcome
from .agent_call import AGENT, AgentCall
from .outcome import DeadlinePassed
from .run_state import RunState
from .streams import resolved

# A flight, when its call began, and the seconds allowed. Whoever takes it out of `Lifecycle.watched`
# owns the trial: the worker when the call ends, or the watchdog when it gives up.
Deadline = tuple[AgentCall, float, float]

MAX_ABANDONED_THREADS = 500
_LONG_PAUSE = 30
_WRONG_LOOP = re.compile(r"different (event )?loop|Event loop is closed|should be used inside a task")


class GivenUp(Exception):
    """Raised in a worker whose trial the watchdog has taken from it."""


class Lifecycle:
    """Runs one job's trials in this process.

    Args:
        state: The job, and where its trials are reported.
        loop: The loop for async agents and scorers. By default, a background loop.
    """

    def __init__(self, state: RunState, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self.state, self.job, self.meter = state, state.job, state.meter
        self.limit = math.inf if self.job.timeout is None else self.job.timeout
        self.watched: dict[Deadline, bool] = {}
        self.paused_until = 0.0
        self.loop = loop
        self.background: BackgroundLoop | None = None
        self.context = contextvars.copy_context()
        self.context.run(LOOP_DEPTH.set, free_depth())
        self._steps = list(enumerate(self.job.pipeline.steps))
        self._pending = itertools.chain(self.job.to_score(), self.job.new_trials(self.job.ids_to_run()))
        self._call: Any = self.job.agent and self.job.agent.call

    def event_loop(self) -> asyncio.AbstractEventLoop:
        """Return the run's loop. A run that awaits nothing never starts one."""
        if self.loop is None:
            self.background = background_loop(self.context[LOOP_DEPTH])
            self.loop = self.background.loop
        return self.loop

    def next_flight(self) -> AgentCall | None:
        """Take the next trial, unless there is none or the run is stopping."""
        trial = next(self._pending, None)
        if trial is None or (self.state.guarded and not self.state.admit()):
            return None
        # In a live run, a trial with a latency has been answered and only needs scoring.
        return AgentCall(trial, self, AGENT if self._call and trial.latency_ms is None else 0)

    def fly(self, flight: AgentCall) -> AgentCall | None:
        """Run a flight on this thread, and return its retry if it needs one."""
        CURRENT.set(flight)
        if flight.step == AGENT and (not (flight.ready_at or self.paused_until) or self._wait(flight)):
            ticket = (flight, perf_counter(), self.limit)
            self.watched[ticket] = True
            try:
                value = self._call(flight)
                if type(value) is not str:
                    value = resolved(value, flight)
            except BaseException as error:
                value = Raised(error)
            retry = self.land(ticket, value)
            if retry is not None:
                return retry
        self.score(flight)
        return None

    def _wait(self, flight: AgentCall) -> bool:
        """Sit out a backoff or a pause. Return False if the call that timed out is still alive."""
        ticket = self.hold(flight)
        if flight.after is not None:
            flight.after.join(self.patience)
        while (delay := self.delay(flight)) > 0 and not self.state.cancelled.wait(delay):
            pass
        self.release(ticket)
        return self.cleared(flight, flight.after is not None and flight.after.is_alive())

    @property
    def patience(self) -> float:
        """The seconds that a retry waits for the call that timed out to end."""
        return max(self.limit, 1.0)

    def delay(self, flight: AgentCall) -> float:
        """Return the seconds until a flight may call the agent."""
        return max(flight.ready_at, self.paused_until) - perf_counter()

    def cleared(self, flight: AgentCall, overlaps: bool) -> bool:
        """After a wait, decide whether the call goes ahead. If not, the trial keeps its last failure."""
        if not flight.ready_at:
            return True
        if overlaps or not self.state.admit(retry=True):
            flight.step = 0
            return False
        flight.retry = flight.trial.retries = flight.trial.retries + 1
        return True

    def hold(self, flight: AgentCall) -> Deadline:
        """Let the watchdog know of a flight that is waiting, with no deadline."""
        ticket = (flight, perf_counter(), math.inf)
        self.watched[ticket] = True
        return ticket

    def release(self, ticket: Deadline) -> None:
        """Take back a waiting flight, or raise `GivenUp` if the run was cancelled meanwhile."""
        if not self.watched.pop(ticket, False):
            raise GivenUp
        ticket[0].stalled = 0.0
        if self.state.cancelled.is_set():
            self.cancel(ticket)
            raise GivenUp

    def land(self, ticket: Deadline, value: Any) -> AgentCall | None:
        """Take the result of an agent's call, and return its retry if it needs one."""
        flight, began, limit = ticket
        seconds = perf_counter() - began
        if not self.watched.pop(ticket, False):
            raise GivenUp
        trial, flight.step = flight.trial, 0
        trial.latency_ms = seconds * 1000 + (trial.latency_ms or 0.0)
        if flight.spans or flight.stalled or flight.transcript is not None:
            outcome.record_steps(flight)
        if seconds - flight.stalled > limit:
            return self._failed(flight, DeadlinePassed(limit))
        if type(value) is Raised:
            return self._failed(flight, value.error)
        if flight.retry:
            outcome.clear_failure(trial)
        if type(value) is str:
            trial.output = trial.answer = value
        else:
            outcome.record_output(flight, value)
        return None

    def _failed(self, flight: AgentCall, error: BaseException) -> AgentCall | None:
        outcome.record_failure(flight.trial, error)
        if isinstance(error, RuntimeError) and _WRONG_LOOP.search(error_line(error)):
            self.state.note(
                "loop",
                "The agent uses an async object that belongs to another event loop. "
                "Use `await aevaluate(...)`, which runs on the caller's loop, or make the object afresh.",
            )
            return None
        wait = None if self.job.retry is None else self.job.retry.wait_after(error, flight.trial.retries + 1)
        if wait is None:
            return None
        if pause := retry_after(error):
            self.paused_until = max(self.paused_until, perf_counter() + pause)
            if pause >= _LONG_PAUSE:
                self.state.note("pause", f"A Retry-After paused all workers for {pause:g} s.")
        retry = flight.successor(AGENT)
        retry.ready_at = perf_counter() + wait
        return retry

    def score(self, flight: AgentCall) -> None:
        """Run the pipeline's steps from the flight's own, and report the trial."""
        trial, resolve = flight.trial, flight.resolve
        flight.role = "judge"
        if self.job.blank_fails and trial.failure_type is None:
            output = trial.output
            if output is None or (isinstance(output, str) and not output.strip()):
                trial.failure_type = "empty_output"
        for position, step in self._steps[flight.step :] if flight.step else self._steps:
            ticket = None
            if not step.quick:
                flight.step, flight.stalled = position, 0.0
                ticket = (flight, perf_counter(), step.longest or self.job.pipeline.timeout or math.inf)
                self.watched[ticket] = True
            try:
                scores = step.score(trial, resolve)
            except BaseException as error:
                scores = step.on_error(trial, error)
            if ticket is not None and not self.watched.pop(ticket, False):
                raise GivenUp
            trial.scores += scores
        if flight.spans:
            flight.hand_in_spans()
        decide(trial)
        self.state.report(trial)

    # The rest runs on the watchdog's thread, with a ticket that it has taken.

    def expire(self, ticket: Deadline) -> AgentCall:
        """Give up on a call that is past its deadline, and return the flight that carries on."""
        flight, _, limit = ticket
        stuck = flight.awaited is None and isinstance(flight.worker, threading.Thread)
        self.give_up(ticket)
        if stuck:
            self._abandon(flight.worker)
        if flight.step != AGENT:
            flight.trial.scores += self._steps[flight.step][1].on_error(flight.trial, DeadlinePassed(limit))
            return flight.successor(flight.step + 1)
        retry = self._failed(flight, DeadlinePassed(limit))
        if retry is None:
            return flight.successor(0)
        retry.after = flight.worker
        return retry

    def _abandon(self, thread: threading.Thread) -> None:
        abandoned = self.state.abandoned
        abandoned[:] = [other for other in (*abandoned, thread) if other.is_alive()]
        if len(abandoned) >= MAX_ABANDONED_THREADS:
            self.state.cancel(f"{MAX_ABANDONED_THREADS} calls that timed out are still running")

    def give_up(self, ticket: Deadline) -> None:
        """Take what a flight has done so far, and cancel what it is awaiting."""
        flight, began, _ = ticket
        flight.given_up = True
        if flight.step == AGENT:
            flight.trial.latency_ms = (perf_counter() - began) * 1000 + (flight.trial.latency_ms or 0.0)
            outcome.record_steps(flight)
        flight.hand_in_spans()
        awaited = flight.awaited
        with contextlib.suppress(RuntimeError):  # the caller's loop may have closed
            if awaited is not None:
                awaited.cancel()
            elif isinstance(flight.worker, asyncio.Task):
                flight.worker.get_loop().call_soon_threadsafe(flight.worker.cancel)

    def cancel(self, ticket: Deadline) -> None:
        """Give up on a flight because the run is cancelled, and report its trial as such."""
        self.give_up(ticket)
        outcome.record_cancelled(ticket[0])
        self.state.report(ticket[0].trial)
