"""The report of a judge's choices between two runs."""

import numpy as np

from ..analysis.pairwise import Preferences, Shares, win_rate_of
from ..scorers.judges.preference import PAIRWISE
from .comparison import FLIP_STATUSES, MAX_FLIPS, both_ends, outputs_of, p_words, run_names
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
)
from .words import count, dollars, excerpt, first_of, percent, percent_range

_LEAST_CONSISTENCY = 0.6


def warnings_of(found: Preferences) -> list[str]:
    """Return what a reader should know before trusting the verdict, or why there is none."""
    said = [f"No verdict, because {obstacle}." for obstacle in found.obstacles]
    for why, number in found.unjudged.items():
        said.append(f"Neither won, tied nor lost: {count(number, 'pair')} of answers, because {why}.")
    if found.consistency is not None and found.consistency < _LEAST_CONSISTENCY:
        said.append(
            f"The two orders agree on only {percent(found.consistency)} of cases, and the others are ties, "
            "which pull the win rate toward 50%. Try a stronger judge or sharper criteria."
        )
    return [*said, *found.matchups.caveats, *found.judged.experiment.notes]


def pairwise_report(found: Preferences) -> Document:
    """Return the whole report."""
    notices = [Paragraph(excerpt(text, 400), notice=True) for text in warnings_of(found)]
    shares = found.shares
    if shares is None:
        title = Title(excerpt(found.judged.experiment.name, 140))
        return [title, Headline("Inconclusive:", "no case was judged"), *notices, _judge(found)]
    detail = f"{count(shares.change.cases, 'case')} judged in both orders"
    if shares.clusters is not None and (groups := len(np.unique(shares.clusters))) < shares.change.cases:
        detail += f", counted as {count(groups, 'group')}"
    rate, low, high = map(win_rate_of, shares.change[2:5])
    tally = ", ".join(
        f"{len(shares.flips[k]):,} {shares.flip_words[k]}" for k in ("fixed", "flaky", "broken")
    )
    return [
        Title(" against ".join(run_names(shares)), detail),
        Headline(
            f"{shares.verdict.title()}:",
            f"win rate {percent(rate)} ({percent_range(low, high)}), {tally}",
            TONES[shares.verdict],
        ),
        Paragraph(f"A tie counts as half a win. Against the 50% of equal runs, {p_words(shares.p_value)}."),
        *notices,
        _judge(found),
        *filter(None, [_groups(shares), *(_examples(shares, kind) for kind in ("broken", "fixed"))]),
    ]


def _judge(found: Preferences) -> Block:
    run = found.judged
    shares = [
        ("Both orders agree", found.consistency),
        ("First answer chosen", found.first_won),
        ("Longer answer won", found.longer_won),
    ]
    items = [(label, percent(share)) for label, share in shares if share is not None]
    if criteria := run.experiment.config.get("criteria"):
        items.insert(0, ("Criteria", excerpt(criteria, 200)))
    if settled := sum(value == value and not made for value, made in zip(found.values, found.choices)):
        items.append(("Not asked", f"{count(settled, 'pair')} with a missing answer, which loses"))
    items.append(("Judge's cost", dollars(run.usage.side.get("judge", 0.0))))
    if run.experiment.saved_to:
        items.append(("Saved", f"as {run.experiment.id} in {run.experiment.saved_to}"))
    return Facts("The judge", items)


def _groups(shares: Shares) -> Block | None:
    groups = shares.breakdown()
    if len(groups.labels) < 2:
        return None
    columns, order = groups.columns, np.argsort(groups.columns["delta"], kind="stable").tolist()
    shown = both_ends(order)
    rows: list[list[str | Range]] = []
    for at in shown:
        lead, verdict = [columns[name][at] for name in ("delta", "ci_low", "ci_high")], columns["verdict"][at]
        rate, low, high = map(win_rate_of, lead)
        rows.append(
            [
                excerpt(groups.labels[at], 60),
                f"{columns['cases'][at]:,}",
                percent(rate),
                Range(lead[0], lead[1], lead[2], 1.0, TONES[verdict]),
                percent_range(low, high),
                "unclear" if verdict == "inconclusive" else verdict,
            ]
        )
    name, footer = excerpt(groups.names[0], 40), f"Verdicts allow for looking at {len(order):,} groups."
    footer += " breakdown() has them all." * (len(shown) < len(order))
    return Table(
        f"By {name}", [name, "cases", "win rate", "", "95% interval", "verdict"], "lrrlrl", rows, footer
    )


def _examples(shares: Shares, kind: str) -> Block | None:
    every, items = shares.flips[kind], []
    for ours, theirs in zip(*shares.telling_trials(every[:MAX_FLIPS])):
        new, old = shares.new.trials[ours], shares.old.trials[theirs]
        fields = [("Input", excerpt(new.input, 240)), *zip(("Old", "New"), outputs_of(old, new))]
        reasons = [
            ("The judge's reason", excerpt(s.explanation, 800)) for s in new.scores if s.name == PAIRWISE
        ]
        items.append(Example(f"Case {excerpt(new.case_id, 60)}", fields, FLIP_STATUSES[kind], reasons))
    more = first_of(len(items), len(every), "to_pandas()")
    return Examples(shares.flip_words[kind].title(), items, more) if items else None
