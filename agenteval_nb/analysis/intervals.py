"""Means and 95% intervals, with the case as the unit."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

Z = 1.959963984540054


class Estimate(NamedTuple):
    """A mean with its 95% interval, over a number of cases."""

    mean: float
    low: float
    high: float
    cases: int


def wilson(rate: Any, cases: Any) -> tuple[Any, Any]:
    """Return Wilson's 95% interval of a rate over a number of cases. Takes numbers or arrays."""
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = Z * Z / np.asarray(cases, float)
        centre = (rate + spread / 2) / (1 + spread)
        half = np.sqrt(rate * (1 - rate) * spread + spread * spread / 4) / (1 + spread)
    return np.where(rate == 0, 0.0, centre - half), np.where(rate == 1, 1.0, centre + half)


def estimate(case_means: np.ndarray) -> Estimate | None:
    """Return the mean of the cases that have a value, or None if none has."""
    known = case_means[~np.isnan(case_means)]
    if not len(known):
        return None
    mean = float(known.mean())
    low, high = wilson(mean, len(known))
    return Estimate(mean, float(low), float(high), len(known))


def paired_interval(total: Any, squares: Any, cases: Any) -> tuple[Any, Any]:
    """Return the 95% interval of a mean of paired differences in -1..1, from their sum and sum of squares.

    One +1 and one -1 are added first, so that few or identical differences never give a narrow interval.
    """
    count = np.asarray(cases, float) + 2
    centre = total / count
    half = Z * np.sqrt(np.maximum((squares + 2) / count - centre * centre, 0) / count)
    return np.maximum(centre - half, -1.0), np.minimum(centre + half, 1.0)


def group_means(groups: np.ndarray, values: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's mean of the values that are not NaN, and how many those are."""
    known = ~np.isnan(values)
    if not known.all():
        groups, values = groups[known], values[known]
    counts = np.bincount(groups, None, size)
    with np.errstate(invalid="ignore"):
        return np.bincount(groups, values, size) / counts, counts


def known(value: Any) -> float | None:
    """Return a number as a float, or None if it is NaN."""
    return None if value is None or value != value else float(value)
