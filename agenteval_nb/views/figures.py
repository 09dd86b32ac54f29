"""Plotly figures of runs, comparisons, leaderboards and history. None grows with the number of trials."""

from collections.abc import Sequence
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from plotly.graph_objects import Figure

from .._util.errors import InputError
from ..analysis.breakdown import latency_percentiles, metrics, weakest
from ..analysis.classes import Confusion
from ..analysis.comparison import Paired
from ..analysis.groups import grouping
from ..analysis.intervals import Estimate
from ..analysis.leaderboard import Standings
from ..analysis.measure import measure
from ..tables.tables import Tables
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
    matrix,
    name_dots,
    points_with_intervals,
)
from .comparison import drawn_change, run_names, wording_of
from .document import COLOURS, TONES
from .leaderboard import effect_name
from .report import run_title
from .scales import Wording
from .words import count, decimal, dollars, duration, percent, percent_range, told_apart

MAX_ROWS = 30
MAX_RUNS = 500
_RATE = {**RATE_AXIS, "title": "Pass rate, with 95% interval"}


def _dot(label: object, one: Estimate, words: Wording, more: str, doubted: bool = False) -> Dot:
    said = literal(f"{words.value(one.mean)} ({words.span(one.low, one.high)})", 80)
    return Dot(label, *one[:3], f"{said} · {more}", "warn" if doubted else "plain")


def _axis(words: Wording, shown: Sequence[Estimate]) -> dict[str, Any]:
    """Return an axis for a measure: all of 0 to 1, or on another scale the part that is shown."""
    if words.is_passing:
        return _RATE
    values = [value for one in shown for value in one[:3] if value == value]
    low, high = (0.0, 1.0) if words.scale.range == (0, 1) else (min(values), max(values))
    margin = (high - low or abs(high) or 1) * (0.02 if words.scale.range == (0, 1) else 0.1)
    about = ", ".join(filter(None, [words.scale.unit, words.about]))
    title = literal(f"Mean {words.name}{f' ({about})' * bool(about)}", 120)
    return {"range": [low - margin, high + margin], "title": f"{title}, with 95% interval"}


class RunPlots:
    """A run's figures. Each method returns a `plotly.graph_objects.Figure`."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables

    def _about(self, *more: str) -> str:
        run = self._tables.experiment
        marks = [f"<b>{doubt.label}</b>" for doubt in self._tables.doubts] + ["<b>subset</b>"] * bool(
            run.subset
        )
        name = literal(run_title(run), 60)
        name += "\N{LEFT-TO-RIGHT MARK}"  # or an Arabic name pulls in the next number
        return " · ".join(filter(None, [name, *marks, *more]))

    def scores(self) -> Figure:
        """Return each scorer's mean over cases with its 95% interval, each drawn along its own scale."""
        dots, usual = [], True
        for metric in metrics(self._tables):
            if found := metric.measure.estimate:
                words, crashed = Wording(metric.measure), len(metric.measure.crashed)
                said = [words.value(found.mean), words.about, count(found.cases, "case")]
                said += [count(metric.errors, "error")] if metric.errors else []
                said += [f"{crashed:,} crashed"] if crashed else []
                bar, beside = words.bar(found), literal(" · ".join(filter(None, said)), 120)
                dots.append(Dot(metric.name, bar.value, bar.low, bar.high, beside))
                usual &= words.scale.range == (0, 1)
        if not dots:
            return blank("Scores", "Nothing was scored.")
        shown = sorted(dots, key=lambda dot: dot.value)[:MAX_ROWS]
        about = self._about(f"the lowest {len(shown)} of {len(dots):,}" * (len(dots) > len(shown)))
        where = "score from 0 to 1" if usual else "along each scorer's own scale"
        axis = {
            "range": RATE_AXIS["range"],
            "title": f"Mean {where}, with 95% interval",
            "showticklabels": usual,
        }
        return dot_plot("Scores", about, shown, axis, None)

    def breakdown(self, by: str | Sequence[str] = "tag", metric: str | None = None) -> Figure:
        """Return the pass rate, or a metric's mean, by `tag`, `tool` or any columns, weakest first."""
        measured, groups = measure(self._tables, metric), grouping(self._tables, by)
        words, overall, shown = Wording(measured), measured.mean, weakest(measured, groups, MAX_ROWS)
        what = "Pass rate" if words.is_passing else literal(words.name, 60)
        title = f"{what} by {literal(' and '.join(groups.names), 60)}"
        if overall is None or not shown:
            return blank(title, "No case has a value." if overall is None else "No case has a tag.")
        dots = [_dot(_joined(label), one, words, count(one.cases, "case")) for label, one in shown]
        cut = f"the weakest {len(shown)} of {len(groups.labels):,}" * (
            len(groups.labels) > len(shown) == MAX_ROWS
        )
        about = self._about(f"the dashed line is all cases, {literal(words.value(overall))}", cut)
        return dot_plot(title, about, dots, _axis(words, [one for _, one in shown]), overall)

    def confusion(self) -> Figure:
        """Return the number of trials for each class expected and answered, of the commonest classes."""
        found = Confusion(self._tables)
        rows = np.sort(np.argsort(-found.figures["support"], kind="stable")[:MAX_ROWS]).tolist()
        columns = [*rows, *range(len(found.classes), len(found.columns))]
        cut = f"the commonest {len(rows)} of {len(found.classes):,} classes" * (
            len(found.classes) > len(rows)
        )
        about = self._about(f"macro-F1 {decimal(found.macro_f1)}", cut)
        names = [found.classes[at] for at in rows], [found.columns[at] for at in columns]
        return matrix("Confusion matrix", about, *names, found.counts[np.ix_(rows, columns)])

    def latency(self) -> Figure:
        """Return a histogram of the trials' latencies, by outcome."""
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
        return "<Figures: scores(), breakdown(by='tag'), confusion(), latency(), cost()>"


