"""A run against its baseline, and what stopping early saved."""

import math
from collections.abc import Sequence

from ..analysis.comparison import Paired
from ..analysis.measure import find_measure, passing
from ..tables.tables import Tables
from .document import TONES, Document, Headline, Paragraph
from .scales import Wording
from .words import count, dollars, excerpt, percent


def running_comparison(paired: Paired) -> str:
    """Return a comparison so far, for a line of progress."""
    change, words = paired.change, Wording(paired.measure, paired.is_rate)
    span = f" ({words.change_span(change.low, change.high)})" * bool(paired.measure.width)
    return f"{words.amount(change.delta)}{span} against the baseline on {count(change.cases, 'case')}"


def outcome_blocks(tables: Tables) -> Document:
    """Return how a run compared with its baseline, and what stopping early saved."""
    outcome, blocks = tables.experiment.outcome, savings([tables])
    if outcome is None:
        return blocks
    measured = passing(tables) if outcome.metric is None else find_measure(tables, outcome.metric)
    words, name = Wording(measured or passing(tables)), excerpt(outcome.name, 60)
    low, high = (math.nan if end is None else end for end in (outcome.low, outcome.high))
    metric = f" in {words.name}" * bool(outcome.metric)
    said = (
        f"{'against' if outcome.verdict == 'inconclusive' else 'than'} {name}: "
        f"{words.amount(outcome.after - outcome.before)} ({words.change_span(low, high)}), from "
        f"{words.value(outcome.before)} to {words.value(outcome.after)}{metric} "
        f"on {count(outcome.cases, 'case')}"
    )
    return [
        Headline(outcome.verdict.title(), said, TONES[outcome.verdict]),
        *(Paragraph(excerpt(text, 400), notice=True) for text in outcome.warnings[:5]),
        *blocks,
    ]


def savings(runs: Sequence[Tables]) -> Document:
    """Return the calls and dollars that some runs saved by stopping early, if any did."""
    saved = [run.saved for run in runs if run.saved is not None]
    if not saved:
        return []
    calls, planned = sum(each.calls for each in saved), sum(run.experiment.planned_trials for run in runs)
    known = [each.dollars for each in saved if each.dollars is not None]
    money = f", or {'about' if len(known) == len(saved) else 'over'} {dollars(sum(known))}" * bool(known)
    share = percent(calls / max(planned, 1))
    return [Paragraph(f"Stopping early saved {calls:,} of {planned:,} calls of the agent ({share}){money}.")]
