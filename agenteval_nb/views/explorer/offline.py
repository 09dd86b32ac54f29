"""The replies that a saved file holds, so that it needs no kernel. js/offline.js answers from them."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import TypedDict

import numpy as np

from .comparison_source import ComparisonSource
from .detail import trial_row
from .replies import Overview, Reply, Request
from .run_source import RunSource
from .source import PAGE_SIZE, Source, request_key

MAX_ROWS = 10_000
MAX_CHARACTERS = 20_000_000
_MAX_COLUMNS = 16
_MAX_FLAKY_PAGES = 10

Filter = tuple[str, object]


class Listing(TypedDict):
    """The rows of the list that `op` pages through.

    Attributes:
        details: For each row, the requests for its trials, in which a search looks.
        members: For each filter, the places of the rows that meet it.
        orders, figures: For each way to sort, the rows' places in order, and each row's value in words.
        left_out: How many rows the file lacks.
    """

    op: str
    size: int
    rows: Sequence[Reply]
    details: list[list[Request]]
    members: dict[str, list[int]]
    orders: dict[str, list[int]]
    figures: dict[str, list[str]]
    left_out: int


class FileData(TypedDict):
    """All that a saved file can answer."""

    replies: dict[str, Reply]
    listing: Listing


class _Recorder:
    """Keeps a source's replies, and counts their size."""

    def __init__(self, source: Source, overview: Overview) -> None:
        self._source, self.size = source, 0
        self.replies: dict[str, Reply] = {request_key({"op": "overview"}): overview}
        self._cut: list[Request] = []
        overview["offline"], overview["columns"] = True, overview["columns"][:_MAX_COLUMNS]
        self.ask({"op": "report"})

    def call[R: Reply](self, operation: Callable[..., R], **fields: object) -> R:
        """Keep an operation's reply, and return it."""
        reply = operation(**fields)
        self._keep({"op": operation.__name__, **fields}, reply)
        return reply

    def ask(self, request: Request) -> None:
        """Keep the reply to a request."""
        if request_key(request) not in self.replies:
            self._keep(request, reply := self._source.answer(request))
            self._cut += [request] * bool(reply.get("cut"))

    def _keep(self, request: Request, reply: Reply) -> None:
        self.replies[request_key(request)] = reply
        self.size += len(json.dumps(reply, ensure_ascii=False))

    def with_whole_texts(self) -> dict[str, Reply]:
        """Return the replies, with the uncut form of as many as there is still room for."""
        for request in self._cut:
            if self.size > MAX_CHARACTERS:
                break
            self._keep(whole := {**request, "full": True}, self._source.answer(whole))
            if self.size > MAX_CHARACTERS:
                del self.replies[request_key(whole)]
        return self.replies


def _members(
    filters: Iterable[Filter], meeting: Callable[[str, object], np.ndarray], kept: np.ndarray
) -> dict[str, list[int]]:
    """Return, for each filter, the places among the kept rows of those that meet it."""
    return {
        request_key({field: value}): np.flatnonzero(meeting(field, value)[kept]).tolist()
        for field, value in filters
    }


def _group_filters(by: str, labels: Iterable[str]) -> list[Filter]:
    return [("tag", label) if by == "tag" else ("where", {by: label}) for label in labels]


