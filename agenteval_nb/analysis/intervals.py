"""Means and 95% intervals of cases' values, for one group of cases or for many at once.

Means count every case. Where cases form clusters, only the clusters count as independent.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtrit

Z = 1.959963984540054
Numbers = float | np.ndarray
Ends = tuple[np.ndarray, np.ndarray]
Bounds = tuple[float | None, float | None]


class Estimate(NamedTuple):
    """A mean with its 95% interval, over a number of cases. An end that cannot be told is NaN."""

    mean: float
    low: float
    high: float
    cases: int


NO_ESTIMATE = Estimate(np.nan, np.nan, np.nan, 0)


class Estimates(NamedTuple):
    """The same for each of several groups. A group without any value is NaN."""

    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray
    cases: np.ndarray

    def at(self, group: int) -> Estimate | None:
        """Return one group's estimate, or None if it has no value."""
        mean, low, high, cases = (column[group].item() for column in self)
        return Estimate(mean, low, high, cases) if cases else None


def wilson(rate: Numbers, cases: Numbers) -> Ends:
    """Return Wilson's 95% interval of a rate over a number of cases."""
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = Z * Z / np.asarray(cases, float)
        centre = (rate + spread / 2) / (1 + spread)
        half = np.sqrt(rate * (1 - rate) * spread + spread * spread / 4) / (1 + spread)
    return np.where(rate == 0, 0.0, centre - half), np.where(rate == 1, 1.0, centre + half)


