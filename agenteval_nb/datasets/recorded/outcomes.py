"""What a recording says about each attempt: its number, time, cost, error and scores."""

from __future__ import annotations

from typing import Any

from ..._util.errors import error_line
from ..._util.secrets import mask
from ..._util.values import quote, to_text
from ...model.score import Score
from ..cells import convert
from ..columns import Column, Layout
from ..numbers import UNKNOWN, is_number, read_numbers, read_optional_numbers

Failure = tuple[str, str | None, str | None]

_VERDICTS = {
    **dict.fromkeys(("yes", "y", "true", "pass", "passed"), 1.0),
    **dict.fromkeys(("no", "n", "false", "fail", "failed"), 0.0),
}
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


def _error_text(error: Any) -> str | None:
    if isinstance(error, str):
        return None if error.strip().lower() in _NO_ERROR else mask(error)
    if isinstance(error, BaseException):
        return error_line(error)
    return mask(to_text(error)) if isinstance(error, dict) and error else None


def _score_value(value: Any) -> float | None:
    value = value.item() if hasattr(value, "item") and not hasattr(value, "__len__") else value
    if isinstance(value, str):
        word = value.strip().lower()
        if not word or word in _VERDICTS:
            return _VERDICTS.get(word)
    elif (isinstance(value, bool) or is_number(value)) and 0 <= value <= 1:
        return float(value)
    raise ValueError(
        f"a score is yes/no, true/false, pass/fail or a number from 0 to 1, but this is {quote(value, 60)}."
    )


def take_scores(layout: Layout, names: list[str]) -> list[tuple[Score, ...]] | None:
    """Return each row's recorded scores. Equal values share one Score, and equal rows one tuple."""
    if not names:
        return None
    table, columns, scores = layout.table, [], []
    for name in names:
        column = layout.named(name)
        values = convert(table, Column(column.header, read_numbers(table, column, "%")), _score_value)
        columns.append(values)
        scores.append(
            {
                value: Score(name, value, required=False, evaluator=name, evaluator_type="recorded")
                for value in set(values) - {None}
            }
        )
    shared = {
        row: tuple(by_value[value] for by_value, value in zip(scores, row) if value is not None)
        for row in set(zip(*columns))
    }
    return [shared[row] for row in zip(*columns)]