def _joined(label: object) -> object:
    return ", ".join(map(str, label)) if isinstance(label, tuple) else label


def comparison_figure(paired: Paired) -> Figure:
    """Return the change over all cases and in each group, with 95% intervals. That of a rate is in points."""
    words, times = wording_of(paired), 100 if paired.is_rate else 1

    def dot(label: object, cases: int, delta: float, low: float, high: float, verdict: str) -> Dot:
        said = literal(
            f"{words.change(delta)} ({words.change_span(low, high)}) · {count(cases, 'case')}", 120
        )
        said += "" if verdict == "inconclusive" else f" · <b>{verdict}</b>"
        return Dot(label, delta * times, low * times, high * times, said, TONES[verdict])

    change, groups = paired.change, paired.breakdown()
    columns = [groups.columns[key] for key in ("cases", "delta", "ci_low", "ci_high", "verdict")]
    surest = np.argsort(-np.maximum(columns[2], -columns[3]), kind="stable")[: MAX_ROWS - 1]
    shown = sorted(surest.tolist(), key=columns[1].__getitem__) if len(groups.labels) > 1 else []
    dots = [dot("All cases", change.cases, change.delta, change.low, change.high, paired.verdict)]
    dots += [dot(groups.labels[at], *(column[at] for column in columns)) for at in shown]
    about = [
        " against ".join(literal(name, 42) for name in told_apart(run_names(paired), 40)),
        *(literal(o, 80) for o in paired.obstacles[:1]),
    ]
    if len(groups.labels) > len(surest):
        about.append(f"the {len(shown)} clearest changes among {len(groups.labels):,} groups")
    title = f"{paired.verdict.title()}: {literal(words.amount(change.delta))}"
    return dot_plot(title, " · ".join(about), dots, _change_axis(words), 0)


def leaderboard_figure(standings: Standings) -> Figure:
    """Return each run's figure against its cost a trial. If any cost is unknown, return the ranking."""
    rows = [(name, row) for name, row in standings.rows.items() if row.estimate.cases][:MAX_RUNS]
    if not rows:
        return blank("Leaderboard", "No run has a pass rate, and they share no metric.")
    words, sign = Wording(standings.leader.measure), standings.leader.measure.sign
    costs, dots = np.array([row.cost_per_trial for _, row in rows]), []
    for (name, row), cost in zip(rows, costs.tolist()):
        said = "cost unknown" if cost != cost else f"{literal(dollars(cost))} a trial"
        mark = row.problem or ("dropped" if row.dropped else "stopped early" * row.measure.tables.stopped)
        said += f" · {mark}" if mark else ""
        dots.append(_dot(name, row.estimate, words, said, bool(row.problem or row.dropped)))
    quality = _axis(words, [row.estimate for _, row in rows])
    if np.isnan(costs).any() or standings.metric == "cost_usd":
        unknown = int(np.isnan(costs).sum())
        notes = [f"not drawn against cost, which is unknown for {count(unknown, 'run')}"] * bool(unknown)
        notes += [f"the first {MAX_ROWS} of {len(dots):,}"] * (len(dots) > MAX_ROWS)
        return dot_plot("Leaderboard", " · ".join(notes), dots[:MAX_ROWS], quality, None)
    wide = bool(costs.min() > 0 and costs.max() > 20 * costs.min())
    across = np.log10(costs) if wide else costs
    most = across.max() or 1
    ends = [across.min() - 0.15, across.max() + 0.15] if wide else [-0.03 * most, most * 1.1]
    axis = {"title": "US dollars a trial" + " (log scale)" * wide, "range": ends}
    axis |= {"type": "log", **log_ticks(costs.min(), costs.max())} if wide else {}
    about = "up" if sign > 0 else "down"
    about += " and to the left is better · the dotted line joins the best at each cost"
    height = max(440, 170 + 17 * min(len(dots), MAX_ROWS))
    made = figure("Quality against cost", about, height, xaxis=axis, yaxis=quality)
    best: list[int] = []
    for at in sorted(range(len(dots)), key=lambda at: (costs[at], -dots[at].value * sign)):
        if dots[at].tone == "plain" and (not best or (dots[at].value - dots[best[-1]].value) * sign > 0):
            best.append(at)
    frontier = {"color": GREY, "dash": "dot", "width": 1, "shape": "hv"}
    made.add_scatter(x=costs[best].tolist(), y=[dots[at].value for at in best], mode="lines", line=frontier)
    made.update_traces(hoverinfo="skip")
    name_dots(made, dots[:MAX_ROWS], across.tolist(), ends[1] - (ends[1] - ends[0]) / 1000, quality["range"])
    return made.add_trace(points_with_intervals(dots, costs.tolist(), across=False))


