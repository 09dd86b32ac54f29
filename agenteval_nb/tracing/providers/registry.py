"""The providers whose calls are recognised. A new one is a file in this folder, and an entry here."""

from __future__ import annotations

from .anthropic import Anthropic
from .errors import cause_named, cause_of_status
from .openai import OpenAIChat, OpenAIMedia, OpenAIResponses
from .protocol import Provider

PROVIDERS: tuple[Provider, ...] = (OpenAIChat(), OpenAIResponses(), OpenAIMedia(), Anthropic())


def provider_for(path: str) -> Provider | None:
    """Return the provider whose model a POST to this path calls, if any."""
    return next((provider for provider in PROVIDERS if provider.paths.search(path)), None)


def cause_of_reply(status: int, text: str) -> str:
    """Return the cause of an HTTP error. A gateway passes on the words of any provider behind it."""
    return next(filter(None, (each.classify(text) for each in PROVIDERS)), None) or cause_of_status(status)


def cause_of(error: BaseException) -> str | None:
    """Return the cause of an SDK's or HTTP library's exception, if it is a known one."""
    status = getattr(getattr(error, "response", None), "status_code", getattr(error, "status_code", None))
    if isinstance(status, int) and status >= 400:
        return cause_of_reply(status, str(error))
    return next(filter(None, (cause_named(kind.__name__) for kind in type(error).__mro__)), None)
