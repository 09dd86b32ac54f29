"""The scores that `evaluate` reports about an agent's tool use, on the cases that each concerns."""

import bisect
import functools
import re
from collections.abc import Callable

from ..._util.values import decoded, jsonable, quote
from ...model.caseset import CaseSet
from ...model.score import BUILTIN_EVALUATOR
from ...model.span import Span
from ...model.trial import Trial
from ..free_text import has_phrase, plain_typography
from ..pass_rule import PassRule
from ..protocol import Scorer, Scores, TrialContext, builtin_score, error_score
from .documents import NotFound, Source
from .matching import as_text, label_of, structure_of, texts_in
from .retrieval import grades_of
from .tool_calls import expected_tools, in_order, listed, missing_calls, repeats

Verdict = tuple[float, str] | None
TOOL_FIELDS = ("expected_tools", "expected_tool", "expected_trajectory")
_BAD_ARGUMENTS = ("ToolArgumentError", "UnknownToolError")
_NUMBER = re.compile(r"(?:(?<!\w)-)?[0-9]+(?:,[0-9]{3})*(?:\.[0-9]+)?")
_FINE = (1.0, "")
_WORDS_IN_A_SENTENCE = 4  # from here up, an answer may put a result in its own words


def expected_tools_of(trial: Trial) -> list[str] | None:
    """Return the tools that a trial's case expects, if it says."""
    return expected_tools(
        *(trial.cases.get(field, trial.row) for field in ("expected_tools", "expected_tool"))
    )


def _tool_selection(trial: Trial, calls: list[Span]) -> Verdict:
    expected = expected_tools_of(trial)
    if expected is None:
        return None
    if not expected:
        return (0, f"no tool was needed; calls: {listed(calls)}") if calls else _FINE
    missing = missing_calls(expected, calls)
    return (0, f"missing calls: {', '.join(missing)}; calls: {listed(calls)}") if missing else _FINE


def _first_error(calls: list[Span]) -> Verdict:
    call = next((call for call in calls if call.status == "error"), None)
    if call is None:
        return _FINE
    return 0, f"{call.name} with {quote(call.arguments)} failed: {call.error_message or call.error_type}"


def _tool_arguments_valid(trial: Trial, calls: list[Span]) -> Verdict:
    return _first_error([call for call in calls if call.error_type in _BAD_ARGUMENTS]) if calls else None


def _tool_execution(trial: Trial, calls: list[Span]) -> Verdict:
    accepted = [call for call in calls if call.error_type not in _BAD_ARGUMENTS]
    return (
        _first_error(accepted) if accepted and not trial.cases.get("expects_tool_error", trial.row) else None
    )


def _trajectory_order(trial: Trial, calls: list[Span]) -> Verdict:
    order = trial.cases.get("expected_trajectory", trial.row)
    if not order:
        return None
    if in_order(order, calls):
        return _FINE
    return 0, f"expected the order {', '.join(order)}; calls: {listed(calls)}"


def _step_efficiency(trial: Trial, calls: list[Span]) -> Verdict:
    needed = trial.cases.get("max_tool_calls", trial.row)
    if needed is None:
        needed = len(trial.cases.get("expected_trajectory", trial.row) or expected_tools_of(trial) or ())
        if not needed:
            return None
    if not calls:
        return None
    return (
        _FINE
        if len(calls) <= needed
        else (needed / len(calls), f"{len(calls)} calls where {needed} would do")
    )


def _redundant_calls(trial: Trial, calls: list[Span]) -> Verdict:
    recorded = [call for call in calls if call.input is not None]
    for call in repeats(recorded):
        return 0, f"{call.name} was called again with {quote(call.arguments)} after it had succeeded"
    return _FINE if recorded else None


def _numbers(text: str) -> list[float]:
    return [float(number.replace(",", "")) for number in _NUMBER.findall(text)]


def _result_texts(result: str) -> list[str]:
    """Return a tool's result as it reads, without the escapes of JSON, and as JSON that has few."""
    data = structure_of(result) if result[0] == '"' else decoded(result)
    return (
        [*texts_in(data), re.sub(r"\\(?:u[0-9a-f]{4}|.)", " ", as_text(data))]
        if data is not result
        else [result]
    )


