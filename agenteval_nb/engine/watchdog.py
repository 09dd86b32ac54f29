"""The one thread that keeps a run's deadlines, adds its workers, and ends it."""

import asyncio
import contextlib
import functools
import threading
from time import perf_counter, sleep

from .._util.async_calls import submit
from .._util.errors import error_line
from ..tracing import libraries
from ..tracing.executors import has_abandoned_work
from ..tracing.http.cache import ReplyCache
from ..tracing.pricing import is_priced
from ..tracing.unattributed import is_held_outside_trials, listening
from .admission import RunAdmission
from .agent_call import AGENT, SET_UP, AgentCall
from .job import Job
from .lifecycle import Deadline, Lifecycle
from .run_state import RunState
from .stalls import LoopProbe
from .unseen import settle_tool_checks
from .workers import TaskWorkers, ThreadWorkers

Worker = threading.Thread | asyncio.Task[None] | None
TICK = 0.02
LOOP_GRACE = 5.0
_WORTH_NAMING = 0.15
_WORTH_NAMING_A_LIBRARY = 3.0  # its first call imports modules and builds types, which the user cannot help


def start_here(
    job: Job, state: RunState, admission: RunAdmission, loop: asyncio.AbstractEventLoop | None = None
) -> None:
    """Start a job in this process, and return at once.

    Args:
        loop: The loop of the calling thread, for async agents and scorers. By default, a background loop.
    """
    if job.agent is not None:
        load_prices()
    state.capture, state.cache = job.capture, None if job.cache is None else ReplyCache(job.cache)
    state.checks_tools = job.pipeline.checks_tools
    lifecycle, admission.redone = Lifecycle(job, state, admission, loop), job.redone
    state.left_behind.admission = state.admission = admission
    state.running = lambda: [call.trial for call, _, _ in lifecycle.deadlines.copy()]
    watchdog = _Watchdog(lifecycle)
    threading.Thread(target=watchdog.run, name="agenteval-watchdog", daemon=True).start()


@functools.cache
def load_prices() -> None:
    """Reading the table takes a third of a second, which must not be on the first trials' clocks."""
    is_priced("gpt-4o", {})


def _is_running(worker: Worker) -> bool:
    if isinstance(worker, asyncio.Task):
        return not worker.done() and worker.get_loop().is_running()
    return worker is not None and worker.is_alive()


def _remove_hooks(hooks: contextlib.ExitStack, abandoned: list[Worker], waits: bool = False) -> None:
    """Remove a run's hooks, but not while a call that it gave up on could still call a model."""
    while any(map(_is_running, abandoned)) or has_abandoned_work():
        if not waits:
            later = functools.partial(_remove_hooks, hooks, abandoned, waits=True)
            threading.Thread(target=later, name="agenteval-hooks", daemon=True).start()
            return
        sleep(TICK)
    hooks.close()


