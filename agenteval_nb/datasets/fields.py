"""A table's rows as the fields of cases, one list per field."""

import json
import re
from collections.abc import Hashable, Sequence
from typing import Any

from .._util.values import jsonable, quote
from .cells import convert, decode, field_values, id_values
from .columns import Column, Layout
from .formats.table import Table
from .headers import CASE_HEADERS, CONTEXT_HEADERS, GOLD_REFERENCES, OTHER_REFERENCES, plain
from .other_tools import copy_known

REFERENCE_HEADERS = (CASE_HEADERS["expected_output"], OTHER_REFERENCES, GOLD_REFERENCES)

_TOTAL = re.compile(r"(?i)(?:((?:grand |sub)?totals?)|sum|average|avg|mean|overall):?")
_FIGURE = re.compile(r"[-+$€£%\d\s.,/]+(?:ms|s|[eE][-+]?\d+)?|=.*")
_APART = ("id", "input", "expected_output", "metadata")


def take_ids(layout: Layout, *fallbacks: str) -> list[Any] | None:
    """Return each row's id or None, or None if no row has one."""
    column = layout.take("id", ("id",), *((name,) for name in fallbacks))
    ids = None if column is None else id_values(layout.table, column)
    return None if ids is None or ids.count(None) == len(ids) else ids


def take_reference(layout: Layout) -> list[Any] | None:
    """Return the references. `answer` holds them unless another column does."""
    column = layout.take("expected_output", *REFERENCE_HEADERS, ("answer",))
    if column is None or "expected_output" in layout.chosen:
        return column and column.values
    name = plain(column.header)
    if name not in map(plain, GOLD_REFERENCES):
        for header in layout.candidates("answer"):
            layout.fill("expected_output", column, header)
    if name == "answer" and (contexts := layout.candidates(*CONTEXT_HEADERS)):
        raise layout.table.error(
            f"beside {quote(contexts[0])}, {quote(column.header)} may be an earlier run's answer. "
            f"If it is the reference, pass columns={{'expected': {column.header!r}}}. "
            "If not, pass columns={'expected': None}."
        )
    return convert(layout.table, column, _accepted_answers) if name == "groundtruths" else column.values


def _accepted_answers(cell: object) -> Any:
    return decode(cell) if isinstance(cell, str) and cell.startswith(("['", '["')) else cell


def take_options(layout: Layout) -> dict[str, list[Any]]:
    """Return the optional fields that some row sets, apart from metadata."""
    options = {}
    for field, names in CASE_HEADERS.items():
        column = None if field in _APART else layout.take(field, names)
        if column is not None:
            values = field_values(layout.table, field, column)
            if values.count(None) < len(values):
                options[field] = values
    copy_known(layout, options)
    return options


def refuse_totals(table: Table) -> None:
    """Refuse a spreadsheet's closing row of totals, which would be one more case."""
    columns = [values for values in table.columns.values() if values[-1] is not None]
    if table.length < 2 or not columns or not isinstance(word := columns[0][-1], str):
        return
    if (total := _TOTAL.fullmatch(word.strip())) and all(_FIGURE.fullmatch(str(v[-1])) for v in columns[1:]):
        has_gap = any(v[-1] is None and v[0] is not None for v in table.columns.values())
        if has_gap or (total[1] and table.origin == "grid"):
            cause = f"{quote(word)} looks like a row of totals. Delete it, or move it up if it is a case."
            raise table.error(cause, table.length - 1)


def tag_categories(options: dict[str, list[Any]]) -> None:
    """Make each case's category one of its tags, as `Case` does."""
    if categories := options.get("category"):
        alone = {category: [category] for category in set(categories)}
        tags = options["tags"] = list(options.get("tags") or [None] * len(categories))
        for row, category in enumerate(categories):
            if category is not None and category not in (own := tags[row] or ()):
                tags[row] = [*own, category] if own else alone[category]


def with_last_turns(inputs: list[Any] | None, options: dict[str, list[Any]]) -> list[Any] | None:
    """Return the inputs, with the last of a case's `turns` where it has no other.

    A simulated user can open the conversation, so such a case needs none.
    """
    if users := options.get("simulated_user"):
        starts = zip(inputs or [None] * len(users), users, options.get("turns") or [None] * len(users))
        inputs = ["" if given is None and user and not script else given for given, user, script in starts]
    if "turns" not in options:
        return inputs
    scripts = options["turns"]
    pairs = zip(inputs or [None] * len(scripts), scripts)
    return [turns[-1] if given is None and turns else given for given, turns in pairs]


def take_metadata(layout: Layout) -> list[Any] | None:
    """Return each row's metadata: its `metadata` field, and every column that is still free."""
    columns = [layout.take("metadata")] if "metadata" in layout.chosen else []
    if layout.chosen.get("metadata", True) is not None:
        headers = [header for header in layout.candidates("metadata") if _holds_dicts(layout.table, header)]
        columns += [layout.named(header, "metadata") for header in headers]
        for header in headers:
            del layout.free[header]
    given = [field_values(layout.table, "metadata", column) for column in columns if column is not None]
    rest = layout.rest()
    if not given and not rest:
        return None
    metadata: list[dict[str, Any]] = [{} for _ in range(layout.table.length)]
    for dicts in given:
        for entries, more in zip(metadata, dicts):
            entries.update(more or ())
    for header, values in rest.items():
        _add_entry(layout.table, metadata, Column(header, values))
    return [entries or None for entries in metadata]


def _holds_dicts(table: Table, header: str) -> bool:
    values = table.columns[header]
    return any(hasattr(value, "keys") or (isinstance(value, str) and value[:1] == "{") for value in values)


def _add_entry(table: Table, metadata: list[dict[str, Any]], column: Column) -> None:
    key = column.header
    for row, (entries, value) in enumerate(zip(metadata, column.values)):
        if value is not None:
            held = entries.setdefault(key, value)
            if held is not value and not same(held, value):
                raise table.error(f"the row's metadata gives another value, {quote(held, 60)}.", row, key)


def same(one: object, other: object) -> bool:
    """Whether two values are equal. Those that cannot say, such as arrays, count as different."""
    try:
        return one is other or bool(one == other)
    except ValueError, TypeError, RecursionError:
        return False


def json_key(value: object) -> str:
    """Return a text that is the same for values that are the same as JSON."""
    return json.dumps(jsonable(value), sort_keys=True)


def first_repeat(keys: Sequence[Hashable]) -> tuple[int, int] | None:
    """Return the first two rows that have the same key, if any do."""
    if len(set(keys)) < len(keys):
        seen: dict[Hashable, int] = {}
        for row, key in enumerate(keys):
            if seen.setdefault(key, row) != row:
                return seen[key], row
    return None


def distinct_ids(table: Table, ids: list[Any], advice: str) -> list[Any]:
    """Return the ids, with its position for a row that has none, or refuse two that are the same."""
    filled = [position if id is None else id for position, id in enumerate(ids, 1)]
    if repeat := first_repeat(list(map(str, filled))):
        first, second = repeat
        note = " (a row without an id takes its position)" if None in (ids[first], ids[second]) else ""
        cause = f"the id {quote(filled[second])} is repeated from {table.where(first)}{note}. {advice}"
        raise table.error(cause, second)
    return filled
