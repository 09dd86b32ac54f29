"""A worker's side of a cluster run: one batch of trials, on the same engine as a local run."""

import contextlib
import dataclasses
import linecache
import marshal
import math
import operator
import os
import pickle
import threading
import time
import types
from collections.abc import Mapping
from typing import NamedTuple

import cloudpickle

from ..._util.errors import error_line
from ..._util.values import jsonable
from ...model.caseset import CaseSet
from ...model.fields import fields_of
from ...model.trial import Trial
from ...tracing.admission import Model
from ...tracing.pacing.pace import Pace, RateCap
from ..admission import RunAdmission
from ..concurrency import Reading
from ..job import Job
from ..run_state import RunState
from ..watchdog import load_prices, start_here
from .side_channel import Send

SECONDS_TO_START, OVERDUE_SECONDS = 0.5, 0.3
_JOBS_KEPT = 4
_SENT = [
    name for name in fields_of(Trial) if name not in ("cases", "row", "id", "attempt", "input", "expected")
]
_VALUES = operator.attrgetter(*_SENT)
_NEWS_SECONDS, _READING_SECONDS = 0.04, 0.2


@dataclasses.dataclass
class _KeptJob:
    """A run's job, and what its batches on this worker share.

    Attributes:
        rates: The requests a minute that each running batch may send, by execution.
    """

    job: Job
    abandoned: list[threading.Thread] = dataclasses.field(default_factory=list)
    paces: dict[Model, Pace] = dataclasses.field(default_factory=dict)
    answered_roles: set[str] = dataclasses.field(default_factory=set)
    rate_cap: RateCap = dataclasses.field(default_factory=lambda: RateCap(0.0))
    rates: dict[str, float] = dataclasses.field(default_factory=dict)

    def set_rate(self, execution: str, rate: float | None) -> None:
        """Add a batch's share of `rate_limit` to this worker's, or with None take it away."""
        with _jobs_lock:
            self.rates.pop(execution, None)
            self.rates.update({execution: rate} if rate else {})
            if self.rates:
                self.rate_cap.interval = 60 / sum(self.rates.values())


_jobs: dict[str, _KeptJob] = {}
_jobs_lock = threading.Lock()


class Batch(NamedTuple):
    """Some of a run's trials, for one worker.

    Attributes:
        job: The run's job, pickled, unless the worker is expected to have it under `key` already.
        ids: The trials that need the agent.
        answered: Packed trials that only need scoring.
        budget, share: The dollars left to the run, and those after which this batch starts no trial.
        rate_limit: Its share of the run's.
        send: Takes a pickled `Outcome` to the client ahead of the batch's end.
    """

    key: str
    job: bytes | Job | None
    ids: list[int]
    answered: bytes
    concurrency: int
    budget: float | None
    share: float | None
    rate_limit: float | None
    send: Send


class Outcome(NamedTuple):
    """What a batch has done. Trials that it had no time or money to start are simply absent.

    Attributes:
        execution: Tells this running of the batch from another, after a worker was lost.
        spent, calls, other: As its `CostMeter` has them, since it began.
        reading, held_for: What it is doing, if it has sent a model request and not ended.
    """

    execution: str
    trials: bytes
    seconds: float
    spent: float
    calls: int
    unpriced: str | None
    notes: dict[str, str]
    unseen: frozenset[str]
    fatal: str | None
    other: Mapping[str, float] = {}
    reading: Reading | None = None
    held_for: str | None = None


def pack(trials: list[Trial]) -> bytes:
    """Pickle trials without their cases. A value that cannot be pickled goes as JSON data."""
    try:
        return _packed(trials)
    except Exception:
        for trial in trials:
            try:
                _packed([trial])
            except Exception:
                _simplify(trial)
        return _packed(trials)


def _packed(trials: list[Trial]) -> bytes:
    packed = cloudpickle.dumps([(t.row, t.id, t.attempt, _VALUES(t)) for t in trials])
    pickle.loads(packed)
    return packed


def _simplify(trial: Trial) -> None:
    trial.output, trial.answer = jsonable(trial.output), jsonable(trial.answer)
    trial.scores = tuple(dataclasses.replace(s, metadata=jsonable(s.metadata)) for s in trial.scores)
    for span in trial.spans + trial.side_spans:
        span.attributes = jsonable(span.attributes)


