"""Calling users' functions, sync or async, without blocking or patching anyone's event loop."""

import annotationlib
import asyncio
import concurrent.futures
import contextlib
import contextvars
import functools
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

# A sync entry point that is called on a background loop blocks it, so the inner run takes the next one.
LOOP_DEPTH: contextvars.ContextVar[int] = contextvars.ContextVar("agenteval_nb.loop_depth", default=0)


class Raised:
    """An exception carried as a value, so that not even `SystemExit` can stop a loop or a worker."""

    __slots__ = ("error",)

    def __init__(self, error: BaseException) -> None:
        self.error = error


def unwrap(outcome: object) -> Any:
    """Return a value, or raise the exception that it carries."""
    if type(outcome) is Raised:
        raise outcome.error
    return outcome


def is_async(function: object) -> bool:
    """Whether calling `function` is known to give a coroutine."""
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def name_of(function: object) -> str:
    """Return the name that a function, a partial or a callable object goes by."""
    while isinstance(function, functools.partial):
        function = function.func
    return getattr(function, "__name__", None) or type(function).__name__


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """Return a callable's signature, even if its annotations name what only a type checker imports."""
    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """Return a callable's parameters, or none for a built-in that does not tell."""
    try:
        return list(signature_of(function).parameters.values())
    except TypeError, ValueError:
        return []


def in_thread(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> concurrent.futures.Future[Any]:
    """Start a call on a daemon thread, which cannot keep the process alive. Errors come back as `Raised`."""
    future: concurrent.futures.Future[Any] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def work() -> None:
        try:
            future.set_result(function(*args, **kwargs))
        except BaseException as error:
            future.set_result(Raised(error))

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(work,), name="agenteval-call", daemon=True).start()
    return future


async def call_async(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await an async function, or run a sync one off the loop."""
    if is_async(function):
        return await function(*args, **kwargs)
    value = unwrap(await asyncio.wrap_future(in_thread(function, *args, **kwargs)))
    return await value if inspect.isawaitable(value) else value


def submit(awaitable: Awaitable[Any], loop: asyncio.AbstractEventLoop) -> concurrent.futures.Future[Any]:
    """Await something on `loop`, in a copy of this thread's context. Errors come back as `Raised`."""

    async def guarded() -> Any:
        try:
            return await awaitable
        except BaseException as error:
            return Raised(error)

    return asyncio.run_coroutine_threadsafe(guarded(), loop)


def wait_for(awaitable: Awaitable[Any]) -> Any:
    """Await something from sync code, on a background loop."""
    context, depth = contextvars.copy_context(), free_depth()
    context.run(LOOP_DEPTH.set, depth)
    return unwrap(context.run(submit, awaitable, background_loop(depth).loop).result())


def run_now[T](coroutine: Coroutine[object, None, T]) -> T:
    """Run a coroutine whose waits all block, and so never suspend it. One body then serves sync and async."""
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise RuntimeError("a coroutine on a worker's thread was suspended")


class BackgroundLoop:
    """An event loop that runs on a daemon thread until the process ends, or it is retired."""

    def __init__(self) -> None:
        self.loop = asyncio.new_event_loop()
        # Frameworks run sync tools there. Waiting for one of a few threads would count as latency.
        self.loop.set_default_executor(concurrent.futures.ThreadPoolExecutor(1024, "agenteval-tool"))
        self.retired = False
        self.thread = threading.Thread(target=self._serve, name="agenteval-loop", daemon=True)
        self.thread.start()

    def _serve(self) -> None:
        asyncio.set_event_loop(self.loop)
        while not self.retired:
            with contextlib.suppress(BaseException):  # SystemExit from a task that user code started
                self.loop.run_forever()

    def retire(self) -> None:
        """Give up on a loop that is blocked. `background_loop` makes another in its place."""
        self.retired = True


_loops: dict[int, BackgroundLoop] = {}
_loops_lock = threading.Lock()


def background_loop(depth: int) -> BackgroundLoop:
    """Return the long-lived loop for runs nested `depth` deep."""
    with _loops_lock:
        if depth not in _loops or _loops[depth].retired:
            _loops[depth] = BackgroundLoop()
        return _loops[depth]


def free_depth() -> int:
    """Return the depth of a background loop that the calling thread can wait on."""
    me = threading.current_thread()
    blocked = [depth for depth, background in _loops.copy().items() if background.thread is me]
    return blocked[0] + 1 if blocked else LOOP_DEPTH.get()


class RunLoop:
    """The event loop of one run: its caller's, or a background loop that is found when first needed."""

    def __init__(self, loop: asyncio.AbstractEventLoop | None) -> None:
        self.loop, self.depth = loop, free_depth()
        self.background: BackgroundLoop | None = None

    def get(self) -> asyncio.AbstractEventLoop:
        """Return the loop. A run that awaits nothing never starts one."""
        if self.loop is None:
            self.background = background_loop(self.depth)
            self.loop = self.background.loop
        return self.loop


def _forget_loops() -> None:
    global _loops_lock
    _loops.clear()
    _loops_lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_loops)
