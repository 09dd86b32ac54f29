"""Reading cases, and choosing a sample of them."""

from __future__ import annotations

import random
from typing import Any

from .._util.errors import InputError, OptionError
from ..model.caseset import CaseSet
from .columns import Columns, Layout, check_columns, named_headers
from .fields import (
    distinct_ids,
    tag_categories,
    take_ids,
    take_metadata,
    take_options,
    take_reference,
    with_last_turns,
)
from .headers import CASE_HEADERS, Landmarks
from .sources import open_source
from .trial_tables import restore_trial_table


def load_cases(source: Any, columns: Columns | None = None) -> CaseSet:
    """Read cases from memory, a file or a built-in dataset.

    Args:
        source: Dicts, Cases or Trials in any iterable, a function that returns them, a `TestSuite`, a
            DataFrame or Arrow stream, `"hard"`, `"arithmetic-N"`, or the path of a `.jsonl`, `.json`,
            `.csv`, `.tsv`, `.yaml`, `.xlsx` or `.parquet` file.
        columns: Where a field is, if not under its usual header. Each value is a header, a dotted
            path into nested rows, a list of headers (which builds a dict), a function of the row,
            or None to leave the field unset. Columns that hold no field become metadata.

    Raises:
        InputError: If there are no cases, or one cannot be read. It names the place and the cause.

    Example:
        >>> cases = load_cases([{"Q": "2 + 2?", "answer": 4, "level": 1}], columns={"input": "Q"})
        >>> cases[0].expected, cases[0].metadata
        (4, {'level': 1})
    """
    chosen = check_columns(columns, CASE_HEADERS)
    found = open_source(source, Landmarks(("input", "turns"), named_headers(chosen)))
    if isinstance(found, CaseSet):
        if chosen:
            raise OptionError("columns= says where fields are in rows, but these are already cases.")
        if not found:
            raise InputError("There are no cases.")
        return found
    if not found.length:
        raise found.error("there are no cases.")
    numbered = restore_trial_table(found, named_headers(chosen), outcomes=False)
    cases = _cases_of(Layout(found, chosen))
    cases.has_ids &= not numbered
    return cases


def _cases_of(layout: Layout) -> CaseSet:
    table = layout.table
    column = layout.take("input", CASE_HEADERS["input"])
    ids, expected, options = take_ids(layout, "case_id"), take_reference(layout), take_options(layout)
    has_attempts = bool(layout.candidates("attempt"))
    tag_categories(options)
    if (metadata := take_metadata(layout)) is not None:
        options["metadata"] = metadata
    inputs = with_last_turns(column and column.values, options)
    if inputs is None:
        raise table.error(
            f"there is no input column (input, question or prompt). {layout.listing()} "
            "Name the one to use, as in columns={'input': ...}."
        )
    if missing := [value for value in inputs if value is None]:
        row = next(row for row, value in enumerate(inputs) if value is None)
        more = f" Nor have {len(missing) - 1:,} more." if missing[1:] else ""
        raise table.error(f"the case has no input.{more}", row, column and column.header)
    if ids is None:
        return CaseSet(inputs, expected, None, options, table.name)
    if has_attempts and None not in ids:
        firsts: dict[str, int] = {}
        for row, id in enumerate(ids):
            firsts.setdefault(str(id), row)
        return CaseSet(inputs, expected, ids, options, table.name).take(firsts.values())
    advice = "Give each case its own, or pass columns={'id': None} to keep the column as metadata."
    return CaseSet(inputs, expected, distinct_ids(table, ids, advice), options, table.name, None not in ids)


def sample_rows(cases: CaseSet, n: int) -> list[int]:
    """Return the rows of `n` cases, in their original order, and the same ones every time.

    Each category (or, for a case without one, its first tag) gets its share of the sample, rounded
    by largest remainder, so that the sample's pass rate estimates that of all the cases.
    """
    if isinstance(n, bool) or not hasattr(n, "__index__") or n < 1:
        raise OptionError(f"sample must be a whole number of cases, 1 or more, but is {n!r}.")
    total = len(cases)
    if n >= total:
        return list(range(total))
    unset = [None] * total
    groups: dict[str | None, list[int]] = {}
    labels = zip(cases.columns.get("category", unset), cases.columns.get("tags", unset))
    for row, (category, tags) in enumerate(labels):
        groups.setdefault(category or (tags[0] if tags else None), []).append(row)
    chance = random.Random(0)
    members = list(groups.values())
    chance.shuffle(members)  # so that ties do not favour the start of the file
    members.sort(key=lambda rows: -(n * len(rows) % total))
    quotas = [n * len(rows) // total for rows in members]
    for group in range(n - sum(quotas)):
        quotas[group] += 1
    return sorted(row for rows, quota in zip(members, quotas) for row in chance.sample(rows, quota))
