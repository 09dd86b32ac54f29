"""Which option of a multiple-choice question a reply in free text has chosen."""

import re
import string
from collections.abc import Sequence
from typing import cast

from ..._util.validation import is_number
from ..._util.values import quote
from ...model.score import Score
from ..free_text import LATEX_STYLE, after_reasoning, plain_prose, sentence_before, sentences
from .matching import as_text, has_reference, holds_reference, label_of, same_answer, structure_of

LETTERS = string.ascii_uppercase

_STATEMENT = re.compile(
    r"(?i)\b(?=[abcfimrt])(?:(?:answer(?: to (?:the|this|your) question)?"
    r"|(?:correct|right|best|final|closest|my) (?:option|choice)|(?:correct|true|false|incorrect) statement)"
    r"(?:[\"']? ?[:=>]| - |\n"
    r"|,? (?:here |therefore )?(?:is|would be|should be|must be)\b(?: therefore| thus)?:?)"
    r"|I(?:'d|'ll| would| will)? (?:choose|pick|select|go with)\b:?"
    r"|(?:corresponds to|matches)(?= option| choice))|\\boxed"
)
_BEFORE_LETTER = r"(?:[\s*_`\"'(\[{$:]|\\[(\[]|\\boxed|(?i:option|choice|letter)\b){0,12}"
_LETTER = re.compile(_BEFORE_LETTER + r"(?P<letter>[A-Z]|[a-z](?=[)\]]|\.?\s*\Z))(?![\w'+#^=(-]|\.\w)")
_IS_RIGHT = re.compile(
    r" is (?:the )?(?:correct|right|best)(?: answer| option| choice| one)?(?=[.,\n]|\Z| because)"
)
_CALLED_RIGHT = re.compile(r"(?:\(|\b)(?P<letter>[A-Z])\)?" + _IS_RIGHT.pattern)
_SECOND_LETTER = re.compile(
    r"[)\]*}$ ]*(?:[,/&]|\bor\b|\band\b)+ ?(?:or |and )?(?:option )?[(*]*([A-Z])\b(?P<rest>.{0,9})"
)
_MARKED = re.compile(r"(?m)^\W{0,3}([A-Z])(?:[).:] |\)?\.?$)")
_LISTED = re.compile(r"(?m)(?:^[^\w\n]{0,3}|(?<=[.,;] )\(?(?=[A-Z]\)))([A-Z])[).:] ")
_MENTIONED = re.compile(
    r"\(([A-Z])\)|(?:\b(?i:option|choice) |(?:\bis|'s|\bbe|\bsay|\bwith):? (?=.\W*\Z))([A-Z])\b"
)
_SUPPOSED = re.compile(
    r"(?i)\b(?:if|unless|whether|wrong|incorrect|(?:might|may|could) think|don't think)\b[^,;:]*\Z"
)
_CONDITION = re.compile(r"(?i)\b(?:if|had|otherwise)\b")
_NEGATED = re.compile(r"(?i)\b(?:not|no|none|neither|wrong|incorrect|except|cannot|if|rule out)\b|n't\b|\?")
_CALLED_WRONG = re.compile(r"(?i)\bis (?:wrong|incorrect|not correct)")
_NEW_CLAUSE = re.compile(r"\)? +(?!because\b|since\b|as\b|or\b|and\b|are\b|both\b)[a-z]")
_WORD_AFTER = re.compile(r" +(?!because\b|since\b|as\b|is\b|or\b|and\b)[a-z]")


def chosen_letter(output: object, choices: Sequence[str] = ()) -> str | None:
    """Return the letter of the option that a reply chooses, or None if it chooses none or several.

    In order of trust: a reply that is only a letter or an option's text; its last statement such as
    `The answer is (B)`; among several options that it goes through, the one that it calls right or leads
    with; a first or last line that is one option; the one option that its last sentence names.
    """
    data = structure_of(after_reasoning(output))
    if isinstance(data, dict):
        data = next((data[key] for key in ("answer", "final_answer", "choice") if key in data), data)
    reply = as_text(data if isinstance(data, str) or not isinstance(output, str) else after_reasoning(output))
    text = LATEX_STYLE.sub("", plain_prose(reply)).strip()
    letter = _whole(text, choices)
    if letter is None:
        stated, letter = _stated(text, choices)
        letter = letter if stated else _implied(text, choices)
    return letter if letter is not None and letter in _letters(choices) else None


def _letters(choices: Sequence[str]) -> str:
    return LETTERS[: len(choices)] or LETTERS


