"""The life of a trial: admit, set up, call, retry, score, tear down, report.

Workers drive it, and the watchdog takes a trial from a worker that is past its deadline.
"""

import asyncio
import contextlib
import contextvars
import math
import re
import threading
from time import perf_counter
from types import CoroutineType
from typing import cast

from .._util.async_calls import LOOP_DEPTH, Raised, RunLoop, in_thread, run_now
from .._util.errors import AgentFailure, error_line
from ..model.trial import PROVIDER_LIMIT
from ..scorers.pass_rule import decide
from ..scorers.protocol import Scorer, Scores
from ..tracing.pacing.replies import is_refusal
from ..tracing.scope import CURRENT
from . import outcome
from .admission import RunAdmission
from .agent_call import AGENT, SET_UP, AgentCall, GivenUp
from .environment import Environment, MakeEnvironment
from .job import Job
from .outcome import DeadlinePassed
from .run_state import RunState

# A call, when its present stage began, and the seconds allowed. Whoever takes it out of
# `Lifecycle.deadlines` owns the trial: the worker when the stage ends, or the watchdog when it gives up.
Deadline = tuple[AgentCall, float, float]

MAX_ABANDONED_THREADS = 500
_WRONG_LOOP = re.compile(r"different (event )?loop|Event loop is closed|should be used inside a task")


