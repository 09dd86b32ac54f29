"""Masking of API keys and auth headers in anything that is stored or shown."""

from __future__ import annotations

import re
from typing import Any

PLACEHOLDER = "[SECRET]"
REDACTED = ("[EMAIL]", "[PHONE]", "[CARD]", "[IBAN]", "[IP]")  # what `redact=True` leaves behind

_KEYS = (
    r"\b(?:(?:sk|pk|rk|gsk|xai)[-_][A-Za-z0-9_-]{16,}|xox[abeprs]-[A-Za-z0-9-]{10,}|gh[pousr]_[A-Za-z0-9]{20,}"
    r"|github_pat_[A-Za-z0-9_]{20,}|hf_[A-Za-z0-9]{30,}|AKIA[0-9A-Z]{16}|AIza[A-Za-z0-9_-]{30,})"
)
_NAMES = r"(?:api[-_]?(?:key|token)|(?:access|auth|refresh)[-_]?token|client[-_]?secret|secret[-_]?key)"
_IS = r"""\\*["']? ?[:=] ?\\*["']?"""
_VALUE = r"[A-Za-z0-9._~+/=-]"
# Each alternative captures what stays. The syntax is common to Python and RE2, so that Arrow can
# find the rows that need masking in a whole column at once.
SECRET_PATTERN = (
    rf"{_KEYS}"
    rf"|((?i:authorization){_IS}(?i:bearer|basic|token) ){_VALUE}+"
    rf"|(\bBearer ){_VALUE}{{16,}}"
    rf"|((?i:{_NAMES}){_IS}){_VALUE}{{8,}}"
    rf"|(://[^\s/:@\"\\]{{1,100}}:)[^\s/@\"\\]{{1,200}}(@)"
)
_SECRET = re.compile(SECRET_PATTERN, re.ASCII)
SECRET_NAME = re.compile(rf"(?i)(?:.*[-_])?(?:{_NAMES}|authorization)")


def _hide(match: re.Match[str]) -> str:
    *before, after = match.groups("")
    return "".join(before) + PLACEHOLDER + after


def mask(text: str) -> str:
    """Replace the API keys, auth headers and URL passwords in `text` by `[SECRET]`."""
    return _SECRET.sub(_hide, text)


def mask_value(value: Any) -> Any:
    """Mask a JSON-like value: its texts, and whatever text a key such as `api_key` holds."""
    if isinstance(value, str):
        return mask(value)
    if isinstance(value, list):
        return [mask_value(item) for item in value]
    if isinstance(value, dict):
        return {
            mask(key): PLACEHOLDER
            if isinstance(item, str) and SECRET_NAME.fullmatch(key)
            else mask_value(item)
            for key, item in value.items()
        }
    return value
