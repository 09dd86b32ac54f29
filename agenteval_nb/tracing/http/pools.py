"""A connection pool for each event loop, so that one async client works from all of them.

A connection belongs to the loop that opened it. Reused from another, its request is sent, and perhaps
billed, and then fails.
"""

import asyncio
import contextlib
import copy
import threading
import weakref
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import httpx2 as httpx

# A client's transports, by loop and by the id of the transport that each is a copy of.
_Copies = dict[tuple[asyncio.AbstractEventLoop, int], "httpx.AsyncBaseTransport"]
_by_client: weakref.WeakKeyDictionary[httpx.AsyncClient, _Copies] = weakref.WeakKeyDictionary()
_own: weakref.WeakSet[object] = weakref.WeakSet()
_lock = threading.RLock()


def for_this_loop(client: httpx.AsyncClient, transport: Any) -> object:
    """Return the running loop's copy of a client's transport: the same settings, and its own connections."""
    pool = getattr(transport, "_pool", None)
    if not (hasattr(pool, "_connections") and hasattr(pool, "_requests")) or transport in _own:
        return transport  # the user's own kind of transport, or a copy
    try:
        key = (asyncio.get_running_loop(), id(transport))
    except RuntimeError:  # another async library
        return transport
    with _lock:
        copies = _by_client.get(client)
        if copies is None:
            copies = _by_client[client] = {}
            weakref.finalize(client, _release, copies).atexit = False
        if key not in copies:
            for held in [held for held in copies if held[0].is_closed()]:
                del copies[held]
            own = copies[key] = copy.copy(transport)
            own._pool = copy.copy(pool)
            own._pool._connections, own._pool._requests = [], []
            _own.add(own)
        return copies[key]


async def close(client: httpx.AsyncClient) -> None:
    """Close a client's connections. The running loop's are waited for, since the loop may be about to end."""
    with _lock:
        copies = _by_client.pop(client, {})
    for key in [key for key in copies if key[0] is asyncio.get_running_loop()]:
        await copies.pop(key).aclose()
    _release(copies)


def _release(copies: _Copies) -> None:
    """Have each loop close its connections, without waiting for it."""
    while copies:
        (loop, _), transport = copies.popitem()
        with contextlib.suppress(RuntimeError):  # the loop is closed
            loop.call_soon_threadsafe(_close_soon, transport)


_closing: set[asyncio.Task[None]] = set()


def _close_soon(transport: httpx.AsyncBaseTransport) -> None:
    task = asyncio.ensure_future(transport.aclose())
    _closing.add(task)
    task.add_done_callback(_closing.discard)
