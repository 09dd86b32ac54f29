"""The replies that a saved file holds, so that it needs no kernel. js/offline.js answers from them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ...analysis.comparison import Paired
from ...tables.tables import Tables
from .comparison_source import ComparisonSource
from .detail import trial_row
from .run_source import RunSource
from .source import PAGE_SIZE, Json, Source, request_key

MAX_ROWS = 10_000
MAX_CHARACTERS = 20_000_000
_MAX_COLUMNS = 16
_MAX_FLAKY_PAGES = 10


class _Recorder:
    """Keeps a source's replies, and counts their size."""

    def __init__(self, source: Source) -> None:
        self._source, self.size = source, 0
        self.replies: dict[str, Json] = {}

    def ask(self, **request: Any) -> Json:
        key = request_key(request)
        if key not in self.replies:
            self.replies[key] = self._source.answer(request)
            self.size += len(json.dumps(self.replies[key], ensure_ascii=False))
        return self.replies[key]

    def overview(self) -> Json:
        overview = self.ask(op="overview")
        overview.update(offline=True, columns=overview["columns"][:_MAX_COLUMNS])
        return overview


def _members(
    filters: Iterable[tuple[str, Any]], meeting: Callable[[str, Any], np.ndarray], kept: np.ndarray
) -> dict[str, list[int]]:
    """Return, for each filter, the places among the kept rows of those that meet it."""
    return {
        request_key({field: value}): np.flatnonzero(meeting(field, value)[kept]).tolist()
        for field, value in filters
    }


def _group_filters(by: str, labels: Iterable[str]) -> list[tuple[str, Any]]:
    return [("tag", label) if by == "tag" else ("where", {by: label}) for label in labels]


def run_data(tables: Tables) -> tuple[Json, str | None]:
    """Return what a run's file holds, and a notice if that is not every trial."""
    source = RunSource(tables)
    recorder, finder = _Recorder(source), source.finder
    overview = recorder.overview()
    filters = [
        *(("status", status) for status, _ in overview["statuses"]),
        *(("scorer", scorer) for scorer in overview["scorers"]),
        *(("group", description) for description, _ in recorder.ask(op="groups")["groups"]),
        *(("slice", found["name"]) for found in recorder.ask(op="slices")["slices"]),
    ]
    for by in overview["columns"]:
        filters += _group_filters(by, recorder.ask(op="breakdown", by=by)["labels"])
    held = _record_flaky(recorder, source)
    for at in np.argsort(~tables.failed, kind="stable")[:MAX_ROWS].tolist():
        if len(held) >= MAX_ROWS or recorder.size > MAX_CHARACTERS:
            break
        held.add(recorder.ask(op="trial", id=tables.trials[at].id)["id"])
    kept = np.searchsorted(tables.trial_ids, sorted(held))
    listing = {
        "op": "trials",
        "size": PAGE_SIZE,
        "rows": [trial_row(tables.trials[at], tables) for at in kept],
        "texts": [[request_key({"op": "trial", "id": id})] for id in sorted(held)],
        "members": _members(filters, finder.meeting, kept),
        "orders": {k: np.searchsorted(kept, finder.in_order(kept, k)).tolist() for k, _ in overview["sorts"]},
        "figures": {key: list(map(order.words, order.values[kept])) for key, order in finder.orders.items()},
    }
    notice = None
    if len(kept) < len(tables.trials):
        notice = (
            f"This file lists {len(kept):,} of {len(tables.trials):,} trials, with"
            f" {tables.failed[kept].sum():,} of {tables.failed.sum():,} failures; the rest were left out"
            " to keep it small. Rates and counts are of the whole run."
        )
    return {"replies": recorder.replies, "listing": listing}, notice


def _record_flaky(recorder: _Recorder, source: RunSource) -> set[int]:
    """Record the first flaky cases, each attempt against its case's opposite one. Return the trials' ids."""
    held: set[int] = set()
    for offset in range(0, max(1, min(len(source.flaky_rows), _MAX_FLAKY_PAGES * PAGE_SIZE)), PAGE_SIZE):
        for row in recorder.ask(op="flaky", offset=offset)["rows"]:
            if len(held) > MAX_ROWS // 3 or recorder.size > MAX_CHARACTERS // 3:
                return held
            passing, failing = row["pair"]
            for id, _, status in row["attempts"]:
                held.add(recorder.ask(op="trial", id=id)["id"])
                left, right = (id, failing) if status == "passed" else (passing, id)
                recorder.ask(op="pair", left=left, right=right)
    return held


def comparison_data(paired: Paired) -> tuple[Json, str | None]:
    """Return what a comparison's file holds, and a notice if that is not every changed case."""
    source = ComparisonSource(paired)
    recorder = _Recorder(source)
    overview = recorder.overview()
    filters = [("change", change) for change, _ in overview["changes"]]
    for by in overview["columns"] or [None]:
        filters += _group_filters(by, [row["label"] for row in recorder.ask(op="changes", by=by)["groups"]])
    rows, turn = {}, np.arange(len(source.kinds)) - np.searchsorted(source.kinds, source.kinds)
    for id in np.argsort(turn, kind="stable")[: MAX_ROWS // 2].tolist():  # each kind of change in turn
        if recorder.size > MAX_CHARACTERS:
            break
        rows[id] = source.row(id)
        for request in source.pair_requests(rows[id]):
            recorder.ask(**request)
    kept = sorted(rows)
    listing = {
        "op": "cases",
        "size": PAGE_SIZE,
        "rows": [rows[id] for id in kept],
        "texts": [list(map(request_key, source.pair_requests(rows[id])[1:])) for id in kept],
        "members": _members(filters, source.meeting, np.array(kept, np.int64)),
        "orders": {"case": list(range(len(kept)))},
        "figures": {},
    }
    notice = None
    if len(kept) < len(source.places):
        notice = (
            f"This file lists {len(kept):,} of {len(source.places):,} changed cases; the rest were left out"
            " to keep it small. The verdict and counts are of all cases."
        )
    return {"replies": recorder.replies, "listing": listing}, notice
