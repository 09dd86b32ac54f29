"""The report of a comparison, and the message of its failed check."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from .._util.errors import InputError
from .._util.fingerprint import changed_parts, is_code, public_names
from ..analysis.comparison import Change, Paired
from ..analysis.measure import measure
from ..model.configs import ComparisonLimits
from ..model.experiment import AGENT
from ..model.trial import Trial
from .document import (
    TONES,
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
from .report import run_title, why_failed
from .scales import Wording
from .text import printable
from .words import count, dollars, duration, excerpt, excerpts, first_of, told_apart

MAX_GROUPS, MAX_METRICS, MAX_FLIPS, MAX_NAMED = 12, 12, 3, 20
FLIP_STATUSES = {"broken": "failed", "fixed": "passed", "flaky": "score_error"}  # whose mark each kind takes


def p_words(p_value: float) -> str:
    """Return `p = 0.021`, or `p < 0.001`."""
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}" if p_value < 0.1 else f"p = {p_value:.2f}"


def run_names(paired: Paired) -> tuple[str, str]:
    """Return names that tell this run from its baseline."""
    ours, theirs = paired.new.experiment, paired.old.experiment
    for field in ("name", "model", "agent"):
        if getattr(ours, field) and getattr(theirs, field) and getattr(ours, field) != getattr(theirs, field):
            new, old = told_apart([getattr(ours, field), getattr(theirs, field)], 60)
            return new, old
    return excerpt(run_title(ours), 60), "its baseline"


def wording_of(paired: Paired) -> Wording:
    """Return how to write what a comparison compares."""
    return Wording(paired.measure, paired.is_rate)


def _verdict(paired: Paired) -> Document:
    """Return the top of the report: the verdict, its evidence, and the warnings."""
    change, words = paired.change, wording_of(paired)
    moved = ", ".join(
        f"{len(places):,} {paired.flip_words[kind]}"
        for kind, places in paired.flips.items()
        if len(places) or kind != "flaky"
    )
    what = "The pass rate" if paired.metric is None else f"The mean of {words.name}"
    evidence = (
        f"{what}{f' ({words.about})' * bool(words.about)} went from {words.value(change.baseline)} "
        f"to {words.value(change.new)} ({p_words(paired.p_value)})."
    )
    size = max(abs(change.delta), 0.05) if paired.is_rate else abs(change.delta)
    if paired.verdict == "inconclusive" and size and not (paired.obstacles or paired.rests_on_unscored):
        evidence += (
            f" These cases cannot tell the runs apart: seeing a change of {words.amount(size).lstrip('+')}"
            f" would take about {paired.cases_needed(size):,}."
        )
    shared = f"{count(change.cases, 'case')} in both"
    if paired.clusters is not None and (clusters := len(np.unique(paired.clusters))) < change.cases:
        by = paired.new.experiment.clustered_by or paired.old.experiment.clustered_by
        shared += f", counted as {count(clusters, 'group')} " + (
            f"by {excerpt(by, 40)}" if by else "of repeats"
        )
    return [
        Title(" against ".join(run_names(paired)), shared),
        Headline(
            f"{paired.verdict.title()}:",
            f"{words.amount(change.delta)} ({words.change_span(change.low, change.high)}), {moved}",
            TONES[paired.verdict],
        ),
        Paragraph(evidence),
        *(Paragraph(excerpt(text, 400), notice=True) for text in paired.warnings),
    ]


def comparison_report(paired: Paired) -> Document:
    """Return a comparison's whole report."""
    examples = [_flips(paired, kind) for kind in FLIP_STATUSES]
    return [
        *_verdict(paired),
        *_groups(paired),
        *filter(None, [_metrics(paired), _changes(paired), *examples]),
    ]


def drawn_change(delta: float, low: float, high: float, sign: int, reach: float = 0) -> Range:
    """Return a table's cell that draws a change around zero, coloured if its interval leaves zero out."""
    tone: Tone = "plain" if not (low > 0 or high < 0) else "good" if delta * sign > 0 else "bad"
    reach = reach or reach_of([delta, low, high])
    return Range(delta, -reach if low != low else low, reach if high != high else high, reach, tone)


def reach_of(values: Iterable[float]) -> float:
    """Return how far from zero such cells must reach to fit some values."""
    return max((abs(value) for value in values if value == value), default=0) or 1.0


def both_ends(order: list[int]) -> list[int]:
    """Return the groups that a table has room for: mostly the first, and the last few."""
    return order if len(order) <= MAX_GROUPS else order[: MAX_GROUPS - 4] + order[-4:]


