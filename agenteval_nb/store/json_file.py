"""A whole run as one JSON document."""

import codecs
import dataclasses
from pathlib import Path

from pydantic_core import from_json, to_json

from .._util.errors import InputError
from ..model.experiment import RunRecord
from .format.run import decode_run, encode_run
from .redact.run import redact_labels

MAX_BYTES = 2**30
MAX_NESTING = 200  # the parser's own limit. Values are cut at half of it when they are saved.


def dump_run(record: RunRecord) -> bytes:
    """Return a run as UTF-8 JSON, with secrets masked.

    Raises:
        InputError: If it comes to more than `MAX_BYTES`, and so could not be read back.
    """
    plain = encode_run(record)
    if record.experiment.redacted:  # labels are added after the rest was redacted
        plain["labels"] = redact_labels(plain["labels"])
    data = to_json(plain) + b"\n"
    _refuse_large(len(data), record.experiment.name)
    return data


def parse_run(data: bytes, source: str) -> RunRecord:
    """Return the run in a JSON document. One that was saved while it ran is `interrupted`.

    Raises:
        InputError: If it is malformed, over `MAX_BYTES`, or nested deeper than `MAX_NESTING`.
    """
    _refuse_large(len(data), source)
    try:
        plain = from_json(data.removeprefix(codecs.BOM_UTF8), allow_inf_nan=False)
    except ValueError as error:
        cause = str(error).replace("recursion limit exceeded", f"it nests deeper than {MAX_NESTING} levels")
        raise InputError(f"{source} is not a saved run in UTF-8 JSON: {cause}.") from None
    record = decode_run(plain, source)
    if record.experiment.status == "running":
        record.experiment = dataclasses.replace(
            record.experiment, status="interrupted", stop_reason="it was saved before it finished"
        )
    return record


def read_run(path: Path) -> RunRecord:
    """Return the run in a JSON file."""
    try:
        _refuse_large(path.stat().st_size, str(path))
        return parse_run(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def _refuse_large(size: int, source: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{source} is {size:,} bytes of JSON, and the limit is {MAX_BYTES:,}. Keep such a run with db=."
        )
