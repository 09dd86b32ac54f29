"""Dealing trials to the people who label them, and what their labels say so far."""

import functools
import zlib
from collections.abc import Collection
from typing import Literal

import numpy as np

from ...analysis.calibration import Agreement, PeopleAgreement, labels_in, labels_of, majority, verdicts_of
from ...model.experiment import Label
from ...tables.tables import Tables
from ..diagnosis import kappa_words, left_out
from ..words import percent, percent_range
from .replies import GivenLabel, ScorerTally, Tally
from .texts import whole

Deal = Literal["new", "second"]  # trials that nobody has labelled, or that only others have
Listed = Literal["all", "mine", "disputed", "unsettled"]

_JUDGES = ("llm_judge", "llm_rubric")
_MAX_PEOPLE = 50


@functools.lru_cache(maxsize=8)
def _shuffled(trials: int, seed: str) -> np.ndarray:
    return np.random.default_rng(zlib.crc32(seed.encode())).permutation(trials).astype(np.int32)


class Labelling:
    """Each person has a random order of their own, which goes on where it was left."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._reading: dict[str, int] = {}  # the position of the trial that each person was dealt last

    @functools.cached_property
    def usual_scorer(self) -> str | None:
        """The scorer to check unless another is chosen: a judge, or else the one that decides every trial."""
        scores, tables = self._tables.scores, self._tables
        judges = {score.metric for score in scores.distinct if score.evaluator_type in _JUDGES}
        for wanted in (judges.__contains__, lambda name: "judge" in name):
            if found := next(filter(wanted, scores.metrics), None):
                return found
        deciding = np.unique(scores.metric[scores.required & ~scores.skipped])
        if len(deciding) != 1:
            return None
        only = scores.metrics[deciding[0]]
        return only if (~np.isnan(scores.columns[only]) | tables.has_status("cancelled")).all() else None

    def draw(self, by: str, deal: Deal, scorer: str | None, skipped: Collection[int]) -> int | None:
        """Return the position of a person's next trial.

        Those with the scorer's verdict come first, and those that someone else is reading come last.
        """
        tables, labels = self._tables, labels_in(self._tables)
        if deal == "new":
            wanted = ~np.isin(tables.trial_ids, list(labels)) & ~tables.has_status("cancelled")
        else:
            theirs = [id for id, given in labels.items() if all(label.by != by for label in given)]
            wanted = np.isin(tables.trial_ids, theirs)
        wanted &= ~np.isin(tables.trial_ids, list(skipped))
        self._reading.pop(by, None)
        free = wanted.copy()
        free[list(self._reading.values())] = False
        judged = free if scorer is None else free & ~np.isnan(verdicts_of(tables, scorer))
        order = _shuffled(len(wanted), f"{tables.experiment.id} {by}")
        for chosen in (judged, free, wanted):
            if chosen.any():
                self._reading[by] = int(order[chosen[order].argmax()])
                return self._reading[by]
        return None

    def listed(self, show: Listed, by: str) -> np.ndarray:
        """Return the ids of some of the labelled trials, in order."""
        labels = labels_in(self._tables)
        if show == "mine":
            ids = [id for id, given in labels.items() if any(label.by == by for label in given)]
        elif show == "all":
            ids = list(labels)
        else:
            people = PeopleAgreement(labels)
            ids = list(people.disputed) if show == "disputed" else people.unsettled
        return np.array(sorted(ids), np.int64)

    def verdict(self, trial_id: int) -> tuple[bool | None, list[GivenLabel]]:
        """Return the majority's verdict on a trial, and everyone's labels of it."""
        given = self._tables.record.labels.get(trial_id, ())
        return majority(given), list(map(_given, given))

    def tally(self, scorer: str | None) -> Tally:
        """Return how many labels there are, how far people agree, and what they say of the scorer."""
        labels = labels_in(self._tables)
        people = PeopleAgreement(labels)
        return {
            "labelled": len(labels),
            "total": int((~self._tables.has_status("cancelled")).sum()),
            "people": [(whole(by), total) for by, total in people.people.items()][:_MAX_PEOPLE],
            "shared": people.shared,
            "agreement": percent(people.agreement),
            "kappa": kappa_words(people.kappa),
            "unsettled": len(people.unsettled),
            "scorer": None if scorer is None else self._scorer_tally(scorer),
        }

    def _scorer_tally(self, scorer: str) -> ScorerTally:
        found = Agreement(self._tables, verdicts_of(self._tables, scorer), labels_of(self._tables))
        rate, interval = found.corrected_rate, found.interval
        return {
            "matrix": found.matrix,
            "agreement": percent(found.agreement),
            "kappa": kappa_words(found.kappa),
            "judged": (found.judged_rate, percent(found.judged_rate)),
            "corrected": None
            if rate is None or interval is None
            else {"range": (rate, *interval), "shown": percent(rate), "interval": percent_range(*interval)},
            "left_out": left_out(self._tables, scorer),
        }


def _given(label: Label) -> GivenLabel:
    when = f"{label.labelled_at[:16].replace('T', ' ')} UTC"
    return {"by": whole(label.by), "passed": label.passed, "note": whole(label.note), "when": when}
