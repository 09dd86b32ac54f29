"""The tests behind verdicts and slices, and the correction for making many of them."""

import math
from fractions import Fraction

import numpy as np
lazy from scipy.special import bdtr, gammaln

ALPHA = 0.05
_TINY = 1e-12
_MAX_WORK = 2e7


def sign_flip_p(differences: np.ndarray, clusters: np.ndarray | None = None) -> float:
    """Return the two-sided p of paired differences, had each been as likely to have the other sign.

    The differences of one cluster change sign together.
    With differences of one size this is McNemar's exact test. Shares of attempts are also exact, to
    about 1e-14. Other values are first rounded to a fine grid, and many thousands of those are
    treated as normal.
    """
    largest = np.abs(differences).max(initial=0)
    if clusters is not None:
        differences = np.bincount(clusters, differences)
    differences = differences[np.abs(differences) > _TINY * largest]
    if not len(differences):
        return 1.0
    differences = differences / np.abs(differences).max()
    sizes = np.abs(differences)
    if sizes.max() - sizes.min() < _TINY:
        fewer = min(int((differences > 0).sum()), int((differences < 0).sum()))
        return min(1.0, 2 * float(bdtr(fewer, len(differences), 0.5)))
    steps = np.rint(differences * _grid(sizes)).astype(np.int64)
    levels, counts = np.unique(np.abs(steps), return_counts=True)
    observed, spread = abs(int(steps.sum())), math.sqrt(float((steps.astype(float) ** 2).sum()))
    reach = min(int(np.abs(steps).sum()), int(9 * spread))  # the sum lies beyond this less than once in 1e17
    points = 1 << (2 * reach + 1).bit_length()
    if observed > reach or points * len(levels) > _MAX_WORK:
        return math.erfc(observed / spread / math.sqrt(2))
    angles = np.arange(points // 2 + 1) * (2 * math.pi / points)
    transform = np.ones(len(angles))
    for level, count in zip(levels, counts):
        transform *= np.cos(level * angles) ** count
    chances = np.fft.irfft(transform, points)
    return 1.0 if not observed else min(1.0, max(1e-15, 2 * float(chances[observed : reach + 1].sum())))


def _grid(sizes: np.ndarray) -> float:
    """Return a scale that makes the sizes whole numbers: exactly, if they are simple fractions."""
    distinct = np.unique(sizes.round(12))
    if len(distinct) <= 200:
        scale = math.lcm(*(Fraction(size).limit_denominator(100).denominator for size in distinct.tolist()))
        if scale <= 10_000 and np.allclose(distinct * scale, np.rint(distinct * scale), rtol=0, atol=1e-6):
            return scale
    return min(10_000, max(100, 50_000 // len(sizes))) / float(sizes.max())


def excess_p(inside: float, size: int, total: float, population: int) -> float:
    """Return the chance of `inside` or more failures in `size` cases drawn from all (Fisher's exact test).

    A case with several attempts fails by a fraction. Such counts are rounded against the finding.
    """
    least, failures = math.floor(inside + 1e-9), min(population, math.ceil(total - 1e-9))
    if least <= size * failures / population:
        return 1.0

    def log_choose(n: int, k: np.ndarray | int) -> np.ndarray:
        return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)

    drawn = np.arange(least, min(size, failures, least + 10 * math.isqrt(size) + 50) + 1)
    logs = log_choose(failures, drawn) + log_choose(population - failures, size - drawn)
    return min(1.0, float(np.exp(logs - log_choose(population, size)).sum()))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Return p-values corrected by Holm's method."""
    order = np.argsort(p_values, kind="stable")
    corrected = np.empty(len(p_values))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1.0)


def verdict_of(p_value: float, low: float, high: float, sign: int = 1, alpha: float = ALPHA) -> str:
    """Return `better`, `worse` or `inconclusive`. `sign` is -1 where lower is better.

    A verdict needs a small p and an interval clear of 0.
    """
    if p_value >= alpha or not (low > 0 or high < 0):
        return "inconclusive"
    return "better" if low * sign > 0 else "worse"
