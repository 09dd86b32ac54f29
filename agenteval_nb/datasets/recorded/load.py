"""Reading answers that are already on record, as cases and unscored trials."""

import itertools
import operator
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Any

from ..._util.errors import InputError
from ..._util.values import quote
from ...model.case import REQUIREMENTS
from ...model.caseset import CaseSet
from ...model.score import Metric
from ...model.trial import Trial
from ...tracing.pricing import Prices
from ..columns import Columns, Layout, check_columns, named_headers
from ..fields import (
    REFERENCE_HEADERS,
    distinct_ids,
    first_repeat,
    json_key,
    refuse_totals,
    same,
    tag_categories,
    take_ids,
    take_metadata,
    take_options,
    take_reference,
    with_last_turns,
)
from ..formats.table import Table
from ..headers import CONTEXT_HEADERS, FALLBACKS, RECORDED_HEADERS, KnownHeaders
from ..other_tools import recorded_contexts, refuse_unused
from ..sources import open_source
from ..trial_tables import is_trial_table, restore_trial_table
from .calls import Conversation, find_replies, steps_of, take_calls, take_conversations, take_usage
from .outcomes import (
    Failure,
    ScoreColumns,
    score_scales,
    take_amounts,
    take_attempts,
    take_failures,
    take_requirements,
    take_scores,
)


@dataclass(slots=True)
class _Rows:
    """A recording's fields, each with one value per row or None if it has no such column."""

    table: Table
    ids: list[Any] | None
    attempts: list[int] | None
    inputs: list[Any]
    expected: list[Any] | None
    options: dict[str, list[Any]]
    metadata: list[Any] | None
    outcomes: dict[str, list[Any] | None]
    failures: dict[int, Failure]


def load_recorded(
    source: object,
    columns: Columns | None = None,
    score_columns: ScoreColumns = (),
    model: str | None = None,
    prices: Prices | None = None,
) -> tuple[CaseSet, list[Trial]]:
    """Read recorded answers or conversations, one attempt to a row.

    Args:
        source: Rows in any form that `load_cases` takes.
        columns: As for `load_cases`, and also for `output`, `attempt`, `messages`, `latency_ms`,
            `cost_usd`, `error`, `tool_calls`, `input_tokens` and `output_tokens`.
        score_columns: Headers, or dotted paths, of columns that hold scores, or a dict of each to its range.
        model: The model that recorded token counts are priced for, if the rows name none.
        prices: What `price=` gave.

    Returns:
        The cases, and their trials in (case, attempt) order, with no scores but the recorded ones.

    Raises:
        InputError: If there are no rows, or one cannot be read. It names the place and the cause.
    """
    chosen, scored = check_columns(columns, RECORDED_HEADERS), score_scales(score_columns)
    named = [*named_headers(chosen), *scored]
    table = open_source(source, KnownHeaders(("input", "output", "messages"), named))
    if isinstance(table, CaseSet):
        raise InputError("These are cases without answers. Give rows that have an output or messages column.")
    if not table.length:
        raise table.error("there are no recorded answers.")
    refuse_totals(table)
    ours = is_trial_table(table)
    numbered = restore_trial_table(table, named, outcomes=True)
    rows = _read(Layout(table, chosen, scored), scored, ours, model, prices or {})
    cases, trials, order = _one_each(rows) if rows.attempts is None else _grouped(rows, rows.attempts)
    _refuse_blank_rows(rows, trials, order)
    cases.has_ids &= not numbered
    _record_outcomes(rows, trials, order)
    return cases, trials


