"""The program that compares mathematical answers, in a process that can be killed.

It reads `[output, reference, seconds]` as a line of JSON, and replies `[same, what it took as the answer]`,
with null for `same` if the reference is not mathematics. It is run as a file, and imports nothing of ours.
"""

import json
import logging
import math
import os
import re
import signal
import sys
from decimal import Decimal
from typing import cast

_PROSE = re.compile(r"(?<![\\A-Za-z{])(?!sqrt|sin|cos|tan|log|exp|inf)[A-Za-z]{3,}")
_DELIMITED = re.compile(r"\\boxed|\\fbox|\$[^$]+\$|\\\(|\\\[")
_FINAL = re.compile(r"(?is).*(?:\banswer(?: is\b:?|:)|####)\s*([^\n]+?)\.?\s*\Z")
_DENIED = re.compile(r"(?:,| and| but| \(|;) ?(?:not|rather than) \$?-?[\d.,/]*\d\$?\)?")
_SCALES = ("", "thousand", "million", "billion", "trillion")
_SCALE = "|".join(_SCALES[1:])
_SCALED = re.compile(rf"(?<![\w.,])(\d+(?:\.\d+)?)(?:\\?[ ,])*(?:\\text\{{ ?({_SCALE}) ?\}}|({_SCALE})\b)")


def _as_latex(text: str) -> str:
    """Rewrite what a program or a price tag would have: `sqrt(3)`, `2**(1/4)`, `$5`."""
    text = re.sub(r"(?<!\\)\$", "", text).replace("**", "^").replace("π", r"\pi ")
    text = re.sub(r"(?:(?<!\\)sqrt|√)(?:\(([^()]*)\)|(\d+))", r"\\sqrt{\1\2}", text)
    text = re.sub(r"\^\(([^()]*)\)|\^(-?\d+)", r"^{\1\2}", text)
    return re.sub(r" *(?<!\\)%", r"\\%", text.replace("°", r"^\circ"))


def _plain_numbers(text: str) -> str:
    """Write out `5 million` and `1e-7`, which would be read as 5 and as a product with e."""
    text = _SCALED.sub(
        lambda found: f"{Decimal(found[1]) * 1000 ** _SCALES.index(found[2] or found[3]):f}", text
    )
    return re.sub(r"(?<![\w.])\d+(?:\.\d+)?e[+-]?\d{1,2}\b", lambda found: f"{Decimal(found[0]):f}", text)


def _parse(text: str, is_reference: bool) -> list[object]:
    from math_verify import parse

    text = _plain_numbers(text if is_reference else _DENIED.sub("", text))
    final = None if is_reference or r"\boxed" in text else _FINAL.match(text)
    for part in (final[1], text) if final else (text,):
        if not _DELIMITED.search(part) and (is_reference or not (_PROSE.search(part) or "\n" in part)):
            part = rf"\boxed{{{_as_latex(part.removesuffix('.'))}}}"
        if found := parse(part.replace("°", r"^\circ"), parsing_timeout=None):
            return list(found)
    return []


def _decimals(reference: object) -> int:
    """Return how many decimals must agree: six, or more for a number so small that they are zeros."""
    try:
        return max(6, 4 - math.floor(math.log10(abs(float(cast(float, reference))))))
    except TypeError, ValueError, OverflowError:
        return 6 if reference != 0 else 15


def _compare(output: str, reference: str) -> tuple[bool | None, str | None]:
    from math_verify import verify

    wanted, given = _parse(reference, True), _parse(output, False)
    if not wanted:
        return None, None
    same = bool(given) and bool(verify(wanted, given, _decimals(wanted[0]), timeout_seconds=None))
    return same, next((each for each in given if isinstance(each, str)), None)


def _alarm(seconds: float) -> None:
    """End this process after some time, even if its parent has died and cannot."""
    if hasattr(signal, "alarm"):
        signal.alarm(int(seconds))


def main() -> None:
    """Answer requests until the input is closed."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # interrupting a cell signals the kernel's children too
    logging.disable()
    replies, sys.stdout = sys.stdout, open(os.devnull, "w")  # noqa: SIM115
    _compare("1+1", r"\frac{4}{2}")
    print("ready", file=replies, flush=True)
    for line in sys.stdin:
        output, reference, seconds = json.loads(line)
        _alarm(seconds + 5)
        print(json.dumps(_compare(output, reference)), file=replies, flush=True)
        _alarm(0)


if __name__ == "__main__":
    main()
