"""The providers whose calls are recognised, and why a call failed, in words common to them all.

A new provider is a file in this folder, and an entry in `PROVIDERS`.
"""

from .anthropic import Anthropic
from .gemini import Gemini, GeminiEmbeddings
from .openai import OpenAIChat, OpenAIMedia, OpenAIResponses
from .protocol import Provider

PROVIDERS: tuple[Provider, ...] = (
    OpenAIChat(),
    OpenAIResponses(),
    OpenAIMedia(),
    Anthropic(),
    Gemini(),
    GeminiEmbeddings(),
)


def provider_for(path: str) -> Provider | None:
    """Return the provider whose model a POST to this path calls, if any."""
    return next((provider for provider in PROVIDERS if provider.paths.search(path)), None)


def cause_of_reply(status: int, text: str) -> str:
    """Return the cause of an HTTP error. A gateway passes on the words of any provider behind it."""
    return next(filter(None, (each.classify(text) for each in PROVIDERS)), None) or cause_of_status(status)


def status_of(error: BaseException) -> int | None:
    """Return the HTTP error status that an SDK's or HTTP library's exception reports, if any."""
    holders = ((getattr(error, "response", None), "status_code"), (error, "status_code"), (error, "status"))
    statuses = (getattr(holder, name, None) for holder, name in holders)
    return next((status for status in statuses if isinstance(status, int) and status >= 400), None)


def cause_of(error: BaseException) -> str | None:
    """Return the cause of an SDK's or HTTP library's exception, if it is a known one."""
    if status := status_of(error):
        return cause_of_reply(status, str(error))
    return next(filter(None, (cause_named(kind.__name__) for kind in type(error).__mro__)), None)


_BY_STATUS = {
    401: "authentication",
    402: "quota",
    403: "authentication",
    404: "not_found",
    408: "timeout",
    429: "rate_limit",
    503: "overloaded",
    504: "timeout",
    529: "overloaded",
}
_BY_NAME = {
    "ratelimit": "rate_limit",
    "overloaded": "overloaded",
    "timeout": "timeout",
    "connect": "connection",
    "payloaderror": "connection",
    "clientoserror": "connection",
    "networkerror": "connection",
    "protocolerror": "connection",
    "authentication": "authentication",
    "servererror": "server_error",
}


def cause_of_status(status: int) -> str:
    """Return the cause that an HTTP status alone gives."""
    return _BY_STATUS.get(status) or ("server_error" if status >= 500 else "bad_request")


def cause_named(name: str) -> str | None:
    """Return the cause that an error's class, code or status names, such as `RateLimitError` or `429`."""
    if name.isdecimal() and len(name) == 3:
        return cause_of_status(int(name))
    plain = name.lower().replace("_", "")
    return next((cause for word, cause in _BY_NAME.items() if word in plain), None)
