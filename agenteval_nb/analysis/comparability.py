"""Why two runs cannot be compared, and what else a reader of their comparison should know."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .._util.values import to_text
from .._util.version import __version__
from ..model.experiment import Experiment, RunRecord, describe_changes
from ..model.trial import Trial
from ..scorers.builtin.reference import reply_of
from ..scorers.builtin.requirements import REQUIREMENT_METRICS
from ..scorers.earlier_release import regraded, releases_of
from ..tables.tables import Tables
from .measure import Measure
from .pairing import Pairs

_REQUIREMENTS = "the requirements of over a tenth of the cases were changed between the runs"


class Side(NamedTuple):
    """One of two runs: its name in a sentence, what is compared, and the rows of the cases compared."""

    name: str
    measure: Measure
    rows: np.ndarray


def obstacles(new: Side, old: Side, pairs: Pairs) -> list[str]:
    """Return each reason for which there can be no verdict, as a clause."""
    found = [*_untrusted(new), *_untrusted(old), *_graded_differently(new, old)]
    found += _graded_by_other_releases(new, old)
    if pairs.requirements_differ:
        found.append(_REQUIREMENTS)
    found += [*_stopped(new, old), *_stopped(old, new)]
    return [*found, *_chosen_by_outcome(new, old), *_chosen_by_outcome(old, new)]


def obstacles_to_starting(planned: Tables, old: Measure, pairs: Pairs) -> list[str]:
    """Return those that show in a baseline and a run's plan, which has a blank trial for each case."""
    ours, theirs, side = planned.experiment, old.tables.experiment, Side("it", old, pairs.old)
    if not old.tables.complete:
        return [f"it is partial ({theirs.status}): finish it with resume="]
    found = [*_untrusted(side), *_changed_graders(ours, old, theirs)]
    found += _outdated(side, ours, (), releases_differ=True)
    here, before = (
        [name for name in run.deciders if name not in REQUIREMENT_METRICS] for run in (ours, theirs)
    )
    if old.name is None and set(here) != set(before):
        found.append(_other_deciding_scorers(ours.deciders, theirs.deciders))
    if old.mean is None:
        found.append("it has neither a pass rate nor a score")
    if "status" in theirs.subset_by or (
        theirs.subset and len(pairs.old) and old.tables.case_failed[pairs.old].all()
    ):
        found.append("its cases were chosen by their outcome")
    return found + [_REQUIREMENTS] * pairs.requirements_differ + list(_other_clusters(ours, theirs))


def _other_clusters(ordered: Experiment, other: Experiment) -> Iterator[str]:
    """A run that may stop takes its own clusters in a random order, which another's need not be in."""
    if ordered.stop_early and other.clustered_by not in (None, ordered.clustered_by):
        yield f"only one of the runs is clustered by {other.clustered_by}"


def _stopped(side: Side, other: Side) -> Iterator[str]:
    if side.measure.tables.stopped:
        yield from _other_clusters(side.measure.tables.experiment, other.measure.tables.experiment)
        if side.measure.width is None:
            yield f"{side.name} stopped early, and {side.measure.name} does not have both bounds"


def _untrusted(side: Side) -> Iterator[str]:
    run = side.measure.tables
    for doubt in run.doubts:
        if doubt.kind == "partial":
            yield f"{side.name} is partial ({run.experiment.status})"
        elif doubt.kind not in ("unscored", "stopped"):  # the comparison allows for those
            yield f"in {side.name}, {doubt.reason}"
    if side.measure.unknown:
        yield f"{side.measure.name} is unknown in {side.name}: {side.measure.unknown}"


def _graded_differently(new: Side, old: Side) -> Iterator[str]:
    ours, theirs, metric = new.measure.tables, old.measure.tables, new.measure.name
    if metric is None and set(here := _deciding(new)) != set(before := _deciding(old)):
        yield _other_deciding_scorers(here, before)
    if not new.measure.has_scale_of(old.measure):
        yield f"the range, direction or unit of {metric} was changed between the runs"
    yield from _changed_graders(ours.experiment, new.measure, theirs.experiment)


def _other_deciding_scorers(here: list[str], before: list[str]) -> str:
    return f"the deciding scorers differ: {', '.join(here)} here, {', '.join(before)} in the baseline"


def _changed_graders(ours: Experiment, measured: Measure, theirs: Experiment) -> Iterator[str]:
    for name, parts in ours.changes_since(theirs).graders.items():
        if _rests_on(measured, name):
            what = "" if name == "extract" else "the scorer "
            yield (
                f"{what}{name} was changed between the runs{describe_changes({'': parts})}: "
                "rescore() the baseline with the new one"
            )


def _graded_by_other_releases(new: Side, old: Side) -> Iterator[str]:
    """The rules of grading change between releases. That matters only if an answer compared shows it."""
    releases = releases_of([*new.measure.tables.scores.distinct, *old.measure.tables.scores.distinct])
    for side, other in ((old, new), (new, old)):
        later = other.measure.tables.experiment
        yield from _outdated(side, later, _compared(other), releases_differ=len(releases) > 1)


def _outdated(side: Side, later: Experiment, theirs: Iterable[Trial], releases_differ: bool) -> Iterator[str]:
    may_differ = releases_differ and releases_of(side.measure.tables.scores.distinct) - {__version__}
    trial = (_graded_otherwise_now(side) if may_differ else None) or _read_otherwise_now(side, later, theirs)
    if trial is not None:
        yield (
            f"{side.name} was graded by another release, whose rules differ on answers such as "
            f"that to case {trial.case_id}: rescore() it, passing any scorers and extract again"
        )


