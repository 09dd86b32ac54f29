"""Saving a sample of an agent's calls in production, as runs that `load` opens."""

import atexit
import contextlib
import copy
import dataclasses
import datetime
import itertools
import multiprocessing.util
import os
import random
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any, cast

from ._util.errors import OptionError, warn_once
from ._util.values import to_text
from ._util.version import __version__
from .engine.outcome import record_failure
from .frameworks.answers import answer_of
from .model.caseset import CaseSet
from .model.experiment import Experiment
from .model.message_reader import find_messages
from .model.messages import is_chat, last_text, texts_of
from .model.span import Span
from .model.trial import Trial
from .options import Price
from .scorers.pipeline import Pipeline, Scoring
from .store.sqlite.database import Database
from .store.sqlite.rows import case_bodies, trial_bodies
from .tracing import libraries
from .tracing.pricing import price_call, prices_of
from .tracing.watch import Observed, Watch

_WRITE_EVERY_SECONDS = 0.25
_FORK_WAIT_SECONDS = 2.0
_STREAM_WAIT_SECONDS = 600.0
_CATEGORY = "production"


class Monitor:
    """Saves a sample of calls, with their steps and costs, in one run a day named `<name> YYYY-MM-DD` (UTC).

    A background thread does the writing. A watched function never waits for it, and never sees its errors.

    Args:
        db: The SQLite file. Any number of processes may share it.
        model: The model that `llm_call` assumes.
        sample_rate: The chance that a call is saved, from 0 to 1.
        price: `(input, output)` dollars per million tokens for `model`, or a dict of such pairs by model.
        redact: Whether personal data is replaced before saving.
        name: The start of each run's name.
        seed: Makes the choice of calls repeatable.
        max_queue: The most samples that may wait to be written. Further ones are dropped.
        capture: Whether model and tool calls are recorded with no set-up, as in a run.

    Raises:
        OptionError: If an argument cannot be used.
        StoreError: If the file cannot be written, or is not a database of runs.
    """

    def __init__(
        self,
        db: str | os.PathLike[str] = "production.db",
        *,
        model: str | None = None,
        sample_rate: float = 0.1,
        price: Price | None = None,
        redact: bool = False,
        name: str = "production",
        seed: int | None = None,
        max_queue: int = 10_000,
        capture: bool = True,
    ) -> None:
        if not isinstance(sample_rate, int | float) or not 0 <= float(sample_rate) <= 1:
            raise OptionError(f"sample_rate must be a number from 0 to 1, but is {sample_rate!r}.")
        if not isinstance(max_queue, int) or max_queue < 1:
            raise OptionError(f"max_queue must be a whole number from 1, but is {max_queue!r}.")
        self.model, self.sample_rate, self._capture = model, float(sample_rate), bool(capture)
        run = Experiment(
            name=name,
            dataset_name=_CATEGORY,
            model=model,
            config={"sample_rate": self.sample_rate},
            prices=prices_of(price, model),
            environment={"agenteval_nb": __version__},
            redacted=bool(redact),
        )
        self._writer = _Writer(Database(db), run, max_queue, seed)
        self.db = self._writer.database.path

    def watch[F: Callable[..., Any]](self, function: F) -> F:
        """Return `function`, with a sample of its calls saved. Its first argument is the question.

        It may be sync or async, a method, or a generator, whose pieces of text are joined as the answer.
        """
        if not callable(function):
            raise OptionError(f"watch takes a function, but got {function!r}.")
        writer = self._writer
        draw = writer.random.random
        watch = Watch(function, self.model, draw, self.sample_rate, writer.put, answer_of, self._capture)
        if self._capture and self.sample_rate:  # the hooks stay for as long as the watched function exists
            hooks = contextlib.ExitStack()
            hooks.enter_context(libraries.installed())
            weakref.finalize(watch, hooks.close).atexit = False
        return cast(F, watch.wrapper())

    def flush(self) -> None:
        """Return once the samples so far are written or dropped. This also happens when the process exits."""
        self._writer.flush()

    @property
    def saved(self) -> int:
        """How many samples this process has written."""
        return self._writer.saved

    @property
    def dropped(self) -> int:
        """How many samples this process has lost, to a full queue or a failed write."""
        return self._writer.dropped

    def __repr__(self) -> str:
        return f"<Monitor {self.db}: {self.saved:,} saved, {self.dropped:,} dropped>"


