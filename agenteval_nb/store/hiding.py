"""Rewriting the texts of plain JSON data, so that what was distinct stays distinct. Masking uses it."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json

from ..model.secrets import PLACEHOLDER, REDACTED, SECRET_NAME, SECRET_PATTERN, mask
from ..model.values import digest

Hide = Callable[[Any, str], Any]  # given a text or a whole number, and the key that it is under

PLACEHOLDERS = re.compile("|".join(map(re.escape, (PLACEHOLDER, *REDACTED))))
MARK = re.compile(rf"({PLACEHOLDERS.pattern})#[a-p]{{10}}")
_ESCAPE = re.compile(r"(\\[nrt]|\\(?:u00|x)[01][0-9a-f])")
_WORTH_A_SCAN = 4096  # fewer bytes are masked in less time than RE2 takes to compile the pattern
_LETTERS = str.maketrans("0123456789", "ghijklmnop")  # digits could be taken for a phone number
# In JSON text, a word may also begin after an escape such as \n.
_SECRET_IN_JSON = (
    SECRET_PATTERN.replace(r"\b", r"(?:\b|\\[a-z]|\\(?:u00|x)[0-9a-f]{2})")
    + rf'|(?:{SECRET_NAME.pattern}":")'
)


def hidden(value: Any, hide: Hide, key: str = "") -> Any:
    """Return plain data with `hide` applied to each text, whole number and key."""
    kind = type(value)
    if kind is str or kind is int:
        return hide(value, key)
    if kind is list:
        return [hidden(item, hide, key and f"{key}[]") for item in value]
    if kind is dict:
        keys = kept_apart(list(value), [hide(name, "") for name in value])
        return {new: hidden(item, hide, name) for new, (name, item) in zip(keys, value.items())}
    return value


def marked(original: Any, changed: Any) -> Any:
    """Return `changed` with a digest of `original` after each placeholder, as in `[EMAIL]#kdbmgafnhc`."""
    mark = digest(original)[:10].translate(_LETTERS)
    return hidden(changed, lambda v, _: PLACEHOLDERS.sub(rf"\g<0>#{mark}", v) if type(v) is str else v)


def kept_apart(originals: list[Any], changed: list[Any]) -> list[Any]:
    """Return `changed`, marking the values that are equal now but were not before."""
    if originals == changed:
        return changed
    texts = list(map(to_json, changed))
    sources = defaultdict(set)
    for text, original in zip(texts, originals):
        sources[text].add(to_json(original))
    return [
        marked(old, new) if old != new and len(sources[text]) > 1 else new
        for old, new, text in zip(originals, changed, texts)
    ]


def may_hold_secret(plain: Any) -> bool:
    """Whether plain data needs masking. One pass of RE2 spares Python from reading a large batch."""
    data = to_json(plain)
    if len(data) < _WORTH_A_SCAN:
        return True
    return pc.match_substring_regex(pa.array([data], pa.large_binary()), _SECRET_IN_JSON)[0].as_py()


def between_escapes(text: str, change: Callable[[str], str]) -> str:
    """Change the parts of a text between written escapes, because the n of a `\\n` begins no word."""
    return "".join(piece if at % 2 else change(piece) for at, piece in enumerate(_ESCAPE.split(text)))


def hide_secret(value: Any, key: str) -> Any:
    """Mask API keys and auth headers, going by the text and by the key that it is under."""
    if type(value) is not str:
        return value
    if "\\" in value:
        value = between_escapes(mask(value), mask)
    if not key:
        return mask(value)
    if SECRET_NAME.fullmatch(key):
        return PLACEHOLDER
    lead = f'{key}": "'
    together = mask(lead + value)
    return together[len(lead) :] if together.startswith(lead) else mask(value)
