"""A worker's side of a cluster run: one batch of trials, on the same engine as a local run."""

from __future__ import annotations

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
from ..admission import RunAdmission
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
_NEWS_SECONDS = 0.04

_jobs: dict[str, tuple[Job, list[threading.Thread]]] = {}
_jobs_lock = threading.Lock()


class Batch(NamedTuple):
    """Some of a run's trials, for one worker.

    Attributes:
        job: The run's job, pickled, unless the worker is expected to have it under `key` already.
        ids: The trials that need the agent.
        answered: Packed trials that only need scoring.
        budget, share: The dollars left to the run, and those after which this batch starts no trial.
        send: Takes a pickled `Outcome` to the client ahead of the batch's end.
    """

    key: str
    job: bytes | Job | None
    ids: list[int]
    answered: bytes
    concurrency: int
    budget: float | None
    share: float | None
    send: Send


class Outcome(NamedTuple):
    """What a batch has done. Trials that it had no time or money to start are simply absent.

    Attributes:
        execution: Tells this running of the batch from another, after a worker was lost.
        spent, calls, other: As its `CostMeter` has them, since it began.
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
        _jobs.setdefault(key, (job, []))
        while len(_jobs) > _JOBS_KEPT:
            del _jobs[next(iter(_jobs))]
    return None


class _BatchAdmission(RunAdmission):
    """Starts trials only for a moment, so that results, budgets and interrupts are never far behind."""

    def __init__(self, job: Job, state: RunState, share: float | None) -> None:
        super().__init__(job, state)
        self._share = share or math.inf
        self._first_at: float | None = None

    def allows(self, retry: bool = False) -> bool:
        now = time.perf_counter()
        if self._first_at is None:
            self._first_at = now
        elif not retry and (
            now - self._first_at > SECONDS_TO_START or self._state.meter.spent >= self._share
        ):
            return False
        return super().allows(retry)


def _run(job: Job, batch: Batch, abandoned: list[threading.Thread]) -> Outcome:
    """Run a batch. If its end is late, send finished trials ahead."""
    unsent: list[Trial] = []
    state, execution, began = job.new_state(unsent.append), os.urandom(8).hex(), time.perf_counter()
    state.abandoned = abandoned

    def outcome(trials: list[Trial]) -> Outcome:
        meter, fatal = state.meter, state.stop_reason if state.cancelled.is_set() else None
        figures = (time.perf_counter() - began, meter.spent, meter.calls, meter.unpriced)
        return Outcome(execution, pack(trials), *figures, state.notes.copy(), state.unseen, fatal, meter.other.copy())

    start_here(job, state, _BatchAdmission(job, state, batch.share))
    state.ended.wait(OVERDUE_SECONDS - _NEWS_SECONDS)
    while not state.ended.wait(_NEWS_SECONDS):
        if trials := unsent[:]:
            del unsent[: len(trials)]
            with contextlib.suppress(Exception):
                batch.send(pickle.dumps(outcome(trials)))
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
    whole, abandoned = kept
    answered = unpack(batch.answered, whole.cases)
    job = dataclasses.replace(
        whole, only=batch.ids, answered=answered, concurrency=batch.concurrency, max_cost=batch.budget
    )
    load_prices()
    return _run(job, batch, abandoned)
