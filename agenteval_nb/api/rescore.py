"""Scoring a finished run again, without calling its agent."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable

from .._util.errors import InputError
from ..model.experiment import RunRecord
from ..model.score import BUILTIN_EVALUATOR, Score
from ..model.trial import UNANSWERED, Trial
from ..options import Accepts, RescoreOptions, scorers_of
from ..results.results import Origin
from ..scorers.arguments import UserScorerLike, as_scorer
from ..scorers.builtin.simple import exact_match
from ..scorers.pipeline import requirements_among
from .carry_over import copy_of
from .plans import Plan, extract_name, new_experiment, new_job, scoring_of

_RESCORE = Accepts(RescoreOptions)


def plan_rescore(
    record: RunRecord,
    origin: Origin,
    scorers: Iterable[UserScorerLike],
    given: RescoreOptions,
    db: str | None,
) -> Plan:
    """Plan a new run of an old one's answers. Its scores are kept, apart from those that are replaced.

    `db` is the default of that option, for a run that no database holds.
    """
    source = origin.unredacted or record
    old = dataclasses.replace(source.experiment, redacted=record.experiment.redacted)
    inherited = {
        "pass_on": old.pass_on,
        "price": old.prices or None,
        "redact": old.redacted,
        "clustered_by": old.clustered_by,
    }
    options = _RESCORE.read(
        {**inherited, "db": None if old.subset else origin.db or db, **given}, scorers=scorers
    )
    new_answers = "extract" in given
    match = old.style != "eval" and (
        new_answers or any(scorer is exact_match for scorer in scorers_of(options))
    )
    replaced = {as_scorer(scorer).name for scorer in scorers_of(options)} | (
        {"exact_match"} if match else set()
    )
    trials = [_reset(trial, replaced, new_answers) for trial in source.trials if trial.status != "cancelled"]
    if not trials:
        raise InputError(f"{old.name} has no finished trials to score again.")
    scores = {id(score): score for trial in trials for score in trial.scores}.values()
    kept = list(dict.fromkeys(name for score in scores for name in _names(score)))
    redacted = source.experiment.redacted
    scoring = scoring_of(
        old.style,
        options,
        old.threshold,
        kept=kept,
        match=match,
        checks=False,
        redacted=redacted,
        unmatched=_unmatched(source) if match else (),
        extracted=old.extract is not None,
        kept_scales={score.metric: score.scale for score in scores},
    )
    job = new_job(source.cases, scoring, options)
    job.answered, job.model = trials, old.model  # set late: max_cost needs no price for the agent's model
    job.blank_fails = old.style == "evaluate" and (
        old.live or (options["pass_on"] is None and "exact_match" in kept)
    )
    fresh = new_experiment(job, options, None)
    own = (
        "id",
        "created_at",
        "status",
        "pass_on",
        "prices",
        "environment",
        "fingerprint",
        "duration_ms",
        "clustered_by",
    )
    experiment = dataclasses.replace(
        old,
        **{field: getattr(fresh, field) for field in own},
        name=options["name"] or old.name,
        deciders=list(dict.fromkeys([*fresh.deciders, *requirements_among(trials)])),
        fingerprints={n: parts for n, parts in old.fingerprints.items() if n != "extract" or not new_answers},
        saved_to=None,
        extract=extract_name(options["extract"]) if new_answers else old.extract,
        redacted=old.redacted or fresh.redacted,
        rescored_from=old.id,
        resumed_at=None,
        stop_reason=None if old.status == "completed" else old.stop_reason or "it had not finished",
        notes=[*old.notes, *_stale(scores, new_answers)],
    )
    return Plan(experiment, job, options, dict(record.labels), redacted)


def _unmatched(old: RunRecord) -> set[int]:
    """Return the rows of the cases in which one of their own evaluators took the place of `exact_match`."""
    rows = {t.row for t in old.trials if old.cases.get("evaluators", t.row) and t.status not in UNANSWERED}
    return rows - {t.row for t in old.trials if t.row in rows and t.score("exact_match")}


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


def _stale(scores: Iterable[Score], new_answers: bool) -> list[str]:
    names = sorted({score.evaluator for score in scores} - {BUILTIN_EVALUATOR, ""}) if new_answers else []
    return [
        f"Scores from before extract changed: {', '.join(names)}. Pass a scorer again to renew it."
    ] * bool(names)
