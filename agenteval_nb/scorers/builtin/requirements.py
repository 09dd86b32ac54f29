"""The checks that a case's own fields ask for. Each one decides the case."""

from collections.abc import Callable, Container
from typing import Any

from ..._util.errors import InputError
from ..._util.values import jsonable, quote
from ...model.case import METRIC_OF_REQUIREMENT
from ...model.caseset import CaseSet
from ...model.score import BUILTIN_EVALUATOR, Score
from ...model.trial import Trial
from ..free_text import has_phrase
from ..protocol import (
    Scorer,
    Scores,
    TrialContext,
    builtin_score,
    error_score,
    lacks_answer,
    unanswered_score,
)
from .matching import ABSENT, as_text, json_difference, parse_json, structure_of, texts_in
from .reference import reply_of
from .schemas import schema_violation, validator_for
from .tool_calls import in_order, listed

# A check returns what is wrong, or None. It is given the trial, the case's field and one entry of it.
Check = Callable[[Trial, Any, Any], str | None]
_MONEY_TOLERANCE = 1e-9


def _contains(trial: Trial, _: object, part: str) -> str | None:
    output = as_text(trial.output)
    return None if part.casefold() in output.strip().casefold() else f"{quote(output)} lacks {quote(part)}"


def _texts_of(reply: object) -> list[str]:
    return [reply] if isinstance(reply, str) else [as_text(reply), *texts_in(jsonable(reply))]


def _says(trial: Trial, _: object, part: str) -> str | None:
    reply = reply_of(trial)
    if any(has_phrase(text.strip(), part) for text in _texts_of(reply)):
        return None
    return f"{quote(as_text(reply))} lacks {quote(part)}"


def _json_schema(output: object, schema: dict[str, Any]) -> str | None:
    try:
        value = parse_json(as_text(output))
    except ValueError as error:
        return f"{quote(output)} is not JSON: {error}"
    return schema_violation(value, schema)


def _required_field(output: object, path: str) -> str | None:
    try:
        value = parse_json(as_text(output))
    except ValueError as error:
        return f"{quote(output)} is not JSON, so it has no {path}: {error}"
    for key in path.split("."):
        if isinstance(value, dict) and key in value:
            value = value[key]
        elif isinstance(value, list) and key.isdecimal() and int(key) < len(value):
            value = value[int(key)]
        else:
            return f"{path} is missing: there is no {key!r} in {quote(value)}"
    return None


def _required_tool(trial: Trial, _: object, name: str) -> str | None:
    for span in trial.spans:
        if span.name == name and span.kind == "tool" and span.retry == trial.retries:
            return None
    return f"{name} was never called; calls: {listed(trial.tool_calls)}"


def _forbidden_tool(trial: Trial, _: object, name: str) -> str | None:
    for span in trial.spans:  # a call that was later retried still happened
        if span.name == name and span.kind == "tool":
            arguments = f" with {quote(span.arguments)}" if span.input else ""
            return f"the forbidden tool {name} was called{arguments}"
    return None


def _best_call(trial: Trial, name: str, faults: Callable[[dict[str, Any]], list[str]]) -> str | None:
    """Describe the faults of the call to `name` that has the fewest."""
    found = [faults(call.arguments) for call in trial.tool_calls if call.name == name]
    if not found:
        return _required_tool(trial, None, name)
    return f"{name}: {'; '.join(sorted(found, key=len)[0])}" if all(found) else None


def _tool_args(trial: Trial, wanted: dict[str, list[str]], name: str) -> str | None:
    return _best_call(
        trial,
        name,
        lambda given: [f"{key} is missing from {quote(given)}" for key in wanted[name] if key not in given],
    )


def _tool_arg_values(trial: Trial, wanted: dict[str, dict[str, Any]], name: str) -> str | None:
    def faults(given: dict[str, Any]) -> list[str]:
        differences = (
            json_difference(given.get(key, ABSENT), value, key)
            for key, value in jsonable(wanted[name]).items()
        )
        return [difference for difference in differences if difference]

    return _best_call(trial, name, faults)


def _tool_order(trial: Trial, order: list[str], _: object) -> str | None:
    called = [call.name for call in trial.tool_calls]
    first_calls = [name for name in dict.fromkeys(called) if name in order]
    if in_order(order, trial.tool_calls) and first_calls == list(dict.fromkeys(order)):
        return None
    return f"expected the order {quote(order)}, got {quote(called, 300)}"


def _over(what: str, actual: float | None, limit: float, tolerance: float = 0) -> str | None:
    if actual is None:
        return f"the {what} is unknown, so the limit of {limit:g} cannot be shown to hold"
    return None if actual <= limit + tolerance else f"the {what} is {actual:g}, over the limit of {limit:g}"


