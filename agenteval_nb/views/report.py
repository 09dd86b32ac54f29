"""The report of one run, and of some of its trials. Its size does not depend on the run's."""

from collections.abc import Sequence

import numpy as np

from .._util.errors import headline
from .._util.secrets import PLACEHOLDER
from ..analysis.breakdown import latency_percentiles, metrics, weakest
from ..analysis.causes import FAILURE_WORDS, STOPPED
from ..analysis.classes import evident_confusion
from ..analysis.gates import Finding
from ..analysis.groups import grouping
from ..analysis.measure import Measure, common_metric, measure
from ..model.experiment import Experiment
from ..model.score import BUILTIN_EVALUATOR
from ..model.trial import Trial
from ..tables.masked import masked_trials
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
from .findings import cause_lines, class_lines, class_table, reliability_lines
from .scales import Wording
from .stopping import outcome_blocks
from .words import (
    STATUS_WORDS,
    count,
    decimal,
    dollars,
    duration,
    excerpt,
    excerpts,
    first_of,
    sentence,
    tally,
)

MAX_SCORERS, MAX_TAGS, MAX_FAILURES, MAX_TRIAL_ROWS = 16, 8, 5, 12
UNNAMED = Experiment().name
_OTHER_SPEND = {"unattributed": "in calls that belong to no trial", "nested": "in nested runs"}


def run_report(tables: Tables) -> Document:
    """Return a run's whole report."""
    lead, classes = measure(tables), evident_confusion(tables)
    sections = [_scorers(tables), class_table(classes), _weakest_tags(lead), _cost_and_latency(tables)]
    return [
        *_overview(lead),
        *reliability_lines(tables),
        *class_lines(classes),
        *cause_lines(tables),
        *filter(None, [*sections, first_failures(tables)]),
        *_storage(tables),
    ]


def run_title(run: Experiment) -> str:
    """Return a run's name, or its agent's if it was given none."""
    agent = (run.agent or "").rpartition("<locals>.")[2]
    return agent if run.name == UNNAMED and agent not in ("", "<lambda>") else run.name


def _overview(lead: Measure) -> Document:
    tables, run = lead.tables, lead.tables.experiment
    size = count(len(tables.case_rows), "case") + (f" × {run.attempts} attempts" if run.attempts > 1 else "")
    source, is_sample, _ = run.dataset_name.partition("#sample=")
    size = f"a sample of {size}" if is_sample else size
    detail = [run.model, None if source in ("inline", run.name) else source, size]
    return [
        Title(excerpt(run_title(run), 100), " · ".join(excerpt(part, 100) for part in detail if part)),
        _headline(lead),
        *outcome_blocks(tables),
        *filter(None, [_basis(lead)]),
        *(Paragraph(excerpt(text, 500), notice=True) for text in notices(tables)),
        Counts(tables.counts),
    ]


def _headline(lead: Measure) -> Headline:
    tables, found, words = lead.tables, lead.estimate, Wording(lead)
    if found is None:
        return Headline("No pass rate:", _why_no_rate(tables))
    what = "passed" if lead.name is None else f"mean {words.name}"
    so_far = "" if tables.complete or tables.stopped else " so far"
    about = "; ".join(filter(None, [f"95% interval {words.span(found.low, found.high)}", words.about]))
    return Headline(words.value(found.mean), f"{what}{so_far} ({about}){_left_out(lead)}")


def _why_no_rate(tables: Tables) -> str:
    if not tables.case_trials.any():
        return "no trial has finished"
    if tables.tools_unseen:
        return "tool use could not be seen"
    if deciding := tables.experiment.deciders:
        return f"no trial was passed or failed by {excerpt(', '.join(deciding), 100)}"
    return "no case has a reference or a scorer in pass_on"


def _left_out(lead: Measure) -> str:
    """Return the end of a headline: what its figure does not cover."""
    said = []
    for doubt in lead.tables.doubts:
        if doubt.kind == "unscored":
            said.append(f"{count(int(doubt.observed or 0), 'unscored case')} left out")
        elif doubt.kind != "partial":
            said.append(doubt.label)
    if len(lead.crashed):
        said.append(f"{count(len(lead.crashed), 'crashed trial')} left out")
    return "".join(f", {words}" for words in said)


