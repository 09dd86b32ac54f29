"""Grading again, by this release's rules, what another release's built-in checks graded.

It calls none of the user's code, so it is free, and needs nothing but the stored run.
"""

import copy
import dataclasses
from collections.abc import Iterable, Iterator

from .._util.secrets import PLACEHOLDER, REDACTED
from .._util.version import __version__
from ..model.experiment import RunRecord
from ..model.score import BUILTIN_EVALUATOR, Score
from ..model.trial import Trial
from .builtin.documents import Source
from .builtin.matching import as_text
from .builtin.reference import ExactMatch, WithoutReasoning
from .builtin.requirements import Requirements
from .builtin.tools import ToolChecks
from .pass_rule import PassRule, decide
from .protocol import OutsideRun, Scorer


def releases_of(scores: Iterable[Score]) -> set[str]:
    """Return the releases whose built-in checks gave these scores."""
    return {s.evaluator_version for s in scores if s.evaluator == BUILTIN_EVALUATOR and s.evaluator_version}


def with_current_checks(record: RunRecord) -> RunRecord:
    """Return a run in which the built-in scores of other releases are renewed."""
    renewed = {new.id: new for _, new in regraded(record, record.trials)}
    trials = [renewed.get(trial.id, trial) for trial in record.trials] if renewed else record.trials
    return dataclasses.replace(record, trials=trials)


def regraded(record: RunRecord, trials: Iterable[Trial]) -> Iterator[tuple[Trial, Trial]]:
    """Yield each of a run's trials that another release graded, with a copy that this one has graded."""
    marks = (PLACEHOLDER, *(REDACTED if record.experiment.redacted else ()))
    checks: list[Scorer] = []
    for trial in trials:
        if trial.failure_type is None and any(map(_is_outdated, trial.scores)):
            text = as_text([trial.output, trial.expected, [(s.input, s.output) for s in trial.tool_calls]])
            if not any(mark in text for mark in marks):
                checks = checks or _checks_of(record)
                yield trial, _graded_again(trial, checks)


def _is_outdated(score: Score) -> bool:
    return score.evaluator_version not in (__version__, None) and score.evaluator == BUILTIN_EVALUATOR


def _checks_of(record: RunRecord) -> list[Scorer]:
    run, cases = record.experiment, record.cases
    rule, strict = PassRule(run.pass_on, run.threshold), run.style == "suite"
    any_contains = {
        row
        for row, configs in enumerate(cases.columns.get("evaluators", ()))
        if any(config.required and config.name == "contains_any" for config in configs or ())
    }
    return [
        *([] if strict or run.extract is not None else [WithoutReasoning()]),
        ExactMatch(rule, strict, ()),
        Requirements(cases, any_contains, strict),
        *([ToolChecks(cases, rule, Source())] if run.style == "evaluate" else []),
    ]


def _graded_again(trial: Trial, checks: list[Scorer]) -> Trial:
    """A score is replaced only by one of its name, so the run gains no check that it did not have."""
    again, now = copy.copy(trial), dict[str, Score]()
    for check in checks:
        try:
            scores = check.score(again, OutsideRun())
        except Exception as error:
            scores = check.on_error(again, error)
        now.update((score.name, score) for score in scores)
    again.scores = tuple(now.get(old.name, old) if _is_outdated(old) else old for old in trial.scores)
    decide(again)
    return again