class _Writer:
    """The queue of samples, and the thread that empties it."""

    def __init__(self, database: Database, run: Experiment, max_queue: int, seed: int | None) -> None:
        database.create()
        _warm_up(run)
        self.database, self.random = database, random.Random(seed)
        self._run, self._max_queue = run, max_queue
        self.reset()
        _writers.add(self)

    def reset(self) -> None:
        """Start empty, as a forked child must: its parent writes what was waiting."""
        self.saved = self.dropped = 0
        self.writing = threading.RLock()
        self._queue: deque[Observed] = deque()
        self._counting = threading.RLock()
        self._started = False

    def put(self, call: Observed) -> None:
        """Take a sample, without waiting."""
        with self._counting:
            if len(self._queue) >= self._max_queue:
                self.dropped += 1
                return
            self._queue.append(call)
            _waiting.add(self)
            if self._started:
                return
            self._started = True
        try:
            # A multiprocessing worker runs these finalizers as it ends, and no atexit functions.
            multiprocessing.util.Finalize(None, _flush_all, exitpriority=0)
            name = "agenteval-monitor"
            threading.Thread(target=_serve, args=(weakref.ref(self),), name=name, daemon=True).start()
        except RuntimeError as error:
            self._started = False
            warn_once("Monitor could not start its thread", error)

    def flush(self, patience: float = 0.0) -> None:
        """Write what is waiting, on this thread, but for open streams younger than `patience` seconds."""
        with self.writing:
            with self._counting:
                taken, self._queue = self._queue, deque()
                _waiting.discard(self)
            calls, since = list[Observed](), time.perf_counter() - patience
            for call in taken:
                (self.put if call.is_streaming and call.began > since else calls.append)(call)
            for day, batch in itertools.groupby(sorted(calls, key=lambda call: call.at), key=_day):
                self._write(day, list(batch))

    def _write(self, day: str, calls: list[Observed]) -> None:
        fresh = Experiment()
        run = dataclasses.replace(
            self._run, id=fresh.id, created_at=fresh.created_at, name=f"{self._run.name} {day}"
        )
        run.agent = calls[0].function
        try:
            self.database.append(run, *_scored(calls, run))
            self.saved += len(calls)
        except Exception as error:
            with self._counting:
                self.dropped += len(calls)
            warn_once(f"Monitor is dropping samples that it cannot write to {self.database.path}", error)


def _serve(reference: weakref.ref[_Writer]) -> None:
    """Write a few times a second, for as long as a monitor or a watched function holds the writer."""
    pause = threading.Event()
    while not pause.wait(_WRITE_EVERY_SECONDS) and (writer := reference()) is not None:
        writer.flush(_STREAM_WAIT_SECONDS)
        del writer


def _moment(call: Observed) -> datetime.datetime:
    return datetime.datetime.fromtimestamp(call.at, datetime.UTC)


def _day(call: Observed) -> str:
    return _moment(call).date().isoformat()


def _cases(calls: list[Observed]) -> CaseSet:
    """Return a case for each call. A conversation keeps its user's turns, so that it can be held again."""
    inputs, turns = [call.question for call in calls], list[Any]([None] * len(calls))
    for row, call in enumerate(calls):
        if is_chat(call.question):
            messages = find_messages(call.question, "user")
            said = texts_of(messages, "user")
            inputs[row], turns[row] = last_text(messages, "user") or inputs[row], said if said[1:] else None
    columns: dict[str, list[Any]] = {
        "category": [_CATEGORY] * len(calls),
        "tags": [[_CATEGORY]] * len(calls),
        "metadata": [
            {"function": call.function, "called_at": _moment(call).isoformat(timespec="milliseconds")}
            | ({"arguments": call.arguments} if call.arguments else {})
            for call in calls
        ],
    }
    return CaseSet(inputs, columns={**columns, "turns": turns} if any(turns) else columns, name=_CATEGORY)


def _scored(calls: list[Observed], run: Experiment) -> tuple[CaseSet, list[Trial]]:
    cases = _cases(calls)
    pipeline, trials = Pipeline(cases, Scoring(match=False)), list[Trial]()
    for row, call in enumerate(calls):
        trial = Trial(cases, row, row + 1)
        if call.stream is not None:
            call.output = call.stream.output
            call.seconds = max(call.seconds, (call.stream.end or 0) / 1e9 - call.began)
        trial.latency_ms, trial.spans = call.seconds * 1000, tuple(map(copy.copy, call.steps()))
        for span in trial.spans:
            if span.kind == "llm" and span.cost_usd is None:
                span.add_attributes(incomplete=span.status == "running" or None)
                span.cost_usd = price_call(span, run.prices)
            if span.status == "running":
                span.status, span.error_type = "error", "CancelledError"
        if is_chat(call.question):
            reply = [] if call.output is None else [{"role": "assistant", "content": to_text(call.output)}]
            trial.transcript = [*call.question, *reply]
        if call.error is None:
            trial.output = trial.answer = call.output
        else:
            record_failure(trial, call.error)
        pipeline.score_now(trial)
        trials.append(trial)
    return cases, trials


def _warm_up(run: Experiment) -> None:
    """Have a write's libraries imported now. At exit that fails, and in service it would stall calls."""
    call = Observed(Watch(str, None, random.random, 1, print), "question")
    call.output, call.spans = "answer", [Span("llm", "warm-up", input_tokens=1)]
    cases, trials = _scored([call], run)
    case_bodies(cases, run.redacted)
    trial_bodies(trials, run.redacted)


_writers: weakref.WeakSet[_Writer] = weakref.WeakSet()
_waiting: set[_Writer] = set()  # keeps a writer alive until its samples are written
_held_for_fork = threading.local()


@atexit.register
def _flush_all() -> None:
    for writer in list(_writers):
        writer.flush()


def _before_fork() -> None:
    """A child that is forked in the middle of a write inherits SQLite's locks, with no one to free them."""
    locks = [writer.writing for writer in list(_writers)]
    _held_for_fork.locks = [lock for lock in locks if lock.acquire(timeout=_FORK_WAIT_SECONDS)]


def _after_fork_in_parent() -> None:
    for lock in _held_for_fork.locks:
        lock.release()


def _after_fork_in_child() -> None:
    _waiting.clear()
    for writer in list(_writers):
        writer.reset()
        writer.random.seed()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork, after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child
    )
