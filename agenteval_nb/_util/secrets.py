"""Masking of credentials in anything that is stored or shown.

Masking cannot be undone, so only what is certainly a credential is masked. A pattern finds candidates, and
a check of each confirms it, so that code, names and placeholders stay as they are.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Any

PLACEHOLDER = "[SECRET]"
REDACTED = ("[EMAIL]", "[PHONE]", "[CARD]", "[IBAN]", "[IP]", "[SSN]")  # what `redact=True` leaves behind

_START = r"(?:\b|\\[a-z]|\\(?:u00|x)[0-9a-f]{2})"  # in quoted text, a word also begins after an escape
_KEY_NAMES = (
    r"api[-_ ]?(?:key|token|secret)|(?:access|auth|refresh|session|bearer)[-_]?token|client[-_]?secret"
    r"|(?:secret|secret[-_]?access|subscription|private|account|shared[-_]?access)[-_]?key"
)
_PASSWORD_NAMES = r"password|passwd|passphrase|pwd"
_WEAK_NAMES = r"(?i:token|secret)|_KEY"  # these name a credential only if the value is long and random
_NAMES = rf"(?i:{_KEY_NAMES}|{_PASSWORD_NAMES})"
_QUOTE = r"""\\*["']"""
_IS = rf"(?:{_QUOTE})? ?[:=] ?\[?(?:b?{_QUOTE})?"
_NEXT = rf"{_QUOTE}, ?b?{_QUOTE}"  # between the two halves of a header that is given as a pair
_TOKEN = r"[A-Za-z0-9._~+/=-]"
_SHORT_PREFIXES = r"(?:sk|rk|pk|gsk|xai|pplx|tvly|nvapi|glpat|whsec|lsv2|r8|npm)[-_][A-Za-z0-9_-]{16,}"
_VENDOR_KEYS = (
    r"xox[abeprs]-[A-Za-z0-9-]{10,}|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_[A-Za-z0-9_]{20,}"
    r"|hf_[A-Za-z0-9]{30,}|A[KS]IA[0-9A-Z]{16}|AIza[A-Za-z0-9_-]{30,}|ya29\.[A-Za-z0-9_-]{30,}"
)
# Each alternative names the part that is masked.
_CANDIDATES = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\+[nr])*"
    r"(?P<pem>(?:(?:Proc-Type|DEK-Info): [\w,-]+(?:\s|\\+[nr])+)*[A-Za-z0-9+/=]{16,}"
    r"(?:(?:\s|\\+[nr])+[A-Za-z0-9+/=]+)*)",
    rf"{_START}(?P<jwt>eyJ[A-Za-z0-9_-]{{8,}}\.eyJ[A-Za-z0-9_-]{{4,}}\.[A-Za-z0-9_-]{{8,}})",
    rf"{_START}(?:(?P<vendor>{_VENDOR_KEYS})|(?P<prefixed>{_SHORT_PREFIXES}))",
    rf"(?:{_START}Bearer |(?i:authorization){_IS}|[?&](?i:key|token|sig|signature)=)"
    rf"(?P<random>{_TOKEN}{{16,}})",
    rf"(?i:authorization)(?:{_IS}|{_NEXT})(?i:bearer|basic|token) (?P<scheme>{_TOKEN}+)",
    rf"""(?:{_NAMES}(?:{_QUOTE})?\]? ?[:=] ?\[?|(?i:api-key|subscription-key|auth-token){_QUOTE}, ?)"""
    rf"""b?{_QUOTE}(?P<quoted>(?:[^"'\\\n]|\b'\b|\\\\){{1,1000}})""",
    rf"<(?:\w+:)?{_NAMES}>(?P<in_tag>[^<\n]{{1,1000}})</",
    rf"(?:{_WEAK_NAMES}){_IS}(?P<weak>{_TOKEN}{{20,}})",
    rf"""{_NAMES}(?: ?[:=] ?| is )(?P<bare>[^\s"'\\;,&<>()\[\]{{}}`]{{1,1000}})""",
    rf"""(?i:cookie)(?:{_IS}|{_NEXT})(?P<cookie>[A-Za-z0-9_.-]{{1,100}}=[^"'\\\n]{{8,}})""",
    r"""curl [^\n]{0,200}?(?:-u|--user) [\\"']*[\w.@-]*:(?P<in_command>[^\s"'\\]{1,200})""",
    r"""://[^\s/:@"\\]{0,100}:(?P<in_url>[^\s/"\\]{1,200})@""",
)
SECRET_PATTERN = "|".join(_CANDIDATES)
# Found in every candidate, and in JSON with a secret's name as a key. With this, Arrow finds the rows that
# may need masking in a whole column at once. Long counted repeats would make RE2 far slower.
HINT_PATTERN = (
    rf"curl |PRIVATE KEY|\.eyJ|Bearer |{_SHORT_PREFIXES}"
    r"|xox[abeprs]-|gh[pousr]_|github_pat_|hf_|A[KS]IA|AIza|ya29\."
    rf"""|(?i:{_KEY_NAMES}|{_PASSWORD_NAMES}|authorization|cookie)(?:[\\"'\]]| ?[:=]| is )|(?i:secret)["\\]"""
    rf"""|{_NAMES}>|(?:{_WEAK_NAMES})[\\"']* ?[:=] ?[\\"'\[b]*{_TOKEN}{{8}}"""
    r"""|[?&](?i:key|token|sig|signature)=|://[^\s/:@"\\]*:[^\s/"\\]+@"""
)
_SECRET = re.compile(SECRET_PATTERN, re.ASCII)
# Every candidate holds one of these, and looking for them takes a twentieth of the time.
_HINTS = [
    "k-",
    "k_",
    "xai",
    "xox",
    "pplx",
    "tvly",
    "nvapi",
    "glpat",
    "whsec",
    "lsv2",
    "r8",
    "npm",
    "hf_",
    "ya29",
    "ghp_",
    "gho_",
    "ghu_",
    "ghs_",
    "ghr_",
    "github_pat",
    "akia",
    "asia",
    "aiza",
    "eyj",
    "bearer",
    "authoriz",
    "key",
    "token",
    "sig=",
    "signature=",
    "secret",
    "cookie",
    "passw",
    "passp",
    "pwd",
    "://",
    "curl ",
    "-----begin",
]
_REST_OF_SETTING = re.compile(r"""[&',<>()\[\]{}][^\s"\\;=]{0,200}(?=;(?!\n)|;$)""")  # in a connection string
_LONGEST_LEAD = 36  # characters of a candidate before its hint
SECRET_NAME = re.compile(
    rf"(?i)[^\"]*(?:{_KEY_NAMES}|{_PASSWORD_NAMES}|authorization|secret|token|(?-i:_KEY))"
)
_NEEDS_PROOF = re.compile(r"(?i)(?:authorization|secret|pwd|(?:private|account)[-_]?key)$")
_WEAK_NAME, _STRONG_NAME = re.compile(rf"(?:{_WEAK_NAMES})$"), re.compile(rf"{_NAMES}$")
_NOT_A_CREDENTIAL = re.compile(
    r"(?i)page|next|continuation|cursor|sync|idempotency|cache|partition|public|primary"
)
_ABOUT_A_SECRET = re.compile(
    r"(?i)(?<![a-z])(?:has|is|no|reset|forgot|change|requires?|needs?|uses?|show|missing|invalid|wrong)"
    r"[-_]?[a-z_]{3,14}$"
)
_HEADER = re.compile(r"(?i)(?:[\w\[\]]*-){0,9}(?:authorization|cookie|api-key|subscription-key|auth-token)")
_SETTING = re.compile(r"(?i)(?:.*[-_])?(?:key|token|(secret))")
_STANDS_IN = re.compile(
    r"(?i)\W*|\$?[<{\[(].*[>}\])]|%(?:\(\w+\))?s|\$(?-i:[A-Z_]+)|(?:[a-z]+[-_])?[x*.•…]{3,}"
    r"|(?:your|insert|enter|replace)[-_ ].*"
    r"|str|string|text|none|null|true|false|yes|no|n/a|required|optional|redacted|hidden|empty|unknown|todo"
    r"|missing|invalid|expired|unset|(?:must|should|cannot|is|too|not) .* .*"
    rf"|(?-i:[A-Z]+_)*(?:{_KEY_NAMES}|password|token)(?:[-_]here)?|.*\s.*password.*|.*password.*\s.*"
)
_UUID = re.compile(r"[0-9a-fA-F]{8}-[0-9a-fA-F]{4}-[0-9a-fA-F]{4}-")
_RUN = re.compile(r"[A-Za-z0-9]{8,}")
_WORDS = re.compile(r"(?:[A-Z]?[a-z]{2,14}){1,8}\d{0,4}|[A-Z]{1,14}\d{0,4}|\d{1,12}")
_CODE = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+\.?|[A-Za-z]*(?:_[A-Za-z]+\d{0,3})+")
_SETTING_BEFORE = re.compile(
    r"(?:\w=[^\s;,()]*(?:; ?| )|[?&]|--)\w*=\Z|\b[A-Z_]*(?:PASSWORD|PASSWD|KEY|TOKEN|SECRET)=\Z"
)


