"""Cases that share their luck: repeats of one case, and those with one value of `clustered_by`."""

import itertools
import json
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
lazy from scipy.sparse import coo_matrix
lazy from scipy.sparse.csgraph import connected_components

from .._util.errors import OptionError, suggestion
from .._util.secrets import PLACEHOLDER, REDACTED
from .._util.values import jsonable, to_text
from ..model.caseset import CaseSet

_PLAIN = {str, int, float, type(None)}
_KEPT_APART = re.compile(r" #\d+$|\]#[a-p]{10}")
_encode = json.JSONEncoder(sort_keys=True, default=jsonable).encode


def cluster_column(cases: CaseSet, name: str) -> list[object]:
    """Return each case's value of the column that `clustered_by` names, or None where it has none.

    Raises:
        OptionError: If no case has a value in that column, or placeholders have made its values alike.
    """
    values = _column(cases, name)
    if any(_is_hidden(value, (PLACEHOLDER, *REDACTED)) for value in set(map(_key, values))):
        raise OptionError(
            f"clustered_by={name!r}, but that column holds placeholders such as [EMAIL], so its groups "
            "cannot be told apart. Give clustered_by to the run that has the original cases."
        )
    return values


def _column(cases: CaseSet, name: str) -> list[object]:
    metadata = [row or {} for row in cases.columns.get("metadata", ())]
    fields = {"category": cases.columns.get("category", []), "input": cases.inputs}
    for values in ([row.get(name) for row in metadata], fields.get(name, [])):
        if not all(map(_is_missing, values)):
            return values
    known = [*dict.fromkeys(str(key) for row in metadata for key in row if key != name)]
    known += [field for field, values in fields.items() if any(values)]
    raise OptionError(
        f"clustered_by={name!r}, but no case has a value in such a column.{suggestion(name, known)} "
        f"The columns are: {', '.join(known[:20]) or 'none'}."
    )


def clusters_of(cases: CaseSet, clustered_by: str | None, redacted: bool) -> np.ndarray | None:
    """Return a number for each case that its whole cluster shares, or None if every case is alone."""
    clusters = _repeats(cases, (PLACEHOLDER, *(REDACTED if redacted else ())))
    if clustered_by is None:
        return clusters
    try:
        values = _column(cases, clustered_by)
    except OptionError:  # the column was dropped from the cases that are left
        return clusters
    codes = _codes(values)
    one_of_each = dict(zip(codes.tolist(), values)).values()
    missing = np.array(list(map(_is_missing, one_of_each)), bool)[codes]
    own = np.arange(len(cases)) if clusters is None else clusters
    return _numbered(np.where(missing, own + len(cases), codes))


def number_hidden_groups(before: Mapping[str, Any], after: Mapping[str, Any], name: str) -> None:
    """Number the values of the `clustered_by` column that masking or redaction changed, as in `[EMAIL] #3`.

    Groups then stay apart. A digest would do that too, but a value could be guessed from it.

    Args:
        before, after: Cases as they are stored, by column. `after` is changed.
    """
    numbers: dict[Hashable, int] = {}

    def numbered(old: object, new: object) -> object:
        return new if old == new else f"{to_text(new)} #{numbers.setdefault(_key(old), len(numbers) + 1)}"

    rows = [pair for pair in zip(before.get("metadata", ()), after.get("metadata", ())) if pair[0]]
    named = [(old[name], new) for old, new in rows if not _is_missing(old.get(name)) and name in new]
    for value, row in named:
        row[name] = numbered(value, row[name])
    # Inputs without ids are kept apart already.
    if not named and name in before and (name == "category" or (name == "input" and before["has_ids"])):
        after[name][:] = map(numbered, before[name], after[name])


def _is_hidden(value: object, placeholders: Sequence[str]) -> bool:
    text = "" if isinstance(value, int | float) else str(value)
    return "[" in text and any(mark in text for mark in placeholders) and not _KEPT_APART.search(text)


def joined(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """Return the clusters of cases that are together in either of two ways of clustering them."""
    if first is None or second is None or np.array_equal(first, second):
        return second if first is None else first
    offset = int(first.max()) + 1
    size = offset + int(second.max()) + 1
    links = coo_matrix((np.ones(len(first), bool), (first, second + offset)), (size, size))
    return connected_components(links, directed=False)[1][first].astype(np.int64)


def _repeats(cases: CaseSet, placeholders: Sequence[str]) -> np.ndarray | None:
    """Cluster the cases that are equal in all but their id and name.

    A case without an input, or whose input was masked, is not known to equal any other.
    """
    try:
        if len(set(cases.inputs)) == len(cases):
            return None
    except TypeError:
        pass
    rows, codes = np.arange(len(cases)), np.zeros(len(cases), np.int64)
    others = [column for name, column in cases.columns.items() if name != "name"]
    for column in (cases.inputs, cases.expected, *others):
        values = [column[row] for row in rows.tolist()]
        codes = np.unique(codes * len(rows) + _codes(values), return_inverse=True)[1]
        repeated = np.bincount(codes)[codes] > 1
        rows, codes = rows[repeated], codes[repeated]
        if not len(rows):
            return None
    _, firsts, codes = np.unique(codes, return_index=True, return_inverse=True)
    stated = np.array([_is_stated(cases, row, placeholders) for row in rows[firsts].tolist()], bool)[codes]
    clusters = np.arange(len(cases))
    clusters[rows[stated]] = rows[firsts][codes[stated]]
    return _numbered(clusters)


def _is_stated(cases: CaseSet, row: int, placeholders: Sequence[str]) -> bool:
    asked = cases.get("simulated_user", row) or cases.inputs[row]
    return not _is_missing(asked) and not any(mark in to_text(asked) for mark in placeholders)


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, str | float) and (value == "" or value != value))


def _key(value: object) -> Hashable:
    if type(value) in _PLAIN:
        return value
    try:
        return (_encode(value),)
    except TypeError, ValueError, RecursionError:
        return (to_text(value),)


def _codes(values: Sequence[object]) -> np.ndarray:
    keys = values if set(map(type, values)) <= _PLAIN else list(map(_key, values))
    codes = dict(zip(dict.fromkeys(keys), itertools.count()))
    return np.fromiter(map(codes.__getitem__, keys), np.int64, len(keys))


def _numbered(clusters: np.ndarray) -> np.ndarray | None:
    distinct, codes = np.unique(clusters, return_inverse=True)
    return None if len(distinct) == len(codes) else codes
