"""The client's side of a cluster run: handing out batches, and taking each trial back exactly once."""

import concurrent.futures
import dataclasses
import math
import pickle
import threading
from collections import Counter, deque
from collections.abc import Mapping
from time import perf_counter, sleep

from ..._util.errors import AgentFailure, error_line
from ...model.trial import Trial, spend_of
from .. import outcome
from ..admission import RunAdmission
from ..concurrency import Reading
from ..job import Job
from ..run_state import RunState
from ..unseen import settle_tool_checks
from .batches import OVERDUE_SECONDS, Batch, Outcome, pack, run_batch, unpack
from .serialise import SerialisedJob
from .side_channel import DaskChannel, LocalChannel

BATCH_SECONDS = 0.2
MAX_BATCH = 5_000
_SMALL_JOB_BYTES = 50_000
_TICK, _PATIENCE = 0.02, 5.0
_ENDED = (-1.0, -1.0)


def start_on_cluster(job: Job, state: RunState, serialised: SerialisedJob, admission: RunAdmission) -> None:
    """Start a job on an executor, and return at once."""
    dispatcher = _Dispatcher(job, state, serialised, admission)
    threading.Thread(target=dispatcher.run, name="agenteval-cluster", daemon=True).start()


@dataclasses.dataclass
class _Work:
    """Trials that go to a worker together.

    Attributes:
        suspect: Whether it was in a batch that kept killing workers.
        alone: Whether it must run with nothing else, so that a death can only be its own doing.
        concurrency, rate_share: Its parts of the run's concurrency and `rate_limit`.
    """

    ids: list[int]
    with_job: bool = False
    suspect: bool = False
    alone: bool = False
    concurrency: int = 1
    rate_share: float = 0.0
    sent_at: float = 0.0


