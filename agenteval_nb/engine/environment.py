"""`environment=`: a trial's own world, set up before its agent runs and torn down once it is unused."""

import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from .._util.async_calls import Raised, RunLoop, in_thread, submit, unwrap
from ..model.case import Case
from ..tracing.scope import Scope

MakeEnvironment = Callable[[Case], Any]
LEFT_BEHIND_SECONDS = 5.0  # for work that an agent did not wait for, which may be a worker that never ends


class Environment:
    """What `environment=` gave one trial.

    It is set up and torn down on one thread, and an async one also in one task, since connections and
    cancel scopes often demand that. The trial is its first user, and each running call of the user's
    code is another. Its teardown also waits for tools that are still running on other threads.

    Args:
        make: Returns a value or a context manager, or yields a value. It may be async.
        on_error: Told of an error in tearing down.

    Attributes:
        torn_down: Set once it has been.
    """

    def __init__(
        self, make: MakeEnvironment, loop: RunLoop, on_error: Callable[[BaseException], None]
    ) -> None:
        self.value: Any = None
        self.torn_down = threading.Event()
        self._make, self._loop, self._on_error = make, loop, on_error
        self._stack, self._lock = contextlib.ExitStack(), threading.Lock()
        self._users: set[object] = {self}
        self._unused, self._has_thread = threading.Event(), False
        self._work: list[Scope] = []
        self._work_ended = threading.Condition(self._lock)

    def set_up(self, case: Case, prefer_async: bool = False) -> None:
        """Set it up on this thread."""
        made = self._make(case)
        if inspect.isawaitable(made) and not isinstance(made, contextlib.AbstractAsyncContextManager):
            made = unwrap(submit(made, self._loop.get()).result())
        if inspect.isgenerator(made) or inspect.isasyncgen(made):
            wrap: Any = (
                contextlib.contextmanager if inspect.isgenerator(made) else contextlib.asynccontextmanager
            )
            made = wrap(functools.partial(lambda generator: generator, made))()
        is_sync = isinstance(made, contextlib.AbstractContextManager) and not isinstance(made, Path)
        if isinstance(made, contextlib.AbstractAsyncContextManager) and (prefer_async or not is_sync):
            made, is_sync = _in_one_task(made, self._loop.get()), True
        self.value = self._stack.enter_context(made) if is_sync else made

    async def set_up_off_loop(self, case: Case) -> None:
        """Set it up on a thread of its own, which stays to tear it down."""
        ready = _running_future()

        def live() -> None:
            try:
                self.set_up(case, prefer_async=True)
                ready.set_result(contextvars.copy_context())
            except BaseException as error:
                ready.set_result(Raised(error))
            self._unused.wait()
            self._tear_down()

        self._has_thread = True
        in_thread(live)
        _adopt(unwrap(await asyncio.wrap_future(ready)))

    def hold(self, user: object) -> None:
        """Keep it from being torn down until `user` releases it."""
        with self._lock:
            self._users.add(user)

    @contextlib.contextmanager
    def held_by(self, user: object) -> Iterator[None]:
        """Hold it for the length of a block."""
        self.hold(user)
        try:
            yield
        finally:
            self.release(user)

    @contextlib.contextmanager
    def used_by(self, scope: Scope) -> Iterator[None]:
        """Put its teardown off for the length of a block, which is a call's work on another thread."""
        with self._lock:
            self._work.append(scope)
        try:
            yield
        finally:
            with self._work_ended:
                self._work.remove(scope)
                self._work_ended.notify_all()

    def _has_abandoned_work(self) -> bool:
        return any(scope.given_up for scope in self._work)

    def release(self, user: object) -> bool:
        """Let go of it. Return whether that began a teardown that can be waited for.

        The teardown is on this thread if the environment has none.
        """
        with self._lock:
            self._users.discard(user)
            if self._users or self._unused.is_set():
                return False
            self._unused.set()
            if self._has_thread:
                return not self._has_abandoned_work()
        self._tear_down()
        return True

    def _tear_down(self) -> None:
        with self._work_ended:
            self._work_ended.wait_for(lambda: not self._has_abandoned_work())
            self._work_ended.wait_for(lambda: not self._work, LEFT_BEHIND_SECONDS)
        try:
            self._stack.close()
        except BaseException as error:
            self._on_error(error)
        finally:
            self.torn_down.set()


def _running_future() -> concurrent.futures.Future[Any]:
    future: concurrent.futures.Future[Any] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()
    return future


def _adopt(context: contextvars.Context) -> None:
    """Take over the context variables that a set-up has set elsewhere, for tools to find."""
    for variable, value in context.items():
        variable.set(value)


@contextlib.contextmanager
def _in_one_task(
    manager: contextlib.AbstractAsyncContextManager[Any], loop: asyncio.AbstractEventLoop
) -> Iterator[Any]:
    entered, leave = _running_future(), _running_future()

    async def stay() -> None:
        async with manager as value:
            entered.set_result((value, contextvars.copy_context()))
            await asyncio.wrap_future(leave)

    ended = submit(stay(), loop)
    concurrent.futures.wait([entered, ended], return_when=concurrent.futures.FIRST_COMPLETED)
    value, context = entered.result() if entered.done() else unwrap(ended.result())
    _adopt(context)
    try:
        yield value
    finally:
        leave.set_result(None)
        unwrap(ended.result())
