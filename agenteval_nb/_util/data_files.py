"""Finding the files of prompts, settings and data that code names, and taking digests of large content."""

import contextlib
import hashlib
import itertools
import os
from collections.abc import Iterator

_MAX_BYTES = 2**20
_BLOCKS = 16  # that are read of a larger file
_MAX_NAMES, _MAX_FOLDERS = 200, 20
_PROMPTS = (".txt", ".md", ".rst", ".html", ".j2", ".jinja", ".jinja2", ".prompt", ".prompty")
_SETTINGS = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".json", ".xml", ".sql")
_DATA = (".jsonl", ".csv", ".tsv", ".parquet", ".xlsx", ".npy", ".npz", ".pkl", ".pickle", ".joblib")
_ENDINGS = (*_PROMPTS, *_SETTINGS, *_DATA)


class NamedFiles:
    """Collects texts that may be paths. A file's name is also looked for in each folder that is named."""

    def __init__(self) -> None:
        self._names: dict[str, None] = {}
        self._folders: dict[str, None] = {"": None}

    def see(self, text: str, may_be_folder: bool = True) -> None:
        """Take a text, or a path, that the code holds."""
        if text[-10:].lower().endswith(_ENDINGS):
            if len(self._names) < _MAX_NAMES:
                self._names[text] = None
        elif may_be_folder and text.strip("./"):
            folder = os.path.dirname(text) if text.endswith(".py") else text  # as `__file__` is
            if len(self._folders) < _MAX_FOLDERS and os.path.isdir(folder):
                self._folders[folder] = None

    def digests(self) -> Iterator[tuple[str, str]]:
        """Yield the name, without its folder, and a digest of each file that exists."""
        seen = set()
        for name, folder in itertools.product(self._names, self._folders):
            with contextlib.suppress(OSError, ValueError):
                # The constant in f"{FOLDER}/rules.json" begins with a slash.
                path = os.path.join(folder, name.lstrip("/")) if folder else os.path.expanduser(name)
                if os.path.isfile(path) and (real := os.path.realpath(path)) not in seen:
                    seen.add(real)
                    yield os.path.basename(path), _file_digest(path)


def _file_digest(path: str) -> str:
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        if size <= _MAX_BYTES:
            return sampled(file.read(size))
        block, blocks = _MAX_BYTES // (2 * _BLOCKS), [str(size).encode()]
        for nth in range(_BLOCKS):
            file.seek((size - block) * nth // (_BLOCKS - 1))
            blocks.append(file.read(block))
        return sampled(b"".join(blocks))


def sampled(content: str | bytes | bytearray) -> str:
    """Return a digest of a text's length and, if it is over a megabyte, of an even sample."""
    sample = content[:: len(content) // _MAX_BYTES + 1]
    encoded = sample.encode("utf-8", "backslashreplace") if isinstance(sample, str) else sample
    return hashlib.sha256(str(len(content)).encode() + b" " + encoded).hexdigest()[:12]
