"""Columns as other tools and benchmarks write them. Each is used, or named in an error."""

import re
import string
from collections.abc import Iterable
from typing import Any

from .._util.values import decoded, quote, to_text
from .cells import field_values
from .columns import Column, Layout
from .headers import CALL_HEADERS, CONTEXT_HEADERS, GOLD_REFERENCES, OUTPUT_HEADERS, plain

_COPIED = {
    "choices": ("answer_choices", "options"),
    "relevant_docs": ("reference_context_ids", "relevant_doc_ids"),
    "expected_tools": ("expected_tool_calls", "reference_tool_calls"),
}
_LETTERED = re.compile(r"(option|choice|op|)([a-z]|[1-9])")
_A_REFERENCE = re.compile(
    r"groundtruth\w*|gold(?:en|standard)|goldtruth"
    r"|(?:gold|golden|correct|best|true|right|ideal|accepted|expected|reference|target)"
    r"(?:answer|output|response|completion|label|class|choice|option|letter)s?"
)
_PERHAPS_A_REFERENCE = re.compile(r"label|solution|answers|references|targets|finalanswer|truth")
_CHOICES = re.compile(r"endings|mc[12]targets|targetscores|distractors?\d?")
_ASSERTIONS = re.compile(r"_expected\d*|asserts?|assertions?")
_STEPS = re.compile(
    r"traj|trajectory|(?:intermediate)?steps|conversation|transcript|trace|spans|events|turns"
)
_A_CALL = re.compile(r"(?i)(?:tool|function)[-_]?(?:use|call|name|input)|\"tool\":|AgentAction")


def copy_known(layout: Layout, options: dict[str, list[Any]]) -> None:
    """Give the fields that no column took the values of another tool's column, which stays as metadata."""
    for field, names in _COPIED.items():
        if field not in options and field not in layout.chosen:
            for column in map(layout.named, layout.candidates(*names)):
                if plain(column.header) != "options" or _lists_options(column.values):
                    options.setdefault(field, field_values(layout.table, field, column))
    if "choices" not in options and "choices" not in layout.chosen and (lettered := _lettered(layout)):
        options["choices"] = field_values(layout.table, "choices", lettered)


def _lists_options(values: list[Any]) -> bool:
    """`options` also names settings, which are no choices."""
    given = [decoded(value) for value in values if value is not None]
    return bool(given) and all(
        (isinstance(value, str) and value.lstrip().startswith(("['", '["')))
        or (isinstance(value, dict) and value.keys() >= {"A", "B"})
        or (isinstance(value, list) and len(value) > 1 and not isinstance(value[0], dict | list))
        for value in given
    )


def _lettered(layout: Layout) -> Column | None:
    """Return the choices that have a column each, as in `A, B, C` or `option_1, option_2`."""
    found = {
        match.groups(): header for header in layout.free if (match := _LETTERED.fullmatch(plain(header)))
    }
    for prefix in dict.fromkeys(prefix for prefix, _ in found):
        for labels in (string.ascii_lowercase, "123456789"):
            count = next((at for at, label in enumerate(labels) if (prefix, label) not in found), len(labels))
            headers = [found[prefix, label] for label in labels[:count]]
            if count > 1 if prefix else count > 2 and _answers_are_letters(layout, headers):
                rows = zip(*(layout.named(header).values for header in headers))
                return Column(", ".join(headers), [_without_last_blanks(list(row)) for row in rows])
    return None


def _answers_are_letters(layout: Layout, headers: list[str]) -> bool:
    letters = {header.strip().upper() for header in headers}
    others = (values for header, values in layout.table.columns.items() if header not in headers)
    return any(all(str(value).strip("() ").upper() in letters for value in values) for values in others)


def _without_last_blanks(values: list[Any]) -> list[Any]:
    while values and values[-1] is None:
        values.pop()
    return values


def recorded_contexts(layout: Layout) -> list[Any] | None:
    """Return what Ragas or DeepEval says was retrieved: texts, ids, or dicts of both."""
    texts, ids = (
        next((field_values(layout.table, "retrieved_docs", layout.named(h)) for h in headers), None)
        for headers in (layout.candidates(*CONTEXT_HEADERS), layout.candidates("retrieved_context_ids"))
    )
    if texts is None or ids is None:
        return texts or ids
    return [
        [{"id": id, "text": text} for id, text in zip(one, other)]
        if one and other and len(one) == len(other)
        else one or other
        for one, other in zip(ids, texts)
    ]


def refuse_unused(layout: Layout, options: dict[str, list[Any]], recorded: bool) -> None:
    """Refuse a column that would change the results if it were read, in place of keeping it as metadata."""
    for header in [header for header in layout.free if header not in layout.table.extras]:
        name, values = plain(header), layout.table.columns[header]
        if _is_reference(layout, name, values, recorded):
            what, remedy = "the reference", f"To grade against it, pass columns={{'expected': {header!r}}}."
        elif _CHOICES.fullmatch(name) and not {"choices", "input"} & {*layout.chosen, *options}:
            what, remedy = "choices", f"To show them to the agent, pass columns={{'choices': {header!r}}}."
        elif _ASSERTIONS.fullmatch(name):
            what, remedy = "assertions", "Write them as expected, expected_contains or evaluators."
        elif not recorded and _is_expected_calls(layout, name, values, options):
            what, remedy = "tool calls", f"To expect them, pass columns={{'expected_tools': {header!r}}}."
        elif recorded and _STEPS.fullmatch(name) and _has_unread_calls(layout, values):
            what, remedy = "tool calls", f"If it is a conversation, pass columns={{'messages': {header!r}}}."
        else:
            continue
        if any(value is not None for value in values):
            raise layout.table.error(
                f"the column {quote(header)} looks like {what}, and would not be used. {remedy} "
                f"To keep it as metadata, pass columns={{'metadata': [{header!r}]}}."
            )


def _is_reference(layout: Layout, name: str, values: list[Any], recorded: bool) -> bool:
    taken = layout.taken.get("expected_output")
    if "expected_output" in layout.chosen:
        return False
    if taken is None:
        return bool(_A_REFERENCE.fullmatch(name) or (not recorded and _PERHAPS_A_REFERENCE.fullmatch(name)))
    if plain(taken) == "answer":  # it may be an old answer
        return bool(_A_REFERENCE.fullmatch(name))
    pairs = zip(values, layout.table.columns[taken])
    return name in map(plain, GOLD_REFERENCES) and any(isinstance(a, str) and a != b for a, b in pairs)


def _is_expected_calls(layout: Layout, name: str, values: list[Any], options: Iterable[str]) -> bool:
    """Beside an old output or the expected tools, a column of calls is only a record of an earlier run."""
    return (
        name in map(plain, CALL_HEADERS)
        and holds_calls(values)
        and "expected_tools" not in {*options, *layout.chosen}
        and not layout.candidates(*OUTPUT_HEADERS, "actual_output")
    )


def holds_calls(values: list[Any]) -> bool:
    """Whether a column that is named for tool calls has any, as opposed to their count."""
    return any(
        bool(re.search(r"[^\W\d]", value))
        and value.strip().lower() not in ("n/a", "true", "false", "yes", "no")
        if isinstance(value, str)
        else hasattr(value, "__len__")
        for value in values
    )


def _has_unread_calls(layout: Layout, values: list[Any]) -> bool:
    if "messages" in layout.taken or {"messages", "tool_calls"} & layout.chosen.keys():
        return False
    return any(value is not None and _A_CALL.search(to_text(value)) for value in values)
