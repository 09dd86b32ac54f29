"""Drawing trials to label at random, and how the labels so far compare with a scorer."""

from __future__ import annotations

import zlib
from collections.abc import Container
from functools import cached_property

import numpy as np

from ...analysis.calibration import Agreement, verdicts_of
from ...tables.tables import Tables
from ..words import percent, percent_range
from .source import Json

_JUDGES = ("llm_judge", "llm_rubric")


class Labelling:
    """The order of the draw depends only on the run's id, so that it goes on where it was left."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    @cached_property
    def scorers(self) -> list[str]:
        """The run's scorers, with those most likely to be a judge first."""
        scores = self._tables.scores
        judges = {score.metric for score in scores.distinct if score.evaluator_type in _JUDGES}
        return sorted(
            scores.metrics, key=lambda name: (name not in judges, "judge" not in name, name == "exact_match")
        )

    @cached_property
    def _order(self) -> np.ndarray:
        generator = np.random.default_rng(zlib.crc32(self._tables.experiment.id.encode()))
        return generator.permutation(np.flatnonzero(~self._tables.has_status("cancelled")))

    def draw(self, scorer: str | None, skipped: Container[int]) -> int | None:
        """Return the position of the next trial that has the scorer's verdict and no label yet."""
        tables, order = self._tables, self._order
        if scorer is not None:
            order = order[~np.isnan(verdicts_of(tables, scorer))[order]]
        for at in order:
            if (trial_id := tables.trials[at].id) not in tables.record.labels and trial_id not in skipped:
                return int(at)
        return None

    def tally(self, scorer: str | None) -> Json:
        """Return how many labels there are, and what they say of the scorer."""
        tables, stored = self._tables, self._tables.record.labels.copy()
        ids = np.fromiter(stored, np.int64, len(stored))
        ours = np.isin(ids, tables.trial_ids)  # a subset shares its labels with the whole run
        labels = np.full(len(tables.trials), np.nan)
        passed = np.array([given[-1].passed for given in stored.values()], float)
        labels[np.searchsorted(tables.trial_ids, ids[ours])] = passed[ours]
        if scorer is None:
            return {"labelled": int(ours.sum())}
        found = Agreement(tables, verdicts_of(tables, scorer), labels)
        return {
            "labelled": found.labelled,
            "matrix": found.matrix,
            "agreement": percent(found.agreement),
            "kappa": None if found.kappa is None else f"{found.kappa:.2f}",
            "judged": [found.judged_rate, percent(found.judged_rate)],
            "corrected": found.interval
            and {
                "range": [found.corrected_rate, *found.interval],
                "shown": percent(found.corrected_rate),
                "interval": percent_range(*found.interval),
            },
        }
