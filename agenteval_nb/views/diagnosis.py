"""The reports of a judge's calibration, of people's agreement, and of two traces side by side."""

from ..analysis.alignment import Divergence, outcome_words
from ..analysis.calibration import Agreement, PeopleAgreement, errors_of, labels_in
from ..model.span import Span
from ..tables.tables import Tables
from .document import Document, Example, Examples, Facts, Headline, Paragraph, Table, Title
from .report import notices
from .words import count, excerpt, first_of, percent, percent_range

MAX_DISAGREEMENTS, MAX_PEOPLE, MAX_CALLS = 3, 20, 30
_WEIGHTED = "What the scorer gets right, with labels weighted to the whole run's verdicts"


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
    kappa = kappa_words(found.kappa) or "undefined"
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
        *(Paragraph(excerpt(text, 500), notice=True) for text in left_out(tables, scorer) + notices(tables)),
        Table("Verdicts", ["scorer", "labelled pass", "labelled fail"], "lrr", rows),
        *([] if found.interval is None else [Facts(_WEIGHTED, rates)]),
        *_disagreements(found, scorer, tables),
    ]


def kappa_words(kappa: float | None) -> str | None:
    """Return a kappa with two decimals, if it is defined."""
    return None if kappa is None else f"{kappa:.2f}"


def left_out(tables: Tables, scorer: str) -> list[str]:
    """Return what a scorer's agreement with the labels, and the rates beside it, do not count."""
    errors, ties = int(errors_of(tables, scorer).sum()), len(PeopleAgreement(labels_in(tables)).unsettled)
    said = {
        f"The scorer gave no verdict on {count(errors, 'trial')}, where it raised an error.": errors,
        f"People are evenly split on {count(ties, 'trial')}.": ties,
    }
    return [f"{text} {'It is' if n == 1 else 'They are'} left out here." for text, n in said.items() if n]


def _person(by: str) -> str:
    """Return the name of a label's author."""
    return excerpt(by, 80) if by else "(no name)"


def people_report(found: PeopleAgreement) -> Document:
    """Return how far people agree, and the first trials on which they do not."""
    headline = Headline("No agreement yet:", "no trial has labels by two people")
    if found.shared:
        kappa = kappa_words(found.kappa) or "undefined"
        rest = f"agreement on {count(found.shared, 'trial')} that several people labelled (kappa {kappa})"
        headline = Headline(percent(found.agreement), rest)
    people = [[_person(by), f"{total:,}"] for by, total in list(found.people.items())[:MAX_PEOPLE]]
    blocks: Document = [Title("Labels, person against person"), headline]
    if found.unsettled:
        ties = count(len(found.unsettled), "trial")
        blocks.append(
            Paragraph(f"People are evenly split on {ties}. A changed or a further label settles one.", True)
        )
    items = [
        Example(
            f"Trial {id}",
            [
                (_person(one.by), excerpt(f"{'pass' if one.passed else 'fail'} {one.note}".strip(), 200))
                for one in given[:MAX_PEOPLE]
            ],
        )
        for id, given in list(found.disputed.items())[:MAX_DISAGREEMENTS]
    ]
    return [*blocks, Table("", ["person", "labels"], "lr", people), *_listed(items, len(found.disputed))]


def _listed(items: list[Example], total: int) -> Document:
    return [Examples("Disagreements", items, first_of(len(items), total, ".disagreements"))] if items else []


def _disagreements(found: Agreement, scorer: str, tables: Tables) -> Document:
    items = []
    for at in found.disagreeing[:MAX_DISAGREEMENTS].tolist():
        trial, score = tables.trials[at], tables.trials[at].score(scorer)
        fields = [("Input", excerpt(trial.input, 240)), ("Output", excerpt(trial.output, 240))]
        if score is not None and score.explanation:
            fields.append(("Scorer", excerpt(score.explanation, 300)))
        said = "passed it, the label fails it" if found.verdicts[at] else "failed it, the label passes it"
        items.append(Example(f"Trial {trial.id}: the scorer {said}", fields))
    return _listed(items, len(found.disagreeing))


def divergence_report(found: Divergence, names: list[str]) -> Document:
    """Return two trials' tool calls side by side, from shortly before they part."""

    def call(span: Span | None) -> str:
        if span is None:
            return ""
        return " ".join([excerpt(f"{span.name} {span.input or ''}", 140), outcome_words(span)])

    first = max(0, (found.step or 1) - 6)
    rows = [
        [f"{'→ ' * (number == found.step)}{number}", call(a), call(b)]
        for number, (a, b) in enumerate(found.rows[first : first + MAX_CALLS], first + 1)
    ]
    more = f"{len(rows)} of {len(found.rows):,} rows." * (len(found.rows) > len(rows))
    return [Paragraph(found.description), *([Table("", ["call", *names], "rll", rows, more)] if rows else [])]
