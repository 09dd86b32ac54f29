"""One step of a trial."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .._util.values import decoded
from .prompts import SHORTEST_SHARED, PromptPool, SharedPrompt


@dataclass(slots=True)
class Span:
    """A model call or a tool call.

    Attributes:
        kind: `llm`, `tool`, or `step` for anything else.
        name: The model's or the tool's name.
        status: `running`, `success` or `error`.
        input: The prompt, or a tool's arguments as JSON.
        output: The reply, or a tool's result. Values that are not text are JSON.
        error_type: The cause, such as `rate_limit`, or else the exception's class name.
        input_tokens: All prompt tokens, cached ones included. None if unknown.
        output_tokens: All reply tokens, reasoning included. None if unknown.
        cached_tokens: The prompt tokens read from the provider's cache.
        cache_write_tokens: The prompt tokens written to the provider's cache.
        cost_usd: The price of a model call. None if unknown.
        start: Nanoseconds on a clock that the trial's spans share. None if unknown.
        retry: 0 in the trial's first call of the agent, 1 in the next, and so on.
        role: Who made the call: `agent`, `judge` or `simulator`.
        replayed: Whether the reply came from `cache=`, so that its cost was not spent again.
        attributes: Anything else that the source recorded.
    """

    kind: str
    name: str
    status: str = "success"
    input: str | None = None
    output: str | None = None
    error_type: str | None = None
    error_message: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None
    start: int | None = None
    end: int | None = None
    retry: int = 0
    role: str = "agent"
    replayed: bool = False
    attributes: dict[str, Any] | None = None

    def add_attributes(self, **details: object) -> None:
        """Add the details that are not None."""
        known = {key: value for key, value in details.items() if value is not None}
        if self.attributes is None:
            self.attributes = known or None
        else:
            self.attributes.update(known)

    @property
    def duration_ms(self) -> float | None:
        """How long the step took, if its times are known."""
        return None if self.start is None or self.end is None else (self.end - self.start) / 1e6

    @property
    def result(self) -> Any:
        """A tool's result: the object or list that `output` holds as JSON, or else `output` as it is."""
        return decoded(self.output)

    def __getstate__(self) -> tuple[None, dict[str, object]]:
        return None, {
            name: kept_input(self) if name == "input" else getattr(self, name) for name in self.__slots__
        }

    @property
    def arguments(self) -> dict[str, Any]:
        """A tool call's arguments by name. Empty if none were recorded as a JSON object."""
        try:
            parsed = json.loads(self.input or "{}")
        except ValueError, RecursionError:
            return {}
        return parsed if isinstance(parsed, dict) else {}


# `input` always reads as whole text, while its slot may hold a prompt that shares its messages with others.
_INPUT_SLOT = vars(Span)["input"]
kept_input: Callable[[Span], str | SharedPrompt | None] = _INPUT_SLOT.__get__
keep_input: Callable[[Span, str | SharedPrompt | None], None] = _INPUT_SLOT.__set__


def _whole_input(span: Span) -> str | None:
    kept = kept_input(span)
    return kept.text() if isinstance(kept, SharedPrompt) else kept


Span.input = property(_whole_input, keep_input, doc="The prompt, or a tool's arguments as JSON.")  # type: ignore[assignment, misc]


def share_prompt(span: Span, pool: PromptPool, steps: Sequence[Span]) -> None:
    """Keep a model call's long prompt in its trial's pool. `steps` are the trial's so far."""
    if span.kind == "llm" and type(text := kept_input(span)) is str and len(text) >= SHORTEST_SHARED:
        keep_input(span, pool.share(text, (step.output for step in reversed(steps) if step is not span)))
