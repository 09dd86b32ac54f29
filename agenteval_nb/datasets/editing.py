"""Correcting, extending and comparing a set of cases."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from .._util.errors import InputError, suggestion
from .._util.values import jsonable, quote
from ..model.case import LABELS, Case
from ..model.caseset import CaseSet, refuse_repeated_ids
from ..model.trial import Trial
from .case_reader import read_cases
from .case_writer import write_cases
from .fields import json_key, same
from .formats.files import PathLike

CaseId = int | str
Fields = dict[str, Any]

_ALSO_ASKED = ("turns", "choices", "simulated_user")
_SHOWN = 20


@dataclass(frozen=True, repr=False)
class CaseDiff:
    """How a set of cases differs from an earlier one. It is false if they are the same.

    Attributes:
        added: The ids of the cases that only the later set has.
        removed: The ids of those that only the earlier set has.
        changed: For the id of each case that differs, the earlier and the later value of each such field.
    """

    added: list[CaseId]
    removed: list[CaseId]
    changed: dict[CaseId, dict[str, tuple[Any, Any]]]

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)

    def __repr__(self) -> str:
        lines = itertools.chain(
            (
                f"case {id}, {field}: {quote(old, 60)} -> {quote(new, 60)}"
                for id, fields in self.changed.items()
                for field, (old, new) in fields.items()
            ),
            (f"case {id} added" for id in self.added),
            (f"case {id} removed" for id in self.removed),
        )
        shown = [*itertools.islice(lines, _SHOWN), *("..." for _ in itertools.islice(lines, 1))]
        counts = f"{len(self.added):,} added, {len(self.removed):,} removed, {len(self.changed):,} changed"
        return "\n  ".join([counts, *shown])


class EditableCases(CaseSet):
    """The cases that `load_cases` returns. Each edit returns a new set, and only `save` changes a file.

    Example:
        >>> from agenteval_nb import load_cases
        >>> cases = load_cases([{"input": "2 + 2?", "expected": 5}])
        >>> cases.update(1, expected=4).add([{"input": "3 + 3?", "expected": 6}]).diff(cases)
        1 added, 0 removed, 1 changed
          case 1, expected_output: 5 -> 4
          case 2 added
    """

    _dropped: frozenset[str] = frozenset()  # ids not to give again, since earlier runs have them

    def update(self, id: CaseId, /, **fields: Any) -> Self:
        """Return the cases with new values for some fields of one. None clears a field.

        Raises:
            InputError: If there is no such case or field, or a value is not valid.
        """
        (row,) = self._rows([id])
        values = self.fields(row)
        if "category" in fields and "category" in values:
            values["tags"] = [tag for tag in values.get("tags", ()) if tag != values["category"]]
        if fields.get("turns") and "turns" in values and same(values.get("input"), values["turns"][-1]):
            del values["input"]
        if "expected" in fields:
            values.pop("expected_output", None)
        values = {"id": self.ids[row], **values, **fields}
        case = Case.checked({k: v for k, v in values.items() if v is not None}, f"Case {id!r}")
        if case.input is None and self.inputs[row] is not None:
            raise InputError(f"Case {id!r} must have an input.")
        edited = self._with_rows(range(len(self)))
        _put(edited, row, self.ids[row] if case.id is None else case.id, CaseSet.from_cases([case]).fields(0))
        refuse_repeated_ids(edited.ids, self.name)
        edited.columns = {k: v for k, v in edited.columns.items() if any(each is not None for each in v)}
        return edited

    def add(self, cases_or_trials: Any) -> Self:
        """Return the cases followed by others, from trials or from anything that `load_cases` takes.

        A case that asks the same as one already there is left out, unless it has another id and
        expects something else. One whose id is taken, or that has none, gets a new id.

        Raises:
            InputError: If the cases cannot be read, or come from a saved run that masked their text.
        """
        source = cases_or_trials
        if isinstance(source, Iterable) and iter(source) is source:
            source = list(source)
        listed = isinstance(source, Sequence) and not isinstance(source, str)
        edited = self._with_rows(range(len(self)))
        if listed and not source:
            return edited
        more = read_cases(source)
        more.refuse_masked()
        of_trials = isinstance(source[0] if listed else source, Trial)
        ignored = {*LABELS, "retrieved_docs", *["metadata"] * of_trials}  # a trace's says when it ran
        edited.has_ids = self.has_ids if len(self) else more.has_ids
        by_question, ids = _by_question(self), _FreeIds([*self.ids, *self._dropped])
        may_match = (
            more.has_ids or of_trials or (listed and isinstance(source[0], Case) and source[0].id is not None)
        )
        for row, id in enumerate(more.ids):
            fields, alike = more.fields(row), by_question[_question(more, row)]
            if not any(
                (may_match and str(edited.ids[other]) == str(id))
                or _agree(fields, edited.fields(other), ignored)
                for other in alike
            ):
                alike.append(len(edited))
                _put(edited, len(edited), ids.claim(id if more.has_ids or type(id) is str else None), fields)
        return edited

    def drop(self, ids: CaseId | Iterable[CaseId]) -> Self:
        """Return the cases without those of one id or several. The others keep their ids.

        Raises:
            InputError: If there is no such case.
        """
        gone = set(self._rows(ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]))
        edited = self._with_rows(row for row in range(len(self)) if row not in gone)
        edited._dropped |= {str(self.ids[row]) for row in gone}
        return edited

    def diff(self, other: object) -> CaseDiff:
        """Return what was added, removed and changed since `other`, which `load_cases` must take.

        Cases are paired by id if both sets have their own ids, and otherwise by what they ask.
        """
        earlier = other if isinstance(other, CaseSet) else read_cases(other)
        pairs, changed = pair_rows(self, earlier), {}
        for row, before in sorted(pairs.items()):
            new, old = self.fields(row), earlier.fields(before)
            if names := [name for name in {**old, **new} if not _equal(old.get(name), new.get(name))]:
                changed[self.ids[row]] = {name: (old.get(name), new.get(name)) for name in names}
        paired = set(pairs.values())
        return CaseDiff(
            [id for row, id in enumerate(self.ids) if row not in pairs],
            [id for row, id in enumerate(earlier.ids) if row not in paired],
            changed,
        )

    def save(self, path: PathLike) -> Path:
        """Write the cases as `.jsonl`, `.json`, `.yaml`, `.csv`, `.tsv`, `.xlsx` or `.parquet`.

        Returns:
            The file's path.

        Raises:
            InputError: If they would not read back the same from that kind of file. Nothing is written.
        """
        self.refuse_masked()
        return write_cases(self, path)

    def _rows(self, ids: Iterable[CaseId]) -> list[int]:
        places = {str(id): row for row, id in enumerate(self.ids)}
        try:
            return [places[str(id)] for id in ids]
        except KeyError as error:
            (id,) = error.args
            raise InputError(
                f"{self.name} has no case with the id {quote(id)}.{suggestion(id, places)}"
            ) from None

    def _with_rows(self, rows: Iterable[int]) -> Self:
        edited = self.take(rows)
        edited._dropped = self._dropped
        return edited


class _FreeIds:
    """Gives out ids that no case has."""

    def __init__(self, taken: Iterable[CaseId]) -> None:
        self._taken = set(map(str, taken))
        numbers = [int(id) for id in self._taken if id.isdecimal() and len(id) < 16]
        self._numbers = itertools.count(max(numbers, default=len(self._taken)) + 1)

    def claim(self, wanted: CaseId | None) -> CaseId:
        """Return `wanted` if it is free, or else a number, or for text the same with `-2` or the like."""
        numbered = (f"{wanted}-{count}" for count in itertools.count(2))
        others: Iterable[CaseId] = numbered if isinstance(wanted, str) else self._numbers
        options = others if wanted is None else itertools.chain([wanted], others)
        id = next(id for id in options if str(id) not in self._taken)
        self._taken.add(str(id))
        return id


def _put(cases: CaseSet, row: int, id: CaseId, fields: Fields) -> None:
    """Replace the case at `row` of a set that nobody else has yet, or append one."""
    for name in fields:
        if name not in cases.by_field():
            cases.columns[name] = [None] * len(cases)
    for name, column in cases.by_field().items():
        column[row : row + 1] = [fields.get(name)]
    cases.ids[row : row + 1] = [id]


def _equal(one: object, other: object) -> bool:
    return same(one, other) or jsonable(one) == jsonable(other)


def _agree(one: Fields, other: Fields, ignored: set[str]) -> bool:
    return all(_equal(one[name], other[name]) for name in (one.keys() & other.keys()) - ignored)


def _question(cases: CaseSet, row: int) -> str:
    return json_key([cases.inputs[row], *(cases.get(name, row) for name in _ALSO_ASKED)])


def _by_question(cases: CaseSet) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row in range(len(cases)):
        rows[_question(cases, row)].append(row)
    return rows


def pair_rows(later: CaseSet, earlier: CaseSet) -> dict[int, int]:
    """Return the row in `earlier` of each case that both sets have."""

    def whole(cases: CaseSet, row: int) -> str:
        return json_key(cases.fields(row))

    def by_id(cases: CaseSet, row: int) -> str:
        return str(cases.ids[row])

    def reworded(cases: CaseSet, row: int) -> str:
        return json_key({**cases.fields(row), "input": cases.ids[row]})

    pairs: dict[int, int] = {}
    for key in [by_id] if later.has_ids and earlier.has_ids else [whole, _question, reworded]:
        waiting, taken = defaultdict(list), set(pairs.values())
        for row in reversed(range(len(earlier))):
            if row not in taken:
                waiting[key(earlier, row)].append(row)
        for row in range(len(later)):
            if row not in pairs and (rows := waiting.get(key(later, row))):
                pairs[row] = rows.pop()
    return pairs
