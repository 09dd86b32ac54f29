"""Plotly figures of runs, comparisons, leaderboards and history. None grows with the number of trials."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._util.errors import InputError
from .charts import (
    GREY,
    RATE_AXIS,
    Dot,
    blank,
    dot_plot,
    figure,
    histogram,
    literal,
    log_ticks,
    points_with_intervals,
)
from .document import COLOURS
from .words import count, decimal, dollars, duration, percent, percent_range, points

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure

    from ..analysis.comparison import Paired
    from ..tables.tables import Tables

MAX_ROWS = 30
MAX_RUNS = 500
_RATE = {**RATE_AXIS, "title": "Pass rate, with 95% interval"}


def _rate(label: Any, rate: float, low: float, high: float, more: str, partial: bool = False) -> Dot:
    words = f"{percent(rate)} ({percent_range(low, high)}) · {more}"
    return Dot(label, float(rate), float(low), float(high), words, "warn" if partial else "plain")


class RunPlots:
    """A run's figures. Each method returns a `plotly.graph_objects.Figure`."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def _about(self, *more: str) -> str:
        run = self._tables.experiment
        marks = [f"<b>{doubt.kind} run</b>" for doubt in self._tables.doubts] + ["<b>subset</b>"] * bool(
            run.subset
        )
        name = f"{literal(run.name)}\N{LEFT-TO-RIGHT MARK}"  # or an Arabic name pulls in the next number
        return " · ".join(filter(None, [name, *marks, *more]))

    def scores(self) -> Figure:
        """Return each scorer's mean over cases, with its 95% interval."""
        from ..analysis.breakdown import metrics

        dots = [
            Dot(
                metric.name,
                *metric.estimate[:3],
                f"{decimal(metric.estimate.mean)} · {count(metric.estimate.cases, 'case')}"
                + f" · {count(metric.errors, 'error')}" * bool(metric.errors),
            )
            for metric in metrics(self._tables)
            if metric.estimate
        ]
        if not dots:
            return blank("Scores", "Nothing was scored.")
        shown = sorted(dots, key=lambda dot: dot.value)[:MAX_ROWS]
        about = self._about(f"the lowest {len(shown)} of {len(dots):,}" * (len(dots) > len(shown)))
        axis = {"range": RATE_AXIS["range"], "title": "Mean score from 0 to 1, with 95% interval"}
        return dot_plot("Scores", about, shown, axis, None)

    def breakdown(self, by: str | Sequence[str] = "tag") -> Figure:
        """Return the pass rate by `tag`, `tool` or any columns, weakest first."""
        from ..analysis.breakdown import breakdown
        from ..analysis.intervals import estimate

        groups, overall = breakdown(self._tables, by, with_scores=False), estimate(self._tables.case_passed)
        title = f"Pass rate by {literal(' and '.join(groups.names), 60)}"
        rate, low, high, cases = (groups.columns[key] for key in ("pass_rate", "ci_low", "ci_high", "cases"))
        known = np.flatnonzero(~np.isnan(rate))
        if overall is None or not len(known):
            return blank(title, "No case has a tag." if overall else "Nothing decides these cases.")
        # Among many groups, the lowest rates are mostly those with a case or two.
        shown = sorted(
            known[np.argsort(high[known], kind="stable")[:MAX_ROWS]].tolist(), key=rate.__getitem__
        )
        dots = [
            _rate(_joined(groups.labels[at]), rate[at], low[at], high[at], count(cases[at], "case"))
            for at in shown
        ]
        cut = f"the weakest {len(shown)} of {len(known):,}" * (len(known) > len(shown))
        about = self._about(f"the dashed line is all cases, {percent(overall.mean)}", cut)
        return dot_plot(title, about, dots, _RATE, overall.mean)

    def latency(self) -> Figure:
        """Return a histogram of the trials' latencies, by outcome."""
        from ..analysis.breakdown import latency_percentiles

        latency = self._tables.finished_latency
        median, slow = latency_percentiles(latency)
        if median is None:
            return blank("Latency", "Unknown: no trial has a latency on record.")
        scale, unit = (1000, "Seconds") if median >= 1000 else (1, "Milliseconds")
        said = f"median {duration(median)}, 95th percentile {duration(slow)}"
        return self._histogram("Latency", said, f"{unit} a trial", latency / scale)

    def cost(self) -> Figure:
        """Return a histogram of the trials' costs, by outcome."""
        usage = self._tables.usage
        if np.isnan(usage.cost).all():
            return blank("Cost", f"Unknown: {usage.unknown_because}.")
        said = "the total is unknown" if usage.total is None else f"{dollars(usage.total)} in all"
        return self._histogram("Cost", said, "US dollars a trial", usage.cost)

    def _histogram(self, title: str, said: str, unit: str, values: np.ndarray) -> Figure:
        known, passed = np.isfinite(values), self._tables.passed
        outcomes = {"passed": passed == 1, "did not pass": passed == 0, "unscored": np.isnan(passed)}
        missing = f"unknown for {count(int((~known).sum()), 'trial')}" * (not known.all())
        parts = {name: values[known & chosen] for name, chosen in outcomes.items()}
        return histogram(title, self._about(literal(said, 100), missing), unit, parts)

    def __repr__(self) -> str:
        return "<Figures: scores(), breakdown(by='tag'), latency(), cost()>"


