"""A run's scores as arrays."""

from __future__ import annotations

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._util.secrets import mask
from .._util.values import encodable
from ..model.score import BUILTIN_EVALUATOR, Score
from ..model.trial import Trial
from .columns import codes_of, runs_from


class ScoreArrays:
    """Every score of a run, and the cells that they put under each metric.

    Trials share `Score` objects, so each is read once. A score is normally one cell, but a zero that
    stands for scores that could not be worked out is a cell under each of their metrics.

    Attributes:
        distinct: Each `Score` object, once.
        which: For each score of each trial, its place in `distinct`.
        owner: For each score of each trial, the trial's position.
        metrics: The names of the metrics, in order of appearance.
        trial, metric, source: For each cell, its trial's position, its place in `metrics` and in `distinct`.
        value, passed, skipped, broken, required: For each cell, what its score says.
    """

    def __init__(self, trials: Sequence[Trial]) -> None:
        self._count = len(trials)
        groups = [trial.scores for trial in trials]
        flat = list(itertools.chain.from_iterable(groups))
        self.owner = np.repeat(np.arange(len(groups)), np.fromiter(map(len, groups), np.int64, len(groups)))
        self.which, first = codes_of(np.fromiter(map(id, flat), np.int64, len(flat)))
        self.distinct: list[Score] = [flat[place] for place in first.tolist()]
        self._spread()
        scores = self.distinct
        self.value = np.array([score.value for score in scores], float)[self.source]
        self.passed = np.array([score.passed for score in scores], bool)[self.source]
        self.skipped = np.array([score.skipped for score in scores], bool)[self.source]
        self.required = np.array([score.required for score in scores], bool)[self.source]
        self.broken = np.array([score.error is not None for score in scores], bool)[self.source]

    def _spread(self) -> None:
        alone = functools.cache(lambda metric: (metric,))
        names: list[Sequence[str]] = [alone(score.metric) for score in self.distinct]
        stand_ins = [
            place for place, score in enumerate(self.distinct) if score.metadata and score.stands_for
        ]
        if stand_ins:
            given: dict[str, dict[str, None]] = defaultdict(dict)
            for score in self.distinct:
                if not (score.skipped or score.stands_for) and score.evaluator != BUILTIN_EVALUATOR:
                    given[score.evaluator][score.metric] = None
            for place in stand_ins:
                names[place] = [
                    m for name in self.distinct[place].stands_for for m in given.get(name) or [name]
                ]
        codes = {name: code for code, name in enumerate(dict.fromkeys(itertools.chain.from_iterable(names)))}
        self.metrics = [mask(encodable(name)) for name in codes]
        flat = np.array([codes[name] for group in names for name in group], np.int64)
        if len(flat) == len(names):
            self.trial, self.source, self.metric = self.owner, self.which, flat[self.which]
            return
        sizes = np.array([len(group) for group in names])
        repeats = sizes[self.which]
        self.trial, self.source = np.repeat(self.owner, repeats), np.repeat(self.which, repeats)
        self.metric = flat[runs_from((np.cumsum(sizes) - sizes)[self.which], repeats)]

    def per_trial(self, cells: np.ndarray) -> np.ndarray:
        """Return each trial's mean over the chosen cells, or NaN if none of them applies to it."""
        cells = cells & ~self.skipped
        owners = self.trial[cells]
        with np.errstate(invalid="ignore"):
            return np.bincount(owners, self.value[cells], self._count) / np.bincount(
                owners, None, self._count
            )

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """For each metric, each trial's value, or NaN where it does not apply."""
        return {name: self.per_trial(self.metric == code) for code, name in enumerate(self.metrics)}

    def column(self, name: str) -> np.ndarray | None:
        """Return the trials' values of a metric, or of one named score such as `contains:refund`."""
        if name in self.columns:
            return self.columns[name]
        named = np.array([score.name == name for score in self.distinct], bool)
        return self.per_trial(named[self.source]) if named.any() else None
