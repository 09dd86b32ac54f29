"""The report of a leaderboard."""

from collections.abc import Mapping

from ..analysis.effects import Effect
from ..analysis.leaderboard import NOT_COMPARABLE, Standings
from .comparison import drawn_change, reach_of
from .document import Document, Headline, Paragraph, Range, Table, Title
from .scales import Wording
from .stopping import savings
from .words import count, dollars, duration, excerpt, percent, told_apart

MAX_RUNS, MAX_EFFECTS = 40, 20
_LONGEST_LIST = 45


def leaderboard_report(standings: Standings, failed: Mapping[str, str]) -> Document:
    """Return runs best first, with the runs that each is shown to beat. `failed` could not be built."""
    names, words = list(standings.rows), Wording(standings.leader.measure)
    runs = [row.measure.tables for row in standings.rows.values()]
    in_grid = all(run.experiment.variant for run in runs)  # so their names have their settings
    short = dict(zip(names, told_apart(names, 60 if in_grid else 40)))
    keys = [key for key in standings.settings if key != "agent_source" and not in_grid][:3]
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
        marks = [
            row.problem,
            f"{'dropped' if row.dropped else 'stopped'} at {count(row.estimate.cases, 'case')}"
            * row.measure.tables.stopped,
            "subset" * bool(row.measure.tables.experiment.subset),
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
    if any(row.dropped for row in standings.rows.values()):
        footer += (
            " A dropped run is worse than the one that beat it, and has too few cases for most other pairs."
        )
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
        return [title, Headline("No ranking:", why), *_unbuilt(failed), table]
    notices = [*_unbuilt(failed), *_notices(standings)]
    return [title, _leader(standings, short), *savings(runs), *notices, table, *_effects(standings)]


def _unbuilt(failed: Mapping[str, str]) -> Document:
    said = [f"{excerpt(name, 80)} could not be built: {excerpt(why, 200)}" for name, why in failed.items()]
    more = [f"Nor could {len(said) - 5:,} more: see .failed."] * (len(said) > 5)
    return [Paragraph(text, notice=True) for text in said[:5] + more]


def effect_name(effect: Effect) -> str:
    """Return such words as `model: small → large`."""
    return f"{excerpt(effect.setting, 30)}: {' → '.join(told_apart([effect.against, effect.value], 30))}"


def _effects(standings: Standings) -> Document:
    shown, measured = standings.effects[:MAX_EFFECTS], standings.leader.measure
    words = Wording(measured, standings.is_rate)
    reach = reach_of([value for effect in shown for value in effect.change[:3]])
    rows: list[list[str | Range]] = [
        [
            effect_name(effect),
            words.change(effect.change.mean),
            drawn_change(*effect.change[:3], measured.sign, reach),
            words.change_span(effect.change.low, effect.change.high),
            f"{effect.change.cases:,}",
            ("-" if effect.cost_change < 0 else "+" * (effect.cost_change > 0))
            + dollars(abs(effect.cost_change)),
        ]
        for effect in shown
    ]
    unit = "points" if words.is_rate else "change"
    headers = ["setting", unit, "", "95% interval", "cases", "cost a trial"]
    footer = "The mean change between runs that differ in that setting alone, on the cases that all have."
    footer += " effects() has them all." * (len(standings.effects) > len(shown))
    return [Table("What each setting is worth", headers, "lrlrrr", rows, footer)] * bool(rows)


def _leader(standings: Standings, short: dict[str, str]) -> Headline:
    best, *others = standings.rows
    verdicts = {
        other: standings.verdicts[best, other] for other in others if not standings.rows[other].dropped
    }

    def those(verdict: str) -> str:
        places = {other: at for at, other in enumerate(others, 2) if verdicts.get(other) == verdict}
        names = [short[other] for other in places]
        if sum(map(len, names[:3])) > _LONGEST_LIST:
            names = [f"#{at}" for at in places.values()]
        return ", ".join(names[:3]) + " and others" * (len(names) > 3)

    said = "is better than every other run" if set(verdicts.values()) == {"better"} else "is first"
    if len(verdicts) < len(others) and set(verdicts.values()) <= {"better"}:
        said = "is the only contender left"
    if beaten_by := those("worse"):
        said += f", but is worse than {beaten_by} on the cases that they share"
    elif close := those("inconclusive"):
        said += f", but cannot be told apart from {close}"
    elif apart := those(NOT_COMPARABLE):
        said += f", but cannot be compared with {apart}"
    cheapest, cost = standings.cheapest, standings.leader.cost_per_trial
    if cheapest is not None and (least := standings.rows[cheapest].cost_per_trial) < cost:
        said += (
            f". The cheapest contender is {short[cheapest]}, at {dollars(least)} a trial against "
            f"{dollars(cost)}: {percent(1 - least / cost)} less"
        )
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
        said.append(
            "This scale has no worst value, so means leave out crashes. Runs with any are ranked last."
        )
    return [Paragraph(text, notice=True) for text in said]
