"""The four tables of a run. Each one's columns and types are declared here and nowhere else."""

import operator
from functools import cached_property

import numpy as np
import pyarrow as pa
lazy import pandas as pd

from .._util.errors import InputError, suggestion
from ..model.score import Score
from ..model.span import Span
from ..model.trial import STATUSES
from .arrays import Arrays
from .columns import (
    POOL,
    TEXT,
    float_column,
    metadata_columns,
    nulls,
    number_column,
    record_columns,
    take,
    text_column,
    typed_column,
)
from .trust import Doubt, doubts_about

TABLES = ("trials", "cases", "scores", "spans")


class Tables(Arrays):
    """A run as Arrow tables."""

    @cached_property
    def doubts(self) -> list[Doubt]:
        """Every reason not to rely on the run."""
        return doubts_about(self)

    def table(self, name: str) -> pa.Table:
        """Return the table `trials`, `cases`, `scores` or `spans`."""
        if name not in TABLES:
            raise InputError(
                f"There is no table {name!r}.{suggestion(name, TABLES)} Use {', '.join(TABLES)}."
            )
        return getattr(self, f"{name}_table")

    @cached_property
    def case_ids(self) -> pa.Array:
        """For each case, its id: a number if all of them are, and otherwise text."""
        return typed_column(self.cases.ids)

    @cached_property
    def case_inputs(self) -> pa.Array:
        """For each case, its input as text."""
        return text_column(self.cases.inputs)

    @cached_property
    def case_expected(self) -> pa.Array:
        """For each case, its reference as text."""
        return text_column(self.cases.expected)

    @cached_property
    def has_own_metadata(self) -> bool:
        """Whether some recorded attempt has other metadata than its case."""
        return not self.experiment.live and any(trial.own_metadata is not None for trial in self.trials)

    @cached_property
    def _trial_metadata(self) -> dict[str, pa.Array]:
        if self.has_own_metadata:
            return metadata_columns([trial.metadata for trial in self.trials])
        return {key: take(column, self.rows) for key, column in self.case_metadata.items()}

    @property
    def metadata_names(self) -> dict[str, str]:
        """For each key of the metadata, the name of its column in the trials table."""
        return dict(zip(reversed(self._trial_metadata), reversed(self.trials_table.column_names)))

    @cached_property
    def case_metadata(self) -> dict[str, pa.Array]:
        """For each key of the cases' metadata, a column with a value for each case."""
        return metadata_columns(self.cases.columns.get("metadata", ()))

    def _labels(self, rows: np.ndarray) -> dict[str, pa.Array]:
        category = self.cases.columns.get("category")
        return {
            "category": nulls(len(rows), TEXT) if category is None else take(text_column(category), rows),
            "tags": take(pa.array(self.tags.sets, pa.list_(pa.string())), self.tags.set_of_case[rows]),
        }

    def _of_case(self, field: str, by_case: pa.Array) -> pa.Array:
        """Return a text that trials take from their case, unless they were recorded with their own."""
        if not self.experiment.live and self.experiment.attempts > 1:
            return text_column([getattr(trial, field) for trial in self.trials])
        one_each = np.array_equal(self.rows, np.arange(len(self.cases)))
        return by_case if one_each else take(by_case, self.rows)

    def _sparse(self, field: str) -> pa.Array:
        """Return a text that only failures have."""
        at = np.flatnonzero(self.has_status("failed", "error", "timed_out", "cancelled"))
        texts = text_column(list(map(operator.attrgetter(field), map(self.trials.__getitem__, at.tolist()))))
        if texts.null_count == len(texts):
            return nulls(len(self.trials), TEXT)
        places = np.full(len(self.trials), -1)
        places[at] = np.arange(len(at))
        return texts.take(pa.array(places, mask=places < 0))

    @cached_property
    def trials_table(self) -> pa.Table:
        """One row for each trial."""
        trials, rows, usage = self.trials, self.rows, self.usage
        output = text_column([trial.output for trial in trials])
        columns = {
            "trial_id": pa.array(self.trial_ids),
            "case_id": take(self.case_ids, rows),
            "attempt": pa.array(np.array([trial.attempt for trial in trials], np.int64)),
            "status": take(pa.array(STATUSES, TEXT), self.status),
            "passed": number_column(self.passed, pa.bool_()),
            "input": self._of_case("input", self.case_inputs),
            "expected": self._of_case("expected", self.case_expected),
            "output": output,
            "answer": text_column([trial.answer for trial in trials]) if self.experiment.extract else output,
            **self._labels(rows),
            "failure_type": self._sparse("failure_type"),
            "error": self._sparse("error"),
            "latency_ms": number_column(self.latency),
            "waited_ms": number_column(self.waited_ms),
            "stalled_ms": number_column(self.lost_time("stalled_ms")),
            "cost_usd": number_column(usage.cost),
            "input_tokens": number_column(usage.input_tokens, pa.int64()),
            "output_tokens": number_column(usage.output_tokens, pa.int64()),
            "tool_calls": pa.array(usage.tool_calls),
        }
        _add(columns, "score", {name: number_column(values) for name, values in self.scores.columns.items()})
        _add(columns, "metadata", self._trial_metadata)
        return pa.table(columns)

    @cached_property
    def case_rows(self) -> np.ndarray:
        """The rows of the cases that belong to this run, or to this subset of one."""
        return np.unique(self.rows) if self.experiment.subset else np.arange(len(self.cases))

    @cached_property
    def cases_table(self) -> pa.Table:
        """One row for each case. It has passed if all of its attempts did."""
        rows = self.case_rows
        passed = np.where(np.isnan(self.case_passed), np.nan, self.case_passed == 1)
        columns = {
            "case_id": take(self.case_ids, rows),
            "input": self.case_inputs.take(rows),
            "expected": self.case_expected.take(rows),
            **self._labels(rows),
            "trials": pa.array(self.case_trials[rows]),
            "passed": number_column(passed[rows], pa.bool_()),
            "pass_rate": number_column(self.case_passed[rows]),
            "latency_ms": number_column(self.case_means(self.finished_latency)[rows]),
            "cost_usd": number_column(self.case_means(self.usage.cost)[rows]),
        }
        _add(columns, "score", {name: number_column(means[rows]) for name, means in self.case_scores.items()})
        _add(columns, "metadata", {key: column.take(rows) for key, column in self.case_metadata.items()})
        return pa.table(columns)

    @cached_property
    def scores_table(self) -> pa.Table:
        """One row for each score of each trial. A skipped score is null, as is a crash on an open scale."""
        scores = self.scores.distinct
        columns = record_columns(scores, Score)
        columns["value"] = float_column(
            [
                None if s.skipped or (s.metadata and s.stands_for and s.scale.worst is None) else s.value
                for s in scores
            ]
        )
        table = pa.table(columns).take(self.scores.which)
        return table.add_column(0, "trial_id", pa.array(self.trial_ids[self.scores.owner]))

    @cached_property
    def spans_table(self) -> pa.Table:
        """One row for each step, those of judges and simulated users included."""
        sizes = np.array([len(trial.spans) + len(trial.side_spans) for trial in self.trials], np.int64)
        spans = [span for trial in self.trials for span in trial.spans + trial.side_spans]
        owners, durations = (
            np.repeat(self.trial_ids, sizes),
            float_column([span.duration_ms for span in spans]),
        )
        return pa.table(
            {"trial_id": pa.array(owners), **record_columns(spans, Span), "duration_ms": durations}
        )

    def frame(self, name: str = "trials", positions: np.ndarray | None = None) -> pd.DataFrame:
        """Return a table, or some of its rows, as a new DataFrame in which `tags` holds lists."""
        table = self.table(name) if positions is None else self.table(name).take(positions)
        types: dict[pa.DataType, object] = (
            {pa.bool_(): pd.BooleanDtype()} if name in ("trials", "cases") else {}
        )
        if "tags" not in table.column_names:
            return table.to_pandas(types_mapper=types.get)
        frame = table.drop_columns("tags").to_pandas(POOL, types_mapper=types.get)
        rows = self.rows if name == "trials" else self.case_rows
        lists = np.fromiter(map(list, self.tags.sets), object, len(self.tags.sets))
        tags = lists[self.tags.set_of_case[rows if positions is None else rows[positions]]]
        frame.insert(table.column_names.index("tags"), "tags", pd.Series(tags, dtype=object))
        return frame


def _add(columns: dict[str, pa.Array], prefix: str, more: dict[str, pa.Array]) -> None:
    """Add columns under their own names, or prefixed where a name is taken."""
    for name, column in more.items():
        while name in columns:
            name = f"{prefix}_{name}"
        columns[name] = column
