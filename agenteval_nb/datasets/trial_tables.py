"""Reading back a trials table that `Results` wrote, by undoing what writing did to it."""

import json
import re
from collections.abc import Collection
from typing import Any

from .._util.secrets import PLACEHOLDER, REDACTED
from .._util.values import decoded, quote, to_text
from .formats.table import Table

_SIGNATURE = frozenset({"trial_id", "case_id", "attempt", "status", "input", "output", "answer"})
_CASES_SIGNATURE = frozenset({"case_id", "input", "expected", "trials", "passed", "pass_rate"})
_WORKED_OUT_AGAIN = ("trial_id", "passed", "answer", "stalled_ms")
_OUTCOMES = ("status", "failure_type", "output", "error", "latency_ms", "cost_usd")
_COUNTS = ("input_tokens", "output_tokens", "tool_calls")
_GUARDED = re.compile(r"'(?:\s*[=+\-@＝＋－＠]|[\t\r\n])")


def is_trial_table(table: Table) -> bool:
    """Whether the table has the columns of a run's trials."""
    return table.columns.keys() >= _SIGNATURE


def restore_trial_table(table: Table, keep: Collection[str], outcomes: bool) -> bool:
    """Tidy a run's table of trials or of cases in place. Any other table is left alone.

    Args:
        table: The table.
        keep: Columns that the caller asked for by name.
        outcomes: Whether to keep what the agent did, as well as the cases.

    Returns:
        Whether the case ids may be mere positions, which must not pair the cases of two runs.
    """
    if not (is_trial_table(table) or table.columns.keys() >= _CASES_SIGNATURE):
        return False
    columns = table.columns
    if table.separator:
        for header, values in columns.items():
            columns[header] = [text[1:] if text and _GUARDED.match(text) else text for text in values]
    for header in ("expected", "output" if outcomes else "input"):
        if header in columns and header not in keep:
            _refuse_placeholders(table, header)
    if "expected" in columns:
        given = [*columns.get("output", ()), *columns.get("answer", ())]
        answers = {text for text in given if isinstance(text, str)}
        columns["expected"] = [_reference(value, answers) for value in columns["expected"]]
    if "category" in columns and "tags" in columns:  # the default category is not a tag
        pairs = zip(columns["category"], columns["tags"])
        columns["category"] = [
            None if c == "general" and '"general"' not in to_text(tags) else c for c, tags in pairs
        ]
    for header in _WORKED_OUT_AGAIN if outcomes else (*_WORKED_OUT_AGAIN, *_OUTCOMES, *_COUNTS):
        if header not in keep:
            columns.pop(header, None)
    fields = {*_SIGNATURE, *_OUTCOMES, "expected", "category", "tags", "input_tokens", "output_tokens"}
    table.extras = frozenset(columns.keys() - fields)
    ids = set(map(str, columns["case_id"]))
    return ids == set(map(str, range(1, len(ids) + 1)))


def _refuse_placeholders(table: Table, header: str) -> None:
    """A wrong answer and its reference may have been saved as the same placeholder."""
    references = table.columns.get("expected") or [None] * table.length
    for row, text in enumerate(table.columns[header]):
        if header == "output" and references[row] is None:
            continue
        if isinstance(text, str) and "[" in text and any(mark in text for mark in (PLACEHOLDER, *REDACTED)):
            cause = (
                f"{quote(text, 60)} was masked when the run was saved, so it cannot be run or graded. "
                "Use the original cases and answers. "
                f"If it is as written, pass columns={{{header!r}: {header!r}}}."
            )
            raise table.error(cause, row, header)


def _reference(value: object, answers: set[str]) -> Any:
    """Return the list or dict that a reference was written from. Text that was answered stays text."""
    if not isinstance(value, str) or not value.startswith(('["', '{"')) or value in answers:
        return value
    held = decoded(value)
    return held if json.dumps(held, ensure_ascii=False) == value else value
