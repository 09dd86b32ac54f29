"""Finding the same cases in two runs: by id if the user gave ids, otherwise by content."""

from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._util.secrets import mask
from .._util.values import to_text
from ..model.case import REQUIREMENTS
from ..tables.columns import POOL, TEXT, take
from ..tables.tables import Tables

_MOST_LEFT_OUT = 0.1  # leaving out more for their requirements could hide a fall


class Pairs(NamedTuple):
    """The rows of the same cases in two runs, and how many cases changed between them.

    Attributes:
        changed_references: Cases left out because their reference differs.
        changed_inputs: Cases kept although their input differs, because their id is the same.
        changed_requirements: Cases left out because what they require differs.
        requirements_differ: Whether that is so of too many to leave out, so that none is.
    """

    new: np.ndarray
    old: np.ndarray
    changed_references: int
    changed_inputs: int
    changed_requirements: int
    requirements_differ: bool


class _Side:
    """The cases of one run that have a finished trial."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self.rows = np.flatnonzero(tables.case_trials)
        self.inputs, self.expected = self._text(tables.case_inputs), self._text(tables.case_expected)

    def _text(self, column: pa.Array) -> pa.Array:
        return (column if len(self.rows) == len(column) else take(column, self.rows)).fill_null("")

    def ids(self, as_text: bool) -> pa.Array:
        ids = self.tables.case_ids
        return self._text(ids.cast(TEXT)) if as_text else ids.take(self.rows)

    def fields(self, place: int, names: list[str]) -> str:
        values = [self.tables.cases.get(name, int(self.rows[place])) or None for name in names]
        return mask(to_text(values)) if values else ""

    def keys(self, talk: list[str], names: list[str]) -> list[tuple[str, ...]]:
        """Return each case's input, conversation, reference and other fields, as texts."""
        texts = enumerate(zip(self.inputs.to_pylist(), self.expected.to_pylist()))
        return [
            (text, self.fields(at, talk), expected, self.fields(at, names)) for at, (text, expected) in texts
        ]


def pair_cases(new: Tables, old: Tables) -> Pairs:
    """Pair the cases of two runs."""
    if new.cases is old.cases:
        rows = np.flatnonzero(np.minimum(new.case_trials, old.case_trials))
        return Pairs(rows, rows, 0, 0, 0, False)
    ours, theirs = _Side(new), _Side(old)
    if new.cases.has_ids and old.cases.has_ids:
        as_text = not (pa.types.is_integer(new.case_ids.type) and pa.types.is_integer(old.case_ids.type))
        left, right = _matches(ours.ids(as_text), theirs.ids(as_text)) or _by_content(ours, theirs)
    else:
        talks = any(name in side.cases.columns for side in (new, old) for name in ("turns", "simulated_user"))
        left, right = (not talks and _matches(ours.inputs, theirs.inputs)) or _by_content(ours, theirs)

    def same(first: pa.Array, second: pa.Array) -> np.ndarray:
        if left is not right:
            first, second = take(first, left), take(second, right)
        return pc.equal(first, second).to_numpy(zero_copy_only=False)

    kept = same(ours.expected, theirs.expected)
    altered = kept & _other_requirements(ours, theirs, left, right)
    too_many = bool(altered.sum() > _MOST_LEFT_OUT * kept.sum())
    references, requirements = int((~kept).sum()), 0 if too_many else int(altered.sum())
    kept = kept if too_many else kept & ~altered
    inputs = int((kept & ~same(ours.inputs, theirs.inputs)).sum())
    return Pairs(ours.rows[left[kept]], theirs.rows[right[kept]], references, inputs, requirements, too_many)


def why_none_shared(new: Tables, old: Tables, pairs: Pairs) -> str:
    """Return the words in which two runs without a pair are refused."""
    if pairs.changed_references:
        return "The runs share no case: every case that they have in common has a different reference."
    how = "id" if new.cases.has_ids and old.cases.has_ids else "input, since not all have an id"
    return (
        f"The runs share no case. Cases are paired by {how}. "
        "To pair cases whose wording differs, give them the same id in both runs."
    )


def _other_requirements(ours: _Side, theirs: _Side, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Return, for each pair, whether it differs in a kind of requirement that both runs have."""
    differs, new, old = np.zeros(len(left), bool), ours.tables.cases.columns, theirs.tables.cases.columns
    for name in new.keys() & old.keys() & set(REQUIREMENTS):
        for at, (one, other) in enumerate(zip(ours.rows[left].tolist(), theirs.rows[right].tolist())):
            if new[name][one] != old[name][other] and not _reordered(name, new[name][one], old[name][other]):
                differs[at] |= ours.fields(left[at], [name]) != theirs.fields(right[at], [name])
    return differs


def _reordered(name: str, one: object, other: object) -> bool:
    if name == "required_tool_order" or not (isinstance(one, list) and isinstance(other, list)):
        return False
    return sorted(map(to_text, one)) == sorted(map(to_text, other))


def _matches(ours: pa.Array, theirs: pa.Array) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the places of equal keys, or None if a key is repeated within a run."""
    if ours.equals(theirs):
        places = np.arange(len(ours))
        return (places, places) if pc.count_distinct(ours, memory_pool=POOL).as_py() == len(ours) else None
    codes = pc.dictionary_encode(pa.concat_arrays([theirs, ours])).indices.to_numpy()
    first, second = codes[: len(theirs)], codes[len(theirs) :]
    if first.max(initial=-1) + 1 < len(first) or np.bincount(second).max(initial=0) > 1:
        return None
    left = np.flatnonzero(second < len(theirs))
    return left, second[left].astype(np.int64)


def _by_content(ours: _Side, theirs: _Side) -> tuple[np.ndarray, np.ndarray]:
    """Pair cases among which inputs repeat: those equal in every field first, then ever more loosely."""
    sides = (ours, theirs)
    names = sorted({name for side in sides for name in side.tables.cases.columns} - {"name"})
    talk: list[str] = [name for name in ("turns", "simulated_user") if name in names]
    keys = [side.keys(talk, names) for side in sides]
    found: dict[int, int] = {}
    for width in (4, 3, 2):
        waiting: dict[tuple[str, ...], deque[int]] = defaultdict(deque)
        taken = set(found.values())
        for place, key in enumerate(keys[1]):
            if place not in taken:
                waiting[key[:width]].append(place)
        for place, key in enumerate(keys[0]):
            if place not in found and waiting.get(key[:width]):
                found[place] = waiting[key[:width]].popleft()
    left = np.array(sorted(found), np.int64)
    return left, np.array([found[place] for place in left.tolist()], np.int64)
