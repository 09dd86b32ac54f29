"""`rescore(cases=...)`: putting a run's answers under corrected cases."""

import dataclasses
from typing import NamedTuple

from .._util.errors import InputError
from ..datasets.editing import pair_rows
from ..datasets.load import cases_to_run
from ..model.case import LABELS
from ..model.caseset import CaseSet
from ..model.experiment import RunRecord
from .carry_over import copy_of
from .resuming import as_stored

_ASKED = ("input", "choices", "turns", "simulated_user")


class Corrected(NamedTuple):
    """A run under corrected cases, before it is scored again.

    Attributes:
        changed: The rows of the cases that now demand something else of an answer.
    """

    record: RunRecord
    changed: set[int]


def under_cases(old: RunRecord, source: object) -> Corrected:
    """Return a run with other cases in place of its own. Cases that only one side has are left out.

    Raises:
        InputError: If a case asks the agent something else, or no case is the run's.
    """
    given = cases_to_run(source)
    places = _places(old.cases, given)
    if not places:
        raise InputError(f"None of the cases in {given.name} is among those of {old.experiment.name}.")
    cases, rows = given.take(places.values()), {before: row for row, before in enumerate(places)}
    changed = {row for before, row in rows.items() if _demands_differ(old.cases, before, cases, row)}
    trials = [copy_of(trial) for trial in old.trials if trial.row in rows]
    for trial in trials:
        row = rows[trial.row]
        if row in changed or trial.expected is old.cases.expected[trial.row]:
            trial.expected = cases.expected[row]
        if trial.input is old.cases.inputs[trial.row]:
            trial.input = cases.inputs[row]
        if row in changed:  # the scores of evaluators that the case named go with its old form
            named = {config.name for config in old.cases.get("evaluators", trial.row) or ()}
            trial.scores = tuple(score for score in trial.scores if score.evaluator not in named)
        trial.cases, trial.row = cases, row
    run = old.experiment
    dropped = (len(old.cases) - len(cases)) * run.attempts if run.live else len(old.trials) - len(trials)
    run = dataclasses.replace(
        run,
        dataset_name=given.name,
        dataset_version=None,
        planned_trials=len(trials) if run.subset else run.planned_trials - dropped,
        notes=[*run.notes, _summary(len(changed), len(old.cases) - len(cases), len(given) - len(cases))],
    )
    kept = {trial.id for trial in trials}
    labels = {trial_id: labels for trial_id, labels in old.labels.items() if trial_id in kept}
    return Corrected(RunRecord(run, cases, trials, labels), changed)


def _places(old: CaseSet, new: CaseSet) -> dict[int, int]:
    """Return the row in `new` of each case of `old`, in the order of `old`."""
    places = {before: row for row, before in pair_rows(new, old).items()}
    taken = set(places.values())
    left = {str(id): row for row, id in enumerate(new.ids) if row not in taken}
    places |= {
        before: left[str(id)] for before, id in enumerate(old.ids) if before not in places and str(id) in left
    }
    return dict(sorted(places.items()))


def _demands_differ(old: CaseSet, before: int, new: CaseSet, row: int) -> bool:
    was, now = old.fields(before), new.fields(row)
    unequal = (name for name in was | now if name not in LABELS and was.get(name) is not now.get(name))
    fields = [name for name in unequal if as_stored(was.get(name)) != as_stored(now.get(name))]
    asked = (*_ASKED, "max_turns") if "simulated_user" in was else _ASKED
    if field := next((name for name in fields if name in asked), None):
        masked = (
            " The run's own was stored with a placeholder." if old.placeholders and old.masked(before) else ""
        )
        raise InputError(
            f"Case {new.ids[row]!r} has another {field} than the one that the agent answered, so its answer "
            f"cannot be scored again.{masked} Run the agent on it, or drop() it."
        )
    return bool(fields)


def _summary(changed: int, dropped: int, added: int) -> str:
    counts = {"changed": changed, "dropped": dropped, "left out for having no answer": added}
    listed = ", ".join(f"{number:,} {what}" for what, number in counts.items() if number)
    return f"Scored again with corrected cases: {listed or 'none demands anything else'}."
