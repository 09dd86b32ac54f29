"""Many runs side by side, with a corrected verdict for each pair."""

import contextlib
import itertools
from collections.abc import Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from .._util.errors import InputError
from .._util.values import to_text
from ..tables.tables import Tables
from .breakdown import latency_percentiles
from .comparison import Paired, settings_of
from .effects import Effect, Variant, effects_of
from .intervals import NO_ESTIMATE, Estimate
from .measure import Measure, common_metric, find_measure, measure, passing
from .significance import ALPHA, holm

NOT_COMPARABLE = "not comparable"
_REVERSED = {"better": "worse", "worse": "better"}


class Standing(NamedTuple):
    """One run's figures. What is unknown is NaN.

    Attributes:
        problem: In a word or two, why its figure cannot be set beside the others', or empty.
        dropped: Whether a sweep stopped it for being surely worse than another of the runs.
    """

    measure: Measure
    estimate: Estimate
    cost_usd: float
    cost_per_trial: float
    latency_ms: float
    problem: str
    dropped: bool


class Standings:
    """Runs ranked by one measure, best first, with the runs that cannot be trusted last.

    No run stands above a trusted one that is shown to be better on the cases that they share.

    Attributes:
        metric: What they are ranked by, or None for the pass rate.
        rows: Each run's figures, by name.
        settings: For each setting that differs between the runs, its value in each.
        verdicts: For each ordered pair of names, how the first compares with the second.
        same_cases: Whether every pair was compared on all the cases of both.

    Raises:
        InputError: If no run has the metric, or two have it on different scales.
    """

    def __init__(self, runs: Mapping[str, Tables], metric: str | None = None) -> None:
        self.metric = metric = _ranked_by(list(runs.values()), metric)
        ids = {run.experiment.id for run in runs.values()}
        rows = {name: _standing(tables, metric, ids) for name, tables in runs.items()}
        valued = [name for name, row in rows.items() if row.estimate.cases]
        for name in valued:
            if not rows[name].measure.has_scale_of(rows[valued[0]].measure):
                raise InputError(
                    f"{valued[0]} and {name} have {metric} in different ranges, directions or units."
                )
        self.verdicts = dict.fromkeys(itertools.permutations(rows, 2), NOT_COMPARABLE)
        self.same_cases, self._given = True, list(rows)
        self._test_pairs({name: rows[name] for name in valued})
        self.rows = {name: rows[name] for name in self._ranking(rows)}
        settings = [settings_of(runs[name].experiment) for name in self.rows]
        keys = dict.fromkeys(itertools.chain(*settings))
        by_key = {key: [each.get(key) for each in settings] for key in keys}
        self.settings = {key: values for key, values in by_key.items() if len(set(map(to_text, values))) > 1}

    def _test_pairs(self, rows: dict[str, Standing]) -> None:
        tests = []
        for first, second in itertools.combinations(rows, 2):
            if rows[first].dropped and rows[second].dropped:  # each is known to be out
                self._settle(first, second, "inconclusive")
                continue
            both, shared = (rows[first], rows[second]), 0
            with contextlib.suppress(InputError):  # they share no case
                paired = Paired(both[0].measure.tables, both[1].measure.tables, self.metric or "pass_rate")
                shared = paired.change.cases
                if not (paired.obstacles or paired.rests_on_unscored):
                    tests.append((first, second, paired.p_value * ALPHA / paired.alpha, paired.verdict))
            sizes = [row.estimate.cases for row in both]
            stopped = any(row.measure.tables.stopped for row in both)
            self.same_cases &= shared == (min(sizes) if stopped else max(sizes))
        for (first, second, _, verdict), p_value in zip(tests, holm(np.array([test[2] for test in tests]))):
            self._settle(first, second, verdict if p_value < ALPHA else "inconclusive")
        names = {row.measure.tables.experiment.id: name for name, row in rows.items()}
        for name, row in rows.items():
            if row.dropped and (rival := names.get(row.measure.tables.experiment.baseline_id or "")):
                self._settle(name, rival, "worse")

    def _settle(self, first: str, second: str, verdict: str) -> None:
        self.verdicts[first, second], self.verdicts[second, first] = verdict, _REVERSED.get(verdict, verdict)

    def _ranking(self, rows: dict[str, Standing]) -> list[str]:
        def order(name: str) -> tuple[bool, bool, bool, float]:
            row = rows[name]
            merit = np.nan_to_num(row.estimate.mean) * row.measure.sign
            return not row.estimate.cases, bool(row.problem), row.dropped, -merit

        def is_beaten(name: str) -> bool:
            return any(
                self.verdicts.get((name, other)) == "worse" and not rows[other].problem for other in left
            )

        left, ranked = sorted(rows, key=order), []
        while left:
            ranked.append(next((name for name in left if not is_beaten(name)), left[0]))
            left.remove(ranked[-1])
        return ranked

    @property
    def leader(self) -> Standing:
        """The first row, whose measure gives the scale of all."""
        return next(iter(self.rows.values()))

    @cached_property
    def contenders(self) -> list[str]:
        """The ranked runs that are not shown to be worse than another, best first."""
        worse = (pair for pair, verdict in self.verdicts.items() if verdict == "worse")
        beaten = {name for name, other in worse if not self.rows[other].problem}
        ranked = [name for name, row in self.rows.items() if row.estimate.cases]
        return [name for name in ranked if name not in beaten and not self.rows[name].dropped] or ranked[:1]

    @cached_property
    def cheapest(self) -> str | None:
        """The contender of the lowest known cost a trial, among the first and those compared with it."""
        best = next(iter(self.rows))
        costs = {
            name: self.rows[name].cost_per_trial
            for name in self.contenders
            if self.verdicts.get((name, best)) != NOT_COMPARABLE
            and not np.isnan(self.rows[name].cost_usd)
            and (name == best or not self.rows[name].problem)
        }
        return min(costs, key=costs.__getitem__, default=None)

    @cached_property
    def effects(self) -> list[Effect]:
        """What each setting's values are worth against its first, in the runs that can be compared."""
        names = [name for name in self._given if self.rows[name].estimate.cases]
        variants = [Variant(self.rows[name].measure, self.rows[name].cost_per_trial) for name in names]
        return list(effects_of(variants, lambda a, b: self.verdicts[names[a], names[b]] != NOT_COMPARABLE))

    @property
    def is_rate(self) -> bool:
        """Whether the measure is a yes or a no in every run."""
        return all(row.measure.is_rate for row in self.rows.values())

    def frame(self) -> pd.DataFrame:
        """Return a row for each run: its figures, the settings that differ, and each `vs_<name>`."""
        frame = pd.DataFrame(
            list(map(self._figures, self.rows.values())), pd.Index(list(self.rows), name="name")
        )
        more: dict[str, list[object]] = {
            f"config_{key}" if key in frame else key: values for key, values in self.settings.items()
        }
        more |= {
            f"vs_{other}": [self.verdicts.get((name, other)) for name in self.rows] for other in self.rows
        }
        return pd.concat([frame, pd.DataFrame(more, index=frame.index)], axis=1)

    def _figures(self, row: Standing) -> dict[str, float | str]:
        tables = row.measure.tables
        figures: dict[str, float | str] = {
            **dict(zip(("mean" if self.metric else "pass_rate", "ci_low", "ci_high", "cases"), row.estimate)),
            "trials": len(tables.trials),
            "cost_usd": row.cost_usd,
            "cost_per_trial": row.cost_per_trial,
            "latency_ms": row.latency_ms,
            "status": tables.experiment.status + (" (subset)" if tables.experiment.subset else ""),
        }
        if self.metric:
            rate = passing(tables).mean
            figures |= {"crashed": len(row.measure.crashed), "pass_rate": np.nan if rate is None else rate}
            figures.setdefault(self.metric, row.estimate.mean)
        return figures


