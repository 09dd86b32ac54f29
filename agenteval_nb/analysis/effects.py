"""What each setting's values are worth, from runs that differ in that setting alone."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from .._util.values import to_text
from ..tables.clusters import joined
from .intervals import Estimate
from .measure import Measure
from .paired_test import PairedTest
from .pairing import pair_cases


class Effect(NamedTuple):
    """What changing a setting from its first value to another is worth.

    Attributes:
        change: The mean over cases, each averaged over the `pairs` of runs that differ in nothing else.
        cost_change: The change in dollars a trial, or NaN if it is unknown.
    """

    setting: str
    value: str
    against: str
    change: Estimate
    pairs: int
    cost_change: float


class Variant(NamedTuple):
    """A run's values, and its dollars a trial."""

    measure: Measure
    cost: float

    @property
    def settings(self) -> dict[str, str]:
        """Its place in a sweep's grid, or else its model and `config`."""
        run = self.measure.tables.experiment
        given = {"model": run.model, **run.config}
        return run.variant or {key: "None" if v is None else to_text(v) for key, v in given.items()}


def effects_of(variants: Sequence[Variant], comparable: Callable[[int, int], bool]) -> Iterator[Effect]:
    """Yield an effect for each value of each setting but its first. `comparable` takes places of variants."""
    settings = [variant.settings for variant in variants]
    for key in dict.fromkeys(key for each in settings for key in each):
        places: dict[str, dict[frozenset[tuple[str, str]], int]] = defaultdict(dict)
        for at, each in enumerate(settings):
            if key in each:
                places[each[key]][frozenset(item for item in each.items() if item[0] != key)] = at
        first, *others = places
        for value in others:
            matched = [
                (at, places[first][rest]) for rest, at in places[value].items() if rest in places[first]
            ]
            pairs = [(variants[new], variants[old]) for new, old in matched if comparable(new, old)]
            change = _change([(new.measure, old.measure) for new, old in pairs]) if pairs else None
            if change is not None:
                cost = float(np.mean([new.cost - old.cost for new, old in pairs]))
                yield Effect(key, value, first, change, len(pairs), cost)


def _change(pairs: list[tuple[Measure, Measure]]) -> Estimate | None:
    """Only cases that all the runs have count, or the runs that went on longest would weigh most."""
    first, runs = pairs[0][0], [measured for pair in pairs for measured in pair]
    values = np.full((len(runs), len(first.tables.cases)), np.nan)
    clusterings = []
    for row, measured in zip(values, runs):
        same = pair_cases(first.tables, measured.tables)
        row[same.new] = measured.case_means[same.old]
        if measured.tables.clusters is not None:
            clusters = np.arange(len(row)) + len(measured.tables.cases)
            clusters[same.new] = measured.tables.clusters[same.old]
            clusterings.append(clusters)
    differences, together = (values[::2] - values[1::2]).mean(0), functools.reduce(joined, clusterings, None)
    test, is_rate = PairedTest([each.tables for each in runs]), all(each.is_rate for each in runs)
    return test.changes(first, is_rate, differences, together).at(0)


def effects_frame(effects: Sequence[Effect]) -> pd.DataFrame:
    """Return effects as a frame."""
    columns = ["setting", "value", "against", "delta", "ci_low", "ci_high", "cases", "pairs", "cost_change"]
    return pd.DataFrame([(*one[:3], *one.change, *one[4:]) for one in effects], columns=columns)