def _compared(side: Side) -> Iterator[Trial]:
    rows = set(side.rows.tolist())
    yield from (trial for trial in side.measure.tables.trials if trial.row in rows)


def _graded_otherwise_now(side: Side) -> Trial | None:
    """Return a trial on which this release's built-in checks would change what is compared."""
    run, metric = side.measure.tables, side.measure.name
    for trial, again in regraded(RunRecord(run.experiment, run.cases, []), _compared(side)):
        for before, now in zip(trial.scores, again.scores):
            counts = before.required if metric is None else metric in (before.metric, before.name)
            if counts and (before.value, before.passed) != (now.value, now.passed):
                return trial
    return None


def _read_otherwise_now(side: Side, later: Experiment, theirs: Iterable[Trial]) -> Trial | None:
    """Return a trial whose scorers or `extract` ran in format 1, and would now get other text."""
    run = side.measure.tables.experiment
    not_renewed = later.fingerprints.keys() - run.fingerprints.keys()
    stale = [name for name in not_renewed if name in run.scorer_versions and _rests_on(side.measure, name)]
    if run.style == "suite" or run.extract != later.extract:
        return None
    if run.extract is None:
        return next((t for t in _compared(side) if reply_of(t) is not t.output), None) if stale else None
    if "extract" not in not_renewed or not _rests_on(side.measure, "extract"):
        return None
    taken = {t.output: to_text(t.answer) for t in theirs if type(t.output) is str}
    texts = (t for t in _compared(side) if type(t.output) is str and t.output in taken)
    return next((t for t in texts if to_text(t.answer) != taken[t.output]), None)


def _rests_on(measured: Measure, grader: str) -> bool:
    scores, metric = measured.tables.scores.distinct, measured.name
    used = (s for s in scores if (s.required if metric is None else metric in (s.metric, s.name)))
    return any(grader in (score.evaluator, "extract") for score in used)


def _deciding(side: Side) -> list[str]:
    """Return a run's deciding scorers, without the requirements that only unpaired cases have."""
    tables = side.measure.tables
    if len(side.rows) == len(tables.cases):
        return tables.experiment.deciders
    scores = tables.scores
    paired = np.bincount(side.rows, minlength=len(tables.cases))[tables.rows[scores.trial]] > 0
    used = np.bincount(scores.metric[paired & scores.required], minlength=len(scores.metrics))
    unused = {name for name, count in zip(scores.metrics, used) if not count}
    unseen = REQUIREMENT_METRICS.difference(scores.metrics)
    return [name for name in tables.experiment.deciders if name not in unused and name not in unseen]


def _cases_planned(run: Tables) -> int:
    return len(run.case_rows) if run.stopped else int(np.count_nonzero(run.case_trials))


def _chosen_by_outcome(side: Side, other: Side) -> Iterator[str]:
    run = side.measure.tables
    fewer = _cases_planned(other.measure.tables) < _cases_planned(run)
    rest_passed = fewer and (run.case_passed == 1).any()
    if (rest_passed or run.experiment.subset) and run.case_failed[side.rows].all():
        yield f"only cases that failed in {side.name} are compared, and some would pass by luck alone"
    elif "status" in run.experiment.subset_by:
        yield f"{side.name} is a subset that was chosen by status"


def caveats(new: Side, old: Side, pairs: Pairs) -> Iterator[str]:
    """Yield a sentence for each thing that was left out or differs, but does not prevent a verdict."""
    ours, theirs = new.measure.tables, old.measure.tables
    shared = len(pairs.new) + pairs.changed_references + pairs.changed_requirements
    counted = {
        "Left out, because the reference changed": pairs.changed_references,
        "Left out, because the requirements changed": pairs.changed_requirements,
        "Left out, because they are only in this run": int((ours.case_trials > 0).sum()) - shared,
        "Left out, because they are only in the baseline": int((theirs.case_trials > 0).sum()) - shared,
        "Left out, because they are not scored in both runs": len(pairs.new) - len(new.rows),
        "Kept, although the input changed under the same id": pairs.changed_inputs,
    }
    if ours.stopped or theirs.stopped:
        del counted["Left out, because they are only in this run"]
        del counted["Left out, because they are only in the baseline"]
    yield from (f"{what}: {n:,} case{'s' * (n > 1)}." for what, n in counted.items() if n)
    yield from ours.experiment.changes_since(theirs.experiment).unchecked
    if ours.experiment.attempts != theirs.experiment.attempts:
        here, before = ours.experiment.attempts, theirs.experiment.attempts
        yield f"Attempts differ: {here} here, {before} in the baseline."
    if {ours.experiment.style, theirs.experiment.style} == {"evaluate", "suite"}:
        yield "One run is a suite, whose exact_match is stricter than the other's."
    for name, measured, _ in (new, old):
        if crashed := len(measured.crashed):
            yield f"In {name}, the mean leaves out trials that crashed or could not be scored: {crashed:,}."
        elif broken := int(measured.tables.has_status("error", "timed_out", "score_error").sum()):
            yield f"In {name}, {broken:,} of the failures are crashes, timeouts or scorer errors."
