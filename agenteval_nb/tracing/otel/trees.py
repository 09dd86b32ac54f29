"""What one exported trace says: its steps, its question, its answer and how it ended."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from ..._util.values import to_text
from ...model.message_reader import find_messages
from ...model.messages import Message, last_text
from ...model.span import Span
from ..pricing import Prices, price_call
from ..usage import Json
from .attributes import ExportedSpan, prompt_of, reply_of
from .conventions import STEP_KINDS, describe, failure_of, has_tokens, kind_of, name_of_step, response_id_of

_ASKED = ("input.value", "gen_ai.input.messages", "traceloop.entity.input")
_ANSWERED = ("output.value", "gen_ai.output.messages", "final_result", "traceloop.entity.output")


@dataclass(slots=True, eq=False)
class _Node:
    """A span in its tree.

    Attributes:
        in_tool: Whether a tool is above it, so that it is not the agent's own talk with its model.
        calls_below: Whether a model call is under it, with no tool in between.
        counted_below: Whether one of those has tokens, and `counted_anywhere` whether any span under it has.
        opens: Whether it is its parent's first model call, and so was sent the prompt that its parent has.
        closes: Whether it is its parent's last, and so gave the reply that its parent has.
        call: A tool's name and arguments, once they have been needed.
    """

    span: ExportedSpan
    kind: str | None
    parent: _Node | None = None
    children: list[_Node] = field(default_factory=list)
    in_tool: bool = False
    calls_below: bool = False
    counted_below: bool = False
    counted_anywhere: bool = False
    opens: bool = False
    closes: bool = False
    call: tuple[str, Json] | None = None

    def outwards(self, shares: Callable[[_Node], bool] = bool) -> Iterator[_Node]:
        """Yield this call, and the spans directly around it, for as long as each `shares` with its parent."""
        node: _Node | None = self
        for _ in range(4):
            if node is None or node.kind not in ("llm", "counts"):
                return
            yield node
            node = node.parent if shares(node) else None


_OPENS, _CLOSES = operator.attrgetter("opens"), operator.attrgetter("closes")


class Trace:
    """One trace, read as a trial.

    Instrumentation nests, and each layer repeats the token counts. A model call is therefore the
    innermost span that has them.

    Raises:
        ValueError: If spans are each other's parents.
    """

    def __init__(self, spans: list[ExportedSpan], prices: Prices) -> None:
        self._nodes = _downwards(spans)
        self._prices = prices
        starts = [span.start for span in spans if span.start is not None]
        ends = [span.end for span in spans if span.end is not None]
        self.start = min(starts, default=None)
        timed = all(None not in (n.span.start, n.span.end) for n in self._nodes if n.parent is None)
        self.latency_ms = max(0, max(ends) - min(starts)) / 1e6 if timed else None
        chosen = sorted(_steps(self._nodes), key=lambda node: node.span.start or 0)
        self.steps = [self._step(node) for node in chosen]
        calls = [node for node in chosen if node.kind in ("llm", "counts")]
        self._talk = [n for n in calls if not n.in_tool] or calls
        self.name = self._nodes[0].span.name
        around = set(_ancestors(self._talk[0])) & set(_ancestors(self._talk[-1])) if self._talk else None
        self._outer = next(
            (
                node.span
                for node in self._nodes
                if node.kind in (None, "counts")
                and (node.parent is None if around is None else node in around)
                if node.span.first(*_ASKED, *_ANSWERED) is not None
            ),
            None,
        )

    def _step(self, node: _Node) -> Span:
        span, kind = node.span, STEP_KINDS[node.kind or "llm"]
        step = Span(kind, name_of_step(span, kind))
        if span.start is not None and self.start is not None:
            step.start = span.start - self.start
            step.end = None if span.end is None else max(span.start, span.end) - self.start
        describe(step, span)
        if kind == "llm":
            for part, shares in (("input", _OPENS), ("output", _CLOSES)):
                for outer in list(node.outwards(shares))[1:]:
                    if getattr(step, part) is None:
                        describe(around := Span(kind, step.name), outer.span)
                        setattr(step, part, getattr(around, part))
            step.cost_usd = price_call(step, self._prices, _date_of(span))
        return step

    def _stated(self, names: tuple[str, ...], role: str) -> str | None:
        """Return what the outermost span around the whole talk says went in or came out."""
        value = None if self._outer is None else self._outer.first(*names)
        return None if value is None else last_text(find_messages(value, role), role) or to_text(value)

    @property
    def input(self) -> str | None:
        """The question: what the outermost span was given, or the last user message of the first call."""
        asked = (last_text(_first(prompt_of, node.outwards(_OPENS)), "user") for node in self._talk)
        return self._stated(_ASKED, "user") or next(filter(None, asked), None)

    @property
    def output(self) -> str | None:
        """The answer: what the outermost span returned, or the text of the last call that has any."""
        replies = (_first(reply_of, node.outwards(_CLOSES)) for node in reversed(self._talk))
        said = (last_text(reply, "assistant") for reply in replies)
        return self._stated(_ANSWERED, "assistant") or next(filter(None, said), None)

    @property
    def error(self) -> str | None:
        """`Type: message` if the last root span, or the outermost agent's span, failed."""
        roots = [node for node in self._nodes if node.parent is None]
        agents = [node for node in self._nodes if _is_agent(node.span) and not node.in_tool]
        last = max(roots, key=lambda node: node.span.end or 0)
        failed = next((n.span for n in (last, *agents[:1]) if n.span.error is not None), None)
        return None if failed is None else ": ".join(filter(None, failure_of(failed)))