def _basis(lead: Measure) -> Paragraph | None:
    """Say what decided the pass rate, and how many of the cases are independent."""
    tables, run = lead.tables, lead.tables.experiment
    if lead.estimate is None or run.pairwise_of:
        return None
    said = [f"Decided by {excerpt(', '.join(run.deciders), 300)}." if lead.name is None else "No pass rate."]
    graded = common_metric([tables])
    if graded is not None:
        mean = measure(tables, graded)
        words = Wording(mean)
        if lead.name is None and mean.mean is not None:
            said.append(f"Nothing passed, but the mean {words.name} is {words.value(mean.mean)}.")
        said.append(f"pass_on={{{words.name!r}: …}} sets the value that passes.")
    if tables.clusters is not None:
        clusters = int(np.count_nonzero(np.bincount(tables.clusters[tables.case_rows])))
        cases = len(tables.case_rows)
        if run.clustered_by:
            said.append(
                f"Intervals count {count(clusters, 'group')} by {excerpt(run.clustered_by, 40)}, "
                f"not {cases:,} cases."
            )
        elif clusters < cases:
            said.append(
                f"Cases repeat, so intervals count {count(clusters, 'distinct case')}, not {cases:,}."
            )
    return Paragraph(" ".join(said))


def _storage(tables: Tables) -> Document:
    masked, saved_to = masked_trials(tables), tables.experiment.saved_to
    items = [("Saved in", excerpt(saved_to, 200))] * bool(saved_to)
    items += [
        ("Masked", f"credentials in {count(masked, 'trial')} are shown and stored as {PLACEHOLDER}")
    ] * bool(masked)
    return [Facts("Storage", items)] * bool(items)


def notices(tables: Tables) -> list[str]:
    """Return what must be said wherever the run's figures are shown."""
    run, said = tables.experiment, [sentence(doubt.reason) for doubt in tables.doubts]
    if run.pairwise_of:
        said.append(
            f"This is a judge's run, of choices between runs {' and '.join(run.pairwise_of)}. For the win "
            "rate and the verdict, repeat the call of pairwise() with this run as resume=."
        )
    if run.subset:
        said.append(f"Subset of the run: {run.subset}.")
    if run.reruns:
        said.append(f"{count(run.reruns, 'trial')} that crashed, timed out or had a scorer error were rerun.")
    if run.earlier_spend and (discarded := tables.usage.discarded):
        said.append(f"Another {dollars(discarded)} went on calls repeated after a resume or a lost worker.")
    return said + run.notes[:5]


def one_line(tables: Tables) -> str:
    """Return the main figure and the trials' statuses, for a repr."""
    lead, run = measure(tables), tables.experiment
    result, words = "no pass rate", Wording(lead)
    if found := lead.estimate:
        result = f"{words.value(found.mean)} ({words.span(found.low, found.high)})"
        deciding = excerpt(", ".join(run.deciders), 80)
        result = f"mean {words.name} {result}" if lead.name else f"{result}, by {deciding}"
    against = f"; {run.outcome.verdict} against {excerpt(run.outcome.name, 60)}" if run.outcome else ""
    statuses = tally(tables.counts) or "no trials"
    return f"{excerpt(run_title(run), 60)}: {result}{_left_out(lead)}{against}; {statuses}"


def _scorers(tables: Tables) -> Block | None:
    found = sorted(metrics(tables), key=lambda metric: (not metric.decides, not metric.errors))
    erred = any(metric.errors for metric in found)
    crashed = any(len(metric.measure.crashed) for metric in found)
    rows: list[list[str | Range]] = []
    for metric in found[:MAX_SCORERS]:
        words, mean = Wording(metric.measure), metric.measure.estimate
        about = ", ".join(filter(None, ["decides" * metric.decides, words.about]))
        rows.append(
            [
                words.name + f" ({about})" * bool(about),
                words.value(mean.mean) if mean else "–",
                words.bar(mean if metric.measure.width else None),
                words.span(mean.low, mean.high) if mean else "–",
                f"{metric.scored:,}",
                *[count(metric.errors, "error") if metric.errors else ""] * erred,
                *[f"{len(metric.measure.crashed):,}"] * crashed,
            ]
        )
    footer = f"And {len(found) - MAX_SCORERS:,} more in metrics(). " if len(found) > MAX_SCORERS else ""
    if erred:
        first = next(score for score in tables.scores.distinct if score.error is not None)
        cause = f"{excerpt(first.name, 60)}: {excerpt(first.explanation, 200)}"
        footer += f"A scorer's error counts as the worst value. The first was in {cause} "
    footer += "A scale without a worst value leaves crashes and errors out of its mean." * crashed
    headers = ["scorer", "mean", "", "95% interval", "trials", *["errors"] * erred, *["crashed"] * crashed]
    return Table("Scorers", headers, "lrlrrrr", rows, footer.strip()) if rows else None


