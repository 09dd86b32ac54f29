"""A source's rows as cases."""

from .._util.errors import InputError, OptionError
from ..model.caseset import CaseSet
from .columns import Columns, Layout, check_columns, named_headers
from .fields import (
    distinct_ids,
    refuse_totals,
    tag_categories,
    take_ids,
    take_metadata,
    take_options,
    take_reference,
    with_last_turns,
)
from .headers import CASE_HEADERS, KnownHeaders
from .other_tools import refuse_unused
from .sources import open_source
from .trial_tables import restore_trial_table


def read_cases(source: object, columns: Columns | None = None) -> CaseSet:
    """Read what `load_cases` takes."""
    chosen = check_columns(columns, CASE_HEADERS)
    found = open_source(source, KnownHeaders(("input", "turns"), named_headers(chosen)))
    if isinstance(found, CaseSet):
        if chosen:
            raise OptionError("columns= says where fields are in rows, but these are already cases.")
        if not found:
            raise InputError("There are no cases.")
        return found
    if not found.length:
        raise found.error("there are no cases.")
    refuse_totals(found)
    numbered = restore_trial_table(found, named_headers(chosen), outcomes=False)
    cases = _cases_of(Layout(found, chosen))
    cases.has_ids &= not numbered
    cases.placeholders = found.placeholders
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
    refuse_unused(layout, options, recorded=False)
    if ids is None:
        return CaseSet(inputs, expected, None, options, table.name)
    if has_attempts and None not in ids:
        firsts: dict[str, int] = {}
        for row, id in enumerate(ids):
            firsts.setdefault(str(id), row)
        return CaseSet(inputs, expected, ids, options, table.name).take(firsts.values())
    advice = "Give each case its own, or pass columns={'id': None} to keep the column as metadata."
    return CaseSet(inputs, expected, distinct_ids(table, ids, advice), options, table.name, None not in ids)
