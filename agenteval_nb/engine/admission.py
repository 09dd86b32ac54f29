"""A run's admission point: how many trials may run at once, and whether another may start."""

import math
import threading
from collections import Counter, deque
from time import perf_counter, process_time
from typing import NamedTuple, cast

from ..model.trial import Trial, spend_of
from ..tracing.admission import Admission
from ..tracing.pacing.pace import RateCap
from ..tracing.pricing import ANY_MODEL, runs_locally
from ..tracing.scope import Scope
from .concurrency import START, CpuLimit, Reading
from .group import RunGroup
from .job import Job
from .overload import OverloadCheck
from .run_state import RunState

UNTRACED_TRIALS = 10
_LONG_PAUSE = 30
_SHORT_RUN = 200  # trials. Trying more at once on a local model would make a large share of so few queue
_RECENT_SECONDS, _RECENT_TRIALS, _SHOWN_AS_LIMITED = 20, 500, 2.0
_BROKEN = ("error", "timed_out", "score_error")


class Load(NamedTuple):
    """What a run is doing at one moment.

    Attributes:
        running: The trials in flight.
        held: Those of them that are waiting for a provider.
        limit_reason: What requests have lately been waiting for, if anything.
        dollars_a_minute: The recent rate of spend.
        trials_a_second: The recent rate at which trials finish.
        dollars_a_trial: The mean spend of recently finished trials.
    """

    running: int
    held: int = 0
    limit_reason: str | None = None
    dollars_a_minute: float | None = None
    trials_a_second: float | None = None
    dollars_a_trial: float | None = None


class _Start(NamedTuple):
    number: int
    at: float
    at_once: int
    is_rerun: bool


