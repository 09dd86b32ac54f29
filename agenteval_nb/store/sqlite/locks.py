"""Telling whether the process that writes a run is alive.

Each writer holds a lock on an empty file of its own, beside the database. The system drops it
when the process dies, however it dies. Unlike a process id, that holds across containers and reboots.

It is an `flock` where there is one, since SQLite's own kind of lock is dropped when its process closes
any handle on the file, as copying the folder does.
"""

import contextlib
import os
import re
import sqlite3
import sys
import weakref
from pathlib import Path

if sys.platform != "win32":
    import fcntl


def _lock_file(db: Path, token: str) -> Path:
    return db.with_name(f"{db.name}-{token}.lock")


def _is_token(token: object) -> bool:
    return isinstance(token, str) and re.fullmatch("[0-9a-f]{12}", token) is not None


class Lock:
    """A writer's sign of life. Its `token` goes on the run's row."""

    def __init__(self, db: Path) -> None:
        self._db, self.token = db, os.urandom(6).hex()
        self._held = contextlib.ExitStack()
        try:
            _acquire(_lock_file(db, self.token), self._held)
        except BaseException:
            self.release()
            raise
        _held.add(self._held)

    def release(self) -> None:
        """Give up the lock, and remove its file."""
        self._held.close()
        discard(self._db, self.token)


def _acquire(path: Path, held: contextlib.ExitStack) -> None:
    if sys.platform == "win32":
        connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        held.callback(connection.close)
        connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    else:
        fcntl.flock(held.enter_context(path.open("wb", buffering=0)), fcntl.LOCK_EX)


def _close_inherited() -> None:
    """A forked child shares its parent's locks, and must not keep them after the parent has died."""
    for held in list(_held):
        held.close()


_held: weakref.WeakSet[contextlib.ExitStack] = weakref.WeakSet()
if sys.platform != "win32":
    os.register_at_fork(after_in_child=_close_inherited)


def is_held(db: Path, token: str | None) -> bool:
    """Whether the writer with this token is alive."""
    if token is None or not _is_token(token):
        return False
    if sys.platform != "win32":
        try:
            with _lock_file(db, token).open("rb", buffering=0) as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
    try:  # on Windows, and in release 0.1, the lock is SQLite's
        address = f"{_lock_file(db, token).as_uri()}?mode=ro"
        with contextlib.closing(sqlite3.connect(address, timeout=0, uri=True)) as probe:
            probe.execute("PRAGMA schema_version")
    except sqlite3.Error as error:
        return error.sqlite_errorcode == sqlite3.SQLITE_BUSY
    return False


def discard(db: Path, token: str | None) -> None:
    """Remove the file of a lock that is no longer held."""
    if token is not None and _is_token(token):
        with contextlib.suppress(OSError):
            _lock_file(db, token).unlink()
