"""Taking in and handing out whole runs.

Parsing or writing a large run holds Python's lock for seconds, so it is done in a process of its
own, which is this module run as a program. Its memory is then given back too.
"""

import asyncio
import gzip
import sys
import zlib
from pathlib import Path
from typing import IO

from .._util.errors import AgentEvalError, InputError, StoreError
from ..store.client import too_large
from ..store.json_file import dump_run, parse_run
from ..store.sqlite.database import Database

SMALL_BYTES, SMALL_TRIALS = 2**21, 5_000
MAX_PROCESSES = 2


class TooLarge(InputError):
    """An upload is over the limit."""


_ERRORS = {10: TooLarge, 11: InputError, 12: StoreError}  # by the process's exit code


def _store(database: Database, body: IO[bytes], encoding: str, limit: int) -> bytes:
    body.seek(0)
    try:
        data = (gzip.GzipFile(fileobj=body, mode="rb") if encoding == "gzip" else body).read(limit + 1)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"The upload is not whole gzip data: {error}.") from None
    if len(data) > limit:
        raise TooLarge(too_large(limit))
    return database.insert(parse_run(data, "The upload")).encode()


def _export(database: Database, run_id: str) -> bytes:
    return gzip.compress(dump_run(database.load(run_id)), compresslevel=1)


class Transfers:
    """Moves runs in and out of a database without holding up the event loop."""

    def __init__(self, database: Database, limit: int) -> None:
        self._database, self._limit = database, limit
        self._processes = asyncio.Semaphore(MAX_PROCESSES)

    async def store(self, body: IO[bytes], encoding: str) -> str:
        """Check and store the run in a file, all or nothing, and return its id."""
        try:
            small = min(SMALL_BYTES, self._limit)
            return (await asyncio.to_thread(_store, self._database, body, encoding, small)).decode()
        except TooLarge:
            return (await self._apart("store", encoding, str(self._limit), body=body)).decode()

    async def export(self, run: str | None) -> bytes:
        """Return a run as gzipped JSON."""
        row = await asyncio.to_thread(self._database.find, run)
        if row.totals.trials <= SMALL_TRIALS:
            return await asyncio.to_thread(_export, self._database, row.experiment.id)
        return await self._apart("export", row.experiment.id)

    async def _apart(self, *arguments: str, body: IO[bytes] | None = None) -> bytes:
        command = [sys.executable, "-P", "-m", __name__, str(self._database.path), *arguments]
        async with self._processes:
            process = await asyncio.create_subprocess_exec(
                *command, stdin=body, stdout=asyncio.subprocess.PIPE
            )
            output, _ = await process.communicate()
        code = process.returncode or 0
        if code in _ERRORS:
            raise _ERRORS[code](output.decode())
        if code:
            raise StoreError(f"The server's worker ended with code {code}. It may have run out of memory.")
        return output


def _work(path: str, job: str, argument: str, limit: str = "0") -> int:
    database, output = Database(Path(path)), sys.stdout.buffer
    try:
        output.write(
            _store(database, sys.stdin.buffer, argument, int(limit))
            if job == "store"
            else _export(database, argument)
        )
    except AgentEvalError as error:
        output.write(str(error).encode(errors="backslashreplace"))
        return next(code for code, kind in _ERRORS.items() if isinstance(error, kind))
    return 0


if __name__ == "__main__":
    sys.exit(_work(*sys.argv[1:]))
