"""The model and tool calls in a recording: in conversations, in replies, and in columns of their own."""

import functools
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from ..._util.values import decoded, quote
from ...model.message_reader import read_calls, read_messages, read_reply, stop_reasons
from ...model.messages import Transcript, last_text, pair_tool_calls, texts_of
from ...model.span import Span
from ...tracing.langchain_usage import read_langchain_usage
from ...tracing.pricing import Prices, price_call
from ...tracing.providers.gemini import read_gemini_usage
from ...tracing.providers.protocol import stop_cause
from ...tracing.usage import count_of, read_usage
from ..cells import convert, decode, names_in, without_padding
from ..columns import Column, Layout
from ..fields import same
from ..headers import CALL_HEADERS, TOKEN_HEADERS
from ..numbers import UNKNOWN, read_optional_numbers
from ..other_tools import holds_calls

UNNAMED_MODEL = "model"
_USAGE_READERS = {  # by a field that only their form of usage has
    **dict.fromkeys(("input_token_details", "output_token_details"), read_langchain_usage),
    **dict.fromkeys(("promptTokenCount", "prompt_token_count"), read_gemini_usage),
}


class Conversation(NamedTuple):
    """A recorded conversation: the user's first text, the assistant's last, and the tool calls."""

    input: str | None
    output: str | None
    transcript: Transcript
    spans: list[Span]


class Reply(NamedTuple):
    """What a provider's whole reply holds."""

    text: str
    calls: list[Span]
    usage: Mapping[str, Any] | None
    model: object
    stop_cause: str | None


def read_conversation(cell: object) -> Conversation:
    """Read a list of chat messages, or such a list as JSON. Anything else is a `ValueError`."""
    messages = read_messages(decode(cell) if isinstance(cell, str) else cell)
    question = next(iter(texts_of(messages, "user")), None)
    return Conversation(question, last_text(messages, "assistant"), *pair_tool_calls(messages))


def take_conversations(layout: Layout) -> list[Conversation | None] | None:
    """Return each row's conversation, if there is such a column."""
    column = layout.take("messages", ("messages",))
    if column is None:
        return None
    cells = without_padding(layout.table, column)
    return convert(layout.table, cells, lambda cell: None if same(cell, "") else read_conversation(cell))


def _as_data(cell: Any) -> object:
    """Return an SDK's object, or JSON text, as plain data."""
    return cell.model_dump() if hasattr(type(cell), "model_dump") else decoded(cell)


def _reply(output: object) -> Reply | None:
    whole = _as_data(output)
    messages = read_reply(whole)
    if messages is None:
        return None
    fields = whole if isinstance(whole, Mapping) else {}
    usage = next(filter(None, map(fields.get, ("usage", "usage_metadata", "usageMetadata"))), None)
    return Reply(
        text=last_text(messages, "assistant") or "",
        calls=pair_tool_calls(messages)[1],
        usage=usage if isinstance(usage, Mapping) else None,
        model=next(filter(None, map(fields.get, ("model", "modelVersion", "model_version"))), None),
        stop_cause=next(filter(None, map(stop_cause, stop_reasons(fields))), None),
    )


def find_replies(layout: Layout, outputs: list[Any], expected: list[Any] | None) -> dict[int, Reply]:
    """Return the rows whose output is a provider's whole reply, unless the reference is one too."""
    replies = {}
    for row, output in enumerate(outputs):
        if output is not None and (type(output) is not str or output[:1] in ("{", "[")):
            try:
                if (reply := _reply(output)) and not (expected and _reply(expected[row])):
                    replies[row] = reply
            except ValueError as error:
                raise layout.table.error(str(error), row, layout.taken.get("output")) from error
    return replies


def _calls(cell: object) -> list[Span]:
    if isinstance(cell, str):
        if cell.strip().lower() in UNKNOWN:
            return []
        cell = decode(cell) if cell.lstrip().startswith(("[", "{")) else names_in(cell)
    return pair_tool_calls(read_calls(cell))[1]


