"""One attempt at one case."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .._util.secrets import mask
from .._util.values import quote
from .case import Case
from .caseset import CaseSet
from .score import Score
from .span import Span

STATUSES = ("passed", "failed", "error", "timed_out", "score_error", "unscored", "cancelled")
FAILURES = ("failed", "error", "timed_out", "score_error")
UNANSWERED = ("error", "timed_out")
ENVIRONMENT_ERROR = "environment_error"  # a failure that is not the agent's
PROVIDER_LIMIT = "provider_limit"


@dataclass(slots=True, repr=False, eq=False)
class Trial:
    """One attempt at one case, and what came of it.

    Attributes:
        id: From 1, by case and then attempt.
        output: What the agent returned, whole. None if it failed.
        answer: What `extract=` took from the output, or else the output.
        status: One of `STATUSES`.
        passed: None for a trial outside the pass rate: cancelled, or of a case with no pass or fail check.
        failure_type: Why there is no usable answer, such as `timeout` or `no_answer`.
        error: `Type: message`, followed by the traceback.
        latency_ms: Wall time in the agent, without waits between retries. None if unknown.
        waited_ms: Time spent waiting for a provider's limit, which is not part of the latency.
        stalled_ms: The part of the latency during which another trial blocked the event loop.
        spans: The agent's steps, in the order in which they began.
        side_spans: The steps of judges and simulated users.
        transcript: The messages of a conversation.
        retries: How many times the agent's call was repeated.
        reported_cost: A cost in dollars that a recording or a target stated.
        trace: The `trace_id`, `cost_source` and `metadata` that came with a recording or a reply.
        own_metadata: A recorded attempt's metadata, where it differs from its case's.
        own_retrieved_docs: A recorded attempt's retrieved documents, where they differ from its case's.
        tools_unseen: Why its tool use could not be seen, if it could not.
        provider_limited: Whether it did not pass after a provider's limit reached the agent or a scorer:
            a refusal that was not held, or a deadline of the agent's own that expired during a hold.
        cases: The run's cases, of which this trial's is at `row`.
    """

    cases: CaseSet
    row: int
    id: int
    attempt: int = 1
    input: Any = field(init=False)
    expected: Any = field(init=False)
    output: Any = None
    answer: Any = None
    status: str = "unscored"
    passed: bool | None = None
    failure_type: str | None = None
    error: str | None = None
    latency_ms: float | None = None
    waited_ms: float | None = None
    stalled_ms: float | None = None
    spans: tuple[Span, ...] = ()
    side_spans: tuple[Span, ...] = ()
    scores: tuple[Score, ...] = ()
    transcript: list[dict[str, Any]] | None = None
    retries: int = 0
    reported_cost: float | None = None
    trace: dict[str, Any] | None = None
    own_metadata: dict[str, Any] | None = None
    own_retrieved_docs: list[Any] | None = None
    tools_unseen: str | None = None
    provider_limited: bool = False

    def __post_init__(self) -> None:
        self.input, self.expected = self.cases.inputs[self.row], self.cases.expected[self.row]

    @property
    def case_id(self) -> int | str:
        """The id of its case."""
        return self.cases.ids[self.row]

    @property
    def case(self) -> Case:
        """A copy of the case, with this attempt's input, reference and metadata."""
        own: dict[str, Any] = {} if self.own_metadata is None else {"metadata": self.own_metadata}
        if self.own_retrieved_docs is not None:
            own["retrieved_docs"] = self.own_retrieved_docs
        return self.cases.case(self.row, Case, input=self.input, expected_output=self.expected, **own)

    @property
    def question(self) -> Any:
        """Another name for `input`."""
        return self.input

    @property
    def metadata(self) -> dict[str, Any]:
        """This attempt's metadata."""
        if self.own_metadata is not None:
            return self.own_metadata
        return self.cases.get("metadata", self.row) or {}

    @property
    def retrieved_docs(self) -> list[Any] | None:
        """The documents that this attempt retrieved."""
        if self.own_retrieved_docs is not None:
            return self.own_retrieved_docs
        return self.cases.get("retrieved_docs", self.row)

    @property
    def tool_calls(self) -> list[Span]:
        """The tool steps of the call that gave the answer, without those of calls that were retried."""
        retry = self.retries
        return [span for span in self.spans if span.kind == "tool" and span.retry == retry]

    @property
    def cost_usd(self) -> float | None:
        """The agent's cost. None with an unpriced call, or with no model call and no cost on record."""
        return cost_of(self.spans) if self.reported_cost is None else self.reported_cost

    def score(self, name: str) -> Score | None:
        """Return the score of that name, if the trial has one."""
        return next((score for score in self.scores if score.name == name), None)

    def __getitem__(self, name: str) -> Any:
        try:
            return getattr(self, "id" if name == "trial_id" else name)
        except AttributeError:
            raise KeyError(name) from None

    def __repr__(self) -> str:
        return mask(
            f"Trial(case_id={self.case_id!r}, attempt={self.attempt}, status={self.status!r}, "
            f"input={quote(self.input, 60)}, expected={quote(self.expected, 60)}, "
            f"answer={quote(self.answer, 60)})"
        )


def cost_of(spans: Iterable[Span]) -> float | None:
    """Return the cost of the model calls among `spans`: None if there is none, or one is unpriced."""
    costs = [span.cost_usd for span in spans if span.kind == "llm"]
    return None if not costs or None in costs else math.fsum(costs)  # type: ignore[arg-type]


def spend_of(trials: Sequence[Trial], live: bool) -> float:
    """Return the dollars that trials took from a run's budget. Recorded answers and replays took none."""
    stated = 0.0
    spans = [trial.side_spans for trial in trials]
    if live:
        spans += [trial.spans for trial in trials]
        stated = sum(
            t.reported_cost for t in trials if t.reported_cost and all(s.kind != "llm" for s in t.spans)
        )
    calls = (
        span for span in itertools.chain.from_iterable(spans) if span.kind == "llm" and not span.replayed
    )
    return stated + sum(span.cost_usd or (span.attributes or {}).get("estimated_cost", 0.0) for span in calls)
