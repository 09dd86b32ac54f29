"""Scoring a finished run again, without calling its agent."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence

from .._util.dependencies import Configured, Fingerprint
from .._util.errors import InputError
from .._util.fingerprint import changed_parts, fingerprint_of
from .._util.values import digest
from ..engine.job import Job
from ..model.experiment import AGENT_SIDE, Experiment, RunRecord
from ..model.score import BUILTIN_EVALUATOR, Score
from ..model.trial import UNANSWERED, Trial
from ..options import Accepts, Options, RescoreOptions, scorers_of, thresholds_of
from ..results.results import Origin
from ..scorers.arguments import NamedScorer, UserScorerLike, as_scorer
from ..scorers.builtin.simple import exact_match
from ..scorers.earlier_release import with_current_checks
from ..scorers.evaluators import EvaluatorRegistry
from ..scorers.pipeline import Pipeline, requirements_among
from .carry_over import copy_of, has_placeholder
from .corrected_cases import under_cases
from .plans import Plan, extract_name, new_experiment, new_job, scoring_of

_RESCORE = Accepts(RescoreOptions)
_OWN = ("id", "created_at", "pass_on", "prices", "environment", "fingerprint", "duration_ms", "clustered_by")


@dataclasses.dataclass(frozen=True)
class Remembered:
    """What only the process that made a run knows of it.

    Attributes:
        saves: False if it was made with `db=None`.
        scorers: Those of its scorers that need no environment, by name.
    """

    saves: bool = True
    scorers: Mapping[str, NamedScorer] = dataclasses.field(default_factory=dict)
    registry: EvaluatorRegistry | None = None

    def __reduce__(self) -> tuple[type[Remembered], tuple[bool]]:
        return Remembered, (self.saves,)  # so that results can be pickled, whatever their scorers hold

    def after(self, pipeline: Pipeline, options: Options) -> Remembered:
        """Return this, with what a run has added."""
        given = {s.name: pipeline.graders[s.name] for s in pipeline.added if not s.form.needs_env}
        named = {
            name: as_scorer(scorer, name) for name, scorer in given.items() if isinstance(scorer, NamedScorer)
        }
        return Remembered(
            options["db"] is not None, {**self.scorers, **named}, options["registry"] or self.registry
        )


def subject_of(grader: object) -> object:
    """Return what is fingerprinted of a scorer, an evaluator or `extract`. Its name is not."""
    if isinstance(grader, NamedScorer):
        return Configured(grader.scorer, {"config": grader.config, "scale": repr(grader.scale)})
    return grader


def plan_rescore(
    record: RunRecord,
    origin: Origin,
    scorers: Iterable[UserScorerLike],
    given: RescoreOptions,
    cases: object,
    remembered: Remembered,
) -> Plan:
    """Plan a new run of an old one's answers. Its scores are kept, apart from those that are replaced."""
    source, changed = with_current_checks(origin.unredacted or record), None
    if cases is not None:
        source, changed = under_cases(dataclasses.replace(source, labels=record.labels), cases)
    old = dataclasses.replace(source.experiment, redacted=record.experiment.redacted)
    inherited = {
        "pass_on": old.pass_on,
        "price": old.prices or None,
        "redact": old.redacted,
        "clustered_by": old.clustered_by,
        **({"db": origin.db} if origin.db else {}),
        **({"db": None} if old.subset or not remembered.saves else {}),
    }
    options = _RESCORE.read({**inherited, **given}, scorers=scorers)
    if all(trial.status == "cancelled" for trial in source.trials):
        raise InputError(f"{old.name} has no finished trials to score again.")
    if changed is None:
        job, notes = _with_scorers(source, options, "extract" in given)
    else:
        job, notes = _with_cases(source, changed, options, given, remembered)
    job.model = old.model  # set late: max_cost needs no price for the agent's model
    matched = job.pipeline.scoring.match or "exact_match" in job.pipeline.scoring.kept
    job.blank_fails = old.style == "evaluate" and (old.live or (options["pass_on"] is None and matched))
    experiment = _rescored(old, job, options, "extract" in given)
    experiment.notes = [*old.notes, *notes]
    labels = record.labels if changed is None else source.labels
    return Plan(experiment, job, options, dict(labels), source.experiment.redacted)


def _rescored(old: Experiment, job: Job, options: Options, new_answers: bool) -> Experiment:
    fresh = new_experiment(job, options, None)
    return dataclasses.replace(
        old,
        **{field: getattr(fresh, field) for field in _OWN},
        name=options["name"] or old.name,
        deciders=list(dict.fromkeys([*fresh.deciders, *requirements_among(job.answered)])),
        fingerprints=_after_new_extract(old) if new_answers else dict(old.fingerprints),
        saved_to=None,
        interval=None,
        outcome=None,
        status="stopped" if old.status == "stopped" else fresh.status,
        extract=extract_name(options["extract"]) if new_answers else old.extract,
        redacted=old.redacted or fresh.redacted,
        rescored_from=old.id,
        resumed_at=None,
        stop_reason=_why_unfinished(old),
    )


def _why_unfinished(old: Experiment) -> str | None:
    if old.status == "stopped":  # for a verdict that the new scores need not give
        return "its earlier scores were decisive"
    return None if old.status == "completed" else old.stop_reason or "it had not finished"


