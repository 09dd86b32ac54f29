"""The one place that says when a call may go ahead: an agent's, a judge's, or a retry of either."""

import asyncio
import contextlib
import os
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Container
from time import perf_counter

from ..model.configs import RetryPolicy, retry_after
from .pacing.holds import Holds
from .pacing.pace import Pace, RateCap
from .pacing.replies import is_refusal

Model = tuple[str, str | None]  # an endpoint, and a model's name

# Each model's pace is shared by the runs of this process, and lasts as long as one of them needs it.
_paces: weakref.WeakValueDictionary[Model, Pace] = weakref.WeakValueDictionary()
PACE_LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=PACE_LOCK.acquire, after_in_parent=PACE_LOCK.release, after_in_child=PACE_LOCK.release
    )


class Admission:
    """Delays calls, and says which of them are repeated. A run's own subclass can also stop them.

    Attributes:
        paused_until: When the last Retry-After ends, on the `perf_counter` clock. 0 if there has been none.
        retry: The run's `retry=`, for judges that have none of their own.
        holds: For each scope that is running and has sent a model request.
        patience: The seconds to wait for a provider that refuses every request. 0 holds no refusal.
        held_for: What a request last waited for, in words.
        answered_roles: Those, of the agent, judges and simulated users, for whom a model call has worked.
        redone: The ids of the trials that broke before a resume. A cache would only break them again.
        all_started: Whether the run is known to have started its last trial.
    """

    def __init__(
        self, retry: RetryPolicy | None = None, patience: float = 0.0, rate_cap: RateCap | None = None
    ) -> None:
        self.paused_until, self.began = 0.0, perf_counter()
        self.retry, self.patience, self.rate_cap = retry, patience, rate_cap
        self.holds: dict[object, Holds] = {}
        self.paces: dict[Model, Pace] = {}
        self.held_for: str | None = None
        self.answered_roles: set[str] = set()
        self.all_started = False
        self.redone: Container[int] = ()
        self._excused: weakref.WeakKeyDictionary[object, float] = weakref.WeakKeyDictionary()

    def pace_of(self, model: Model) -> Pace:
        """Return the queue that requests to a model join. Use it only while holding `PACE_LOCK`."""
        if model not in self.paces:
            with PACE_LOCK:
                self.paces.setdefault(model, _paces.setdefault(model, Pace()) if self.patience else Pace())
        return self.paces[model]

    def holds_of(self, scope: object) -> Holds:
        """Return the record of a scope's held requests."""
        return self.holds.get(scope) or self.holds.setdefault(scope, Holds())

    def saw_error(self, scope: object, error: BaseException) -> None:
        """Note an error that ended a call, in case it is a refusal that could not be held."""
        if scope is not None and is_refusal(error):
            self.holds_of(scope).hit_limit = True

    def halt(self, reason: str) -> None:
        """Stop the run at once, because waiting for the provider cannot help."""

    @property
    def stopping(self) -> bool:
        """Whether the run starts no more trials."""
        return False

    @property
    def cancelled(self) -> bool:
        """Whether the run has given up on its trials."""
        return False

    def waited(self, scope: object) -> float:
        """Return the seconds for which a scope's requests have been held, or may have been."""
        holds, excused = self.holds.get(scope), 0.0 if scope is None else self._excused.get(scope, 0.0)
        return excused if holds is None else excused + holds.seconds(perf_counter())

    def excuse(self, scope: object, seconds: float) -> None:
        """Add to a scope's timeout the time for which a request that may be its own was held."""
        self._excused[scope] = self._excused.get(scope, 0.0) + seconds

    @contextlib.asynccontextmanager
    async def timeout(self, scope: object, seconds: float) -> AsyncIterator[asyncio.Timeout]:
        """Like `asyncio.timeout`, but the time for which the scope's requests are held does not count."""
        loop = asyncio.get_running_loop()
        began = loop.time() - self.waited(scope)
        timer: asyncio.TimerHandle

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
