"""Which trials of a resumed run are kept, scored again or repeated."""

import dataclasses
import operator
from collections.abc import Collection, Iterable

from .._util.dependencies import STATE
from .._util.errors import InputError
from .._util.secrets import PLACEHOLDER
from .._util.values import to_text
from ..engine.job import Job
from ..model.caseset import CaseSet
from ..model.experiment import Experiment, Labels, RunRecord, describe_changes, now
from ..model.fields import fields_of
from ..model.trial import UNANSWERED, Trial, spend_of
from ..scorers.protocol import Scores
from ..store.redact.rewrite import PLACEHOLDERS

_FIELDS = tuple(fields_of(Trial))
_VALUES = operator.attrgetter(*_FIELDS)
_CARRIED = ("id", "name", "created_at", "duration_ms", "notes", "unseen", "other_spend")


class CannotScoreAgain(InputError):
    """A run cannot be resumed, because its answers would need new scores and some of their text is gone."""


@dataclasses.dataclass
class Opening:
    """A run just before its first trial.

    Attributes:
        waiting: The trials that a resume is to do again. Until it has, errors stand as they were, and
            the others as cancelled.
        errors: Those of them that are errors, by id.
        forfeits: For each error that is to get a new answer, and lose its label, the dollars of its old one.
        from_redacted: Whether the trials that it keeps are redacted.
        notes: What to tell the user.
        had_stopped: Whether it continues a run that stopped early.
    """

    experiment: Experiment
    labels: Labels
    waiting: list[Trial] = dataclasses.field(default_factory=list)
    errors: dict[int, Trial] = dataclasses.field(default_factory=dict)
    forfeits: dict[int, float] = dataclasses.field(default_factory=dict)
    from_redacted: bool = False
    notes: list[str] = dataclasses.field(default_factory=list)
    had_stopped: bool = False

    def standing(self, job: Job) -> list[Trial]:
        """Return the trials that the run starts from."""
        return [*job.finished, *self.waiting]

    def replaced(self, trials: Iterable[Trial]) -> set[int]:
        """Return the ids of the errors whose replacements are among these trials, and have finished."""
        if not self.errors:
            return set()
        return {t.id for t in trials if t.id in self.errors and t.status != "cancelled"}

    def merged(self, trials: list[Trial]) -> list[Trial]:
        """Return the run's trials, given those that it has finished or cancelled."""
        if not self.waiting:
            return trials
        left = map(self.errors.__getitem__, self.errors.keys() - self.replaced(trials))
        return sorted({t.id: t for t in (*self.waiting, *trials, *left)}.values(), key=lambda t: t.id)

    def after_replacing(self, run: Experiment, replaced: Collection[int]) -> Experiment:
        """Return the experiment with these errors counted as rerun, and their cost as discarded."""
        discarded = sum(self.forfeits.get(trial_id, 0.0) for trial_id in replaced)
        return dataclasses.replace(
            run, reruns=run.reruns + len(replaced), earlier_spend=run.earlier_spend + discarded
        )


def carry_over(old: RunRecord, run: Experiment, job: Job, rerun_errors: bool, spent: float = 0.0) -> Opening:
    """Change `job` to do only what is left of `old`. `spent` is what the database counted for it."""
    before, changes = old.experiment, run.changes_since(old.experiment)
    outside = sum(before.other_spend.values())
    job.spent = max(spent, before.earlier_spend + outside + spend_of(old.trials, run.live))
    plan = _Sorter(old, job, changes.graders, rerun_errors)
    for trial in old.trials:
        plan.place(trial)
    job.finished, job.answered = plan.finished, [*plan.to_score, *plan.recorded.values()]
    job.redone = plan.redone
    job.pipeline.reuse(plan.good_scores)
    opening = plan.opening
    opening.had_stopped = before.status == "stopped"
    lost = job.spent - outside - spend_of(opening.standing(job), run.live)
    opening.experiment = dataclasses.replace(
        run,
        **{field: getattr(before, field) for field in _CARRIED},
        resumed_at=now(),
        stop_early=run.stop_early or before.stop_early,
        baseline_id=run.baseline_id or before.baseline_id,
        variant=before.variant if run.variant is None else run.variant,
        reruns=before.reruns + plan.outdated_errors,
        earlier_spend=lost if lost > 1e-9 else 0.0,
        fingerprints=_with_known_state(run, before, changes.graders),
    )
    opening.notes = [*_new_scorers(job), *changes.unchecked]
    if changes.graders:
        changed = describe_changes(changes.graders)
        opening.notes.append(f"{changed} changed, so earlier answers were scored again where they could be.")
    return opening


