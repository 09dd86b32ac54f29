"""The report of one run, and of some of its trials. Its size does not depend on the run's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._util.errors import headline
from ..analysis.breakdown import breakdown, latency_percentiles, metrics
from ..analysis.gates import Finding
from ..analysis.intervals import estimate
from ..model.experiment import Experiment
from ..model.score import BUILTIN_EVALUATOR
from ..model.trial import Trial
from ..tables.tables import Tables
from .document import (
    MARKS,
    Block,
    Counts,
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
from .words import (
    STATUS_WORDS,
    count,
    decimal,
    dollars,
    duration,
    excerpt,
    percent,
    percent_range,
    sentence,
    tally,
)

MAX_SCORERS, MAX_TAGS, MAX_FAILURES, MAX_TRIAL_ROWS = 16, 8, 5, 12


def run_report(tables: Tables) -> Document:
    """Return a run's whole report."""
    sections = [_scorers(tables), _weakest_tags(tables), _cost_and_latency(tables), first_failures(tables)]
    return [*overview(tables), *filter(None, sections)]


def overview(tables: Tables) -> Document:
    """Return the top of the report: the pass rate, what decided it, and every trial accounted for."""
    run, rate = tables.experiment, estimate(tables.case_passed)
    size = count(len(tables.case_rows), "case") + (f" × {run.attempts} attempts" if run.attempts > 1 else "")
    detail = [run.model, None if run.dataset_name in ("inline", run.name) else run.dataset_name, size]
    blocks: Document = [
        Title(excerpt(run.name, 100), " · ".join(excerpt(part, 100) for part in detail if part))
    ]
    if rate is None:
        why = "nothing decides these cases" if tables.case_trials.any() else "no trial has finished"
        blocks.append(Headline("No pass rate:", why))
    else:
        so_far = "" if tables.complete else " so far"
        blocks.append(
            Headline(
                percent(rate.mean), f"passed{so_far} (95% interval {percent_range(rate.low, rate.high)})"
            )
        )
        left_out = int((tables.case_trials > 0).sum()) - rate.cases
        outside = f" {count(left_out, 'case')} that nothing decides left out." if left_out else ""
        blocks.append(Paragraph(f"Decided by {excerpt(', '.join(run.deciders), 300)}.{outside}"))
    return [
        *blocks,
        *(Paragraph(excerpt(text, 500), notice=True) for text in notices(tables)),
        Counts(tables.counts),
    ]


def notices(tables: Tables) -> list[str]:
    """Return what must be said wherever the run's figures are shown."""
    run, said = tables.experiment, [sentence(doubt.reason) for doubt in tables.doubts]
    if run.subset:
        said.append(f"Subset of the run: {run.subset}.")
    if run.reruns:
        said.append(f"{count(run.reruns, 'trial')} that crashed, timed out or had a scorer error were rerun.")
    if run.earlier_spend and not run.subset:
        said.append(
            f"Another {dollars(run.earlier_spend)} went on calls repeated after a resume or a lost worker."
        )
    return said + run.notes[:5]


def one_line(tables: Tables) -> str:
    """Return the pass rate and the trials' statuses, for a repr."""
    rate, run = estimate(tables.case_passed), tables.experiment
    result = (
        "no pass rate" if rate is None else f"{percent(rate.mean)} ({percent_range(rate.low, rate.high)})"
    )
    decided = f", by {excerpt(', '.join(run.deciders), 80)}" if rate else ""
    return f"{excerpt(run.name, 60)}: {result}{decided}; {tally(tables.counts) or 'no trials'}"


def _scorers(tables: Tables) -> Block | None:
    found = sorted(metrics(tables), key=lambda metric: (not metric.decides, not metric.errors))
    erred = any(metric.errors for metric in found)
    rows: list[list[str | Range]] = [
        [
            excerpt(metric.name, 60) + (" (decides)" if metric.decides else ""),
            decimal(metric.estimate and metric.estimate.mean),
            Range(*(metric.estimate or (0, 0, 0))[:3]),
            f"{metric.estimate.low:.2f}-{metric.estimate.high:.2f}" if metric.estimate else "–",
            f"{metric.scored:,}",
            *([count(metric.errors, "error") if metric.errors else ""] if erred else []),
        ]
        for metric in found[:MAX_SCORERS]
    ]
    footer = f"And {len(found) - MAX_SCORERS:,} more in metrics(). " if len(found) > MAX_SCORERS else ""
    if erred:
        first = next(score for score in tables.scores.distinct if score.error is not None)
        cause = f"{excerpt(first.name, 60)}: {excerpt(first.explanation, 200)}"
        footer += f"A scorer's error counts as 0. The first was in {cause}"
    headers = ["scorer", "mean", "", "95% interval", "trials", *(["errors"] if erred else [])]
    return Table("Scorers", headers, "lrlrrr", rows, footer) if rows else None


def _weakest_tags(tables: Tables) -> Block | None:
    tags = breakdown(tables, "tag", with_scores=False)
    rate, low, high, cases = (tags.columns[name] for name in ("pass_rate", "ci_low", "ci_high", "cases"))
    order = [at for at in np.lexsort((-cases, rate)).tolist() if not np.isnan(rate[at])]
    if len(order) > MAX_TAGS:  # among many tags, the lowest rates are mostly those with a case or two
        order = sorted(sorted(order, key=high.__getitem__)[:MAX_TAGS], key=rate.__getitem__)
    rows: list[list[str | Range]] = [
        [
            excerpt(tags.labels[at], 60),
            percent(rate[at]),
            Range(rate[at], low[at], high[at]),
            percent_range(low[at], high[at]),
            f"{cases[at]:,}",
        ]
        for at in order
    ]
    footer = (
        f"Of {len(tags.labels):,} tags; breakdown() has them all." if len(tags.labels) > len(rows) else ""
    )
    headers = ["tag", "passed", "", "95% interval", "cases"]
    return Table("Weakest tags", headers, "lrlrr", rows, footer) if len(rows) > 1 else None


