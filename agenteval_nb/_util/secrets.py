"""Masking of API keys and auth headers in anything that is stored or shown."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from typing import Any

PLACEHOLDER = "[SECRET]"
REDACTED = ("[EMAIL]", "[PHONE]", "[CARD]", "[IBAN]", "[IP]")  # what `redact=True` leaves behind

_START = (
    r"(\b|\\[a-z]|\\(?:u00|x)[0-9a-f]{2})"  # in quoted text, a word also begins after an escape such as \n
)
_KEYS = (
    r"(?:(?:sk|rk|gsk|xai)[-_][A-Za-z0-9_-]{16,}|pk[-_](?:(?:live|test|lf)[-_]|[A-Za-z0-9]{12})[A-Za-z0-9_-]{4,}"
    r"|xox[abeprs]-[A-Za-z0-9-]{10,}|gh[pousr]_[A-Za-z0-9]{20,}"
    r"|github_pat_[A-Za-z0-9_]{20,}|hf_[A-Za-z0-9]{30,}|AKIA[0-9A-Z]{16}|AIza[A-Za-z0-9_-]{30,})"
)
_NAMES = (
    r"(?:api[-_]?(?:key|token)|(?:access|auth|refresh|session)[-_]?token|client[-_]?secret"
    r"|(?:secret|secret[-_]?access|subscription)[-_]?key)"
)
_QUOTE = r"""\\*["']"""
_IS = rf"(?:{_QUOTE})? ?[:=] ?\[?(?:b?{_QUOTE})?"
_NEXT = rf"{_QUOTE}, ?b?{_QUOTE}"  # between the two halves of a header that is given as a pair
_VALUE = r"[A-Za-z0-9._~+/=-]"
# Each alternative captures what stays. The syntax is common to Python and RE2, so that Arrow can
# find the rows that need masking in a whole column at once.
SECRET_PATTERN = (
    rf"{_START}(?:{_KEYS}|(Bearer ){_VALUE}{{16,}})"
    rf"|((?i:authorization)(?:{_IS}|{_NEXT})(?i:bearer|basic|token) ){_VALUE}+"
    rf"|((?i:authorization){_IS}|[?&](?i:key|token|sig|signature)=){_VALUE}{{16,}}"
    rf"""|((?i:{_NAMES}){_QUOTE}: ?{_QUOTE})[^"'\\\n]+"""
    rf"|((?i:{_NAMES}){_IS}|(?i:api-key|subscription-key|auth-token){_NEXT}){_VALUE}{{8,}}"
    rf"""|((?i:cookie)(?:{_IS}|{_NEXT}))[A-Za-z0-9_.-]{{1,100}}=[^"'\\\n]{{8,}}"""
    rf"|(://[^\s/:@\"\\]{{0,100}}:)[^\s/@\"\\]{{1,200}}(@)"
)
_SECRET = re.compile(SECRET_PATTERN, re.ASCII)
# Every match of the pattern holds one of these, and looking for them takes a twentieth of the time.
_HINTS = (
    "_",
    "k-",
    "xai",
    "xox",
    "akia",
    "aiza",
    "bearer",
    "authoriz",
    "key",
    "token",
    "sig",
    "secret",
    "cookie",
    "://",
)
SECRET_NAME = re.compile(rf"(?i)(?:.*[-_])?(?:{_NAMES}|authorization)")
_HEADER = re.compile(r"(?i)(?:[\w\[\]]*-){0,9}(?:authorization|cookie|api-key|subscription-key|auth-token)")
_RANDOM = re.compile(r"[A-Za-z0-9]{20}|[0-9a-f]{8}-[0-9a-f]{4}-")
_SECRET_SETTING = re.compile(r"(?i)(?:.*[-_])?(?:password|passwd|secret|(key|token))")


def _hide(match: re.Match[str]) -> str:
    *before, after = match.groups("")
    return "".join(before) + PLACEHOLDER + after


def has_hint(text: str) -> bool:
    """Whether a text is worth searching for a secret."""
    return any(map(text.lower().__contains__, _HINTS))


def mask(text: str) -> str:
    """Replace the API keys, auth headers and URL passwords in `text` by `[SECRET]`."""
    return _SECRET.sub(_hide, text) if has_hint(text) else text


def mask_under(text: str, key: str) -> str:
    """Mask a text, going also by the key that it is under."""
    if not key:
        return mask(text)
    if SECRET_NAME.fullmatch(key):
        return PLACEHOLDER
    lead = f'{key}": "'
    together = mask(lead + text)
    return together[len(lead) :] if together.startswith(lead) else mask(text)


def keys_of_items(items: list[Any], key: str) -> Iterable[str]:
    """Return the key that each item of a list is under. In a header given as a pair, that is its name."""
    if len(items) == 2 and type(items[0]) is str and _HEADER.fullmatch(items[0]):
        return "", items[0]
    return itertools.repeat(key if not key or _HEADER.fullmatch(key) else f"{key}[]")


def mask_value(value: Any, key: str = "") -> Any:
    """Mask a JSON-like value: its texts, and whatever text a key such as `api_key` holds."""
    if isinstance(value, str):
        return mask_under(value, key)
    if isinstance(value, list):
        return list(map(mask_value, value, keys_of_items(value, key)))
    if isinstance(value, dict):
        return {mask(name): mask_value(item, name) for name, item in value.items()}
    return value


def mask_config(value: Any) -> Any:
    """Mask a run's settings. There a `password` is always a secret, and so is a random `key` or `token`."""
    if not isinstance(value, dict):
        return mask_value(value)
    masked = {}
    for key, item in mask_value(value).items():
        named = isinstance(item, str) and _SECRET_SETTING.fullmatch(key)
        masked[key] = PLACEHOLDER if named and (not named[1] or _RANDOM.search(item)) else mask_config(item)
    return masked
