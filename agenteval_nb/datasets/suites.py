"""Suite files, and files of recorded samples."""

from collections.abc import Callable
from typing import Any

from .._util.errors import InputError, error_line
from .._util.validation import validate
from ..model.suite import EvaluationSample, TestSuite
from .formats.documents import is_yaml, read_model, read_untyped
from .formats.files import PathLike, existing_file, read_text
from .formats.json import parse_json_lines
from .formats.yaml_types import as_data, typed_for


def load_suite(path: PathLike) -> TestSuite:
    """Read a suite from a `.json` file, or from YAML under any other suffix.

    Raises:
        InputError: Naming the file, the line or field, and the cause.
    """
    return read_model(path, TestSuite)


def load_samples(path: PathLike, trace_adapter: Callable[[Any], Any] | None = None) -> list[EvaluationSample]:
    """Read recorded samples: a JSON or YAML list, `{"samples": [...]}`, or `.jsonl`.

    Args:
        path: The file.
        trace_adapter: Turns each sample's `trace`, as it is in the file, into an `EvalTrace` or
            a dict of its fields.

    Raises:
        InputError: Naming the file, the line or sample, and the cause.
    """
    if existing_file(path).suffix.lower() in (".jsonl", ".ndjson"):
        rows, lines = parse_json_lines(read_text(path), str(path))
        return [_sample(row, f"{path}, line {line}", trace_adapter) for row, line in zip(rows, lines)]
    document = read_untyped(path)
    listed = document.get("samples") if isinstance(document, dict) else document
    if not isinstance(listed, list):
        raise InputError(f"{path}: expected a list of samples, or an object with one under 'samples'.")
    if is_yaml(path):
        listed = [_typed(row, trace_adapter is not None) for row in listed]
    return [_sample(row, f"{path}, sample {number}", trace_adapter) for number, row in enumerate(listed, 1)]


def _typed(row: Any, foreign_trace: bool) -> Any:
    sample = typed_for(row, EvaluationSample)
    if foreign_trace and isinstance(sample, dict) and "trace" in sample:
        sample["trace"] = as_data(row["trace"])
    return sample


def _sample(row: object, place: str, trace_adapter: Callable[[Any], Any] | None) -> EvaluationSample:
    if trace_adapter is not None and isinstance(row, dict) and "trace" in row:
        try:
            row = {**row, "trace": trace_adapter(row["trace"])}
        except Exception as error:
            raise InputError(f"{place}: trace_adapter raised {error_line(error)}") from error
    return validate(row, EvaluationSample, place)
