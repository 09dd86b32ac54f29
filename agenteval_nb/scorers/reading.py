"""What a scorer may return, read as scores."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from ..model.score import Score
from ..model.values import quote, to_text


def read_scores(result: Any, name: str) -> list[Score]:
    """Read a bool, a number, `(value, reason)`, None, a `Score`, a list of scores, or a dict.

    A dict with `score` is one score, with an optional `name`, `reason` and `passed`. Any other holds
    one per key.

    Raises:
        TypeError: If it is none of those.
        ValueError: If a value is NaN, or outside 0 to 1.
    """
    if result is None:
        return [Score.skip(name, "does not apply")]
    if isinstance(result, Score):
        return [dataclasses.replace(result, value=float(result.value), passed=bool(result.passed))]
    if isinstance(result, Mapping):
        if "score" not in result:
            return [score for key, value in result.items() for score in read_scores(value, to_text(key))]
        reason = result.get("reason") or result.get("explanation") or ""
        scores = read_scores((result["score"], reason), to_text(result.get("name") or name))
        passed = result.get("passed")
        if passed not in (None, True, False):
            raise TypeError(f"{name} returned passed={quote(passed, 60)}, which is not a bool.")
        return scores if passed is None else [dataclasses.replace(s, passed=bool(passed)) for s in scores]
    if isinstance(result, list | tuple):
        if all(isinstance(item, Score) for item in result):
            return [score for item in result for score in read_scores(item, name)]
        if len(result) == 2 and (result[1] is None or isinstance(result[1], str)):
            reason = result[1] or ""
            return [dataclasses.replace(score, explanation=reason) for score in read_scores(result[0], name)]
    if isinstance(result, numbers.Real | Decimal) or getattr(result, "shape", None) == ():
        return [Score(name, float(result))]
    raise TypeError(
        f"{name} returned {quote(result, 60)}. A scorer returns a bool, a number from 0 to 1, "
        "(value, reason), a Score, a dict or None."
    )
