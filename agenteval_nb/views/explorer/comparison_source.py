"""What the explorer can ask about a comparison, or about a judge's choices between two runs."""

from functools import cached_property
from typing import Literal

import numpy as np
import pydantic
lazy import pandas as pd

from ..._util.errors import InputError
from ...analysis.comparison import Paired
from ...analysis.pairwise import Preferences
from ...model.trial import Trial
from ..comparison import comparison_report, run_names, wording_of
from ..document import Document
from ..pairwise import pairwise_report
from ..words import excerpts, percent
from .breakdown import changes_by_group
from .detail import side_by_side, trial_detail, trial_row
from .replies import ChangedCase, Changes, ComparisonOverview, Count, Page, Pair, Request, TrialDetail
from .run_source import RunSource
from .source import Offset, Source, TrialId, one_of, operation, page_of
from .texts import line
from .view_list import tabs

CHANGES = {"broken": "bad", "fixed": "good", "flaky": "warn"}
_MOST_EXACT_GROUPS = 5000


class CaseFilters(pydantic.BaseModel, extra="forbid"):
    """What a case must meet to be listed. `ComparisonExplorer` describes each."""

    change: str = "all"
    search: str = pydantic.Field("", max_length=1000)
    tag: str | None = None
    where: dict[str, object] = {}


