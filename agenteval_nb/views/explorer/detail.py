"""One trial as JSON: as a row of a list, in full, and beside another."""

from __future__ import annotations

import itertools
from typing import Any

from ..._util.errors import headline
from ..._util.secrets import mask_value
from ..._util.values import jsonable, to_text
from ...analysis.alignment import call_difference, diverge
from ...model.score import Score
from ...model.span import Span
from ...model.trial import FAILURES, Trial
from ...tables.tables import Tables
from ..report import why_failed
from ..words import count, decimal, dollars, duration
from .source import Json
from .texts import Cutter, line, name

TEXT_LIMIT, FULL_TEXT_LIMIT = 8_000, 2_000_000
MAX_ITEMS, FULL_MAX_ITEMS = 200, 10_000
_MAX_TAGS = 12
_MAX_PREVIEWED = 20_000


def attempt_of(trial: Trial, tables: Tables) -> str | None:
    """Return the attempt's number, unless each case has only one."""
    return str(trial.attempt) if tables.experiment.attempts > 1 else None


def trial_row(trial: Trial, tables: Tables) -> Json:
    """Return what a list shows of a trial."""
    why = why_failed(trial) if trial.status in FAILURES else ""
    case = name(trial.case_id)
    return {
        "id": trial.id,
        "case": case if isinstance(trial.case_id, str) else f"case {case}",
        "attempt": attempt_of(trial, tables),
        "status": trial.status,
        "input": line(trial.input),
        "why": line(why.removeprefix("exact_match: ") or trial.answer),
    }


def trial_detail(tables: Tables, position: int, full: bool = False, blind: bool = False) -> Json:
    """Return everything about a trial. With `blind`, nothing that gives its scores or its status away."""
    trial, cutter = tables.trials[position], Cutter(FULL_TEXT_LIMIT if full else TEXT_LIMIT)
    most, extracted = FULL_MAX_ITEMS if full else MAX_ITEMS, bool(tables.experiment.extract)
    expected, actual = cutter.marked(trial.expected, trial.answer, not blind and _mismatched(trial))
    tags = tables.tags.sets[tables.tags.set_of_case[trial.row]]
    spans = trial.spans if blind else trial.spans + trial.side_spans
    messages = _messages(trial)
    detail = {
        "id": trial.id,
        "case": name(trial.case_id),
        "attempt": attempt_of(trial, tables),
        "tags": tags[:_MAX_TAGS],
        "more_tags": len(tags[_MAX_TAGS:]),
        "facts": _facts(trial, tables, position),
        "input": cutter.text(trial.input),
        "expected": expected,
        "actual": actual,
        "extracted": extracted,
        "output": cutter.text(trial.output) if extracted else None,
        "traceback": cutter.text(trial.error) if trial.error != headline(trial.error or "") else None,
        "messages": [{**said, "text": cutter.text(said["text"])} for said in cutter.first(messages, most)],
        "message_count": len(messages),
        **_steps(trial, spans, cutter, most),
    }
    if not blind:
        detail |= _outcome(trial, cutter, most)
    return {**detail, "cut": cutter.cut}


def _mismatched(trial: Trial) -> bool:
    """Whether to mark differences: not where the answer was accepted, as `12.0` is for `12`."""
    match = trial.score("exact_match")
    return trial.status != "passed" if match is None or match.skipped else not match.passed


def _outcome(trial: Trial, cutter: Cutter, most: int) -> Json:
    scores = sorted(trial.scores, key=lambda score: (score.skipped, score.passed, not score.required))
    metadata: dict[str, Any] = mask_value(jsonable(trial.metadata))
    return {
        "status": trial.status,
        "why": line(why_failed(trial), 600) if trial.error or trial.failure_type else None,
        "scores": [_score(score, cutter) for score in cutter.first(scores, most)],
        "metadata": [
            (name(key), cutter.text(to_text(value)))
            for key, value in cutter.first(list(metadata.items()), most)
        ],
    }


def _facts(trial: Trial, tables: Tables, position: int) -> list[str]:
    usage = tables.usage
    tokens = usage.input_tokens[position], usage.output_tokens[position]
    facts = [
        trial.latency_ms is not None and duration(trial.latency_ms),
        trial.stalled_ms and f"stalled for {duration(trial.stalled_ms)}",
        trial.cost_usd is not None and dollars(trial.cost_usd),
        _tokens(*(None if amount != amount else amount for amount in tokens)),
        usage.tool_calls[position] and count(int(usage.tool_calls[position]), "tool call"),
        trial.retries and f"retried {count(trial.retries, 'time')}",
    ]
    return [fact for fact in facts if fact]


def _tokens(sent: float | None, received: float | None) -> str:
    parts = [
        f"{amount:,.0f} {way}" for amount, way in ((sent, "in"), (received, "out")) if amount is not None
    ]
    return f"tokens: {', '.join(parts)}" if parts else ""


