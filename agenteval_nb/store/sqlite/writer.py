"""Writing a run as it goes, as its only writer."""

import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from sqlite3 import Connection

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
# When a process closes any handle on a file, as copying its folder does, the system drops SQLite's locks on
# it, and another process may then remove the write-ahead log. So no connection is kept for long.
_CONNECTION_SECONDS = 0.25


class RunBusy(StoreError):
    """A live process is writing the run."""


class RunWriter:
    """The lock that shows this process to be writing one of a database's runs, and its connection.

    Call `begin`, or `claim` and `carry_on`; then `write` any number of times, `finish` and `close`.
    One thread at a time may use it. Every failure is a `StoreError`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: Connection | None = None
        with explained(path, "written"):
            self._connect(create=True)
            try:
                self._lock = locks.Lock(path)
            except BaseException:
                self.rest()
                raise

    def _connect(self, create: bool = False) -> Connection:
        if self._connection is None:
            if not create and not self.path.exists():
                raise StoreError(f"{self.path} was moved or deleted during the run.")
            self._connection, self._connected_at = connect(self.path, create, write=True), time.monotonic()
            self._connection.executescript(_INBOX)
        return self._connection

    _db = property(_connect)

    def rest(self) -> None:
        """Close the connection until there is more to write."""
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def close(self) -> None:
        """Give up the connection and the lock."""
        self.rest()
        self._lock.release()

    def _count(self, record: RunRecord) -> None:
        self._redact, self._tally = record.experiment.redacted, Tally(len(record.cases))
        self._tally.add(record.trials)
        self.experiment = record.experiment

    def begin(self, record: RunRecord, spent: float) -> None:
        """Store a run that the database lacks, with its cases, its labels and the dollars spent so far."""
        self._count(record)
        cases = rows.case_bodies(record.cases, self._redact, record.experiment.clustered_by)
        trials = rows.trial_bodies(record.trials, self._redact)
        with explained(self.path, "written"), transaction(self._db, write=True):
            totals, token = self._tally.totals, self._lock.token
            self._key = rows.add_run(self._db, record.experiment, totals, writer=token, spent=spent)
            rows.add_batches(self._db, self._key, "cases", cases)
            rows.add_batches(self._db, self._key, "trials", trials)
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
        self, record: RunRecord, cancelled: Sequence[Trial], unlabelled: set[int], spent: float
    ) -> None:
        """Mark a claimed run as running again.

        Args:
            record: The run as it stands.
            cancelled: The trials that stand as cancelled until they are repeated.
            unlabelled: The ids of trials whose labels go now.
            spent: Dollars so far.
        """
        self._count(record)
        bodies = rows.trial_bodies(cancelled, self._redact)
        with explained(self.path, "written"), transaction(self._db, write=True):
            rows.update_run(self._db, self._key, record.experiment, self._tally.totals, spent=spent)
            rows.add_batches(self._db, self._key, "trials", bodies)
            rows.drop_labels(self._db, self._key, unlabelled)

    def drop_labels(self, trial_ids: Iterable[int]) -> None:
        """Remove the labels of trials whose answers are about to be replaced."""
        with explained(self.path, "written"):
            rows.drop_labels(self._db, self._key, trial_ids)

    def write(self, trials: Sequence[Trial], spent: float) -> None:
        """Store trials with distinct ids, and the dollars spent so far. It is safe to repeat."""
        bodies: list[str | None] = [*rows.trial_bodies(trials, self._redact)] or [None]
        totals = rows.json_text(self._tally.add(trials))
        with explained(self.path, "written"):
            for left, body in zip(reversed(range(len(bodies))), bodies):
                cells = (self._key, self._lock.token, body, None if left else totals, spent)
                self._db.execute("INSERT INTO inbox VALUES (?, ?, ?, ?, ?)", cells)
            if time.monotonic() - self._connected_at > _CONNECTION_SECONDS:
                self.rest()

    def amend(self, experiment: Experiment) -> None:
        """Store the experiment if it has changed, so that the change outlives a kill."""
        if experiment != self.experiment:
            self._update(experiment, self._lock.token)

    def finish(self, experiment: Experiment) -> None:
        """Store how the run ended."""
        if not self.path.exists():
            raise StoreError(f"{self.path} was moved or deleted during the run.")
        self._update(experiment, None)

    def _update(self, experiment: Experiment, writer: str | None) -> None:
        with explained(self.path, "written"):
            self._db.execute(
                "UPDATE runs SET experiment = ?, writer = ? WHERE key = ? AND writer = ?",
                (rows.json_text(rows.stored_experiment(experiment)), writer, self._key, self._lock.token),
            )
        self.experiment = experiment
