"""The runs and comparisons that people are looking at, kept in memory between their requests."""

import threading
from collections.abc import Callable

from .._util.values import digest
from ..results.comparison import pair
from ..store.labels import RunLabels
from ..store.sqlite.database import Database
from ..store.sqlite.rows import RunRow
from ..tables.tables import Tables
from ..views.explorer.comparison_source import ComparisonSource
from ..views.explorer.run_source import RunSource
from ..views.explorer.source import Source

MAX_OPEN, MAX_OPEN_TRIALS = 8, 2_500_000


class OpenSource:
    """A source that is read once, by whoever asks first, while only those who want the same wait.

    Attributes:
        version: Changes when the runs get further, so that a page can tell that it is behind.
    """

    def __init__(self, rows: list[RunRow], read: Callable[[], Source]) -> None:
        self.version = digest([repr((row.experiment, row.totals)) for row in rows])
        self.trials = sum(row.totals.trials for row in rows)
        self._read, self._lock = read, threading.Lock()
        self._source: Source | None = None

    @property
    def source(self) -> Source:
        """The source, which is read now if nobody has asked before."""
        with self._lock:
            if self._source is None:
                self._source = self._read()
            return self._source


class RunCache:
    """Opens runs by id, from any thread, and drops those unused for longest.

    With `fresh`, a run that has changed is read again.
    """

    def __init__(self, database: Database) -> None:
        self._database, self._lock = database, threading.Lock()
        self._open: dict[tuple[str, ...], OpenSource] = {}

    def run(self, run_id: str, fresh: bool) -> OpenSource:
        """Return the source of a run's explorer. Its labels go to the database."""
        row = self._database.find(run_id)

        def read() -> RunSource:
            record = self._database.load(row.experiment.id)
            return RunSource(Tables(record), RunLabels(record, self._database.path))

        return self._get([row], read, fresh)

    def comparison(self, run_id: str, baseline_id: str, fresh: bool) -> OpenSource:
        """Return the source of a comparison's explorer."""
        rows = [self._database.find(id) for id in (run_id, baseline_id)]

        def tables(row: RunRow) -> Tables:
            source = self.run(row.experiment.id, fresh=True).source
            assert isinstance(source, RunSource)
            return source.tables

        return self._get(rows, lambda: ComparisonSource(pair(tables(rows[0]), tables(rows[1]))), fresh)

    def _get(self, rows: list[RunRow], read: Callable[[], Source], fresh: bool) -> OpenSource:
        ids, latest = tuple(row.experiment.id for row in rows), OpenSource(rows, read)
        with self._lock:
            entry = self._open.pop(ids, None)
            if entry is None or (fresh and entry.version != latest.version):
                entry = latest
            others = self._open
            while others and (
                len(others) >= MAX_OPEN or sum(o.trials for o in (entry, *others.values())) > MAX_OPEN_TRIALS
            ):
                del others[next(iter(others))]
            self._open[ids] = entry
        return entry
