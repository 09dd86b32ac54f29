"""What a recording says about each attempt: its number, time, cost, error and scores."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from ..._util.errors import OptionError, error_line
from ..._util.secrets import mask
from ..._util.validation import is_number, read_range
from ..._util.values import quote, to_text
from ...model.case import METRIC_OF_REQUIREMENT
from ...model.score import BUILTIN_EVALUATOR, ZERO_TO_ONE, Metric, Score
from ..cells import convert
from ..columns import Column, Layout
from ..numbers import UNKNOWN, read_numbers, read_optional_numbers

Failure = tuple[str, str | None, str | None]
ScoreColumns = Iterable[str] | Mapping[str, object]

_VERDICTS = {
    **dict.fromkeys(("yes", "y", "true", "pass", "passed"), 1.0),
    **dict.fromkeys(("no", "n", "false", "fail", "failed"), 0.0),
}
_ALSO_SCORERS = ("contains", "json_schema")
_UNBOUNDED = 1e300
_NO_ERROR = UNKNOWN | {"false", "no", "0"}
_FAILURE_TYPES = {"error": "agent_error", "timed_out": "timeout", "cancelled": None}


def _attempt(value: Any) -> int:
    if not (is_number(value) and 0 <= value < 2**31 and value == int(value)):
        raise ValueError(f"an attempt is a whole number from 0 or 1 up, but this is {quote(value, 60)}.")
    return int(value)


def take_attempts(layout: Layout) -> list[int] | None:
    """Return each row's attempt number, if there is such a column."""
    table, column = layout.table, layout.take("attempt", ("attempt",))
    if column is None:
        return None
    attempts = read_numbers(table, column)
    if set(map(type, attempts)) != {int} or min(attempts) < 0 or max(attempts) >= 2**31:
        attempts = convert(table, Column(column.header, attempts), _attempt)
        if None in attempts:
            raise table.error("the attempt's number is missing.", attempts.index(None), column.header)
    return attempts


def _amount(value: Any) -> float | None:
    if not is_number(value) or value < 0:
        raise ValueError(f"expected a number that is not negative, but found {quote(value, 60)}.")
    return float(value) if value < _UNBOUNDED else None


def take_amounts(layout: Layout, field: str, unit: str) -> list[float | None] | None:
    """Return each row's latency or cost, with None where it is unknown."""
    column = layout.take(field, (field,))
    if column is None:
        return None
    values = read_optional_numbers(layout.table, column, unit)
    if set(map(type, values)) == {float} and min(values) >= 0 and max(values) < _UNBOUNDED:
        return values
    return convert(layout.table, Column(column.header, values), _amount)


def take_failures(layout: Layout, outputs: list[Any] | None, with_status: bool) -> dict[int, Failure]:
    """Return the status, failure type and error of each row whose agent gave no answer.

    An error beside an output stays in the row's metadata.

    Args:
        layout: The columns.
        outputs: The outputs that a column gave.
        with_status: Whether `status` and `failure_type` are those of a run's trials.
    """
    column = layout.take("error", ("error",))
    errors = list(column.values) if column else [None] * layout.table.length
    failures: dict[int, Failure] = {}
    for row, error in enumerate(errors if column else ()):
        output = outputs[row] if outputs else None
        unanswered = output is None or (isinstance(output, str) and not output.strip())
        if unanswered and (text := _error_text(error)):
            failures[row], errors[row] = ("error", "agent_error", text), None
    if with_status:
        status, kind = layout.take("status", ("status",)), layout.take("failure_type", ("failure_type",))
        stated = {}
        for row, name in enumerate(status.values if status else ()):
            if isinstance(name, str) and name in _FAILURE_TYPES:
                failure_type = (kind and kind.values[row]) or _FAILURE_TYPES[name]
                stated[row] = (name, failure_type, failures[row][2] if row in failures else None)
        return stated
    if column is not None:
        layout.table.columns[column.header] = errors
        layout.free[column.header] = None
    return failures


def _error_text(error: object) -> str | None:
    if isinstance(error, str):
        return None if error.strip().lower() in _NO_ERROR else mask(error)
    if isinstance(error, BaseException):
        return error_line(error)
    return mask(to_text(error)) if isinstance(error, dict) and error else None


