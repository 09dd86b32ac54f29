"""Making many records quickly.

Python looks for garbage after every 700 new objects, and rescans the whole heap as they pile up.
Records are not garbage, so while they pour in it is asked to look less often.
"""

from __future__ import annotations

import gc
import threading
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_BETWEEN_COLLECTIONS = 200_000

_lock = threading.Lock()
_owners: set[object] = set()
_usual = gc.get_threshold()


def set_bulk(owner: object, pouring: bool) -> None:
    """Say whether `owner` is making records in bulk. The usual threshold returns when no one is."""
    global _usual
    with _lock:
        before = bool(_owners)
        (_owners.add if pouring else _owners.discard)(owner)
        if _owners and not before:
            _usual = gc.get_threshold()
            gc.set_threshold(_usual[0] and max(_usual[0], OBJECTS_BETWEEN_COLLECTIONS))
        elif before and not _owners:
            gc.set_threshold(*_usual)


def settle(records: int) -> None:
    """After a very large run, do the collection that was put off, or it would delay the next step."""
    if records > OBJECTS_BETWEEN_COLLECTIONS and gc.isenabled():
        gc.collect()


@contextmanager
def in_bulk() -> Iterator[None]:
    """Make records in bulk for the length of the block."""
    owner = object()
    set_bulk(owner, True)
    try:
        yield
    finally:
        set_bulk(owner, False)
