"""What models write around and into an answer: reasoning, typography, Markdown and code fences."""

import functools
import re
import unicodedata
from collections.abc import Iterator
from typing import cast

# How each family of models opens and closes its reasoning.
_REASONING_TAGS = {
    **{f"<{tag}>": f"</{tag}>" for tag in ("think", "thinking", "thought", "reasoning", "seed:think")},
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_TAG = re.compile("|".join(map(re.escape, (*_REASONING_TAGS, *_REASONING_TAGS.values()))), re.I | re.A)
# Chat templates write these opening tags into the prompt, so a reply may have only the closing one.
_CLOSES_ALONE = ("</think>", "</seed:think>", "[/think]", "◁/think▷", "<|channel|>final<|message|>")
_END_OF_TURN = re.compile(r"<\|(?:return|end)\|>\Z")


def after_reasoning[T](output: T) -> T:
    """Return an output without its reasoning. Reasoning that is never closed runs to the end.

    A tag that is only mentioned, as in a sentence, in quotes or in a code fence, stays.

    Example:
        >>> after_reasoning("<think>Maybe 4.</think> It is 5."), after_reasoning("Use a <think> tag.")
        ('It is 5.', 'Use a <think> tag.')
    """
    if not isinstance(output, str) or not ("<" in output or "[" in output or "◁" in output):
        return output
    kept, start, closer, found, fences, counted = list[str](), 0, None, False, 0, 0
    mentioned = set()
    for match in _TAG.finditer(output):
        tag, at = match[0].lower(), match.start()
        if closer is not None:
            if tag == closer:
                start, counted, closer = match.end(), match.end(), None
            continue
        fences, counted = fences + output.count("```", counted, at), at
        if tag in _REASONING_TAGS:
            before = output[max(start, at - 80) : at].rstrip(" \t")
            if fences % 2 == 0 and (found or not before or before.endswith(("\n", "<|start|>assistant"))):
                kept.append(output[start:at].removesuffix("<|start|>assistant"))
                closer, found = _REASONING_TAGS[tag], True
            else:
                mentioned.add(_REASONING_TAGS[tag])
        elif tag in _CLOSES_ALONE and tag not in mentioned and not (fences % 2 or _is_mention(match)):
            kept, start, found = [], match.end(), True
    if not found:
        return output
    rest = "".join(kept) + ("" if closer else output[start:])
    return cast(T, _END_OF_TURN.sub("", rest.strip()).rstrip())


def _is_mention(tag: re.Match[str]) -> bool:
    text = tag.string
    before, after = text[max(0, tag.start() - 1) : tag.start()], text[tag.end() : tag.end() + 1]
    if after in ("\n", "\r", ""):
        return False
    return before in ("`", '"', "'", "“") or after in ".,;:" or (before == after == " ")


_PLAIN_FORMS = {
    **dict.fromkeys("‘’‚‛ʼ′", "'"),
    **dict.fromkeys("“”„‟«»″", '"'),
    **dict.fromkeys("‐‑‒–—―−", "-"),
    **dict.fromkeys("。｡", "."),
    **dict.fromkeys("\ufe0e\ufe0f", ""),
    **dict.fromkeys("\u2028\u2029", "\n"),
}
_CHANGES_MEANING = ("<super>", "<sub>", "<fraction>")  # 10² is not 102


@functools.lru_cache(maxsize=8192)
def _plain_character(character: str) -> str:
    if character in _PLAIN_FORMS:
        return _PLAIN_FORMS[character]
    if unicodedata.category(character) == "Cf":  # invisible, as a zero-width space is
        return ""
    if unicodedata.decomposition(character).startswith(_CHANGES_MEANING):
        return character
    return unicodedata.normalize("NFKC", character)


def plain_typography(text: str) -> str:
    """Return text with plain quotes, dashes, spaces, widths and line ends, and nothing invisible.

    Accents, superscripts and fractions stay as they are.
    """
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", text.translate({ord(c): _plain_character(c) for c in set(text)}))


def fold(text: str) -> str:
    """Drop letter case and typography."""
    text = plain_typography(text).casefold()
    return text if text.isascii() else unicodedata.normalize("NFC", text)


_CODE_OR_EMPHASIS = re.compile(
    r"```.*?(?:```|\Z)|`[^`\n]*`|(?<![A-Za-z0-9*)\]])(\*{1,3})(?![\s*])([^\n]{1,500}?)(?<![\s*])\1(?![0-9*])",
    re.DOTALL,
)


def without_emphasis(text: str) -> str:
    """Drop the asterisks of bold and italic text. Those of code and of arithmetic stay."""
    return _CODE_OR_EMPHASIS.sub(lambda found: found[2] or found[0], text) if "*" in text else text


def plain_prose(text: str) -> str:
    """Return text trimmed, in plain typography and without emphasis."""
    return without_emphasis(plain_typography(text)).strip()


LATEX_STYLE = re.compile(r"\\(?:text(?:bf)?|math(?:bf|rm))\b")
_STOP = r"[.!?][\"')*]*\s+"
_SENTENCE_END = re.compile(rf"{_STOP}|\n")
_SENTENCE_END_BUT_INITIALS = re.compile(rf"(?<!\b[A-Z]){_STOP}|\n")


def sentences(text: str, initials: bool = False) -> list[str]:
    """Split text at line ends and full stops. With `initials`, the stop in `B. Lima` ends nothing."""
    return (_SENTENCE_END_BUT_INITIALS if initials else _SENTENCE_END).split(text)


def sentence_before(found: re.Match[str], initials: bool = False) -> str:
    """Return the part of a match's sentence that comes before it."""
    return sentences(found.string[max(0, found.start() - 300) : found.start()], initials)[-1]


def has_phrase(text: str, phrase: str, ignore_case: bool = True) -> bool:
    """Whether a reader would find a phrase in a text, whatever its typography, emphasis and line breaks.

    A phrase without a letter or a digit, such as a dash, is about typography, and is sought as it is.
    """
    if phrase in text:
        return True
    if not any(map(str.isalnum, phrase)):
        return False
    plain = fold if ignore_case else plain_typography
    text, phrase = plain(text), plain(phrase)
    return phrase in text or phrase in " ".join(without_emphasis(text).replace("`", "").split())


_FENCE = re.compile(r"```(?:[ \t]*[\w+#.-]*[ \t]*\r?\n|(?i:json)\b)?(.*?)```", re.DOTALL)
_WRAPPERS = (
    *((mark, mark) for mark in ("***", "**", "*", "`", '"', "'", "$$", "$")),
    *(("「", "」"), (r"\(", r"\)"), (r"\[", r"\]"), (r"\boxed{", "}"), (r"\text{", "}")),
)
_WRAPPER_STARTS = frozenset(opening[0] for opening, _ in _WRAPPERS)


def fenced_blocks(text: str) -> list[str]:
    """Return what is inside each code fence."""
    return [block.strip() for block in _FENCE.findall(text)] if "```" in text else []


def unwrapped(text: str) -> Iterator[str]:
    """Yield what is left as each layer of bold, quotes, backticks or LaTeX around a whole text comes off."""
    for _ in range(6):
        if text[:1] not in _WRAPPER_STARTS:
            return
        blocks = fenced_blocks(text) if text.startswith("```") and text.endswith("```") else []
        inner = blocks[0] if len(blocks) == 1 else _inside_wrapper(text)
        if not inner:
            return
        yield (text := inner)


def _inside_wrapper(text: str) -> str | None:
    for opening, closing in _WRAPPERS:
        if text.startswith(opening) and text.endswith(closing):
            inner = text[len(opening) : -len(closing)]
            if opening != closing or opening not in inner:
                return inner.strip()
    return None
