"""`resume=`: which run may be continued, and which of its trials are kept, scored again or repeated."""

from __future__ import annotations

import dataclasses
import hashlib
import operator
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic_core import to_json

from .._util.errors import InputError
from .._util.secrets import PLACEHOLDER
from .._util.values import digest, jsonable, quote, to_text
from ..engine.job import Job
from ..model.caseset import CaseSet
from ..model.experiment import Experiment, Labels, RunRecord, now
from ..model.fields import fields_of
from ..model.trial import UNANSWERED, Trial, spend_of
from ..store.format.trials import encode_trials
from ..store.redact.rewrite import PLACEHOLDERS
from ..store.sqlite.database import Database
from ..store.sqlite.rows import stored_experiment

_FIELDS = tuple(fields_of(Trial))
_VALUES = operator.attrgetter(*_FIELDS)
_OPAQUE = {"dataset_version": "the cases differ", "agent_source": "the agent's source differs"}
_NAMES = {
    "deciders": "what decides",
    "redacted": "redact",
    "style": "the entry point",
    "live": "whether an agent is called",
}


@dataclasses.dataclass
class Opening:
    """A run just before its first trial.

    Attributes:
        waiting: The trials that a resume is to do again. Until it has, errors stand as they were, and
            the others as cancelled.
        forfeits: For each error that is to get a new answer, and lose its label, the dollars of its old one.
        from_redacted: Whether the trials that it keeps are redacted.
        notes: What to tell the user.
    """

    experiment: Experiment
    labels: Labels
    waiting: list[Trial] = dataclasses.field(default_factory=list)
    from_redacted: bool = False
    notes: list[str] = dataclasses.field(default_factory=list)
    forfeits: dict[int, float] = dataclasses.field(default_factory=dict)

    def merged(self, trials: list[Trial]) -> list[Trial]:
        """Return the run's trials, given those that it has finished or cancelled."""
        if not self.waiting:
            return trials
        errors = self._errors_left(trials)
        return sorted({t.id: t for t in (*self.waiting, *trials, *errors)}.values(), key=lambda t: t.id)

    def _errors_left(self, trials: Iterable[Trial]) -> list[Trial]:
        finished = {trial.id for trial in trials if trial.status != "cancelled"} if self.waiting else ()
        return [trial for trial in self.waiting if trial.status != "cancelled" and trial.id not in finished]

    def settled(self, trials: Iterable[Trial]) -> dict[str, Any]:
        """Return `reruns` and `earlier_spend` as they turned out, and drop the labels of replaced answers."""
        left, errors = {trial.id for trial in self._errors_left(trials)}, self._errors_left(())
        replaced = self.forfeits.keys() - left
        for trial_id in replaced:
            self.labels.pop(trial_id, None)
        return {
            "reruns": self.experiment.reruns + len(errors) - len(left),
            "earlier_spend": self.experiment.earlier_spend + sum(map(self.forfeits.__getitem__, replaced)),
        }


def fingerprint(run: Experiment, job: Job) -> str:
    """Return a digest of a planned run's version, cases and recorded answers."""
    answers = None if run.live else hashlib.sha256(to_json(encode_trials(job.answered))).hexdigest()
    return digest([run.version, run.dataset_version, run.style, run.redacted, answers])


def differences(old: Experiment, new: Experiment) -> list[str]:
    """Return, in words, what keeps a planned run from continuing an old one."""
    if old.subset or old.rescored_from:
        return ["it is a subset" if old.subset else f"it is a rescoring of run {old.rescored_from}"]
    if old.fingerprint == new.fingerprint:
        return []
    redacted = old.redacted or new.redacted  # what was redacted can only be compared in that form
    before, after = (stored_experiment(dataclasses.replace(run, redacted=redacted)) for run in (old, new))
    before["redacted"], after["redacted"] = old.redacted, new.redacted
    found = [
        words
        for field in dict.fromkeys(["dataset_version", *new.settings(), *_NAMES])
        if before[field] != after[field]
        for words in _changes(field, before[field], after[field])
    ]
    if found or old.fingerprint is None:
        return found
    return ["a redacted setting differs" if new.live else "the recorded answers differ"]


