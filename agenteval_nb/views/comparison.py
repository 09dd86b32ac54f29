"""The report of a comparison, and of a leaderboard."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..analysis.comparison import Change, Paired
from ..analysis.leaderboard import NOT_COMPARABLE, Standings
from ..model.trial import Trial
from .document import (
    Block,
    Document,
    Example,
    Examples,
    Facts,
    Headline,
    Paragraph,
    Range,
    Table,
    Title,
    Tone,
)
from .report import why_failed
from .words import count, decimal, dollars, duration, excerpt, percent, percent_range, points

MAX_GROUPS, MAX_METRICS, MAX_FLIPS, MAX_RUNS = 12, 12, 3, 40
TONES: dict[str, Tone] = {"better": "good", "worse": "bad", "inconclusive": "plain"}


def p_words(p_value: float) -> str:
    """Return `p = 0.021`, or `p < 0.001`."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}" if p_value < 0.1 else f"p = {p_value:.2f}"


def run_names(paired: Paired) -> tuple[str, str]:
    """Return names that tell this run from its baseline."""
    ours, theirs = paired.new.experiment, paired.old.experiment
    for field in ("name", "model", "agent"):
        if getattr(ours, field) and getattr(theirs, field) and getattr(ours, field) != getattr(theirs, field):
            return excerpt(getattr(ours, field), 60), excerpt(getattr(theirs, field), 60)
    return excerpt(ours.name, 60), "its baseline"


def verdict_blocks(paired: Paired) -> Document:
    """Return the top of the report: the verdict, its evidence, and the warnings."""
    change, flips = paired.change, paired.flips
    moved = ", ".join(
        f"{len(places):,} {kind}" for kind, places in flips.items() if len(places) or kind != "flaky"
    )
    shown = percent if paired.metric is None else decimal
    what = "The pass rate" if paired.metric is None else f"The mean of {excerpt(paired.metric, 60)}"
    evidence = (
        f"{what} went from {shown(change.baseline)} to {shown(change.new)} ({p_words(paired.p_value)})."
    )
    if paired.verdict == "inconclusive" and not paired.obstacles:
        size = max(abs(change.delta), 0.05)
        evidence += (
            f" These cases cannot tell the runs apart: seeing a change of {size * 100:.0f} points"
            f" would take about {paired.cases_needed(size):,}."
        )
    return [
        Title(" against ".join(run_names(paired)), f"{count(change.cases, 'case')} in both"),
        Headline(
            f"{paired.verdict.title()}:",
            f"{points(change.delta)} points ({_span(change.low, change.high)}), {moved}",
            TONES[paired.verdict],
        ),
        Paragraph(evidence),
        *(Paragraph(excerpt(text, 400), notice=True) for text in paired.warnings),
    ]


def comparison_report(paired: Paired) -> Document:
    """Return a comparison's whole report."""
    examples = [_flips(paired, kind) for kind in ("broken", "fixed", "flaky")]
    return [
        *verdict_blocks(paired),
        *_groups(paired),
        *filter(None, [_metrics(paired), _changes(paired), *examples]),
    ]


def _span(low: float, high: float) -> str:
    return f"{points(low)} to {points(high)}"


def _drawn(delta: float, low: float, high: float, reach: float) -> Range:
    return Range(delta, low, high, reach, "good" if low > 0 else "bad" if high < 0 else "plain")


def _groups(paired: Paired) -> Document:
    groups = paired.breakdown()
    if len(groups.labels) < 2:
        return []
    cases, before, after, delta, low, high, _, verdict = groups.columns.values()
    order = np.lexsort((delta, high >= 0)).tolist()
    shown = order if len(order) <= MAX_GROUPS else order[: MAX_GROUPS - 4] + order[-4:]
    reach, value = (
        max(np.abs(low[shown]).max(), np.abs(high[shown]).max()),
        decimal if paired.metric else percent,
    )
    rows: list[list[str | Range]] = [
        [
            excerpt(groups.labels[at], 60),
            f"{cases[at]:,}",
            value(before[at]),
            value(after[at]),
            points(delta[at]),
            _drawn(delta[at], low[at], high[at], reach),
            _span(low[at], high[at]),
            "unclear" if verdict[at] == "inconclusive" else verdict[at],
        ]
        for at in shown
    ]
    name = excerpt(groups.names[0], 40)
    footer = f"Verdicts allow for looking at {len(order):,} groups." + " breakdown() has them all." * (
        len(shown) < len(order)
    )
    headers = [name, "cases", "before", "after", "points", "", "95% interval", "verdict"]
    doubt = {"worse": "", "inconclusive": ", which may be chance"}
    fell = [
        f"{excerpt(groups.labels[at], 60)} ({points(delta[at])} points{doubt[verdict[at]]})"
        for at in order[:5]
        if high[at] < 0 and paired.verdict != "worse"
    ]
    notice = [Paragraph(f"It fell in {', '.join(fell)}.", notice=True)] * bool(fell)
    return [*notice, Table(f"By {name}", headers, "lrrrrlrl", rows, footer)]


