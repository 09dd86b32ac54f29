"""Reading and writing one run's rows, inside a transaction that the caller holds."""

import contextlib
import dataclasses
import datetime
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from sqlite3 import Connection
from typing import Any

from pydantic_core import from_json, to_json

from ..._util.errors import InputError, StoreError
from ...model.caseset import CaseSet
from ...model.experiment import Experiment, Label, RunRecord
from ...model.trial import Trial
from ..format import run as codec
from ..format.columns import Columns
from ..format.migrations import upgraded
from ..format.trials import encode_trials
from ..redact.run import redact_cases, redact_experiment, redact_labels, redact_trials
from . import locks
from .schema import connect, format_of
from .totals import Totals

BATCH_ROWS = 10_000
BATCH_BYTES = 2**26  # far below the 1 GB that SQLite allows in one value


@dataclasses.dataclass
class RunRow:
    """What the database knows of a run without reading its trials.

    Attributes:
        experiment: With the status `running` only if its writer is alive.
        spent: Dollars taken from its budget, counting calls whose trials never finished.
        writer: The token of the lock of the process that was last writing it.
        growing: Whether `Database.append` made it.
    """

    key: int
    experiment: Experiment
    totals: Totals
    spent: float
    writer: str | None
    growing: bool

    def figures(self) -> dict[str, Any]:
        """Return its counts, pass rate, cost and mean latency. `totals.rated` is the rate's n."""
        figures = self.totals.figures(self.experiment.live, self.experiment.planned_trials)
        totals, outside = self.totals, sum(self.experiment.other_spend.values())
        if outside and not self.experiment.subset and (figures["cost_usd"] is not None or not totals.priced):
            figures["cost_usd"] = None if totals.unpriced else totals.cost_sum + outside
        return {**figures, "cost_usd": None} if "llm" in self.experiment.unseen else figures


def read_rows(db: Connection, path: Path, where: str = "1", *values: str) -> list[RunRow]:
    """Return the runs that meet a condition, oldest first."""
    query = f"SELECT key, id, experiment, totals, spent, writer, growing FROM runs WHERE {where} ORDER BY key"
    rows, version = [], format_of(db)
    for key, run_id, encoded, totals, spent, writer, growing in db.execute(query, values).fetchall():
        try:
            experiment = codec.decode_experiment(upgraded("experiment", from_json(encoded), version))
            rows.append(RunRow(key, experiment, Totals(**from_json(totals)), spent, writer, bool(growing)))
        except (ValueError, TypeError) as error:
            raise StoreError(f"{path}: run {run_id} is damaged: {error}") from None
        if experiment.status == "running" and _is_abandoned(path, key, writer):
            experiment.status, experiment.stop_reason = "interrupted", "its process ended before it finished"
    return sorted(rows, key=lambda row: datetime.datetime.fromisoformat(row.experiment.created_at))


def _is_abandoned(path: Path, key: int, writer: str | None) -> bool:
    if locks.is_held(path, writer):
        return False
    # The writer may have finished since the caller's view of the database was taken.
    with contextlib.closing(connect(path, create=False)) as fresh:
        return fresh.execute("SELECT writer FROM runs WHERE key = ?", (key,)).fetchall() == [(writer,)]


def read_record(db: Connection, path: Path, row: RunRow) -> RunRecord:
    """Return the whole run of a row."""

    def batches(kind: str) -> Iterator[Columns]:
        query = "SELECT CAST(body AS BLOB) FROM batches WHERE run = ? AND kind = ? ORDER BY key"
        return (from_json(body, cache_strings=False) for (body,) in db.execute(query, (row.key, kind)))

    labels = read_labels(db, row.key)
    try:
        return codec.decode_parts(row.experiment, batches("cases"), batches("trials"), labels, revised=True)
    except (InputError, ValueError) as error:
        raise StoreError(f"{path}: run {row.experiment.id} is damaged: {error}") from None


def read_labels(db: Connection, key: int) -> Columns:
    """Return a run's labels, encoded."""
    cursor = db.execute("SELECT * FROM labels WHERE run = ? ORDER BY trial_id, labelled_at", (key,))
    rows = cursor.fetchall()
    columns = {name: [row[at] for row in rows] for at, (name, *_) in enumerate(cursor.description) if at}
    return upgraded("labels", {**columns, "passed": list(map(bool, columns["passed"]))}, format_of(db))