def unpack(packed: bytes, cases: CaseSet) -> list[Trial]:
    """Return the trials that `pack` was given."""
    trials = []
    for row, trial_id, attempt, values in pickle.loads(packed):
        trial = Trial(cases, row, trial_id, attempt)
        for name, value in zip(_SENT, values):
            setattr(trial, name, value)
        trials.append(trial)
    return trials


def restore_code(marshalled: bytes, source: list[str]) -> types.CodeType:
    """Return a code object that was sent by value, with its source where tracebacks look for it."""
    code = marshal.loads(marshalled)
    linecache.cache[code.co_filename] = (len(source), None, source, code.co_filename)
    return code


def receive(key: str, sent: bytes | Job) -> str | None:
    """Keep a run's job on this worker. Return why it cannot be loaded, if it cannot.

    The job is unpickled here, and not by the executor, whose workers may die of a failed import.
    """
    try:
        job = pickle.loads(sent) if isinstance(sent, bytes) else sent
    except Exception as error:
        return error_line(error)
    with _jobs_lock:
        _jobs.setdefault(key, _KeptJob(job))
        while len(_jobs) > _JOBS_KEPT:
            del _jobs[next(iter(_jobs))]
    return None


class _BatchAdmission(RunAdmission):
    """Starts trials only for a moment, so that results, budgets and interrupts are never far behind."""

    def __init__(self, job: Job, state: RunState, share: float | None, kept: _KeptJob) -> None:
        super().__init__(job, state)
        self._share = share or math.inf
        self._first_at: float | None = None
        self.paces, self.answered_roles = kept.paces, kept.answered_roles
        self.rate_cap = self.rate_cap and kept.rate_cap

    def _set_limit(self) -> None:
        """The dispatcher has set it, knowing all the batches."""

    def allows(self, retry: bool = False) -> bool:
        now = time.perf_counter()
        if self._first_at is None:
            self._first_at = now
        elif not retry and (
            now - self._first_at > SECONDS_TO_START or self._state.meter.spent >= self._share
        ):
            return False
        return super().allows(retry)


def _run(job: Job, batch: Batch, kept: _KeptJob) -> Outcome:
    """Run a batch. If its end is late, send ahead its finished trials, and what the others are doing."""
    unsent: list[Trial] = []
    state, execution, began = job.new_state(unsent.append), os.urandom(8).hex(), time.perf_counter()
    state.abandoned = kept.abandoned
    admission = _BatchAdmission(job, state, batch.share, kept)

    def outcome(trials: list[Trial], reading: Reading | None = None) -> Outcome:
        meter, fatal = state.meter, state.stop_reason if state.cancelled.is_set() else None
        return Outcome(
            execution,
            pack(trials),
            time.perf_counter() - began,
            meter.spent,
            meter.calls,
            meter.unpriced,
            state.notes.copy(),
            state.unseen,
            fatal,
            meter.other.copy(),
            reading,
            admission.held_for,
        )

    kept.set_rate(execution, batch.rate_limit)
    start_here(job, state, admission)
    state.ended.wait(OVERDUE_SECONDS - _NEWS_SECONDS)
    sent, sent_at = None, 0.0
    while not state.ended.wait(_NEWS_SECONDS):
        reading, now = admission.reading if admission.paces else None, time.perf_counter()
        if (trials := unsent[:]) or (reading != sent and now - sent_at > _READING_SECONDS):
            del unsent[: len(trials)]
            sent, sent_at = reading, now
            with contextlib.suppress(Exception):
                batch.send(pickle.dumps(outcome(trials, reading)))
    kept.set_rate(execution, None)
    return outcome(state.trials())


def run_batch(batch: Batch) -> Outcome | None:
    """Run a batch to its end. Return None if this worker needs to be sent the job."""
    if batch.job is not None and batch.key not in _jobs and (problem := receive(batch.key, batch.job)):
        return Outcome(
            "", pack([]), 0.0, 0.0, 0, None, {}, frozenset(), f"a worker could not load the run: {problem}"
        )
    kept = _jobs.get(batch.key)
    if kept is None:
        return None
    job = dataclasses.replace(
        kept.job,
        only=batch.ids,
        answered=unpack(batch.answered, kept.job.cases),
        concurrency=batch.concurrency,
        auto_concurrency=False,
        max_cost=batch.budget,
    )
    load_prices()
    return _run(job, batch, kept)
