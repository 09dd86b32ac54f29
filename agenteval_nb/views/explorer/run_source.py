"""What the explorer can ask about one run."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Annotated, Any

import numpy as np
import pydantic

from ..._util.errors import InputError
from ...analysis.breakdown import breakdown
from ...analysis.intervals import estimate, group_means, wilson
from ...model.trial import STATUSES
from ...tables.tables import Tables
from ..comparison import p_words
from ..report import overview
from ..words import decimal, percent, percent_range, points
from .detail import side_by_side, trial_detail, trial_row
from .filters import Filters, Finder
from .labelling import Labelling
from .source import Json, Offset, Source, header, operation, page_of
from .texts import line, name, whole

VIEWS = ("failures", "breakdown", "flaky", "label")
MAX_CHOICES = 1000
MAX_SCORERS = 12
_MAX_ATTEMPTS = 30

OnLabel = Callable[[int, bool, str], Any]
TrialId = Annotated[int, pydantic.Field(ge=0, lt=2**63)]


class RunSource(Source):
    """Answers the explorer's requests about a run.

    Args:
        tables: The run.
        on_label: Saves a trial's id, verdict and note. Without it, there is no labelling.
    """

    operations = (
        "overview",
        "trials",
        "trial",
        "groups",
        "slices",
        "breakdown",
        "flaky",
        "pair",
        "draw",
        "label",
    )

    def __init__(self, tables: Tables, on_label: OnLabel | None = None) -> None:
        super().__init__()
        self.tables, self.finder = tables, Finder(tables)
        self._on_label, self._labelling = on_label, Labelling(tables)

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
    def overview(self) -> Json:
        """Return the header, the tabs, and what each menu offers."""
        tables, failures = self.tables, int(self.tables.failed.sum())
        counts = {status: total for status, total in tables.counts.items() if total}
        commonest = np.argsort(-np.bincount(tables.tags.tag), kind="stable")[:MAX_CHOICES]
        views = [
            ("failures", "Failures", failures),
            ("breakdown", "Breakdown", None),
            ("flaky", "Flaky", len(self.flaky_rows) if tables.experiment.attempts > 1 else None),
            *[("label", "Label", None)] * (self._on_label is not None),
        ]
        return {
            "kind": "run",
            **header(overview(tables)),
            "counts": [
                {"name": status, "status": status, "total": total, "pickable": status in STATUSES}
                for status, total in counts.items()
            ],
            "views": views,
            "failures": failures,
            "attempts": tables.experiment.attempts,
            "statuses": [
                ("failures", failures),
                ("all", len(tables.trials)),
                *((status, total) for status, total in counts.items() if status in STATUSES),
            ],
            "tags": [tables.tags.names[at] for at in np.sort(commonest)],
            "scorers": tables.scores.metrics[:MAX_CHOICES],
            "columns": self.finder.columns,
            "sorts": [("case", "Case order"), *((k, o.label) for k, o in self.finder.orders.items())],
        }

    @operation
    def trials(self, offset: Offset = 0, **filters: Any) -> Json:
        """Return a page of the trials that meet the filters."""
        asked = Filters(**filters)
        positions, order = self.finder.positions(asked), self.finder.orders.get(asked.sort)
        page, paging = page_of(len(positions), offset)
        rows = [
            {
                **trial_row(self.tables.trials[at], self.tables),
                "figure": order and order.words(order.values[at]),
            }
            for at in positions[page].tolist()
        ]
        return {**paging, "rows": rows}

    @operation
    def trial(self, id: TrialId, full: bool = False) -> Json:
        """Return one trial, with long texts cut unless `full`."""
        return trial_detail(self.tables, self.position(id), full)

    @operation
    def groups(self) -> Json:
        """Return each failure group's description and size."""
        return {
            "groups": [(group.description, len(group.trials)) for group in self.finder.groups[:MAX_CHOICES]]
        }

    @operation
    def slices(self) -> Json:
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
    def breakdown(self, by: str) -> Json:
        """Return the pass rate and each scorer's mean, with intervals, for the largest groups by a column."""
        tables, groups = self.tables, self.finder.grouping(by)
        sizes = np.bincount(groups.group, minlength=len(groups.labels))
        shown = np.sort(np.argsort(-sizes, kind="stable")[: min(MAX_CHOICES, np.count_nonzero(sizes))])
        measures = [(None, tables.passed, tables.case_passed)] * bool(estimate(tables.case_passed))
        measures += [(key, tables.scores.columns[key], means) for key, means in tables.case_scores.items()]  # type: ignore[misc]
        metrics = []
        for scorer, values, case_means in measures[: MAX_SCORERS + 1]:
            mean, cases = group_means(groups.group, groups.member_means(values, case_means), len(sizes))
            cells = zip(*(column[shown].tolist() for column in (mean, *wilson(mean, cases), cases)))
            whole_run = estimate(case_means)
            metrics.append(
                {
                    "scorer": scorer,
                    "overall": whole_run and _cell(scorer is None, *whole_run),
                    "cells": [_cell(scorer is None, *cell) for cell in cells],
                }
            )
        return {
            "labels": [groups.labels[at] for at in shown],
            "metrics": metrics,
            "within": self._within_case() if by == "tool" and len(shown) < MAX_CHOICES else None,
            "more_groups": int(np.count_nonzero(sizes)) - len(shown),
            "more_scorers": len(measures) - len(metrics),
        }

    def _within_case(self) -> list[str] | None:
        """Return each tool's effect within a case, if any case has attempts with and without a tool."""
        columns = breakdown(self.tables, "tool", with_scores=False).columns
        effects = zip(*(columns[f"within_case_{part}"] for part in ("delta", "low", "high", "cases")))
        said = [f"{points(d)} ({points(low)} to {points(high)})" if n else "–" for d, low, high, n in effects]
        return said if columns["within_case_cases"].any() else None

    @operation
    def flaky(self, offset: Offset = 0) -> Json:
        """Return a page of the cases that both passed and failed, with each attempt's status."""
        tables, rows = self.tables, []
        page, paging = page_of(len(self.flaky_rows), offset)
        for row in self.flaky_rows[page].tolist():
            first, last = np.searchsorted(tables.rows, [row, row + 1])
            trials = tables.trials[first:last]
            pair = [next(trial for trial in trials if trial.passed is wanted) for wanted in (True, False)]
            shown = [trial for at, trial in enumerate(trials) if at < _MAX_ATTEMPTS or trial in pair]
            rows.append(
                {
                    "id": row,
                    "case": name(trials[0].case_id),
                    "input": line(trials[0].input),
                    "passed": sum(trial.passed is True for trial in trials),
                    "decided": sum(trial.passed is not None for trial in trials),
                    "attempts": [(trial.id, trial.attempt, trial.status) for trial in shown],
                    "pair": [trial.id for trial in pair],
                }
            )
        return {**paging, "rows": rows}

    @operation
    def pair(self, left: TrialId, right: TrialId) -> Json:
        """Return two trials' differences."""
        return side_by_side(*(self.tables.trials[self.position(id)] for id in (left, right)))

    @operation
    def draw(
        self, scorer: str | None = None, skipped: frozenset[int] = frozenset(), id: TrialId | None = None
    ) -> Json:
        """Return the next trial to label, or the one with that id, without its verdict; and the tally."""
        scorers = self._labelling.scorers
        scorer = next(iter(scorers), None) if scorer is None else scorer
        at = self._labelling.draw(scorer, skipped) if id is None else self.position(id)
        label = None if id is None else next(reversed(self.tables.record.labels.get(id, ())), None)
        return {
            "scorers": scorers[:MAX_CHOICES],
            "scorer": scorer,
            "trial": None if at is None else trial_detail(self.tables, at, full=True, blind=True),
            "label": label and {"passed": label.passed, "note": whole(label.note)},
            "tally": self._labelling.tally(scorer),
        }

    @operation
    def label(self, id: TrialId, passed: pydantic.StrictBool, note: str = "") -> Json:
        """Save a verdict on a trial."""
        if self._on_label is None:
            raise InputError("This run cannot be labelled here.")
        self._on_label(self.tables.trials[self.position(id)].id, passed, note)
        return {"saved": id}


def _cell(rate: bool, mean: float, low: float, high: float, cases: int) -> list[Any] | None:
    """Return a mean, its interval and its cases as numbers, then the mean and the interval in words."""
    if not cases:
        return None
    words = (percent(mean), percent_range(low, high)) if rate else (decimal(mean), f"{low:.2f}-{high:.2f}")
    return [round(mean, 4), round(low, 4), round(high, 4), cases, *words]