def stored_experiment(experiment: Experiment) -> dict[str, Any]:
    """Return an experiment as it is stored: masked, and redacted if it says so."""
    plain = codec.encode_experiment(experiment)
    return redact_experiment(plain) if experiment.redacted else plain


def json_text(plain: object) -> str:
    """Return plain data as the text of a cell."""
    return to_json(plain).decode()


def case_bodies(cases: CaseSet, redact: bool, clustered_by: str | None = None) -> list[str]:
    """Return cases as the bodies of one or more batches."""
    plain = codec.encode_cases(cases, clustered_by)
    return _split_cases(redact_cases(plain, clustered_by) if redact else plain)


def _split_cases(plain: Columns) -> list[str]:
    body, half = json_text(plain), len(plain["input"]) // 2
    if len(body) <= BATCH_BYTES or not half:
        return [body]
    parts = (
        {field: values[part] if type(values) is list else values for field, values in plain.items()}
        for part in (slice(half), slice(half, None))
    )
    return [body for part in parts for body in _split_cases(part)]


def trial_bodies(trials: Sequence[Trial], redact: bool, first_id: int = 0, first_row: int = 0) -> list[str]:
    """Return trials as the bodies of batches, with their ids and rows moved up by the amounts given."""
    if 0 < len(trials) <= BATCH_ROWS:
        plain = encode_trials(trials)
        if first_id or first_row:
            plain["id"] = [number + first_id for number in plain["id"]]
            plain["row"] = [row + first_row for row in plain["row"]]
        body = json_text(redact_trials(plain) if redact else plain)
        if len(body) <= BATCH_BYTES or len(trials) == 1:
            return [body]
    size = max(1, min(BATCH_ROWS, len(trials) // 2))
    parts = (trials[at : at + size] for at in range(0, len(trials), size))
    return [body for part in parts for body in trial_bodies(part, redact, first_id, first_row)]


def add_run(db: Connection, experiment: Experiment, totals: Totals, **columns: object) -> int:
    """Add a run's row, and return its key."""
    plain = stored_experiment(experiment)
    cells = {"id": plain["id"], "name": plain["name"], **columns}
    cells.update(experiment=json_text(plain), totals=json_text(totals))
    query = f"INSERT INTO runs ({', '.join(cells)}) VALUES ({', '.join('?' * len(cells))})"
    return db.execute(query, list(cells.values())).lastrowid or 0


def update_run(db: Connection, key: int, experiment: Experiment, totals: Totals, **columns: object) -> None:
    """Rewrite a run's row."""
    plain = stored_experiment(experiment)
    cells = {"name": plain["name"], "experiment": json_text(plain), "totals": json_text(totals), **columns}
    db.execute(f"UPDATE runs SET {' = ?, '.join(cells)} = ? WHERE key = ?", [*cells.values(), key])


def add_batches(db: Connection, key: int, kind: str, bodies: Iterable[str]) -> None:
    """Add batches of `cases` or `trials` to a run."""
    db.executemany("INSERT INTO batches (run, kind, body) VALUES (?, ?, ?)", ((key, kind, b) for b in bodies))


def add_labels(db: Connection, key: int, labels: Iterable[Label], redact: bool) -> None:
    """Add labels to a run. Of one person's two for a trial, the later holds."""
    plain = codec.encode_labels(labels)
    db.executemany(
        """INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (run, trial_id, "by") DO UPDATE
        SET passed = excluded.passed, note = excluded.note, labelled_at = excluded.labelled_at
        WHERE excluded.labelled_at >= labelled_at""",
        [(key, *label) for label in zip(*(redact_labels(plain) if redact else plain).values())],
    )


def drop_labels(db: Connection, key: int, trial_ids: Iterable[int]) -> None:
    """Remove the labels of some of a run's trials."""
    db.executemany("DELETE FROM labels WHERE run = ? AND trial_id = ?", [(key, id) for id in trial_ids])