class _Sorter:
    """Sorts an earlier run's trials into those that are kept, scored again, and answered again.

    Attributes:
        recorded: The answers on record, by id, that the earlier run did not reach.
        good_scores: For each trial that is scored again, the scores that need not be paid for again.
        redone: The ids of the errors that are repeated.
        outdated_errors: How many errors are repeated without standing until then, since a scorer changed.
    """

    def __init__(self, old: RunRecord, job: Job, changed: Collection[str], rerun_errors: bool) -> None:
        self._old, self._job, self._changed, self._rerun_errors = old, job, changed, rerun_errors
        self.opening = Opening(old.experiment, dict(old.labels), from_redacted=old.experiment.redacted)
        self.recorded = {trial.id: trial for trial in job.answered}
        self.finished: list[Trial] = []
        self.to_score: list[Trial] = []
        self.good_scores: dict[int, Scores] = {}
        self.redone: set[int] = set()
        self.outdated_errors = 0

    def place(self, trial: Trial) -> None:
        cancelled = trial.status == "cancelled"
        crashed = self._job.agent is not None and trial.status in UNANSWERED
        rerun = self._rerun_errors and not cancelled and (crashed or is_broken(trial))
        outdated = not crashed and self._is_outdated(trial, deciding_only=False)
        answer = self.recorded.pop(trial.id, None)
        if not (cancelled or rerun or outdated):
            return self._keep(trial)
        if answer is None and not self._job.pipeline.needs_env:
            answer = _answer_of(trial, self._old, self._job.cases)
            if answer is None and not (cancelled or rerun):
                self._refuse_if_deciding(trial)
                return self._keep(trial)
        if answer is not None:
            self._score_again(trial, answer)
        if rerun:
            self.redone.add(trial.id)
        if rerun and not outdated:
            return self._leave_standing(trial, answer is None)
        self.outdated_errors += rerun
        return self._leave_cancelled(trial, answer)

    def _is_outdated(self, trial: Trial, deciding_only: bool) -> bool:
        if not self._changed or "extract" in self._changed:
            return bool(self._changed)
        return any(s.evaluator in self._changed and (s.required or not deciding_only) for s in trial.scores)

    def _refuse_if_deciding(self, trial: Trial) -> None:
        if self._is_outdated(trial, deciding_only=True):
            raise CannotScoreAgain(
                f"{', '.join(self._changed)} has changed, and the answers of run {self._old.experiment.id} "
                "that were stored with a placeholder cannot be scored again."
            )

    def _keep(self, trial: Trial) -> None:
        self.finished.append(moved(trial, self._old.cases, self._job.cases))

    def _score_again(self, trial: Trial, answer: Trial) -> None:
        answer.side_spans = trial.side_spans
        scores = () if "extract" in self._changed else trial.scores
        self.good_scores[trial.id] = tuple(s for s in scores if s.evaluator not in self._changed)
        self.to_score.append(answer)

    def _leave_standing(self, trial: Trial, needs_answer: bool) -> None:
        self.opening.errors[trial.id] = error = moved(trial, self._old.cases, self._job.cases)
        self.opening.waiting.append(error)
        if needs_answer:
            self.opening.forfeits[trial.id] = spend_of([trial], self._job.agent is not None)

    def _leave_cancelled(self, trial: Trial, answer: Trial | None) -> None:
        if answer is None:
            self.opening.labels.pop(trial.id, None)
        stand_in = (
            Trial(self._job.cases, trial.row, trial.id, trial.attempt) if answer is None else copy_of(answer)
        )
        stand_in.status, stand_in.passed, stand_in.scores = "cancelled", None, ()
        self.opening.waiting.append(stand_in)


def _with_known_state(
    run: Experiment, before: Experiment, changed: Collection[str]
) -> dict[str, dict[str, str]]:
    """Return a run's fingerprints, with what its earlier part found to be state."""
    known = {owner: parts for owner, parts in before.fingerprints.items() if owner not in changed}
    return known | {
        owner: parts | {name: mark for name, mark in known.get(owner, {}).items() if mark == STATE}
        for owner, parts in run.fingerprints.items()
    }


def is_broken(trial: Trial) -> bool:
    """Whether a scorer, or the function given as `extract`, raised or hung."""
    extract_broke = trial.failure_type == "no_answer" and trial.error is not None
    return extract_broke or any(score.error is not None for score in trial.scores)


def copy_of(trial: Trial) -> Trial:
    """Return a shallow copy, several times faster than `copy.copy` does."""
    copied = Trial.__new__(Trial)
    for field, value in zip(_FIELDS, _VALUES(trial)):
        setattr(copied, field, value)
    return copied


def moved(trial: Trial, old: CaseSet, new: CaseSet) -> Trial:
    """Return a copy of a trial that refers to the cases as they were given, not as they were stored."""
    moved = copy_of(trial)
    moved.cases = new
    if trial.input is old.inputs[trial.row]:
        moved.input = new.inputs[trial.row]
    if trial.expected is old.expected[trial.row]:
        moved.expected = new.expected[trial.row]
    return moved


def has_placeholder(trial: Trial, redacted: bool) -> bool:
    """Whether a stored answer lacks some of its text, and so must not be graded.

    Only personal data, not a masked key, is something that checks look for in a tool's arguments or result.
    """
    steps = [(span.input, span.output) for span in trial.spans] if redacted else []
    marks = set(PLACEHOLDERS.findall(to_text([trial.output, trial.transcript, steps])))
    return bool(marks) if redacted else PLACEHOLDER in marks


def _answer_of(trial: Trial, old: RunRecord, cases: CaseSet) -> Trial | None:
    """Return a live trial ready to be scored again, or None if the agent has to answer again."""
    if trial.status in UNANSWERED or trial.latency_ms is None:
        return None
    if trial.status == "cancelled" and trial.output is None:
        return None
    if has_placeholder(trial, old.experiment.redacted):
        return None
    again = moved(trial, old.cases, cases)
    again.status, again.passed, again.scores, again.answer = "unscored", None, (), trial.output
    again.failure_type = again.error = None
    return again


def _new_scorers(job: Job) -> list[str]:
    seen = {score.evaluator for trial in job.finished for score in trial.scores}
    new = [scorer.name for scorer in job.pipeline.added if scorer.name not in seen]
    if not (new and job.finished):
        return []
    return [f"Trials from before the resume have no score from {', '.join(new)}. rescore() adds it."]
