"""Why a model call failed, in words that are the same for every provider."""

from __future__ import annotations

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
