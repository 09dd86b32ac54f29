"""OpenAI's and Anthropic's clients: making recorded copies of them, and asking either for text."""

import functools
from typing import Any

from ..._util.async_calls import is_async
from ..._util.errors import InputError
from ...model.messages import Transcript
from .cache import ReplyCache
from .httpx_hook import WrappedClient, view_of

DEFAULT_MAX_TOKENS = 1024  # Anthropic requires a limit


def sdk_of(client: object) -> str | None:
    """Return `openai` or `anthropic` for a client of that SDK, and None for anything else."""
    packages = [kind.__module__.partition(".")[0] for kind in type(client).__mro__]
    is_client = hasattr(client, "with_options") and hasattr(client, "base_url")
    return next((name for name in packages if name in ("openai", "anthropic") and is_client), None)


def recorded(client: Any, cache: object = None, sdk: str | None = None) -> Any:
    """Return a client whose model calls are recorded, even with `capture=False`, and cached in `cache`.

    It is the SDK's own copy, sending through a view of the same HTTP client. A client that a copy would
    not be true to, being of a subclass or patched, is returned as it is, for the hooks to record.

    Raises:
        InputError: If `client` is not one of `sdk`, or of either if that is None, or cannot have a cache.
    """
    found = sdk_of(client)
    if found is None or sdk not in (None, found):
        wanted = {"openai": "an OpenAI client", "anthropic": "an Anthropic client"}
        given = f"the class {client.__name__}" if isinstance(client, type) else type(client).__name__
        hint = f" Use wrap_{found}." if found else ""
        raise InputError(
            f"Expected {wanted.get(sdk or '', ' or '.join(wanted.values()))}, but got {given}.{hint}"
        )
    http = getattr(client, "_client", None)
    if isinstance(http, WrappedClient) and cache is None:
        return client
    view = view_of(http, None if cache is None else ReplyCache(cache))
    if view is not None and type(client).__module__.partition(".")[0] == found and not _is_patched(client):
        return client.with_options(http_client=view)
    if cache is not None:
        raise InputError(
            f"This {type(client).__name__} is of a subclass, or patched by another library, so it cannot be "
            "copied to have a cache of its own. Give cache= to the run instead."
        )
    return client


def _is_patched(owner: object) -> bool:
    """Whether a method of a client, or of a part of it such as `chat.completions`, has been replaced."""
    kind = type(owner)
    return any(
        _is_patched(value)
        if isinstance(getattr(kind, name, None), functools.cached_property) and hasattr(value, "_client")
        else name in ("create", "parse", "stream") and hasattr(kind, name)
        for name, value in vars(owner).items()
    )


def is_async_client(client: Any) -> bool:
    """Whether a client's calls must be awaited."""
    return is_async(client.close)


def request_text(client: Any, model: str, messages: Transcript, options: dict[str, Any]) -> Any:
    """Send chat messages with either SDK. Return its reply, or what an async client gives to await."""
    options = dict(options)
    if prompt := options.pop("system", None):
        messages = [{"role": "system", "content": prompt}, *messages]
    if sdk_of(client) == "openai":
        return client.chat.completions.create(model=model, messages=messages, **options)
    system = [message["content"] for message in messages if message["role"] == "system"]
    defaults: dict[str, object] = {"max_tokens": DEFAULT_MAX_TOKENS}
    if all(isinstance(part, str) for part in system):
        defaults.update({"system": "\n\n".join(system)} if system else {})
    else:  # blocks, which can be marked for caching
        blocks = ([{"type": "text", "text": part}] if isinstance(part, str) else part for part in system)
        defaults["system"] = [block for part in blocks for block in part]
    talk = [message for message in messages if message["role"] != "system"]
    return client.messages.create(model=model, messages=talk, **{**defaults, **options})


def text_of(reply: Any) -> str:
    """Return the text of what `request_text` got. A refusal has none."""
    if hasattr(reply, "choices"):
        return reply.choices[0].message.content or ""
    if reply.stop_reason == "refusal":
        return ""
    return "".join(block.text for block in reply.content if block.type == "text")
