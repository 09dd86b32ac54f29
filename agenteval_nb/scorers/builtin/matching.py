"""When two answers are the same, and where two JSON values differ."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from ..._util.values import jsonable, quote, to_text
from ..free_text import fenced_blocks, fold, unwrapped, without_emphasis

ABSENT = sentinel("ABSENT")

_PLAIN_NUMBER = re.compile(
    r"[+-]?(?:(?:0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{3})+)(?:\.[0-9]+)?|\.[0-9]+)(?:e[+-]?[0-9]{1,3})?"
)


def as_text(value: object) -> str:
    """Return an output or a reference as text: nothing for None, JSON for what is not text."""
    return value if isinstance(value, str) else "" if value is None else to_text(value)


def is_blank(value: object) -> bool:
    """Whether a value is None, or text with nothing but white space."""
    return value is None or (isinstance(value, str) and not value.strip())


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not JSON")


def parse_json(text: str) -> Any:
    """Parse strict JSON, in which NaN and Infinity are errors.

    Raises:
        ValueError: If it is not JSON, or is nested too deeply to read.
    """
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _without_stop(text: str) -> str:
    return text.strip().removesuffix(".").rstrip()


def normalise(text: str) -> str:
    """Drop letter case, typography, outer white space and a final full stop."""
    return _without_stop(fold(text))


def _readings(answer: str) -> Iterator[str]:
    """Yield an answer normalised, and then without each layer of its decoration."""
    text = normalise(answer)
    yield text
    if "*" in text:
        yield (text := _without_stop(without_emphasis(text)))
    yield from map(_without_stop, unwrapped(text))


def label_of(value: object) -> str:
    """Return an answer or a reference as the name of a class, normalised and without decoration."""
    *_, bare = _readings(as_text(value))
    return bare


def _comparable(text: str) -> str | Decimal:
    return Decimal(text.replace(",", "")) if _PLAIN_NUMBER.fullmatch(text) else text


def number_in(value: object) -> float | None:
    """Return the number that a whole answer is, as people write it."""
    number = _comparable(label_of(value))
    return float(number) if isinstance(number, Decimal) else None


def _same_text(answer: str, reference: str) -> bool:
    wanted = _comparable(normalise(reference))
    return wanted in (_readings(answer) if type(wanted) is str else map(_comparable, _readings(answer)))


def holds_reference(answer: object, reference: object) -> bool:
    """Whether a reference, or one of its alternatives, stands as whole words inside a longer answer."""
    if not isinstance(answer, str):
        return False
    text = normalise(answer)
    for option in reference if isinstance(reference, list | tuple) else [reference]:
        wanted = normalise(as_text(option))
        if wanted and wanted != text and wanted in text:
            if wanted in ("a", "i"):  # as words, they are in almost any sentence
                text, wanted = answer, as_text(option).strip()
            if re.search(rf"(?<![\w-])(?<!\d[.,]){re.escape(wanted)}(?!\w|[.,]\d)", text):
                return True
    return False


def structure_of(answer: object) -> Any:
    """Return an answer as JSON data. Text may be JSON, or hold one JSON value in a fence or a sentence."""
    if not isinstance(answer, str):
        return jsonable(answer)
    whole = _parsed(answer)
    if whole is not ABSENT:
        return whole
    parts = fenced_blocks(answer) or [answer[max(0, answer.find("{")) : answer.rfind("}") + 1]]
    values = [value for value in map(_parsed, dict.fromkeys(parts)) if value is not ABSENT]
    return values[0] if len(values) == 1 else answer


def _parsed(text: str) -> object:
    try:
        return parse_json(text)
    except ValueError:
        return ABSENT


def texts_in(plain: object) -> Iterator[str]:
    """Yield the keys and values inside JSON data as they read, since its JSON has them escaped."""
    if isinstance(plain, dict | list):
        for item in itertools.chain.from_iterable(plain.items()) if isinstance(plain, dict) else plain:
            yield from texts_in(item)
    else:
        yield as_text(plain)


def has_reference(expected: object, strict: bool) -> bool:
    """Whether a case has something to match. Only in a suite does an empty reference count."""
    if strict or expected is None:
        return expected is not None
    return bool(expected.strip()) if isinstance(expected, str) else jsonable(expected) not in ([], {})


def matches_reference(answer: object, reference: object, strict: bool) -> bool:
    """Whether an answer is its reference: as trimmed text if `strict`, as in suites, or by `same_answer`."""
    return as_text(answer).strip() == as_text(reference).strip() if strict else same_answer(answer, reference)


def same_answer(answer: object, reference: object) -> bool:
    """Whether an answer matches a reference by the rules of `evaluate`."""
    if type(answer) is str is type(reference) and "{" not in reference and "[" not in reference:
        return answer == reference or _same_text(answer, reference)
    answer, reference = jsonable(answer), jsonable(reference)
    if isinstance(reference, dict):
        fields = structure_of(answer)
        return isinstance(fields, dict) and all(
            key in fields and _same_part(fields[key], value) for key, value in reference.items()
        )
    if isinstance(reference, list) and not isinstance(answer, list):
        return any(same_answer(answer, option) for option in reference) or _same_part(answer, reference)
    return _same_part(answer, reference)


def _same_part(part: object, reference: object) -> bool:
    """Inside a structure a list is a list, not a choice of alternatives, and a dict has no extra keys."""
    if isinstance(reference, dict | list) and isinstance(part, str):
        part = structure_of(part)
    if isinstance(part, list) and isinstance(reference, list):
        return len(part) == len(reference) and all(map(_same_part, part, reference))
    if isinstance(part, dict) and isinstance(reference, dict):
        return part.keys() == reference.keys() and all(_same_part(part[key], reference[key]) for key in part)
    if isinstance(reference, dict | list):
        return False
    if _same_text(as_text(part), as_text(reference)):
        return True
    is_json = isinstance(reference, str) and reference.lstrip()[:1] in ("{", "[")
    return is_json and (data := _parsed(as_text(reference))) is not ABSENT and _same_part(part, data)


def field_verdicts(fields: object, reference: dict[str, object], prefix: str = "") -> dict[str, str | None]:
    """Return what is wrong, or None, at the dotted path of each field of a reference, however deep."""
    verdicts: dict[str, str | None] = {}
    for key, wanted in reference.items():
        path, got = prefix + key, fields.get(key, ABSENT) if isinstance(fields, dict) else ABSENT
        inner = field_verdicts(structure_of(got), wanted, f"{path}.") if isinstance(wanted, dict) else {}
        fault = None
        if got is ABSENT:
            fault = f"{path}: expected {quote(wanted)}, got nothing"
        elif not _same_part(got, wanted):
            fault = next(filter(None, inner.values()), f"{path}: expected {quote(wanted)}, got {quote(got)}")
        for name, verdict in {path: fault, **inner}.items():
            verdicts[name] = verdicts.get(name) or verdict  # a key with a dot in it can share a path
    return verdicts


def first_difference(first: object, second: object, path: str = "$") -> tuple[str, Any, Any] | None:
    """Return the path at which two JSON values first differ, and what each has there or `ABSENT`.

    `1` equals `1.0`, but not `true`.
    """
    parts: Iterable[tuple[Any, Any, str]]
    if isinstance(first, dict) and isinstance(second, dict):
        parts = ((first.get(key, ABSENT), second.get(key, ABSENT), f"{path}.{key}") for key in second | first)
    elif isinstance(first, list) and isinstance(second, list):
        items = enumerate(itertools.zip_longest(first, second, fillvalue=ABSENT))
        parts = ((a, b, f"{path}[{index}]") for index, (a, b) in items)
    else:
        same = first == second and isinstance(first, bool) == isinstance(second, bool)
        return None if same else (path, first, second)
    return next(filter(None, itertools.starmap(first_difference, parts)), None)


def json_difference(actual: object, expected: object, path: str = "$") -> str | None:
    """Describe the first place where a JSON value is not what was expected."""
    found = first_difference(actual, expected, path)
    if found is None:
        return None
    path, actual, expected = found
    if expected is ABSENT:
        return f"{path} was not expected; got {quote(actual)}"
    return f"{path} is {'missing' if actual is ABSENT else quote(actual)}; expected {quote(expected)}"
