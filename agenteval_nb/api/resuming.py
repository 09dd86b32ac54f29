"""`resume=`: which run may be continued, and what keeps any other from it."""

import dataclasses
import hashlib
import operator
from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json

from .._util.errors import InputError
from .._util.fingerprint import changed_parts, public_names
from .._util.secrets import mask_value
from .._util.values import digest, jsonable, quote
from ..engine.job import Job
from ..model.experiment import AGENT, AGENT_SIDE, Experiment, RunRecord, describe_changes
from ..model.trial import UNANSWERED, Trial
from ..store.format.trials import encode_trials
from ..store.sqlite.database import Database
from ..store.sqlite.rows import stored_experiment
from .carry_over import is_broken

_OPAQUE = {"dataset_version": "the cases differ", "agent_source": "the agent's source differs"}
_ON_RECORD = operator.attrgetter(
    *("row", "attempt", "input", "expected", "output", "latency_ms", "reported_cost"),
    *("transcript", "trace", "own_metadata", "own_retrieved_docs"),
)
_STEP_ON_RECORD = operator.attrgetter(
    "kind", "name", "status", "input", "output", "duration_ms", "input_tokens", "output_tokens", "cost_usd"
)
_NAMES = {
    "deciders": "what a pass depends on",
    "agent_version": "version",
    "redacted": "redact",
    "style": "the entry point",
    "live": "whether an agent is called",
}


def fingerprint(run: Experiment, job: Job) -> str:
    """Return a digest of a planned run's options, cases and recorded answers."""
    answers = None if run.live else hashlib.sha256(to_json(encode_trials(job.answered))).hexdigest()
    return digest([digest(run.settings()), run.dataset_version, run.style, run.redacted, answers])


def differences(old: Experiment, new: Experiment) -> list[str]:
    """Return, in words, what keeps a planned run from continuing an old one."""
    if old.subset or old.rescored_from:
        return ["it is a subset" if old.subset else f"it is a rescoring of run {old.rescored_from}"]
    if old.agent_version != new.agent_version:
        return list(_changes("agent_version", old.agent_version, new.agent_version))
    found = [] if old.fingerprint == new.fingerprint else _different_options(old, new)
    changed, others = _different_agent(old, new), [w for w in found if w != _OPAQUE["agent_source"]]
    if (changed or others != found) and old.python not in ("", new.python):
        return [
            *others,
            f"Python was {old.python} and is now {new.python}, so the agent's code cannot be compared. "
            f"If it is the same, pass resume={old.id!r} with a version=",
        ]
    return [*others, f"{describe_changes(changed)} changed"] if changed else found


def _different_agent(old: Experiment, new: Experiment) -> dict[str, list[str]]:
    """Across releases of Python all code counts as changed, since a resume must be sure."""
    if AGENT not in old.fingerprints:
        return {}
    both = [owner for owner in AGENT_SIDE if owner in old.fingerprints and owner in new.fingerprints]
    changed = {owner: changed_parts(old.fingerprints[owner], new.fingerprints[owner]) for owner in both}
    return new.changes_since(old).agent | {o: public_names(names) for o, names in changed.items() if names}


def _different_options(old: Experiment, new: Experiment) -> list[str]:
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


def differences_from(record: RunRecord, new: Experiment, job: Job) -> list[str]:
    """Like `differences`, for a run that was picked out. Recorded answers without a digest are compared."""
    old = record.experiment
    if old.live and old.agent_version is None and new.agent_version is not None:  # the user vouches for it
        old = dataclasses.replace(old, agent_version=new.agent_version, fingerprint=None, fingerprints={})
    found = differences(
        dataclasses.replace(old, dataset_version=old.dataset_version or record.cases.digest), new
    )
    if found or old.fingerprint is not None or new.live:
        return found
    given = {trial.id: trial for trial in job.answered}
    same = (trial.id in given and _is_scored_form_of(trial, given[trial.id]) for trial in record.trials)
    return [] if old.planned_trials == new.planned_trials and all(same) else ["the recorded answers differ"]


def _is_scored_form_of(earlier: Trial, given: Trial) -> bool:
    """Whether a trial of an earlier run has all that a recording says, its steps and own scores included."""
    if earlier.status == "cancelled":  # it is taken from the recording again
        return True
    scores = {(score.name, score.value) for score in earlier.scores}
    same_scores = all((score.name, score.value) in scores for score in given.scores)
    return same_scores and as_stored(_recorded(earlier)) == as_stored(_recorded(given))


def _recorded(trial: Trial) -> list[object]:
    crash = (trial.status, trial.failure_type, trial.error) if trial.status in UNANSWERED else None
    return [_ON_RECORD(trial), crash, [_STEP_ON_RECORD(span) for span in trial.spans]]


def as_stored(value: object) -> object:
    """Return a value as a saved run would give it back."""
    return mask_value(jsonable(value))


def refuse_different(record: RunRecord, new: Experiment, job: Job) -> None:
    """Raise `InputError`, naming what differs, unless the planned run can continue `record`."""
    if found := differences_from(record, new, job):
        raise InputError(f"Run {record.experiment.id} cannot be resumed: {'; '.join(found)}.")


def unfinished(
    database: Database, run: Experiment, rerun_errors: bool
) -> tuple[list[Experiment], str | None]:
    """Return the runs that `resume=True` may continue, latest first.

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
        if latest and latest not in left and any(map(is_broken, database.load(latest.id).trials)):
            left.insert(0, latest)
    if not left:
        return [], None
    same = [old for old in left if not differences(old, run)]
    return same, f"in run {left[0].id}, {'; '.join(differences(left[0], run))}"
