"""Reading a judge's verdict out of its reply. An unclear reply has none."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..._util.values import quote

_DECORATION = " \t\r\n*_`\"'.,:;!()[]{}<>#-“”"
_LABEL = re.compile(
    r"(?i)(?P<quoted>[\"“`']?)\b(?P<label>verdict|answer|grade|rating)"
    r"(?P<closed>[\"”`']?)\*{0,2} ?(?P<link>[:=]|is\b:?)"
)
_WORD = re.compile(r"[\s*_`\"'(\[<“]{0,20}(?P<word>[^\W_]+(?:[_-][^\W_]+)*)(?P<rest>[^\n]{0,40})")
_ALTERNATIVE = re.compile(
    r"(?i)[\s*)\"']*(?:\?|(?:,|/|\||-|\bor\b|\band\b)[\s(*]*(?:or |maybe )?(?P<other>\w+))"
)
_PROSE = re.compile(r" +(?!because\b|since\b)[a-z]")
_THINKING = re.compile(r"(?is)(?:\A|(?<=\n))[ \t]*<(think|thinking)>.*?(?:</\1>|\Z)")
_REPORTED = re.compile(r"(?i)\b(?:says|said|wrote|writes|contains|includes|injects?|injected|claims):? +\Z")
_CORRECTION = re.compile(r"(?i)[\s,.*]*(?:(?:&|(?:no,? )?wait|actually|i mean|rather|sorry)[\s,.*]*)+(\w+)")
_OPENING = re.compile(r"\W{0,3}(?P<word>\w+)(?:\)|\*{0,2}(?:[.:]\s| [-–—] ))")


def read_verdict(reply: str, tokens: Iterable[str]) -> str:
    """Return the one of `tokens` that a reply gives as its verdict.

    In order of trust: the last `Verdict: X` that is not a quotation; a last line that is only a
    token; a closing `Answer: X`, `Grade: X` or `Rating: X`; a token that opens the reply, as in `B. Because`.
    What is inside `<think>` tags does not count.

    Raises:
        ValueError: If the reply gives no verdict, or an unclear one.
    """
    known = {token.casefold(): token for token in tokens}
    text = _THINKING.sub("\n", reply).strip()
    last_line = text.rpartition("\n")[2]
    labels = [label for label in _LABEL.finditer(text) if not label["quoted"] or label["closed"]]
    verdicts = [label for label in labels if label["label"].lower() == "verdict"]
    if verdicts:
        own = [
            label
            for label in verdicts
            if not _REPORTED.search(text, max(0, label.start() - 40), label.start())
        ]
        last = (own or verdicts)[-1]
        token = _token_at(text, last.end(), known)
        closing = labels[-1]
        overrules = closing is not last and text[: closing.start()].rstrip(" *").lower().endswith("final")
        if overrules and _token_at(text, closing.end(), known) not in (None, token):
            token = None
    else:
        token = known.get(last_line.strip(_DECORATION).casefold())
        if token is None and labels and _concludes(labels[-1], text):
            token = _token_at(text, labels[-1].end(), known)
        opening = _OPENING.match(text)
        if token is None and opening and opening["word"] in known.values():
            others = set(re.findall(r"(?m)^\W{0,3}(\w+)[.):]", text)) & set(known.values())
            token = opening["word"] if others <= {opening["word"]} else None
    if token is None:
        raise ValueError(f"the reply gives none of the verdicts {', '.join(known.values())}: {quote(reply)}")
    return token


def _concludes(label: re.Match[str], text: str) -> bool:
    """`The answer is B` may be about the graded text, unless it is all that the judge says."""
    if label["link"] in ":=":
        return "\n" not in text[label.end() :].strip() or label["label"].lower() != "answer"
    return label.start() <= len("The final ") and " " not in text[label.end() :].strip()


def _token_at(text: str, position: int, known: dict[str, str]) -> str | None:
    found = _WORD.match(text, position)
    if found is None:
        return None
    for folded, token in sorted(known.items(), key=lambda pair: -len(pair[0])):
        start = found.start("word")
        if not re.fullmatch(r"\w+", token) and re.match(
            rf"(?i){re.escape(folded)}(?![\w.]\w|\w)", text[start:]
        ):
            return token
    word, rest = found["word"], found["rest"]
    alternative = _ALTERNATIVE.match(rest)
    if alternative and (alternative["other"] is None or alternative["other"] in known.values()):
        return None
    if (correction := _CORRECTION.match(rest)) and correction[1] != word and correction[1] in known.values():
        return None
    if re.match(r"\.\d", rest) or (word in ("A", "a", "I") and _PROSE.match(rest)):
        return None
    return known.get(word.casefold())
