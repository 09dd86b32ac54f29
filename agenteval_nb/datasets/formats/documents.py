"""One JSON or YAML document, as plain data or as a validated model."""

from __future__ import annotations

from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ..._util.errors import InputError
from ..._util.validation import explain_invalid
from .files import MAX_YAML_BYTES, PathLike, existing_file, read_text
from .json import parse_json
from .yaml_types import as_data, settle

M = TypeVar("M", bound=BaseModel)


def is_yaml(path: PathLike) -> bool:
    """Whether a document at this path is read as YAML."""
    return Path(path).suffix.lower() != ".json"


def read_unsettled(path: PathLike) -> Any:
    """Read a document, leaving YAML's unquoted scalars for the rules in `scalars` to type."""
    existing_file(path)
    text = read_text(path, MAX_YAML_BYTES) if is_yaml(path) else read_text(path)
    if not text or text.isspace():
        raise InputError(f"{path}: the file is empty.")
    if not is_yaml(path):
        return parse_json(text, str(path))
    from .yaml import parse_yaml

    return parse_yaml(text, str(path))


def read_document(path: PathLike) -> Any:
    """Read a `.json` file as JSON, or any other as YAML.

    In YAML, numbers, `true`, `false` and `null` are typed, while `007`, `no` and dates stay text.

    Raises:
        InputError: If the file is malformed, repeats a key, or is past a limit: 1 GB of JSON, 50 MB
            of YAML, 100 levels of nesting, or 2,000,000 values repeated through aliases.
    """
    document = read_unsettled(path)
    return as_data(document) if is_yaml(path) else document


def read_model(path: PathLike, model_class: type[M]) -> M:
    """Read a document as a model. In YAML, a field that wants text gets it as it was written.

    Raises:
        InputError: As `read_document`, or naming the file and the field that is not valid.
    """
    document = read_unsettled(path)
    return validate(settle(document, model_class) if is_yaml(path) else document, model_class, str(path))


def validate(data: Any, model_class: type[M], place: str) -> M:
    """Validate what was read at `place` as a model, or raise `InputError`."""
    if not isinstance(data, dict):
        found = "nothing" if data is None else f"a value of type {type(data).__name__}"
        raise InputError(f"{place}: expected the fields of a {model_class.__name__}, but found {found}.")
    try:
        return model_class.model_validate(data)
    except ValidationError as error:
        raise InputError(f"{place}: {explain_invalid(error)}") from error