def _metrics(paired: Paired) -> Block | None:
    changes = sorted(paired.metrics.items(), key=lambda pair: -abs(pair[1].delta))[:MAX_METRICS]
    if len(changes) < 2 and all(change == paired.change for _, change in changes):
        return None
    reach = max(max(abs(change.low), abs(change.high)) for _, change in changes)
    rows: list[list[str | Range]] = [
        [
            excerpt(name, 60),
            f"{c.cases:,}",
            decimal(c.baseline),
            decimal(c.new),
            points(c.delta),
            _drawn(c.delta, c.low, c.high, reach),
            _span(c.low, c.high),
        ]
        for name, c in changes
    ]
    more = "metrics() has them all." * (len(paired.metrics) > len(rows))
    return Table(
        "Scorers", ["scorer", "cases", "before", "after", "points", "", "95% interval"], "lrrrrlr", rows, more
    )


def _changes(paired: Paired) -> Block:
    def moved(change: Change | None, shown: Callable[[float], str]) -> str:
        if change is None:
            return "unknown"
        before, after = shown(change.baseline), shown(change.new)
        ratio = (
            f" ({change.delta / change.baseline:+.0%})"
            if change.baseline and "<" not in before + after
            else ""
        )
        return f"{before} → {after} a trial{ratio}"

    items = [("Cost", moved(paired.cost, dollars)), ("Latency", moved(paired.latency, duration))]
    for key, (before, after) in list(paired.config_changes.items())[:12]:
        changed = "changed" if key == "agent_source" else f"{excerpt(before, 120)} → {excerpt(after, 120)}"
        items.append(("agent's code" if key == "agent_source" else excerpt(key, 40), changed))
    return Facts(
        "What changed", items if paired.config_changes else [*items, ("Settings", "no recorded change")]
    )


def _said(trial: Trial) -> str:
    return excerpt(why_failed(trial) if trial.output is None and trial.failure_type else trial.output, 240)


def _flips(paired: Paired, kind: str) -> Block | None:
    every = paired.flips[kind]
    places, items = every[:MAX_FLIPS], []
    for place, ours, theirs in zip(places, *paired.telling_trials(places)):
        after, before = paired.new.trials[ours], paired.old.trials[theirs]
        fields = [("Input", excerpt(after.input, 240))]
        fields += [("Expected", excerpt(after.expected, 160))] * (after.expected is not None)
        fields += [("Before", _said(before)), ("After", _said(after))]
        value = decimal if paired.metric else percent
        means = f": {value(paired.old_means[place])} → {value(paired.new_means[place])}"
        heading = f"Case {excerpt(after.case_id, 60)}" + means * (
            kind == "flaky" or paired.metric is not None
        )
        items.append(
            Example(heading, fields, {"fixed": "passed", "broken": "failed", "flaky": "score_error"}[kind])
        )
    more = f"The first {len(items)} of {len(every):,}; .{kind} has them all." * (len(every) > len(items))
    return Examples(kind.title(), items, more) if items else None


def leaderboard_report(standings: Standings) -> Document:
    """Return runs ranked by pass rate, with the runs that each is shown to beat."""
    names = list(standings.rows)
    keys = [key for key in standings.settings if key != "agent_source"][:3]
    rows: list[list[str | Range]] = []
    for at, (name, run) in enumerate(list(standings.rows.items())[:MAX_RUNS]):
        beaten = [
            f"#{place}"
            for place, other in enumerate(names, 1)
            if standings.verdicts.get((name, other)) == "better"
        ]
        rate = np.nan_to_num([run["pass_rate"], run["ci_low"], run["ci_high"]]).tolist()
        rows.append(
            [
                f"#{at + 1}",
                excerpt(name, 40) + ("" if run["status"] == "completed" else f" ({run['status']})"),
                percent(run["pass_rate"]),
                Range(rate[0], rate[1], rate[2]),
                percent_range(run["ci_low"], run["ci_high"]),
                " ".join(beaten) if len(beaten) <= 6 else count(len(beaten), "run"),
                dollars(run["cost_usd"]),
                duration(run["latency_ms"]),
                *(excerpt(standings.settings[key][at], 30) for key in keys),
            ]
        )
    headers = [
        "",
        "run",
        "passed",
        "",
        "95% interval",
        "better than",
        "cost",
        "latency",
        *(excerpt(k, 20) for k in keys),
    ]
    footer = "“Better than” is a paired test on shared cases, corrected for the number of pairs."
    footer += f" The first {len(rows)} of {len(names):,} runs." * (len(names) > len(rows))
    table = Table("", headers, "llrlrlrr" + "l" * len(keys), rows, footer)
    return [Title("Leaderboard", count(len(names), "run")), *_leader(standings), table]


def _leader(standings: Standings) -> Document:
    best, *others = standings.rows
    verdicts = {other: standings.verdicts[best, other] for other in others}
    close = [
        excerpt(other, 40) for other, verdict in verdicts.items() if verdict in ("inconclusive", "worse")
    ]
    said = f"is first, but cannot be told apart from {', '.join(close[:3])}{' and others' * (len(close) > 3)}"
    if not close:
        said = "is better than every other run" if set(verdicts.values()) == {"better"} else "is first"
    blocks: Document = [Headline(excerpt(best, 60), said)]
    if NOT_COMPARABLE in standings.verdicts.values():
        blocks.append(
            Paragraph(
                "Some runs cannot be compared: they are partial, or their cases or scorers differ.", True
            )
        )
    if len({run["cases"] for run in standings.rows.values()}) > 1:
        blocks.append(Paragraph("The pass rates are over different numbers of cases.", True))
    return blocks
