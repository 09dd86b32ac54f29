"""Scoring a finished run again, without calling its agent."""

from __future__ import annotations

import dataclasses
from typing import Any

from .._util.bulk import in_bulk
from .._util.errors import InputError
from ..engine.job import Job
from ..model.experiment import RunRecord
from ..model.score import BUILTIN_EVALUATOR, Score
from ..model.trial import UNANSWERED, Trial
from ..results.results import Origin
from ..scorers.arguments import as_scorer
from ..scorers.builtin.simple import exact_match
from ..scorers.protocol import Resolve, Scorer, Scores
from .options import ALL, Accepts
from .plans import extract_name, new_experiment, new_job, scoring_of
from .resuming import copy_of
from .session import Session

_TAKEN = (
    "name",
    "scorers",
    "extract",
    "pass_on",
    "concurrency",
    "timeout",
    "max_cost",
    "price",
    "db",
    "redact",
    "progress",
)
_RESCORE = Accepts([name for name in ALL if name not in _TAKEN])


@in_bulk()
def plan_rescore(record: RunRecord, origin: Origin, given: dict[str, Any]) -> Session:
    """Plan a new run of an old one's answers. Its scores are kept, apart from those that are replaced."""
    source = origin.unredacted or record
    old = dataclasses.replace(source.experiment, redacted=record.experiment.redacted)
    inherited = {"pass_on": old.pass_on, "price": old.prices or None, "redact": old.redacted}
    options = _RESCORE.read({**inherited, "db": None if old.subset else origin.db, **given})
    new_answers = "extract" in given
    match = old.style != "eval" and (new_answers or any(scorer is exact_match for scorer in options.scorers))
    replaced = {as_scorer(scorer).name for scorer in options.scorers} | ({"exact_match"} if match else set())
    trials = [_reset(trial, replaced, new_answers) for trial in source.trials if trial.status != "cancelled"]
    if not trials:
        raise InputError(f"{old.name} has no finished trials to score again.")
    scores = {id(score): score for trial in trials for score in trial.scores}.values()
    kept = list(dict.fromkeys(name for score in scores for name in _names(score)))
    redacted = source.experiment.redacted
    scoring = scoring_of(
        old.style, options, old.threshold, kept=kept, match=match, checks=False, redacted=redacted
    )
    job = new_job(source.cases, scoring, options)
    job.answered, job.model = trials, old.model  # set late: max_cost needs no price for the agent's model
    if match:
        _spare_replaced_matches(job, source)
    job.blank_fails = old.style == "evaluate" and (
        old.live or (options.pass_on is None and "exact_match" in kept)
    )
    fresh = new_experiment(job, options, None)
    own = ("id", "created_at", "status", "pass_on", "prices", "environment", "fingerprint", "duration_ms")
    experiment = dataclasses.replace(
        old,
        **{field: getattr(fresh, field) for field in own},
        name=options.name or old.name,
        deciders=list(dict.fromkeys([*fresh.deciders, *job.pipeline.requirements_of(trials)])),
        scorer_versions={**old.scorer_versions, **fresh.scorer_versions},
        extract=extract_name(options.extract) if new_answers else old.extract,
        redacted=old.redacted or fresh.redacted,
        rescored_from=old.id,
        resumed_at=None,
        stop_reason=None if old.status == "completed" else old.stop_reason or "it had not finished",
        notes=[*old.notes, *_stale(scores, new_answers)],
    )
    session = Session(experiment, job, options)
    session.labels, session.from_redacted = dict(record.labels), redacted
    return session


def _spare_replaced_matches(job: Job, old: RunRecord) -> None:
    """Keep `exact_match` off the cases in which one of their own evaluators took its place."""
    rows = {t.row for t in old.trials if old.cases.get("evaluators", t.row) and t.status not in UNANSWERED}
    rows -= {t.row for t in old.trials if t.row in rows and t.score("exact_match")}
    if rows:
        job.pipeline.steps = [_Sparing(s, rows) if s.name == "exact_match" else s for s in job.pipeline.steps]


class _Sparing(Scorer):
    def __init__(self, step: Scorer, rows: set[int]) -> None:
        self._step, self._rows, self.name = step, rows, step.name

    def score(self, trial: Trial, resolve: Resolve) -> Scores:
        return () if trial.row in self._rows else self._step.score(trial, resolve)

    def on_error(self, trial: Trial, error: BaseException) -> Scores:
        return self._step.on_error(trial, error)


def _names(score: Score) -> list[str]:
    return (
        [score.metric]
        if score.evaluator == BUILTIN_EVALUATOR
        else [score.evaluator or score.metric, score.metric]
    )


def _reset(old: Trial, replaced: set[str], new_answers: bool) -> Trial:
    """Return a copy of a trial without the scores that are replaced, ready to be decided again."""
    trial = copy_of(old)
    kept = [
        s for s in old.scores if s.evaluator not in replaced and s.metric.partition(":")[0] not in replaced
    ]
    if len(kept) < len(old.scores):
        trial.scores = tuple(kept)
    if old.status not in UNANSWERED:
        trial.status = "unscored"
        if new_answers:
            trial.answer = trial.output
        if old.failure_type == "empty_output" or (new_answers and old.failure_type == "no_answer"):
            trial.failure_type = trial.error = None
    return trial


def _stale(scores: Any, new_answers: bool) -> list[str]:
    names = sorted({score.evaluator for score in scores} - {BUILTIN_EVALUATOR, ""}) if new_answers else []
    return [
        f"Scores from before extract changed: {', '.join(names)}. Pass a scorer again to renew it."
    ] * bool(names)
