"""Ranking many runs."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping

from .._util.errors import InputError
from ..results.leaderboard import Leaderboard
from ..results.results import Results
from .loading import load_all


def leaderboard(
    runs: Mapping[str, Results] | Iterable[Results] | str | os.PathLike[str], metric: str | None = None
) -> Leaderboard:
    """Rank runs by pass rate or by a metric, and test each pair.

    Args:
        runs: A dict of names to `Results`, a list of them, or the path of a database.
        metric: A scorer, or one such as `cost_usd`. By default the pass rate, or without one a shared scorer.
    """
    if isinstance(runs, str | os.PathLike):
        return leaderboard(load_all(runs), metric)
    given = [*runs.values()] if isinstance(runs, Mapping) else [*runs]
    if not given or not all(isinstance(run, Results) for run in given):
        raise InputError(
            "leaderboard takes Results in a dict or a list, or a database with at least one run."
        )
    names = list(map(str, runs)) if isinstance(runs, Mapping) else _distinct_names(given)
    return Leaderboard(dict(zip(names, given)), metric)


def _distinct_names(runs: list[Results]) -> list[str]:
    """Use the runs' names; where those repeat, their models; and where those do too, add their ids."""
    for field in ("name", "model", "agent"):
        names = [getattr(run.experiment, field) for run in runs]
        if None not in names and len(set(names)) == len(names):
            return names
    seen = Counter(run.name for run in runs)
    names = [run.name if seen[run.name] == 1 else f"{run.name} {run.id}" for run in runs]
    return [name if names.index(name) == at else f"{name} ({at + 1})" for at, name in enumerate(names)]