def _is_among(number: float, known: list[float]) -> bool:
    nearest = bisect.bisect_left(known, number - 0.01)
    return nearest < len(known) and known[nearest] <= number + 0.01


def _numbers_from_user(trial: Trial) -> set[float]:
    turns = [said.get("content") for said in trial.transcript or () if said.get("role") == "user"]
    return set(_numbers("\n".join(texts_in(jsonable([trial.input, *turns])))))


def _tool_faithfulness(trial: Trial, calls: list[Span]) -> Verdict:
    answer, expected = label_of(trial.answer), expected_tools_of(trial)
    if answer in ("", "unknown") or expected == [] or not (expected or calls):
        return None
    if calls and all(call.output is None and call.status != "error" for call in calls):
        return None
    texts = [text for call in calls if call.output for text in _result_texts(call.output)]
    results = plain_typography("\n".join(texts))
    stated = _numbers(
        answer if isinstance(trial.answer, str) else "\n".join(texts_in(jsonable(trial.answer)))
    )
    is_sentence = isinstance(trial.answer, str) and len(answer.split()) >= _WORDS_IN_A_SENTENCE
    known = sorted(_numbers(results))
    missing = [number for number in stated if not _is_among(number, known)]
    asked = _numbers_from_user(trial) if missing and is_sentence else ()
    for number in missing:
        if number not in asked:
            return 0, f"the answer's {number:.15g} is in no tool result"
    if len(missing) < len(stated) or has_phrase(results, answer):
        return _FINE
    return None if is_sentence and calls else (0, f"no tool result contains {quote(answer)}")


def _retrieval_recall(trial: Trial, calls: list[Span], source: Source = Source()) -> Verdict:  # noqa: B008
    grades = grades_of(trial) or {}
    relevant = {id for id, grade in grades.items() if grade > 0}
    if not relevant:
        return None
    try:
        missing = relevant.difference(source.ranking(trial, grades, any_tool=True))
    except NotFound:
        expected = expected_tools_of(trial)
        if trial.failure_type is None and not (expected and trial.spans and missing_calls(expected, calls)):
            raise
        return 0, f"nothing was retrieved; calls: {listed(calls)}"
    return (
        (1 - len(missing) / len(relevant), f"not retrieved: {quote(sorted(missing))}") if missing else _FINE
    )


TOOL_CHECKS: dict[str, Callable[[Trial, list[Span]], Verdict]] = {
    "tool_selection": _tool_selection,
    "tool_arguments_valid": _tool_arguments_valid,
    "tool_execution": _tool_execution,
    "trajectory_order": _trajectory_order,
    "step_efficiency": _step_efficiency,
    "redundant_calls": _redundant_calls,
    "tool_faithfulness": _tool_faithfulness,
    "retrieval_recall": _retrieval_recall,
}


class ToolChecks(Scorer):
    """Runs `TOOL_CHECKS`. They affect passing only if `pass_on` names them."""

    name = "tool_checks"

    def __init__(self, cases: CaseSet, rule: PassRule, source: Source) -> None:
        self._rule = rule
        self._checks = TOOL_CHECKS | {"retrieval_recall": functools.partial(_retrieval_recall, source=source)}
        self._asked = any(field in cases.columns for field in (*TOOL_FIELDS, "relevant_docs"))
        self._fine = {name: rule.mark(builtin_score(name, 1)) for name in TOOL_CHECKS}
        self._deciding = [name for name, score in self._fine.items() if score.required]

    def score(self, trial: Trial, context: TrialContext) -> Scores:
        if not (trial.spans or self._asked or self._deciding):
            return ()
        calls, scores = trial.tool_calls, []
        for name, check in self._checks.items():
            try:
                verdict = check(trial, calls)
            except NotFound as error:
                score = error_score(name, error)
                score.evaluator = BUILTIN_EVALUATOR
                scores.append(self._rule.mark(score))
                continue
            if verdict is None and trial.failure_type is not None and name in self._deciding:
                verdict = 0, f"no answer to score ({trial.failure_type})"
            if verdict is _FINE:
                scores.append(self._fine[name])
            elif verdict is not None:
                scores.append(self._rule.mark(builtin_score(name, *verdict)))
        return tuple(scores)

    def on_error(self, trial: Trial, error: BaseException) -> Scores:
        return (error_score(self.name, error, bool(self._deciding)),)