class RunAdmission(Admission):
    """Keeps a run to its budget and its concurrency.

    Attributes:
        limit: How many trials may run at once, from 1. Workers are added and retired as it changes.
        running: How many do. The workers keep this count.
        cap: A ceiling on `limit`, which any thread may set.
        quota: How many new trials may have started so far. The run waits there until it is raised.
        again: Trials to run again, since they failed only because too many ran at once.
        follows_trials: Whether it is to be told as each trial starts and ends.
    """

    def __init__(self, job: Job, state: RunState) -> None:
        rate_cap = None if job.rate_limit is None else RateCap(60 / job.rate_limit)
        super().__init__(job.retry, job.patience, rate_cap)
        self._job, self._state = job, state
        self._group = job.group or RunGroup()
        self._member = self._group.join(state.meter)
        self.limit, self.running = job.concurrency, 0
        self.cap = self.quota = math.inf
        self.again: deque[Trial] = deque()
        self.follows_trials = job.max_cost is not None
        self._overload: OverloadCheck[Trial] = OverloadCheck()
        self._unfinished: dict[int, _Start] = {}
        self._started = self._ran_again = 0
        self._at_once: deque[tuple[float, int]] = deque(maxlen=10_000)
        self._ran_among: Counter[int] = Counter()  # finished trials, by the most that ran while they did
        self._recent = deque([(perf_counter(), state.meter.spent, 0)], maxlen=_RECENT_SECONDS)
        self._held_at, self._wanted = -math.inf, job.concurrency
        self._is_capped = False
        self._cpu, self._cpu_cap = CpuLimit(perf_counter(), process_time()), math.inf
        self._lock = threading.Lock()
        self._set_limit()

    def allows(self, retry: bool = False) -> bool:
        """Return whether a trial, or a retry, may start, stopping the run if its budget says no."""
        if self._job.max_cost is not None and (reason := self._over_budget(self._job.max_cost)):
            self._state.stop(reason)
        return self._state.stop_reason is None

    def _over_budget(self, budget: float) -> str | None:
        job, meter = self._job, self._state.meter
        if self._group.spent >= budget - 1e-12:
            return f"the budget of ${budget:g} (max_cost) was spent"
        if meter.unpriced is not None:
            return f"max_cost cannot be kept: a call to {meter.unpriced} had no price or no token counts"
        can_spend = job.agent is not None or not job.pipeline.quick
        if can_spend and not meter.calls and self._finished >= UNTRACED_TRIALS:
            return (
                f"max_cost cannot be kept: {UNTRACED_TRIALS} trials finished without a traced model call "
                "(record it with llm_call)"
            )
        return None

    @property
    def _finished(self) -> int:
        return len(self._state.done) - len(self._job.finished)

    def pause(self, seconds: float) -> None:
        super().pause(seconds)
        if seconds >= _LONG_PAUSE:
            self._state.note("pause", f"A Retry-After paused all workers for {seconds:g} s.")

    def halt(self, reason: str) -> None:
        self._state.cancel(reason)

    @property
    def stopping(self) -> bool:
        return self._state.stop_reason is not None

    @property
    def cancelled(self) -> bool:
        return self._state.cancelled.is_set()

    @property
    def reading(self) -> Reading:
        """What the run was doing at the last tick."""
        return self._member.reading

    @property
    def spent(self) -> float:
        """The dollars that count toward `max_cost`."""
        return self._group.spent

    @property
    def may_rerun(self) -> bool:
        """Whether a failure so far may yet be replaced."""
        is_checking = bool(self._overload.suspects) and self._overload.cap <= START
        return is_checking or bool(self.again) or any(s.is_rerun for s in self._unfinished.copy().values())

    def trial_started(self, trial_id: int, is_rerun: bool = False) -> None:
        """Note that a trial is starting."""
        with self._lock:
            earlier = self._unfinished.pop(trial_id, None)  # a cluster's batch may have handed it back
            is_rerun |= earlier is not None and earlier.is_rerun
            self._unfinished[trial_id] = _Start(self._started, perf_counter(), self.running, is_rerun)
            self._started += 1

    def take_rerun(self) -> Trial | None:
        """Return a blank trial that is to replace a failed one, if any is waiting."""
        with self._lock:
            if not self.again:
                return None
            failed = self.again.popleft()
            self._state.lost += spend_of([failed], live=True)
            self._ran_again += 1
        return Trial(failed.cases, failed.row, failed.id, failed.attempt)

    def trial_finished(self, trial: Trial) -> None:
        """Learn from a trial that has just been reported."""
        with self._lock:
            start = self._unfinished.pop(trial.id, None)
            oldest = next(iter(self._unfinished.values()), None)
            self._member.settled = self._started if oldest is None else oldest.number
            if self._job.auto_concurrency and self._job.agent is not None:
                at_once = max(start.at_once, self._most_since(start.at)) if start else self._most_since(0)
                is_rerun = start is not None and start.is_rerun
                self._ran_among[at_once] += 1
                self.again += self._overload.see(trial, at_once, _has_broken(trial), is_rerun)
                if len(self._state.done) == self._state.planned and not self._unfinished:
                    self.again += self._overload.conclude()
            self._set_limit()

    def _most_since(self, moment: float) -> int:
        most = 0
        for at, running in reversed(self._at_once):
            if at < moment:
                break
            most = max(most, running)
        return most

    def tick(self, reading: Reading | None = None) -> None:
        """Look at the run, and set `limit`. This is to be called many times a second.

        Args:
            reading: What the run is doing, if its trials are in other processes.
        """
        now, meter = perf_counter(), self._state.meter
        if reading is None and self._job.auto_concurrency:
            self._cpu_cap = self._cpu.observe(now, process_time(), self.running)
        reading = self._member.reading = reading or self._read()
        self.all_started = self._job.auto_concurrency and reading.finished > 0 and not reading.unstarted
        if reading.held:
            self._held_at = now
        if now - self._recent[-1][0] >= 1:
            self._recent.append((now, meter.spent, reading.finished))
        with self._lock:
            # The first call's length shows how many are served at once, so none of it may go uncounted.
            is_busy = self._cpu_cap <= START and not (reading.calling and not meter.calls)
            if self._job.auto_concurrency and (self._is_capped or is_busy):
                # A framework's first steps import and build much. Beside those, anything would seem a gain.
                self._group.auto.look_away()
            elif self._job.auto_concurrency and (self.follows_trials or self.paces or reading.calling):
                self.follows_trials = True
                self._group.observe(now)
            self._set_limit()

    def worker_added(self) -> None:
        """Note that `running` has just risen."""
        with self._lock:
            self._at_once.append((perf_counter(), self.running))

    def _read(self) -> Reading:
        held = calling = between = 0
        for scope, holds in self.holds.copy().items():
            if holds.waiting:
                held += 1
            elif any(s.kind == "llm" and s.status == "running" for s in cast(Scope, scope).spans[-8:]):
                calling += 1
            else:
                between += 1
        steps = self._state.meter.calls - between  # a step ends with the work that follows its call
        unstarted = max(0, self._state.planned - len(self._state.done) - self.running)
        return Reading(self.running, min(held, self.running), calling, steps, self._finished, unstarted)

    def _set_limit(self) -> None:
        job, group = self._job, self._group
        wanted = group.share(self._member, group.auto.limit if job.auto_concurrency else job.concurrency)
        cap = min(self.cap, self._overload.cap, self._cpu_cap)
        if job.auto_concurrency and job.planned < _SHORT_RUN and self._calls_local_model():
            cap = min(cap, START)
        if job.max_cost is not None:
            cap = min(cap, group.affordable(self._member, job.max_cost, max(1, self._finished)))
        self._is_capped, wanted = cap < wanted, max(1, int(min(wanted, cap)))
        if wanted != self._wanted:
            self.limit = self._wanted = wanted

    def _calls_local_model(self) -> bool:
        """Whether it calls a model on this machine. `price=` for one above zero shows that it is paid for."""
        prices = self._job.prices
        unpaid = (
            model
            for model in self.paces.copy()
            if not any(prices.get(model[1] or "", prices.get(ANY_MODEL, ())))
        )
        return any(runs_locally(*model) for model in unpaid)

    def queued_for(self, scope: Scope, began: float) -> float:
        """Return how long a stage's model calls may have queued behind trials that were added to try more.

        It is added to the stage's timeout, so that a server is not blamed for a load that we gave it.
        """
        auto = self._group.auto
        start, served = self._unfinished.get(scope.trial.id), max(START, auto.served)
        with self._lock:
            at_once = max(self._most_since(began), start.at_once if start else 0)
        if not self._job.auto_concurrency or at_once <= served or not auto.throughput:
            return 0.0
        now = perf_counter() * 1e9
        calls = [((s.end or now) - (s.start or now)) / 1e9 for s in scope.spans if s.kind == "llm"]
        behind_others = 2 * (at_once - served) / auto.throughput
        return sum(min(seconds * (1 - served / at_once), behind_others) for seconds in calls)

    def load(self) -> Load:
        """Return what the run is doing now."""
        (since, spent, finished), now, reading = self._recent[0], perf_counter(), self._member.reading
        reason = self.held_for if now - self._held_at < _SHOWN_AS_LIMITED else None
        seconds, meter = max(now - since, 1.0), self._state.meter
        trials = list(self._state.done)[-_RECENT_TRIALS:] if meter.spent else []
        each = spend_of(trials, live=self._job.agent is not None) / len(trials) if trials else None
        finishing = reading.finished - finished
        rate = finishing / seconds if finishing >= 10 and now - since >= 1 else None
        return Load(reading.running, reading.held, reason, (meter.spent - spent) * 60 / seconds, rate, each)

    def close(self) -> None:
        """Leave the group, forget the providers' paces, and say what running many at once did."""
        self._member.ended, self._member.reading = (
            True,
            self._member.reading._replace(running=0, held=0, calling=0),
        )
        self.paces, auto = {}, self._group.auto
        queued = sum(count for at_once, count in self._ran_among.items() if at_once >= 2 * auto.served)
        if auto.is_full and queued > self._finished / 3:
            self._state.note(
                "queued",
                f"The model or a tool serves about {auto.served} at once. The latency of {queued:,} trials "
                f"includes queueing from before that was clear. To avoid it, use concurrency={auto.served}.",
            )
        if self._ran_again:
            self._state.note(
                "overload",
                f"{self._ran_again:,} trials failed only while more than {START} ran at once, so they were "
                "run again with fewer. If the agent's own tools have a limit, give it as concurrency=.",
            )
        elif self._overload.is_undecided:
            self._state.note(
                "overload",
                f"{len(self._overload.suspects):,} trials failed while more than {START} ran at once, and "
                f"none with fewer. If the agent's own tools have a limit, use concurrency={START}.",
            )


def _has_broken(trial: Trial) -> bool:
    """Whether a trial did not pass, for a reason that a shortage of something could cause."""
    if trial.passed:
        return False
    return trial.status in _BROKEN or any(span.status == "error" for span in trial.spans)