def looks_random(text: str) -> bool:
    """Whether a text has a stretch that is no word, name or number, as a generated key does."""
    runs = _RUN.findall(text)
    unspoken = (not _WORDS.fullmatch(run) or (len(run) >= 20 and run.islower()) for run in runs)
    return bool(_UUID.search(text)) or any(unspoken)


def _is_value(text: str) -> bool:
    """Whether what stands where a credential goes is one, and not a placeholder, a type or a label."""
    return PLACEHOLDER not in text and not _STANDS_IN.fullmatch(text.strip())


def _is_bare_value(match: re.Match[str]) -> bool:
    """An unquoted value may be code, as in `password = form.password`, or prose."""
    text, (start, end) = match.string, match.span("bare")
    value, following = match["bare"].rstrip(".!?:"), text[end : end + 1]
    if following in ("(", "[") or not _is_value(value) or value.startswith(("/", "=", "~")):
        return False
    if text[start - 1] == "=" and following not in (",", ")"):
        before = text[max(0, start - 200) : start]
        if _SETTING_BEFORE.search(before) or re.match(r"; ?[\w ]+=", text[end : end + 40]):
            return True
    if _CODE.fullmatch(value) or (
        text.endswith(" is ", 0, start)
        and re.match(r" [a-z]", text[end : end + 2])
        and not looks_random(value)
        and "-" in value
    ):
        return False
    is_variable = (
        value.isidentifier()
        and (text[start - 2 : start] == "= " or following in (",", ")"))
        and "=" in text[start - 2 : start]
    )
    mixed = (
        len(value) >= 6
        and not value.isalpha()
        and any(map(str.isalpha, value))
        and bool(re.search(r"[\d@#$%^*!]", value))
    )
    return looks_random(value) or (mixed and not is_variable)


