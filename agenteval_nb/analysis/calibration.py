"""A judge against people's labels, and the pass rate corrected for the judge's mistakes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._util.errors import InputError, suggestion
from .._util.values import quote
from ..tables.tables import Tables
from .intervals import wilson

_WORDS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y", "pass", "passed"), 1.0),
    **dict.fromkeys(("0", "0.0", "false", "no", "n", "fail", "failed"), 0.0),
    **dict.fromkeys(("", "none", "nan", "<na>"), np.nan),
}


def verdicts_of(tables: Tables, scorer: str, threshold: float | None = None) -> np.ndarray:
    """Return, for each trial, 1 if the scorer passed it, 0 if not, and NaN if it does not apply."""
    scores = tables.scores
    if scorer not in scores.metrics:
        raise InputError(f"The run has no scorer {scorer!r}.{suggestion(scorer, scores.metrics)}")
    values = scores.columns[scorer]
    if threshold is not None:
        return np.where(np.isnan(values), np.nan, values >= threshold)
    failing = (scores.metric == scores.metrics.index(scorer)) & ~scores.passed & ~scores.skipped
    return np.where(np.isnan(values), np.nan, np.bincount(scores.trial[failing], minlength=len(values)) == 0)


def labels_of(tables: Tables, labels: Any = None) -> np.ndarray:
    """Return each trial's label as 1, 0 or NaN: from those stored, a column's name, or a dict by trial id."""
    ids, table = tables.trial_ids.tolist(), tables.trials_table
    if labels is None:
        labels = {trial_id: given[-1].passed for trial_id, given in tables.record.labels.copy().items()}
    elif isinstance(labels, Mapping) and (strangers := labels.keys() - set(ids)):
        raise InputError(
            f"labels has a verdict on trial {quote(next(iter(strangers)))}, which the run lacks."
        )
    if isinstance(labels, str):
        if labels not in table.column_names:
            raise InputError(f"The run has no column {labels!r}.{suggestion(labels, table.column_names)}")
        values = table[labels].to_pylist()
    else:
        values = [labels.get(trial_id) for trial_id in ids] if isinstance(labels, Mapping) else list(labels)
    if len(values) != len(ids):
        raise InputError(f"labels needs one value for each of {len(ids):,} trials, but has {len(values):,}.")
    read = [np.nan if value is None else _WORDS.get(str(value).strip().lower()) for value in values]
    if None in read:
        at = read.index(None)
        raise InputError(
            f"The label of trial {ids[at]} is {quote(values[at])}, which is neither a pass nor a fail."
        )
    return np.array(read, float)


class Agreement:
    """How a scorer's verdicts compare with labels. A figure that the labels cannot give is None.

    Attributes:
        labelled: How many trials have both a verdict and a label.
        matrix: Those trials' counts, as `matrix[verdict][label]` with 0 for fail and 1 for pass.
        true_positive_rate, true_negative_rate: The shares of real passes and real failures that the scorer
            gets right, with labels weighted so that labelling mostly one verdict does not skew them.
        judged_rate: The pass rate by the scorer alone.
        corrected_rate, interval: The pass rate that labelling every trial would give, and its 95% interval.
        disagreeing: The positions of the trials on which the two differ.
    """

    def __init__(self, tables: Tables, verdicts: np.ndarray, labels: np.ndarray) -> None:
        self.verdicts, self.labels = verdicts, labels
        both = ~np.isnan(verdicts + labels)
        self.labelled = int(both.sum())
        self.disagreeing = np.flatnonzero(both & (verdicts != labels))
        matrix = np.bincount((verdicts[both] * 2 + labels[both]).astype(np.int64), minlength=4).reshape(2, 2)
        self.matrix: list[list[int]] = matrix.tolist()
        self.agreement = _share(np.trace(matrix), self.labelled)
        chance = _share(matrix.sum(0) @ matrix.sum(1), self.labelled**2)
        self.kappa = (
            None if self.agreement is None or chance is None else _share(self.agreement - chance, 1 - chance)
        )
        by_case = tables.case_means(verdicts)
        cases = int((~np.isnan(by_case)).sum())
        self.judged_rate = _share(np.nansum(by_case), cases)
        self.corrected_rate: float | None = None
        self.interval: tuple[float, float] | None = None
        joint = self._correct(tables, cases) if self.labelled else None
        self.true_positive_rate = None if joint is None else _share(joint[1, 1], joint[:, 1].sum())
        self.true_negative_rate = None if joint is None else _share(joint[0, 0], joint[:, 0].sum())

    def _correct(self, tables: Tables, cases: int) -> np.ndarray | None:
        """Estimate the labels' rate within each verdict, and weigh the two by the verdicts' shares."""
        judged = ~np.isnan(self.verdicts)
        weights = 1 / np.maximum(np.bincount(tables.rows, judged), 1)[tables.rows] / cases
        joint, noise = np.zeros((2, 2)), 0.0
        for verdict in (0, 1):
            stratum = self.verdicts == verdict
            known = stratum & ~np.isnan(self.labels)
            if not stratum.any():
                continue
            if not known.any():
                return None
            share, rate = weights[stratum].sum(), np.average(self.labels[known], weights=weights[known])
            joint[verdict] = share * (1 - rate), share * rate
            smoothed = (rate * known.sum() + 1) / (known.sum() + 2)
            noise += share**2 * smoothed * (1 - smoothed) * (1 / known.sum() - 1 / stratum.sum())
        rate = min(1.0, float(joint[:, 1].sum()))
        # As many cases as would give this much noise by themselves, were they all labelled.
        spread = (rate * self.labelled + 1) * ((1 - rate) * self.labelled + 1) / (self.labelled + 2) ** 2
        low, high = wilson(rate, 1 / (1 / cases + noise / spread))
        self.corrected_rate, self.interval = rate, (float(low), float(high))
        return joint


def _share(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None
