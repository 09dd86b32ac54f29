"""Rewriting the texts of plain JSON data, so that what was distinct stays distinct. Masking uses it."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable
from typing import Any

from pydantic_core import to_json

from ..._util.secrets import HINT_PATTERN, PLACEHOLDER, REDACTED, keys_of_items, mask_under
from ..._util.values import digest
from ...tables.columns import occurs, rows_with_hint

Hide = Callable[[Any, str], Any]  # given a text or a whole number, and the key that it is under

PLACEHOLDERS = re.compile("|".join(map(re.escape, (PLACEHOLDER, *REDACTED))))
MARK = re.compile(rf"({PLACEHOLDERS.pattern})#[a-p]{{10}}")
_WORTH_A_SCAN = 4096  # fewer bytes are masked in less time than RE2 takes to compile the pattern
_LETTERS = str.maketrans("0123456789", "ghijklmnop")  # digits could be taken for a phone number


def hidden(value: Any, hide: Hide, key: str = "") -> Any:
    """Return plain data with `hide` applied to each text, whole number and key."""
    kind = type(value)
    if kind is str or kind is int:
        return hide(value, key)
    if kind is float and value.is_integer():  # as a frame holds whole numbers beside a blank
        changed = hide(int(value), key)
        return changed if type(changed) is str else value
    if kind is list:
        return [hidden(item, hide, under) for item, under in zip(value, keys_of_items(value, key))]
    if kind is dict:
        keys = kept_apart(list(value), [hide(name, "") for name in value])
        return {new: hidden(item, hide, _under(key, name)) for new, (name, item) in zip(keys, value.items())}
    return value


def _under(key: str, name: str) -> str:
    """Keep the outer key in view, as `home` under `phone` is a phone number too."""
    return f"{key[-40:]}-{name}" if key else name


def marked(original: object, changed: object) -> Any:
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


def may_hold_secret(plain: object) -> bool:
    """Whether plain data needs masking. One pass of RE2 spares Python from reading a large batch."""
    data = to_json(plain)
    return len(data) < _WORTH_A_SCAN or occurs(HINT_PATTERN, data)


def hide_secret(value: str | int, key: str) -> str | int:
    """Mask credentials, going by the text and by the key that it is under."""
    return mask_under(value, key)


def hidden_texts(texts: list[str], hide: Hide) -> dict[str, str]:
    """Return what `hide` makes of each text that it changes. RE2 rules out most for masking."""
    if hide is hide_secret and sum(map(len, texts)) > _WORTH_A_SCAN:
        texts = list(itertools.compress(texts, rows_with_hint(texts)))
    return {text: changed for text in texts if (changed := hide(text, "")) != text}


def hidden_column(values: list[Any], hide: Hide) -> list[Any]:
    """Return a column with `hide` applied to each of its cells."""
    texts = hidden_texts(list({value for value in values if type(value) is str}), hide)
    if not texts and set(map(type, values)) <= {str, type(None)}:
        return values.copy()
    return [texts.get(value, value) if type(value) is str else hidden(value, hide) for value in values]