def _is_certain(match: re.Match[str]) -> bool:
    kind, value = match.lastgroup, match[match.lastgroup or 0]
    if kind in ("prefixed", "random"):
        return looks_random(value)
    if kind == "scheme":
        return _is_value(value) and (looks_random(value) or not value.isalpha() or not value.islower())
    if kind in ("in_tag", "in_command"):
        return _is_value(value)
    if kind == "bare":
        return _is_bare_value(match)
    if kind in ("quoted", "weak"):
        name = re.findall(r"[\w-]+", match.string[max(0, match.start() - 20) : match.start(kind)])
        return _is_under(value, next(word for word in reversed(name) if word != "b"))
    if kind == "in_url":
        return _is_value(value) and not re.match(r"\d+[,;?#]", value)
    return True


def _is_under(text: str, key: str) -> bool:
    """Whether a text is a credential, given that its key is the name of one."""
    if _WEAK_NAME.search(key) and not _STRONG_NAME.search(key):
        is_long = re.fullmatch(rf"{_TOKEN}{{20,}}", text) and not _NOT_A_CREDENTIAL.search(key)
        return (
            bool(is_long)
            and not (text.isalpha() and text.islower())
            and looks_random(text)
            and not _CODE.fullmatch(text)
        )
    if _NEEDS_PROOF.search(key) or _ABOUT_A_SECRET.search(key):
        return " " not in text and looks_random(text) and not text.startswith(("/", "~", "."))
    return _is_value(text)