def _ranked_by(runs: list[Tables], metric: str | None) -> str | None:
    if metric is None:
        return common_metric([run for run in runs if run.case_trials.any()] or runs)
    return measure(next((run for run in runs if find_measure(run, metric)), runs[0]), metric).name


def _standing(tables: Tables, metric: str | None, ids: set[str]) -> Standing:
    absent = Measure(tables, metric, np.full(len(tables.trials), np.nan))
    measured = passing(tables) if metric is None else find_measure(tables, metric) or absent
    allowed = {"unscored" * (metric is not None), "stopped" * bool(measured.width)}
    doubts, run = [doubt.label for doubt in tables.doubts if doubt.kind not in allowed], tables.experiment
    if crashed := len(measured.crashed):  # the mean of those that survived flatters it
        doubts.append(f"{crashed:,} crashed")
    dropped = tables.stopped and run.variant is not None and run.baseline_id in ids
    dropped = dropped and run.outcome is not None and run.outcome.metric == metric
    cost, latency = np.array(
        [tables.usage.total, latency_percentiles(tables.finished_latency)[0]], float
    ).tolist()
    estimate = NO_ESTIMATE if measured.unknown else measured.estimate or NO_ESTIMATE
    return Standing(
        measured, estimate, cost, cost / max(len(tables.trials), 1), latency, next(iter(doubts), ""), dropped
    )
