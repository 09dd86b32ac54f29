"""What a list of tool calls shows. Requirements, reported checks and `scorers.trajectory` all ask here."""

import json
from collections.abc import Iterable, Sequence

from ..._util.values import decoded, jsonable
from ...model.score import BUILTIN_EVALUATOR, Score
from ...model.span import Span
from ...model.trial import UNANSWERED, Trial

WOULD_DECIDE = "would_decide"  # in the metadata of a check that could not see tool use
# The checks of tool use. A failure of one of the first kind rests on a call that was seen.
_OF_CALLS_MADE = (
    *("forbidden_tool", "tool_arguments_valid", "tool_execution", "step_efficiency", "redundant_calls"),
    *("no_redundant_tool_calls", "tool_call_precision"),
)
_OF_CALLS_NEEDED = (
    *("required_tool", "tool_args", "tool_arg_values", "tool_order"),
    *("tool_selection", "trajectory_order", "tool_faithfulness", "tool_call_recall"),
)
TOOL_METRICS = frozenset((*_OF_CALLS_MADE, *_OF_CALLS_NEEDED))


def listed(calls: Sequence[Span]) -> str:
    """Return the first calls' names, for an explanation."""
    return ", ".join(call.name for call in calls[:20]) or "none"


def missing_calls(wanted: Iterable[str], calls: Sequence[Span]) -> list[str]:
    """Return the tools in `wanted` that were not called, or not as often as they are listed."""
    names, missing = [call.name for call in calls], []
    for name in wanted:
        if name in names:
            names.remove(name)
        else:
            missing.append(name)
    return missing


def in_order(wanted: Iterable[str], calls: Sequence[Span]) -> bool:
    """Whether the tools were called in that order, with anything in between."""
    remaining = (call.name for call in calls)
    return all(name in remaining for name in wanted)


def repeats(calls: Sequence[Span]) -> list[Span]:
    """Return the calls that repeat one which had succeeded. The order of arguments does not matter."""
    succeeded, found = set(), []
    for call in calls:
        given = decoded(call.input) if call.input is not None else jsonable(call.attributes or {})
        key = call.name, json.dumps(given, sort_keys=True)
        if key in succeeded:
            found.append(call)
        if call.status == "success":
            succeeded.add(key)
    return found


def expected_tools(many: list[str] | None, one: str | None) -> list[str] | None:
    """Return a case's `expected_tools`, or else its `expected_tool`. An empty list asks for no call."""
    return many if many is not None else [one] if one else None


def withhold_tool_checks(trial: Trial) -> bool:
    """Take back each tool check's verdict that unseen calls could change. Return whether there was one."""
    withheld = {id(score) for score in trial.scores if _could_change(score, trial)}
    trial.scores = tuple(_unseen(score, trial) if id(score) in withheld else score for score in trial.scores)
    return bool(withheld)


def _could_change(score: Score, trial: Trial) -> bool:
    is_ours = score.evaluator == BUILTIN_EVALUATOR or score.evaluator_type == "builtin"
    if not is_ours or score.metric not in TOOL_METRICS or score.skipped or score.stands_for:
        return False
    if score.passed:
        return True
    wants_no_call = score.metric == "tool_selection" and trial.cases.get("expected_tools", trial.row) == []
    saw_a_call = any(span.kind == "tool" for span in trial.spans)
    return trial.status not in UNANSWERED and not (
        saw_a_call and (score.metric in _OF_CALLS_MADE or wants_no_call)
    )


def _unseen(score: Score, trial: Trial) -> Score:
    explanation = f"tool use could not be seen: {trial.tools_unseen}"
    unseen = Score.skip(score.name, explanation, score.metric, {WOULD_DECIDE: score.required})
    unseen.evaluator, unseen.evaluator_version = score.evaluator, score.evaluator_version
    return unseen
