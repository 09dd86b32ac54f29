"""Replies kept in a SQLite file, to be replayed."""

import contextlib
import os
import sqlite3
import threading
import time
import zlib
from pathlib import Path
from typing import NamedTuple

from ..._util.errors import InputError, quietly

_APPLICATION_ID = 0x41454E43
_BUSY_SECONDS = 10.0
_MAX_OPEN = 32
_SCHEMA = """
CREATE TABLE IF NOT EXISTS replies (
    request TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    repeat INTEGER NOT NULL,
    content_type TEXT NOT NULL,
    body BLOB NOT NULL,
    duration_ms REAL NOT NULL,
    waited_ms REAL NOT NULL,
    PRIMARY KEY (request, attempt, repeat)
)"""


class Key(NamedTuple):
    """What a reply is kept under. `repeat` counts the identical requests before it in its trial."""

    request: str
    attempt: int
    repeat: int


class Entry(NamedTuple):
    """A kept reply. `waited_ms` is the part of its duration that no parallel call accounts for."""

    content_type: str
    body: bytes
    duration_ms: float
    waited_ms: float


_lock = threading.RLock()
_connections: dict[Path, tuple[sqlite3.Connection, int]] = {}


def _close_all() -> None:
    while _connections:
        _connections.popitem()[1][0].close()


def _before_fork() -> None:
    """A connection that crosses a fork can corrupt its file."""
    _lock.acquire()
    _close_all()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_lock.release, after_in_child=_lock.release)


class ReplyCache:
    """One cache file, made if it is absent. A process's threads share one connection to it.

    Raises:
        InputError: If the file cannot be written, or is something other than a cache.
    """

    def __init__(self, path: object) -> None:
        if not isinstance(path, str | os.PathLike) or not os.fspath(path):
            raise InputError(f"cache must be the path of a file, but is {path!r}.")
        self.path = Path(path).expanduser().resolve()
        try:
            with _lock:
                self._connection()
        except (sqlite3.Error, OSError) as error:
            raise InputError(f"{path} cannot be used as a cache: {error}.") from error

    def _connection(self) -> sqlite3.Connection:
        """Return the connection, opened afresh if the file has been deleted or replaced."""
        held = _connections.get(self.path)
        with contextlib.suppress(FileNotFoundError):
            if held is not None and held[1] == self.path.stat().st_ino:
                return held[0]
        if held is not None or len(_connections) >= _MAX_OPEN:
            _close_all()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):  # it holds whole replies, so only its owner may read it
            self.path.touch(0o600, exist_ok=False)
        connection = sqlite3.connect(
            self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            self._prepare(connection)
        except BaseException:
            connection.close()
            raise
        _connections[self.path] = (connection, self.path.stat().st_ino)
        return connection

    def _prepare(self, connection: sqlite3.Connection) -> None:
        asked = "SELECT application_id, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id"
        owner, tables = connection.execute(asked).fetchone()
        if owner != _APPLICATION_ID:
            if tables:
                raise sqlite3.DatabaseError("it holds other data, so give the cache a file of its own")
            connection.executescript(
                f"BEGIN IMMEDIATE; PRAGMA application_id = {_APPLICATION_ID}; {_SCHEMA}; COMMIT"
            )
        for _ in range(100):  # SQLite does not wait for this lock itself
            with contextlib.suppress(sqlite3.OperationalError):
                connection.execute("PRAGMA journal_mode = WAL")
                break
            time.sleep(0.005)
        connection.execute("PRAGMA synchronous = NORMAL")

    @quietly("The cache could not be read, so the model is called")
    def get(self, key: Key) -> Entry | None:
        """Return the reply kept under `key`, if there is one that can be read."""
        with _lock:
            rows = (
                self._connection()
                .execute(
                    "SELECT content_type, body, duration_ms, waited_ms FROM replies "
                    "WHERE request = ? AND attempt = ? AND repeat = ?",
                    key,
                )
                .fetchall()
            )
        return Entry(rows[0][0], zlib.decompress(rows[0][1]), *rows[0][2:]) if rows else None

    @quietly("A reply could not be written to the cache")
    def put(self, key: Key, entry: Entry) -> None:
        """Keep a reply."""
        row = (*key, *entry._replace(body=zlib.compress(entry.body, 1)))
        with _lock:
            self._connection().execute("INSERT OR REPLACE INTO replies VALUES (?, ?, ?, ?, ?, ?, ?)", row)