def has_hint(text: str) -> bool:
    """Whether a text is worth searching for a secret."""
    return any(map(text.lower().__contains__, _HINTS))


def _possible_starts(text: str) -> Iterator[int]:
    """Yield the places shortly before each hint, in order. Trying the pattern everywhere is slow."""
    lower = text.encode("ascii", "replace").lower().decode()  # one character for each of the text's
    found = sorted(
        hit.start() for hint in _HINTS if hint in lower for hit in re.finditer(re.escape(hint), lower)
    )
    for before, at in itertools.pairwise([-1, *found]):
        yield from range(max(before + 1, at - _LONGEST_LEAD), at + 1)


def mask(text: str) -> str:
    """Replace the keys, tokens, passwords and private keys in `text` by `[SECRET]`."""
    if not has_hint(text):
        return text
    parts, done, skip_to = list[str](), 0, 0
    for at in _possible_starts(text):
        if at < skip_to or (match := _SECRET.match(text, at)) is None:
            continue
        start, end = match.span(match.lastgroup or 0)
        if _is_certain(match):
            if match.lastgroup == "bare" and (rest := _REST_OF_SETTING.match(text, end)):
                end = rest.end()
            parts += (text[done:start], PLACEHOLDER)
            done = skip_to = end
        else:  # a value that is no credential may still hold one
            skip_to = end if start == at else max(start, end - 200)
    return "".join([*parts, text[done:]])


def mask_under(value: str | int, key: str) -> str | int:
    """Mask a text or a whole number, going also by the key that it is under."""
    named = bool(key) and SECRET_NAME.fullmatch(key)
    if isinstance(value, int):
        return PLACEHOLDER if named and value > 999 and _is_under(str(value), key) else value
    if named and _is_under(value, key):
        return PLACEHOLDER
    if not key or not _HEADER.fullmatch(key):
        return mask(value)
    lead = f'{key}": "'
    together = mask(lead + value)
    return together[len(lead) :] if together.startswith(lead) else mask(value)


def keys_of_items(items: list[Any], key: str) -> Iterable[str]:
    """Return the key that each item of a list is under. In a header given as a pair, that is its name."""
    if len(items) == 2 and type(items[0]) is str and _HEADER.fullmatch(items[0]):
        return "", items[0]
    return itertools.repeat(key if not key or _HEADER.fullmatch(key) else f"{key}[]")


def mask_value(value: object, key: str = "") -> Any:
    """Mask a JSON-like value: its texts, and whatever a key such as `api_key` or `password` holds."""
    if isinstance(value, str) or type(value) is int:
        return mask_under(value, key)
    if isinstance(value, list):
        return list(map(mask_value, value, keys_of_items(value, key)))
    if isinstance(value, dict):
        return {mask(name): mask_value(item, name) for name, item in value.items()}
    return value


def mask_config(value: Any, key: str = "") -> Any:
    """Mask a run's settings. There a `secret` is always one, and so is a random `key` or `token`."""
    if isinstance(value, dict):
        return {mask(name): mask_config(item, name) for name, item in value.items()}
    named = isinstance(value, str) and _SETTING.fullmatch(key)
    return PLACEHOLDER if named and (named[1] or looks_random(value)) else mask_value(value, key)
