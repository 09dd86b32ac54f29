"""What a report adds where a run calls for it: repeated attempts, classes, and causes of failure."""

from ..analysis.breakdown import reliability_by_k
from ..analysis.causes import FAILURE_WORDS, causes_of
from ..analysis.classes import Confusion
from ..tables.tables import Tables
from .document import Block, Document, Paragraph, Table
from .words import count, decimal, excerpt, percent, percent_range


def reliability_lines(tables: Tables) -> Document:
    """Return pass@k and pass^k for all of a run's attempts, if it has several."""
    found = reliability_by_k(tables, only_last=True) if tables.experiment.attempts > 1 else []
    return [
        Paragraph(
            f"Of {k} attempts, at least one passes (pass@{k}) in {percent(some.mean)} of cases "
            f"({percent_range(some.low, some.high)}), and all do (pass^{k}) in {percent(every.mean)} "
            f"({percent_range(every.low, every.high)})."
        )
        for k, some, every in found
        if k > 1
    ]


def class_lines(classes: Confusion | None) -> Document:
    """Return the macro-F1, as a notice if some class is never found."""
    if classes is None:
        return []
    said = f"Macro-F1 is {decimal(classes.macro_f1)} over {len(classes.classes)} classes."
    missed = [
        excerpt(name, 40) for name, recall in zip(classes.classes, classes.figures["recall"]) if not recall
    ]
    return [Paragraph(said + f" Never answered rightly: {', '.join(missed)}." * bool(missed), bool(missed))]


def class_table(classes: Confusion | None) -> Block | None:
    """Return the confusion matrix, with each class's figures."""
    if classes is None:
        return None
    figures = [classes.figures[name] for name in ("precision", "recall", "f1")]
    rows = [
        [
            excerpt(name, 40),
            *(f"{n:,}" for n in classes.counts[at]),
            *(decimal(column[at]) for column in figures),
        ]
        for at, name in enumerate(classes.classes)
    ]
    answered = [f"→\xa0{excerpt(name, 20)}" for name in classes.columns]
    headers = ["expected", *answered, "precision", "recall", "F1"]
    footer = "Trials by the class expected (rows) and the class answered (columns)."
    return Table("Classes", headers, "l" + "r" * (len(headers) - 1), rows, footer)


def cause_lines(tables: Tables) -> Document:
    """Return the numbers of failures that need another remedy than a better answer."""
    found = causes_of(tables)
    said = [f"In {count(n, 'failed trial')}, {FAILURE_WORDS[kind]}." for kind, n in found.stopped.items()]
    if found.provider_limited:
        said.append(
            f"{count(found.provider_limited, 'failure')} followed a provider's refusal or rate limit, "
            "and may not be the agent's fault."
        )
    if found.wordy:
        said.append(
            f"In {'about ' * found.wordy_is_estimate}{count(found.wordy, 'failed trial')}, "
            "the reference is inside a longer answer. If those are right, take the answer out with extract=, "
            "or name ae.icontains, ae.choice_match or ae.math_match in scorers= and pass_on=. "
            "rescore() does so without calling the agent."
        )
    if found.passed_without_tools:
        said.append(
            f"{count(found.passed_without_tools, 'trial')} passed without calling the expected tools. "
            "To fail those, list the tools as required_tools, or name tool_selection in pass_on=."
        )
    blocks: Document = [Paragraph(text, notice=True) for text in said]
    if found.not_retrieved or found.misread:
        blocks.append(
            Paragraph(
                f"Failures: {found.not_retrieved:,} not retrieved; "
                f"{found.misread:,} retrieved, but answered wrongly."
            )
        )
    return blocks