class _Dispatcher:
    def __init__(self, job: Job, state: RunState, serialised: SerialisedJob, admission: RunAdmission) -> None:
        self._state, self._job, self._serialised = state, job, serialised
        self._admission = admission
        self._answered = {trial.id: trial for trial in self._job.to_score()}
        self._waiting = deque([*self._answered, *self._job.ids_to_run().tolist()])
        self._again: deque[_Work] = deque()
        self._running: dict[concurrent.futures.Future[Outcome | None], _Work] = {}
        self._planned, self._per_worker = len(self._waiting), 1.0
        self._readings: dict[str, Reading] = {}  # by execution
        self._replacing: set[int] = set()  # failed trials that are being run again
        self._channel = LocalChannel() if serialised.client is None else DaskChannel(serialised.client)
        self._counted: dict[str, tuple[float, float]] = {}  # dollars and calls, by execution
        self._other: dict[str, Mapping[str, float]] = {}  # spend outside trials, by execution
        self._sent_ahead: dict[int, str] = {}  # the execution, by trial
        self._repeated: set[tuple[int, str]] = set()  # finished trials that another execution ran again
        self._looked_at, self._news_at = 0.0, perf_counter()

    def run(self) -> None:
        state = self._state
        try:
            while not state.cancelled.is_set() and (self._fill() or self._running or self._is_at_quota()):
                self._collect(_TICK) if self._running else sleep(_TICK)
                self._admission.tick(self._reading())
                sent_at = min((work.sent_at for work in self._running.values()), default=math.inf)
                if perf_counter() >= max(sent_at + OVERDUE_SECONDS, self._looked_at + _TICK):
                    self._take_news()
            if self._running:
                self._collect(BATCH_SECONDS, concurrent.futures.ALL_COMPLETED)
                self._take_news()
            settle_tool_checks(self._job, state)
        except BaseException as error:
            state.cancel(f"the executor failed with {error_line(error)}")
        finally:
            for future in self._running:
                future.cancel()
            self._channel.close()
            self._admission.close()
            state.close()

    @property
    def _slots(self) -> int:
        """How many batches may run at once."""
        return min(self._serialised.slots, self._admission.limit)

    def _startable(self) -> int:
        """Return how many of the waiting trials the admission point's quota lets start."""
        taken = self._planned - len(self._waiting) - len(self._answered) - len(self._replacing)
        return int(max(0, min(len(self._waiting), self._admission.quota - taken)))

    def _is_at_quota(self) -> bool:
        return bool(self._waiting) and self._admission.allows()

    def _fill(self) -> bool:
        """Send batches until every slot has one. Return whether any was sent."""
        admission, sent = self._admission, False
        self._take_reruns()
        while (self._again or self._startable()) and admission.allows():
            running, limit = self._running.values(), admission.limit
            free_slots = self._slots - len(running)
            free = limit - sum(work.concurrency for work in running)
            free_rate = 1 - sum(work.rate_share for work in running)
            if free_slots <= 0 or free <= 0 or free_rate < 1e-6 or any(work.alone for work in running):
                break
            if running and self._again and self._again[0].alone:
                break
            share = min(-(-free // free_slots), -(-limit // self._slots))
            fair = -(-len(self._waiting) // self._slots)
            size = min(max(1, int(self._per_worker)) * share, fair, self._startable(), MAX_BATCH)
            work = (
                self._again.popleft()
                if self._again
                else _Work([self._waiting.popleft() for _ in range(size)])
            )
            work.concurrency, work.rate_share = share, min(share / limit, free_rate)
            self._send(work)
            sent = True
        return sent

    def _take_reruns(self) -> None:
        """Queue the trials that are to run again, once their batches can no longer report the failure."""
        again = self._admission.again
        while again and not any(again[0].id in work.ids for work in self._running.values()):
            if (rerun := self._admission.take_rerun()) is not None:
                self._replacing.add(rerun.id)
                self._waiting.appendleft(rerun.id)

    def _send(self, work: _Work) -> None:
        admission, work.sent_at = self._admission, perf_counter()
        self._running[self._serialised.executor.submit(run_batch, self._batch(work))] = work
        admission.running = sum(min(each.concurrency, len(each.ids)) for each in self._running.values())
        admission.worker_added()
        for trial_id in work.ids if admission.follows_trials else ():
            admission.trial_started(trial_id, trial_id in self._replacing)

    def _reading(self) -> Reading:
        """Add up what the batches last said. Those that have said nothing yet are taken to be at work."""
        state, batches = self._state, self._running.values()
        readings = list(self._readings.values())[::-1][: len(batches)]  # a lost worker's are the oldest
        running = sum(
            min(work.concurrency, sum(not self._has(each) for each in work.ids[-work.concurrency * 4 :]))
            for work in batches
        )
        held, calling = sum(each.held for each in readings), sum(each.calling for each in readings)
        finished = len(state.done) - len(self._job.finished)
        return Reading(running, min(held, running), calling, state.meter.calls, finished, len(self._waiting))

    def _batch(self, work: _Work) -> Batch:
        job, max_cost = self._serialised.job, self._job.max_cost
        small = not isinstance(job, bytes) or len(job) < _SMALL_JOB_BYTES
        left = None if max_cost is None else max_cost - self._admission.spent
        return Batch(
            self._serialised.key,
            job if small or work.with_job else None,
            [trial_id for trial_id in work.ids if trial_id not in self._answered],
            pack([self._answered[trial_id] for trial_id in work.ids if trial_id in self._answered]),
            work.concurrency,
            left,
            None if left is None else left / (2 * self._slots),
            self._job.rate_limit and self._job.rate_limit * work.rate_share,
            self._channel.send,
        )

    def _collect(self, seconds: float, until: str = concurrent.futures.FIRST_COMPLETED) -> None:
        for future in concurrent.futures.wait(self._running, seconds, until).done:
            work = self._running.pop(future)
            try:
                result = future.result()
            except (Exception, concurrent.futures.CancelledError) as error:
                self._lost(work, error)
                continue
            if result is None:
                self._again.appendleft(dataclasses.replace(work, with_job=True))
            else:
                self._take(work, result)

    def _take_news(self) -> None:
        self._looked_at, client = perf_counter(), self._serialised.client
        if client is not None and self._looked_at - self._news_at > _PATIENCE:
            self._news_at = self._looked_at
            if not client.nthreads():
                self._state.note(
                    "no workers",
                    "The run has had to wait, because the cluster had no workers. If Dask has given up on "
                    "them, call cluster.scale(n) for new ones.",
                )
        for news in map(pickle.loads, self._channel.take()):
            if self._counted.get(news.execution) != _ENDED:
                self._sent_ahead.update(dict.fromkeys(self._enter(news), news.execution))

    def _enter(self, result: Outcome) -> list[int]:
        """Count an execution's spend and report its trials, but not over another's. Return their ids."""
        state, meter = self._state, self._state.meter
        self._news_at = perf_counter()
        spent, calls = self._counted.get(result.execution, (0.0, 0))
        other = Counter(result.other) - Counter(self._other.get(result.execution))
        meter.add_batch(result.spent - spent, result.calls - int(calls), other)
        self._other.update({result.execution: result.other} if result.other else {})
        meter.unpriced = meter.unpriced or result.unpriced
        self._counted[result.execution] = (result.spent, result.calls)
        self._readings.pop(result.execution, None)
        if result.reading is not None:
            self._readings[result.execution] = result.reading
            self._admission.held_for = result.held_for or self._admission.held_for
        entered = []
        for trial in unpack(result.trials, self._job.cases):
            is_new = not self._has(trial.id)
            if is_new or self._sent_ahead.get(trial.id) == result.execution:
                self._replacing.discard(trial.id)
                state.report(trial)
                entered.append(trial.id)
                if is_new and self._admission.follows_trials:
                    self._admission.trial_finished(trial)
            elif (trial.id, result.execution) not in self._repeated:
                self._repeated.add((trial.id, result.execution))
                state.lost += spend_of([trial], live=True)
        state.unseen |= result.unseen
        for topic, text in result.notes.items():
            state.note(topic, text)
        return entered

    def _take(self, work: _Work, result: Outcome) -> None:
        done = len(self._enter(result))
        self._counted[result.execution] = _ENDED
        if result.fatal is not None:
            self._state.cancel(result.fatal)
        self._waiting.extendleft(reversed(self._unfinished(work)))
        if not work.suspect and done:
            pace = done / work.concurrency * BATCH_SECONDS / max(result.seconds, 1e-6)
            self._per_worker = min(pace, self._per_worker * 8 + 1)

    def _unfinished(self, work: _Work) -> list[int]:
        return [trial_id for trial_id in work.ids if not self._has(trial_id)]

    def _has(self, trial_id: int) -> bool:
        return self._state.has(trial_id) and trial_id not in self._replacing

    def _lost(self, work: _Work, error: BaseException) -> None:
        """Narrow a batch that kept killing workers down to the trial that does it."""
        if type(error).__name__ != "KilledWorker":
            self._state.cancel(f"the executor failed with {error_line(error)}")
        elif not work.alone:
            alone = len(work.ids) == 1
            self._again.extend(
                _Work([trial_id], suspect=True, alone=alone) for trial_id in self._unfinished(work)
            )
        elif self._unfinished(work):
            self._blame(work.ids[0])

    def _blame(self, trial_id: int) -> None:
        """Report a trial as crashed. Users' scorers are not run on it here, in case one was the killer."""
        row, attempt = divmod(trial_id - 1, self._job.attempts)
        trial = Trial(self._job.cases, row, trial_id, attempt + 1)
        outcome.record_failure(trial, AgentFailure("its worker died every time", failure_type="worker_lost"))
        self._job.pipeline.score_now(trial, answered=False)
        self._replacing.discard(trial_id)
        self._state.report(trial)
        self._admission.trial_finished(trial)
