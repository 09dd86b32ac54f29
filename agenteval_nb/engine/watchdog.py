"""The one thread that keeps a run's deadlines, and ends the run."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import threading
from time import perf_counter

from .._util.async_calls import submit
from .._util.bulk import set_bulk
from .._util.errors import error_line
from ..tracing.pricing import is_priced
from ..tracing.scope import ON_UNATTRIBUTED
from .agent_call import AGENT, AgentCall
from .lifecycle import Deadline, Lifecycle
from .run_state import RunState
from .stalls import LoopProbe
from .workers import TaskWorkers, ThreadWorkers

TICK = 0.02
LOOP_GRACE = 5.0
_WORTH_NAMING = 0.15
_BULK_PER_SECOND = 5_000


def start_here(state: RunState, loop: asyncio.AbstractEventLoop | None = None) -> None:
    """Start a state's job in this process, and return at once.

    Args:
        state: The job, and where its trials are reported.
        loop: The loop of the calling thread, for async agents and scorers. By default, a background loop.
    """
    if state.job.agent is not None:
        load_prices()
    watchdog = _Watchdog(Lifecycle(state, loop))
    threading.Thread(target=watchdog.run, name="agenteval-watchdog", daemon=True).start()


@functools.cache
def load_prices() -> None:
    """Reading the table takes a third of a second, which must not be on the first trials' clocks."""
    is_priced("gpt-4o", {})


class _Watchdog:
    def __init__(self, runner: Lifecycle) -> None:
        self._runner, self._state = runner, runner.state
        agent = runner.job.agent
        self._on_tasks = agent is not None and agent.on_loop
        self._lanes = TaskWorkers(runner) if self._on_tasks else ThreadWorkers(runner)
        self._pulse = None if runner.loop is None else LoopProbe(runner.loop, threading.get_ident())
        self._holder: AgentCall | None = None
        self._held = self._orphaned = 0.0
        self._milestone, self._reached_at = 0, 0.0

    def run(self) -> None:
        try:
            if self._runner.job.agent is not None:
                ON_UNATTRIBUTED.add(self._state.note_unattributed)
            self._mind_pace()
            self._lanes.start()
            while not self._lanes.drained.wait(TICK) and not self._state.cancelled.is_set():
                self._mind_loop()
                self._keep_deadlines()
                self._mind_pace()
        except BaseException as error:
            self._state.cancel(f"the engine failed with {error_line(error)}")
        try:
            if self._state.cancelled.is_set():
                self._sweep()
            self._lanes.close()
            self._close_agent()
        finally:
            ON_UNATTRIBUTED.discard(self._state.note_unattributed)
            set_bulk(self, False)
            self._state.close()

    def _mind_pace(self) -> None:
        """Count a large run as bulk for as long as its trials are next to instant."""
        done, now = len(self._state.done), perf_counter()
        if done >= self._milestone:
            self._milestone, self._reached_at = done + _BULK_PER_SECOND, now
        set_bulk(self, self._runner.job.planned >= _BULK_PER_SECOND and now - self._reached_at < 1)

    def _keep_deadlines(self) -> None:
        watched, now = self._runner.watched, perf_counter()
        for ticket in watched.copy():
            flight, began, limit = ticket
            if now - began - flight.stalled > limit and watched.pop(ticket, False):
                self._lanes.resume(self._runner.expire(ticket))

    def _sweep(self) -> None:
        """Cancel what is in flight. The second pass catches workers that were between two calls."""
        for _ in range(2):
            for ticket in self._runner.watched.copy():
                if self._runner.watched.pop(ticket, False):
                    self._runner.cancel(ticket)
            self._lanes.drained.wait(TICK)

    def _close_agent(self) -> None:
        agent, loop = self._runner.job.agent, self._runner.loop
        if agent is not None and agent.close is not None and loop is not None:
            with contextlib.suppress(TimeoutError, RuntimeError):
                submit(agent.close(self._runner), loop).result(0.3)

    def _on_loop(self) -> list[Deadline]:
        return [
            ticket
            for ticket in self._runner.watched.copy()
            if ticket[0].awaited is not None or (self._on_tasks and ticket[0].step == AGENT)
        ]

    def _mind_loop(self) -> None:
        """Extend the deadlines of the trials that a blocked loop holds up, and name the blocker."""
        runner, now = self._runner, perf_counter()
        if runner.background is not None and (self._pulse is None or self._pulse.loop is not runner.loop):
            self._pulse = LoopProbe(runner.background.loop, runner.background.thread.ident)
        stall = 0.0 if self._pulse is None else self._pulse.stall(now)
        if self._pulse is None or not stall:
            self._holder, self._orphaned = None, 0.0
            return
        holder, place = self._pulse.holder()
        for flight, began, _ in self._on_loop():
            if flight is not holder:
                flight.stalled += min(stall, now - began)
        self._held = stall + (self._held if holder is self._holder else 0.0)
        self._holder = holder
        if holder is not None and holder.runner is runner and self._held > _WORTH_NAMING:
            self._state.note(
                "stall",
                f"Case {holder.trial.case_id} blocked the event loop in {place or 'async code'}, which "
                "holds up every other trial. Make that function a plain `def`, or await its slow call.",
            )
        alive = holder is not None and any(ticket[0] is holder for ticket in holder.runner.watched.copy())
        self._orphaned = 0.0 if alive else self._orphaned + TICK
        if runner.background is not None and (self._orphaned > LOOP_GRACE or runner.background.retired):
            self._leave_loop()

    def _leave_loop(self) -> None:
        """Abandon a loop that is blocked for good, and begin its trials again on a new one."""
        runner = self._runner
        assert runner.background is not None
        runner.background.retire()
        runner.loop, self._orphaned = None, 0.0
        stranded = self._on_loop()
        runner.event_loop()
        for ticket in stranded:
            if runner.watched.pop(ticket, False):
                flight, trial = ticket[0], ticket[0].trial
                runner.give_up(ticket)
                successor = flight.successor(flight.step)
                if flight.step == AGENT and trial.spans:
                    successor.ready_at = perf_counter()  # a retry, so its steps are told from those cut off
                self._lanes.resume(successor)
        self._state.note("retired", "The event loop stayed blocked, so its trials began again on a new one.")
