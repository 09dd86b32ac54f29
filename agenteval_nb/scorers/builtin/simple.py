"""Ready-made scorers of an output against a reference."""

import math
import re
import string
from collections.abc import Callable
from typing import Any

from rapidfuzz.distance import Levenshtein

from ..._util.values import quote
from ..free_text import has_phrase
from .matching import as_text, has_reference, is_blank, matches_reference, number_in

_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ARTICLES = re.compile(r"\b(?:a|an|the)\b")


def _reference(expected: object) -> Any:
    if expected is None:
        raise ValueError("this scorer needs an expected value, and the case has none")
    return expected


def _text(value: object) -> str:
    return value if type(value) is str else "" if value is None else str(value)


def _parts(expected: Any) -> list[str]:
    parts = expected if isinstance(_reference(expected), list | tuple) else [expected]
    return [_text(part) for part in parts]


def equals(output: object, expected: object) -> bool:
    """Whether the output is the expected text once both are trimmed. Letter case matters."""
    if type(output) is not str or type(expected) is not str:
        output, expected = _text(output), str(_reference(expected))
    return output.strip() == expected.strip()


def contains(output: object, expected: object) -> bool:
    """Whether the output contains the expected text, or every item of an expected list, in any typography."""
    text = _text(output)
    return all(part in text or has_phrase(text, part, ignore_case=False) for part in _parts(expected))


def icontains(output: object, expected: object) -> bool:
    """Like `contains`, but ignoring letter case."""
    text = _text(output)
    return all(has_phrase(text, part) for part in _parts(expected))


def levenshtein(output: object, expected: object) -> float:
    """One minus the edit distance between the trimmed texts, as a share of the longer one."""
    return Levenshtein.normalized_similarity(_text(output).strip(), str(_reference(expected)).strip())


def matches(output: object, expected: object) -> bool:
    """Whether the regular expression `expected` is found anywhere in the output."""
    pattern = expected if isinstance(expected, re.Pattern) else str(_reference(expected))
    return re.search(pattern, _text(output)) is not None


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except TypeError, ValueError, OverflowError:
        return number_in(value)


def numeric_close(output: object, expected: object) -> bool:
    """Whether the output is a number within 1% of the expected one. `1,000` and `**5**` are numbers."""
    number, wanted = _number(output), _number(_reference(expected))
    if wanted is None:
        raise ValueError(f"the expected value {quote(expected)} is not a number")
    return number is not None and math.isclose(number, wanted, rel_tol=0.01, abs_tol=1e-9)


def exact_match(output: object, expected: object) -> bool | None:
    """Whether the output is the reference, or None if there is no reference.

    Letter case, typography, a final full stop and Markdown or quotes around the answer are ignored;
    accents are not. Plain numbers are compared by exact value. For a text answer a list holds
    alternatives, and a dict is matched field by field.

    Example:
        >>> exact_match("1,000.", 1000), exact_match("007", "7"), exact_match("OSLO", ["Oslo", "Christiania"])
        (True, False, True)
    """
    return matches_reference(output, expected, False) if has_reference(expected, False) else None


def _squad_form(value: object) -> list[str]:
    return _ARTICLES.sub(" ", as_text(value).lower().translate(_PUNCTUATION)).split()


def squad_match(output: object, expected: object) -> bool | None:
    """Whether the output is one of the references, ignoring case, punctuation and a, an and the.

    Example:
        >>> squad_match("The Beatles!", ["beatles", "Wings"])
        True
    """
    if is_blank(expected):
        return None
    answer = _squad_form(output)
    return any(answer == _squad_form(option) for option in _parts(expected))


# How each one explains a failure. They all return promptly, so they need no deadline either.
SHORTFALLS: dict[Callable[..., Any], str] = {
    equals: "expected {expected}, got {output}",
    exact_match: "expected {expected}, got {output}",
    squad_match: "expected {expected}, got {output}",
    contains: "{output} does not contain {expected}",
    icontains: "{output} does not contain {expected}",
    levenshtein: "{output} differs from {expected}",
    matches: "{output} does not match the pattern {expected}",
    numeric_close: "{output} is not a number within 1% of {expected}",
}
