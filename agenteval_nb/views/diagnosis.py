"""The reports of a judge's calibration, and of two traces side by side."""

from __future__ import annotations

from ..analysis.alignment import Divergence
from ..analysis.calibration import Agreement
from ..model.span import Span
from ..tables.tables import Tables
from .document import Document, Example, Examples, Facts, Headline, Paragraph, Table, Title
from .report import notices
from .words import count, excerpt, percent, percent_range

MAX_DISAGREEMENTS, MAX_CALLS = 3, 30


def calibration_report(found: Agreement, scorer: str, tables: Tables) -> Document:
    """Return how far a scorer can be trusted, and the pass rate that the labels imply."""
    (true_fails, missed_passes), (false_passes, true_passes) = found.matrix
    if found.interval is None:
        lacking = "passed" if not false_passes + true_passes else "failed"
        corrected = f"No corrected pass rate: none of the trials that the scorer {lacking} has a label."
    else:
        corrected = (
            f"The scorer passes {percent(found.judged_rate)}. Corrected by the labels, the pass rate is "
            f"{percent(found.corrected_rate)} (95% interval {percent_range(*found.interval)})."
        )
    kappa = "undefined" if found.kappa is None else f"{found.kappa:.2f}"
    rows = [
        ["passed", f"{true_passes:,}", f"{false_passes:,}"],
        ["failed", f"{missed_passes:,}", f"{true_fails:,}"],
    ]
    rates = [
        ("Real passes", percent(found.true_positive_rate)),
        ("Real failures", percent(found.true_negative_rate)),
    ]
    return [
        Title(f"{excerpt(scorer, 60)} against labels", count(found.labelled, "labelled trial")),
        Headline(percent(found.agreement), f"agreement (kappa {kappa}, where 0 is chance and 1 is perfect)"),
        Paragraph(corrected, notice=found.interval is None),
        *(Paragraph(excerpt(text, 500), notice=True) for text in notices(tables)),
        Table("Verdicts", ["scorer", "labelled pass", "labelled fail"], "lrr", rows),
        *(
            [
                Facts(
                    "What the scorer gets right, with labels weighted to the whole run's verdicts",
                    rates,
                )
            ]
            * (found.interval is not None)
        ),
        *_disagreements(found, scorer, tables),
    ]


def _disagreements(found: Agreement, scorer: str, tables: Tables) -> Document:
    items = []
    for at in found.disagreeing[:MAX_DISAGREEMENTS].tolist():
        trial, score = tables.trials[at], tables.trials[at].score(scorer)
        fields = [("Input", excerpt(trial.input, 240)), ("Output", excerpt(trial.output, 240))]
        if score is not None and score.explanation:
            fields.append(("Scorer", excerpt(score.explanation, 300)))
        said = (
            "the scorer passed it, the label fails it"
            if found.verdicts[at]
            else "the scorer failed it, the label passes it"
        )
        items.append(Example(f"Trial {trial.id}: {said}", fields))
    more = f"The first {len(items)} of {len(found.disagreeing):,}; .disagreements has them all."
    return [Examples("Disagreements", items, more * (len(found.disagreeing) > len(items)))] if items else []


def divergence_report(found: Divergence, names: tuple[str, str]) -> Document:
    """Return two trials' tool calls side by side, from shortly before they part."""

    def call(span: Span | None) -> str:
        return "" if span is None else excerpt(f"{span.name} {span.input or ''}", 140)

    first = max(0, (found.step or 1) - 6)
    rows = [
        [f"{'→ ' * (number == found.step)}{number}", call(a), call(b)]
        for number, (a, b) in enumerate(found.rows[first : first + MAX_CALLS], first + 1)
    ]
    more = f"{len(rows)} of {len(found.rows):,} rows." * (len(found.rows) > len(rows))
    return [Paragraph(found.description), *([Table("", ["call", *names], "rll", rows, more)] if rows else [])]
