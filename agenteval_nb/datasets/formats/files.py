"""Opening a user's file, and the limits on what is read."""

import os
from pathlib import Path

from ..._util.errors import InputError, suggestion

PathLike = str | os.PathLike[str]

MAX_BYTES = 1_000_000_000
MAX_YAML_BYTES = 50_000_000
MAX_UNPACKED_BYTES = 2_000_000_000
MAX_ROWS = 5_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 200_000_000


def existing_file(path: PathLike, limit: int = MAX_BYTES) -> Path:
    """Return the path of a regular file of at most `limit` bytes, or raise `InputError`."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file, but got {type(path).__name__}.")
    file = Path(os.path.expanduser(path))
    try:
        if not file.exists():
            nearby = os.listdir(file.parent) if file.parent.is_dir() else []
            raise InputError(f"{path}: there is no such file.{suggestion(file.name, nearby, 0.8)}")
        if not file.is_file():
            raise InputError(f"{path}: this is {'a folder' if file.is_dir() else 'not a regular file'}.")
        size = file.stat().st_size
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    if size > limit:
        raise InputError(f"{path}: the file has {size:,} bytes, and the limit is {limit:,}.")
    return file


def read_text(path: PathLike, limit: int = MAX_BYTES) -> str:
    """Return a UTF-8 file's text, without a byte-order mark and with `\\n` ending each line."""
    try:
        return existing_file(path, limit).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not UTF-8 text. Save the file as UTF-8.") from error


def check_size(name: str, rows: int, columns: int = 1) -> None:
    """Refuse a table that is past the limits on rows, columns or cells."""
    for count, limit, unit in (
        (rows, MAX_ROWS, "rows"),
        (columns, MAX_COLUMNS, "columns"),
        (rows * columns, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(f"{name}: there are more than {limit:,} {unit}, which is the limit.")
