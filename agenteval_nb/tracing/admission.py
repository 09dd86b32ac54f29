"""The one place that says when a call may go ahead: an agent's, a judge's, or a retry of either."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from time import perf_counter

from ..model.configs import RetryPolicy, retry_after
from .pacing.holds import Holds


class Admission:
    """Delays calls, and says which of them are repeated. A run's own subclass can also stop them.

    Attributes:
        paused_until: When the last Retry-After ends, on the `perf_counter` clock. 0 if there has been none.
        retry: The run's `retry=`, for judges that have none of their own.
        holds: For each scope that is running and has sent a model request.
    """

    def __init__(self, retry: RetryPolicy | None = None) -> None:
        self.paused_until = 0.0
        self.retry = retry
        self.holds: dict[object, Holds] = {}

    def waited(self, scope: object) -> float:
        """Return the seconds for which a scope's requests have been held."""
        holds = self.holds.get(scope)
        return 0.0 if holds is None else holds.seconds(perf_counter())

    @contextlib.asynccontextmanager
    async def timeout(self, scope: object, seconds: float) -> AsyncIterator[asyncio.Timeout]:
        """Like `asyncio.timeout`, but the time for which the scope's requests are held does not count."""
        loop = asyncio.get_running_loop()
        began = loop.time() - self.waited(scope)

        def check() -> None:
            nonlocal timer
            left = began + self.waited(scope) + seconds - loop.time()
            if left > 0:
                timer = loop.call_later(max(left, 0.01), check)
            else:
                deadline.reschedule(loop.time())

        async with asyncio.timeout(None) as deadline:
            timer = loop.call_later(seconds, check)
            try:
                yield deadline
            finally:
                timer.cancel()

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
