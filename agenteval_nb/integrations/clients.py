"""OpenAI's and Anthropic's clients, with their calls recorded."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any, TypeVar

from .._util.errors import InputError
from ..model.messages import as_messages
from ..tracing.http.clients import is_async_client, recorded, request_text, text_of

C = TypeVar("C")


def wrap_openai(client: C, cache: str | os.PathLike[str] | None = None) -> C:
    """Return a copy of an OpenAI client, sync or async, whose model calls are steps of the running trial.

    Chat completions, the Responses API and embeddings are recorded: whole, parsed or streamed, and
    through `with_options` copies. The client that was passed in stays unrecorded.

    Args:
        client: An `OpenAI`, `AsyncOpenAI` or Azure client, for any compatible endpoint.
        cache: A file in which replies are kept, and from which identical requests are replayed.

    Raises:
        InputError: If `client` is something else, or `cache` cannot be used.
    """
    return recorded(client, cache, "openai")


def wrap_anthropic(client: C, cache: str | os.PathLike[str] | None = None) -> C:
    """Like `wrap_openai`, for the messages of an `Anthropic` or `AsyncAnthropic` client."""
    return recorded(client, cache, "anthropic")


def complete_with(client: Any, model: str, **request_options: Any) -> Callable[[Any], Any]:
    """Return a function from a prompt to a model's reply: a judge's `complete_fn`, or a plain agent.

    Args:
        client: An OpenAI or Anthropic client, wrapped or not. The function is async if the client is.
        model: The model's name.
        **request_options: Sent with each request, such as `temperature=0`.
    """
    client = recorded(client)
    if not isinstance(model, str) or not model:
        raise InputError(f"complete_with needs a model's name, but got {model!r}.")
    if request_options.get("stream"):
        raise InputError("complete_with returns whole replies, so it cannot take stream=True.")
    complete = _acomplete if is_async_client(client) else _complete
    return functools.partial(complete, client, model, **request_options)


def _complete(client: Any, model: str, prompt: Any, /, **options: Any) -> str:
    return text_of(request_text(client, model, as_messages(prompt), options))


async def _acomplete(client: Any, model: str, prompt: Any, /, **options: Any) -> str:
    return text_of(await request_text(client, model, as_messages(prompt), options))
