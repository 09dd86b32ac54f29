"""Opening and listing saved runs."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import cast, get_type_hints

lazy import pandas as pd

from .._util.errors import InputError
from ..analysis.intervals import wilson
from ..model.experiment import RunRecord
from ..results.results import Origin, Results
from ..store.json_file import read_run
from ..store.sqlite.database import DEFAULT_DATABASE, Database
from ..store.sqlite.rows import RunRow
from ..views.run_list import Run
lazy from ..options import RescoreOptions
lazy from ..scorers.arguments import UserScorerLike
lazy from ..store.client import pull
lazy from .session import Session, rescore
lazy from .traces import load_log

_HISTORY = get_type_hints(Run)
_DTYPES = {int: "int64", float | None: "float64"}


def results_of(record: RunRecord, db: Path | None = None) -> Results:
    """Return a stored run as `Results`. `db` is the database that holds it."""
    return Results(record, Origin(_rescore, db))


def _rescore(
    record: RunRecord, origin: Origin, scorers: Iterable[UserScorerLike], given: RescoreOptions, cases: object
) -> Results:
    return rescore(None, record, origin, scorers, given, cases)


def load(
    path: str | os.PathLike[str] = DEFAULT_DATABASE, id: str | None = None, *, token: str | None = None
) -> Results:
    """Open a saved run.

    Args:
        path: A `.json` file that `Results.save` wrote, a database that `db=` wrote, a server's URL,
            or a log of Inspect AI (`.eval`, `.json`) or promptfoo. By default,
            the database in which runs are saved without `db=`.
        id: Which run of a database: its id, the start of its id, or its name. By default, the latest.
        token: The server's token. By default, the one in a sign-in link, or `AGENTEVAL_TOKEN`.

    Raises:
        InputError: If there is no such file or run, or the JSON is not a saved run.
        StoreError: If the database is not ours, is damaged, or is of a newer format.
    """
    if not isinstance(path, str | os.PathLike) or not isinstance(id, str | None):
        raise InputError(f"load takes a path or a URL, and a run's id as text, but got {path!r} and {id!r}.")
    if isinstance(path, str) and path.lower().startswith(("http://", "https://")):
        return results_of(pull(path, id, token))
    if (suffix := Path(path).suffix.lower()) not in (".json", ".jsonl", ".eval"):
        database = Database(path)
        return results_of(database.load(id), database.path)
    results = _load_file(Path(path).expanduser(), suffix)
    if id not in (None, results.id, results.name):
        raise InputError(f"{path} holds run {results.id}, not {id!r}.")
    return results


def _load_file(path: Path, suffix: str) -> Results:
    refusal = InputError(
        f"{path} is not a saved run, or a log of Inspect AI or promptfoo. For traces use load_traces, and "
        "for answers evaluate_recorded."
    )
    if suffix == ".json":
        try:
            return results_of(read_run(path))
        except InputError as error:
            if not path.is_file():
                raise
            refusal = error
    latest = Session.latest
    try:
        log = load_log(path)
    finally:
        Session.latest = latest  # opening a log is not a run, for `last_results`
    if log is None:
        raise refusal
    return log


def load_all(db: str | os.PathLike[str] = DEFAULT_DATABASE) -> list[Results]:
    """Open every run of a database, oldest first."""
    database = Database(db)
    return [results_of(database.load(row.experiment.id), database.path) for row in database.runs()]


def describe(row: RunRow) -> Run:
    """Return a stored run's line of `history` as plain JSON data."""
    run, figures = row.experiment, row.figures()
    rate = figures["pass_rate"]
    low, high = (None, None) if rate is None else map(float, wilson(rate, row.totals.rated))
    if run.interval and len(run.interval) == 2 and not run.subset:
        low, high = run.interval
    figures.update(
        ci_low=low, ci_high=high, dataset=run.dataset_name, git_commit=run.environment.get("git_commit")
    )
    return cast(Run, {name: figures[name] if name in figures else getattr(run, name) for name in _HISTORY})


def history(db: str | os.PathLike[str] = DEFAULT_DATABASE) -> pd.DataFrame:
    """Return one row for each run of a database, oldest first. No trial is read.

    The columns are `id`, `name`, `created_at`, `status`, `model`, `version`, `cases`, `trials`,
    `pass_rate`, `ci_low`, `ci_high`, `cost_usd`, `latency_ms` (the mean), the trials of each status,
    `not_run`, `agent`, `dataset`, `dataset_version`, `git_commit`, `rescored_from` and `subset`.
    """
    frame = pd.DataFrame([describe(row) for row in Database(db).runs()], columns=list(_HISTORY))
    frame["created_at"] = pd.to_datetime(frame["created_at"], utc=True, format="ISO8601")
    numbers = {column: _DTYPES[kind] for column, kind in _HISTORY.items() if kind in _DTYPES}
    return frame.astype({"created_at": "datetime64[ms, UTC]", **numbers})