class ComparisonSource(Source):
    """Answers the explorer's requests about a comparison.

    Attributes:
        places: The places among the pairs of the cases that changed: broken, then fixed, then flaky.
            A case's `id` in a request is its place in this array.
        kinds: For each of those cases, its place in `CHANGES`.
    """

    kind = "comparison"

    def __init__(self, paired: Paired) -> None:
        super().__init__()
        self._runs = {"old": RunSource(paired.old), "new": RunSource(paired.new)}
        self.paired, self.finder = paired, self._runs["new"].finder
        self.places = np.concatenate([paired.flips[kind] for kind in CHANGES])
        self.kinds = np.repeat(np.arange(len(CHANGES)), [len(paired.flips[kind]) for kind in CHANGES])
        self._words = wording_of(paired)

    @cached_property
    def document(self) -> Document:
        """The static report."""
        return comparison_report(self.paired)

    @property
    def first_state(self) -> dict[str, str]:
        """It opens on every changed case."""
        return {"view": "cases", "change": "all"}

    @cached_property
    def shown_trials(self) -> dict[str, np.ndarray]:
        """For the `old` and the `new` run, the position of the trial shown for each changed case."""
        new, old = self.paired.telling_trials(self.places)
        return {"old": old, "new": new}

    def meeting(self, field: str, value: object) -> np.ndarray:
        """Return, for each changed case, whether it meets one filter other than the search."""
        if field == "change":
            at = ["all", *CHANGES].index(one_of("change", str(value), ["all", *CHANGES]))
            return (self.kinds == at - 1) | (at == 0)
        new = self.paired.new
        cases = np.bincount(new.rows[self.finder.meeting(field, value)], minlength=len(new.cases)) > 0
        return cases[self.paired.new_rows[self.places]]

    def ids(self, filters: CaseFilters) -> np.ndarray:
        """Return the ids of the changed cases that meet the filters."""
        chosen = self.meeting("change", filters.change)
        for field in ("tag", "where"):
            if value := getattr(filters, field):
                chosen = chosen & self.meeting(field, value)
        ids = np.flatnonzero(chosen)
        if not filters.search.strip():
            return ids
        found = np.zeros(len(ids), bool)
        for side, run in self._runs.items():
            trials = self.shown_trials[side][ids]
            found |= np.isin(trials, run.finder.containing(filters.search, np.sort(trials)))
        return ids[found]

    def frame(self, filters: CaseFilters) -> pd.DataFrame:
        """Return the cases that meet the filters, with how each changed."""
        frames = [self.paired.flips_frame(kind).assign(change=kind) for kind in CHANGES]
        every = pd.concat([frame for frame in frames if len(frame)] or frames[:1], ignore_index=True)
        return every.iloc[self.ids(filters)].reset_index(drop=True)

    @operation
    def overview(self) -> ComparisonOverview:
        """Return the header, the tabs, and what each menu offers."""
        paired, sizes = self.paired, {kind: len(self.paired.flips[kind]) for kind in CHANGES}
        counts: list[Count] = [
            {"name": kind, "status": CHANGES[kind], "total": sizes[kind], "word": paired.flip_words[kind]}
            for kind in ("fixed", "broken", "flaky")
        ]
        counts.append({"name": None, "status": "even", "total": paired.change.cases - len(self.places)})
        new, old = run_names(paired)
        columns = [column for column in self.finder.columns if self._few_values(column)]
        return {
            "kind": "comparison",
            "header": self.header(("Runs", f"{paired.old.experiment.id} → {paired.new.experiment.id}")),
            "counts": [entry for entry in counts if entry["total"]],
            "views": tabs("comparison", {"cases": len(self.places)}),
            "changes": [
                ("all", "All changes", len(self.places)),
                *((kind, paired.flip_words[kind].title(), size) for kind, size in sizes.items()),
            ],
            "names": ["", ""] if old == "its baseline" else [old, new],
            "tags": self.finder.common_tags,
            "columns": sorted(columns, key=lambda column: column != paired.default_grouping),
        }

    def _few_values(self, column: str) -> bool:
        """Only what describes a case can be compared by: a run's own outcomes would pick their cases."""
        new = self.paired.new
        described = {own for key, own in new.metadata_names.items() if key in new.case_metadata}
        return column in ("tag", "category") or (
            column in described and len(new.trials_table[column].unique()) <= _MOST_EXACT_GROUPS
        )

    @operation
    def cases(
        self, offset: Offset = 0, holding: Offset | None = None, **filters: object
    ) -> Page[ChangedCase]:
        """Return a page of the changed cases that meet the filters."""
        return page_of(self.ids(CaseFilters.model_validate(filters)), offset, self.row, holding)

    def _trials(self, id: int) -> list[Trial]:
        return [run.tables.trials[self.shown_trials[side][id]] for side, run in self._runs.items()]

    def row(self, id: int) -> ChangedCase:
        """Return what a list shows of a changed case."""
        paired, place, kind = self.paired, self.places[id], list(CHANGES)[self.kinds[id]]
        old, new = self._trials(id)
        before, after = (t.error if t.answer is None and t.error else t.answer for t in (old, new))
        said = [line(text, 70) for text in excerpts(before, after, 60)]
        means = [self._words.value(means[place]) for means in (paired.old_means, paired.new_means)]
        listed = trial_row(new, paired.new, self._runs["new"].previews)
        return {
            "id": id,
            "status": CHANGES[kind],
            "word": paired.flip_words[kind],
            "case": listed["case"],
            "input": listed["input"],
            "said": said,
            "means": " → ".join(means) if kind == "flaky" or paired.metric else None,
            "trials": [old.id, new.id],
        }

    @staticmethod
    def pair_requests(row: ChangedCase) -> list[Request]:
        """Return the requests that opening a row makes."""
        trials = [{"op": "trial", "side": side, "id": id} for side, id in zip(("old", "new"), row["trials"])]
        return [{"op": "pair", "id": row["id"]}, *trials]

    @operation
    def pair(self, id: Offset, full: bool = False) -> Pair:
        """Return the differences between a changed case's trials in the two runs."""
        if id >= len(self.places):
            raise InputError(f"There is no changed case {id}.")
        old, new = self._trials(id)
        return side_by_side(old, new, full)

    @operation
    def trial(self, side: Literal["old", "new"], id: TrialId, full: bool = False) -> TrialDetail:
        """Return one trial of either run."""
        run = self._runs[side]
        return trial_detail(run.tables, run.position(id), full)

    @operation
    def changes(self, by: str | None = None) -> Changes:
        """Return the change overall, in each scorer, and in the largest groups by a column."""
        return changes_by_group(self.paired, None if by is None else self.finder.grouping(by))


class PairwiseSource(ComparisonSource):
    """Lists every judged case: those lost, then those won, then the ties."""

    def __init__(self, found: Preferences) -> None:
        if found.shares is None:
            raise InputError("No case was judged, so there is nothing to explore. The report says why.")
        super().__init__(found.shares)
        self._found = found

    @cached_property
    def document(self) -> Document:
        """The static report."""
        return pairwise_report(self._found)

    @operation
    def overview(self) -> ComparisonOverview:
        """Return a comparison's overview, in words that also fit ties."""
        overview = super().overview()
        overview["views"] = [
            (name, "Cases" if name == "cases" else label, n) for name, label, n in overview["views"]
        ]
        overview["changes"][0] = ("all", "All cases", len(self.places))
        return overview

    def row(self, id: int) -> ChangedCase:
        """Return what a list shows of a case, with its win rate if its attempts fared differently."""
        row, rate = super().row(id), self.paired.new_means[self.places[id]]
        row["means"] = None if rate in (0, 0.5, 1) else percent(rate)
        return row