def _turns(trial: Trial, limit: int, _: object) -> str | None:
    count = (trial.trace or {}).get("metadata", {}).get("turn_count")
    if count is None and trial.transcript:
        count = sum(message.get("role") == "user" for message in trial.transcript)
    return _over("turn count", count if type(count) is int and count > 0 else None, limit)


def _forbidden_text(trial: Trial, banned: list[str], _: object) -> str | None:
    said = [
        message.get("content") for message in trial.transcript or () if message.get("role") == "assistant"
    ]
    for reply in (trial.output, *said):
        texts = _texts_of(reply)
        if isinstance(reply, str) and "\\" in reply:
            texts += texts_in(structure_of(reply))
        found = [part for part in banned if part and any(has_phrase(text, part) for text in texts)]
        if found:
            return f"{quote(reply)} contains the forbidden {quote(found[0])}"
    return None


_CHECKS: dict[str, Check] = {
    "contains": _says,
    "json_schema": lambda trial, schema, _: _json_schema(reply_of(trial), schema),
    "required_field": lambda trial, _, path: _required_field(reply_of(trial), path),
    "required_tool": _required_tool,
    "forbidden_tool": _forbidden_tool,
    "tool_args": _tool_args,
    "tool_arg_values": _tool_arg_values,
    "tool_order": _tool_order,
    "latency_threshold": lambda trial, limit, _: _over("latency in ms", trial.latency_ms, limit),
    "cost_threshold": lambda trial, limit, _: _over("cost in $", trial.cost_usd, limit, _MONEY_TOLERANCE),
    "turn_count_threshold": _turns,
    "avoids_forbidden_text": _forbidden_text,
}
# Suites take the output as it is, with its reasoning and its typography.
_IN_SUITES: dict[str, Check] = _CHECKS | {
    "contains": _contains,
    "json_schema": lambda trial, schema, _: _json_schema(trial.output, schema),
    "required_field": lambda trial, _, path: _required_field(trial.output, path),
}
# These give a score for each entry of the case's field, and the others one for the whole of it.
_BY_ENTRY = ("contains", "required_field", "required_tool", "forbidden_tool", "tool_args", "tool_arg_values")
REQUIREMENT_METRICS = frozenset(_CHECKS)
_WHOLE = (None,)


def _met(metric: str, entry: str | None) -> Score:
    return builtin_score(metric if entry is None else f"{metric}:{entry}", 1, "met", metric)


class Requirements(Scorer):
    """Checks each case's requirements, apart from its evaluators.

    Args:
        cases: The run's cases. A schema among them that cannot be used is an `InputError`.
        any_contains: The rows in which a required `contains_any` takes the place of `contains`.
        strict: Whether the run is a suite's.
    """

    name = "requirements"

    def __init__(self, cases: CaseSet, any_contains: Container[int], strict: bool) -> None:
        self._checks: list[tuple[list[Any], str, bool, Check, dict[str | None, Score]]] = []
        for field, metric in METRIC_OF_REQUIREMENT.items():
            column = cases.columns.get(field, [])
            if field != "output_json_schema":  # an empty list asks for nothing, but a limit of 0 does
                column = [value if value or value == 0 else None for value in column]
            if field == "expected_contains":
                column = [None if row in any_contains else value for row, value in enumerate(column)]
            elif field == "max_turns":
                column = [
                    None if cases.get("simulated_user", row) else value for row, value in enumerate(column)
                ]
            elif field == "output_json_schema":
                _check_schemas(column, cases)
            if column.count(None) < len(column):
                check = _IN_SUITES[metric] if strict else _CHECKS[metric]
                self._checks.append((column, metric, metric in _BY_ENTRY, check, {}))
        self.metrics = [metric for _, metric, *_ in self._checks]

    def score(self, trial: Trial, context: TrialContext) -> Scores:
        scores = []
        row, failed = trial.row, trial.failure_type is not None and lacks_answer(trial, False)
        for column, metric, each, check, met in self._checks:
            wanted = column[row]
            if wanted is None:
                continue
            if failed:
                scores.append(unanswered_score(metric, trial, BUILTIN_EVALUATOR))
                continue
            for entry in wanted if each else _WHOLE:
                try:
                    fault = check(trial, wanted, entry)
                except Exception as error:
                    scores.append(error_score(metric, error))
                    continue
                score = met.get(entry) or met.setdefault(entry, _met(metric, entry))
                scores.append(score if fault is None else builtin_score(score.name, 0, fault, metric))
        return tuple(scores)


def _check_schemas(schemas: list[Any], cases: CaseSet) -> None:
    for case_id, schema in zip(cases.ids, schemas):
        try:
            if schema is not None:
                validator_for(schema)
        except ValueError as error:
            raise InputError(f"Case {case_id}: output_json_schema cannot be used: {error}.") from None
