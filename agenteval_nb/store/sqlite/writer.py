"""Writing a run as it goes, as its only writer."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ..._util.errors import InputError, StoreError
from ...model.experiment import Experiment, RunRecord, all_labels
from ...model.trial import Trial
from . import locks, rows
from .rows import RunRow
from .schema import connect, explained, transaction
from .totals import Tally

# sqlite3 gives up the GIL at every statement, and busy workers are slow to hand it back. This view
# makes one statement of storing a batch, updating the totals and committing.
_INBOX = """
CREATE TEMP VIEW inbox (run, writer, body, totals, spent) AS SELECT 0, 0, 0, 0, 0;
CREATE TEMP TRIGGER receive INSTEAD OF INSERT ON inbox BEGIN
    UPDATE runs SET totals = coalesce(new.totals, totals), spent = new.spent
        WHERE key = new.run AND writer = new.writer;
    SELECT RAISE(ABORT, 'the run was deleted, or taken over by another process') WHERE changes() = 0;
    INSERT INTO batches (run, kind, body) SELECT new.run, 'trials', new.body WHERE new.body IS NOT NULL;
END
"""


class RunBusy(StoreError):
    """A live process is writing the run."""


class RunWriter:
    """An open database, and the lock that shows this process to be writing one of its runs.

    Call `begin`, or `claim` and `carry_on`; then `write` any number of times, `finish` and `close`.
    One thread at a time may use it. Every failure is a `StoreError`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        with explained(path, "written"), contextlib.ExitStack() as stack:
            self._db = stack.enter_context(contextlib.closing(connect(path, create=True)))
            self._db.executescript(_INBOX)
            self._lock = locks.Lock(path)
            stack.callback(self._lock.release)
            self._errors: dict[int, Trial] = {}
            self._forfeits: dict[int, float] = {}
            self.close = stack.pop_all().close

    def _count(self, record: RunRecord) -> None:
        self._redact, self._tally = record.experiment.redacted, Tally(len(record.cases))
        self._tally.add(record.trials)
        self._run = record.experiment

    def begin(self, record: RunRecord) -> None:
        """Store a new run, with its cases and labels."""
        self._count(record)
        cases = rows.case_bodies(record.cases, self._redact)
        with explained(self.path, "written"), transaction(self._db, write=True):
            self._key = rows.add_run(self._db, record.experiment, self._tally.totals, writer=self._lock.token)
            rows.add_batches(self._db, self._key, "cases", cases)
            rows.add_labels(self._db, self._key, all_labels(record.labels), self._redact)

    def claim(self, run_id: str) -> tuple[RunRow, RunRecord]:
        """Become the writer of a stored run, and return it.

        Raises:
            RunBusy: If its writer is alive.
        """
        with explained(self.path, "written"):
            with transaction(self._db, write=True):
                row = next(iter(rows.read_rows(self._db, self.path, "id = ?", run_id)), None)
                if row is None:
                    raise InputError(f"{self.path} has no run {run_id!r}.")
                if locks.is_held(self.path, row.writer):
                    raise RunBusy(f"Run {run_id} is still being written by a live process.")
                self._db.execute("UPDATE runs SET writer = ? WHERE key = ?", (self._lock.token, row.key))
            locks.discard(self.path, row.writer)
            self._key = row.key
            with transaction(self._db, write=False):
                return row, rows.read_record(self._db, self.path, row)

    def carry_on(
        self,
        record: RunRecord,
        waiting: Sequence[Trial],
        unlabelled: set[int],
        forfeits: dict[int, float],
        spent: float,
    ) -> None:
        """Mark a claimed run as running again.

        Args:
            record: The run as it stands.
            waiting: The trials to be repeated. Errors stay until they are replaced; the others are cancelled.
            unlabelled: The ids of trials whose labels go now.
            forfeits: The dollars of each error that is to get a new answer. Its label goes then.
            spent: Dollars so far.
        """
        self._count(record)
        self._errors = {trial.id: trial for trial in waiting if trial.status != "cancelled"}
        self._forfeits = forfeits
        bodies = rows.trial_bodies([trial for trial in waiting if trial.status == "cancelled"], self._redact)
        with explained(self.path, "written"), transaction(self._db, write=True):
            rows.update_run(self._db, self._key, record.experiment, self._tally.totals, spent=spent)
            rows.add_batches(self._db, self._key, "trials", bodies)
            rows.drop_labels(self._db, self._key, unlabelled)

    def write(self, trials: Sequence[Trial], spent: float) -> None:
        """Store trials with distinct ids, and the dollars spent so far. It is safe to repeat."""
        if self._errors:
            trials = [
                trial for trial in trials if trial.status != "cancelled" or trial.id not in self._errors
            ]
            replaced = {trial.id for trial in trials} & self._errors.keys()
            with explained(self.path, "written"):
                rows.drop_labels(self._db, self._key, replaced & self._forfeits.keys())
            discarded = self._run.earlier_spend + sum(self._forfeits.get(id, 0.0) for id in replaced)
            self._amend(reruns=self._run.reruns + len(replaced), earlier_spend=discarded)
            for trial_id in replaced:
                self._tally.take_back(self._errors.pop(trial_id))
        bodies: list[str | None] = [*rows.trial_bodies(trials, self._redact)] or [None]
        totals = rows.json_text(self._tally.add(trials))
        with explained(self.path, "written"):
            for left, body in zip(reversed(range(len(bodies))), bodies):
                cells = (self._key, self._lock.token, body, None if left else totals, spent)
                self._db.execute("INSERT INTO inbox VALUES (?, ?, ?, ?, ?)", cells)

    def _amend(self, **fields: Any) -> None:
        """Store fields of the experiment that have changed, so that they outlive a kill."""
        if any(getattr(self._run, name) != value for name, value in fields.items()):
            run = dataclasses.replace(self._run, **fields)
            with explained(self.path, "written"):
                self._db.execute(
                    "UPDATE runs SET experiment = ? WHERE key = ? AND writer = ?",
                    (rows.json_text(rows.stored_experiment(run)), self._key, self._lock.token),
                )
            self._run = run

    def notice_unseen(self, kinds: Iterable[str]) -> None:
        """Store that steps of these kinds went unrecorded."""
        self._amend(unseen=sorted({*self._run.unseen, *kinds}))

    def finish(self, experiment: Experiment) -> None:
        """Store how the run ended."""
        if not self.path.exists():
            raise StoreError(f"{self.path} was moved or deleted during the run.")
        with explained(self.path, "written"):
            self._db.execute(
                "UPDATE runs SET experiment = ?, writer = NULL WHERE key = ? AND writer = ?",
                (rows.json_text(rows.stored_experiment(experiment)), self._key, self._lock.token),
            )
