"""Telling whether the process that writes a run is alive.

Each writer holds SQLite's lock on an empty file of its own, beside the database. The system drops it
when the process dies, however it dies. Unlike a process id, that holds across containers and reboots.
"""

from __future__ import annotations

import contextlib
import os
import re
import sqlite3
from pathlib import Path


def _lock_file(db: Path, token: str) -> Path:
    return db.with_name(f"{db.name}-{token}.lock")


def _is_token(token: object) -> bool:
    return isinstance(token, str) and re.fullmatch("[0-9a-f]{12}", token) is not None


class Lock:
    """A writer's sign of life. Its `token` goes on the run's row."""

    def __init__(self, db: Path) -> None:
        self._db, self.token = db, os.urandom(6).hex()
        self._held = sqlite3.connect(
            _lock_file(db, self.token), isolation_level=None, check_same_thread=False
        )
        try:
            self._held.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except BaseException:
            self.release()
            raise

    def release(self) -> None:
        """Give up the lock, and remove its file."""
        self._held.close()
        discard(self._db, self.token)


def is_held(db: Path, token: str | None) -> bool:
    """Whether the writer with this token is alive."""
    if token is None or not _is_token(token):
        return False
    try:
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