def _after_new_extract(old: Experiment) -> dict[str, Fingerprint]:
    """Mark the scorers that saw the earlier answers, so that they are not compared with ones that did not.

    A scorer that runs again gets a new fingerprint.
    """
    earlier = {"the extract that it was run with": digest([old.extract, old.fingerprints.get("extract")])}
    kept = {owner: parts for owner, parts in old.fingerprints.items() if owner != "extract"}
    return {owner: parts if owner in AGENT_SIDE else earlier | parts for owner, parts in kept.items()}


def _with_scorers(old: RunRecord, options: Options, new_answers: bool) -> tuple[Job, list[str]]:
    """Return the job that runs only the scorers given, and what to tell the user."""
    scorers = scorers_of(options)
    match = old.experiment.style != "eval" and (new_answers or any(each is exact_match for each in scorers))
    replaced = {as_scorer(scorer).name for scorer in scorers} | ({"exact_match"} if match else set())
    trials = [_reset(trial, replaced, new_answers) for trial in old.trials if trial.status != "cancelled"]
    job = _job(old, trials, options, match=match, checks=False, unmatched=_unmatched(old) if match else ())
    return job, _stale(trials) if new_answers else []


def _with_cases(
    old: RunRecord, changed: set[int], options: Options, given: RescoreOptions, remembered: Remembered
) -> tuple[Job, list[str]]:
    """Return the job that scores the changed cases anew, and the others only as far as it must."""
    run, new_answers = old.experiment, "extract" in given
    passed = {as_scorer(scorer).name for scorer in scorers_of(options)}
    earlier = {name: scorer for name, scorer in remembered.scorers.items() if name not in passed}
    renewed = passed | {
        name
        for name, scorer in earlier.items()
        if new_answers or changed_parts(run.fingerprints.get(name, {}), fingerprint_of(subject_of(scorer)))
    }
    options["scorers"] = [*earlier.values(), *scorers_of(options)]
    options["registry"] = options["registry"] or remembered.registry
    finished = [trial for trial in old.trials if trial.status != "cancelled"]
    asked = {c.name for row in old.cases.columns.get("evaluators", ()) for c in row or ()}
    replaced = {BUILTIN_EVALUATOR, *passed, *earlier, *asked}
    trials = [_reset(trial, replaced, new_answers) for trial in finished]
    notes = _drop_outdated([trial for trial in trials if trial.row in changed], run, options)
    job = _job(old, trials, options, match=any(trial.output is not None for trial in trials) or run.live)
    if not (renewed or new_answers or "pass_on" in given):
        job.answered = [trial for trial in trials if trial.row in changed]
        job.finished = [trial for trial in finished if trial.row not in changed]
    if masked := next((t for t in job.answered if has_placeholder(t, run.redacted)), None):
        raise InputError(
            f"The answer to case {old.cases.ids[masked.row]!r} was stored with a placeholder in it, so it "
            "cannot be graded again. Run the agent on that case, or drop() it."
        )
    same = (trial for trial in finished if trial.row not in changed and not new_answers)
    job.pipeline.reuse({t.id: tuple(s for s in t.scores if s.evaluator not in renewed) for t in same})
    return job, notes + (_stale(trials) if new_answers else [])


def _drop_outdated(trials: Sequence[Trial], run: Experiment, options: Options) -> list[str]:
    """Take from changed cases' trials the scores that nothing here can renew. Refuse if one decides."""
    scores = [score for trial in trials for score in trial.scores]
    named = thresholds_of(options)
    deciding = [
        s for s in scores if (run.style == "eval" if named is None else named.keys() & {s.name, *_names(s)})
    ]
    if deciding:
        raise InputError(
            f"{_names(deciding[0])[0]} decides, and its scores are of the cases as they were. Pass that "
            "scorer again, as in rescore([scorer], cases=...), or name others in pass_on."
        )
    for trial in trials:
        trial.scores = ()
    names = ", ".join(sorted({_names(score)[0] for score in scores}))
    return (
        [f"The changed cases have no score from {names}. Pass a scorer again to renew it."] if names else []
    )


def _job(
    old: RunRecord,
    trials: list[Trial],
    options: Options,
    *,
    match: bool,
    checks: bool = True,
    unmatched: Collection[int] = (),
) -> Job:
    run, scores = old.experiment, _distinct_scores(trials)
    scoring = dataclasses.replace(
        scoring_of(run.style, options, run.threshold),
        kept=list(dict.fromkeys(name for score in scores for name in _names(score))),
        kept_scales={score.metric: score.scale for score in scores},
        redacted=run.redacted,
        extracted=run.extract is not None,
        match=match,
        checks=checks,
        unmatched=unmatched,
    )
    job = new_job(old.cases, scoring, options)
    job.answered = trials
    return job


def _distinct_scores(trials: Iterable[Trial]) -> Collection[Score]:
    return {id(score): score for trial in trials for score in trial.scores}.values()


def _unmatched(old: RunRecord) -> set[int]:
    """Return the rows of the cases in which one of their own evaluators took the place of `exact_match`."""
    rows = {t.row for t in old.trials if old.cases.get("evaluators", t.row) and t.status not in UNANSWERED}
    return rows - {t.row for t in old.trials if t.row in rows and t.score("exact_match")}


def _names(score: Score) -> list[str]:
    if score.evaluator == BUILTIN_EVALUATOR:
        return [score.metric]
    return [score.evaluator or score.metric, score.metric]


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


def _stale(trials: Iterable[Trial]) -> list[str]:
    names = ", ".join(
        sorted({score.evaluator for score in _distinct_scores(trials)} - {BUILTIN_EVALUATOR, ""})
    )
    return [f"Scores from before extract changed: {names}. Pass a scorer again to renew it."] if names else []