def _read(layout: Layout, scored: dict[str, Metric], ours: bool, model: str | None, prices: Prices) -> _Rows:
    table = layout.table
    talks, calls = take_conversations(layout), take_calls(layout)
    outputs = _take_outputs(layout, talks is not None, bool(scored))
    failures = take_failures(layout, outputs, ours)
    column = layout.take("input", RECORDED_HEADERS["input"])
    ids, attempts = take_ids(layout, "case_id", "task_id"), take_attempts(layout)
    expected, options = take_reference(layout), take_options(layout)
    if "retrieved_docs" not in {*options, *layout.chosen} and (contexts := recorded_contexts(layout)):
        options["retrieved_docs"] = contexts
    inputs = with_last_turns(column and column.values, options)
    replies = find_replies(layout, outputs or [], expected)
    if outputs and replies:
        outputs = [replies[row].text if row in replies else output for row, output in enumerate(outputs)]
    outcomes: dict[str, list[Any] | None] = {
        "latency_ms": take_amounts(layout, "latency_ms", "ms"),
        "reported_cost": take_amounts(layout, "cost_usd", "$"),
        "scores": take_scores(layout, scored),
    }
    if ours and (required := take_requirements(layout)):
        outcomes["scores"] = list(map(operator.add, required, outcomes["scores"] or itertools.repeat(())))
    if talks is None and calls is None and not replies:
        outcomes["tools_unseen"] = _unseen_tools(options)
    usage = take_usage(layout, replies, model, prices)
    if talks or calls or replies or usage:
        blank = [None] * table.length
        outcomes["spans"] = [
            steps_of(talk, listed, replies.get(row), usage.get(row))
            for row, (talk, listed) in enumerate(zip(talks or blank, calls or blank))
        ]
    if talks is not None:
        inputs, outputs = _or_from(talks, "input", inputs), _or_from(talks, "output", outputs)
        outcomes["transcript"] = [talk and talk.transcript for talk in talks]
    outcomes["output"] = outcomes["answer"] = outputs
    if inputs is None and ids is None:
        _check_input_is_not_needed(layout, attempts is not None)
    inputs = inputs or [None] * table.length
    metadata = take_metadata(layout)
    refuse_unused(layout, options, recorded=True)
    return _Rows(table, ids, attempts, inputs, expected, options, metadata, outcomes, failures)


def _unseen_tools(options: dict[str, list[Any]]) -> list[str | None]:
    """Say of each row whose tool use is checked that the recording does not show it."""
    checks = zip(*(options[field] for field in REQUIREMENTS if "tool" in field and field in options))
    reason = "the recording has no messages or tool_calls column"
    return [reason if any(asked) else None for asked in checks]


def _refuse_blank_rows(rows: _Rows, trials: list[Trial], order: list[int] | None) -> None:
    """Refuse a row with neither input nor messages, if others have them. It is a note or a total."""
    talks = rows.outcomes.get("transcript")
    blank = [at for at, trial in enumerate(trials) if trial.input is None]
    blank = [at if order is None else order[at] for at in blank]
    blank = [row for row in blank if not (talks and talks[row])]
    if 0 < len(blank) < len(trials):
        more = f" Nor have {len(blank) - 1:,} more." if blank[1:] else ""
        cause = f"the row has no input or messages.{more} Fill it in, or delete it if it is no case."
        raise rows.table.error(cause, min(blank))


def _or_from(talks: list[Conversation | None], part: str, given: list[Any] | None) -> list[Any]:
    pairs = zip(given or [None] * len(talks), talks)
    return [getattr(talk, part) if value is None and talk else value for value, talk in pairs]


def _take_outputs(layout: Layout, has_messages: bool, has_scores: bool) -> list[Any] | None:
    """Return the outputs. `answer` holds them if it is not needed as the reference."""
    not_needed = layout.candidates(*CONTEXT_HEADERS, *itertools.chain(*REFERENCE_HEADERS))
    spare = ("answer",) if not_needed or "expected_output" in layout.chosen else ()
    column = layout.take("output", RECORDED_HEADERS["output"], FALLBACKS["output"], spare)
    if column is None and not has_messages and not has_scores:
        raise layout.table.error(
            f"there is no output column (output, prediction, response, completion or messages). "
            f"{layout.listing()} Name the one to use, as in columns={{'output': ...}}."
        )
    return column and column.values


def _check_input_is_not_needed(layout: Layout, has_attempts: bool) -> None:
    """Refuse rows without input or id if attempts must be grouped, or the input may be under another name."""
    columns = layout.table.columns
    unnamed_text = any(isinstance(columns[header][0], str) for header in layout.free)
    if has_attempts or (unnamed_text and "input" not in layout.chosen):
        otherwise = "or the ids that group attempts" if has_attempts else "or pass columns={'input': None}"
        raise layout.table.error(
            f"there is no input column (input, question or prompt). {layout.listing()} "
            f"Name the one to use, as in columns={{'input': ...}}, {otherwise}."
        )


def _one_each(rows: _Rows) -> tuple[CaseSet, list[Trial], list[int] | None]:
    """Make each row a case with one trial."""
    table, options = rows.table, rows.options
    advice = (
        "If the rows are attempts at one case, name the column that numbers them, as in "
        "columns={'attempt': ...}. If each is a case of its own, pass columns={'id': None}."
    )
    ids = rows.ids and distinct_ids(table, rows.ids, advice)
    tag_categories(options)
    if rows.metadata is not None:
        options["metadata"] = rows.metadata
    has_ids = rows.ids is not None and None not in rows.ids
    cases = CaseSet(rows.inputs, rows.expected, ids, options, table.name, has_ids)
    return cases, [Trial(cases, row, row + 1) for row in range(table.length)], None


