"""A judge against labels, the pass rate corrected for its mistakes, and people against each other."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from .._util.errors import InputError, suggestion
from .._util.values import quote
from ..model.experiment import Label, Labels, all_labels
from ..tables.tables import Tables
from .intervals import Sample, wilson

_WORDS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y", "pass", "passed"), 1.0),
    **dict.fromkeys(("0", "0.0", "false", "no", "n", "fail", "failed"), 0.0),
    **dict.fromkeys(("", "none", "nan", "<na>"), np.nan),
}


# A column's name, a verdict by trial id, or one for each trial.
GivenLabels = str | Mapping[int, object] | Iterable[object] | None


def _cells(tables: Tables, scorer: str) -> np.ndarray:
    scores = tables.scores
    if scorer not in scores.metrics:
        raise InputError(f"The run has no scorer {scorer!r}.{suggestion(scorer, scores.metrics)}")
    return (scores.metric == scores.metrics.index(scorer)) & ~scores.skipped


def _having(tables: Tables, cells: np.ndarray) -> np.ndarray:
    return np.bincount(tables.scores.trial[cells], minlength=len(tables.trials)) > 0


def failed_by(tables: Tables, scorer: str) -> np.ndarray:
    """Return, for each trial, whether it has a score of that scorer that did not pass, or is an error."""
    return _having(tables, _cells(tables, scorer) & ~tables.scores.passed)


def errors_of(tables: Tables, scorer: str) -> np.ndarray:
    """Return, for each trial, whether the scorer raised or hung on it."""
    return _having(tables, _cells(tables, scorer) & tables.scores.broken)


def verdicts_of(tables: Tables, scorer: str, threshold: float | None = None) -> np.ndarray:
    """Return, for each trial, 1 if the scorer passed it, 0 if it failed it, and NaN if it gave no verdict."""
    cells, scores = _cells(tables, scorer), tables.scores
    judged = _having(tables, cells) & ~errors_of(tables, scorer)
    if threshold is None or not cells.any():
        return np.where(judged, ~failed_by(tables, scorer), np.nan)
    values, scale = scores.columns[scorer], scores.distinct[scores.source[cells.argmax()]].scale
    return np.where(judged, values >= threshold if scale.better == "higher" else values <= threshold, np.nan)


def labels_in(tables: Tables) -> Labels:
    """Return the labels of a run's own trials. A subset shares its record of them with the whole run."""
    stored = tables.record.labels.copy()
    ours = np.isin(np.fromiter(stored, np.int64, len(stored)), tables.trial_ids)
    return dict(itertools.compress(stored.items(), ours))


def majority(given: Sequence[Label]) -> bool | None:
    """Return the verdict that most people gave a trial, or None if as many passed it as failed it."""
    passes = sum(label.passed for label in given)
    return None if 2 * passes == len(given) else 2 * passes > len(given)


def labels_of(tables: Tables, labels: GivenLabels = None) -> np.ndarray:
    """Return each trial's label as 1, 0 or NaN: by default, the majority's of those stored."""
    if labels is None:
        stored, found = labels_in(tables), np.full(len(tables.trials), np.nan)
        found[np.searchsorted(tables.trial_ids, list(stored))] = list(map(majority, stored.values()))
        return found
    ids, table = tables.trial_ids.tolist(), tables.trials_table
    if isinstance(labels, Mapping) and (strangers := labels.keys() - set(ids)):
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
        self.agreement = _share(int(np.trace(matrix)), self.labelled)
        chance = _share(int(matrix.sum(0) @ matrix.sum(1)), self.labelled**2)
        self.kappa = (
            None if self.agreement is None or chance is None else _share(self.agreement - chance, 1 - chance)
        )
        by_case = tables.case_means(verdicts)
        cases = int((~np.isnan(by_case)).sum())
        self.judged_rate = _share(np.nansum(by_case), cases)
        independent = float(Sample(by_case, tables.clusters).independent[0])
        self.corrected_rate: float | None = None
        self.interval: tuple[float, float] | None = None
        joint = self._correct(tables, cases, independent) if self.labelled else None
        self.true_positive_rate = None if joint is None else _share(joint[1, 1], joint[:, 1].sum())
        self.true_negative_rate = None if joint is None else _share(joint[0, 0], joint[:, 0].sum())

    def _correct(self, tables: Tables, cases: int, independent: float) -> np.ndarray | None:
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
        low, high = wilson(rate, 1 / (1 / independent + noise / spread))
        self.corrected_rate, self.interval = rate, (float(low), float(high))
        return joint


class PeopleAgreement:
    """How far the people who labelled the same trials agree. `LabelAgreement` describes the figures.

    Attributes:
        disputed: The labels of the trials on which people differ.
    """

    def __init__(self, labels: Labels) -> None:
        self.people = dict(Counter(label.by for label in all_labels(labels)).most_common())
        shared = {id: given for id, given in sorted(labels.items()) if len(given) > 1}
        self.shared = len(shared)
        self.disputed = {id: given for id, given in shared.items() if len({one.passed for one in given}) > 1}
        self.unsettled = [id for id, given in self.disputed.items() if majority(given) is None]
        sizes = np.array([len(given) for given in shared.values()], float)
        passes = np.array([sum(label.passed for label in given) for given in shared.values()], float)
        self.agreement = _share(
            (1 - 2 * passes * (sizes - passes) / (sizes * (sizes - 1))).sum(), self.shared
        )
        rate = _share((passes / sizes).sum(), self.shared) or 0.0
        chance = rate**2 + (1 - rate) ** 2
        self.kappa = None if self.agreement is None else _share(self.agreement - chance, 1 - chance)


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