def take_calls(layout: Layout) -> list[list[Span] | None] | None:
    """Return the tool calls that columns list. Such a column also stays as metadata."""
    if "tool_calls" in layout.chosen:
        columns = [column] if (column := layout.take("tool_calls")) else []
    else:
        named = map(layout.named, layout.candidates(*CALL_HEADERS))
        columns = [c for c in named if holds_calls(c.values) or all(v in (None, "[]") for v in c.values)]
    if not columns:
        return None
    read = [convert(layout.table, without_padding(layout.table, column), _calls) for column in columns]
    return [functools.reduce(with_missing, lists) for lists in zip(*read)]


def steps_of(
    talk: Conversation | None, listed: list[Span] | None, reply: Reply | None, usage: Span | None
) -> tuple[Span, ...]:
    """Return the steps of one attempt, from all that its row says of them."""
    calls = with_missing(with_missing(talk.spans if talk else None, listed), reply.calls if reply else None)
    return (*([usage] if usage else ()), *(calls or ()))


def with_missing(calls: list[Span] | None, others: list[Span] | None) -> list[Span] | None:
    """Return the calls of two records of one attempt. A call that is in both counts once."""
    if not calls or not others:
        return calls or others
    counts, whole = Counter(span.name for span in calls), list(calls)
    for span in others:
        counts[span.name] -= 1
        if counts[span.name] < 0:
            whole.append(span)
    return whole


def _count(value: Any) -> int:
    if count_of(value) != value:
        raise ValueError(f"a token count is a whole number, but this is {quote(value, 60)}.")
    return int(value)


def take_usage(
    layout: Layout, replies: dict[int, Reply], model: str | None, prices: Prices
) -> dict[int, Span]:
    """Return a model call for each row that has token counts or ended early, by its columns or its reply."""
    table, counts = layout.table, {}
    for field, names in TOKEN_HEADERS.items():
        if (column := layout.take(field, *((name,) for name in names))) is not None:
            numbers = read_optional_numbers(table, column, whole=True)
            counts[field] = convert(table, Column(column.header, numbers), _count)
    usages = {row: reply.usage for row, reply in replies.items() if reply.usage}
    for header in layout.candidates("usage", "token_usage", "usage_metadata"):
        cells = map(_as_data, without_padding(layout.table, layout.named(header)).values)
        usages.update({row: usage for row, usage in enumerate(cells) if isinstance(usage, Mapping) and usage})
    models = next((layout.named(header).values for header in layout.candidates("model", "model_name")), None)
    stops = {row: reply.stop_cause for row, reply in replies.items() if reply.stop_cause}
    for header in layout.candidates("finish_reason", "stop_reason"):
        causes = convert(table, layout.named(header), stop_cause)
        stops.update({row: cause for row, cause in enumerate(causes) if cause})
    spans = {}
    for row in range(table.length) if counts else {*usages, *stops}:
        names_given = (replies[row].model if row in replies else None, models and models[row], model)
        span = Span("llm", next((name for name in names_given if isinstance(name, str)), UNNAMED_MODEL))
        try:
            if row in usages:
                reader = next((_USAGE_READERS[k] for k in usages[row] if k in _USAGE_READERS), read_usage)
                reader(dict(usages[row]), span)
        except (AttributeError, TypeError, ValueError) as error:
            raise table.error(f"the usage {quote(usages[row], 60)} cannot be read.", row) from error
        for field, values in counts.items():
            if values[row] is not None:
                setattr(span, field, values[row])
        span.add_attributes(stop_cause=stops.get(row))
        if span.input_tokens is not None or span.output_tokens is not None or row in stops:
            spans[row] = priced(span, prices)
    return spans


def priced(span: Span, prices: Prices) -> Span:
    """Give a recorded model call its cost, which is unknown if either token count is."""
    if None not in (span.input_tokens, span.output_tokens) or "stated_cost" in (span.attributes or ()):
        span.cost_usd = price_call(span, prices)
    return span
