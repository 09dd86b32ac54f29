"""A side channel from workers, so that one slow trial does not keep its batch's finished ones from the disk.

Whatever goes through it comes again with the batch's result. A worker that cannot reach it loses nothing.
"""

import contextlib
import os
import queue
import threading
from collections.abc import Callable
from functools import partial
from multiprocessing import connection
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distributed import Client

Send = Callable[[bytes], None]


class LocalChannel:
    """For workers on this machine: a private socket that asks for a key."""

    def __init__(self) -> None:
        key = os.urandom(32)
        self._listener = connection.Listener(backlog=64, authkey=key)
        self._messages: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._open = True
        self.send: Send = partial(_send_locally, self._listener.address, key)
        threading.Thread(target=self._listen, name="agenteval-side-channel", daemon=True).start()

    def _listen(self) -> None:
        with self._listener:
            while self._open:
                with contextlib.suppress(Exception), self._listener.accept() as worker:
                    self._messages.put(worker.recv_bytes())

    def take(self) -> list[bytes]:
        """Return the messages that have come."""
        return [self._messages.get() for _ in range(self._messages.qsize())]

    def close(self) -> None:
        """Stop listening. A connection wakes the thread that waits for one."""
        self._open = False
        with contextlib.suppress(OSError):
            connection.Client(self._listener.address).close()


def _send_locally(address: str, key: bytes, message: bytes) -> None:
    with connection.Client(address, authkey=key) as client:
        client.send_bytes(message)


class DaskChannel:
    """For Dask's workers: a queue on the scheduler."""

    def __init__(self, client: Client) -> None:
        from distributed import Queue

        self._queue = Queue(client=client)
        self.send: Send = partial(_send_by_dask, self._queue.name)

    def take(self) -> list[bytes]:
        """Return the messages that have come."""
        return list(self._queue.get(batch=True))

    def close(self) -> None:
        """Remove the queue."""
        with contextlib.suppress(Exception):
            self._queue.close()


def _send_by_dask(name: str, message: bytes) -> None:
    from distributed import Queue, get_client

    sending = Queue(name, get_client())
    try:
        sending.put(message)
    finally:
        sending.close()
