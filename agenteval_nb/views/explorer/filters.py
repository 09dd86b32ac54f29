"""Which of a run's trials meet the explorer's filters, and in what order."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pydantic

from ..._util.errors import InputError
from ..._util.values import encodable, to_text
from ...analysis.calibration import failed_by
from ...analysis.classes import Confusion, evident_confusion
from ...analysis.failure_groups import FailureGroup, group_failures
from ...analysis.groups import Grouping, grouping, trial_groups
from ...analysis.measure import scorer_measures
from ...analysis.slices import Slice, find_slices
from ...model.trial import STATUSES, Trial
from ...tables.columns import text_column
from ...tables.tables import Tables
from ..report import why_failed
from ..scales import Wording
from ..words import count, dollars, duration
from .source import MAX_CHOICES, one_of
from .texts import name

_MOST_EXACT_NUMBERS = 12
_RANGES = 5
FILTERS = ("status", "tag", "scorer", "group", "slice", "where", "cell")  # what `Finder.meeting` knows
_FIELDS = ("category", "attempt", "failure_type", "tool_calls", "latency_ms", "cost_usd")


class Filters(pydantic.BaseModel, extra="forbid"):
    """What a trial must meet to be listed, and the list's order. `RunExplorer` describes each."""

    status: str = "failures"
    search: str = pydantic.Field("", max_length=1000)
    tag: str | None = None
    scorer: str | None = None
    group: int | str | None = None
    slice: str | None = None
    where: dict[str, object] = {}
    cell: list[str] | None = None
    sort: str = "case"


def is_set(value: object) -> bool:
    """Whether a filter's value turns it on. The id 0 does."""
    return bool(value) or value == 0


class Order(NamedTuple):
    """A way to sort: its name in a menu, each trial's value, its direction, and how a value reads."""

    label: str
    values: np.ndarray
    sign: int
    words: Callable[[float], str]