def run_data(source: RunSource) -> FileData:
    """Return what a run's file holds. Its header says so if that is not every trial."""
    tables, finder, overview = source.tables, source.finder, source.overview()
    recorder = _Recorder(source, overview)
    filters: list[Filter] = [
        *(("status", status) for status, _ in overview["statuses"]),
        *(("scorer", scorer) for scorer in overview["scorers"]),
        *(("group", id) for id in range(len(recorder.call(source.groups)["groups"]))),
        *(("slice", found["name"]) for found in recorder.call(source.slices)["slices"]),
    ]
    for by in overview["columns"]:
        filters += _group_filters(by, recorder.call(source.breakdown, by=by)["labels"])
    if finder.confusion:
        matrix = recorder.call(source.confusion)
        filters += [("cell", [row, column]) for row in matrix["expected"] for column in matrix["answered"]]
    held = _record_flaky(recorder, source)
    worst_first = finder.in_order(np.arange(len(tables.trials)), source.first_state["sort"])
    for at in worst_first[np.argsort(~tables.failed[worst_first], kind="stable")][:MAX_ROWS].tolist():
        if len(held) >= MAX_ROWS or recorder.size > MAX_CHARACTERS:
            break
        held.add(tables.trials[at].id)
        recorder.ask({"op": "trial", "id": tables.trials[at].id})
    kept = np.searchsorted(tables.trial_ids, sorted(held))
    listing: Listing = {
        "op": "trials",
        "size": PAGE_SIZE,
        "rows": [trial_row(tables.trials[at], tables, source.previews) for at in kept],
        "details": [[{"op": "trial", "id": id}] for id in sorted(held)],
        "members": _members(filters, finder.meeting, kept),
        "orders": {k: np.searchsorted(kept, finder.in_order(kept, k)).tolist() for k, _ in overview["sorts"]},
        "figures": {key: list(map(order.words, order.values[kept])) for key, order in finder.orders.items()},
        "left_out": len(tables.trials) - len(kept),
    }
    if listing["left_out"]:
        overview["header"]["notices"].append(
            f"This file lists {len(kept):,} of {len(tables.trials):,} trials, with"
            f" {tables.failed[kept].sum():,} of {tables.failed.sum():,} failures; the rest were left out"
            " to keep it small. Rates and counts are of the whole run."
        )
    return {"replies": recorder.with_whole_texts(), "listing": listing}


def _record_flaky(recorder: _Recorder, source: RunSource) -> set[int]:
    """Record the first flaky cases, each attempt against its case's opposite one. Return the trials' ids."""
    held: set[int] = set()
    for offset in range(0, max(1, min(len(source.flaky_rows), _MAX_FLAKY_PAGES * PAGE_SIZE)), PAGE_SIZE):
        for row in recorder.call(source.flaky, offset=offset)["rows"]:
            if len(held) > MAX_ROWS // 3 or recorder.size > MAX_CHARACTERS // 3:
                return held
            passing, failing = row["pair"]
            for id, _, status in row["attempts"]:
                held.add(id)
                left, right = (id, failing) if status == "passed" else (passing, id)
                recorder.ask({"op": "trial", "id": id})
                recorder.ask({"op": "pair", "left": left, "right": right})
    return held


def comparison_data(source: ComparisonSource) -> FileData:
    """Return what a comparison's file holds. Its header says so if that is not every changed case."""
    overview = source.overview()
    recorder = _Recorder(source, overview)
    filters: list[Filter] = [("change", change) for change, *_ in overview["changes"]]
    for by in overview["columns"]:
        filters += _group_filters(
            by, [row["label"] for row in recorder.call(source.changes, by=by)["groups"]]
        )
    recorder.ask({"op": "changes"})
    rows, turn = {}, np.arange(len(source.kinds)) - np.searchsorted(source.kinds, source.kinds)
    for id in np.argsort(turn, kind="stable")[: MAX_ROWS // 2].tolist():  # each kind of change in turn
        if recorder.size > MAX_CHARACTERS:
            break
        rows[id] = source.row(id)
        for request in source.pair_requests(rows[id]):
            recorder.ask(request)
    kept = sorted(rows)
    listing: Listing = {
        "op": "cases",
        "size": PAGE_SIZE,
        "rows": [rows[id] for id in kept],
        "details": [source.pair_requests(rows[id])[1:] for id in kept],
        "members": _members(filters, source.meeting, np.array(kept, np.int64)),
        "orders": {"case": list(range(len(kept)))},
        "figures": {},
        "left_out": len(source.places) - len(kept),
    }
    if listing["left_out"]:
        overview["header"]["notices"].append(
            f"This file lists {len(kept):,} of {len(source.places):,} changed cases; the rest were left out"
            " to keep it small. The verdict and counts are of all cases."
        )
    return {"replies": recorder.with_whole_texts(), "listing": listing}