def _score(score: Score, cutter: Cutter) -> Json:
    status = "passed" if score.passed else "failed"
    return {
        "name": name(score.name),
        "status": "score_error" if score.error is not None else "unscored" if score.skipped else status,
        "value": None if score.skipped else float(score.value),
        "shown": "does not apply" if score.skipped else decimal(score.value),
        "decides": bool(score.required),
        "reason": cutter.text(score.explanation),
        "traceback": cutter.text(score.error) if score.error != headline(score.error or "") else None,
    }


def _messages(trial: Trial) -> list[Json]:
    """Return the conversation. A tool call that is one of the trial's steps is given as that step's place."""
    transcript = trial.transcript or []
    calls = [(said.get("tool_calls") or []) if said.get("role") == "assistant" else [] for said in transcript]
    tools = [at for at, span in enumerate(trial.spans) if span.kind == "tool"]
    linked = bool(tools) and len(tools) == sum(map(len, calls))
    places, messages = iter(tools), []
    for said, made in zip(transcript, calls):
        if not (linked and said.get("role") == "tool"):
            steps = list(itertools.islice(places, len(made))) if linked else []
            text = said.get("content") or (not steps and said.get("tool_calls")) or ""
            messages.append({"role": name(said.get("role")), "text": text, "steps": steps})
    return messages


def _steps(trial: Trial, spans: tuple[Span, ...], cutter: Cutter, most: int) -> Json:
    times = [time for span in spans for time in (span.start, span.end) if time is not None]
    first, length = min(times, default=0), max(times, default=0) - min(times, default=0)

    def bar(span: Span) -> tuple[float, float] | None:
        if span.start is None or not length:
            return None
        end = first + length if span.end is None else span.end
        return round((span.start - first) / length, 4), round((end - span.start) / length, 4)

    return {
        "steps": [{**_step(span, trial, cutter), "bar": bar(span)} for span in cutter.first(spans, most)],
        "step_count": len(spans),
        "traced_time": duration(length / 1e6) if length else None,
    }


def _step(span: Span, trial: Trial, cutter: Cutter) -> Json:
    took = "" if span.duration_ms is None else duration(span.duration_ms)
    facts: list[Any] = [
        took,
        _tokens(span.input_tokens, span.output_tokens),
        span.cached_tokens and f"{span.cached_tokens:,} cached",
        span.reasoning_tokens and f"{span.reasoning_tokens:,} reasoning",
        (span.kind == "llm" or span.cost_usd is not None) and f"cost: {dollars(span.cost_usd)}",
        span.replayed and "replayed from the cache",
    ]
    cause = ": ".join(filter(None, (span.error_type, span.error_message))) or "error"
    return {
        "kind": name(span.kind),
        "role": None if span.role == "agent" else name(span.role),
        "name": name(span.name),
        "preview": " · ".join(filter(None, [facts[1], facts[4]])) if span.kind == "llm" else _arguments(span),
        "duration": took,
        "facts": [fact for fact in facts if fact],
        "input": cutter.json(span.input),
        "output": cutter.json(span.output),
        "problem": cutter.text(cause) if span.status == "error" else None,
        "unfinished": span.status == "running",
        "retry": f"try {span.retry + 1}" if trial.retries and span.role == "agent" else None,
    }


def _arguments(span: Span) -> str:
    """Return a call's arguments on one line, as `city: Paris, days: 3`."""
    arguments = mask_value(jsonable(span.arguments)) if len(span.input or "") < _MAX_PREVIEWED else {}
    text = ", ".join(f"{key}: {to_text(value)}" for key, value in arguments.items()) or span.input
    return line(text, 120) if text and text != "{}" else ""


def side_by_side(left: Trial, right: Trial) -> Json:
    """Return two trials' outputs with their differences marked, and their tool calls aligned.

    Each row of `calls` has the places of two calls among the trials' steps, with None opposite a call
    that only one made.
    """
    cutter, divergence = Cutter(TEXT_LIMIT), diverge(left, right)
    places = {id(span): at for trial in (left, right) for at, span in enumerate(trial.spans[:MAX_ITEMS])}
    calls = []
    for one, other in divergence.rows:
        if any(span is not None and id(span) not in places for span in (one, other)):
            break
        row: Json = {"steps": [places.get(id(one)), places.get(id(other))], "same": False}
        if one is not None and other is not None and one.name == other.name:
            row["same"] = call_difference(one, other) is None
            if not row["same"]:
                row["marked"] = cutter.marked(cutter.json(one.input), cutter.json(other.input))
        calls.append(row)
    return {
        "outputs": cutter.marked(left.output, right.output),
        "calls": calls,
        "more_calls": len(divergence.rows) - len(calls),
        "fork": None if divergence.step is None else divergence.step - 1,
        "finding": line(divergence.description, 400),
    }
