"""The datasets that come with the package."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from .._util.errors import InputError
from .formats.documents import read_document

BUILTIN_NAMES = ("hard", "arithmetic-50")
MAX_ARITHMETIC = 1_000_000


def builtin_rows(name: str) -> list[dict[str, Any]] | None:
    """Return the rows of a built-in dataset, or None if `name` is not one."""
    if name == "hard":
        return list(read_document(Path(__file__).with_name("hard.yaml")))
    sized = re.fullmatch(r"arithmetic-([0-9]{1,30})", name)
    if sized is None:
        return None
    if not 1 <= int(sized[1]) <= MAX_ARITHMETIC:
        raise InputError(f"{name}: arithmetic-N takes an N from 1 to {MAX_ARITHMETIC:,}.")
    return [_sum(number) for number in range(1, int(sized[1]) + 1)]


def _sum(number: int) -> dict[str, Any]:
    return {
        "id": number,
        "input": f"What is {number} + 1?",
        "expected": str(number + 1),
        "expected_tools": ["calculator"],
    }