def effects_figure(standings: Standings) -> Figure:
    """Return what each setting's values are worth, with intervals."""
    if not standings.effects:
        return blank("Effects", "No two comparable runs differ in one setting alone.")
    measured = standings.leader.measure
    words, dots = Wording(measured, standings.is_rate), []
    for effect in standings.effects[:MAX_ROWS]:
        delta, low, high, cases = effect.change
        said = f"{words.amount(delta)} ({words.change_span(low, high)}) · {count(cases, 'case')}"
        times, tone = 100 if words.is_rate else 1, drawn_change(delta, low, high, measured.sign).tone
        dots.append(
            Dot(effect_name(effect), delta * times, low * times, high * times, literal(said, 80), tone)
        )
    about = "between runs that differ in that setting alone"
    about += f" · the first {MAX_ROWS} of {len(standings.effects):,}" * (len(standings.effects) > MAX_ROWS)
    return dot_plot("What each setting is worth", about, dots, _change_axis(words), 0)


def _change_axis(words: Wording) -> dict[str, Any]:
    unit = "points" if words.is_rate else words.scale.unit
    what = words.name + f" in {unit}" * bool(unit) + f" ({words.about})" * bool(words.about)
    signed = {"tickformat": "+", "labelalias": {"+0": "0"}} if words.is_rate else {}
    return {"title": f"Change in {literal(what, 120)}, with 95% interval", **signed}


def plot_history(history: pd.DataFrame) -> Figure:
    """Return the pass rate of each run over time, with 95% intervals and a line for each name.

    Args:
        history: What `history(db)` returns, or some of its rows. The latest 500 are drawn.
    """
    needed = ["name", "created_at", "status", "model", "pass_rate", "ci_low", "ci_high", "cost_usd"]
    if not isinstance(history, pd.DataFrame) or not set(needed) <= set(history.columns):
        raise InputError(f"plot_history takes the frame that history(db) returns, with {', '.join(needed)}.")
    runs = history.loc[history["pass_rate"].notna(), needed]
    if runs.empty:
        return blank("History", "No run has a pass rate.")
    about = count(len(runs), "run") + f", of which the latest {MAX_RUNS} are drawn" * (len(runs) > MAX_RUNS)
    runs = runs.assign(created_at=pd.to_datetime(runs["created_at"], utc=True, format="ISO8601"))
    runs = runs.sort_values("created_at").tail(MAX_RUNS)
    about += " · open marks are runs that are partial or stopped early" * bool(
        (runs["status"] != "completed").any()
    )
    made = figure("Pass rate over time", about, 400, xaxis_title="Started (UTC)", yaxis=_RATE)
    colours = [COLOURS[key] for key in ("plain", "warn", "good", "error", "bad", "score_error")]
    symbols = ["circle", "square", "diamond", "triangle-up", "star"]
    for at, (name, rows) in enumerate(runs.groupby("name", sort=False)):
        dots = [_stored_run(run) for run in rows.itertuples()]
        trace = points_with_intervals(dots, [time.isoformat() for time in rows["created_at"]], across=False)
        colour, symbol = colours[at % len(colours)], symbols[at % len(symbols)]
        trace["marker"] |= {"color": colour, "symbol": [symbol + "-open" * (d.tone == "warn") for d in dots]}
        made.add_trace({**trace, "name": literal(name), "mode": "lines+markers", "line": {"color": colour}})
    return made.update_layout(showlegend=True)


def _stored_run(run: Any) -> Dot:
    """Return the dot of a row of `history`."""
    cost = "cost unknown" if run.cost_usd is None or run.cost_usd != run.cost_usd else dollars(run.cost_usd)
    said = [literal(part) for part in (run.model, cost, run.status) if isinstance(part, str)]
    rate, low, high = float(run.pass_rate), float(run.ci_low), float(run.ci_high)
    words = " · ".join([f"{percent(rate)} ({percent_range(low, high)})", *said])
    return Dot(run.name, rate, low, high, words, "plain" if run.status == "completed" else "warn")
