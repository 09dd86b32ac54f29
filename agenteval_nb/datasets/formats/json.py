"""JSON and JSON Lines, with repeated keys and deep nesting refused."""

import itertools
import json
import re
from typing import Any

from ..._util.errors import InputError
from ..._util.values import MAX_NESTING, quote
from .files import check_size

_TOKEN = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?|[{}\[\]]')
_NEXT_DOCUMENT = re.compile(r"(?m)(?<=^\})\s*\n(?=\{)")  # as OpenTelemetry's console exporter writes them


class _Refused(Exception):
    """Valid JSON that is not accepted. `_first_fault` finds why, and where."""


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise _Refused
    return members


_decode = json.JSONDecoder(object_pairs_hook=_object).decode


def _too_deep(value: Any) -> bool:
    level = [value] if type(value) in (dict, list) else []
    for _ in range(MAX_NESTING):
        level = [
            item
            for parent in level
            for item in (parent.values() if type(parent) is dict else parent)
            if type(item) is dict or type(item) is list
        ]
        if not level:
            return False
    return True


def _first_fault(text: str) -> tuple[int, str]:
    """Return the offset of the first repeated key or over-deep bracket, and the complaint."""
    open_keys: list[set[str]] = []
    for token in _TOKEN.finditer(text):
        if token[2]:
            key = json.loads(token[1])
            if key in open_keys[-1]:
                return token.start(), f"the key {quote(key)} appears twice in one object"
            open_keys[-1].add(key)
        elif token[0] in ("{", "["):
            open_keys.append(set())
            if len(open_keys) > MAX_NESTING:
                return token.start(), f"values are nested more than {MAX_NESTING} deep, which is the limit"
        elif not token[1]:
            open_keys.pop()
    return 0, "values are nested too deep to be read"


def parse_json(text: str, name: str, first_line: int = 1) -> Any:
    """Parse one JSON value that starts on `first_line` of the file `name`."""
    try:
        value = _decode(text)
        if len(text) > 2 * MAX_NESTING and _too_deep(value):
            raise _Refused
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{name}, {place}: this is not valid JSON ({cause}).") from error
    except _Refused, RecursionError:
        offset, cause = _first_fault(text)
        line = first_line + text.count("\n", 0, offset)
        raise InputError(f"{name}, line {line}: {cause}.") from None
    except ValueError as error:
        raise InputError(f"{name}, from line {first_line}: a number has too many digits.") from error
    return value


def parse_json_lines(text: str, name: str) -> tuple[list[Any], list[int]]:
    """Return the value on each line that is not blank, and the numbers of those lines."""
    check_size(name, text.count("\n"))
    lines = text.split("\n")
    numbers = [number for number, line in enumerate(lines, 1) if line and not line.isspace()]
    return [parse_json(lines[number - 1], name, number) for number in numbers], numbers


def parse_documents(text: str, name: str) -> list[Any]:
    """Return the values in JSON, in JSON Lines, or in indented objects that follow each other."""
    if is_json_lines(text):
        return parse_json_lines(text, name)[0]
    documents, line = [], 1
    starts = [0, *(gap.end() for gap in _NEXT_DOCUMENT.finditer(text)), len(text)]
    for start, end in itertools.pairwise(starts) if text.strip() else ():
        documents.append(parse_json(text[start:end], name, line))
        line += text.count("\n", start, end)
    return documents


def is_json_lines(text: str) -> bool:
    """Whether the text starts with a whole object on one line, and has another on a later one."""
    return re.match(r"\s*+\{[^\n]*\}[ \t]*+\n\s*+\{", text) is not None