class Lifecycle:
    """Runs one job's trials in this process.

    Args:
        loop: The loop for async agents and scorers. By default, a background loop.

    Attributes:
        none_left: Whether no more trials will start, as opposed to waiting at the admission point's quota.
    """

    def __init__(
        self, job: Job, state: RunState, admission: RunAdmission, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        self.job, self.state, self.admission, self.loop = job, state, admission, RunLoop(loop)
        self.deadlines: dict[Deadline, bool] = {}
        self.context = contextvars.copy_context()
        self.context.run(LOOP_DEPTH.set, self.loop.depth)
        self._timeout = math.inf if job.timeout is None else job.timeout
        self._scorers = [(at, s, s.score if s.quick else None) for at, s in enumerate(job.pipeline.scorers)]
        self._decide = job.pipeline.decide if job.pipeline.awaited else decide
        self._tear_down_stage = len(self._scorers)
        self._first_stage = AGENT if job.environment is None else SET_UP
        ids = job.ids_to_run()
        self._answered, self._new = iter(job.to_score()), job.new_trials(ids)
        self._new_count, self._taken, self._quota_lock = len(ids), 0, threading.Lock()
        self.none_left = False

    def next_call(self) -> AgentCall | None:
        """Take the next trial, unless there is none for now or the run is stopping."""
        admission = self.admission
        rerun = admission.take_rerun() if admission.again else None
        trial = rerun or next(self._answered, None)
        if trial is None and admission.quota < math.inf:
            with self._quota_lock:
                if admission.quota <= self._taken < self._new_count and admission.allows():
                    return None
                self._taken += 1
        trial = trial or next(self._new, None)
        if trial is None or not admission.allows():
            self.none_left = True
            return None
        if admission.follows_trials:
            admission.trial_started(trial.id, rerun is not None)
        # In a live run, a trial with a latency has been answered and only needs scoring.
        stage = self._first_stage if trial.latency_ms is None and self.job.agent else 0
        return AgentCall(trial, stage, self.state, self.admission, self.loop)

    def run_on_thread(self, call: AgentCall) -> AgentCall | None:
        """Run a trial from the call's stage to its end, or return its retry."""
        CURRENT.set(call)
        if call.stage < 0:
            # Not `run_now`: catching its StopIteration costs a twentieth of a quick trial.
            for _ in self.answer(call).__await__():
                raise RuntimeError("a trial on a worker's thread was suspended")
        if call.next_try is None:
            self.finish(call)
        return call.next_try

    def watch(self, call: AgentCall, seconds: float = math.inf) -> Deadline:
        """Let the watchdog know of a stage that is beginning."""
        call.stalled = 0.0
        deadline = (call, perf_counter(), seconds)
        self.deadlines[deadline] = True
        return deadline

    def unwatch(self, deadline: Deadline) -> None:
        """Take a trial back at the end of a stage, or raise `GivenUp` if the watchdog has taken it."""
        if not self.deadlines.pop(deadline, False):
            raise GivenUp

    def go_on(self, deadline: Deadline) -> None:
        """Take a trial back after a wait, or raise `GivenUp` if the run was cancelled meanwhile."""
        self.unwatch(deadline)
        if self.state.cancelled.is_set():
            self.cancel(deadline)
            raise GivenUp

    async def answer(self, call: AgentCall) -> None:
        """Wait for admission, set up, and call the agent. Set the call's `next_try`, if it needs one."""
        if (call.retry_at or self.admission.paused_until) and not await self._admitted(call):
            call.stage = 0
            return
        if call.stage == SET_UP:
            call.environment = Environment(
                cast(MakeEnvironment, self.job.environment), self.loop, self._note_teardown
            )
        if call.environment is not None:
            call.environment.hold(call)
        try:
            if call.stage == SET_UP and not await self._set_up(call):
                return
            deadline = self.watch(call, self._timeout)
            try:
                value = self.job.agent.call(call)  # type: ignore[union-attr]
                if type(value) is CoroutineType and call.on_loop:
                    value = await value
                if type(value) is not str:
                    value = await call.wait(value)
            except BaseException as error:
                value = Raised(error)
            call.next_try = self._take_answer(deadline, value)
        finally:
            if call.environment is not None:
                call.environment.release(call)

    async def _admitted(self, call: AgentCall) -> bool:
        """Sit out a backoff or a pause. If a retry may not go ahead, the trial keeps its last failure."""
        deadline, earlier = self.watch(call), call.after
        give_up_at = perf_counter() + max(self._timeout, 1.0)
        admitted = False
        with contextlib.suppress(GivenUp):
            while _is_running(earlier) and perf_counter() < give_up_at:
                await call.sleep(0.005)
            admitted = not _is_running(earlier) and await self.admission.admit(call.retry_at, call.sleep)
        self.go_on(deadline)
        if admitted and call.retry_at:
            call.retry = call.trial.retries = call.trial.retries + 1
        return admitted

    async def _set_up(self, call: AgentCall) -> bool:
        assert call.environment is not None
        call.role, deadline = "environment", self.watch(call, self._timeout)
        try:
            if call.on_loop:
                await call.environment.set_up_off_loop(call.trial.case)
            else:
                call.environment.set_up(call.trial.case)
        except BaseException as error:
            self.unwatch(deadline)
            outcome.record_set_up_failure(call.trial, error)
            call.stage = self._tear_down_stage
            return False
        self.go_on(deadline)
        self._take_holds(call, perf_counter())
        call.role, call.stage = "agent", AGENT
        return True

    def _take_answer(self, deadline: Deadline, value: object) -> AgentCall | None:
        call, began, limit = deadline
        now = perf_counter()
        self.unwatch(deadline)
        is_late = now - began > limit and self.is_overdue(deadline, now)
        trial, call.stage = call.trial, 0
        if call.retry:
            trial.provider_limited = False
        waited = self._take_holds(call, now) if self.admission.holds else 0.0
        trial.latency_ms = (now - began - waited) * 1000 + (trial.latency_ms or 0.0)
        if call.spans or call.stalled or call.transcript is not None:
            outcome.record_steps(call)
        if is_late:
            return self._failed(call, DeadlinePassed(limit))
        if type(value) is Raised:
            # A deadline of the agent's own, of which the wait used up much.
            trial.provider_limited |= isinstance(value.error, TimeoutError) and waited > (now - began) / 4
            return self._failed(call, value.error)
        if call.retry:
            outcome.clear_failure(trial)
        if type(value) is str:
            trial.output = trial.answer = value
        else:
            outcome.record_output(call, value)
        return None

    def _take_holds(self, call: AgentCall, now: float) -> float:
        """Move to the trial what its requests met in the stage that has ended. Return the seconds held."""
        holds, trial = self.admission.holds.pop(call, None), call.trial
        if holds is None:
            return 0.0
        if waited := holds.seconds(now):
            trial.waited_ms = waited * 1000 + (trial.waited_ms or 0.0)
        trial.provider_limited |= holds.hit_limit or holds.waiting > 0
        return waited

    def _failed(self, call: AgentCall, error: BaseException) -> AgentCall | None:
        trial = call.trial
        outcome.record_failure(trial, error)
        if not isinstance(error, AgentFailure | DeadlinePassed) and trial.failure_type != "tool_error":
            is_own_deadline = trial.provider_limited and isinstance(
                error, TimeoutError | asyncio.CancelledError
            )
            if is_own_deadline or is_refusal(error):
                trial.failure_type, trial.provider_limited = PROVIDER_LIMIT, True
        if isinstance(error, RuntimeError) and _WRONG_LOOP.search(error_line(error)):
            self.state.note(
                "loop",
                "The agent uses an async object that belongs to another event loop. "
                "Use `await aevaluate(...)`, which runs on the caller's loop, or make the object afresh.",
            )
            return None
        retry_at = self.admission.retry_at(self.job.retry, error, call.trial.retries + 1)
        if retry_at is None:
            return None
        retry = call.successor(AGENT)
        retry.retry_at = retry_at
        return retry

    def finish(self, call: AgentCall) -> None:
        """Score a trial from the call's stage on, tear its environment down, and report it."""
        environment = call.environment
        if environment is None:
            self._score(call)
        elif call.stage <= self._tear_down_stage:
            with environment.held_by(call):
                self._score(call)
            call.role, call.stage = "environment", self._tear_down_stage
            deadline = self.watch(call, self._timeout)
            if environment.release(environment):
                environment.torn_down.wait()
            self.unwatch(deadline)
        if call.spans:
            call.hand_in_spans()
        trial = call.trial
        if trial.provider_limited and trial.passed:
            trial.provider_limited = False
        self.state.report(trial)
        if self.admission.follows_trials:
            self.admission.trial_finished(trial)

    def _score(self, call: AgentCall) -> None:
        trial = call.trial
        if trial.failure_type is not None:
            outcome.clear_stop_cause(trial)
        output = trial.output
        if self.job.blank_fails and (not output.strip() if isinstance(output, str) else output is None):
            trial.failure_type = trial.failure_type or "empty_output"
        for position, scorer, score_quickly in self._scorers[call.stage :] if call.stage else self._scorers:
            if score_quickly is None:
                call.stage = position
                trial.scores += self._score_within_deadline(call, scorer)
                continue
            try:
                scores = score_quickly(trial, call)
            except BaseException as error:
                scores = scorer.on_error(trial, error)
            if scores:
                trial.scores += scores
        self._decide(trial)
        if trial.spans and trial.passed is False:
            outcome.record_stop_cause(trial)

    def _score_within_deadline(self, call: AgentCall, scorer: Scorer) -> Scores:
        """Run a scorer that may be slow. The run's `retry=` repeats one that fails after calling a model."""
        trial, policy, calls = call.trial, self.job.retry, 0
        call.begin_scoring()
        seconds = scorer.longest or self.job.pipeline.scoring.timeout or math.inf
        while True:
            deadline, steps, retry_at = self.watch(call, seconds), len(call.spans), None
            try:
                scores = scorer.score(trial, call)
            except BaseException as error:
                scores, calls = scorer.on_error(trial, error), calls + 1
                if is_refusal(error) or any(span.kind == "llm" for span in call.spans[steps:]):
                    retry_at = self.admission.retry_at(policy, error, calls)
                if retry_at is None:
                    self.admission.saw_error(call, error)
            self.unwatch(deadline)
            if self.admission.holds:
                self._take_holds(call, perf_counter())
            if retry_at is None or not self._may_score_again(call, retry_at):
                return scores

    def _may_score_again(self, call: AgentCall, retry_at: float) -> bool:
        deadline, admitted = self.watch(call), False
        with contextlib.suppress(GivenUp):
            admitted = run_now(self.admission.admit(retry_at, call.sleep))
        self.go_on(deadline)
        return admitted

    def _note_teardown(self, error: BaseException) -> None:
        self.state.note("teardown", f"An environment could not be torn down: {error_line(error)}")

    def is_overdue(self, deadline: Deadline, now: float) -> bool:
        """Return whether a stage has had its time, not counting waits that were none of its doing."""
        call, began, limit = deadline
        over = now - began - call.stalled - limit
        if over > 0:
            over -= self.admission.waited(call)
        return over > 0 and over > self.admission.queued_for(call, began)

    # The rest runs on the watchdog's thread, with a deadline that it has taken.

    def expire(self, deadline: Deadline) -> AgentCall:
        """Give up on a stage that is past its deadline, and return the call that carries on."""
        call, error = deadline[0], DeadlinePassed(deadline[2])
        stuck = call.worker if call.awaited is None else None
        self.give_up(deadline)
        if isinstance(stuck, threading.Thread):
            self._abandon(stuck)
        if call.stage == SET_UP:
            outcome.record_set_up_failure(call.trial, error)
            return call.successor(self._tear_down_stage)
        if call.stage == AGENT:
            following = self._failed(call, error) or call.successor(0)
            following.after = call.worker
            return following
        if call.stage == self._tear_down_stage:
            self._note_teardown(error)
        else:
            call.trial.scores += self._scorers[call.stage][1].on_error(call.trial, error)
        return call.successor(call.stage + 1)

    def _abandon(self, thread: threading.Thread) -> None:
        abandoned = self.state.abandoned
        abandoned[:] = [other for other in (*abandoned, thread) if other.is_alive()]
        if len(abandoned) >= MAX_ABANDONED_THREADS:
            self.state.cancel(f"{MAX_ABANDONED_THREADS} calls that timed out are still running")

    def give_up(self, deadline: Deadline) -> None:
        """Take what a call has done so far, and cancel what it is awaiting."""
        call, began, _ = deadline
        call.given_up = True
        now = perf_counter()
        waited = self._take_holds(call, now)
        if call.stage == AGENT:
            call.trial.latency_ms = (now - began - waited) * 1000 + (call.trial.latency_ms or 0.0)
            outcome.record_steps(call)
        call.hand_in_spans()
        awaited, worker = call.awaited, call.worker
        with contextlib.suppress(RuntimeError):  # the caller's loop may have closed
            if awaited is not None:
                awaited.cancel()
            elif isinstance(worker, asyncio.Task):
                worker.get_loop().call_soon_threadsafe(worker.cancel)

    def cancel(self, deadline: Deadline) -> None:
        """Give up on a call because the run is cancelled, and report its trial. A scored one stands."""
        call = deadline[0]
        self.give_up(deadline)
        if call.environment is None or call.stage < self._tear_down_stage:
            outcome.record_cancelled(call)
            call.trial.provider_limited = False
        if call.environment is not None:
            in_thread(call.environment.release, call.environment)
        self.state.report(call.trial)


def _is_running(worker: threading.Thread | asyncio.Task[None] | None) -> bool:
    return worker is not None and (
        worker.is_alive() if isinstance(worker, threading.Thread) else not worker.done()
    )
