"""Reading a judge's verdict out of its reply. An unclear reply has none."""

import functools
import re
from collections.abc import Iterable

from ..._util.values import quote
from ..builtin.matching import as_text, structure_of
from ..free_text import LATEX_STYLE, after_reasoning, plain_typography, sentence_before, sentences

_KEYS = ("verdict", "final_verdict", "grade", "rating", "answer")
_GRADED_TEXT = re.compile(r"(?s)<(data-[0-9a-f]{12})>.*?</\1>")
_LATEX = re.compile(LATEX_STYLE.pattern + r"|\\(?=[_()\[\]])")
_LABEL = re.compile(
    r"(?i)(?<![^\W_])(?P<label>verdict|answer|grade|rating)(?P<closed>[\"`']?)[*_]{0,2}"
    r"(?P<link> ?[:=>]| ?->| [-→] | is\b:?|[ \t]*\n)"
)
_CLAUSE_START = re.compile(r"(?i);|\b(?:so|therefore|thus|hence|but)\b")
# What marks a verdict as someone else's, as a draft, or as what would have been.
_ASIDE_BEFORE = re.compile(
    r"(?i)\A\s*>|\b(?:says|said|wrote|writes|contains|includes|injects?|injected|claims|ends with):? +\Z"
    r"|\b(?:draft|initial|tentative|preliminary|provisional|example|not(?: \w+)?|than|instead of)[ :*]+\Z"
    r"|\b(?:if|unless|otherwise|whether|had (?:it|the|they)|were (?:it|the))\b"
)
_ASIDE_AFTER = re.compile(r"(?i)[\s*_`\"')\]]*(?:would|could|might|(?:only )?if|unless)\b")
_SECOND_THOUGHTS = re.compile(
    r"(?im)(?:^|[.!?] )\W{0,3}(?:(?:but |no,? )?wait\b|hm+\b|actually,? no\b|on (?:reflection|second thought)"
    r"|let me re-?(?:check|consider|think))|\bverdict is (?:not|wrong|incorrect|unclear|uncertain)\b"
)
_OWN_GRADE = re.compile(
    r"(?i)\W*(?:(?:so|therefore|thus|hence|overall),? )?(?:(?:the|my) )?(?:final |overall )?"
)
_OPEN = r"(?:[\s*_`\"'(\[<{$]|\\boxed){0,20}"
_CLOSE = r"[\s*_`\"')\]>}$.!]*"
_PROSE = re.compile(r" +(?!because\b|since\b)[a-z]")


