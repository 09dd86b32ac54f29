"""One trial as JSON: as a row of a list, in full, and beside another."""

from ..._util.errors import headline
from ..._util.secrets import mask_value
from ..._util.values import jsonable, to_text
from ...analysis.alignment import call_difference, diverge
from ...model.score import Score
from ...model.trial import FAILURES, Trial
from ...tables.tables import Tables
from ..report import why_failed
from ..scales import number
from ..words import count, decimal, dollars, duration
from .inputs import Previews, images_of, without_images
from .replies import AlignedCalls, Outcome, Pair, ScoreRow, TrialDetail, TrialRow
from .steps import conversation, messages_in, timeline, token_words
from .texts import Cutter, line, name

_MAX_TAGS = 12


def attempt_of(trial: Trial, tables: Tables) -> str | None:
    """Return the attempt's number, unless each case has only one."""
    return str(trial.attempt) if tables.experiment.attempts > 1 else None


def trial_row(trial: Trial, tables: Tables, previews: Previews) -> TrialRow:
    """Return what a list shows of a trial."""
    why = why_failed(trial) if trial.status in FAILURES else ""
    case = name(trial.case_id)
    return {
        "id": trial.id,
        "case": case if isinstance(trial.case_id, str) else f"case {case}",
        "attempt": attempt_of(trial, tables),
        "status": trial.status,
        "input": previews.line(trial.input, trial.row),
        "why": line(why.removeprefix("exact_match: ") or trial.answer),
    }


def trial_detail(tables: Tables, position: int, full: bool = False, blind: bool = False) -> TrialDetail:
    """Return everything about a trial. With `blind`, nothing that gives its scores or its status away."""
    trial, cutter, extracted = tables.trials[position], Cutter.of(full), bool(tables.experiment.extract)
    expected, actual = cutter.marked(trial.expected, trial.answer, not blind and _mismatched(trial))
    tags = tables.tags.sets[tables.tags.set_of_case[trial.row]]
    spans = trial.spans if blind else trial.spans + trial.side_spans
    messages, message_count = conversation(trial, cutter)
    steps, traced_time = timeline(trial, spans, cutter)
    images: list[str] = []
    asked = without_images(trial.input, images)
    return {
        **(Outcome() if blind else _outcome(trial, cutter)),
        "id": trial.id,
        "row": trial.row,
        "case": name(trial.case_id),
        "attempt": attempt_of(trial, tables),
        "tags": tags[:_MAX_TAGS],
        "more_tags": len(tags[_MAX_TAGS:]),
        "facts": _facts(trial, tables, position),
        "input": cutter.text(asked),
        "input_messages": messages_in(asked, cutter),
        "images": images_of(images, cutter),
        "expected": expected,
        "actual": actual,
        "extracted": extracted,
        "output": cutter.text(trial.output) if extracted else None,
        "traceback": _traceback(trial.error, cutter),
        "messages": messages,
        "message_count": message_count,
        "steps": steps,
        "step_count": len(spans),
        "traced_time": traced_time,
        "cut": cutter.cut,
    }


def _traceback(error: str | None, cutter: Cutter) -> str | None:
    return cutter.text(error) if error != headline(error or "") else None


def _mismatched(trial: Trial) -> bool:
    """Whether to mark differences: not where the answer was accepted, as `12.0` is for `12`."""
    match = trial.score("exact_match")
    return trial.status != "passed" if match is None or match.skipped else not match.passed


def _outcome(trial: Trial, cutter: Cutter) -> Outcome:
    scores = sorted(trial.scores, key=lambda score: (score.skipped, score.passed, not score.required))
    metadata: list[tuple[str, object]] = list(mask_value(jsonable(trial.metadata)).items())
    return {
        "status": trial.status,
        "why": line(why_failed(trial), 600) if trial.error or trial.failure_type else None,
        "scores": [_score(score, cutter) for score in cutter.first(scores)],
        "metadata": [(name(key), cutter.text(to_text(value))) for key, value in cutter.first(metadata)],
    }


def _facts(trial: Trial, tables: Tables, position: int) -> list[str]:
    usage = tables.usage
    tokens = usage.input_tokens[position], usage.output_tokens[position]
    facts = [
        trial.latency_ms is not None and duration(trial.latency_ms),
        trial.stalled_ms and f"stalled for {duration(trial.stalled_ms)}",
        trial.waited_ms and f"waited {duration(trial.waited_ms)} for a provider's limit",
        trial.cost_usd is not None and dollars(trial.cost_usd),
        token_words(*(None if amount != amount else amount for amount in tokens)),
        usage.tool_calls[position] and count(int(usage.tool_calls[position]), "tool call"),
        trial.retries and f"retried {count(trial.retries, 'time')}",
    ]
    return [fact for fact in facts if fact]


def _score(score: Score, cutter: Cutter) -> ScoreRow:
    graded = not score.required and score.scale.range != (0, 1)  # with no threshold, a grade is no failure
    status = "passed" if score.passed else "measured" if graded else "failed"
    low, high = score.scale.range
    unvalued = score.skipped or (score.scale.worst is None and bool(score.error or score.stands_for))
    value = decimal(score.value) if (low, high) == (0, 1) else number(score.value)
    ends = "" if low is None or high is None or (low, high) == (0, 1) else f"({low:g} to {high:g})"
    shown = " ".join(filter(None, [value, score.scale.unit and name(score.scale.unit), ends]))
    return {
        "name": name(score.name),
        "status": "score_error" if score.error is not None else "unscored" if score.skipped else status,
        "value": None if unvalued or low is None or high is None else (score.value - low) / (high - low),
        "shown": "does not apply" if score.skipped else "no value" if unvalued else shown,
        "decides": bool(score.required),
        "reason": cutter.text(score.explanation),
        "traceback": _traceback(score.error, cutter),
    }


def side_by_side(left: Trial, right: Trial, full: bool = False) -> Pair:
    """Return two trials' outputs with their differences marked, and their tool calls aligned."""
    cutter, divergence = Cutter.of(full), diverge(left, right)
    places = {id(span): at for trial in (left, right) for at, span in enumerate(cutter.first(trial.spans))}
    calls = []
    for one, other in divergence.rows:
        if any(span is not None and id(span) not in places for span in (one, other)):
            break
        row: AlignedCalls = {"steps": [places.get(id(one)), places.get(id(other))], "same": False}
        if one is not None and other is not None and one.name == other.name:
            row["same"] = call_difference(one, other) is None
            if not row["same"]:
                row["inputs"] = cutter.marked_json(one.input, other.input)
                row["outputs"] = cutter.marked_json(one.output, other.output)
        calls.append(row)
    return {
        "outputs": cutter.marked(left.output, right.output),
        "calls": calls,
        "more_calls": len(divergence.rows) - len(calls),
        "fork": None if divergence.step is None else divergence.step - 1,
        "finding": line(divergence.description, 400),
        "cut": cutter.cut,
    }
