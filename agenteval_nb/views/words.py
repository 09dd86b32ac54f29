"""Numbers and values in words. Rounding never makes a rate look perfect, or a cost look like nothing."""

from collections.abc import Sequence

from rapidfuzz.distance import Prefix

from .._util.secrets import mask
from .._util.values import encodable, masked_text

STATUS_WORDS = {
    "passed": "passed",
    "failed": "failed",
    "error": "errored",
    "timed_out": "timed out",
    "score_error": "scorer error",
    "unscored": "unscored",
    "judged": "judged",  # no trial's status: it counts pairs of answers in the progress of `pairwise`
    "cancelled": "cancelled",
    "not_run": "not run",
}


def percent(rate: float | None) -> str:
    """Return `78%`, with a decimal where that would otherwise read as 0% or 100%."""
    if rate is None or rate != rate:
        return "–"
    if 0 < rate < 0.01 or 0.99 < rate < 1:
        return "<0.1%" if rate < 0.001 else ">99.9%" if rate > 0.999 else f"{rate:.1%}"
    return f"{rate:.0%}"


def percent_range(low: float, high: float) -> str:
    """Return `69-85%`, with a decimal if the ends are close to each other, or one is nearly 0% or 100%."""
    if low != low:
        return "–"
    digits = 1 if high - low < 0.02 or 0 < low < 0.01 or 0.99 < high < 1 else 0
    return f"{low * 100:.{digits}f}-{high * 100:.{digits}f}%"


def points(delta: float) -> str:
    """Return a difference of rates in signed percentage points, such as `+8` or `-0.4`."""
    size = abs(delta)
    if not size >= 1e-12:
        return "0" if size == size else "–"
    return f"{delta * 100:+.{0 if size >= 0.01 else 1 if size >= 0.001 else 2}f}"


def decimal(value: float | None) -> str:
    """Return a score with two decimals, or three where two would read as 0 or 1."""
    if value is None or value != value:
        return "–"
    return (
        f"{min(max(value, 0.001), 0.999):.3f}" if 0 < value < 0.005 or 0.995 <= value < 1 else f"{value:.2f}"
    )


def dollars(amount: float | None) -> str:
    """Return an amount of money, or `unknown`."""
    if amount is None or amount != amount:
        return "unknown"
    if amount == 0 or amount >= 0.1:
        return f"${amount:,.2f}"
    return f"${amount:.4f}" if amount >= 0.001 else f"${amount:.6f}" if amount >= 1e-6 else "<$0.000001"


def duration(ms: float | None) -> str:
    """Return a time in the unit that suits it, or `unknown`."""
    if ms is None or ms != ms:
        return "unknown"
    if ms < 999.5:
        return f"{ms:.0f} ms" if ms >= 10 else f"{ms:.1f} ms" if ms >= 0.1 else "<0.1 ms"
    if ms < 60_000:
        return f"{ms / 1000:.1f} s"
    minutes, seconds = divmod(round(ms / 1000), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def count(number: int, noun: str) -> str:
    """Return `1 case` or `1,319 cases`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def first_of(shown: int, total: int, where: str, which: str = "first") -> str:
    """Return a footer such as `The first 3 of 12; .broken has them all.`, or nothing if all are shown."""
    return f"The {which} {shown} of {total:,}; {where} has them all." if total > shown else ""


def tally(counts: dict[str, int]) -> str:
    """Return `6 passed, 4 errored` for the statuses that occur."""
    return ", ".join(f"{number:,} {STATUS_WORDS[status]}" for status, number in counts.items() if number)


def excerpt(value: object, limit: int = 400) -> str:
    """Return a user's value as masked text, keeping its beginning and its end if it is long."""
    if value is None:
        return "(none)"
    text = value if isinstance(value, str) else masked_text(value)
    if len(text) > limit:
        head, tail = mask(text[: limit + 200]), mask(text[-limit - 200 :])
        text = f"{head[: limit * 3 // 5]} … {tail[-(limit * 2 // 5 - 3) :]}"
    return mask(encodable(text)) if text.strip() else "(empty)"


def excerpts(first: object, second: object, limit: int) -> tuple[str, str]:
    """Return two values as `excerpt` does, but from where they begin to differ if it would hide that."""
    shown = excerpt(first, limit), excerpt(second, limit)
    if shown[0] != shown[1] or first is None or second is None:
        return shown
    texts = [
        mask(encodable(value if isinstance(value, str) else masked_text(value))) for value in (first, second)
    ]
    if texts[0] == texts[1]:
        return shown
    start = max(0, Prefix.similarity(*texts) - limit // 3)
    one, other = (
        "… " * (start > 0) + text[start : start + limit] + " …" * (start + limit < len(text))
        for text in texts
    )
    return one, other


def told_apart(names: Sequence[str], limit: int) -> list[str]:
    """Return names cut to a length, each around the part in which it differs from the most similar other."""
    shown = [excerpt(name, limit) for name in names]
    for at, name in enumerate(names):
        if len(name) > limit:
            shared = max((Prefix.similarity(name, o) for o in names if o != name), default=0)
            text = mask(encodable(name))
            start = max(0, min(shared - limit // 3, len(text) - limit))
            shown[at] = "…" * (start > 0) + text[start : start + limit] + "…" * (start + limit < len(text))
    return shown


def sentence(clause: str) -> str:
    """Return a clause with a capital letter and a full stop."""
    return f"{clause[:1].upper()}{clause[1:].removesuffix('.')}."
