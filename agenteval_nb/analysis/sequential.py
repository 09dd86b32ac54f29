"""Inference that holds however often it is looked at, for runs that may stop early.

The evidence that a mean is above some value is the wealth of a gambler who bets on each observation being
above it, averaged over several sizes of bet (Waudby-Smith and Ramdas, 2024). If the mean is not above it, the
chance that this wealth ever reaches 1 / α is at most α (Ville's inequality).

An observation is a case, or a whole cluster. A cluster's bet is in proportion to its size, so that the mean
is still that over cases.
"""

import math

import numpy as np

from .intervals import Estimates, group_means, picked

# Half of the 5% of false verdicts goes to stopping. The other half is left for the test at the end.
ALPHA = 0.025
_ENOUGH = -math.log(ALPHA)
_BETS = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8])
_PRECISION_BITS = 18
_FEW_VALUES = 30


def _log_sum_exp(logs: np.ndarray) -> np.ndarray:
    """Sum over the last axis."""
    top = logs.max(-1, keepdims=True)
    return np.log(np.exp(logs - top).sum(-1)) + top[..., 0]


class Evidence:
    """The evidence about which of several runs is better, as they score the same cases one after another."""

    def __init__(self, runs: int) -> None:
        self._logs = np.zeros((runs, runs, len(_BETS)))  # the log wealth from betting on column over row
        self._logs[np.diag_indices(runs)] = -np.inf

    def add(self, values: np.ndarray, clusters: np.ndarray, largest: int) -> None:
        """Take more cases.

        Args:
            values: For each case and run a value from 0 to 1, higher being better, or NaN.
            clusters: For each case, a number that its cluster shares. They are in order.
            largest: The size of the largest cluster among all the cases, seen or not.
        """
        runs = np.flatnonzero(~np.isnan(values).all(0))
        leads = np.nan_to_num(values[:, None, runs] - values[:, runs, None]) / largest
        leads = np.add.reduceat(leads, np.flatnonzero(np.diff(clusters, prepend=-1)))
        self._logs[np.ix_(runs, runs)] += np.log1p(leads[..., None] * _BETS).sum(0)

    def against(self) -> np.ndarray:
        """Return, for each run, how near it is to being surely beaten. At 1 it is.

        The evidence is averaged over its rivals, so the best run ever gets there with a chance of at
        most `ALPHA`, however many there are. Two runs share that chance.
        """
        runs = len(self._logs)
        return (
            _log_sum_exp(self._logs.reshape(runs, -1)) - math.log(max(runs - 1, 2) * len(_BETS))
        ) / _ENOUGH

    def rivals(self, run: int) -> list[int]:
        """Return the other runs, those with the most evidence of being better first."""
        return np.argsort(-np.logaddexp.reduce(self._logs[run], 1), kind="stable")[:-1].tolist()


class AnytimeSample:
    """Cases' values in a run that stopped on seeing them. Those that are NaN are left out.

    Args:
        clusters: For each value, a number that its cluster shares. None if each is alone.
        largest: The size of the largest cluster among all the cases, seen or not.
    """

    def __init__(self, values: np.ndarray, clusters: np.ndarray | None, largest: int) -> None:
        known = ~np.isnan(values)
        sums, sizes = values[known], np.ones(known.sum())
        self._mean = float(sums.mean()) if len(sums) else math.nan
        if clusters is not None:
            sums, sizes = np.bincount(clusters[known], sums), np.bincount(clusters[known], sizes)
        distinct, self._counts = np.unique(sums + 1j * sizes, return_counts=True)
        distinct = distinct / max(largest, sizes.max(initial=1))
        self._sums, self._sizes = distinct.real, distinct.imag

    def _log_wealth(self, guesses: np.ndarray, low: float, high: float) -> np.ndarray:
        """Return the evidence against each of some guesses at the mean."""
        guesses = guesses[..., None]
        gaps = self._sums - guesses * self._sizes
        returns = np.stack(
            [gaps / np.maximum(guesses - low, 1e-12), -gaps / np.maximum(high - guesses, 1e-12)], -2
        )
        logs = np.log1p(returns[..., None, :] * _BETS[:, None]) @ self._counts
        return _log_sum_exp(logs.reshape(*logs.shape[:-2], -1)) - math.log(2 * len(_BETS))

    def p_value(self, width: float) -> float:
        """Return, for differences of up to `width` either way, the p-value of their mean being 0."""
        return math.exp(-max(0.0, self._log_wealth(np.zeros(1), -width, width)[0]))

    def interval(self, low: float, high: float) -> tuple[float, float]:
        """Return an interval for the mean of values from `low` to `high`.

        That of differences leaves out 0 when `p_value` is below `ALPHA`.
        """
        bits = 6 if len(self._counts) <= _FEW_VALUES else 1
        shares, both = np.linspace(0, 1, 2**bits + 1), np.arange(2)
        inside, outside = np.full(2, self._mean), np.array([low, high], float)
        for _ in range(_PRECISION_BITS // bits):
            guesses = inside[:, None] + (outside - inside)[:, None] * shares
            kept = (self._log_wealth(guesses[:, 1:-1], low, high) < _ENOUGH).sum(1)
            inside, outside = guesses[both, kept], guesses[both, kept + 1]
        return float(outside[0]), float(outside[1])


def anytime_estimates(
    values: np.ndarray,
    clusters: np.ndarray | None,
    largest: int,
    bounds: tuple[float, float],
    group: np.ndarray | None = None,
    groups: int = 1,
) -> Estimates:
    """Return each group's mean with an `AnytimeSample`'s interval. By default there is one group."""
    group = np.zeros(len(values), np.int64) if group is None else group
    mean, cases = group_means(group, values, groups)
    members = np.split(np.argsort(group, kind="stable"), np.cumsum(np.bincount(group, None, groups))[:-1])
    low, high = np.full((2, groups), np.nan)
    for at in np.flatnonzero(cases).tolist():
        rows = members[at]
        sample = AnytimeSample(values[rows], picked(clusters, rows), largest)
        low[at], high[at] = sample.interval(*bounds)
    return Estimates(mean, low, high, cases)
