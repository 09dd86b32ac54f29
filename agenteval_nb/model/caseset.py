"""Many cases, kept as columns until someone asks for a `Case`."""

import functools
import operator
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, Self, overload

from .._util.errors import InputError
from .._util.secrets import PLACEHOLDER, REDACTED
from .._util.values import detach, digest, jsonable, to_text
from .case import LABELS, Case

_CORE = ("id", "input", "expected_output")
_MASKED = "placeholders"
_DEFAULTS = {name: field.get_default(call_default_factory=True) for name, field in Case.model_fields.items()}
_CONTAINERS = [(name, type(value)) for name, value in _DEFAULTS.items() if isinstance(value, list | dict)]


class CaseSet(Sequence[Case]):
    """A read-only sequence of cases.

    Attributes:
        ids: One distinct id per case.
        inputs: One input per case.
        expected: One reference per case, or None.
        columns: The other `Case` fields that some case sets, already validated, with None where a
            case does not. A case's `category` is among its `tags`.
        name: Where the cases came from.
        has_ids: Whether the user gave the ids. If not they are positions, and identify nothing.
        placeholders: What masking may have put in place of their text, if they come from a saved run.
    """

    placeholders: tuple[str, ...] = ()

    def __init__(
        self,
        inputs: list[Any],
        expected: list[Any] | None = None,
        ids: list[int | str] | None = None,
        columns: dict[str, list[Any]] | None = None,
        name: str = "inline",
        has_ids: bool | None = None,
    ) -> None:
        self.inputs = inputs
        self.expected = [None] * len(inputs) if expected is None else expected
        self.ids: list[int | str] = list(range(1, len(inputs) + 1)) if ids is None else ids
        self.columns = columns or {}
        self.name = name
        self.has_ids = ids is not None if has_ids is None else has_ids

    @classmethod
    def from_cases(cls, cases: Sequence[Case], name: str = "inline") -> CaseSet:
        """Turn `Case` objects into columns.

        Raises:
            InputError: If two cases have the same id.
        """
        given = [case.__pydantic_fields_set__ for case in cases]
        rows = [case.__dict__ for case in cases]
        used = set().union(*given)
        # A list filled by `case.tags.append(...)` does not count as set, so look at the values too.
        unset = [field for field, _ in _CONTAINERS if field not in used]
        if unset and any(map(any, map(operator.itemgetter(unset[0], *unset), rows))):
            used.update(field for field in unset if any(row[field] for row in rows))
        columns = {
            field: [row[field] or None for row in rows]
            if isinstance(default, list | dict)
            else [row[field] if field in keys else None for row, keys in zip(rows, given)]
            for field, default in _DEFAULTS.items()
            if field in used and field not in _CORE
        }
        ids = [row["id"] for row in rows]
        has_ids = None not in ids and all("id" in keys for keys in given)
        ids = [position if case_id is None else case_id for position, case_id in enumerate(ids, 1)]
        refuse_repeated_ids(ids, name)
        inputs, expected = [row["input"] for row in rows], [row["expected_output"] for row in rows]
        found = cls(inputs, expected, ids, columns, name, has_ids)
        found.placeholders = placeholders_of(cases)
        return found

    @classmethod
    def of(cls, cases: CaseSet) -> Self:
        """Return the same cases as this class. They share their columns."""
        if isinstance(cases, cls):
            return cases
        same = cls(cases.inputs, cases.expected, cases.ids, cases.columns, cases.name, cases.has_ids)
        same.placeholders = cases.placeholders
        return same

    def mark_stored(self, redacted: bool) -> Self:
        """Note that the cases were masked for storage, so that a placeholder in them is not their text."""
        self.placeholders = (PLACEHOLDER, *(REDACTED if redacted else ()))
        return self

    def masked(self, row: int) -> tuple[str, str] | None:
        """Return the first field of a case that holds a placeholder, and the placeholder."""
        for field, value in self.fields(row).items():
            if field not in LABELS:
                text = to_text(value)
                if mark := next((mark for mark in self.placeholders if mark in text), None):
                    return field, mark
        return None

    def refuse_masked(self) -> None:
        """Raise `InputError` if some case has a placeholder in place of its text."""
        rows = [row for row in range(len(self)) if self.masked(row)] if self.placeholders else []
        if rows and (first := self.masked(rows[0])):
            more = f" So have {len(rows) - 1:,} more." if rows[1:] else ""
            raise InputError(
                f"Case {self.ids[rows[0]]!r} has {first[1]} in its {first[0]}, in place of text that was "
                f"masked when its run was saved.{more} A placeholder cannot be run or graded. Use the "
                "original cases, or put the text back with update() on what load_cases returns."
            )

    def by_field(self) -> dict[str, list[Any]]:
        """Return every column but the ids."""
        return {"input": self.inputs, "expected_output": self.expected, **self.columns}

    def fields(self, row: int) -> dict[str, Any]:
        """Return the fields that one case sets, apart from its id. They are not copies."""
        return {field: column[row] for field, column in self.by_field().items() if column[row] is not None}

    def get(self, field: str, row: int) -> Any:
        """Return one optional field of one case, or None if it is not set."""
        column = self.columns.get(field)
        return None if column is None else column[row]

    def case[C: Case](self, row: int, kind: type[C], **overrides: Any) -> C:
        """Build the case at `row`, as a copy that its holder is free to change."""
        given = {"id": self.ids[row], "input": self.inputs[row], "expected_output": self.expected[row]}
        for field, column in self.columns.items():
            if column[row] is not None:
                given[field] = column[row]
        given.update(overrides)
        values = _DEFAULTS.copy()
        for field, empty in _CONTAINERS:
            values[field] = empty()
        for field, value in given.items():
            values[field] = detach(value)
        case = kind.__new__(kind)
        state = {"__dict__": values, "__pydantic_fields_set__": set(given)}
        if self.placeholders and self.masked(row):  # so that it is still known in a list of cases
            state["__pydantic_private__"] = {_MASKED: self.placeholders}
        case.__setstate__(state)
        return case

    def take(self, rows: Iterable[int], name: str | None = None) -> Self:
        """Return the cases at `rows`, with the ids they have here."""
        rows = list(rows)
        whole: list[list[Any]] = [self.inputs, self.expected, self.ids, *self.columns.values()]
        inputs, expected, ids, *others = ([column[row] for row in rows] for column in whole)
        columns = dict(zip(self.columns, others))
        part = type(self)(inputs, expected, ids, columns, name or self.name, self.has_ids)
        part.placeholders = self.placeholders
        return part

    @functools.cached_property
    def digest(self) -> str:
        """Twelve hex digits that change when any case does."""
        columns = {"id": self.ids, **self.by_field()}
        return digest(
            {
                field: [value if value is None or type(value) is str else jsonable(value) for value in column]
                for field, column in columns.items()
            }
        )

    def __len__(self) -> int:
        return len(self.inputs)

    @overload
    def __getitem__(self, index: int) -> Case: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Case | Self:
        return self.take(range(len(self))[index]) if isinstance(index, slice) else self.case(index, Case)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, CaseSet | list) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self):,} cases from {self.name}>"


def placeholders_of(cases: Iterable[Case]) -> tuple[str, ...]:
    """Return the placeholders that cases from a saved run may have in place of their text."""
    notes = filter(None, [case.__pydantic_private__ for case in cases])
    return tuple({mark: None for note in notes for mark in note.get(_MASKED, ())})


def refuse_repeated_ids(ids: Sequence[int | str], source: str) -> None:
    """Raise `InputError` if two ids are the same. `1` and `"1"` are the same id."""
    texts = list(map(str, ids))
    if len(set(texts)) < len(texts):
        repeated = next(text for text, count in Counter(texts).items() if count > 1)
        first, second = [place for place, text in enumerate(texts, 1) if text == repeated][:2]
        raise InputError(f"{source}: cases {first} and {second} have the same id, {repeated!r}.")
