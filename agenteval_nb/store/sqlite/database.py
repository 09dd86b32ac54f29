"""A SQLite file of runs, which any number of threads and processes may use at once."""

import contextlib
import dataclasses
import datetime
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from sqlite3 import Connection

from ..._util.errors import InputError, StoreError, suggestion
from ..._util.values import digest, encodable
from ...model.caseset import CaseSet
from ...model.experiment import Experiment, Label, Labels, RunRecord, all_labels, now
from ...model.trial import Trial, spend_of
from ..format.run import decode_labels
from . import locks, rows
from .rows import RunRow
from .schema import connect, explained, transaction
from .totals import Tally

DEFAULT_DATABASE = ".agenteval/runs.db"


class Database:
    """The runs in one file. Each method is one transaction on a connection of its own.

    Whatever is written has its secrets masked, and is redacted if its experiment says `redacted`.
    Methods raise `StoreError` if the file is not ours or cannot be used, and `InputError` if the
    file or the run that they are to read does not exist.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        if isinstance(path, str) and "://" in path:
            raise InputError("A database is a local file, not a URL. For a server, use push() and load().")
        self.path = Path(path).expanduser().resolve()
        if self.path.suffix.lower() == ".json":
            raise InputError(
                f"{path} names a JSON file, but a database is SQLite. Use a name such as runs.db."
            )

    @contextlib.contextmanager
    def _open(self, write: bool = False, create: bool = False) -> Iterator[Connection]:
        with (
            explained(self.path, "written" if write else "read"),
            contextlib.closing(connect(self.path, create, write)) as db,
            transaction(db, write),
        ):
            yield db

    def create(self) -> None:
        """Make the file if there is none, and check that it is ours and can be written."""
        with self._open(write=True, create=True):
            pass

    def runs(self, name: str | None = None) -> list[RunRow]:
        """Return every run, or those of one name, oldest first. No trial is read."""
        with self._open() as db:
            return rows.read_rows(db, self.path, *(() if name is None else ("name = ?", encodable(name))))

    def find(self, run: str | None = None) -> RunRow:
        """Return a run by its id, its name (the latest) or the start of its id. By default, the latest."""
        with self._open() as db:
            return self._find(db, run)

    def _find(self, db: Connection, run: str | None, exact: bool = False) -> RunRow:
        if run is None:
            found = rows.read_rows(db, self.path)
            if not found:
                raise InputError(f"{self.path} holds no runs.")
            return _latest(found)
        run = encodable(run)
        for condition in ("id = ?",) if exact else ("id = ?", "name = ?"):
            if found := rows.read_rows(db, self.path, condition, run):
                return _latest(found)
        found = [] if exact or len(run) < 4 else rows.read_rows(db, self.path, "instr(id, ?) = 1", run)
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} runs whose ids begin with {run!r}.")
        if not found:
            known = [text for row in db.execute("SELECT id, name FROM runs") for text in row]
            raise InputError(f"{self.path} has no run {run!r}.{suggestion(run, known)}")
        return found[0]

    def load(self, run: str | None = None) -> RunRecord:
        """Return the whole of the run that `find` gives, with its labels."""
        with self._open() as db:
            return rows.read_record(db, self.path, self._find(db, run))

    def insert(self, record: RunRecord) -> str:
        """Store a whole run, all or nothing, and return its id here.

        If the id is already here, only labels are added, unless `record` is that run at a later
        stage: then it takes its place. A subset gets an id of its own, the same each time.
        """
        run, trials = record.experiment, record.trials
        run = dataclasses.replace(run, dataset_version=run.dataset_version or record.cases.digest)
        totals = Tally(len(record.cases)).add(trials)
        if run.subset:
            mark = digest([trial.id for trial in trials])[:6]
            run.id = f"{mark}-{run.id.removeprefix(f'{mark}-')}"[:64]
            totals.cases = len({trial.row for trial in trials})
        cases = rows.case_bodies(record.cases, run.redacted, run.clustered_by)
        bodies = rows.trial_bodies(trials, run.redacted)
        spent = run.earlier_spend + sum(run.other_spend.values()) + spend_of(trials, run.live)
        with self._open(write=True, create=True) as db:
            old = next(iter(rows.read_rows(db, self.path, "id = ?", run.id)), None)
            if old is None:
                key = rows.add_run(db, run, totals, spent=spent)
            elif _is_later(run, totals.finished, old):
                key = old.key
                if run.reruns > old.experiment.reruns and rows.read_labels(db, key)["trial_id"]:
                    rows.drop_labels(db, key, _replaced(rows.read_record(db, self.path, old).trials, trials))
                rows.update_run(db, key, run, totals, spent=max(spent, old.spent), writer=None)
                db.execute("DELETE FROM batches WHERE run = ?", (key,))
                locks.discard(self.path, old.writer)
            else:
                key, cases, bodies = old.key, [], []
            rows.add_batches(db, key, "cases", cases)
            rows.add_batches(db, key, "trials", bodies)
            redact = run.redacted or (old is not None and old.experiment.redacted)
            if old is None or run.reruns >= old.experiment.reruns:  # or they may be of answers since replaced
                rows.add_labels(db, key, all_labels(record.labels), redact)
        return run.id

    def append(self, experiment: Experiment, cases: CaseSet, trials: Sequence[Trial]) -> str:
        """Add cases and their trials to the growing run with `experiment`'s name, and return its id.

        The first call makes the run from `experiment`. It is `completed` at every moment. The cost
        of a call does not depend on the size of the run.

        Args:
            experiment: A redacted and an unredacted run of one name are kept apart.
            cases: New cases. They are numbered on from those in the run, whatever their ids.
            trials: Their trials, with ids from 1 in the order of the cases. These too are numbered on.
        """
        if [trial.id for trial in trials] != list(range(1, len(trials) + 1)):
            raise InputError("The trials to append must have the ids 1, 2, 3 and so on.")
        redact, name = experiment.redacted, rows.stored_experiment(experiment)["name"]
        bodies = rows.case_bodies(CaseSet(cases.inputs, cases.expected, None, cases.columns), redact)
        added = Tally(len(cases)).add(trials)
        with self._open(write=True, create=True) as db:
            found = rows.read_rows(db, self.path, "name = ? AND growing", name)
            old = next((row for row in found if row.experiment.redacted == redact), None)
            if old is None:
                taken = db.execute("SELECT 1 FROM runs WHERE id = ?", (experiment.id,)).fetchall()
                run = dataclasses.replace(experiment, id=Experiment().id if taken else experiment.id)
                key, totals = rows.add_run(db, run, added, growing=True), added
            else:
                key, run, totals = old.key, old.experiment, old.totals + added
            run.status, run.planned_trials, run.resumed_at = "completed", totals.trials, now()
            rows.update_run(db, key, run, totals)
            rows.add_batches(db, key, "cases", bodies)
            moved = (totals.trials - added.trials, totals.cases - added.cases)
            rows.add_batches(db, key, "trials", rows.trial_bodies(trials, redact, *moved))
        return run.id

    def labels(self, run_id: str) -> Labels:
        """Return the labels of a run, by trial."""
        with self._open() as db:
            return decode_labels(rows.read_labels(db, self._find(db, run_id, exact=True).key))

    def label(self, run_id: str, labels: Iterable[Label]) -> None:
        """Store labels of a run's trials, in place of earlier ones."""
        with self._open(write=True) as db:
            row = self._find(db, run_id, exact=True)
            rows.add_labels(db, row.key, labels, row.experiment.redacted)

    def unlabel(self, run_id: str, trial_id: int, by: str) -> None:
        """Remove one person's label of a trial."""
        with self._open(write=True) as db:
            key = self._find(db, run_id, exact=True).key
            db.execute('DELETE FROM labels WHERE run = ? AND trial_id = ? AND "by" = ?', (key, trial_id, by))

    def delete(self, *run_ids: str) -> None:
        """Remove the runs with exactly these ids, or none of them. A live run is refused."""
        with self._open(write=True) as db:
            found = [self._find(db, run_id, exact=True) for run_id in run_ids]
            for row in found:
                if locks.is_held(self.path, row.writer):
                    raise StoreError(f"Run {row.experiment.id} is still being written. Stop it first.")
                db.execute("DELETE FROM runs WHERE key = ?", (row.key,))
        for row in found:
            locks.discard(self.path, row.writer)