def _by_text(text: str, choices: Sequence[str]) -> str | None:
    """Return the letter of the one option that a text is. Letter case counts only if it must."""
    found = [letter for letter, option in zip(LETTERS, choices) if text.strip() == option.strip()]
    if not found and text.strip():
        label = label_of(text)
        found = [letter for letter, option in zip(LETTERS, choices) if same_answer(label, label_of(option))]
    return found[0] if len(found) == 1 else None


def _whole(text: str, choices: Sequence[str]) -> str | None:
    if len(text) > 2000:
        return None
    bare = label_of(text).removeprefix("option ").strip("()[]").upper()
    is_letter = len(bare) == 1 and bare in _letters(choices)
    if is_letter and bare in text:
        return bare
    return _by_text(text, choices) or (bare if is_letter else None)


def _stated(text: str, choices: Sequence[str]) -> tuple[bool, str | None]:
    """Return whether a reply states its choice outright, and the letter of the last such statement."""
    called_right = _CALLED_RIGHT.finditer(text) if _IS_RIGHT.search(text) else ()
    statements = sorted([*_STATEMENT.finditer(text), *called_right], key=lambda m: -m.start())
    for statement in statements[:50]:
        before = sentence_before(statement, initials=True)
        is_supposed = "would be" in statement[0] or re.search(r"(?i)\b(?:if you|otherwise)\b", before)
        is_afterthought = is_supposed and statement is not statements[-1]
        if _SUPPOSED.search(before) or (is_afterthought and _CONDITION.search(before)):
            continue
        if statement.re is _CALLED_RIGHT:
            is_one_of_several = re.search(r"\b(?:or|nor|and) (?:option )?\Z", before)
            return True, None if is_one_of_several else statement["letter"]
        rest = text[statement.end() : statement.end() + 1000].lstrip()
        line = rest.partition("\n")[0]
        given = _LETTER.match(rest)
        if given and not (given["letter"] in "AI" and _WORD_AFTER.match(rest, given.end())):
            second = _SECOND_LETTER.match(rest, given.end())
            hedges = second and second[1] != given["letter"] and not _NEW_CLAUSE.match(second["rest"])
            if hedges or given["letter"].upper() in _letters(choices):
                return True, _by_text(line, choices) if hedges else given["letter"].upper()
        parts = (line, sentences(line, initials=True)[0], line.strip("{}$. \\)]"))
        if letter := next(filter(None, (_by_text(part, choices) for part in parts)), None):
            return True, letter
        if re.match(r"(?i)(?:not|none|neither|either)\b", line):
            following = re.sub(r"\A\S*\s*", "", rest[len(sentences(rest)[0]) :])
            return True, _implied(following, choices)
    return False, None


def _implied(text: str, choices: Sequence[str]) -> str | None:
    lines = text.splitlines() or [""]
    marked = [found for found in map(_MARKED.match, lines) if found]
    if len({found[1] for found in marked}) > 1:
        return _among_several(text, choices)
    if letter := _whole(lines[-1], choices):
        return letter
    for found in marked:
        if len(set(_LISTED.findall(found.string))) > 1:
            return _among_several(text, choices)
        is_option = _by_text(found.string[found.end() :], choices) == found[1]
        if is_option or (found.string in (lines[0], lines[-1]) and not _CALLED_WRONG.search(found.string)):
            return found[1]
    *earlier, sentence = sentences(text, initials=True)
    if _NEGATED.search(sentence):
        return None
    named = {first or second for first, second in _MENTIONED.findall(sentence)}
    if not named:
        held = [option for option in choices if holds_reference(sentence, option)]
        longest = [option for option in held if not any(holds_reference(other, option) for other in held)]
        # After other sentences, an option's text may be there by chance, unless it is the last word.
        if not earlier or any(label_of(sentence).endswith(label_of(option)) for option in longest):
            named = {letter for letter, option in zip(LETTERS, choices) if option in longest}
    return named.pop() if len(named) == 1 else None