class _Watchdog:
    def __init__(self, lifecycle: Lifecycle) -> None:
        self._lifecycle, self._state, self._loop = lifecycle, lifecycle.state, lifecycle.loop
        self._agent, self._deadlines = lifecycle.job.agent, lifecycle.deadlines
        self._on_tasks = self._agent is not None and self._agent.on_loop
        self._workers = TaskWorkers(lifecycle) if self._on_tasks else ThreadWorkers(lifecycle)
        self._probe = None if self._loop.loop is None else LoopProbe(self._loop.loop, threading.get_ident())
        self._abandoned: list[Worker] = []
        self._blocker: AgentCall | None = None
        self._blocked = self._orphaned = 0.0
        self._checked_at = perf_counter()

    def run(self) -> None:
        state, workers = self._state, self._workers
        job, hooks, strays = self._lifecycle.job, contextlib.ExitStack(), contextlib.ExitStack()
        try:
            if job.capture and (job.agent is not None or not job.pipeline.quick):
                hooks.enter_context(libraries.installed())
            if job.agent is not None and state.outer is None:
                strays.enter_context(listening(state, id(job.pipeline), self._loop.loop))
            workers.fill()
            while not workers.finished.wait(TICK) and not state.cancelled.is_set():
                if state.outer is not None and state.outer.given_up:
                    state.cancel("the trial that started it has ended")
                self._check_loop()
                self._check_unattributed()
                self._keep_deadlines()
                workers.fill()
        except BaseException as error:
            state.cancel(f"the engine failed with {error_line(error)}")
        try:
            if state.cancelled.is_set():
                self._cancel_running()
            workers.close()
            self._close_agent()
            settle_tool_checks(job, state)
        finally:
            strays.close()
            _remove_hooks(hooks, self._abandoned if job.capture else [])
            state.close()

    def _check_unattributed(self) -> None:
        """Stop every trial's clock while an unattributed request is held, since any may be waiting for it."""
        since, self._checked_at = self._checked_at, perf_counter()
        if is_held_outside_trials() or self._state.left_behind.is_held:
            self._state.note_limit(refused=False)
            for call, began, _ in self._deadlines.copy():
                self._lifecycle.admission.excuse(call, max(0.0, self._checked_at - max(since, began)))

    def _keep_deadlines(self) -> None:
        now = perf_counter()
        for deadline in self._deadlines.copy():
            if self._lifecycle.is_overdue(deadline, now) and self._deadlines.pop(deadline, False):
                self._abandoned = [*filter(_is_running, self._abandoned), deadline[0].worker]
                self._workers.start(self._lifecycle.expire(deadline))

    def _cancel_running(self) -> None:
        """The second pass catches workers that were between two stages."""
        for _ in range(2):
            for deadline in self._deadlines.copy():
                if self._deadlines.pop(deadline, False):
                    self._abandoned.append(deadline[0].worker)
                    self._lifecycle.cancel(deadline)
            self._workers.finished.wait(TICK)

    def _close_agent(self) -> None:
        if self._agent is not None and self._agent.close is not None and self._loop.loop is not None:
            with contextlib.suppress(TimeoutError, RuntimeError):
                submit(self._agent.close(self._state), self._loop.loop).result(0.3)

    def _on_loop(self) -> list[Deadline]:
        return [
            d
            for d in self._deadlines.copy()
            if d[0].awaited is not None or (self._on_tasks and d[0].stage < 0)
        ]

    def _check_loop(self) -> None:
        """Extend the deadlines of the trials that a blocked loop holds up, and name the blocker."""
        background, now = self._loop.background, perf_counter()
        if background is not None and (self._probe is None or self._probe.loop is not self._loop.loop):
            self._probe = LoopProbe(background.loop, background.thread.ident)
        stall = 0.0 if self._probe is None else self._probe.stall(now)
        if self._probe is None or not stall:
            self._blocker, self._orphaned = None, 0.0
            return
        blocker, place, is_users = self._probe.holder()
        for call, began, _ in self._on_loop():
            if call is not blocker:
                call.stalled += min(stall, now - began)
        share = stall / (_WORTH_NAMING if is_users else _WORTH_NAMING_A_LIBRARY)
        self._blocked = share + (self._blocked if blocker is self._blocker else 0.0)
        self._blocker = blocker
        if blocker is not None and blocker.state is self._state and self._blocked > 1:
            self._state.note(
                "stall",
                f"Case {blocker.trial.case_id} blocked the event loop in {place or 'async code'}, which "
                "holds up every other trial. Make that function a plain `def`, or await its slow call.",
            )
        is_watched = blocker is not None and not blocker.given_up and (blocker.on_loop or blocker.awaited)
        self._orphaned = 0.0 if is_watched else self._orphaned + TICK
        if background is not None and (self._orphaned > LOOP_GRACE or background.retired):
            background.retire()
            self._move_to_new_loop()

    def _move_to_new_loop(self) -> None:
        """Abandon a loop that is blocked for good, and begin its trials again on a new one."""
        self._loop.loop, self._orphaned = None, 0.0
        stranded = self._on_loop()
        self._loop.get()
        for deadline in stranded:
            if self._deadlines.pop(deadline, False):
                call = deadline[0]
                self._lifecycle.give_up(deadline)
                if call.stage == SET_UP and call.environment is not None:
                    call.environment.release(call.environment)
                successor = call.successor(call.stage)
                if call.stage == AGENT and call.trial.spans:
                    successor.retry_at = perf_counter()  # a retry, so its steps are told from those cut off
                self._workers.start(successor)
        self._state.note("retired", "The event loop stayed blocked, so its trials began again on a new one.")
