"""Finding personal data in text: e-mail addresses, and phone, card, IBAN, IP and US social security numbers.

A pattern finds candidates and a check confirms them, so that dates, amounts and plain numbers stay.
Every repeat is bounded, which keeps the time linear in the length of the text.
"""

import ipaddress
import re
from collections.abc import Callable

from ..._util.secrets import REDACTED

EMAIL, PHONE, CARD, IBAN, IP, SSN = REDACTED

_START = r"(?<![0-9A-Za-z])(?<!\d\.)"
_END = r"(?![0-9A-Za-z]|\.\d)"
_END_OF_NUMBER = rf"(?:{_END}|(?=\.0(?!\d)|x\d))"  # or it was written as a float, or has an extension
_GAP = r"[ \u00a0\u202f\u2010-\u2013.-]"
_HINT = re.compile(r"[@%:\d](?:(?<=@)|(?<=%)40|(?<=:)\w{0,4}:|(?<=\d)(?:(?:\D{0,3}\d){6}|\.\d{1,3}\.\d))")
_ESCAPE = re.compile(r"(\\[nrt]|\\(?:u00|x)[01][0-9a-f])")
_DIGITS = re.compile(r"\d+")
_DATE = re.compile(r"\d\d?([./ -])\d\d?\1(?:19|20)\d\d(?!\d)|(?:19|20)\d\d([./-])\d\d?\2\d\d?(?!\d)")
_DECIMAL = re.compile(r"\+?\d+\.\d+")

_DOMAIN = re.compile(
    r"(?:@|%40)(?:[^\W_][\w-]{0,62}\.){1,8}(?:xn--[a-z0-9-]{1,59}|[A-Za-z]{2,24}|[^\W\d_]{2,24})"
)
_MAILBOX_BACKWARDS = re.compile(r"[\w.%+'-]{0,127}\w")
_IBAN = re.compile(
    rf"{_START}[A-Za-z]{{2}}\d\d(?:[ \u00a0-]?[A-Za-z0-9]{{4}}){{2,7}}"
    rf"(?:[ \u00a0-]?[A-Za-z0-9]{{1,3}})?{_END}"
)
_CARD = re.compile(
    rf"{_START}[2-6]\d{{3}}(?:\d{{9,15}}|(?:{_GAP}\d{{4,6}}){{2,3}}(?:{_GAP}\d{{1,3}})?){_END_OF_NUMBER}"
)
_IPV4 = re.compile(rf"{_START}(?<![Vv]ersion )(?:\d{{1,3}}\.){{3}}\d{{1,3}}{_END}")
_IPV6 = re.compile(
    r"(?<![0-9A-Za-z])(?:[0-9A-Fa-f]{0,4}:){2,7}"
    r"(?:(?:\d{1,3}\.){3}\d{1,3}|[0-9A-Fa-f]{1,4}|(?<=::))(?![0-9A-Za-z])"
)
_PHONE = re.compile(
    rf"{_START}(?:\+[1-9]\d{{0,14}}(?:{_GAP}?\(\d{{1,4}}\){_GAP}?\d{{1,10}})?(?:{_GAP}\d{{1,10}}){{0,6}}"
    rf"|(?<!\d-)(?:1{_GAP})?(?:\(\d{{3}}\){_GAP}?|[2-9]\d\d{_GAP})\d{{3}}{_GAP}\d{{4}}(?!-\d)"
    rf"|(?<!\d[,:/-])(?:\(0\d{{1,4}}\) ?|0\d{{1,4}}(?:{_GAP}|/))\d{{2,8}}(?:{_GAP}\d{{2,8}}){{0,4}}(?!-\w))"
    rf"{_END_OF_NUMBER}"
)
_SSN = re.compile(rf"{_START}(?<!\d-)(?!000|666|9)\d{{3}}-(?!00)\d\d-(?!0000)\d{{4}}(?!-\w){_END}")
_NAMED_SSN = re.compile(
    rf"((?i:\bssn|social[ _]security)[A-Za-z_\\\"'.:=# ]{{1,16}})\d{{3}} ?\d\d ?\d{{4}}{_END}"
)
SSN_KEY = re.compile(r"(?i)(?:^|[-_])(?:ssn|social[ _]?security(?:[ _]?(?:number|no))?)$")
_FILE_NAME = re.compile(
    r"(?i)\.(?:png|jpe?g|gif|svg|webp|avif|ico|pdf|css|m?js|json|txt|csv|html?|mp4|woff2?)$"
)
_THREE_NUMBERS = re.compile(r"[1-9]\d\d [1-9]\d\d [1-9]\d{3}")
_CONTACT_WORDS = re.compile(r"(?i)phone|mobile|\b(?:tel|cell|fax|call|text|reach|contact|dial|ring|number)\b")
_PHONE_WORDS = r"(?i:(?:tele)?phone|mobile|(?<![a-z])(?:tel|cell|fax|whatsapp|sms|call)(?![a-z]))"
PHONE_KEY = re.compile(_PHONE_WORDS.replace("|call", ""))
_NAMED_PHONE = re.compile(
    rf"({_PHONE_WORDS}(?i:[ _]?(?:number|no|me|us|is|at|on)){{0,3}}[\\\"'.:=# ]{{1,16}})"
    rf"(\(?\d(?:[() -]{{0,2}}\d){{6,14}}){_END_OF_NUMBER}"
)