def _weakest_tags(lead: Measure) -> Block | None:
    tags, words = grouping(lead.tables, "tag"), Wording(lead)
    shown = weakest(lead, tags, MAX_TAGS)
    rows: list[list[str | Range]] = [
        [
            excerpt(tag, 60),
            words.value(one.mean),
            words.bar(one, [other for _, other in shown]),
            words.span(one.low, one.high),
            f"{one.cases:,}",
        ]
        for tag, one in shown
    ]
    footer = (
        f"Of {len(tags.labels):,} tags: the {MAX_TAGS // 2} worst, and the {MAX_TAGS - MAX_TAGS // 2} others "
        "that their intervals show most surely to be weak. breakdown() has them all."
    ) * (len(tags.labels) > len(rows) == MAX_TAGS)
    headers = ["tag", "passed" if lead.name is None else words.name, "", "95% interval", "cases"]
    return Table("Weakest tags", headers, "lrlrr", rows, footer) if len(rows) > 1 else None


def _cost_and_latency(tables: Tables) -> Block:
    usage, (median, slow) = tables.usage, latency_percentiles(tables.finished_latency)
    cost = f"unknown: {excerpt(usage.unknown_because, 150)}"
    if usage.total is not None:
        cost = f"{dollars(usage.total)} in all, {dollars(usage.total / max(len(tables.trials), 1))} a trial"
    elif usage.lower_bound:
        cost = f"at least {dollars(usage.lower_bound)}; the total is {cost}"
    items = [
        ("Cost", cost),
        *(("Of which", f"{dollars(amount)} {_OTHER_SPEND[kind]}") for kind, amount in usage.other.items()),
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
    items.append(("Latency", latency))
    if (waited := float(np.nansum(tables.waited_ms))) >= 1000:
        items.append(("Waited", f"{duration(waited)} in all for providers' limits, not counted as latency"))
    return Facts("Cost and latency", items)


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
    if trial.error is not None and trial.failure_type not in STOPPED:
        return headline(trial.error)
    if trial.failure_type is not None:
        return FAILURE_WORDS.get(trial.failure_type, trial.failure_type)
    failed = [score for score in trial.scores if score.required and not score.passed]
    return "\n".join(f"{score.name}: {score.explanation or decimal(score.value)}" for score in failed[:4])


def trial_example(trial: Trial, tables: Tables) -> Example:
    """Return one trial, with what was expected against what came."""
    fields = [("Input", excerpt(trial.input, 300))]
    expected, output = excerpts(trial.expected, trial.output, 300)
    if trial.expected is not None:
        fields.append(("Expected", expected))
    if tables.experiment.extract and trial.answer is not None:
        fields.append(("Answer", excerpt(trial.answer, 200)))
    if trial.output is not None:
        fields.append(("Output", output))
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
    heading = f"Case {excerpt(trial.case_id, 60)}{attempt}: {STATUS_WORDS[trial.status]}"
    return Example(heading, fields, trial.status, folded)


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
    more = first_of(len(rows), len(trials), "to_pandas()")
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
        Title(excerpt(run_title(run), 120), f"run {run.id}"),
        verdict if reasons else Headline("Passed:", "every limit was met", "good"),
        *[Paragraph(f"Subset of the run: {excerpt(run.subset)}.", notice=True)] * bool(run.subset),
        table,
        *map(Paragraph, reasons),
    ]
