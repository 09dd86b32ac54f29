"""Inference that holds however often it is looked at, for runs that may stop early.

The evidence that a mean is above some value is the wealth of a gambler who bets on each observation being
above it, averaged over several sizes of bet (Waudby-Smith and Ramdas, 2024). If the mean is not above it, the
chance that this wealth ever reaches 1 / α is at most α (Ville's inequality).
"""

from __future__ import annotations

import math

import numpy as np

# Half of the 5% of false verdicts goes to stopping. The other half is left for the test at the end.
ALPHA = 0.025
_BETS = np.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.65, 0.8])
_BISECTIONS = 30


def _log_mean_exp(logs: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    top = logs.max(axis, keepdims=True)
    return np.log(np.exp(logs - top).mean(axis)) + top.squeeze(axis)


class Race:
    """Evidence about which of several runs is better, as they score the same cases one after another.

    Values lie from 0 to 1, and higher is better.
    """

    def __init__(self, runs: int) -> None:
        self._logs = np.zeros((runs, runs, len(_BETS)))  # the log wealth from betting on row over column

    def add(self, values: np.ndarray) -> None:
        """Take each run's value on one more case. NaN, for a run without one, changes nothing."""
        known = np.flatnonzero(~np.isnan(values))
        leads = values[known, None] - values[None, known]
        self._logs[np.ix_(known, known)] += np.log1p(leads[:, :, None] * _BETS)

    def p_value(self) -> float:
        """Return, for two runs, a p-value for their being equal that is valid at any moment."""
        return min(1.0, math.exp(-_log_mean_exp(self._logs[[0, 1], [1, 0]], (0, 1))))

    def leader(self) -> int:
        """Return which of two runs the evidence is for."""
        return int(_log_mean_exp(self._logs[[0, 1], [1, 0]], 1).argmax())

    def beaten(self) -> np.ndarray:
        """Return, for each run, whether another is surely better.

        The evidence is averaged over its rivals, so the best run is ever called beaten with a chance of at
        most `ALPHA`, however many there are.
        """
        runs = len(self._logs)
        against = self._logs.transpose(1, 0, 2)[~np.eye(runs, dtype=bool)].reshape(runs, -1)
        return _log_mean_exp(against, 1) >= -math.log(ALPHA) if runs > 1 else np.zeros(runs, bool)


def anytime_interval(values: np.ndarray, low: float, high: float) -> tuple[float, float]:
    """Return an interval for the mean of values from `low` to `high`, valid wherever they were cut short.

    For differences from -1 to 1, it leaves out 0 exactly when `Race.p_value` is at most `ALPHA`.
    """
    distinct, counts = np.unique(values, return_counts=True)
    mean = float(values.mean())

    def is_ruled_out(guess: float) -> bool:
        gaps = (distinct - guess)[:, None] * _BETS
        bets = np.hstack([gaps / max(guess - low, 1e-12), -gaps / max(high - guess, 1e-12)])
        return bool(_log_mean_exp(counts @ np.log1p(bets), 0) >= -math.log(ALPHA))

    def edge(outside: float) -> float:
        inside = mean
        for _ in range(_BISECTIONS):
            middle = (inside + outside) / 2
            inside, outside = (inside, middle) if is_ruled_out(middle) else (middle, outside)
        return outside

    return edge(low), edge(high)