def _groups(paired: Paired) -> Document:
    groups, words, sign = paired.breakdown(), wording_of(paired), paired.measure.sign
    if len(groups.labels) < 2:
        return []
    cases, before, after, delta, low, high, _, verdict = groups.columns.values()
    worse = high < 0 if sign > 0 else low > 0
    order = np.lexsort((delta * sign, ~worse)).tolist()
    shown = both_ends(order)
    reach = reach_of([*delta[shown], *low[shown], *high[shown]])
    rows: list[list[str | Range]] = [
        [
            excerpt(groups.labels[at], 60),
            f"{cases[at]:,}",
            words.value(before[at]),
            words.value(after[at]),
            words.change(delta[at]),
            drawn_change(delta[at], low[at], high[at], sign, reach),
            words.change_span(low[at], high[at]),
            "unclear" if verdict[at] == "inconclusive" else verdict[at],
        ]
        for at in shown
    ]
    name = excerpt(groups.names[0], 40)
    footer = f"Verdicts allow for looking at {len(order):,} groups."
    footer += f" breakdown({name!r}) has them all." * (len(shown) < len(order))
    unit = "points" if paired.is_rate else "change"
    headers = [name, "cases", "before", "after", unit, "", "95% interval", "verdict"]
    doubt = {"worse": "", "inconclusive": ", which may be chance"}
    fell = [
        f"{excerpt(groups.labels[at], 60)} ({words.amount(delta[at])}{doubt[verdict[at]]})"
        for at in order[:5]
        if worse[at] and paired.verdict != "worse"
    ]
    notice = Paragraph(f"It {'fell' if sign > 0 else 'rose'} in {', '.join(fell)}.", notice=True)
    table = Table(f"By {name}", headers, "lrrrrlrl", rows, footer)
    return [notice, table] if fell else [table]


def metric_wording(paired: Paired, name: str) -> Wording:
    """Return how to write one of `paired.metrics`."""
    ours, theirs = measure(paired.new, name), measure(paired.old, name)
    return Wording(ours, ours.is_rate and theirs.is_rate)


def _metrics(paired: Paired) -> Block | None:
    def clearest(pair: tuple[str, Change]) -> float:
        return -float(np.nan_to_num(abs(pair[1].delta) / (pair[1].high - pair[1].low or 1)))

    changes = sorted(paired.metrics.items(), key=clearest)[:MAX_METRICS]
    if len(changes) < 2 and all(change == paired.change for _, change in changes):
        return None
    wordings = {name: metric_wording(paired, name) for name, _ in changes}
    usual = {name for name, words in wordings.items() if words.scale.range == (0, 1)}
    reach = reach_of([value for name, change in changes if name in usual for value in change[2:5]])
    rows: list[list[str | Range]] = []
    for name, (before, after, delta, low, high, cases) in changes:
        words = wordings[name]
        rows.append(
            [
                words.name + f" ({words.about})" * bool(words.about),
                f"{cases:,}",
                words.value(before),
                words.value(after),
                words.amount(delta),
                drawn_change(delta, low, high, words.sign, reach * (name in usual)),
                words.change_span(low, high),
            ]
        )
    more = "metrics() has them all." * (len(paired.metrics) > len(rows))
    return Table(
        "Scorers", ["scorer", "cases", "before", "after", "change", "", "95% interval"], "lrrrrlr", rows, more
    )


def _changes(paired: Paired) -> Block:
    def moved(change: Change | None, shown: Callable[[float], str]) -> str:
        if change is None:
            return "unknown"
        before, after = shown(change.baseline), shown(change.new)
        if not change.baseline or "<" in before + after:
            return f"{before} → {after} a trial"
        return f"{before} → {after} a trial ({change.delta / change.baseline:+.0%})"

    items = [("Cost", moved(paired.cost, dollars)), ("Mean latency", moved(paired.latency, duration))]
    new, old = paired.new.experiment, paired.old.experiment
    changes = new.changes_since(old)
    if "agent" in paired.config_changes and AGENT in changes.agent:
        del changes.agent[AGENT]
        # Between two agents, only the settings that both have are worth listing.
        before, after = old.fingerprints.get(AGENT, {}), new.fingerprints.get(AGENT, {})
        shared = [name for name in changed_parts(before, after) if name in before and name in after]
        if parts := public_names([name for name in shared if not is_code(name)]):
            changes.agent[f"{AGENT}'s settings"] = parts
    owners = [*changes.agent.items(), *changes.graders.items()][:12]
    found = [
        (
            excerpt(owner.removeprefix("the ").capitalize() if owner in changes.agent else owner, 40),
            excerpt(f"changed: {', '.join(parts)}", 300),
        )
        for owner, parts in owners
    ]
    settings = [(key, values) for key, values in paired.config_changes.items() if key != "agent_source"]
    found += [(excerpt(key, 40), " → ".join(excerpts(*values, 120))) for key, values in settings[:12]]
    was, now = (run.environment.get("concurrency") for run in (old, new))
    if was and now and was != now:
        found.append(("Concurrency", f"{' → '.join(excerpts(was, now, 20))}, which can affect latency"))
    return Facts("What changed", items + (found or [("Settings", "no recorded change")]))


