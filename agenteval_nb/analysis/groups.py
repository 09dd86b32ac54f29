"""Putting a run's trials into groups: by tag, by tool, or by the values of columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow.compute as pc

from .._util.errors import InputError, suggestion
from ..tables.columns import runs_from
from ..tables.tables import Tables
from .intervals import group_means

UNTAGGED = "(untagged)"
NO_TOOL = "(no tool)"


@dataclass
class Grouping:
    """Groups whose members are cases. A case can be in several, and with only some of its trials.

    Attributes:
        names: What the grouping is by.
        labels: For each group, its value, or a tuple of values if there are several names.
        case, group: For each member, the case's row and the group's place in `labels`.
        trial, member: Where cases are split between groups: pairs of a trial's position and its member.
    """

    names: list[str]
    labels: list[Any]
    case: np.ndarray
    group: np.ndarray
    trial: np.ndarray | None = None
    member: np.ndarray | None = None

    def member_means(self, trial_values: np.ndarray, case_means: np.ndarray) -> np.ndarray:
        """Return each member's mean over its trials, given the same values by trial and by case."""
        if self.trial is None or self.member is None:
            return case_means[self.case]
        return group_means(self.member, trial_values[self.trial], len(self.case))[0]

    def count(self, positions: np.ndarray, tables: Tables) -> np.ndarray:
        """Return, for each group, how many of some trials are in it."""
        if self.trial is None or self.member is None:
            of_member = np.bincount(tables.rows[positions], minlength=len(tables.cases))[self.case]
        else:
            of_member = np.bincount(self.member[np.isin(self.trial, positions)], minlength=len(self.case))
        return np.bincount(self.group, of_member, len(self.labels)).astype(np.int64)

    def trials_of(self, label: object, tables: Tables) -> np.ndarray:
        """Return, for each trial, whether it is in a group of that label. Several may have the same."""
        members = np.array([other == label for other in self.labels], bool)[self.group]
        if self.trial is None or self.member is None:
            return np.bincount(self.case[members], minlength=len(tables.cases)).astype(bool)[tables.rows]
        return np.bincount(self.trial[members[self.member]], minlength=len(tables.trials)).astype(bool)


def grouping(tables: Tables, by: str | Sequence[str]) -> Grouping:
    """Group by `tag`, by `tool`, by a column of the trials table, or by a list of those."""
    names = [by] if isinstance(by, str) else list(by)
    if names in (["tag"], ["tags"]):
        return _by_tag(tables)
    if not names:
        raise InputError("by= needs at least one column.")
    labels, trial, group = _pairs(tables, names[0])
    for depth, name in enumerate(names[1:]):
        labels, trial, group = _cross(
            ([label if depth else (label,) for label in labels], trial, group), _pairs(tables, name)
        )
    return trial_groups(tables, names, labels, trial, group)


def trial_groups(
    tables: Tables, names: list[str], labels: list[Any], trial: np.ndarray, group: np.ndarray
) -> Grouping:
    """Return the grouping of finished trials, given pairs of a trial's position and a label's place."""
    finished = ~tables.has_status("cancelled")[trial]
    trial, group = trial[finished], group[finished]
    members, member = np.unique(tables.rows[trial] * max(len(labels), 1) + group, return_inverse=True)
    case, group = np.divmod(members, max(len(labels), 1))
    return Grouping(names, labels, case, group, trial, member)


def _by_tag(tables: Tables) -> Grouping:
    tags = tables.tags
    labels, case, group = list(tags.names), tags.case, tags.tag
    if labels and [] in tags.sets:
        bare = np.flatnonzero(tags.set_of_case == tags.sets.index([]))
        case, group = np.concatenate([case, bare]), np.concatenate([group, np.full(len(bare), len(labels))])
        labels.append(UNTAGGED)
    present = tables.case_trials[case] > 0
    return Grouping(["tag"], labels, case[present], group[present])


Pairs = tuple[list[Any], np.ndarray, np.ndarray]


def _pairs(tables: Tables, name: str) -> Pairs:
    """Return the labels of one grouping, and pairs of a trial's position and a label's place."""
    if name in ("tag", "tags"):
        tags = _by_tag(tables)
        trial, member = _join(tables.rows, tags.case)
        return tags.labels, trial, tags.group[member]
    table = tables.trials_table
    if name == "tool" and (name not in table.column_names or tables.usage.tool_calls.any()):
        return _tools(tables)
    if name not in table.column_names:
        choices = ["tag", "tool", *table.column_names]
        raise InputError(f"There is no column {name!r} to group by.{suggestion(name, choices)}")
    column = table[name].combine_chunks()
    values = pc.unique(column).sort()
    codes = pc.index_in(column, values, skip_nulls=False).to_numpy(zero_copy_only=False)
    return values.to_pylist(), np.arange(len(column)), codes.astype(np.int64)


def _tools(tables: Tables) -> Pairs:
    used = [
        {span.name for span in trial.spans if span.kind == "tool"} or {NO_TOOL} for trial in tables.trials
    ]
    labels = sorted(set().union(*used), key=lambda name: (name == NO_TOOL, name))
    place = {name: at for at, name in enumerate(labels)}
    trial = np.repeat(np.arange(len(used)), [len(names) for names in used]).astype(np.int64)
    return labels, trial, np.array([place[name] for names in used for name in names], np.int64)


def _join(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return every pair of places at which the two arrays hold the same key."""
    order = np.argsort(right, kind="stable")
    first, last = np.searchsorted(right[order], left, "left"), np.searchsorted(right[order], left, "right")
    return np.repeat(np.arange(len(left)), last - first), order[runs_from(first, last - first)]


def _cross(outer: Pairs, inner: Pairs) -> Pairs:
    left, right = _join(outer[1], inner[1])
    width = max(len(inner[0]), 1)
    codes, group = np.unique(outer[2][left] * width + inner[2][right], return_inverse=True)
    labels = [(*outer[0][code // width], inner[0][code % width]) for code in codes.tolist()]
    return labels, outer[1][left], group