def _cost_and_latency(tables: Tables) -> Block:
    usage, (median, slow) = tables.usage, latency_percentiles(tables.finished_latency)
    cost = f"unknown: {excerpt(usage.unknown_because, 150)}"
    if usage.total is not None:
        cost = f"{dollars(usage.total)} in all, {dollars(usage.total / len(tables.trials))} a trial"
    items = [
        ("Cost", cost),
        *((f"{role.title()} cost", dollars(amount)) for role, amount in usage.side.items()),
    ]
    if usage.replayed:
        items.append(
            ("New spend", f"{dollars(usage.spent)}; {dollars(usage.replayed)} was replayed from the cache")
        )
    if not np.isnan(usage.input_tokens).all():
        items.append(
            ("Tokens", f"{np.nansum(usage.input_tokens):,.0f} in, {np.nansum(usage.output_tokens):,.0f} out")
        )
    latency = "unknown" if median is None else f"median {duration(median)}, 95th percentile {duration(slow)}"
    return Facts("Cost and latency", [*items, ("Latency", latency)])


def first_failures(tables: Tables) -> Examples | None:
    """Return the first failure of each of the first few cases that have one."""
    failed = np.flatnonzero(tables.failed)
    firsts = failed[np.diff(tables.rows[failed], prepend=-1) != 0]
    items = [trial_example(tables.trials[at], tables) for at in firsts[:MAX_FAILURES].tolist()]
    more = f"{count(len(failed), 'failed trial')} in all: see failures() or explore()." * (
        len(failed) > len(items)
    )
    return Examples("First failures", items, more) if items else None


def why_failed(trial: Trial) -> str:
    """Return the cause of a failure: the error, or what each deciding score found."""
    if trial.error is not None:
        return headline(trial.error)
    if trial.failure_type is not None:
        return {
            "no_answer": "extract found no answer in the output",
            "empty_output": "the output is empty",
        }.get(trial.failure_type, trial.failure_type)
    failed = [score for score in trial.scores if score.required and not score.passed]
    return "\n".join(f"{score.name}: {score.explanation or decimal(score.value)}" for score in failed[:4])


def trial_example(trial: Trial, tables: Tables) -> Example:
    """Return one trial, with what was expected against what came."""
    fields = [("Input", excerpt(trial.input, 300))]
    if trial.expected is not None:
        fields.append(("Expected", excerpt(trial.expected, 200)))
    if tables.experiment.extract and trial.answer is not None:
        fields.append(("Answer", excerpt(trial.answer, 200)))
    if trial.output is not None:
        fields.append(("Output", excerpt(trial.output, 300)))
    why = why_failed(trial)
    failed = [score for score in trial.scores if score.required and not score.passed]
    only_mismatched = [(s.name, s.evaluator, s.error) for s in failed] == [
        ("exact_match", BUILTIN_EVALUATOR, None)
    ]
    if why and not (only_mismatched and trial.failure_type is None and not isinstance(trial.expected, dict)):
        fields.append(("Why", excerpt(why, 400)))
    report = trial.error or next(
        (score.error for score in trial.scores if score.error and score.required), ""
    )
    attempt = f", attempt {trial.attempt}" if tables.experiment.attempts > 1 else ""
    folded = [("Traceback", excerpt(report, 1000))] if report != headline(report) else []
    return Example(
        f"Case {excerpt(trial.case_id, 60)}{attempt}: {STATUS_WORDS[trial.status]}",
        fields,
        trial.status,
        folded,
    )


def trials_report(trials: Sequence[Trial]) -> Document:
    """Return the first of some trials as a table."""
    rows = [
        [
            excerpt(trial.case_id, 30),
            str(trial.attempt),
            f"{MARKS[trial.status]}\xa0{STATUS_WORDS[trial.status]}",
            *(excerpt(value, 100) for value in (trial.input, trial.expected, trial.answer)),
            excerpt(why, 120) if (why := why_failed(trial)) else "",
        ]
        for trial in trials[:MAX_TRIAL_ROWS]
    ]
    more = f"The first {len(rows)} of {len(trials):,}; to_pandas() has them all." * (len(trials) > len(rows))
    headers = ["case", "attempt", "status", "input", "expected", "answer", "why"]
    return [Table("", headers, "lrlllll", rows, more)] if rows else [Paragraph("No trials.")]


def gate_report(findings: Sequence[Finding], run: Experiment) -> Document:
    """Return a gate's decision, with each limit, its observed value and its outcome."""
    reasons = [finding.reason for finding in findings if finding.reason]
    rows = [
        [key, limit, "unknown" if observed is None else f"{observed:.6g}", "✗ missed" if reason else "✓ met"]
        for key, limit, observed, reason in findings
    ]
    verdict = Headline("Blocked:", f"{count(len(reasons), 'limit')} missed", "bad")
    table = Table("", ["limit", "bound", "observed", "outcome"], "lrrl", rows)
    return [
        Title(excerpt(run.name, 120), f"run {run.id}"),
        verdict if reasons else Headline("Passed:", "every limit was met", "good"),
        *[Paragraph(f"Subset of the run: {excerpt(run.subset)}.", notice=True)] * bool(run.subset),
        table,
        *map(Paragraph, reasons),
    ]
