"""The explorers of a run and of a comparison, as ipywidgets."""

import numpy as np
import traitlets
lazy import pandas as pd

from ...datasets.editing import EditableCases
from ..report import one_line
from ..text import printable
from . import case_edits
from .base import Explorer
from .comparison_source import CaseFilters, ComparisonSource
from .filters import FILTERS, Filters, is_set
from .replies import Request
from .run_source import RunSource
from .source import one_of
from .view_list import VIEWS


def _text(default: str | None = None) -> traitlets.Unicode[str | None, str | bytes | None]:
    trait = traitlets.Unicode(default, allow_none=True).tag(sync=True)
    trait.allow_none = default is None
    return trait


class RunExplorer(Explorer):
    """A run's failures, breakdown, classes and flaky cases, with labelling and the editing of cases.

    Every attribute is a trait, which can be set, observed and linked. A name that the run lacks is an
    `InputError`. None or empty text turns a filter off.

    Attributes:
        view: `failures`, `breakdown`, `classes`, `flaky`, `label`, `review`, `edits` or `report`.
        status: `failures`, `all`, or one status.
        search: Text in the case's id, the input, reference, output, error or steps. Letter case is ignored.
        tag: A tag of the case.
        scorer: A scorer that the trial failed.
        group: A row's number in `failure_groups()`. It can also be set to the row's description.
        slice: A name from `slices()`.
        where: For each of some columns, a value as the breakdown shows it, such as `{"tool": "search"}`.
        cell: A cell of the confusion matrix: the class expected, and the one answered.
        sort: `case`, `latency`, `cost`, `tool_calls` or `score:NAME`.
        trial_id: The trial that is open. None for the first in the list.
        edits: By a case's position, what `cases` and `collected` apply to it.
    """

    view = _text("failures")
    status = _text("failures")
    search = _text("")
    tag = _text()
    scorer = _text()
    group = traitlets.Union([traitlets.Unicode(), traitlets.CInt()], default_value=None, allow_none=True).tag(
        sync=True
    )
    slice = _text()
    where = traitlets.Dict().tag(sync=True)
    cell = traitlets.List(traitlets.CUnicode(), None, allow_none=True).tag(sync=True)
    sort = _text("case")
    trial_id = traitlets.CInt(None, allow_none=True).tag(sync=True)
    edits = traitlets.Dict().tag(sync=True)

    _source: RunSource

    def __init__(self, source: RunSource, view: str) -> None:
        state = {**source.first_state, "view": view}
        self._views = [name for name, *_ in source.overview()["views"]]
        requests: list[Request] = []
        if one_of("view", view, self._views) == "failures":
            filters = {"status": state["status"], "sort": state["sort"], "offset": 0}
            first = source.trials(status=state["status"], sort=state["sort"])["rows"][:1]
            requests = [{"op": "trials", **filters}, *({"op": "trial", "id": row["id"]} for row in first)]
        elif view == "breakdown":
            requests = [{"op": view, "by": by} for by in source.finder.columns[:1]]
        elif view == "classes":
            requests = [{"op": "confusion"}]
        elif view == "flaky":
            requests = [{"op": view, "offset": 0}]
        super().__init__(source, requests, **state)

    @property
    def selection(self) -> pd.DataFrame:
        """The rows of the trials table that the view lists, on every page, in the list's order.

        In `flaky` those are all attempts at the flaky cases, in `label` and `review` the trials with a
        label, and otherwise the trials that meet the filters.
        """
        source, tables = self._source, self._source.tables
        with source.lock:
            if self.view == "flaky":
                positions = np.flatnonzero(np.isin(tables.rows, source.flaky_rows))
            elif self.view in ("label", "review"):
                positions = np.searchsorted(tables.trial_ids, source.labelled_ids())
            else:
                filters = Filters(**{field: getattr(self, field) for field in Filters.model_fields})
                positions = source.finder.positions(filters)
            return tables.frame("trials", positions)

    @property
    def cases(self) -> EditableCases:
        """The run's cases, with the references corrected and the tags added here. No file has changed."""
        cases = self._source.tables.cases
        return case_edits.edited(cases, case_edits.checked_edits(self.edits, cases))

    @property
    def collected(self) -> EditableCases:
        """The cases that were added to the set here, with their edits."""
        cases = self._source.tables.cases
        return case_edits.collected(cases, case_edits.checked_edits(self.edits, cases))

    @traitlets.validate("view", "sort", "trial_id", "edits", *FILTERS)
    def _known(self, proposal: traitlets.Bunch) -> object:
        field, value, source = proposal.trait.name, proposal.value, self._source
        if field == "view":
            one_of(field, value, self._views)
        elif field == "sort":
            one_of(field, value, ["case", *source.finder.orders])
        elif field == "trial_id":
            source.position(value)
        elif field == "edits":
            case_edits.checked_edits(value, source.tables.cases)
        elif is_set(value) or field == "status":
            with source.lock:
                source.finder.meeting(field, value)
                return source.finder.group_id(value) if field == "group" else value
        return value

    def __repr__(self) -> str:
        return printable(f"<Explorer of {one_line(self._source.tables)}>")


class ComparisonExplorer(Explorer):
    """A comparison's changed cases side by side, and its change by group. Every attribute is a trait.

    Attributes:
        view: `cases`, `breakdown` or `report`.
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
        first = source.pair_requests(source.row(0)) if len(source.places) else []
        super().__init__(source, [{"op": "cases", "change": "all", "offset": 0}, *first])

    @property
    def selection(self) -> pd.DataFrame:
        """The cases that meet the filters: the columns of `Comparison.fixed`, and `change`."""
        filters = CaseFilters(**{field: getattr(self, field) for field in CaseFilters.model_fields})
        with self._source.lock:
            return self._source.frame(filters)

    @traitlets.validate("view", "change", "tag", "where")
    def _known(self, proposal: traitlets.Bunch) -> object:
        field, value = proposal.trait.name, proposal.value
        if field == "view":
            one_of(field, value, [view.name for view in VIEWS["comparison"]])
        elif value or field == "change":
            with self._source.lock:
                self._source.meeting(field, value)
        return value

    def __repr__(self) -> str:
        return f"<Explorer of a comparison: {self._source.paired.verdict}>"
