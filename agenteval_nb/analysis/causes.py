"""Kinds of failure that call for another remedy than changing the agent's prompt."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ..model.trial import Trial
from ..scorers.builtin.matching import holds_reference
from ..scorers.builtin.retrieval import relevant_found
from ..scorers.builtin.tools import expected_tools_of
from ..tables.tables import Tables

FAILURE_WORDS = {
    "no_answer": "no answer was found in the output",
    "empty_output": "the output is empty",
    "token_limit": "the reply was cut off at the token limit",
    "filtered": "the reply was blocked by a content filter",
    "refused": "the model refused to answer",
}
STOPPED = ("token_limit", "filtered", "refused")
_MOST_READ = 200
_MANY, _MANY_SHARE = 3, 0.25


class Causes(NamedTuple):
    """Numbers of failed trials, and of passes that may deserve to fail.

    Attributes:
        stopped: By each of `STOPPED` that occurs.
        provider_limited: Those that a provider's refusal or limit reached.
        not_retrieved, misread: Those that retrieved no relevant document, and those that did but were wrong.
        wordy: Those whose answer holds the reference inside a longer text, if they are many, and otherwise 0.
        wordy_is_estimate: Whether that was counted on a sample.
        passed_without_tools: Those that passed, but did not call the tools that their case expects.
    """

    stopped: dict[str, int]
    provider_limited: int
    not_retrieved: int
    misread: int
    wordy: int
    wordy_is_estimate: bool
    passed_without_tools: int


def causes_of(tables: Tables) -> Causes:
    """Count a run's failures of each kind."""
    types = tables.failure_types
    wrong = np.flatnonzero(tables.has_status("failed"))
    found: Counter[bool | None] = Counter()
    if "relevant_docs" in tables.cases.columns:
        found.update(relevant_found(tables.trials[at]) for at in wrong.tolist())
    read = wrong[np.linspace(0, len(wrong) - 1, min(len(wrong), _MOST_READ)).astype(np.int64)].tolist()
    wordy = sum(_is_wordy(tables.trials[at]) for at in read)
    many = wordy >= max(_MANY_SHARE * len(read), min(_MANY, len(tables.trials)), 1)
    return Causes(
        {kind: types[kind] for kind in STOPPED if types[kind]},
        len(tables.provider_limited),
        found[False],
        found[True],
        round(wordy * len(wrong) / len(read)) if many else 0,
        len(read) < len(wrong),
        _passed_without_tools(tables),
    )


def _passed_without_tools(tables: Tables) -> int:
    selection = tables.scores.columns.get("tool_selection")
    missed = () if selection is None else np.flatnonzero((selection == 0) & (tables.passed == 1)).tolist()
    return sum(bool(expected_tools_of(tables.trials[at])) for at in missed)


def _is_wordy(trial: Trial) -> bool:
    match = trial.score("exact_match")
    missed = match is not None and match.required and not match.passed and trial.failure_type is None
    return missed and holds_reference(trial.answer, trial.expected)
