"""`redact=True`: a run without its personal data."""

import json
import re
from typing import Any

from pydantic_core import from_json

from ...model.experiment import RunRecord
from ..format.columns import Columns
from ..format.run import decode_run, encode_run, hide_cases, hide_experiment, hide_labels
from ..format.trials import hide_trials
from .personal import (
    CARD,
    PHONE,
    PHONE_KEY,
    SSN,
    SSN_KEY,
    is_card,
    is_named_phone,
    replace_personal,
    without_cut_words,
)
from .rewrite import MARK, hidden

_SHORTEST_PHONE = 10**6


def redact_text(text: str) -> str:
    """Replace e-mail addresses, and phone, card, IBAN, IP and social security numbers. JSON stays JSON.

    The marks that keep a run's ids apart are dropped, so a stored text and its original come out equal.

    Example:
        >>> redact_text("Ask ann@example.com about order 1234567890123 of 2024-05-01.")
        'Ask [EMAIL] about order 1234567890123 of 2024-05-01.'
    """
    return MARK.sub(r"\1", _redacted(text))


def _redacted(text: str) -> str:
    if text[:1] not in ("{", "["):
        return replace_personal(text)
    try:
        value = from_json(text)
        changed = hidden(value, hide_personal)
    except ValueError, TypeError, RecursionError:
        return replace_personal(text)
    # The second pass finds what parsing drops, such as the first value of a repeated key.
    return replace_personal(text if changed == value else json.dumps(changed, ensure_ascii=False))


def hide_personal(value: Any, key: str) -> Any:
    """Redact a text or a whole number, going also by the key that it is under."""
    if type(value) is int and value < _SHORTEST_PHONE:
        return value
    if key and PHONE_KEY.search(key) and is_named_phone(str(value)):
        return PHONE
    if key and SSN_KEY.search(key) and re.fullmatch(r"\d{3}[ -]?\d\d[ -]?\d{4}", str(value)):
        return SSN
    if type(value) is int:
        return CARD if is_card(str(value)) else value
    return _redacted(value)


def redact_experiment(plain: dict[str, Any]) -> dict[str, Any]:
    """Redact an encoded experiment, and mark it as redacted."""
    return {**hide_experiment(plain, hide_personal), "redacted": True}


def redact_cases(plain: Columns, clustered_by: str | None) -> Columns:
    """Redact encoded cases."""
    return hide_cases(plain, hide_personal, clustered_by)


def redact_trials(plain: Columns) -> Columns:
    """Redact encoded trials."""
    plain = hide_trials(plain, hide_personal)
    scores = plain.get("scores", {})
    if "explanation" in scores:  # these quote the beginnings of long values
        scores["explanation"] = [without_cut_words(t) if "…" in t else t for t in scores["explanation"]]
    return plain


def redact_labels(plain: Columns) -> Columns:
    """Redact encoded labels."""
    return hide_labels(plain, hide_personal)


def redact_run(plain: dict[str, Any]) -> dict[str, Any]:
    """Redact an encoded run."""
    return {
        **plain,
        "experiment": redact_experiment(plain["experiment"]),
        "cases": redact_cases(plain["cases"], plain["experiment"].get("clustered_by")),
        "trials": redact_trials(plain["trials"]),
        "labels": redact_labels(plain["labels"]),
    }


def redact_record(record: RunRecord) -> RunRecord:
    """Return a copy of a run without personal data or secrets. Its values are plain JSON data."""
    return decode_run(redact_run(encode_run(record)), record.experiment.name)
