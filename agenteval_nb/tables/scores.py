"""A run's scores as arrays."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._util.secrets import mask
from .._util.values import encodable
from ..model.score import BUILTIN_EVALUATOR, ZERO_TO_ONE, Metric, Score
from ..model.trial import Trial
from .columns import codes_of, runs_from


class Column(NamedTuple):
    """Each trial's value of a metric, its scale, and the trials that a failure left without one."""

    values: np.ndarray
    scale: Metric
    crashed: np.ndarray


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
        value, passed, skipped, broken, required: For each cell, what its score says. One that stands
            for a missing score has the worst value of its metric's scale, or NaN if that end is open.
        examples: For each metric, one of its scores, which gives its scale.
    """

    def __init__(self, trials: Sequence[Trial]) -> None:
        self._count = len(trials)
        groups = [trial.scores for trial in trials]
        flat = list(itertools.chain.from_iterable(groups))
        self.owner = np.repeat(np.arange(len(groups)), np.fromiter(map(len, groups), np.int64, len(groups)))
        self.which, first = codes_of(np.fromiter(map(id, flat), np.int64, len(flat)))
        self.distinct: list[Score] = [flat[place] for place in first.tolist()]
        scores = self.distinct
        stand_ins = [place for place, score in enumerate(scores) if score.metadata and score.stands_for]
        self._spread(stand_ins)
        self.value = np.array([score.value for score in scores], float)[self.source]
        self.passed = np.array([score.passed for score in scores], bool)[self.source]
        self.skipped = np.array([score.skipped for score in scores], bool)[self.source]
        self.required = np.array([score.required for score in scores], bool)[self.source]
        self.broken = np.array([score.error is not None for score in scores], bool)[self.source]
        self._take_worst(stand_ins)

    def _take_worst(self, stand_ins: list[int]) -> None:
        missing = np.zeros(len(self.distinct), bool)
        missing[stand_ins] = True
        missing, example = missing[self.source], np.zeros(len(self.metrics), np.int64)
        for cells in (self.skipped, missing, ~(missing | self.skipped)):  # a real score comes last, and wins
            example[self.metric[cells]] = self.source[cells]
        self.examples = {name: self.distinct[place] for name, place in zip(self.metrics, example.tolist())}
        worst = np.array([self.distinct[place].scale.worst for place in example.tolist()], float)
        self.value[missing] = worst[self.metric[missing]]

    def _spread(self, stand_ins: list[int]) -> None:
        alone = functools.cache(lambda metric: (metric,))
        names: list[Sequence[str]] = [alone(score.metric) for score in self.distinct]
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
        cells = cells & ~self.skipped & ~np.isnan(self.value)
        owners = self.trial[cells]
        with np.errstate(invalid="ignore"):
            return np.bincount(owners, self.value[cells], self._count) / np.bincount(
                owners, None, self._count
            )

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """For each metric, each trial's value, or NaN where it does not apply."""
        return {name: self.per_trial(self.metric == code) for code, name in enumerate(self.metrics)}

    @cached_property
    def poolable(self) -> np.ndarray:
        """For each cell, whether it has a value from 0 to 1, higher being better, to average with others."""
        scales = [self.examples[name].scale for name in self.metrics]
        usual = np.array([(s.worst, s.best) == ZERO_TO_ONE.range for s in scales], bool)
        return usual[self.metric] & ~self.skipped

    def measured(self, name: str) -> Column | None:
        """Return the column of a metric, or of one named score such as `contains:refund`."""
        if name in self.columns:
            values, metric = self.columns[name], name
            cells = self.metric == self.metrics.index(name)
        else:
            cells = np.array([score.name == name for score in self.distinct], bool)[self.source]
            if not cells.any():
                return None
            values, metric = self.per_trial(cells), self.metrics[self.metric[cells.argmax()]]
        return Column(
            values, self.examples[metric].scale, np.unique(self.trial[cells & np.isnan(self.value)])
        )

    def column(self, name: str) -> np.ndarray | None:
        """Return only the trials' values of such a column."""
        found = self.measured(name)
        return None if found is None else found.values
