"""A trial's steps and its conversation, as the explorer shows them."""

import itertools
import operator
from collections import defaultdict
from collections.abc import Sequence

from ..._util.secrets import mask_value
from ..._util.values import decoded, jsonable, to_text
from ...analysis.alignment import error_words
from ...model.message_reader import find_messages
from ...model.messages import is_chat
from ...model.span import Span
from ...model.trial import Trial
from ..words import dollars, duration
from .inputs import images_of, without_images
from .replies import NewMessages, Said, Step
from .texts import Cutter, line, name

_MAX_PREVIEWED = 20_000
_MESSAGE_LISTS = ("messages", "contents", "input")


def token_words(sent: float | None, received: float | None) -> str:
    """Return `tokens: 10 in, 2 out`, without what is unknown."""
    parts = [
        f"{amount:,.0f} {side}" for amount, side in ((sent, "in"), (received, "out")) if amount is not None
    ]
    return f"tokens: {', '.join(parts)}" if parts else ""


def conversation(trial: Trial, cutter: Cutter) -> tuple[list[Said], int]:
    """Return the first messages, and how many there are. A call that is a step is given as its place."""
    transcript = trial.transcript or []
    calls = [(said.get("tool_calls") or []) if said.get("role") == "assistant" else [] for said in transcript]
    tools = [at for at, span in enumerate(trial.spans) if span.kind == "tool"]
    linked = bool(tools) and len(tools) == sum(map(len, calls))
    places = iter(tools)
    shown = [
        (said, made) for said, made in zip(transcript, calls) if not (linked and said.get("role") == "tool")
    ]
    messages = []
    for said, made in cutter.first(shown):
        steps = list(itertools.islice(places, len(made))) if linked else []
        found: list[str] = []
        text = without_images(said.get("content") or (not steps and said.get("tool_calls")) or "", found)
        without_images(said.get("images"), found)
        role, images = name(said.get("role")), images_of(found, cutter)
        messages.append(Said(role=role, text=cutter.text(text) or "", steps=steps, images=images))
    return messages, len(shown)


def messages_in(value: object, cutter: Cutter) -> list[Said]:
    """Return a list of chat messages as they are shown. Any other value has none."""
    return _Prompts(cutter).new_in(mask_value(jsonable(value)))["messages"] if is_chat(value) else []


def timeline(trial: Trial, spans: Sequence[Span], cutter: Cutter) -> tuple[list[Step], str | None]:
    """Return the first steps, and how long all of them took."""
    times = [time for span in spans for time in (span.start, span.end) if time is not None]
    first, length = min(times, default=0), max(times, default=0) - min(times, default=0)
    prompts: dict[str, _Prompts] = defaultdict(lambda: _Prompts(cutter))
    steps = []
    for span in cutter.first(spans):
        prompt = _prompt(span) if span.kind == "llm" else []
        step = _step(span, trial, cutter, prompts[span.role].new_in(prompt) if prompt else None)
        if span.start is not None and length:
            unknown = first + length if span.status == "running" else span.start  # then only a mark
            end = unknown if span.end is None else span.end
            step["bar"] = round((span.start - first) / length, 4), round((end - span.start) / length, 4)
        steps.append(step)
    return steps, duration(length / 1e6) if length else None


def _prompt(span: Span) -> list[object]:
    """Return a model call's messages as they were sent, or none if its prompt is plain text."""
    sent = decoded(span.input)
    if isinstance(sent, dict):
        listed: list[object] = next(
            (sent[key] for key in _MESSAGE_LISTS if isinstance(sent.get(key), list)), []
        )
        system = sent.get("system") or sent.get("instructions")
        sent = [*[{"role": "system", "content": system}] * bool(system and listed), *listed]
    return sent if isinstance(sent, list) and all(isinstance(item, dict) for item in sent) else []


class _Prompts:
    """The prompts of one caller: the agent, the judge or the simulated user. Each message is given once."""

    def __init__(self, cutter: Cutter) -> None:
        self._cutter = cutter
        self._items: Sequence[object] = []
        self._sizes: list[int] = []  # how many messages each item of the last prompt was read as

    def new_in(self, prompt: Sequence[object]) -> NewMessages:
        """Return what a prompt holds beyond what it shares with the last one."""
        same = sum(1 for _ in itertools.takewhile(bool, map(operator.eq, prompt, self._items)))
        added = [self._read(item) for item in self._cutter.first(prompt[same:])]
        earlier = self._sizes[:same]
        self._items, self._sizes = prompt[: same + len(added)], [*earlier, *map(len, added)]
        return {"earlier": sum(earlier), "messages": list(itertools.chain.from_iterable(added))}

    def _read(self, item: object) -> list[Said]:
        found: list[str] = []
        messages = []
        for message in find_messages([without_images(item, found)], "other"):
            calls = [f"{call.name}({call.arguments or ''})" for call in message.tool_calls]
            text = self._cutter.text("\n".join(filter(None, [message.content, *calls]))) or ""
            messages.append(Said(role=name(message.role), text=text, steps=[]))
        if found and messages:
            messages[-1]["images"] = images_of(found, self._cutter)
        return messages


def _step(span: Span, trial: Trial, cutter: Cutter, new: NewMessages | None) -> Step:
    took = "" if span.duration_ms is None else duration(span.duration_ms)
    tokens = token_words(span.input_tokens, span.output_tokens)
    cost = f"cost: {dollars(span.cost_usd)}" if span.kind == "llm" or span.cost_usd is not None else ""
    facts = [
        took,
        tokens,
        f"{span.cached_tokens:,} cached" if span.cached_tokens else "",
        f"{span.reasoning_tokens:,} reasoning" if span.reasoning_tokens else "",
        cost,
        "replayed from the cache" if span.replayed else "",
    ]
    return {
        "kind": name(span.kind),
        "role": None if span.role == "agent" else name(span.role),
        "name": name(span.name),
        "preview": " · ".join(filter(None, [tokens, cost])) if span.kind == "llm" else _arguments(span),
        "duration": took,
        "facts": [fact for fact in facts if fact],
        "input": None
        if new and new["earlier"]
        else cutter.json(span.input and str(without_images(span.input, []))),
        "new": new,
        "output": cutter.json(span.output),
        "problem": cutter.text(error_words(span)) if span.status == "error" else None,
        "unfinished": span.status == "running",
        "retry": f"try {span.retry + 1}" if trial.retries and span.role == "agent" else None,
        "bar": None,
    }


def _arguments(span: Span) -> str:
    """Return a call's arguments on one line, as `city: Paris, days: 3`."""
    arguments = mask_value(jsonable(span.arguments)) if len(span.input or "") < _MAX_PREVIEWED else {}
    text = ", ".join(f"{key}: {to_text(value)}" for key, value in arguments.items()) or span.input
    return line(text, 120) if text and text != "{}" else ""