class Sample:
    """One value for each case, of which those that are NaN are left out.

    Args:
        values: The cases' values.
        clusters: For each value, a number that its whole cluster shares. None if each is alone.
        group, groups: For each value its group's place, and how many groups there are. By default, one.

    Attributes:
        mean, cases: For each group, the mean of its values and how many they are.
    """

    def __init__(
        self,
        values: np.ndarray,
        clusters: np.ndarray | None = None,
        group: np.ndarray | None = None,
        groups: int = 1,
    ) -> None:
        known = ~np.isnan(values)
        if not known.all():
            values, clusters, group = values[known], picked(clusters, known), picked(group, known)
        self._values, self._clusters, self._groups = values, clusters if len(values) else None, groups
        self._group = np.zeros(len(values), np.int64) if group is None else group
        if group is None:
            self.mean = np.array([values.mean() if len(values) else np.nan])
            self.cases = np.array([len(values)])
        else:
            self.mean, self.cases = group_means(group, values, groups)

    @cached_property
    def _units(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each cluster of each group: the group, its cases, and their summed distance from the mean."""
        residuals = self._values - self.mean[self._group]
        if self._clusters is None:
            return self._group, np.ones(len(residuals)), residuals
        if self._groups == 1:  # this needs no sorting
            sizes, sums = np.bincount(self._clusters), np.bincount(self._clusters, residuals)
            used = np.flatnonzero(sizes)
            return np.zeros_like(used), sizes[used].astype(float), sums[used]
        width = int(self._clusters.max()) + 1
        codes, unit = np.unique(self._group * width + self._clusters, return_inverse=True)
        return codes // width, np.bincount(unit).astype(float), np.bincount(unit, residuals)

    def _total(self, of_units: np.ndarray) -> np.ndarray:
        return np.bincount(self._units[0], of_units, self._groups)

    @cached_property
    def independent(self) -> np.ndarray:
        """For each group, its number of clusters, lowered where they differ in size (Kish's formula)."""
        if self._clusters is None:
            return self.cases.astype(float)
        return self.cases.astype(float) ** 2 / np.maximum(self._total(self._units[1] ** 2), 1)

    @cached_property
    def variance(self) -> np.ndarray:
        """For each group, the variance of its mean, with each cluster corrected for its pull on that mean."""
        group, sizes, residuals = self._units
        with np.errstate(invalid="ignore", divide="ignore"):
            return self._total(residuals**2 / (1 - sizes / self.cases[group])) / self.cases.astype(float) ** 2

    def _t(self) -> np.ndarray:
        return stdtrit(np.maximum(self.independent - 1, 1), 0.975)

    def rates(self) -> Estimates:
        """Return Wilson's intervals, for values that are shares of passes.

        With clusters, n is the number of cases that would give the variance seen, had one more cluster
        gone the other way. It lies between the number of clusters and the number of cases.
        """
        size: np.ndarray = self.cases
        if self._clusters is not None:
            with np.errstate(invalid="ignore", divide="ignore"):
                variance = self.variance + (np.maximum(self.mean, 1 - self.mean) / self.independent) ** 2
                alike = self.mean * (1 - self.mean) / variance * (Z / self._t()) ** 2
            size = np.fmin(np.fmax(alike, self.independent), self.cases)
        return Estimates(self.mean, *wilson(self.mean, size), self.cases)

    def means(self, bounds: Bounds) -> Estimates:
        """Return intervals for graded values that lie within some bounds."""
        below, above = (np.abs(self.mean - (bound or 0.0)) for bound in bounds)
        return self._graded(bounds, below, above)

    def changes(self, width: float | None, usual: float) -> Estimates:
        """Return intervals for paired differences of graded values.

        Where every case moved alike, an unseen one is taken to move as far the other way.

        Args:
            width: The largest change that the scale allows, unless it is open.
            usual: How far a case might move, for groups in which none did.
        """
        distance = np.where(self.mean == 0, usual, 2 * np.abs(self.mean))
        return self._graded((width and -width, width), distance, distance)

    def rate_changes(self) -> Estimates:
        """Return intervals for paired differences of shares of passes.

        One +1 and one -1 are added first, so that few or identical differences never give a narrow interval.
        """
        count = self.cases + 2.0
        centre = np.bincount(self._group, self._values, self._groups) / count
        squares = np.bincount(self._group, self._values**2, self._groups) + 2
        half = Z * np.sqrt(np.maximum(squares / count - centre * centre, 0) / count)
        low, high = np.maximum(centre - half, -1.0), np.minimum(centre + half, 1.0)
        if self._clusters is not None:
            wider = self.changes(1.0, 1.0)
            clustered = self.independent < self.cases
            low = np.where(clustered, np.minimum(low, wider.low), low)
            high = np.where(clustered, np.maximum(high, wider.high), high)
        return Estimates(self.mean, low, high, self.cases)

    def _graded(self, bounds: Bounds, below: np.ndarray, above: np.ndarray) -> Estimates:
        """Return Student's intervals, widened for the tail that a sample tends to miss.

        Half of the furthest distance is added to the variance, and the side of the longer tail gets Johnson's
        term for skewness. Where all values are equal, the share of cases that could still differ unseen
        is taken to lie `below` and `above` them.
        """
        group, _, residuals = self._units
        furthest, t = np.zeros(self._groups), self._t()
        np.maximum.at(furthest, group, np.abs(residuals))
        with np.errstate(invalid="ignore", divide="ignore"):
            error = np.sqrt(self.variance + (furthest / 2 / self.cases) ** 2)
            squares = residuals * residuals
            skew = self._total(squares * residuals) / self._total(squares) ** 1.5 * (2 * t * t + 1) / 6
            skew = np.clip(skew, -t, t)
        equal, unseen = furthest <= 1e-9 * np.abs(self.mean), Z * Z / (self.independent + Z * Z)
        low = self.mean - np.where(equal, unseen * below, (t - np.minimum(skew, 0)) * error)
        high = self.mean + np.where(equal, unseen * above, (t + np.maximum(skew, 0)) * error)
        least, most = (np.nan if bound is None else bound for bound in bounds)
        low = np.where(self.independent > 1, np.fmax(low, least), np.where(self.cases, least, np.nan))
        high = np.where(self.independent > 1, np.fmin(high, most), np.where(self.cases, most, np.nan))
        return Estimates(self.mean, low, high, self.cases)


def group_means(groups: np.ndarray, values: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each group's mean of the values that are not NaN, and how many those are."""
    known = ~np.isnan(values)
    if not known.all():
        groups, values = groups[known], values[known]
    counts = np.bincount(groups, None, size)
    with np.errstate(invalid="ignore"):
        return np.bincount(groups, values, size) / counts, counts


def picked(codes: np.ndarray | None, places: np.ndarray) -> np.ndarray | None:
    """Return the clusters or groups at some places, or None if there are none at all."""
    return None if codes is None else codes[places]


def known(value: float | None) -> float | None:
    """Return a number as a float, or None if it is NaN."""
    return None if value is None or value != value else float(value)
