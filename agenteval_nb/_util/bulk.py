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
_WORTH_AGEING, _MOST_AGED = 20_000, 1_000_000

_lock = threading.Lock()
_owners: set[object] = set()
_usual = gc.get_threshold()
_aged = _middle = 0


def set_bulk(owner: object, pouring: bool) -> None:
    """Say whether `owner` is making records in bulk. The usual threshold returns when no one is."""
    global _usual, _middle
    if pouring and not _owners:
        _collect_aged()  # before more are made, when those of earlier runs may have been dropped
    with _lock:
        before = bool(_owners)
        (_owners.add if pouring else _owners.discard)(owner)
        if _owners and not before:
            _usual, _middle = gc.get_threshold(), gc.get_count()[1]
            gc.set_threshold(_usual[0] and max(_usual[0], OBJECTS_BETWEEN_COLLECTIONS))
        elif before and not _owners:
            _age()
            gc.set_threshold(*_usual)


def _age() -> None:
    """Move the new objects to the oldest generation, which spares the collector two passes over them.

    Python does not count objects that get there in this way, so we ask for the full collection that
    they would have led to. Garbage among them therefore cannot pile up.
    """
    global _aged
    young, middle, _ = gc.get_count()
    if (young >= _WORTH_AGEING or middle != _middle) and gc.isenabled() and not gc.get_freeze_count():
        _aged += young  # the others have been looked at once
        gc.freeze()
        gc.unfreeze()


def _collect_aged() -> None:
    global _aged
    if _aged >= _MOST_AGED:
        _aged = 0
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
