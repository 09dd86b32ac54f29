"""Choosing some of the cases, for `sample=`."""

from __future__ import annotations

import random

from ..model.caseset import CaseSet
from ..model.errors import OptionError


def sample_rows(cases: CaseSet, n: int) -> list[int]:
    """Return the rows of `n` cases, in their original order, and the same ones every time.

    Each category (or, for a case without one, its first tag) gets its share of the sample, rounded
    by largest remainder, so that the sample's pass rate estimates that of all the cases.
    """
    if isinstance(n, bool) or not hasattr(n, "__index__") or n < 1:
        raise OptionError(f"sample must be a whole number of cases, 1 or more, but is {n!r}.")
    total = len(cases)
    if n >= total:
        return list(range(total))
    unset = [None] * total
    groups: dict[str | None, list[int]] = {}
    labels = zip(cases.columns.get("category", unset), cases.columns.get("tags", unset))
    for row, (category, tags) in enumerate(labels):
        groups.setdefault(category or (tags[0] if tags else None), []).append(row)
    chance = random.Random(0)
    members = list(groups.values())
    chance.shuffle(members)  # so that ties do not favour the start of the file
    members.sort(key=lambda rows: -(n * len(rows) % total))
    quotas = [n * len(rows) // total for rows in members]
    for group in range(n - sum(quotas)):
        quotas[group] += 1
    return sorted(row for rows, quota in zip(members, quotas) for row in chance.sample(rows, quota))
