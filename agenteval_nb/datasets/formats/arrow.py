"""pandas frames, Arrow streams and Parquet files."""

from typing import Any

lazy import numpy
lazy import pandas as pd
lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from ..._util.errors import InputError, error_line
from ..._util.introspect import if_imported
from .files import MAX_UNPACKED_BYTES, PathLike, check_size, existing_file
from .table import Table, table_of_columns


def is_frame(source: object) -> bool:
    """Whether `source` is a pandas DataFrame or offers an Arrow stream."""
    return _is_pandas(source) or hasattr(type(source), "__arrow_c_stream__")


def _is_pandas(source: object) -> bool:
    pandas = if_imported("pandas")
    return pandas is not None and isinstance(source, pandas.DataFrame)


def read_frame(source: object) -> Table:
    """Read what `is_frame` accepts."""
    if _is_pandas(source):
        return _from_pandas(source)
    try:
        return _from_batches("inline", pa.RecordBatchReader.from_stream(source))
    except pa.ArrowException as error:
        kind = type(source).__name__
        raise InputError(f"This {kind} cannot be read as a table of rows ({error_line(error)}).") from error


def read_parquet(path: PathLike) -> Table:
    """Read a Parquet file."""
    name, file = str(path), existing_file(path)
    try:
        with pq.ParquetFile(file) as parquet:
            check_size(name, parquet.metadata.num_rows, len(parquet.schema_arrow))
            batches = parquet.iter_batches(4096)
            return _from_batches(name, pa.RecordBatchReader.from_batches(parquet.schema_arrow, batches))
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"{name}: this cannot be read as Parquet ({error_line(error)}).") from error


def _from_pandas(frame: pd.DataFrame) -> Table:
    table = Table(origin="frame", length=len(frame))
    check_size(table.label, *frame.shape)
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    columns = [(name, frame.index.get_level_values(name)) for name in levels]
    return table_of_columns(table, ((name, _values(series)) for name, series in [*columns, *frame.items()]))


def _values(series: Any) -> list[Any]:
    if series.dtype == numpy.float32:  # widening would turn 0.1 into 0.10000000149
        return [float(str(value)) for value in series.to_numpy()]
    if series.dtype.kind in "iufb" or hasattr(series.dtype, "pyarrow_dtype"):
        return list(series.tolist())
    values: list[Any] = series.to_numpy(dtype=object).tolist()
    if numpy.ndarray in set(map(type, values)):  # lists that came through Arrow
        return [value.tolist() if type(value) is numpy.ndarray else value for value in values]
    return values


def _from_batches(name: str, reader: pa.RecordBatchReader) -> Table:
    table = Table(name, "frame")
    columns: list[list[Any]] = [[] for _ in reader.schema]
    size = 0
    for batch in reader:
        table.length += batch.num_rows
        size += batch.get_total_buffer_size()
        check_size(table.label, table.length, len(columns))
        if name != "inline" and size > MAX_UNPACKED_BYTES:
            raise table.error(f"it unpacks to more than {MAX_UNPACKED_BYTES:,} bytes, which is the limit.")
        for values, array in zip(columns, batch.columns):
            if pa.types.is_float32(array.type):
                array = array.cast(pa.string()).cast(pa.float64())
            items = array.to_pylist()
            is_map = pa.types.is_map(array.type)
            values += [None if item is None else dict(item) for item in items] if is_map else items
    named = zip(reader.schema.names, columns)
    return table_of_columns(table, (pair for pair in named if not pair[0].startswith("__index_level_")))
