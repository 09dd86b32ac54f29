"""Public names that are imported when first used, so that importing the package is quick."""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any


def lazy_exports(
    package: str, init_file: str
) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Return a package's `__getattr__`, `__dir__` and `__all__`.

    The names are those that its `__init__.pyi` imports, so type checkers and Python read one list.
    """
    stub = Path(init_file).with_suffix(".pyi").read_text(encoding="utf-8")
    homes = {name: module for module, name in re.findall(r"(?m)^from (\S+) import (\w+)", stub)}

    def get(name: str) -> Any:
        if name not in homes:
            raise AttributeError(
                f"module {package!r} has no attribute {name!r}", name=name, obj=sys.modules[package]
            )
        module = importlib.import_module(f".{name}" if homes[name] == "." else homes[name], package)
        value = module if homes[name] == "." else getattr(module, name)
        setattr(sys.modules[package], name, value)
        return value

    return get, lambda: sorted(homes), [name for name in homes if not name.startswith("_")]
