"""The part of the encoding that holds trials, with their scores and spans."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ..._util.errors import InputError
from ..._util.validation import explain_invalid
from ..._util.values import jsonable, quote
from ...model.caseset import CaseSet
from ...model.score import STANDS_FOR, ZERO_TO_ONE, Metric, Score
from ...model.span import Span
from ...model.trial import STATUSES, Trial
from ..redact.rewrite import Hide, hidden, hidden_column, hide_secret, may_hold_secret
from .columns import (
    FLAG,
    METADATA,
    NUMBER,
    OBJECT,
    TEXT,
    WHOLE,
    Columns,
    Fields,
    checked_column,
    checked_columns,
    checked_object,
    column_of,
    fill,
    plain_column,
    refuse_outside,
    stored_fields,
    to_columns,
)
from .prompts import decode_prompts, encode_prompts, hide_prompts, share_within_trials

_OWN = ("input", "expected", "answer")
_TRIAL: Fields = {**stored_fields(Trial, _OWN, required=["status"]), "own_metadata": (METADATA, None)}
_SCORE = stored_fields(Score, required=["passed"])
_SPAN = stored_fields(Span)
_SPAN_WITHOUT_INPUT = stored_fields(Span, ["input"])
_PROMPTS = {"spans": "prompts", "side_spans": "side_prompts"}
_SCALES = TypeAdapter(dict[str, Metric])
_COUNTS = {"scores": "score_count", "spans": "span_count", "side_spans": "side_span_count"}
_TRIAL_COLUMNS: Fields = {**_TRIAL, "own": (OBJECT, None), **dict.fromkeys(_COUNTS.values(), (WHOLE, 0))}
_PARTS = {"scores": _SCORE, "spans": _SPAN, "side_spans": _SPAN}


def encode_trials(trials: Sequence[Trial]) -> Columns:
    """Return trials as columns. Their scores and spans are tables of their own, in the trials' order."""
    plain = to_columns(trials, _TRIAL)
    if own := _own_values(trials):
        plain["own"] = own
    for part, fields in _PARTS.items():
        groups = column_of(trials, part)  # read once: late spend may replace a trial's spans meanwhile
        records = list(itertools.chain.from_iterable(groups))
        if not records:
            continue
        plain[_COUNTS[part]] = list(map(len, groups))
        if part == "scores":
            addresses = list(map(id, records))
            distinct = dict(zip(addresses, records))
            plain["score_index"] = list(map(dict(zip(distinct, itertools.count())).__getitem__, addresses))
            records = list(distinct.values())
            if scales := {score.metric: score.scale for score in records if score.scale is not ZERO_TO_ONE}:
                plain["scales"] = jsonable(scales)
            plain[part] = to_columns(records, fields)
            continue
        share_within_trials(filter(None, groups))
        inputs, prompts = encode_prompts(records)
        plain[part] = to_columns(records, _SPAN_WITHOUT_INPUT)
        if inputs.count(None) < len(inputs):
            plain[part]["input"] = plain_column(inputs, TEXT)
        if prompts is not None:
            plain[_PROMPTS[part]] = prompts
    return hide_trials(plain, hide_secret) if may_hold_secret(_texts(plain)) else plain


def _own_values(trials: Sequence[Trial]) -> list[dict[str, Any] | None] | None:
    """Return the inputs and references that are not their case's, and answers that are not the output."""
    if not trials:
        return None
    rows, cases = column_of(trials, "row"), trials[0].cases
    usual = (
        list(map(cases.inputs.__getitem__, rows)),
        list(map(cases.expected.__getitem__, rows)),
        column_of(trials, "output"),
    )
    own: dict[int, dict[str, Any]] = {}
    for field, others in zip(_OWN, usual):
        values = column_of(trials, field)
        for at in itertools.compress(itertools.count(), map(operator.is_not, values, others)):
            if not (type(values[at]) is str is type(others[at]) and values[at] == others[at]):
                own.setdefault(at, {})[field] = jsonable(values[at])
    return list(map(own.get, range(len(trials)))) if own else None


def _text_columns(plain: Columns, fields: Fields) -> list[str]:
    return [f for f, (kind, _) in fields.items() if f in plain and kind not in (WHOLE, NUMBER, FLAG)]


def _texts(plain: Columns) -> list[Any]:
    tables = [(plain, _TRIAL_COLUMNS), *((plain.get(part, {}), fields) for part, fields in _PARTS.items())]
    texts = [table[field] for table, fields in tables for field in _text_columns(table, fields)]
    return [*texts, *(plain[key]["pieces"] for key in _PROMPTS.values() if key in plain)]