def _joined(label: Any) -> Any:
    return ", ".join(map(str, label)) if isinstance(label, tuple) else label


def comparison_figure(paired: Paired) -> Figure:
    """Return the change over all cases and in each group, in points, with 95% intervals."""
    from .comparison import TONES, run_names

    def dot(label: Any, cases: int, delta: float, low: float, high: float, verdict: str) -> Dot:
        words = f"{points(delta)} ({points(low)} to {points(high)}) · {count(cases, 'case')}"
        said = "" if verdict == "inconclusive" else f" · <b>{verdict}</b>"
        return Dot(label, delta * 100, low * 100, high * 100, words + said, TONES[verdict])

    change, groups = paired.change, paired.breakdown()
    columns = [groups.columns[key] for key in ("cases", "delta", "ci_low", "ci_high", "verdict")]
    surest = np.argsort(-np.maximum(columns[2], -columns[3]), kind="stable")[: MAX_ROWS - 1]
    shown = sorted(surest.tolist(), key=columns[1].__getitem__) if len(groups.labels) > 1 else []
    dots = [dot("All cases", change.cases, change.delta, change.low, change.high, paired.verdict)]
    dots += [dot(groups.labels[at], *(column[at] for column in columns)) for at in shown]
    about = [
        " against ".join(map(literal, run_names(paired))),
        *(literal(o, 80) for o in paired.obstacles[:1]),
    ]
    if len(groups.labels) > len(surest):
        about.append(f"the {len(shown)} clearest changes among {len(groups.labels):,} groups")
    what = "pass rate" if paired.metric is None else literal(paired.metric)
    axis = {
        "title": f"Change in {what} in points, with 95% interval",
        "tickformat": "+",
        "labelalias": {"+0": "0"},
    }
    return dot_plot(
        f"{paired.verdict.title()}: {points(change.delta)} points", " · ".join(about), dots, axis, 0
    )


