"""The one place that says when a call may go ahead: an agent's, a judge's, or a retry of either."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from time import perf_counter

from ..model.configs import RetryPolicy, retry_after


class Admission:
    """Delays calls, and says which of them are repeated. A run's own subclass can also stop them.

    Attributes:
        paused_until: When the last Retry-After ends, on the `perf_counter` clock. 0 if there has been none.
    """

    def __init__(self) -> None:
        self.paused_until = 0.0

    def allows(self, retry: bool = False) -> bool:
        """Return whether a trial, or a retry, may start."""
        return True

    def pause(self, seconds: float) -> None:
        """Let no call begin for some time."""
        self.paused_until = max(self.paused_until, perf_counter() + seconds)

    def retry_at(self, policy: RetryPolicy | None, error: BaseException, calls: int) -> float | None:
        """Return when a call may be repeated, now that `calls` have failed. None if it is not repeated."""
        wait = None if policy is None else policy.wait_after(error, calls)
        if wait is None:
            return None
        if asked := retry_after(error):
            self.pause(asked)
        return perf_counter() + wait

    async def admit(self, retry_at: float, sleep: Callable[[float], Awaitable[None]] = asyncio.sleep) -> bool:
        """Wait for any pause to end, and for a retry's time. Return whether the call goes ahead.

        Args:
            retry_at: What `retry_at` returned, or 0 for a first call.
            sleep: How the caller waits.
        """
        while (delay := max(retry_at, self.paused_until) - perf_counter()) > 0:
            await sleep(delay)
        return not retry_at or self.allows(retry=True)
