"""The database's tables, and opening a file only if it is one of ours."""

import contextlib
import itertools
import os
import sqlite3
import time
from collections.abc import Iterator
from pathlib import Path

from pydantic_core import from_json, to_json

from ..._util.errors import InputError, StoreError
from ..format.migrations import LABELS_TABLE, MIGRATIONS, VERSION, refuse_unknown, upgraded
from . import locks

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
    LABELS_TABLE,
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


def connect(path: Path, create: bool, write: bool = False) -> sqlite3.Connection:
    """Open a database. A file that is not ours, or is of a newer format, is refused and left as it is.

    A file of an older format is upgraded if it is opened to `write`, or to `create`.
    """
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
        f"{path.as_uri()}?mode={mode}",
        timeout=BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        uri=True,
    )
    try:
        if _is_blank(connection, path):
            if not create:
                connection.close()
                connection = sqlite3.connect(":memory:", isolation_level=None)
            _create(connection, path)
        elif (write or create) and format_of(connection) < VERSION:
            _upgrade(connection, path)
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
    refuse_unknown(version, path, StoreError)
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


def format_of(connection: sqlite3.Connection) -> int:
    """Return the number of a database's format."""
    return connection.execute("PRAGMA user_version").fetchall()[0][0]


def _upgrade(connection: sqlite3.Connection, path: Path) -> None:
    """Keep a copy of the file, then upgrade it in one transaction. A kill at any point loses nothing."""
    with transaction(connection, write=True):
        version = format_of(connection)
        if version == VERSION:  # another process was first
            return
        runs = connection.execute("SELECT key, experiment, writer FROM runs").fetchall()
        if any(locks.is_held(path, writer) for *_, writer in runs):
            raise StoreError(f"{path} cannot be upgraded while an older release is writing a run to it.")
        _keep_copy(path, version)
        for step in range(version, VERSION):
            for statement in MIGRATIONS[step].statements:
                connection.execute(statement)
        for key, text, _ in runs:
            with contextlib.suppress(ValueError):  # a damaged run stays as it is, to be named when it is read
                experiment = to_json(upgraded("experiment", from_json(text), version)).decode()
                connection.execute("UPDATE runs SET experiment = ? WHERE key = ?", (experiment, key))
        connection.execute(f"PRAGMA user_version = {VERSION}")


def _keep_copy(path: Path, version: int) -> None:
    """Copy a database to `NAME.format-N`, or if that is taken, to the same with a number after it."""
    names = (f"{path.name}.format-{version}{f'.{n}' if n > 1 else ''}" for n in itertools.count(1))
    kept = next(each for each in map(path.with_name, names) if not each.exists())
    draft = kept.with_name(f"{kept.name}.partial")
    draft.unlink(missing_ok=True)
    draft.touch(path.stat().st_mode & 0o777)
    with (
        contextlib.closing(sqlite3.connect(path)) as source,
        contextlib.closing(sqlite3.connect(draft)) as copy,
    ):
        source.backup(copy)
    draft.replace(kept)
