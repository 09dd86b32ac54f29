"""Many runs side by side, with a corrected verdict for each pair."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from .._util.errors import InputError
from .._util.values import to_text
from ..tables.tables import Tables
from .breakdown import latency_percentiles
from .comparison import Paired, settings_of
from .intervals import estimate
from .significance import holm, verdict_of

if TYPE_CHECKING:
    import pandas as pd

NOT_COMPARABLE = "not comparable"
_REVERSED = {"better": "worse", "worse": "better"}


class Standings:
    """Runs ranked by pass rate, best first, with the runs that cannot be trusted last.

    Attributes:
        rows: Each run's figures, by name.
        settings: For each setting that differs between the runs, its value in each.
        verdicts: For each ordered pair of names, how the first compares with the second.
    """

    def __init__(self, runs: Mapping[str, Tables], pair: Callable[[Tables, Tables], Paired]) -> None:
        rows = {name: _figures(tables) for name, tables in runs.items()}
        ranked = sorted(
            rows, key=lambda name: (bool(runs[name].doubts), -np.nan_to_num(rows[name]["pass_rate"], nan=-1))
        )
        self.rows = {name: rows[name] for name in ranked}
        settings = [settings_of(runs[name].experiment) for name in ranked]
        by_key = {
            key: [each.get(key) for each in settings] for key in dict.fromkeys(itertools.chain(*settings))
        }
        self.settings = {key: values for key, values in by_key.items() if len(set(map(to_text, values))) > 1}
        self.verdicts = dict.fromkeys(itertools.permutations(ranked, 2), NOT_COMPARABLE)
        tests = []
        for first, second in itertools.combinations(ranked, 2):
            with contextlib.suppress(InputError):  # they share no case
                paired = pair(runs[first], runs[second])
                if not paired.obstacles:
                    tests.append((first, second, paired.p_value, paired.change))
        for (first, second, _, change), p_value in zip(tests, holm(np.array([test[2] for test in tests]))):
            verdict = verdict_of(p_value, change.low, change.high)
            self.verdicts[first, second], self.verdicts[second, first] = (
                verdict,
                _REVERSED.get(verdict, verdict),
            )

    def frame(self) -> pd.DataFrame:
        """Return a row for each run: its figures, the settings that differ, and each `vs_<name>`."""
        import pandas as pd

        frame = pd.DataFrame(list(self.rows.values()), index=pd.Index(list(self.rows), name="name"))
        more = {f"config_{key}" if key in frame else key: values for key, values in self.settings.items()}
        more |= {
            f"vs_{other}": [self.verdicts.get((name, other)) for name in self.rows] for other in self.rows
        }
        return pd.concat([frame, pd.DataFrame(more, index=frame.index)], axis=1)


def _figures(tables: Tables) -> dict[str, Any]:
    rate, cost, latency = (
        estimate(tables.case_passed),
        tables.usage.total,
        latency_percentiles(tables.finished_latency)[0],
    )
    return {
        **dict(zip(("pass_rate", "ci_low", "ci_high", "cases"), rate or (np.nan, np.nan, np.nan, 0))),
        "trials": len(tables.trials),
        "cost_usd": np.nan if cost is None else cost,
        "cost_per_trial": np.nan if cost is None else cost / len(tables.trials),
        "latency_ms": np.nan if latency is None else latency,
        "status": tables.experiment.status + (" (subset)" if tables.experiment.subset else ""),
    }
