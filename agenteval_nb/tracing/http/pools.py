"""A connection pool for each event loop, so that one async client works from all of them.

A connection belongs to the loop that opened it. Reused from another, its request is sent, and perhaps
billed, and then fails.
"""

from __future__ import annotations

import asyncio
import contextlib
import copy
import threading
from typing import Any


class LoopPools:
    """The copies of one HTTP client's transports, by loop."""

    def __init__(self) -> None:
        self._copies: dict[tuple[asyncio.AbstractEventLoop, int], Any] = {}
        self._lock = threading.Lock()

    def for_this_loop(self, transport: Any) -> Any:
        """Return the running loop's copy of a transport: the same settings, and its own connections."""
        pool = getattr(transport, "_pool", None)
        if not (
            hasattr(pool, "_connections") and hasattr(pool, "_requests")
        ):  # the user's own kind of transport
            return transport
        try:
            key = (asyncio.get_running_loop(), id(transport))
        except RuntimeError:  # another async library
            return transport
        if key not in self._copies:
            own = copy.copy(transport)
            own._pool = copy.copy(pool)
            own._pool._connections, own._pool._requests = [], []
            with self._lock:
                alive = {held: each for held, each in self._copies.items() if not held[0].is_closed()}
                self._copies = {**alive, key: own}
        return self._copies[key]

    def release(self) -> None:
        """Have each loop close its connections, without waiting for it."""
        copies, self._copies = self._copies, {}
        for (loop, _), transport in copies.items():
            with contextlib.suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(_close_soon, transport)


_closing: set[asyncio.Task[None]] = set()


def _close_soon(transport: Any) -> None:
    task = asyncio.ensure_future(transport.aclose())
    _closing.add(task)
    task.add_done_callback(_closing.discard)
