"""OpenAI's and Anthropic's clients, with their calls recorded."""

import functools
import os
from collections.abc import Callable
from typing import Any

from .._util.errors import InputError
from ..model.messages import as_messages
from ..tracing.http.clients import is_async_client, recorded, request_text, text_of


def wrap_openai[C](client: C, cache: str | os.PathLike[str] | None = None) -> C:
    """Return a copy of an OpenAI client, sync or async, that is recorded even with `capture=False`.

    A run records every client by itself, so this is needed only for that, or for a cache of the client's
    own, which also works outside runs.

    Args:
        client: An `OpenAI`, `AsyncOpenAI` or Azure client, for any compatible endpoint.
        cache: A file in which replies are kept, and from which identical requests are replayed.

    Raises:
        InputError: If `client` is something else, or `cache` cannot be used.
    """
    return recorded(client, cache, "openai")


def wrap_anthropic[C](client: C, cache: str | os.PathLike[str] | None = None) -> C:
    """Like `wrap_openai`, for the messages of an `Anthropic` or `AsyncAnthropic` client."""
    return recorded(client, cache, "anthropic")


def complete_with(client: object, model: str, **request_options: Any) -> Callable[[Any], Any]:
    """Return a function from a prompt to a model's reply: a judge's `complete_fn`, or a plain agent.

    Args:
        client: An OpenAI or Anthropic client, wrapped or not. The function is async if the client is.
        model: The model's name.
        **request_options: Sent with each request, such as `temperature=0`. `system` is the system prompt.
    """
    client = recorded(client)
    if not isinstance(model, str) or not model:
        raise InputError(f"complete_with needs a model's name, but got {model!r}.")
    if request_options.get("stream"):
        raise InputError("complete_with returns whole replies, so it cannot take stream=True.")
    complete = _acomplete if is_async_client(client) else _complete
    return functools.partial(complete, client, model, **request_options)


def _complete(client: object, model: str, prompt: object, /, **options: Any) -> str:
    return text_of(request_text(client, model, as_messages(prompt), options))


async def _acomplete(client: object, model: str, prompt: object, /, **options: Any) -> str:
    return text_of(await request_text(client, model, as_messages(prompt), options))
