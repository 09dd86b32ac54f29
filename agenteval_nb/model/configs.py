"""Settings that users construct: the limits of a gate, and how calls are retried."""

import random
from typing import Annotated

from pydantic import Field, FiniteFloat

from .._util.network import wait_asked
from .._util.validation import Validated

Rate = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]
Count = Annotated[int, Field(ge=0)]


class GateConfig(Validated):
    """Limits for `evaluate_gate`. All apply together, equality passes, and None switches one off.

    A limit on something that the run does not know, or on a tag or metric that it lacks, fails.

    Attributes:
        min_average_score: On the mean of all scores from 0 to 1, pooled.
        min_scores: On each named metric's mean over cases, in its own units, or on `macro_f1`.
        max_scores: The same, for metrics on which lower is better, such as `latency_ms` or `tokens`.
        max_unscored: On the cases that a pass rate or a mean leaves out: unscored ones, and crashes on
            a scale without a worst value. Unless it is given, it holds only for the limits that rest on them.
        max_failed_cases: On cases with any failed attempt. `max_failures` counts trials.
        max_total_cost_usd: On the agent's cost. Judges have `max_judge_cost_usd`.
        min_metric_pass_rate: On the share of a metric's scores that passed.
        min_judge_agreement: On the case whose repeated judge samples agreed least.
    """

    min_pass_rate: Rate | None = 1.0
    min_average_score: Rate | None = None
    min_scores: dict[str, FiniteFloat] = Field(default_factory=dict)
    max_scores: dict[str, FiniteFloat] = Field(default_factory=dict)
    min_macro_f1: Rate | None = None
    max_unscored: Count | None = 0
    max_failed_cases: Count | None = None
    max_failures: Count | None = None
    max_average_latency_ms: Annotated[float, Field(gt=0)] | None = None
    max_total_cost_usd: Amount | None = None
    min_tag_pass_rate: dict[str, Rate] = Field(default_factory=dict)
    min_metric_pass_rate: dict[str, Rate] = Field(default_factory=dict)
    max_judge_unavailable_scores: Count | None = 0
    max_judge_cost_usd: Amount | None = None
    min_judge_agreement: Rate | None = None
    max_timed_out_cases: Count | None = None
    max_target_error_cases: Count | None = None


class ComparisonLimits(Validated):
    """Limits for a comparison, as `Comparison.check` describes them."""

    max_drop: Amount | None = None
    max_broken: Count | None = None
    max_unscored: Count | None = 0


MAX_RETRY_AFTER = 300.0
_jitter = random.Random()  # not the global generator, which users seed


class RetryPolicy(Validated):
    """How a call that raises or times out is repeated.

    Attributes:
        max_attempts: Calls in all, the first included.
        backoff_seconds: The wait before the first retry. Up to a quarter more is added at random.
        backoff_multiplier: How much longer each wait is than the one before.
        max_backoff_seconds: The longest wait.
        retry_on: The exceptions that are retried. A timeout is a `TimeoutError`.
    """

    max_attempts: int = Field(default=1, ge=1)
    backoff_seconds: float = Field(default=0.0, ge=0)
    backoff_multiplier: float = Field(default=2.0, ge=1)
    max_backoff_seconds: float = Field(default=30.0, ge=0)
    retry_on: tuple[type[BaseException], ...] = Field(default=(Exception,), min_length=1)

    @classmethod
    def of(cls, retry: RetryPolicy | int | None) -> RetryPolicy | None:
        """Read a `retry=` argument. A count is that many retries, the first after half a second."""
        return cls(max_attempts=retry + 1, backoff_seconds=0.5) if isinstance(retry, int) else retry

    def delay(self, retry: int) -> float:
        """Return the seconds before the nth retry, without jitter."""
        growth = self.backoff_multiplier ** min(retry - 1, 64)
        return min(self.max_backoff_seconds, self.backoff_seconds * growth)

    def wait_after(self, error: BaseException, calls: int) -> float | None:
        """Return the seconds to wait once `calls` calls have failed, or None if there is no retry."""
        if calls >= self.max_attempts or not isinstance(error, self.retry_on):
            return None
        backoff = min(self.max_backoff_seconds, self.delay(calls) * _jitter.uniform(1, 1.25))
        return max(backoff, retry_after(error))


def retry_after(error: BaseException) -> float:
    """Return the seconds that an error's `Retry-After` header or `retry_after` attribute asks for."""
    asked = getattr(error, "retry_after", None)
    headers = getattr(error, "headers", None) or getattr(getattr(error, "response", None), "headers", None)
    headers = headers if asked is None else {"retry-after": asked}
    return min(MAX_RETRY_AFTER, wait_asked(headers)) if headers and hasattr(headers, "items") else 0.0
