"""Chat messages."""

from __future__ import annotations

from typing import Any

from .._util.values import detach, to_text

Messages = list[dict[str, Any]]


def is_chat(value: Any) -> bool:
    """Whether a value is a list of chat messages."""
    return isinstance(value, list) and bool(value) and all(isinstance(m, dict) and "role" in m for m in value)


def as_messages(question: Any) -> Messages:
    """Return an input as chat messages: a copy of it if it is already a list of them."""
    if is_chat(question):
        return detach(question)
    return [{"role": "user", "content": question if isinstance(question, str) else to_text(question)}]
