"""The database's tables, and opening a file only if it is one of ours."""

from __future__ import annotations

import contextlib
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from ..._util.errors import InputError, StoreError
from ..format.run import VERSION

APPLICATION_ID = int.from_bytes(b"AENB")
BUSY_SECONDS = 60.0
_SMALLEST_DATABASE = 512

_TABLES = (
    """CREATE TABLE runs (
        key INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        name TEXT NOT NULL,
        experiment TEXT NOT NULL,
        totals TEXT NOT NULL,
        spent REAL NOT NULL DEFAULT 0,
        writer TEXT,
        growing INTEGER NOT NULL DEFAULT 0
    )""",
    "CREATE INDEX runs_by_name ON runs (name)",
    """CREATE TABLE batches (
        key INTEGER PRIMARY KEY,
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        kind TEXT NOT NULL CHECK (kind IN ('cases', 'trials')),
        body TEXT NOT NULL
    )""",
    "CREATE INDEX batches_by_run ON batches (run, kind)",
    """CREATE TABLE labels (
        run INTEGER NOT NULL REFERENCES runs ON DELETE CASCADE,
        trial_id INTEGER NOT NULL,
        passed INTEGER NOT NULL,
        note TEXT NOT NULL,
        labelled_at TEXT NOT NULL,
        PRIMARY KEY (run, trial_id)
    )""",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)


@contextlib.contextmanager
def explained(path: Path, verb: str) -> Iterator[None]:
    """Turn the errors of SQLite and of the system into a `StoreError` that names the file."""
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
            raise _not_ours(path) from None
        raise StoreError(f"{path} cannot be {verb}: {getattr(error, 'strerror', None) or error}.") from error


@contextlib.contextmanager
def transaction(connection: sqlite3.Connection, write: bool) -> Iterator[None]:
    """Do all of a block or none of it, on one view of the database."""
    connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
    with connection:
        yield


def connect(path: Path, create: bool) -> sqlite3.Connection:
    """Open a database. A file that is not ours, or is of a newer format, is refused and left as it is."""
    if create and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
    elif not path.exists():
        raise InputError(f"{path} does not exist.")
    elif not path.is_file():
        raise StoreError(f"{path} is not a file, so it cannot be a database of runs.")
    elif 0 < path.stat().st_size < _SMALLEST_DATABASE:  # SQLite would take one byte for an empty file
        raise _not_ours(path)
    mode = "rwc" if create else "rw"
    if not create and not os.access(path.parent, os.W_OK) and not Path(f"{path}-wal").exists():
        mode = "ro&immutable=1"  # a reader otherwise has to make files beside the database
    connection = sqlite3.connect(
        f"{path.as_uri()}?mode={mode}", BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )
    try:
        if _is_blank(connection, path):
            if not create:
                connection.close()
                connection = sqlite3.connect(":memory:", isolation_level=None)
            _create(connection, path)
        connection.executescript(
            "PRAGMA foreign_keys = ON; PRAGMA synchronous = FULL; PRAGMA temp_store = MEMORY;"
            "PRAGMA secure_delete = ON"
        )
    except BaseException:
        connection.close()
        raise
    return connection


def _not_ours(path: Path) -> StoreError:
    return StoreError(f"{path} is not a database of agenteval-nb runs. It was left as it is.")


def _is_blank(connection: sqlite3.Connection, path: Path) -> bool:
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchall()[0]
    if (application, version, tables) == (0, 0, 0):
        return True
    if application != APPLICATION_ID:
        raise _not_ours(path)
    if version != VERSION:
        raise StoreError(
            f"{path} has format {version}, and this release reads {VERSION}. Upgrade agenteval-nb."
        )
    return False


def _create(connection: sqlite3.Connection, path: Path) -> None:
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            break
        except sqlite3.OperationalError as error:  # this statement does not wait for another's lock
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.005)
    with transaction(connection, write=True):
        if _is_blank(connection, path):
            for statement in _TABLES:
                connection.execute(statement)
