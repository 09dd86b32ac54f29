"""The report of a leaderboard."""

from __future__ import annotations

from ..analysis.leaderboard import NOT_COMPARABLE, Standings
from .document import Document, Headline, Paragraph, Range, Table, Title
from .scales import Wording
from .words import count, dollars, duration, excerpt, told_apart

MAX_RUNS = 40


def leaderboard_report(standings: Standings) -> Document:
    """Return runs best first, with the runs that each is shown to beat."""
    names, words = list(standings.rows), Wording(standings.leader.measure)
    short = dict(zip(names, told_apart(names, 40)))
    keys = [key for key in standings.settings if key != "agent_source"][:3]
    settings = [
        told_apart([excerpt(value, 2000) for value in standings.settings[key][:MAX_RUNS]], 30) for key in keys
    ]
    estimates = [row.estimate for row in standings.rows.values()]
    rows: list[list[str | Range]] = []
    for at, (name, row) in enumerate(list(standings.rows.items())[:MAX_RUNS]):
        beaten = [
            f"#{place}"
            for place, other in enumerate(names, 1)
            if standings.verdicts.get((name, other)) == "better"
        ]
        crashed = len(row.measure.crashed)
        marks = [
            row.problem,
            "subset" * bool(row.measure.tables.experiment.subset),
            crashed and f"{crashed:,} crashed",
        ]
        rows.append(
            [
                f"#{at + 1}" if row.estimate.cases else "",
                short[name] + "".join(f" ({mark})" for mark in marks if mark),
                words.value(row.estimate.mean),
                words.bar(row.estimate, estimates),
                words.span(row.estimate.low, row.estimate.high),
                " ".join(beaten) if len(beaten) <= 6 else count(len(beaten), "run"),
                dollars(row.cost_per_trial),
                duration(row.latency_ms),
                *(values[at] for values in settings),
            ]
        )
    figure = "passed" if words.is_passing else words.name
    headers = ["", "run", figure, "", "95% interval", "better than", "cost a trial", "median latency"]
    footer = "“Better than” is a paired test on shared cases, corrected for the number of pairs."
    footer += f" The first {len(rows)} of {len(names):,} runs." * (len(names) > len(rows))
    table = Table(
        "", headers + [excerpt(key, 20) for key in keys], "llrlrlrr" + "l" * len(keys), rows, footer
    )
    about = [count(len(names), "run"), standings.metric and f"by mean {words.name}", words.about]
    title = Title("Leaderboard", " · ".join(filter(None, about)))
    if not standings.leader.estimate.cases:
        why = (
            f"no run has a known {words.name}"
            if standings.metric
            else "no run has a pass rate; name a metric with metric="
        )
        return [title, Headline("No ranking:", why), table]
    return [title, _leader(standings, short), *_notices(standings), table]


def _leader(standings: Standings, short: dict[str, str]) -> Headline:
    best, *others = standings.rows
    verdicts = {other: standings.verdicts[best, other] for other in others}

    def those(verdict: str) -> str:
        names = [short[other] for other in others if verdicts[other] == verdict]
        return ", ".join(names[:3]) + " and others" * (len(names) > 3)

    said = "is better than every other run" if set(verdicts.values()) == {"better"} else "is first"
    if beaten_by := those("worse"):
        said += f", but is worse than {beaten_by} on the cases that they share"
    elif close := those("inconclusive"):
        said += f", but cannot be told apart from {close}"
    elif apart := those(NOT_COMPARABLE):
        said += f", but cannot be compared with {apart}"
    return Headline(short[best], said)


def _notices(standings: Standings) -> Document:
    said = []
    if NOT_COMPARABLE in standings.verdicts.values():
        said.append("Some runs cannot be compared. compare() says why for any two.")
    if not standings.same_cases:
        said.append(
            "The runs have different cases. Each figure is over the run's own, and a run that is better than "
            "another on those that they share is ranked above it."
        )
    if any(len(row.measure.crashed) for row in standings.rows.values()):
        said.append("The means leave out the trials that crashed, since this scale has no worst value.")
    return [Paragraph(text, notice=True) for text in said]