def leaderboard_figure(frame: pd.DataFrame) -> Figure:
    """Return each run's pass rate against its cost a trial. If any cost is unknown, return the ranking."""
    frame = frame[frame["pass_rate"].notna()].head(MAX_RUNS)
    if frame.empty:
        return blank("Leaderboard", "No run has a pass rate.")
    costs, partial = frame["cost_per_trial"].to_numpy(float), (frame["status"] != "completed").to_numpy()
    said = [
        ("cost unknown" if cost != cost else f"{literal(dollars(cost))} a trial") + f" · {status}" * bool(odd)
        for cost, status, odd in zip(costs, frame["status"], partial)
    ]
    rates = zip(frame.index, frame["pass_rate"], frame["ci_low"], frame["ci_high"], said, partial)
    dots = [_rate(*row) for row in rates]
    if np.isnan(costs).any():
        about = f"not drawn against cost, which is unknown for {count(int(np.isnan(costs).sum()), 'run')}"
        about += f" · the first {MAX_ROWS} of {len(dots):,}" * (len(dots) > MAX_ROWS)
        return dot_plot("Leaderboard", about, dots[:MAX_ROWS], _RATE, None)
    wide = costs.min() > 0 and costs.max() > 20 * costs.min()
    axis = {"title": "US dollars a trial" + " (log scale)" * bool(wide), "exponentformat": "none"}
    axis |= {"type": "log", **log_ticks(costs.min(), costs.max())} if wide else {"rangemode": "tozero"}
    about = "up and to the left is better · the dotted line joins the best pass rates at each cost"
    made = figure("Quality against cost", about, 440, xaxis=axis, yaxis=_RATE, margin_r=90)
    best: list[int] = []
    for at in sorted(np.flatnonzero(~partial).tolist(), key=lambda at: (costs[at], -dots[at].value)):
        if not best or dots[at].value > dots[best[-1]].value:
            best.append(at)
    frontier = {"color": GREY, "dash": "dot", "width": 1, "shape": "hv"}
    made.add_scatter(x=costs[best].tolist(), y=[dots[at].value for at in best], mode="lines", line=frontier)
    made.update_traces(hoverinfo="skip")
    names = [f" {literal(dot.label, 24)}" if at < MAX_ROWS else "" for at, dot in enumerate(dots)]
    labelled = {"mode": "markers+text", "text": names, "textposition": "top right"}
    return made.add_trace({**points_with_intervals(dots, costs.tolist(), across=False), **labelled})


def plot_history(history: pd.DataFrame) -> Figure:
    """Return the pass rate of each run over time, with 95% intervals and a line for each name.

    Args:
        history: What `history(db)` returns, or some of its rows. The latest 500 are drawn.
    """
    import pandas as pd

    needed = ["name", "created_at", "status", "model", "pass_rate", "ci_low", "ci_high", "cost_usd"]
    if not isinstance(history, pd.DataFrame) or not set(needed) <= set(history.columns):
        raise InputError(f"plot_history takes the frame that history(db) returns, with {', '.join(needed)}.")
    runs = history.loc[history["pass_rate"].notna(), needed]
    if runs.empty:
        return blank("History", "No run has a pass rate.")
    about = count(len(runs), "run") + f", of which the latest {MAX_RUNS} are drawn" * (len(runs) > MAX_RUNS)
    runs = runs.assign(created_at=pd.to_datetime(runs["created_at"], utc=True, format="ISO8601"))
    runs = runs.sort_values("created_at").tail(MAX_RUNS)
    about += " · open marks are partial runs" * bool((runs["status"] != "completed").any())
    made = figure("Pass rate over time", about, 400, xaxis_title="Started (UTC)", yaxis=_RATE)
    colours = [COLOURS[key] for key in ("plain", "warn", "good", "error", "bad", "score_error")]
    symbols = ["circle", "square", "diamond", "triangle-up", "star"]
    for at, (name, rows) in enumerate(runs.groupby("name", sort=False)):
        dots = [
            _rate(name, run.pass_rate, run.ci_low, run.ci_high, _run_words(run), run.status != "completed")
            for run in rows.itertuples()
        ]
        trace = points_with_intervals(dots, [time.isoformat() for time in rows["created_at"]], across=False)
        colour, symbol = colours[at % len(colours)], symbols[at % len(symbols)]
        trace["marker"] |= {"color": colour, "symbol": [symbol + "-open" * (d.tone == "warn") for d in dots]}
        made.add_trace({**trace, "name": literal(name), "mode": "lines+markers", "line": {"color": colour}})
    return made.update_layout(showlegend=True)


def _run_words(run: Any) -> str:
    cost = "cost unknown" if run.cost_usd is None or run.cost_usd != run.cost_usd else dollars(run.cost_usd)
    return " · ".join(literal(part) for part in (run.model, cost, run.status) if isinstance(part, str))