def outputs_of(before: Trial, after: Trial) -> list[str]:
    """Return two trials' outputs, or for one without any, why."""
    return [
        excerpt(why_failed(trial), 240) if trial.output is None and trial.failure_type else text
        for trial, text in zip((before, after), excerpts(before.output, after.output, 240))
    ]


def _flips(paired: Paired, kind: str) -> Block | None:
    every, words, called = paired.flips[kind], wording_of(paired), paired.flip_words[kind]
    largest = (
        every if paired.is_rate else every[np.argsort(-np.abs(paired.differences[every]), kind="stable")]
    )
    places, items = largest[:MAX_FLIPS], []
    for place, ours, theirs in zip(places, *paired.telling_trials(places)):
        after, before = paired.new.trials[ours], paired.old.trials[theirs]
        fields = [("Input", excerpt(after.input, 240))]
        fields += [("Expected", excerpt(after.expected, 160))] * (after.expected is not None)
        if before.output is not None or after.output is not None or after.failure_type or before.failure_type:
            fields += zip(("Before", "After"), outputs_of(before, after))
        heading = f"Case {excerpt(after.case_id, 60)}"
        if kind == "flaky" or paired.metric is not None:
            heading += f": {words.value(paired.old_means[place])} → {words.value(paired.new_means[place])}"
        items.append(Example(heading, fields, FLIP_STATUSES[kind]))
    member = ".flaky" if kind == "flaky" else f".{called}"
    more = first_of(len(items), len(every), member, "first" if paired.is_rate else "largest")
    return Examples(called.title(), items, more) if items else None


def shortfall(paired: Paired, limits: ComparisonLimits, by: str | Sequence[str] | None) -> str | None:
    """Return the message of a failed check, which names the broken cases, or None if the check passes."""
    if limits.max_drop is not None and limits.max_drop > (paired.measure.width or np.inf):
        example = (
            "the rate, such as 0.02 for two points" if paired.is_rate else f"the mean of {paired.metric}"
        )
        raise InputError(f"max_drop is a fall in {example}, but is {limits.max_drop!r}.")
    reasons = [f"the runs cannot be compared: {obstacle}" for obstacle in paired.obstacles]
    reasons += _falls(paired, limits.max_drop, by)
    if paired.stopped and (by is not None or limits.max_broken is not None):
        reasons.append(
            f"{'by' if by is not None else 'max_broken'} needs every case, but a run stopped early: "
            "finish it with resume="
        )
    left_out = paired.unscored + paired.newly_crashed
    if limits.max_unscored is not None and left_out > limits.max_unscored:
        how = "with unscored trials" if paired.unscored else "that newly crashed"
        reasons.append(
            f"it leaves out {count(left_out, 'case')} {how}, but max_unscored is {limits.max_unscored}"
        )
    broken, called = paired.flips["broken"], paired.flip_words["broken"]
    if limits.max_broken is not None and len(broken) > limits.max_broken:
        reasons.append(f"{count(len(broken), 'case')} {called}, but max_broken is {limits.max_broken}")
    if not reasons:
        return None
    lines = ["\n- ".join(["The comparison fell short:", *reasons])]
    if len(broken):
        lines.append(f"\n{called.title()} cases:")
        for at in paired.telling_trials(broken[:MAX_NAMED])[0].tolist():
            trial = paired.new.trials[at]
            said = f"{excerpt(trial.case_id, 60)}: {excerpt(trial.input, 80)}"
            why = f" ({excerpt(why, 120)})" if (why := why_failed(trial)) else ""
            lines.append("  " + " ".join((said + why).split()))
        lines += [f"  and {len(broken) - MAX_NAMED:,} more in .{called}"] * (len(broken) > MAX_NAMED)
    return printable("\n".join(lines))


def _falls(paired: Paired, max_drop: float | None, by: str | Sequence[str] | None) -> Iterator[str]:
    """Say where the run is worse, or may be worse by more than `max_drop`."""
    _, _, delta, low, high, _ = paired.change
    rows = [("the run", delta, low, high, paired.p_value, paired.verdict_at(paired.p_value, low, high))]
    if by is not None:
        groups = paired.breakdown(by)
        if not groups.labels:
            raise InputError(f"check(by={by!r}) has no groups to check: no case has a tag.")
        wanted = ("delta", "ci_low", "ci_high", "p_value", "verdict")
        rows += zip(map(str, groups.labels), *(groups.columns[name] for name in wanted))
    words, rises = wording_of(paired), paired.measure.sign < 0
    for name, delta, low, high, p_value, verdict in rows:
        change = f"{words.amount(delta)} ({words.change_span(low, high)})"
        if verdict == "worse":
            yield f"{name} is worse: {change}, {p_words(p_value)}"
        elif max_drop is not None and not (high if rises else -low) <= max_drop:
            bound = f"{max_drop * 100:g} points" if paired.is_rate else f"{max_drop:g}"
            yield f"{name} may have {'risen' if rises else 'fallen'} by more than {bound}: {change}"