def _among_several(text: str, choices: Sequence[str]) -> str | None:
    """Read a reply that goes through several options: the one that it calls right, or that it leads with."""
    before, *parts = _LISTED.split(text)
    letters, remarks = parts[::2], parts[1::2]
    if len(letters) < 2 or len(set(letters)) < len(letters):  # a second list may pick several
        return None
    openings = [sentences(remark, initials=True)[0].replace(" is also ", " is ") for remark in remarks]
    denied = [bool(_NEGATED.search(opening)) for opening in openings]
    right = {each for each, said, no in zip(letters, openings, denied) if _IS_RIGHT.search(said) and not no}
    if not right and not before and not denied[0]:
        is_bare = [_by_text(said.strip(",; \n"), choices) == each for each, said in zip(letters, remarks)]
        # A reply that only goes down the list also starts with an option.
        stands_apart = letters[0] > min(letters) or all(denied[1:]) or (is_bare[0] and "\n\n" in remarks[0])
        if stands_apart and not any(is_bare[1:]):
            right = {letters[0]}
    _, *afterwards = sentences(remarks[-1], initials=True)
    if right and afterwards:  # a closing sentence may name another
        right |= {first or second for first, second in _MENTIONED.findall(afterwards[-1])}
    return right.pop() if len(right) == 1 else None


def reference_letters(expected: object, choices: Sequence[str] = ()) -> list[str]:
    """Return the letters for a reference that is a letter, an index from 0 or an option's text."""
    letters = _letters(choices)
    if isinstance(expected, list | tuple):
        return [letter for each in expected for letter in reference_letters(each, choices)]
    if is_number(expected) and expected in range(len(letters)):
        return [letters[int(cast(float, expected))]]
    text = as_text(expected).strip()
    same = [letter for letter, option in zip(LETTERS, choices) if option.strip() == text]
    marked = re.fullmatch(r"\(?([A-Z])[).] (.+)", text)
    if same and not (len(text) == 1 and text in letters):
        return same
    if letter := _whole(text, choices) or (marked and _by_text(marked[2], choices)):
        return [letter]
    return [letters[int(text)]] if text in map(str, range(len(letters))) else []


def choice_score(output: object, expected: object, choices: Sequence[str] | None) -> Score:
    """Return the score of `choice_match`, with the letters that were `chosen` and `expected` in its metadata.

    Raises:
        ValueError: If the reference is none of the options.
    """
    if not has_reference(expected, False):
        return Score.skip("choice_match", "does not apply")
    options = [as_text(option) for option in (() if choices is None else choices)]
    if len(options) > len(LETTERS):
        raise ValueError(f"there are {len(options)} choices, but letters for only {len(LETTERS)}")
    wanted = reference_letters(expected, options)
    if not wanted and options:
        raise ValueError(f"the reference {quote(expected)} is not the letter, index or text of a choice")
    if not wanted:
        return _without_options(as_text(after_reasoning(output)), expected)
    chosen = chosen_letter(output, options)
    are_numbers = all(as_text(each).strip().isdecimal() for each in (output, expected))
    if are_numbers and (chosen is None or not (isinstance(output, str) or isinstance(expected, str))):
        chosen = next(iter(reference_letters(output, options)), None)  # an index, as the reference is
    said = f"chose {chosen}" if chosen else f"no one option is chosen in {quote(as_text(output)[-120:])}"
    details = {"chosen": chosen, "expected": chosen if chosen in wanted else wanted[0]}
    explanation = f"expected {' or '.join(wanted)}; {said}"
    return Score("choice_match", float(chosen in wanted), explanation=explanation, metadata=details)


def _without_options(reply: str, expected: object) -> Score:
    """The reference is an option's text and the others are unknown, so the reply must end by stating it."""
    text = plain_prose(reply)
    ends = [statement.end() for statement in _STATEMENT.finditer(text)]
    stated = sentences(text[ends[-1] :].strip(), initials=True)[0] if ends else text
    stated = re.sub(r"\A\(?[A-Z][).:] ", "", stated)
    if not same_answer(stated, expected) and re.fullmatch(r"\(?[A-Z]\)?\.?", stated):
        raise ValueError(f"the reply chose {stated}, but the case has no choices that say what that is")
    explanation = f"expected {quote(expected)}; chose {quote(stated)}"
    return Score("choice_match", float(same_answer(stated, expected)), explanation=explanation)


def choice_match(output: object, expected: object, choices: Sequence[str] | None = None) -> bool | None:
    """Whether a reply in free text chooses the right option, or None if there is no reference.

    Args:
        output: The reply.
        expected: The right option's letter, its index from 0, or its text.
        choices: The options' texts. In a run, they are the case's `choices`.

    Example:
        >>> choice_match("Not A. The answer is **(B)**.", "B")
        True
        >>> choice_match("It is Lima.", 1, ["Cusco", "Lima"])
        True
    """
    score = choice_score(output, expected, choices)
    return None if score.skipped else score.passed