def _changes(field: str, before: Any, after: Any) -> Iterator[str]:
    if field in _OPAQUE:
        yield _OPAQUE[field]
    elif field == "config":
        for key in {**before, **after}:
            if key not in before or key not in after or before[key] != after[key]:
                yield from _changes(f"config[{key!r}]", before.get(key), after.get(key))
    else:
        yield f"{_NAMES.get(field, field)} was {quote(before, 60)} and is now {quote(after, 60)}"


def refuse_different(old: Experiment, new: Experiment, job: Job, record: RunRecord) -> None:
    """Raise `InputError`, naming what differs, unless the planned run can continue `record`."""
    found = differences(
        dataclasses.replace(old, dataset_version=old.dataset_version or record.cases.digest), new
    )
    if not found and old.fingerprint is None and not new.live:
        answers = {trial.id: jsonable(trial.output) for trial in job.answered}
        if any(t.id not in answers or answers[t.id] != jsonable(t.output) for t in record.trials):
            found = ["the recorded answers differ"]
    if found:
        raise InputError(f"Run {old.id} cannot be resumed: {'; '.join(found)}.")


def unfinished(database: Database, run: Experiment, rerun_errors: bool) -> tuple[list[str], str | None]:
    """Return the ids of the runs that `resume=True` may continue, latest first.

    Also return why the latest unfinished run of the name is not among them, or None if there is no such run.
    """
    name = stored_experiment(run)["name"]
    named = [row for row in database.runs(name) if not row.growing and not row.experiment.rescored_from][::-1]
    left = [
        row.experiment
        for row in named
        if row.experiment.status != "completed"
        or (rerun_errors and any(map(row.totals.counts.get, (*UNANSWERED, "score_error"))))
    ]
    if rerun_errors:  # a broken scorer that decides nothing shows only in the trials
        latest = next((row.experiment for row in named if not differences(row.experiment, run)), None)
        if latest and latest not in left and any(map(_is_broken, database.load(latest.id).trials)):
            left.insert(0, latest)
    if not left:
        return [], None
    # Without a fingerprint, recorded answers could only be compared by reading every trial.
    same = [old.id for old in left if not differences(old, run) and (old.fingerprint or run.live)]
    return same, f"in run {left[0].id}, {'; '.join(differences(left[0], run)) or 'the answers may differ'}"