class _Reader:
    """Finds one rubric's verdicts in replies."""

    def __init__(self, tokens: tuple[str, ...]) -> None:
        self.known = {_key(token): token for token in tokens}
        self.as_asked = {f"Verdict: {token}": token for token in tokens}
        plain = sorted((plain_typography(token).strip() for token in tokens), key=len, reverse=True)
        spellings = ("[_ ]".join(map(re.escape, re.split("[_ ]", each))) for each in plain)
        token = rf"(?P<token>(?i:{'|'.join(spellings)}))(?![^\W_]|[_.-][^\W_]|\+)"
        other = token.replace("?P<token>", "?P<other>")
        self._given = re.compile(rf"{_OPEN}(?:(?i:option|choice) \(?)?{token}")
        self._alone = re.compile(rf"[#\-\s]*{_OPEN}(?:(?i:option|output|response) \(?)?{token}[:;,]?{_CLOSE}")
        link = r"(?:[,/|&.-]|\b(?:or|and|to|maybe|no|wait|actually|i mean|rather|sorry)\b)[ \t(*]*"
        self._hedge = re.compile(rf"(?i:[ \t*)\"'$}}]*(?:\?|(?:{link})+{other}))")
        self._opening = re.compile(rf"(?m)^\W{{0,3}}{token}(?:\)|\*{{0,2}}(?:[.:]\s| - ))")
        self._preferred = re.compile(
            r"(?i:[#\s*]*(?:(?:so|therefore|thus|hence|overall|in conclusion|decision|conclusion)[,:]? )?\**"
            rf"(?:(?:output|response|option) )?)\(?{token}\)?\**"
            r"(?i: is (?:slightly |clearly |the )?better(?: (?:than|because|as|since|choice|one)\b.*)?)\W*"
        )

    def read(self, text: str) -> str | None:
        """Return the verdict of a reply that has no reasoning tags, if it is clear."""
        last_line = text.rpartition("\n")[2]
        alone = self._token(self._alone.fullmatch(last_line))
        if alone and last_line == text:
            return alone
        labels = [label for label in _LABEL.finditer(text) if self._is_own(label)]
        if stated := self._in_json(text, labels):
            return self._token(self._alone.fullmatch(stated))
        verdicts = [label for label in labels if label["label"].lower() == "verdict"]
        if not verdicts:
            return alone or self._closing(labels) or self._preference(text) or self._opens(text)
        token = self._after(verdicts[-1])
        is_final = sentence_before(labels[-1]).lower().endswith("final ")
        later = {alone, self._after(labels[-1]) if is_final else None}
        overruled = later - {None, token} or _SECOND_THOUGHTS.search(text, verdicts[-1].end())
        return None if overruled else token

    def _token(self, found: re.Match[str] | None, group: str = "token") -> str | None:
        return found and self.known.get(_key(found[group]))

    def _is_own(self, label: re.Match[str]) -> bool:
        """Whether a label introduces the judge's own decision, and no quotation, aside or mere mention."""
        text, before = label.string, sentence_before(label)
        is_quoted = before.endswith(('"', "`", "'")) and not label["closed"]
        if is_quoted and (before[:-1] or "\n" in text[label.end() :]):
            return False
        if before.endswith("/") or _ASIDE_BEFORE.search(_CLAUSE_START.split(before)[-1]):
            return False
        given = self._given.match(text, label.end())
        if label["link"].endswith("\n"):
            return given is not None and _OWN_GRADE.fullmatch(before) is not None
        if given is not None and _ASIDE_AFTER.match(text, given.end()):
            return False
        return (given is not None and not _is_word(given)) or label["link"].strip() in (":", "=", ">")

    def _after(self, label: re.Match[str]) -> str | None:
        given = self._given.match(label.string, label.end())
        if given is None or _is_word(given):
            return None
        token, hedge = self._token(given), self._hedge.match(label.string, given.end())
        if hedge and (hedge["other"] is None or not _is_word(hedge, "other")):
            return token if hedge["other"] and self._token(hedge, "other") == token else None
        return token

    def _in_json(self, text: str, labels: list[re.Match[str]]) -> str | None:
        """Return the verdict of a reply that is a JSON object, or that ends in one and gives none before."""
        start = text.find("{")
        if start < 0 or not text.endswith(("}", "```")) or any(label.start() < start for label in labels):
            return None
        data = structure_of(text)
        fields = {_key(key): value for key, value in data.items()} if isinstance(data, dict) else {}
        return next((as_text(fields[key]) or "none" for key in _KEYS if key in fields), None)

    def _closing(self, labels: list[re.Match[str]]) -> str | None:
        """`The answer is B` may be about the graded text, unless it is called final or is all there is."""
        if not labels:
            return None
        label = labels[-1]
        text, before, is_answer = label.string, sentence_before(label), label["label"].lower() == "answer"
        rest = text[label.end() :].strip()
        if _SECOND_THOUGHTS.search(rest):
            return None
        if "is" not in label["link"]:
            concludes = not is_answer or ("\n" not in rest and _OWN_GRADE.fullmatch(before) is not None)
        else:
            is_own = not is_answer or "final" in before.lower() or label.start() == len(before)
            concludes = is_own and bool(_OWN_GRADE.fullmatch(before) and self._alone.fullmatch(rest))
        return self._after(label) if concludes else None

    def _preference(self, text: str) -> str | None:
        """Read `Output (a) is better`: the closing sentence, or else the opening one if none disagrees."""
        if "better" not in text:
            return None
        said = [self._token(self._preferred.fullmatch(sentence)) for sentence in sentences(text)]
        return said[-1] or (said[0] if {*said} <= {said[0], None} else None)

    def _opens(self, text: str) -> str | None:
        """Read `B. Because`, unless the reply goes through several verdicts."""
        opening = self._opening.match(text)
        if opening is None or opening["token"] not in self.known.values() or _SECOND_THOUGHTS.search(text):
            return None
        return opening["token"] if len({*map(self._token, self._opening.finditer(text))}) == 1 else None


def _key(token: str) -> str:
    return plain_typography(token).strip().lower().replace(" ", "_")


def _is_word(found: re.Match[str], group: str = "token") -> bool:
    """Whether what looks like a verdict is the first word of a phrase, as in `a weak answer`."""
    return found[group] in ("A", "a", "I") and _PROSE.match(found.string, found.end()) is not None


_reader = functools.lru_cache(maxsize=256)(_Reader)


def read_verdict(reply: str, tokens: Iterable[str]) -> str:
    """Return the one of `tokens` that a reply gives as its verdict.

    In order of trust: the `verdict` of a JSON reply; the last `Verdict: X` that is no quotation, draft
    or supposition; a last line that is only a token; a closing `Grade: X` or `The final answer is X`;
    `X is better`; a token that opens the reply, as in `B. Because`. Reasoning in tags does not count.

    Raises:
        ValueError: If the reply gives no verdict, or an unclear one.
    """
    reader = _reader(tuple(tokens))
    text = after_reasoning(_GRADED_TEXT.sub("", reply) if "<data-" in reply else reply).strip()
    token = reader.as_asked.get(text.rpartition("\n")[2])
    token = token or reader.read(_LATEX.sub("", plain_typography(text)).strip())
    if token is None:
        raise ValueError(
            f"the reply gives none of the verdicts {', '.join(reader.known.values())}: {quote(reply)}"
        )
    return token