def hide_trials(plain: Columns, hide: Hide) -> Columns:
    """Apply `hide` to every column of encoded trials that can hold a user's text."""

    def table(columns: Columns, fields: Fields) -> Columns:
        return {**columns, **{f: hidden_column(columns[f], hide) for f in _text_columns(columns, fields)}}

    parts = {part: table(plain[part], fields) for part, fields in _PARTS.items() if part in plain}
    for part, key in _PROMPTS.items():
        if key in plain:
            parts[key] = hide_prompts(plain[key], plain[part].get("output"), parts[part].get("output"), hide)
    scales = {"scales": hidden(plain["scales"], hide)} if "scales" in plain else {}
    return {**table(plain, _TRIAL_COLUMNS), **parts, **scales}


def decode_trials(plain: Columns, cases: CaseSet) -> list[Trial]:
    """Return the trials that `encode_trials` wrote."""
    columns = checked_columns(
        plain, _TRIAL_COLUMNS, "trials", [*_PARTS, *_PROMPTS.values(), "score_index", "scales"]
    )
    ids, rows = columns.pop("id"), columns.pop("row")
    attempts = columns.pop("attempt", None) or [1] * len(ids)
    refuse_outside(ids, 1, 2**53, "trials.id")
    refuse_outside(rows, 0, len(cases) - 1, "trials.row")
    refuse_outside(attempts, 0, 2**53, "trials.attempt")
    if unknown := set(columns["status"]) - set(STATUSES):
        raise InputError(f"trials.status holds {quote(min(unknown), 40)}, which is no status.")
    passed = columns.get("passed") or [None] * len(ids)
    if any((status == "passed") != (flag is True) for status, flag in set(zip(columns["status"], passed))):
        raise InputError("trials.passed must be true exactly where trials.status is passed.")
    sources = [trace.get("cost_source") for trace in filter(None, columns.get("trace", ()))]
    checked_column(sources, TEXT, True, "trials.trace.cost_source")
    trials = list(map(Trial, itertools.repeat(cases), rows, ids, attempts))
    for field in columns.keys() & _TRIAL.keys():
        fill(trials, field, columns[field])
    fill(trials, "answer", columns.get("output", ()))
    for trial, own in zip(trials, columns.get("own", ())):
        for field, value in checked_object(own, _OWN, "trials.own").items() if own else ():
            setattr(trial, field, value)
    for part, count in _COUNTS.items():
        if part in plain or count in columns:
            records = _scores(plain) if part == "scores" else _spans(plain, part)
            fill(trials, part, _grouped(records, columns.get(count, []), f"trials.{count}"))
    return trials


def _grouped(
    records: Sequence[Score | Span], counts: list[int], place: str
) -> Iterator[tuple[Score | Span, ...]]:
    refuse_outside(counts, 0, len(records), place)
    if sum(counts) != len(records):
        raise InputError(f"{place} adds up to {sum(counts):,}, but there are {len(records):,}.")
    return map(tuple, map(itertools.islice, itertools.repeat(iter(records)), counts))


def _scores(plain: Columns) -> list[Score]:
    columns = checked_columns(plain.get("scores"), _SCORE, "trials.scores")
    for details in filter(None, columns.get("metadata", ())):
        checked_column(details.get(STANDS_FOR, []), TEXT, False, f"trials.scores.metadata.{STANDS_FOR}")
    scores = list(map(Score, columns.pop("name"), itertools.repeat(0.0), columns.pop("passed")))
    for field, values in columns.items():
        fill(scores, field, values)
    try:
        scales = _SCALES.validate_python(plain.get("scales", {}))
    except ValidationError as error:
        raise InputError(f"trials.scales.{explain_invalid(error)}.") from None
    for at, score in enumerate(scores):
        score.scale = ZERO_TO_ONE if score.skipped else scales.get(score.metric, ZERO_TO_ONE)
        if not (score.scale.holds(score.value) or (score.stands_for and not score.value)):
            raise InputError(
                f"trials.scores.value[{at}] must be {score.scale.range_words}, but is {score.value}."
            )
    index = checked_column(plain.get("score_index"), WHOLE, False, "trials.score_index")
    refuse_outside(index, 0, len(scores) - 1, "trials.score_index")
    return list(map(scores.__getitem__, index))


def _spans(plain: Columns, part: str) -> list[Span]:
    columns = checked_columns(plain.get(part), _SPAN, f"trials.{part}")
    spans = list(map(Span, columns.pop("kind"), columns.pop("name")))
    for field, values in columns.items():
        fill(spans, field, values)
    if _PROMPTS[part] in plain:
        decode_prompts(plain[_PROMPTS[part]], spans, f"trials.{_PROMPTS[part]}")
    return spans
