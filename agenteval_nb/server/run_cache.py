"""The runs and comparisons that people are looking at, kept in memory between their requests."""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property
from typing import Any

from ..api.session import results_of
from ..results.comparison import pair
from ..store.sqlite.database import Database
from ..store.sqlite.rows import RunRow
from ..views.explorer.comparison_source import ComparisonSource
from ..views.explorer.run_source import RunSource

MAX_OPEN, MAX_OPEN_TRIALS = 8, 2_500_000


class _Open:
    """Something that is read once, by whoever asks first, while only those who want the same wait."""

    def __init__(self, rows: list[RunRow], read: Callable[[], Any]) -> None:
        self.rows, self._read, self._lock = rows, read, threading.Lock()
        self._value: Any = None

    @cached_property
    def trials(self) -> int:
        return sum(row.totals.trials for row in self.rows)

    def get(self) -> Any:
        with self._lock:
            if self._value is None:
                self._value = self._read()
            return self._value


class RunCache:
    """Opens runs by id, from any thread, and drops those unused for longest.

    With `fresh`, a run that has changed is read again. Without, an open page goes on seeing the
    trials that it began with.
    """

    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self._open: dict[tuple[str, ...], _Open] = {}

    def run(self, run_id: str, fresh: bool = False) -> RunSource:
        """Return the source of a run's explorer. Its labels go to the database."""

        def read() -> RunSource:
            results = results_of(self._database.load(run_id), self._database.path)
            return RunSource(results._tables, results.label)

        source: RunSource = self._get((run_id,), read, fresh)
        if fresh:
            source.tables.record.labels.update(self._database.labels(source.tables.experiment.id))
        return source

    def comparison(self, run_id: str, baseline_id: str, fresh: bool = False) -> ComparisonSource:
        """Return the source of a comparison's explorer."""

        def read() -> ComparisonSource:
            return ComparisonSource(pair(self.run(run_id, True).tables, self.run(baseline_id, True).tables))

        return self._get((run_id, baseline_id), read, fresh)

    def _get(self, ids: tuple[str, ...], read: Callable[[], Any], fresh: bool) -> Any:
        rows = list(map(self._database.find, ids))
        with self._lock:
            entry = self._open.pop(ids, None)
            if entry is None or (fresh and entry.rows != rows):
                entry = _Open(rows, read)
            others = self._open
            while others and (
                len(others) >= MAX_OPEN or sum(o.trials for o in (entry, *others.values())) > MAX_OPEN_TRIALS
            ):
                del others[next(iter(others))]
            self._open[ids] = entry
        return entry.get()
