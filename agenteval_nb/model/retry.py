"""When, and after how long, a failed call is made again."""

from __future__ import annotations

import datetime
import email.utils
import random

from pydantic import Field

from .validated import Validated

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
    try:
        asked = getattr(error, "retry_after", None)
        if asked is None:
            headers = getattr(error, "headers", None) or error.response.headers  # type: ignore[attr-defined]
            asked = next(value for name, value in headers.items() if name.lower() == "retry-after")
        if isinstance(asked, str) and "," in asked:
            when = email.utils.parsedate_to_datetime(asked)
            asked = (when - datetime.datetime.now(datetime.UTC)).total_seconds()
        return min(MAX_RETRY_AFTER, max(0.0, float(asked)))
    except (AttributeError, StopIteration, TypeError, ValueError):
        return 0.0