def _digits(text: str) -> str:
    return "".join(_DIGITS.findall(text))


def is_card(digits: str) -> bool:
    """Whether digits have the length, the first digit and the Luhn checksum of a payment card."""
    if not 13 <= len(digits) <= 19 or digits[0] not in "23456":
        return False
    doubled = sum(sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (doubled + sum(map(int, digits[::-2]))) % 10 == 0


def _is_card(text: str) -> bool:
    return is_card(_digits(text))


def _is_iban(text: str) -> bool:
    code = "".join(filter(str.isalnum, text))
    if not 15 <= len(code) <= 34 or len(_digits(code)) < 8 or re.fullmatch("[0-9a-f]{32}", code):
        return False
    return int("".join(str(int(character, 36)) for character in code[4:] + code[:4])) % 97 == 1


def _is_ipv4(text: str) -> bool:
    return text.count(".") == 3 and all(int(part) < 256 for part in text.split("."))


def _is_ipv6(text: str) -> bool:
    groups = [group for group in text.split(":") if group]
    if len(groups) < 3 and not re.match("(?i)[23f][0-9a-f]{3}:", text):  # a slice such as [1::2]
        return False
    try:
        ipaddress.IPv6Address(text)
    except ValueError:
        return False
    return True


def _is_phone(text: str) -> bool:
    if _DECIMAL.fullmatch(text) or _DATE.match(text.lstrip("+")):
        return False
    count = len(_digits(text))
    return 8 <= count <= 15 if text[0] == "+" else 10 <= count <= (15 if text.startswith("00") else 12)


def _is_phone_by_form(text: str) -> bool:
    return _is_phone(text) and not _THREE_NUMBERS.fullmatch(text.removeprefix("1 "))


def is_named_phone(text: str) -> bool:
    """Whether a text that is said to be a phone number looks like one."""
    return (
        bool(re.fullmatch(r"[\d ()+./-]{7,24}", text)) and len(_digits(text)) >= 7 and not _DATE.match(text)
    )


def _replace(text: str, pattern: re.Pattern[str], holds: Callable[[str], bool], placeholder: str) -> str:
    """Replace the candidates that hold. One that does not may have swallowed the word or number after it."""
    parts, done, at = [], 0, 0
    while found := pattern.search(text, at):
        candidate = found[0]
        ends = [len(candidate), *(gap.start() for gap in reversed(list(re.finditer(r"[\s-]", candidate))))]
        end = next((end for end in ends if holds(candidate[:end])), None)
        if end is None:
            at = found.start() + 1
        else:
            parts += [text[done : found.start()], placeholder]
            done = at = found.start() + end
    return "".join([*parts, text[done:]])


def _replace_emails(text: str) -> str:
    """Find each domain, then look back for its mailbox. Looking forward would try every word."""
    parts, done = [], 0
    for domain in _DOMAIN.finditer(text):
        at = domain.start()
        mailbox = _MAILBOX_BACKWARDS.match(text[max(done, at - 128) : at][::-1])
        if mailbox and not _FILE_NAME.search(domain[0]):
            parts += [text[done : at - mailbox.end()], EMAIL]
            done = domain.end()
    return "".join([*parts, text[done:]])


def replace_personal(text: str) -> str:
    """Return `text` with a placeholder for each piece of personal data."""
    if not _HINT.search(text):
        return text
    return _between_escapes(text, _replace_all) if "\\" in text else _replace_all(text)


def _between_escapes(text: str, change: Callable[[str], str]) -> str:
    """Change the parts of a text between written escapes, because the n of a `\\n` begins no word."""
    return "".join(piece if at % 2 else change(piece) for at, piece in enumerate(_ESCAPE.split(text)))


def _replace_all(text: str) -> str:
    text = _replace_emails(text)
    text = _replace(text, _IBAN, _is_iban, IBAN)
    text = _replace(text, _CARD, _is_card, CARD)
    if ":" in text:
        text = _replace(text, _IPV6, _is_ipv6, IP)
    text = _replace(text, _IPV4, _is_ipv4, IP)
    text = _NAMED_SSN.sub(rf"\g<1>{SSN}", _SSN.sub(SSN, text))
    # With only spaces between them, three numbers are a phone number only where a word says so.
    is_phone = _is_phone if _CONTACT_WORDS.search(text) else _is_phone_by_form
    text = _replace(text, _PHONE, is_phone, PHONE)
    return _NAMED_PHONE.sub(lambda found: found[1] + PHONE if is_named_phone(found[2]) else found[0], text)


def without_cut_words(text: str) -> str:
    """Drop the word or number before each ellipsis: half an address cannot be recognised as one."""
    *cut, last = text.split("…")
    stumps = [
        re.match(r"[\w.%+@:-]{0,200}(?: \(?\)?[\dA-Z()+-]{1,6}(?![a-z])){0,8}", piece[::-1]) for piece in cut
    ]
    return "…".join([*(piece[: len(piece) - (m.end() if m else 0)] for piece, m in zip(cut, stumps)), last])
