"""One JSON or YAML document, as plain data or as a validated model."""

from pathlib import Path
from typing import Any

lazy from pydantic import BaseModel

from ..._util.errors import InputError
from ..._util.validation import validate
from .files import MAX_BYTES, MAX_YAML_BYTES, PathLike, existing_file, read_text
from .json import parse_json
from .yaml_types import as_data, typed_for
lazy from .yaml import parse_yaml


def is_yaml(path: PathLike) -> bool:
    """Whether a document at this path is read as YAML."""
    return Path(path).suffix.lower() != ".json"


def read_untyped(path: PathLike) -> Any:
    """Read a document, leaving YAML's unquoted scalars for the rules in `yaml_types` to type."""
    existing_file(path)
    text = read_text(path, MAX_YAML_BYTES if is_yaml(path) else MAX_BYTES)
    if not text or text.isspace():
        raise InputError(f"{path}: the file is empty.")
    if not is_yaml(path):
        return parse_json(text, str(path))
    return parse_yaml(text, str(path))


def read_document(path: PathLike) -> Any:
    """Read a `.json` file as JSON, or any other as YAML.

    In YAML, numbers, `true`, `false` and `null` are typed, while `007`, `no` and dates stay text.

    Raises:
        InputError: If the file is malformed, repeats a key, or is past a limit: 1 GB of JSON, 50 MB
            of YAML, 100 levels of nesting, or 2,000,000 values repeated through aliases.
    """
    document = read_untyped(path)
    return as_data(document) if is_yaml(path) else document


def read_model[M: BaseModel](path: PathLike, model_class: type[M]) -> M:
    """Read a document as a model. In YAML, a field that wants text gets it as it was written.

    Raises:
        InputError: As `read_document`, or naming the file and the field that is not valid.
    """
    document = read_untyped(path)
    return validate(typed_for(document, model_class) if is_yaml(path) else document, model_class, str(path))