def score_scales(score_columns: Any) -> dict[str, Metric]:
    """Return the scale of each column that `score_columns=` names, or raise `OptionError`."""
    listed = isinstance(score_columns, Iterable) and not isinstance(score_columns, str)
    names: list[Any] = [] if score_columns is None else [*score_columns] if listed else [score_columns]
    if not all(isinstance(name, str) for name in names):
        raise OptionError(
            "score_columns must be a list of headers, or a dict of each to its range, "
            f"but is {quote(score_columns)}."
        )
    ranges = score_columns if isinstance(score_columns, Mapping) else dict.fromkeys(names, ZERO_TO_ONE)
    return {name: _scale(name, given) for name, given in ranges.items()}


def _scale(name: str, given: object) -> Metric:
    if isinstance(given, Metric):
        return given
    pair = given
    better: Literal["higher", "lower"] = "higher"
    match given:
        case [low, high, "higher" | "lower" as better]:
            pair = low, high
    if ends := read_range(pair):
        return ZERO_TO_ONE if (ends, better) == ((0, 1), "higher") else Metric(name, ends, better)
    raise OptionError(
        f"score_columns[{name!r}] must be the lowest and the highest value, as in (1, 10), (0, None) "
        f"or (0, 25, 'lower'), but is {quote(given)}."
    )


def _score_value(name: str, scale: Metric, value: Any) -> float | None:
    value = value.item() if hasattr(value, "item") and not hasattr(value, "__len__") else value
    usual = scale is ZERO_TO_ONE
    if isinstance(value, str):
        word = value.strip().lower()
        if word in UNKNOWN or (usual and word in _VERDICTS):
            return _VERDICTS.get(word)
    numeric = is_number(value) or (usual and isinstance(value, bool))
    if numeric and abs(value) < _UNBOUNDED and scale.holds(float(value)):
        return float(value) + 0.0  # no negative zero
    if not usual:
        raise ValueError(f"the score must be {scale.range_words}, but this is {quote(value, 60)}.")
    remedy = f" For another scale, give its range, as in score_columns={{{name!r}: (1, 10)}}."
    raise ValueError(
        f"a score is yes/no, true/false, pass/fail or a number from 0 to 1, but this is {quote(value, 60)}."
        + remedy * is_number(value)
    )


def recorded_score(name: str, value: float, scale: Metric = ZERO_TO_ONE, explanation: str = "") -> Score:
    """Return a score that a recording brought with it."""
    return Score(
        name,
        value,
        explanation=explanation,
        required=False,
        evaluator=name,
        evaluator_type="recorded",
        scale=scale,
    )


def take_scores(layout: Layout, scales: Mapping[str, Metric]) -> list[tuple[Score, ...]] | None:
    """Return each row's recorded scores. Equal values share one Score, and equal rows one tuple."""
    if not scales:
        return None
    table, columns, scores = layout.table, [], []
    for name, scale in scales.items():
        column = layout.named(name)
        numbers = read_numbers(table, column, "%" if scale is ZERO_TO_ONE else "")
        values = convert(table, Column(column.header, numbers), functools.partial(_score_value, name, scale))
        columns.append(values)
        scores.append({value: recorded_score(name, value, scale) for value in set(values) - {None}})
    shared = {
        row: tuple(by_value[value] for by_value, value in zip(scores, row) if value is not None)
        for row in set(zip(*columns))
    }
    return [shared[row] for row in zip(*columns)]


def take_requirements(layout: Layout) -> list[tuple[Score, ...]] | None:
    """Return the verdicts of the requirements in a run's trials table, which cannot be checked again."""
    columns = layout.table.columns
    names = [name for name in METRIC_OF_REQUIREMENT.values() if name in layout.free]
    if not names:
        return None
    blank = [None] * layout.table.length
    numbers = {
        name: read_optional_numbers(layout.table, Column(name, columns.get(name, blank)))
        for name in (*names, "exact_match")
    }
    scores: list[tuple[Score, ...]] = [()] * layout.table.length
    for name in names:
        for row, (status, value) in enumerate(zip(columns["status"], numbers[name])):
            if not (is_number(value) and 0 <= value <= 1 and status in ("passed", "failed")):
                continue
            # A scorer of the same name did not decide: the trial passed, or its reference explains it.
            explained = status == "passed" or (name in _ALSO_SCORERS and numbers["exact_match"][row] == 0)
            if value == 1 or not explained:
                scores[row] += (
                    Score(name, float(value), explanation="as recorded", evaluator=BUILTIN_EVALUATOR),
                )
                layout.free.pop(name, None)
    return scores