def _latest(found: list[RunRow]) -> RunRow:
    """Return the run that was last started or resumed. A subset or a pairwise judgement comes last."""

    def recency(row: RunRow) -> tuple[bool, datetime.datetime]:
        run = row.experiment
        return not (run.subset or run.pairwise_of), datetime.datetime.fromisoformat(
            run.resumed_at or run.created_at
        )

    return max(reversed(found), key=recency)


def _replaced(old: list[Trial], new: list[Trial]) -> list[int]:
    """Return the ids of the trials whose agent was called again."""
    latencies = {trial.id: trial.latency_ms for trial in old}
    return [trial.id for trial in new if latencies.get(trial.id, trial.latency_ms) != trial.latency_ms]


def _is_later(run: Experiment, finished: int, old: RunRow) -> bool:
    """Whether a copy of a stored run has got further than it. Redacted text is never brought back."""
    stored = old.experiment
    if stored.status == "running" or old.growing or (stored.redacted and not run.redacted):
        return False
    return (run.reruns, finished, run.status == "completed") > (
        stored.reruns,
        old.totals.finished,
        stored.status == "completed",
    )


def create_default(path: Path) -> None:
    """Make the default database's folder, which git ignores, and a file that only its owner can read."""
    with explained(path, "written"):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError), open(path.with_name(".gitignore"), "x") as ignored:
            ignored.write("*\n")
        with contextlib.suppress(FileExistsError):  # opening one that exists would drop SQLite's locks on it
            path.touch(0o600, exist_ok=False)
