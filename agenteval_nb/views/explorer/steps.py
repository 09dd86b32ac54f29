"""A trial's steps and its conversation, as the explorer shows them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ..._util.secrets import mask_value
from ..._util.values import decoded, jsonable, to_text
from ...analysis.alignment import error_words
from ...model.message_reader import find_messages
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
    parts = [f"{amount:,.0f} {way}" for amount, way in ((sent, "in"), (received, "out")) if amount is not None]
    return f"tokens: {', '.join(parts)}" if parts else ""


def conversation(trial: Trial, cutter: Cutter) -> tuple[list[Said], int]:
    """Return the first messages, and how many there are. A call that is a step is given as its place."""
    transcript = trial.transcript or []
    calls = [(said.get("tool_calls") or []) if said.get("role") == "assistant" else [] for said in transcript]
    tools = [at for at, span in enumerate(trial.spans) if span.kind == "tool"]
    linked = bool(tools) and len(tools) == sum(map(len, calls))
    places = iter(tools)
    shown = [(said, made) for said, made in zip(transcript, calls) if not (linked and said.get("role") == "tool")]
    messages = []
    for said, made in cutter.first(shown):
        steps = list(itertools.islice(places, len(made))) if linked else []
        found: list[str] = []
        text = without_images(said.get("content") or (not steps and said.get("tool_calls")) or "", found)
        without_images(said.get("images"), found)
        role, images = name(said.get("role")), images_of(found, cutter)
        messages.append(Said(role=role, text=cutter.text(text) or "", steps=steps, images=images))
    return messages, len(shown)


def timeline(trial: Trial, spans: Sequence[Span], cutter: Cutter) -> tuple[list[Step], str | None]:
    """Return the first steps, and how long all of them took."""
    times = [time for span in spans for time in (span.start, span.end) if time is not None]
    first, length = min(times, default=0), max(times, default=0) - min(times, default=0)
    prompts: dict[str, list[object]] = {}  # the latest of the agent, the judge and the simulator
    steps = []
    for span in cutter.first(spans):
        step = _step(span, trial, cutter)
        if span.start is not None and length:
            end = first + length if span.end is None else span.end
            step["bar"] = round((span.start - first) / length, 4), round((end - span.start) / length, 4)
        if span.kind == "llm" and (prompt := _prompt(span)):
            step["new"] = _new_messages(prompt, prompts.get(span.role, []), cutter)
            prompts[span.role] = prompt
        steps.append(step)
    return steps, duration(length / 1e6) if length else None


def _prompt(span: Span) -> list[object]:
    """Return a model call's messages as they were sent, or none if its prompt is plain text."""
    sent = decoded(span.input)
    if isinstance(sent, dict):
        listed = next((sent[key] for key in _MESSAGE_LISTS if isinstance(sent.get(key), list)), [])
        system = sent.get("system") or sent.get("instructions")
        sent = [*[{"role": "system", "content": system}] * bool(system and listed), *listed]
    return sent if isinstance(sent, list) and all(isinstance(item, dict) for item in sent) else []


def _new_messages(prompt: list[object], previous: list[object], cutter: Cutter) -> NewMessages:
    earlier = sum(1 for _ in itertools.takewhile(lambda both: both[0] == both[1], zip(prompt, previous)))
    messages: list[Said] = []
    for item in cutter.first(prompt[earlier:]):
        found: list[str] = []
        for message in find_messages([without_images(item, found)], "other"):
            calls = [f"{call.name}({call.arguments or ''})" for call in message.tool_calls]
            text = cutter.text("\n".join(filter(None, [message.content, *calls]))) or ""
            messages.append(Said(role=name(message.role), text=text, steps=[]))
        if found and messages:
            messages[-1]["images"] = images_of(found, cutter)
    return {"earlier": earlier, "messages": messages}


def _step(span: Span, trial: Trial, cutter: Cutter) -> Step:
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
        "input": cutter.json(span.input and str(without_images(span.input, []))),
        "new": None,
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
