"""What the explorer can ask about one run."""

from functools import cached_property
from typing import Literal

import numpy as np
import pydantic

from ..._util.errors import InputError
from ...analysis.measure import measure
from ...model.trial import STATUSES
from ...store.labels import RunLabels
from ...tables.tables import Tables
from ..comparison import p_words
from ..document import Document
from ..report import run_report
from ..words import percent
from . import case_edits, replies
from .breakdown import by_class, by_group
from .detail import side_by_side, trial_detail, trial_row
from .filters import Filters, Finder
from .inputs import Previews
from .labelling import Deal, Labelling, Listed
from .source import MAX_CHOICES, Offset, Source, TrialId, operation, page_of
from .texts import name
from .view_list import tabs

_MAX_ATTEMPTS = 30


class RunSource(Source):
    """Answers the explorer's requests about a run.

    Args:
        tables: The run.
        labels: Where labels are changed. Without it, the views that change anything are left out.
        labeller: The name to label under. Without it, the explorer asks for one.
    """

    kind = "run"

    def __init__(self, tables: Tables, labels: RunLabels | None = None, labeller: str | None = None) -> None:
        super().__init__()
        self.tables, self.finder, self.previews = tables, Finder(tables), Previews(tables.cases)
        self._labels, self._labeller, self._labelling = labels, labeller, Labelling(tables)

    @cached_property
    def document(self) -> Document:
        """The static report."""
        return run_report(self.tables)

    @property
    def first_state(self) -> dict[str, str]:
        """A run with no pass rate opens on all of its trials, with the worst by its metric first."""
        if (lead := measure(self.tables).name) is not None:
            return {"view": "failures", "status": "all", "sort": f"score:{lead}"}
        return {"view": "failures", "status": "failures", "sort": "case"}

    def position(self, trial_id: int) -> int:
        """Return the position of the trial with that id."""
        ids = self.tables.trial_ids
        at = int(np.searchsorted(ids, trial_id))
        if at == len(ids) or ids[at] != trial_id:
            raise InputError(f"The run has no trial with the id {trial_id}.")
        return at

    @cached_property
    def flaky_rows(self) -> np.ndarray:
        """The rows of the cases that both passed and failed."""
        return np.flatnonzero((self.tables.case_passed > 0) & (self.tables.case_passed < 1))

    @operation
    def overview(self) -> replies.RunOverview:
        """Return the header, the tabs, and what each menu offers."""
        tables, run, failures = self.tables, self.tables.experiment, int(self.tables.failed.sum())
        counts = {status: total for status, total in tables.counts.items() if total}
        totals = {"failures": failures, "flaky": len(self.flaky_rows) if run.attempts > 1 else None}
        started = f"{run.created_at[:16].replace('T', ' ')} UTC"
        return {
            "kind": "run",
            "id": run.id,
            "running": run.status == "running",
            "header": self.header(
                ("Agent", run.agent and name(run.agent)), ("Started", started), ("Run", run.id)
            ),
            "counts": [
                {"name": status if status in STATUSES else None, "status": status, "total": total}
                for status, total in counts.items()
            ],
            "views": tabs(
                "run", totals, self._labels is not None, () if self.finder.confusion else ("classes",)
            ),
            "failures": failures,
            "attempts": run.attempts,
            "statuses": [
                ("failures", failures),
                ("all", len(tables.trials)),
                *((status, total) for status, total in counts.items() if status in STATUSES),
            ],
            "tags": self.finder.common_tags,
            "scorers": tables.scores.metrics[:MAX_CHOICES],
            "columns": self.finder.columns,
            "sorts": [("case", "Case order"), *((k, o.label) for k, o in self.finder.orders.items())],
            "labeller": self._labeller,
            "durable": self._labels is not None and self._labels.durable,
        }

    @operation
    def trials(
        self, offset: Offset = 0, holding: TrialId | None = None, **filters: object
    ) -> replies.Page[replies.TrialRow]:
        """Return a page of the trials that meet the filters: the one `holding` a trial, if any does."""
        asked, tables = Filters.model_validate(filters), self.tables
        order = self.finder.orders.get(asked.sort)

        def row(trial_id: int) -> replies.TrialRow:
            at = self.position(trial_id)
            listed = trial_row(tables.trials[at], tables, self.previews)
            return listed if order is None else {**listed, "figure": order.words(order.values[at])}

        return page_of(tables.trial_ids[self.finder.positions(asked)], offset, row, holding)

    @operation
    def trial(self, id: TrialId, full: bool = False, blind: bool = False) -> replies.TrialDetail:
        """Return one trial, with long texts cut unless `full`."""
        return trial_detail(self.tables, self.position(id), full, blind)

    @operation
    def groups(self) -> replies.Groups:
        """Return each failure group's description and size."""
        return {"groups": [(one.description, len(one.trials)) for one in self.finder.groups[:MAX_CHOICES]]}

    @operation
    def slices(self) -> replies.Slices:
        """Return the slices that fail more than chance explains."""
        return {
            "slices": [
                {
                    "name": found.name,
                    "cases": len(found.rows),
                    "rate": percent(found.pass_rate),
                    "rest": percent(found.rest_pass_rate),
                    "p": p_words(found.p_value),
                }
                for found in self.finder.slices
            ]
        }

    @operation
    def breakdown(self, by: str) -> replies.Breakdown:
        """Return the pass rate and each scorer's mean, with intervals, for the largest groups by a column."""
        return by_group(self.tables, self.finder.grouping(by))

    @operation
    def confusion(self) -> replies.Confusion:
        """Return how often each class was expected and each was answered."""
        return by_class(self.finder.classes())

    @operation
    def flaky(self, offset: Offset = 0, holding: Offset | None = None) -> replies.Page[replies.FlakyRow]:
        """Return a page of the cases that both passed and failed, with each attempt's status."""
        return page_of(self.flaky_rows, offset, self._flaky_row, holding)

    def _flaky_row(self, row: int) -> replies.FlakyRow:
        first, last = np.searchsorted(self.tables.rows, [row, row + 1])
        trials = self.tables.trials[first:last]
        pair = [next(trial for trial in trials if trial.passed is wanted) for wanted in (True, False)]
        shown = [trial for at, trial in enumerate(trials) if at < _MAX_ATTEMPTS or trial in pair]
        return {
            "id": row,
            "case": name(trials[0].case_id),
            "input": self.previews.line(trials[0].input, row),
            "passed": sum(trial.passed is True for trial in trials),
            "decided": sum(trial.passed is not None for trial in trials),
            "attempts": [(trial.id, trial.attempt, trial.status) for trial in shown],
            "pair": [trial.id for trial in pair],
        }

    @operation
    def pair(self, left: TrialId, right: TrialId, full: bool = False) -> replies.Pair:
        """Return two trials' differences."""
        trials = self.tables.trials
        return side_by_side(trials[self.position(left)], trials[self.position(right)], full)

    def _store(self) -> RunLabels:
        if self._labels is None:
            raise InputError("This run cannot be labelled here.")
        return self._labels

    def _author(self, by: str) -> str:
        """Return a person's name as it is stored, once everyone's latest labels have been read."""
        self._store().refresh()
        return self._store().author(by)

    @operation
    def draw(
        self,
        by: str = "",
        deal: Deal = "new",
        scorer: str | Literal[False] | None = None,
        skipped: frozenset[TrialId] = frozenset(),
        id: TrialId | None = None,
    ) -> replies.Draw:
        """Return a person's next trial to label, or the one with that id, without its verdict; and the tally.

        `scorer` is the one to check: by default the likeliest, and with False none.
        """
        by, labelling = self._author(by), self._labelling
        checked = labelling.usual_scorer if scorer is None else scorer or None
        at = labelling.draw(by, deal, checked, skipped) if id is None else self.position(id)
        given = [] if id is None else labelling.verdict(id)[1]
        return {
            "scorers": self.tables.scores.metrics[:MAX_CHOICES],
            "scorer": checked,
            "trial": None if at is None else trial_detail(self.tables, at, full=True, blind=True),
            "label": next((label for label in given if label["by"] == by), None),
            "tally": labelling.tally(checked),
        }

    @operation
    def label(self, id: TrialId, passed: pydantic.StrictBool, note: str = "", by: str = "") -> replies.Done:
        """Save a person's verdict on a trial."""
        self._store().put(self.tables.trials[self.position(id)].id, passed, note, by)
        return {"id": id}

    @operation
    def unlabel(self, id: TrialId, by: str = "") -> replies.Done:
        """Remove a person's verdict on a trial."""
        self._store().remove(id, by)
        return {"id": id}

    def labelled_ids(self) -> np.ndarray:
        """Return the ids of the trials that anyone has labelled."""
        return self._labelling.listed("all", self._author(""))

    @operation
    def labelled(
        self, show: Listed = "all", by: str = "", offset: Offset = 0, holding: TrialId | None = None
    ) -> replies.Page[replies.LabelledRow]:
        """Return a page of the trials that have labels, with everyone's."""

        def row(trial_id: int) -> replies.LabelledRow:
            listed = trial_row(self.tables.trials[self.position(trial_id)], self.tables, self.previews)
            verdict, labels = self._labelling.verdict(trial_id)
            return {
                "id": trial_id,
                "case": listed["case"],
                "input": listed["input"],
                "verdict": verdict,
                "labels": labels,
            }

        return page_of(self._labelling.listed(show, self._author(by)), offset, row, holding)

    @operation
    def case_rows(self, **filters: object) -> replies.CaseRows:
        """Return the rows of the cases that have a trial which meets the filters."""
        rows = np.unique(self.tables.rows[self.finder.positions(Filters.model_validate(filters))])
        if len(rows) > MAX_CHOICES:
            raise InputError(
                f"Up to {MAX_CHOICES:,} cases can be added at once. Narrow the list, or use cases.add()."
            )
        return {"rows": rows.tolist()}

    @operation
    def edited(self, edits: object) -> replies.EditedCases:
        """Return what some edits would change in the cases."""
        cases = self.tables.cases
        return {"rows": case_edits.describe(cases, case_edits.checked_edits(edits, cases), self.previews)}

    @operation
    def case_file(self, edits: object, which: Literal["cases", "collected"]) -> replies.CaseFile:
        """Return a file of all the cases, or of those collected, with some edits made."""
        chosen = case_edits.edited if which == "cases" else case_edits.collected
        cases = chosen(self.tables.cases, case_edits.checked_edits(edits, self.tables.cases))
        return case_edits.case_file(cases, f"{which}.jsonl")