def _date_of(span: ExportedSpan) -> float | None:
    """Return when a span began, in seconds since 1970, unless its clock is of another kind."""
    return span.start / 1e9 if span.start is not None and 1.5e18 < span.start < 4e18 else None


def _is_agent(span: ExportedSpan) -> bool:
    return span.first("gen_ai.operation.name", "openinference.span.kind") in ("invoke_agent", "AGENT")


def _ancestors(node: _Node) -> Iterator[_Node]:
    while node.parent is not None:
        node = node.parent
        yield node


def _first(read: Callable[[ExportedSpan], list[Message]], nodes: Iterator[_Node]) -> list[Message]:
    return next(filter(None, (read(node.span) for node in nodes)), [])


def _downwards(spans: list[ExportedSpan]) -> list[_Node]:
    """Return the spans as nodes, parents before their children."""
    nodes = [_Node(span, kind_of(span)) for span in sorted(spans, key=lambda span: span.start or 0)]
    by_id = {node.span.id: node for node in nodes if node.span.id is not None}
    for node in nodes:
        node.parent = by_id.get(node.span.parent_id or "")
        if node.parent is not None:
            node.parent.children.append(node)
    ordered = [node for node in nodes if node.parent is None]
    for node in ordered:
        for child in node.children:
            child.in_tool = node.in_tool or node.kind == "tool"
        calls = [child for child in node.children if child.kind in ("llm", "counts")]
        if calls := [call for call in calls if call.span.error is None] or calls:
            calls[0].opens = calls[-1].closes = True
        ordered += node.children
    if len(ordered) < len(nodes):
        reached = set(ordered)
        raise ValueError(f"span {next(n for n in nodes if n not in reached).span.id} has a cycle of parents.")
    return ordered


def _steps(nodes: list[_Node]) -> Iterator[_Node]:
    """Yield the nodes that are steps, children before their parents."""
    replies: dict[str, ExportedSpan] = {}
    for node in reversed(nodes):
        counted = node.kind != "tool" and has_tokens(node.span)
        if _is_step(node, counted):
            reply = response_id_of(node.span) if counted else None
            duplicate = node.span if reply is None else replies.setdefault(reply, node.span)
            # Two instrumentors, side by side, give two spans at once for one reply.
            if duplicate is node.span or not _overlap(duplicate, node.span):
                yield node
                replies.update({reply: node.span} if reply else {})
        if (parent := node.parent) is not None:
            parent.counted_anywhere |= counted or node.counted_anywhere
            if node.kind != "tool":
                parent.counted_below |= counted or node.counted_below
                parent.calls_below |= node.kind in ("llm", "counts") or node.calls_below


def _overlap(one: ExportedSpan, other: ExportedSpan) -> bool:
    return max(one.start or 0, other.start or 0) < min(one.end or 0, other.end or 0)


def _is_step(node: _Node, counted: bool) -> bool:
    span, parent = node.span, node.parent
    if node.kind == "tool":
        return parent is None or parent.kind != "tool" or not _same_tool_call(node, parent)
    if node.kind == "retriever":
        return parent is None or parent.kind != "retriever"
    if node.kind == "counts":
        return not node.counted_anywhere
    if node.kind is None or node.counted_below:
        return False
    if counted:
        return True
    stands_in = any(has_tokens(outer.span) for outer in node.outwards() if outer.kind == "llm")
    return not node.calls_below and (span.error is not None or not stands_in)


def _tool_call(node: _Node) -> tuple[str, Json]:
    if node.call is None:
        describe(step := Span("tool", name_of_step(node.span, "tool")), node.span)
        node.call = step.name, step.arguments
    return node.call


def _same_tool_call(inner: _Node, outer: _Node) -> bool:
    names, arguments = zip(_tool_call(inner), _tool_call(outer))
    return names[0] == names[1] and (arguments[0] == arguments[1] or not all(arguments))
