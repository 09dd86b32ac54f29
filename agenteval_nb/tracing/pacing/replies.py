"""What a provider's reply says of its limits: in its status, its headers and the body of an error."""

import contextlib
import json
import math
import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from ..._util.errors import mask_error
from ..._util.network import seconds_until, wait_asked
from ..providers.registry import status_of

REFUSALS = (429, 502, 503, 529)
MAY_STOP_A_RUN = (400, 401, 402, 403, 404)

Cause = Literal["rate_limit", "overloaded", "too_large", "quota", "bad_key", "unknown_model"]

# Providers' own codes and phrases, which say more than the status does. The first that is found decides.
_CAUSE_BY_WORDS: tuple[tuple[tuple[int, ...], str, Cause], ...] = (
    ((429, 403), "insufficient_quota", "quota"),
    ((400,), "billing_hard_limit_reached", "quota"),
    ((400,), "credit balance is too low", "quota"),
    ((400,), "reached your specified API usage limits", "quota"),
    ((429,), "PerDayPerProject", "quota"),
    ((429,), "Request too large", "too_large"),
    ((400,), "API_KEY_INVALID", "bad_key"),
    ((403,), "PERMISSION_DENIED", "bad_key"),
    ((403,), "permission_error", "bad_key"),
    ((400, 403), "model_not_found", "unknown_model"),
    ((400,), "is not a valid model ID", "unknown_model"),
)
_CAUSE_BY_STATUS: dict[int, Cause] = {
    401: "bad_key",
    402: "quota",
    404: "unknown_model",
    429: "rate_limit",
    502: "overloaded",
    503: "overloaded",
    529: "overloaded",
}
_HEADERS = {
    **{unit: f"x-ratelimit-{{}}-{unit}" for unit in ("requests", "tokens")},
    **{
        f"anthropic {unit}": f"anthropic-ratelimit-{unit}-{{}}"
        for unit in ("requests", "tokens", "input-tokens", "output-tokens")
    },
}
_REMAINING = [(name, header.format("remaining"), header) for name, header in _HEADERS.items()]
_RETRY_DELAY = re.compile(r'"retryDelay":\s*"([\d.]{1,20}s)"')
_MAX_BODY, _MAX_MESSAGE = 20_000, 400


class Quota(NamedTuple):
    """One limit, as rate-limit headers state it.

    Attributes:
        name: Ends in `requests` or `tokens`.
        reset: The seconds until all of it is available again. 0 if that is not stated.
    """

    name: str
    limit: float
    remaining: float
    reset: float


class Refusal(NamedTuple):
    """An error that is not about the request's content.

    Attributes:
        message: The status and the provider's own words, with secrets masked.
        retry_after: The seconds that it asks to wait. 0 if it does not say.
    """

    cause: Cause
    message: str = ""
    retry_after: float = 0.0


def quotas_in(headers: Mapping[str, str]) -> list[Quota]:
    """Return the limits that a reply's headers state. Any that make no sense are left out."""
    quotas, present = [], {name.lower() for name in headers}
    for name, remaining_header, header in _REMAINING:
        if remaining_header in present:
            with contextlib.suppress(KeyError, ValueError):
                limit, remaining = float(headers[header.format("limit")]), float(headers[remaining_header])
                if 0 <= remaining <= limit < math.inf and limit > 0:
                    reset = seconds_until(headers.get(header.format("reset"), ""))
                    quotas.append(Quota(name, limit, remaining, reset))
    return quotas


def refusal_in(status: int, headers: Mapping[str, str], body: bytes) -> Refusal | None:
    """Return what an error says of the provider's limits or the user's account, if anything."""
    text = body[:_MAX_BODY].decode(errors="replace")
    named = (cause for statuses, words, cause in _CAUSE_BY_WORDS if status in statuses and words in text)
    cause = next(named, None) or _CAUSE_BY_STATUS.get(status)
    if cause is None:
        return None
    asked = wait_asked(headers)
    if not asked and (delay := _RETRY_DELAY.search(text)):
        asked = seconds_until(delay[1])
    return Refusal(cause, f"HTTP {status}: {_message(text)}".removesuffix(": "), asked)


def _message(text: str) -> str:
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        data = json.loads(text)
        error = (data[0] if isinstance(data, list) else data)["error"]
        text = str(error["message"] if isinstance(error, dict) else error)
    return " ".join(mask_error(text).split())[:_MAX_MESSAGE]


def is_refusal(error: BaseException) -> bool:
    """Whether an SDK's exception, or one that it was raised from, stands for a provider's refusal."""
    cause: BaseException | None = error
    for _ in range(10):
        if cause is None:
            break
        with contextlib.suppress(Exception):  # the attributes are those of any library
            response = getattr(cause, "response", None)
            statuses = [status_of(cause) or getattr(cause, "code", None)]
            if isinstance(response, dict):  # botocore
                statuses.append(response["ResponseMetadata"]["HTTPStatusCode"])
            if any(isinstance(status, int) and status in REFUSALS for status in statuses):
                return True
        grouped = cause.exceptions[0] if isinstance(cause, BaseExceptionGroup) else None
        cause = cause.__cause__ or grouped
    return False
