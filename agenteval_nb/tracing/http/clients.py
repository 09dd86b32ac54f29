"""OpenAI's and Anthropic's clients: making recorded copies of them, and asking either for text."""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from typing import Any

from ..._util.async_calls import is_async
from ..._util.errors import AgentEvalError, InputError
from ...model.messages import Transcript
from .cache import ReplyCache
from .hooks import Hook, hooked

DEFAULT_MAX_TOKENS = 1024  # Anthropic requires a limit


def sdk_of(client: Any) -> str | None:
    """Return `openai` or `anthropic` for a client of that SDK, and None for anything else."""
    packages = [kind.__module__.partition(".")[0] for kind in type(client).__mro__]
    is_client = hasattr(client, "with_options") and hasattr(client, "base_url")
    return next((name for name in packages if name in ("openai", "anthropic") and is_client), None)


def recorded(client: Any, cache: Any = None, sdk: str | None = None) -> Any:
    """Return a copy of a client whose model calls are recorded. It keeps its cache unless given another.

    Raises:
        InputError: If `client` is not one of `sdk`, or of either if that is None, or its methods are patched.
        AgentEvalError: If this version of the SDK cannot be traced.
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
    if isinstance(http, Hook) and cache is None:
        return client
    kept = None if cache is None else ReplyCache(cache)
    _view_of(client, kept)
    if patched := next(_patched_methods(client, "client"), None):
        raise InputError(
            f"{patched} has been replaced by another library, and a traced copy would lose that. "
            f"Call wrap_{found} first, and give the other library the client that it returns."
        )
    return _copy(client, kept)


def _is_resource(owner: Any, name: str) -> bool:
    """Whether an attribute is one that the SDK makes on first use, such as `chat`, bound to its owner."""
    return isinstance(getattr(type(owner), name, None), functools.cached_property)


def _patched_methods(owner: Any, path: str) -> Iterator[str]:
    for name, value in vars(owner).items():
        if _is_resource(owner, name) and hasattr(value, "_client"):
            yield from _patched_methods(value, f"{path}.{name}")
        elif name in ("create", "parse", "stream") and hasattr(type(owner), name):
            yield f"{path}.{name}"


def _view_of(client: Any, cache: ReplyCache | None) -> Hook:
    view = hooked(getattr(client, "_client", None), cache)
    if view is None:
        sdk = sdk_of(client) or ""
        raise AgentEvalError(
            f"This client of {sdk} {getattr(sys.modules[sdk], '__version__', '')} cannot be traced: it does "
            "not send through a plain httpx client in `_client`. Record its calls with llm_call instead."
        )
    return view


def _copy(client: Any, cache: ReplyCache | None, /, **options: Any) -> Any:
    # `copy` calls the constructor of the object's class, and a user's subclass may take other arguments.
    kind = next(base for base in type(client).__mro__ if base.__module__.partition(".")[0] == sdk_of(client))
    plain: Any = object.__new__(kind)
    plain.__dict__ = vars(client)
    copied = kind.copy(plain, **options)  # type: ignore[attr-defined]
    copied.__class__ = type(client)
    for name, value in vars(client).items():
        if not _is_resource(client, name) and getattr(value, "_client", None) is not client:
            vars(copied).setdefault(name, value)
    copied._client = _view_of(copied, cache)
    # The SDK's own copies share the view, but would lose it when given another `http_client`.
    copied.copy = copied.with_options = functools.partial(_copy, copied, cache)
    return copied


def is_async_client(client: Any) -> bool:
    """Whether a recorded client's calls must be awaited."""
    return is_async(client._client.send)


def request_text(client: Any, model: str, messages: Transcript, options: dict[str, Any]) -> Any:
    """Send chat messages with either SDK. Return its reply, or what an async client gives to await."""
    if sdk_of(client) == "openai":
        return client.chat.completions.create(model=model, messages=messages, **options)
    system = [message["content"] for message in messages if message["role"] == "system"]
    defaults = {"max_tokens": DEFAULT_MAX_TOKENS, **({"system": "\n\n".join(system)} if system else {})}
    talk = [message for message in messages if message["role"] != "system"]
    return client.messages.create(model=model, messages=talk, **{**defaults, **options})


def text_of(reply: Any) -> str:
    """Return the text of what `request_text` got. A refusal has none."""
    if hasattr(reply, "choices"):
        return reply.choices[0].message.content or ""
    if reply.stop_reason == "refusal":
        return ""
    return "".join(block.text for block in reply.content if block.type == "text")