class Finder:
    """Applies filters to one run. What takes long to work out is kept."""

    def __init__(self, tables: Tables) -> None:
        self.tables = tables
        self._groupings: dict[str, Grouping] = {}
        self._latest: tuple[Filters, np.ndarray] | None = None

    @cached_property
    def groups(self) -> list[FailureGroup]:
        """The failures that look alike."""
        return group_failures(self.tables)

    @cached_property
    def slices(self) -> list[Slice]:
        """The cases that fail more than chance explains."""
        return find_slices(self.tables)

    @cached_property
    def confusion(self) -> Confusion | None:
        """The classes, if the references are a few labels."""
        return evident_confusion(self.tables)

    def classes(self) -> Confusion:
        """Return `confusion`, for a request that needs it."""
        if self.confusion is None:
            raise InputError("The run's references are not a few labels, so it has no classes to show.")
        return self.confusion

    @cached_property
    def common_tags(self) -> list[str]:
        """The tags that a menu offers."""
        tags = self.tables.tags
        return [
            tags.names[at] for at in np.sort(np.argsort(-np.bincount(tags.tag), kind="stable")[:MAX_CHOICES])
        ]

    @cached_property
    def columns(self) -> list[str]:
        """What is worth grouping by: tags, tools, and the fields and metadata that have any value."""
        tables, table = self.tables, self.tables.trials_table
        traced = bool(tables.usage.tool_calls.any())
        useless = {"attempt": tables.experiment.attempts < 2, "tool_calls": not traced}
        names = ["tag"] * bool(tables.tags.names) + ["tool"] * traced
        for column in (*tables.metadata_names.values(), *_FIELDS):
            if table[column].null_count < len(table) and not useless.get(column):
                names.append(column)
        return list(dict.fromkeys(names))

    @cached_property
    def orders(self) -> dict[str, Order]:
        """The ways to sort other than by case, where the run has values for them."""
        tables, usage = self.tables, self.tables.usage
        orders = {
            "latency": Order("Slowest first", tables.latency, -1, duration),
            "cost": Order("Costliest first", usage.cost, -1, dollars),
            "tool_calls": Order("Most tool calls", usage.tool_calls, -1, lambda n: count(int(n), "call")),
        }
        orders = {key: order for key, order in orders.items() if (order.values > 0).any()}
        for one in scorer_measures(tables):
            label = f"{'Lowest' if one.sign > 0 else 'Highest'} {name(one.name)}"
            orders[f"score:{one.name}"] = Order(label, one.values, one.sign, Wording(one).value)
        return orders

    def grouping(self, by: str) -> Grouping:
        """Return the groups by a column, with text labels. A column of many numbers is cut into ranges."""
        if by not in self._groupings:
            groups = self._ranges(by) or grouping(self.tables, by)
            if by != "tag":
                groups.labels = list(map(name, groups.labels))
            self._groupings[by] = groups
        return self._groupings[by]

    def _ranges(self, by: str) -> Grouping | None:
        tables = self.tables
        column = tables.trials_table[by] if by in tables.trials_table.column_names else pa.array([])
        numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
        if by in ("tag", "tool") or not numeric or pc.count_distinct(column).as_py() <= _MOST_EXACT_NUMBERS:
            return None
        values = column.cast(pa.float64(), safe=False).to_numpy()
        cuts = np.unique(np.nanquantile(values, np.arange(1, _RANGES) / _RANGES, method="lower"))
        ends = next(
            texts for digits in range(3, 18) if len(set(texts := _rounded(cuts, digits))) == len(cuts)
        )
        cuts = np.array([float(end.replace(",", "")) for end in ends])  # so that the labels are true
        between = [f"over {low}, up to {high}" for low, high in zip(ends, ends[1:])]  # noqa: RUF007
        labels = [f"up to {ends[0]}", *between, f"over {ends[-1]}", name(None)]
        group = np.where(np.isnan(values), len(labels) - 1, np.searchsorted(cuts, values))
        return trial_groups(tables, [by], labels, np.arange(len(values)), group)

    def meeting(self, field: str, value: object) -> np.ndarray:
        """Return, for each trial, whether it meets one filter other than the search.

        Raises:
            InputError: If the run has no such status, tag, scorer, group, slice or column.
        """
        tables = self.tables
        if field == "status":
            one_of("status", value, ("failures", "all", *STATUSES))
            return tables.failed if value == "failures" else tables.has_status(str(value)) | (value == "all")
        if field == "scorer":
            return failed_by(tables, str(value))
        if field == "slice":
            slices = {found.name: found for found in self.slices}
            return slices[one_of("slice", str(value), slices)].trials(tables)
        if field == "group":
            return np.bincount(self.groups[self.group_id(value)].trials, minlength=len(tables.trials)) > 0
        if field == "cell":
            return self._in_cell(value)
        wanted = value if isinstance(value, dict) else {"tag": value}
        return np.all([self._in_group(by, label) for by, label in wanted.items()], axis=0)

    def group_id(self, group: object) -> int:
        """Return a failure group's row in `failure_groups()`, given that or its description."""
        if isinstance(group, int):
            return one_of("failure group", group, range(len(self.groups)))
        described = [found.description for found in self.groups]
        one_of("failure group", group, described)
        return described.index(str(group))

    def _in_cell(self, cell: object) -> np.ndarray:
        if not isinstance(cell, list | tuple) or len(cell) != 2:
            raise InputError(f"cell is the class expected and the one answered, but got {cell!r}.")
        found = self.classes()
        row = found.classes.index(one_of("class", str(cell[0]), found.classes))
        column = found.columns.index(one_of("class", str(cell[1]), found.columns))
        return (found.expected == row) & (found.answered == column)

    def _in_group(self, by: str, label: object) -> np.ndarray:
        groups = self.grouping(by)
        if type(label) in (int, float) and name(label) not in groups.labels:  # a number inside a range
            groups = grouping(self.tables, by)
            return groups.trials_of(one_of(by, label, groups.labels), self.tables)
        label = one_of(by, label if label in groups.labels else name(label), groups.labels)
        return groups.trials_of(label, self.tables)

    def positions(self, filters: Filters) -> np.ndarray:
        """Return the positions of the trials that meet the filters, in order."""
        if self._latest is None or self._latest[0] != filters:
            chosen = self.meeting("status", filters.status)
            for field in FILTERS[1:]:
                if is_set(value := getattr(filters, field)):
                    chosen = chosen & self.meeting(field, value)
            found = self.containing(filters.search, np.flatnonzero(chosen))
            self._latest = filters, self.in_order(found, filters.sort)
        return self._latest[1]

    def in_order(self, positions: np.ndarray, sort: str) -> np.ndarray:
        """Return the positions sorted, with trials that lack the value last."""
        if sort == "case":
            return positions
        order = self.orders[one_of("sort", sort, ["case", *self.orders])]
        return positions[np.argsort(order.values[positions] * order.sign, kind="stable")]

    def containing(self, text: str, positions: np.ndarray) -> np.ndarray:
        """Return those trials whose id, input, reference, output, failure, messages or steps hold a text."""
        text, tables = encodable(text.strip()), self.tables
        if not text or not len(positions):
            return positions
        table = tables.trials_table
        # A live run's attempts share their case's texts, so only the first of each is read.
        first = np.diff(tables.rows[positions], prepend=-1) != 0
        first |= not tables.experiment.live
        found = _holding(table.select(["case_id", "input", "expected"]), positions[first], text)
        found = found[np.cumsum(first) - 1]
        own = ["output", "error", *["answer"] * bool(tables.experiment.extract)]
        found[~found] = _holding(table.select(own), positions[~found], text)
        if self._said is not None:
            found[~found] = _holding(self._said, positions[~found], text)
        if any(tables.trials[at].spans for at in tables.usage.traced):
            spans = tables.spans_table
            owners = np.searchsorted(tables.trial_ids, spans["trial_id"].to_numpy())
            steps = np.flatnonzero(np.isin(owners, positions[~found], kind="table"))
            hits = steps[_holding(self._steps, steps, "".join(text.split()))]
            found |= np.isin(positions, owners[hits], kind="table")
        return positions[found]

    @cached_property
    def _said(self) -> pa.Table | None:
        """Each trial's conversation, and the words in which a missing answer is explained."""
        texts = [
            _said_in(trial) if trial.transcript or trial.failure_type else None
            for trial in self.tables.trials
        ]
        return pa.table({"said": text_column(texts)}) if any(texts) else None

    @cached_property
    def _steps(self) -> pa.Table:
        """The steps' texts without white space, since their JSON is laid out afresh for reading."""
        spans, fields = self.tables.spans_table, ("name", "input", "output")
        return pa.table({field: pc.replace_substring_regex(spans[field], r"\s+", "") for field in fields})


def _said_in(trial: Trial) -> str:
    messages = [to_text(message.get("content") or "") for message in trial.transcript or ()]
    return "\n".join([why_failed(trial) if trial.failure_type else "", *messages])


def _holding(table: pa.Table, rows: np.ndarray, text: str) -> np.ndarray:
    """Return, for some rows, whether any column holds the text, ignoring letter case."""
    found = np.zeros(len(rows), bool)
    for column in table.columns:
        numbers = pa.types.is_integer(column.type)
        if not len(rows) or column.null_count == len(column) or (numbers and text.strip("-0123456789")):
            continue
        values = column.take(rows).cast(pa.large_string())
        if text.isascii():  # several times faster than the regular expression that ignore_case makes
            matches = pc.match_substring(pc.ascii_lower(values), text.lower())
        else:
            matches = pc.match_substring(values, text, ignore_case=True)
        found |= matches.fill_null(False).to_numpy()
    return found


def _rounded(values: np.ndarray, digits: int) -> list[str]:
    return [
        f"{value:,.0f}" if value.is_integer() else np.format_float_positional(value, digits, True, False, "-")
        for value in values.tolist()
    ]
