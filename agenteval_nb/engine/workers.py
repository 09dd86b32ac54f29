"""The workers. A lane runs one trial after another, so there are `concurrency` of them."""

from __future__ import annotations

import asyncio
import queue
import threading
from collections.abc import Callable
from time import perf_counter
from typing import Any

from .._util.async_calls import Raised
from .._util.errors import error_line
from ..tracing.scope import CURRENT
from .agent_call import AGENT, AgentCall
from .lifecycle import Deadline, GivenUp, Lifecycle
from .streams import awaited

_QUICK_SCORING = 0.001
_MAX_BACKLOG = 256


class ThreadWorkers:
    """Daemon threads that each pull their next trial themselves.

    Attributes:
        drained: Set when no lane has anything left to do.
    """

    def __init__(self, runner: Lifecycle) -> None:
        self.runner = runner
        self.drained = threading.Event()
        self._busy = 0
        self._lock = threading.Lock()

    def start(self) -> None:
        """Begin. Each thread starts the next once it has found work, so a small run starts few."""
        self._count(+1)
        self._spawn(None, self.runner.job.concurrency - 1)

    def resume(self, flight: AgentCall) -> None:
        """Carry on in a lane whose worker was given up on."""
        self._spawn(flight, 0)

    def close(self) -> None:
        """Let idle workers go."""

    def _count(self, change: int) -> None:
        with self._lock:
            self._busy += change
            if not self._busy:
                self.drained.set()

    def _spawn(self, flight: AgentCall | None, more: int) -> None:
        threading.Thread(
            target=self._guarded, args=(self._work, flight, more), name="agenteval-worker", daemon=True
        ).start()

    def _guarded(self, work: Callable[..., None], *args: Any) -> None:
        try:
            work(*args)
        except GivenUp:
            pass
        except BaseException as error:
            self.runner.state.cancel(f"a worker failed with {error_line(error)}")

    def _work(self, flight: AgentCall | None, more: int) -> None:
        runner, me = self.runner, threading.current_thread()
        fresh_context, fly, next_flight = runner.context.copy, runner.fly, runner.next_flight
        flight = flight or next_flight()
        if flight is not None and more:
            self._count(+1)
            self._spawn(None, more - 1)
        while flight is not None:
            flight.worker = me
            flight = fresh_context().run(fly, flight) or next_flight()
        self._count(-1)


class TaskWorkers(ThreadWorkers):
    """Lanes for an async agent: each trial is a task, which starts its lane's next as it ends.

    Users' scorers may block, so they run on threads. While those keep up, a lane does not wait for them.
    """

    def __init__(self, runner: Lifecycle) -> None:
        super().__init__(runner)
        self._score_inline = runner.job.pipeline.quick
        self._to_score: queue.SimpleQueue[AgentCall | None] = queue.SimpleQueue()
        self._scoring: set[int] = set()
        self._scorers = 0
        self._scoring_is_quick = False

    def start(self) -> None:
        self._count(+1)
        for _ in range(self.runner.job.concurrency):
            flight = self.runner.next_flight()
            if flight is None:
                break
            self._count(+1)
            self._send(flight)
        self._count(-1)

    def resume(self, flight: AgentCall) -> None:
        if flight.trial.id in self._scoring:
            self._spawn(flight, 0)  # in place of the scoring thread that was given up on
        else:
            self._send(flight)

    def close(self) -> None:
        for _ in range(self._scorers):
            self._to_score.put(None)

    def _send(self, flight: AgentCall | None) -> None:
        """Carry a lane on with `flight`, from any thread."""
        if flight is None:
            self._count(-1)
        elif flight.step == AGENT:
            loop = self.runner.event_loop()
            loop.call_soon_threadsafe(self._launch, loop, self.runner.hold(flight))
        else:
            self._score_on_thread(flight)

    def _launch(self, loop: asyncio.AbstractEventLoop, ticket: Deadline) -> None:
        ticket[0].worker = loop.create_task(self._fly(loop, ticket), context=self.runner.context.copy())

    async def _fly(self, loop: asyncio.AbstractEventLoop, ticket: Deadline) -> None:
        runner, flight = self.runner, ticket[0]
        CURRENT.set(flight)
        try:
            overlaps = (flight.ready_at or runner.paused_until) and await self._wait(flight)
            runner.release(ticket)
            following = None
            if runner.cleared(flight, bool(overlaps)):
                ticket = (flight, perf_counter(), runner.limit)
                runner.watched[ticket] = True
                try:
                    value = await runner.job.agent.call(flight)  # type: ignore[union-attr]
                    if type(value) is not str:
                        value = await awaited(value, flight)
                except BaseException as error:
                    value = Raised(error)
                following = runner.land(ticket, value)
            flight.worker = None  # its context holds the flight, and a cycle would outlive them
            if following is None and not self._scored(flight):
                return
            following = following or runner.next_flight()
            if following is not None and following.step == AGENT:
                self._launch(loop, runner.hold(following))
            else:
                self._send(following)
        except GivenUp:
            pass
        except BaseException as error:
            if not flight.given_up:
                runner.state.cancel(f"a worker failed with {error_line(error)}")

    async def _wait(self, flight: AgentCall) -> bool:
        """Sit out a backoff or a pause. Return whether the call that timed out is still alive."""
        earlier = flight.after if flight.after is not None and not flight.after.done() else None
        if earlier is not None and earlier.get_loop() is asyncio.get_running_loop():
            await asyncio.wait([earlier], timeout=self.runner.patience)
        while (delay := self.runner.delay(flight)) > 0:
            await asyncio.sleep(delay)
        return earlier is not None and not earlier.done()

    def _scored(self, flight: AgentCall) -> bool:
        """See to a flight's scoring, and return whether its lane may go on at once."""
        if self._score_inline:
            self.runner.score(flight)
            return True
        goes_on = self._scoring_is_quick and len(self._scoring) < _MAX_BACKLOG
        if goes_on:
            flight.holds_lane = False
            self._count(+1)
        self._score_on_thread(flight)
        return goes_on

    def _score_on_thread(self, flight: AgentCall) -> None:
        with self._lock:
            self._scoring.add(flight.trial.id)
            short = self._scorers < min(len(self._scoring), self.runner.job.concurrency)
            self._scorers += short
        self._to_score.put(flight)
        if short:
            self._spawn(None, 0)

    def _work(self, flight: AgentCall | None, more: int) -> None:
        runner, me = self.runner, threading.current_thread()
        flight = flight or self._to_score.get()
        while flight is not None:
            flight.worker, began = me, perf_counter()
            if runner.state.cancelled.is_set():
                runner.cancel((flight, began, 0.0))
            else:
                runner.context.copy().run(runner.fly, flight)
            self._scoring_is_quick = perf_counter() - began < _QUICK_SCORING
            self._scoring.discard(flight.trial.id)
            self._send(runner.next_flight() if flight.holds_lane else None)
            flight = self._to_score.get()
