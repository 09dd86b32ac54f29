"""Writing a file so that a failure leaves the old one whole."""

import os
from pathlib import Path

from .errors import InputError


def write_file(path: str | os.PathLike[str], content: str | bytes) -> Path:
    """Write text or bytes beside `path`, then move them into its place. Return the path."""
    path = Path(path).expanduser()
    target = path.resolve()
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content.encode() if isinstance(content, str) else content)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from error
    return path