def _case_keys(rows: _Rows) -> list[Hashable]:
    if rows.ids is not None:
        if None in rows.ids:
            raise rows.table.error("the attempt has no id to say which case it is of.", rows.ids.index(None))
        return rows.ids if len(set(map(type, rows.ids))) == 1 else list(map(str, rows.ids))
    for row, value in enumerate(rows.inputs):
        if value is None:
            raise rows.table.error("the attempt has no id or input to say which case it is of.", row)
    return [v if type(v) is str else (json_key(v),) for v in rows.inputs]


def _in_order(rows: _Rows, attempts: list[int]) -> tuple[list[int], list[int]]:
    """Return the rows in (case, attempt) order, and the case of each in that order."""
    places: dict[Hashable, int] = {}
    case_of = [places.setdefault(key, len(places)) for key in _case_keys(rows)]
    stride = max(attempts) + 1
    ranks = [case * stride + attempt for case, attempt in zip(case_of, attempts)]
    if repeat := first_repeat(ranks):
        first, second = repeat
        case = f"case {quote(rows.ids[first])}" if rows.ids else "the same input"
        advice = "" if rows.ids else " If they are different cases, give them ids."
        cause = f"attempt {attempts[first]} of {case} is repeated from {rows.table.where(first)}.{advice}"
        raise rows.table.error(cause, second)
    order = sorted(range(len(ranks)), key=ranks.__getitem__)
    return order, [case_of[row] for row in order]


def _first_given(values: list[Any], order: list[int], owners: list[int]) -> list[Any]:
    """Return, for each case, the value of its first attempt that has one."""
    firsts: list[Any] = [None] * (owners[-1] + 1)
    for row, case in zip(order, owners):
        if firsts[case] is None:
            firsts[case] = values[row]
    return firsts


def _grouped(rows: _Rows, attempts: list[int]) -> tuple[CaseSet, list[Trial], list[int] | None]:
    """Gather rows into cases. An attempt keeps its own input, reference, metadata and ranking."""
    order, owners = _in_order(rows, attempts)
    options = {field: _first_given(values, order, owners) for field, values in rows.options.items()}
    for field, agreed in options.items():
        if field != "retrieved_docs":
            _check_agreement(rows, field, agreed, zip(order, owners))
    tag_categories(options)
    inputs = _first_given(rows.inputs, order, owners)
    expected, ids, metadata = (
        values and _first_given(values, order, owners) for values in (rows.expected, rows.ids, rows.metadata)
    )
    if metadata:
        options["metadata"] = metadata
    cases = CaseSet(inputs, expected, ids, options, rows.table.name)
    trials = [Trial(cases, case, id, attempts[row]) for id, (row, case) in enumerate(zip(order, owners), 1)]
    for part, values in (("input", rows.inputs), ("expected", rows.expected)):
        for trial, row in zip(trials, order if values else ()):
            if values and values[row] is not None:
                setattr(trial, part, values[row])
    if rows.metadata and metadata:
        for trial, row in zip(trials, order):
            if not same(rows.metadata[row], metadata[trial.row]):
                trial.own_metadata = rows.metadata[row] or {}
    if retrieved := rows.options.get("retrieved_docs"):
        for trial, row in zip(trials, order):
            if not same(retrieved[row], options["retrieved_docs"][trial.row]):
                trial.own_retrieved_docs = retrieved[row] or []
    return cases, trials, order


def _check_agreement(rows: _Rows, field: str, agreed: list[Any], pairs: Iterable[tuple[int, int]]) -> None:
    values = rows.options[field]
    for row, case in pairs:
        if values[row] is not None and not same(values[row], agreed[case]):
            raise rows.table.error(
                f"{field} is {quote(values[row], 60)} here, but {quote(agreed[case], 60)} in another attempt "
                f"at the same case. To keep it as each attempt's metadata, pass columns={{{field!r}: None}}.",
                row,
            )


def _record_outcomes(rows: _Rows, trials: list[Trial], order: list[int] | None) -> None:
    by_row = trials
    if order is not None:
        by_row = trials.copy()
        for trial, row in zip(trials, order):
            by_row[row] = trial
    for part, values in rows.outcomes.items():
        for trial, value in zip(by_row, values or ()):
            setattr(trial, part, value)
    for row, failure in rows.failures.items():
        trial = by_row[row]
        trial.status, trial.failure_type, trial.error = failure
        trial.output = trial.answer = None
