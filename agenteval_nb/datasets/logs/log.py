"""What another tool's log holds, as cases and scored trials."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import BaseModel, Field, model_validator

from ..._util.errors import InputError
from ..._util.secrets import mask
from ..._util.values import quote
from ...model.case import Case
from ...model.caseset import CaseSet
from ...model.messages import Transcript
from ...model.score import ZERO_TO_ONE, Metric, Score
from ...model.span import Span
from ...model.trial import Trial
from ..fields import same
from ..recorded.outcomes import recorded_score

Count = Annotated[int, Field(ge=0, lt=10**15)]
Amount = Annotated[float, Field(ge=0, lt=1e12)]
Scores = dict[str, tuple[float, str]]  # by name, the value and the reason for it

_LARGEST_SCORE = 1e100


class Part(BaseModel):
    """A part of a log. Unknown fields are ignored, and null is the same as absent."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, data: object) -> object:
        return {k: v for k, v in data.items() if v is not None} if isinstance(data, dict) else data


@dataclass(slots=True, kw_only=True)
class Attempt:
    """One entry of a log.

    Attributes:
        key: Equal for the attempts at one case.
        number: Its number among them, if the log gives one.
        input: What was asked, if that is not the case's input.
    """

    case: Case
    key: Hashable
    number: int | None = None
    input: Any = None
    output: Any = None
    error: str | None = None
    cancelled: bool = False
    scores: Scores = field(default_factory=dict)
    spans: Sequence[Span] = ()
    side_spans: Sequence[Span] = ()
    transcript: Transcript | None = None
    latency_ms: float | None = None
    cost_usd: float | None = None


@dataclass(slots=True, kw_only=True)
class Log:
    """Another tool's run.

    Attributes:
        deciding: The score by which a trial passes, if the log has one that says pass or fail.
        planned: How many trials the run was to have, if that is known.
        stop_reason: Why it is not whole, if it is not.
    """

    name: str
    attempts: list[Attempt]
    model: str | None = None
    created_at: str | None = None
    deciding: str | None = None
    planned: int = 0
    stop_reason: str | None = None
    notes: list[str] = field(default_factory=list)


def is_score(value: object) -> bool:
    """Whether a value is a number that a score can have."""
    return isinstance(value, int | float) and abs(value) < _LARGEST_SCORE


def scales_of(scores: Iterable[Scores]) -> dict[str, Metric]:
    """Return each score's scale. A log states none, so one that leaves 0 to 1 has no bounds."""
    scales: dict[str, Metric] = {}
    for named in scores:
        for name, (value, _) in named.items():
            if not ZERO_TO_ONE.holds(value):
                scales[name] = Metric(name, (None, None))
            scales.setdefault(name, ZERO_TO_ONE)
    return scales


def scores_of(scores: Scores, scales: dict[str, Metric]) -> tuple[Score, ...]:
    """Return a log's scores as a trial's."""
    return tuple(
        recorded_score(name, float(value), scales[name], why) for name, (value, why) in scores.items()
    )


def trials_of(log: Log, source: str) -> tuple[CaseSet, list[Trial], dict[str, Metric]]:
    """Return a log's cases, its trials in the order of case and attempt, and the scales of its scores."""
    if not log.attempts:
        raise InputError(f"{source}: the log has no samples.")
    groups: dict[Hashable, list[Attempt]] = {}
    for attempt in log.attempts:
        groups.setdefault(attempt.key, []).append(attempt)
    for group in groups.values():
        group.sort(key=lambda attempt: attempt.number or 0)
        numbers = [attempt.number for attempt in group if attempt.number is not None]
        if len(set(numbers)) < len(numbers):
            raise InputError(f"{source}: sample {quote(group[0].case.id)} is there twice in one epoch.")
    cases = CaseSet.from_cases([group[0].case for group in groups.values()], log.name)
    scales = scales_of(attempt.scores for attempt in log.attempts)
    trials: list[Trial] = []
    for row, group in enumerate(groups.values()):
        for place, attempt in enumerate(group, 1):
            trial = Trial(cases, row, len(trials) + 1, attempt.number or place)
            trials.append(_filled(trial, attempt, scales))
    return cases, trials, scales


def _filled(trial: Trial, attempt: Attempt, scales: dict[str, Metric]) -> Trial:
    trial.input = attempt.case.input if attempt.input is None else attempt.input
    trial.expected = attempt.case.expected
    if not same(attempt.case.metadata, trial.metadata):
        trial.own_metadata = attempt.case.metadata
    trial.spans, trial.side_spans = tuple(attempt.spans), tuple(attempt.side_spans)
    trial.transcript, trial.latency_ms = attempt.transcript, attempt.latency_ms
    trial.reported_cost = attempt.cost_usd
    if attempt.cancelled:
        trial.status = "cancelled"
    elif attempt.error is not None:
        trial.status, trial.failure_type, trial.error = "error", "agent_error", mask(attempt.error)
    else:
        trial.output = trial.answer = attempt.output
        trial.scores = scores_of(attempt.scores, scales)
    return trial
