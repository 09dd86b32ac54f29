"""Which test and interval a comparison of runs gets: the ordinary ones, or those that allow for stopping."""

import itertools
from collections.abc import Sequence

import numpy as np

from ..model.experiment import Experiment
from ..tables.tables import Tables
from . import sequential
from .intervals import Estimates, Sample
from .measure import Measure
from .significance import ALPHA, sign_flip_p


class PairedTest:
    """How to judge differences between some runs, case by case.

    Attributes:
        stopped: Whether any of them stopped early, so that what is said must be valid at any moment.
        alpha: The p-value below which there is a verdict. A chance to stop early uses half of it.
    """

    def __init__(self, runs: Sequence[Tables]) -> None:
        self.stopped = any(run.stopped for run in runs)
        self._largest = max((run.largest_cluster for run in runs if run.stopped), default=1)
        orders = itertools.permutations([run.experiment for run in runs], 2)
        self.alpha = (
            sequential.ALPHA if self.stopped or any(itertools.starmap(_could_stop, orders)) else ALPHA
        )

    def p_value(self, measured: Measure, differences: np.ndarray, clusters: np.ndarray | None) -> float:
        """Return the two-sided p-value of differences in a measure. Those that are NaN are left out."""
        if self.stopped and measured.width:
            return sequential.AnytimeSample(differences, clusters, self._largest).p_value(measured.width)
        return sign_flip_p(np.nan_to_num(differences), clusters)

    def changes(
        self,
        measured: Measure,
        is_rate: bool,
        differences: np.ndarray,
        clusters: np.ndarray | None,
        group: np.ndarray | None = None,
        groups: int = 1,
    ) -> Estimates:
        """Return their mean and its interval, in one group or in several."""
        if self.stopped and (width := measured.width):
            bounds = (-width, width)
            return sequential.anytime_estimates(differences, clusters, self._largest, bounds, group, groups)
        return measured.changes(Sample(differences, clusters, group, groups), is_rate)


def _could_stop(run: Experiment, other: Experiment) -> bool:
    """Whether a run had the chance to stop on being compared with another."""
    in_sweep = run.variant is not None and other.variant is not None
    return run.stop_early and (in_sweep or run.baseline_id in (other.id, other.rescored_from or other.id))
