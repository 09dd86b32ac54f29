"""Users' values as Arrow columns, with secrets masked."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._util.secrets import HINT_PATTERN, SECRET_NAME, has_hint, mask, mask_under
from .._util.values import jsonable, masked_text, to_text
from ..model.fields import fields_of

TEXT = pa.large_string()
MAX_METADATA_COLUMNS = 500
POOL = pa.system_memory_pool()  # Arrow's own is slower to give out fresh memory, and keeps more of it
_WORTH_COMPILING = 100_000  # bytes. Arrow compiles the pattern at each call, which takes a millisecond.
_PLAIN = {bool, int, float, str, type(None)}


def text_column(values: Sequence[Any]) -> pa.Array:
    """Return values as text: JSON for what is not text, and null for None."""
    try:
        column = pa.array(values, TEXT, from_pandas=False, memory_pool=POOL)
    except pa.ArrowException, TypeError, UnicodeError:
        column = pa.array([_text(value) for value in values], TEXT)
    return masked(column)


def _text(value: object) -> str | None:
    plain = jsonable(value)
    return plain if plain is None or type(plain) is str else masked_text(plain)


def masked(column: pa.Array) -> pa.Array:
    """Return a text column with its secrets masked. Python only sees the rows that hold one."""
    if not _may_hold_secret(column):
        return column
    found = pc.match_substring_regex(column, HINT_PATTERN)
    if not found.true_count:
        return column
    found = found.fill_null(False)
    return pc.replace_with_mask(column, found, pa.array(map(mask, column.filter(found).to_pylist()), TEXT))


def _may_hold_secret(column: pa.Array) -> bool:
    """Search the texts end to end, which is quicker than one by one."""
    data = column.buffers()[2]
    if data is None or (len(data) < _WORTH_COMPILING and not has_hint(str(data, "latin-1"))):
        return False
    return occurs(HINT_PATTERN, data)


def rows_with_hint(texts: list[str]) -> list[bool]:
    """Return, for each text, whether it may hold a secret."""
    return pc.match_substring_regex(pa.array(texts, TEXT), HINT_PATTERN).to_pylist()


def occurs(pattern: str, data: bytes | pa.Buffer) -> bool:
    """Whether RE2 finds a pattern in some bytes. Unlike `pa.array`, this does not stop to import pandas."""
    ends = pa.py_buffer(np.array([0, len(data)], np.int64))
    whole = pa.Array.from_buffers(pa.large_binary(), 1, [None, ends, pa.py_buffer(data)])
    return bool(len(data) and pc.match_substring_regex(whole, pattern).true_count)


def take(column: pa.Array, places: np.ndarray) -> pa.Array:
    """Return a column's values at some places."""
    return pc.take(column, places, memory_pool=POOL)


def nulls(length: int, kind: pa.DataType) -> pa.Array:
    """Return a column of nulls. Unlike `pa.nulls`, its zeros are never written, and so take no memory."""
    zeros = pa.py_buffer(np.zeros(length + 1, np.int64))
    return pa.Array.from_buffers(kind, length, [zeros] * kind.num_buffers, length)


def number_column(values: np.ndarray, kind: pa.DataType | None = None) -> pa.Array:
    """Return floats as a column of `kind`, with null for NaN."""
    missing = ~(np.abs(values) < 2.0**63) if kind == pa.int64() else np.isnan(values)
    if missing.all():
        return nulls(len(values), kind or pa.float64())
    column = pa.array(values, mask=missing if missing.any() else None)
    return column if kind is None else column.cast(kind)


def float_column(values: list[float | None]) -> pa.Array:
    """Return numbers as floats, with null for None."""
    return (
        number_column(np.array(values, float))
        if values.count(None) < len(values)
        else nulls(len(values), pa.float64())
    )


def typed_column(values: Sequence[Any]) -> pa.Array:
    """Return booleans, whole numbers or numbers as such, and anything else or any mixture as text."""
    kinds = set(map(type, values))
    if not kinds <= _PLAIN or float in kinds:
        values = [jsonable(value) for value in values]
        kinds = set(map(type, values))
    kinds.discard(type(None))
    if kinds == {bool} or (kinds and kinds <= {int, float}):
        try:
            return pa.array(values, memory_pool=POOL)
        except pa.ArrowInvalid, OverflowError:  # an integer too large to keep exactly
            pass
    return text_column(values)


def metadata_columns(rows: Sequence[dict[str, Any] | None]) -> dict[str, pa.Array]:
    """Return a typed column for each key of the rows' metadata."""
    keys: dict[Any, Any] = {}
    for row in rows:
        if row and len(keys) < MAX_METADATA_COLUMNS:
            keys.update(row)
    columns = {}
    for key in list(keys)[:MAX_METADATA_COLUMNS]:
        values: list[Any] = [row.get(key) if row else None for row in rows]
        name = mask(to_text(key))
        if SECRET_NAME.fullmatch(name):
            values = [mask_under(value, name) if type(value) in (str, int) else value for value in values]
        columns[name] = typed_column(values)
    return columns


def codes_of(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct values as they appear. Return each value's code, and each code's first place."""
    encoded = pc.dictionary_encode(pa.array(values), memory_pool=POOL)
    codes = encoded.indices.to_numpy()
    return codes, np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))


def runs_from(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return `lengths[0]` consecutive numbers from `starts[0]`, then the same for each other pair."""
    return np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)


def record_columns(records: Sequence[object], record: type) -> dict[str, pa.Array]:
    """Return a column for each plain field of some records. A dict is JSON, and null if it is empty."""
    builders: dict[type, Callable[[list[Any]], pa.Array]] = {
        str: text_column,
        float: float_column,
        int: lambda values: pa.array(values, pa.int64()),
        bool: lambda values: pa.array(map(bool, values), pa.bool_()),
        dict: lambda values: text_column([value or None for value in values]),
    }
    return {
        name: builders[kind](list(map(operator.attrgetter(name), records)))
        for name, (kind, _) in fields_of(record).items()
        if kind in builders
    }
