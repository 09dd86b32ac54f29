"""Changes to cases made in the explorer. They are kept by whoever made them, and applied to a copy."""

import json
import tempfile
from pathlib import Path

import pydantic

from ..._util.errors import InputError
from ...datasets.editing import EditableCases
from ...datasets.load import load_cases
from ...model.caseset import CaseSet
from .inputs import Previews
from .replies import CaseFile, EditedCase
from .texts import line, name


class CaseEdit(pydantic.BaseModel, extra="forbid"):
    """What was done to one case.

    Attributes:
        expected: The corrected reference, as it was typed.
        tags: The tags to add.
        collected: Whether the case was added to the set of collected cases.
    """

    expected: str | None = None
    tags: list[str] = []
    collected: bool = False


Edits = dict[int, CaseEdit]  # by the case's row
_EDITS = pydantic.TypeAdapter(Edits)


def checked_edits(edits: object, cases: CaseSet) -> Edits:
    """Return edits in the order of their cases, if the run has those."""
    try:
        checked = dict(sorted(_EDITS.validate_python(edits).items()))
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"edits: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    if strangers := [row for row in checked if not 0 <= row < len(cases)]:
        raise InputError(f"edits: the run has no case at row {strangers[0]}.")
    return checked


def _reference(typed: str, old: object) -> object:
    """Return typed text as a reference. One that was a number, a list or an object is read as JSON."""
    if not typed.strip():
        return None
    if old is None or isinstance(old, str):
        return typed
    try:
        return json.loads(typed)
    except ValueError, RecursionError:
        if isinstance(old, list | dict):
            raise InputError("This reference is a list or an object, so write it as JSON.") from None
        return typed


def edited(cases: CaseSet, edits: Edits) -> EditableCases:
    """Return all the cases, with the corrected references and the added tags."""
    changed = load_cases(cases)
    for row, edit in edits.items():
        fields: dict[str, object] = {}
        if edit.expected is not None:
            fields["expected"] = _reference(edit.expected, cases.expected[row])
        if edit.tags:
            fields["tags"] = list(dict.fromkeys([*(cases.get("tags", row) or ()), *edit.tags]))
        if fields:
            changed = changed.update(cases.ids[row], **fields)
    return changed


def collected(cases: CaseSet, edits: Edits) -> EditableCases:
    """Return the cases that were added to the set, with their edits."""
    return edited(cases, edits).take([row for row, edit in edits.items() if edit.collected])


def describe(cases: CaseSet, edits: Edits, previews: Previews) -> list[EditedCase]:
    """Return what each edit changes."""
    return [
        {
            "row": row,
            "case": name(cases.ids[row]),
            "input": previews.line(cases.inputs[row], row),
            "expected": None
            if edit.expected is None
            else (line(cases.expected[row]), line(_reference(edit.expected, cases.expected[row]))),
            "tags": list(map(name, edit.tags)),
            "collected": edit.collected,
        }
        for row, edit in edits.items()
    ]


def case_file(cases: EditableCases, file_name: str) -> CaseFile:
    """Return cases as `save` would write them."""
    with tempfile.TemporaryDirectory() as folder:
        cases.save(path := Path(folder, file_name))
        return {"name": file_name, "text": path.read_text(encoding="utf-8")}
