"""What every HTTP client here needs to know: how long a server asks it to wait, and which hosts are local."""

import datetime
import email.utils
import ipaddress
import re
from collections.abc import Mapping

_NUMBER = re.compile(r"\d{1,12}(?:\.\d{1,20})?")
_DURATION = re.compile(rf"({_NUMBER.pattern})(ms|s|m|h)")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}


def seconds_until(text: str) -> float:
    """Read seconds, a duration such as `6m0s`, or an ISO or HTTP date. Anything else is 0."""
    if _NUMBER.fullmatch(text):
        return float(text)
    if parts := _DURATION.findall(text):
        return sum(float(amount) * _SECONDS[unit] for amount, unit in parts)
    read = email.utils.parsedate_to_datetime if "," in text else datetime.datetime.fromisoformat
    try:
        return max(0.0, (read(text) - datetime.datetime.now(datetime.UTC)).total_seconds())
    except TypeError, ValueError, OverflowError:
        return 0.0


def wait_asked(headers: Mapping[str, str]) -> float:
    """Return the seconds in a reply's Retry-After headers, or 0."""
    given = {name.lower(): str(value).strip() for name, value in headers.items()}
    return seconds_until(given.get("retry-after-ms", "")) / 1000 or seconds_until(
        given.get("retry-after", "")
    )


def is_loopback(host: str) -> bool:
    """Whether a host's name or address can only be this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
