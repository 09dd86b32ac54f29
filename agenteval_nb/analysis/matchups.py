"""Which answer of one run is set against which of another, and which cannot be shown to a judge."""

from typing import NamedTuple

import numpy as np

from .._util.errors import InputError
from .._util.secrets import PLACEHOLDER, REDACTED
from ..datasets.load import sample_rows
from ..model.trial import ENVIRONMENT_ERROR, UNANSWERED, Trial
from ..scorers.builtin.matching import as_text, is_blank
from ..scorers.builtin.reference import reply_of
from ..tables.clusters import clusters_of, joined
from ..tables.tables import Tables
from .comparability import Side, caveats, obstacles
from .intervals import picked
from .measure import Measure
from .pairing import Pairs, why_none_shared

_MASKED = "the input or an answer was masked or redacted when its run was saved"
_NOT_THE_AGENTS = "a provider's limit or a failed environment kept a run from answering"


class Matchup(NamedTuple):
    """One attempt of each run at the same case.

    Attributes:
        case: The case's place in `Matchups.rows`.
        trials: The positions of the new and of the old trial in their runs.
        answers: What each said, or None if it crashed or said nothing.
        withheld: Why no judge is asked and neither wins, if so.
    """

    case: int
    attempt: int
    trials: tuple[int, int]
    input: object
    answers: tuple[object, object]
    withheld: str | None


class Matchups:
    """The answers of two runs to the cases that they share.

    Each attempt meets the other run's attempt of the same rank. A run with fewer starts again at its first.

    Attributes:
        rows: For each case, its row in the new run.
        every: The matchups, by case and then attempt.
        clustered_by: The column whose groups are the unit, if there is one.
        clusters: For each case, its cluster. None if each is alone.
        obstacles: What about the two runs prevents a verdict, as clauses.
        caveats: What else a reader should know about them, as sentences.

    Raises:
        InputError: If a run has no answers, or they share no case that can be judged.
    """

    def __init__(
        self,
        new: Tables,
        old: Tables,
        pairs: Pairs,
        sample: int | None = None,
        clustered_by: str | None = None,
    ) -> None:
        for run in (new, old):
            if run.trials and all(t.output is None and not (t.failure_type or t.error) for t in run.trials):
                raise InputError(f"The run {run.experiment.name} has no answers to judge.")
        if not len(pairs.new):
            raise InputError(why_none_shared(new, old, pairs))
        sides = _side("this run", new, pairs.new), _side("the baseline", old, pairs.old)
        self.obstacles, self.caveats = obstacles(*sides, pairs), list(caveats(*sides, pairs))
        kept = slice(None) if sample is None else sample_rows(new.cases.take(pairs.new.tolist()), sample)
        self.rows, old_rows = pairs.new[kept], pairs.old[kept]
        self.clustered_by = clustered_by or new.experiment.clustered_by or old.experiment.clustered_by
        self.clusters = joined(
            _clusters(new, self.rows, clustered_by), _clusters(old, old_rows, clustered_by)
        )
        marks = [(PLACEHOLDER, *REDACTED * run.experiment.redacted) for run in (new, old)]
        self.every: list[Matchup] = []
        for case, (ours, theirs) in enumerate(zip(_attempts(new, self.rows), _attempts(old, old_rows))):
            for rank in range(max(len(ours), len(theirs))):
                at = ours[rank % len(ours)], theirs[rank % len(theirs)]
                shown = _shown([new.trials[at[0]], old.trials[at[1]]], marks)
                self.every.append(Matchup(case, rank + 1, at, *shown))
        if all(matchup.withheld for matchup in self.every):
            raise InputError(
                f"No case can be judged: {self.every[0].withheld}. Use the results that evaluate returned, "
                "or run the agent again."
            )


def _side(name: str, run: Tables, rows: np.ndarray) -> Side:
    """A measure that no scorer gave, since how each run was scored does not matter to a judge."""
    return Side(name, Measure(run, "", np.zeros(len(run.trials))), rows)


def _clusters(run: Tables, rows: np.ndarray, by: str | None) -> np.ndarray | None:
    return picked(run.clusters if by is None else clusters_of(run.cases, by, run.experiment.redacted), rows)


def _attempts(run: Tables, rows: np.ndarray) -> list[list[int]]:
    """Return the positions of each case's finished trials."""
    found: dict[int, list[int]] = {row: [] for row in rows.tolist()}
    for at, trial in enumerate(run.trials):
        if trial.status != "cancelled" and trial.row in found:
            found[trial.row].append(at)
    return list(found.values())


def _shown(
    trials: list[Trial], marks: list[tuple[str, ...]]
) -> tuple[object, tuple[object, object], str | None]:
    """Return the input and the answers for a judge, and why it is not to see them, if it is not."""

    def is_whole(value: object, placeholders: tuple[str, ...]) -> bool:
        text = as_text(value)
        return not any(mark in text for mark in placeholders)

    answers = _answer_of(trials[0]), _answer_of(trials[1])
    inputs = [trial.input for trial, own in zip(trials, marks) if is_whole(trial.input, own)]
    silent = [trial for trial, answer in zip(trials, answers) if answer is None]
    if any(trial.provider_limited or trial.failure_type == ENVIRONMENT_ERROR for trial in silent):
        return None, answers, _NOT_THE_AGENTS
    if not silent and not (inputs and all(map(is_whole, answers, marks))):
        return None, answers, _MASKED
    return next(iter(inputs), trials[0].input), answers, None


def _answer_of(trial: Trial) -> object:
    """Return the whole reply without its reasoning, or all that was said if the user spoke several times."""
    if trial.status in UNANSWERED or is_blank(reply := reply_of(trial)):
        return None
    said = [m for m in trial.transcript or () if m.get("role") in ("user", "assistant") and m.get("content")]
    if sum(message["role"] == "user" for message in said) < 2:
        return reply
    return "\n\n".join(f"{message['role']}: {as_text(message['content'])}" for message in said)