def carry_over(old: RunRecord, run: Experiment, job: Job, rerun_errors: bool, spent: float = 0.0) -> Opening:
    """Change `job` to do only what is left of `old`. `spent` is what the database counted for it."""
    before, fresh = old.experiment, {trial.id: trial for trial in job.answered}
    job.spent = max(spent, before.earlier_spend + spend_of(old.trials, run.live))
    finished, answered, waiting, reruns = [], [], [], before.reruns
    labels, good_scores, forfeits = dict(old.labels), {}, {}
    changed = run.changed_scorers(before)
    for trial in old.trials:
        crashed = run.live and trial.status in UNANSWERED
        rerun = rerun_errors and trial.status != "cancelled" and (crashed or _is_broken(trial))
        outdated = (
            changed
            and not crashed
            and ("extract" in changed or any(s.evaluator in changed for s in trial.scores))
        )
        if trial.status != "cancelled" and not rerun and not outdated:
            fresh.pop(trial.id, None)
            finished.append(_moved(trial, old.cases, job.cases))
            continue
        again = fresh.pop(trial.id, None)
        if again is None and not job.pipeline.needs_env:
            again = _answer_of(trial, old, job.cases)
        if (
            again is None
            and outdated
            and not (rerun or job.pipeline.needs_env)
            and trial.status != "cancelled"
        ):
            if "extract" in changed or any(s.required and s.evaluator in changed for s in trial.scores):
                raise InputError(
                    f"Run {before.id} cannot be resumed: {', '.join(changed)} has changed, and answers that "
                    "were stored with a placeholder cannot be scored again."
                )
            finished.append(_moved(trial, old.cases, job.cases))
            continue
        if again is not None:
            again.side_spans = trial.side_spans
            kept_scores = () if "extract" in changed else trial.scores
            good_scores[trial.id] = tuple(score for score in kept_scores if score.evaluator not in changed)
            answered.append(again)
        if rerun and not outdated:
            waiting.append(_moved(trial, old.cases, job.cases))
            if again is None:
                forfeits[trial.id] = spend_of([trial], run.live)
            continue
        reruns += rerun
        if again is None:
            labels.pop(trial.id, None)
        stand_in = Trial(job.cases, trial.row, trial.id, trial.attempt) if again is None else copy_of(again)
        stand_in.status, stand_in.passed, stand_in.scores = "cancelled", None, ()
        waiting.append(stand_in)
    job.finished, job.answered = finished, [*answered, *fresh.values()]
    notes = _new_scorers(job)
    notes += [
        f"{name} has changed, so earlier answers were scored again where they could be." for name in changed
    ]
    job.pipeline.reuse(good_scores)
    lost = job.spent - spend_of([*finished, *waiting], run.live)
    kept = {
        field: getattr(before, field)
        for field in ("id", "name", "created_at", "duration_ms", "notes", "unseen")
    }
    run = dataclasses.replace(
        run, **kept, resumed_at=now(), reruns=reruns, earlier_spend=lost if lost > 1e-9 else 0.0
    )
    return Opening(run, labels, waiting, before.redacted, notes, forfeits)


def _is_broken(trial: Trial) -> bool:
    """Whether a scorer, or the function given as `extract`, raised or hung."""
    extract_broke = trial.failure_type == "no_answer" and trial.error is not None
    return extract_broke or any(score.error is not None for score in trial.scores)


def copy_of(trial: Trial) -> Trial:
    """Return a shallow copy, several times faster than `copy.copy` does."""
    copied = Trial.__new__(Trial)
    for field, value in zip(_FIELDS, _VALUES(trial)):
        setattr(copied, field, value)
    return copied


def _moved(trial: Trial, old: CaseSet, new: CaseSet) -> Trial:
    """Return a copy of a trial that refers to the cases as they were given, not as they were stored."""
    moved = copy_of(trial)
    moved.cases = new
    if trial.input is old.inputs[trial.row]:
        moved.input = new.inputs[trial.row]
    if trial.expected is old.expected[trial.row]:
        moved.expected = new.expected[trial.row]
    return moved


def _answer_of(trial: Trial, old: RunRecord, cases: CaseSet) -> Trial | None:
    """Return a live trial ready to be scored again, or None if the agent has to answer again."""
    if trial.status in UNANSWERED or trial.latency_ms is None:
        return None
    if trial.status == "cancelled" and trial.output is None:
        return None
    # A placeholder must not be graded. Only personal data, not a masked key, is something that checks
    # look for in a tool's arguments or result.
    steps = [(span.input, span.output) for span in trial.spans] if old.experiment.redacted else []
    marks = set(PLACEHOLDERS.findall(to_text([trial.output, trial.transcript, steps])))
    if marks if old.experiment.redacted else PLACEHOLDER in marks:
        return None
    again = _moved(trial, old.cases, cases)
    again.status, again.passed, again.scores, again.answer = "unscored", None, (), trial.output
    again.failure_type = again.error = None
    return again


def _new_scorers(job: Job) -> list[str]:
    seen = {score.evaluator for trial in job.finished for score in trial.scores}
    new = [scorer.name for scorer in job.pipeline.added if scorer.name not in seen]
    if not (new and job.finished):
        return []
    return [f"Trials from before the resume have no score from {', '.join(new)}. rescore() adds it."]
