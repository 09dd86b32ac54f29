"""The explorers of a run and of a comparison, as ipywidgets."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import traitlets

from ...analysis.comparison import Paired
from ...tables.tables import Tables
from ..comparison import comparison_report
from ..document import Document
from ..report import one_line, run_report
from ..text import printable
from . import comparison_source, run_source
from .base import Explorer
from .comparison_source import CaseFilters, ComparisonSource
from .filters import Filters
from .run_source import OnLabel, RunSource
from .source import Json, Source, one_of

if TYPE_CHECKING:
    import pandas as pd


def _text(default: str | None = None) -> Any:
    trait = traitlets.Unicode(None, allow_none=True) if default is None else traitlets.Unicode(default)
    return trait.tag(sync=True)


def _ask(source: Source, request: Json) -> tuple[Json, Json]:
    return request, source.answer(request)


class RunExplorer(Explorer):
    """A run's failures, breakdown, flaky cases and labelling.

    Every attribute is a trait, which can be set, observed and linked. A name that the run lacks is an
    `InputError`. None or empty text turns a filter off.

    Attributes:
        view: `failures`, `breakdown`, `flaky` or `label`.
        status: `failures`, `all`, or one status.
        search: Text in the case's id, the input, reference, output, error or steps. Letter case is ignored.
        tag: A tag of the case.
        scorer: A scorer that the trial failed.
        group: A description from `failure_groups()`.
        slice: A name from `slices()`.
        where: For each of some columns, a value as the breakdown shows it, such as `{"tool": "search"}`.
        sort: `case`, `latency`, `cost`, `tool_calls` or `score:NAME`.
        trial_id: The trial that is open. None for the first in the list.
    """

    view = _text("failures")
    status = _text("failures")
    search = _text("")
    tag = _text()
    scorer = _text()
    group = _text()
    slice = _text()
    where = traitlets.Dict().tag(sync=True)
    sort = _text("case")
    trial_id = traitlets.CInt(None, allow_none=True).tag(sync=True)

    _source: RunSource

    def __init__(self, source: RunSource, view: str) -> None:
        one_of("view", view, run_source.VIEWS)
        replies = [_ask(source, {"op": "overview"})]
        if view == "failures":
            replies.append(_ask(source, {"op": "trials", "status": "failures", "sort": "case", "offset": 0}))
            replies += [_ask(source, {"op": "trial", "id": row["id"]}) for row in replies[1][1]["rows"][:1]]
        elif view == "breakdown":
            replies += [_ask(source, {"op": view, "by": by}) for by in source.finder.columns[:1]]
        elif view == "flaky":
            replies.append(_ask(source, {"op": view, "offset": 0}))
        super().__init__(source, replies, view=view)

    @property
    def selection(self) -> pd.DataFrame:
        """The rows of the trials table that meet the filters, on every page, in the list's order."""
        filters = Filters(**{field: getattr(self, field) for field in Filters.model_fields})
        with self._source.lock:
            return self._source.tables.frame("trials", self._source.finder.positions(filters))

    @traitlets.validate("view", "status", "tag", "scorer", "group", "slice", "where", "sort", "trial_id")
    def _known(self, proposal: Any) -> Any:
        field, value, source = proposal.trait.name, proposal.value, self._source
        if field == "view":
            one_of(field, value, run_source.VIEWS)
        elif field == "sort":
            one_of(field, value, ["case", *source.finder.orders])
        elif field == "trial_id":
            source.position(value)
        elif value or field == "status":
            with source.lock:
                source.finder.meeting(field, value)
        return value

    def _report(self) -> Document:
        return run_report(self._source.tables)

    def __repr__(self) -> str:
        return printable(f"<Explorer of {one_line(self._source.tables)}>")


class ComparisonExplorer(Explorer):
    """A comparison's changed cases side by side, and its change by group. Every attribute is a trait.

    Attributes:
        view: `cases` or `breakdown`.
        change: `all`, `fixed`, `broken` or `flaky`.
        search: Text in either run's trial. Letter case is ignored.
        tag: A tag of the case.
        where: For each of some columns, a value as the breakdown shows it.
    """

    view = _text("cases")
    change = _text("all")
    search = _text("")
    tag = _text()
    where = traitlets.Dict().tag(sync=True)

    _source: ComparisonSource

    def __init__(self, source: ComparisonSource) -> None:
        replies = [
            _ask(source, {"op": "overview"}),
            _ask(source, {"op": "cases", "change": "all", "offset": 0}),
        ]
        for row in replies[1][1]["rows"][:1]:
            replies += [_ask(source, request) for request in source.pair_requests(row)]
        super().__init__(source, replies)

    @property
    def selection(self) -> pd.DataFrame:
        """The cases that meet the filters: the columns of `Comparison.fixed`, and `change`."""
        filters = CaseFilters(**{field: getattr(self, field) for field in CaseFilters.model_fields})
        with self._source.lock:
            return self._source.frame(filters)

    @traitlets.validate("view", "change", "tag", "where")
    def _known(self, proposal: Any) -> Any:
        field, value = proposal.trait.name, proposal.value
        if field == "view":
            one_of(field, value, comparison_source.VIEWS)
        elif value or field == "change":
            with self._source.lock:
                self._source.meeting(field, value)
        return value

    def _report(self) -> Document:
        return comparison_report(self._source.paired)

    def __repr__(self) -> str:
        return f"<Explorer of a comparison: {self._source.paired.verdict}>"


def explore_run(tables: Tables, view: str = "failures", on_label: OnLabel | None = None) -> RunExplorer:
    """Return a run's explorer. `on_label(trial_id, passed, note)` saves a label."""
    return RunExplorer(RunSource(tables, on_label), view)


def explore_comparison(paired: Paired) -> ComparisonExplorer:
    """Return a comparison's explorer."""
    return ComparisonExplorer(ComparisonSource(paired))
