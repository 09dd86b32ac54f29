"""`Results`: what every entry point returns."""

import dataclasses
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pyarrow as pa
lazy import pandas as pd

from .._util.errors import InputError
from .._util.files import write_file
from ..analysis import breakdown
from ..analysis.calibration import GivenLabels, labels_in
from ..analysis.classes import MACRO_F1, Confusion, macro_f1
from ..analysis.failure_groups import failure_groups_frame
from ..analysis.gates import findings
from ..analysis.measure import find_measure, passing
from ..analysis.slices import slices_frame
from ..analysis.summary import Summary, summarise
from ..model.configs import GateConfig
from ..model.experiment import Experiment, RunRecord
from ..model.score import Score
from ..model.trial import Trial
from ..options import Accepts, RescoreOptions
from ..scorers.arguments import UserScorerLike
from ..store.json_file import dump_run
from ..store.labels import RunLabels
from ..tables.tables import Tables
from ..views import exports
from ..views.document import Document
from ..views.notebook import analysis_notebook
from ..views.report import first_failures, notices, one_line, run_report, run_title
from ..views.text import printable, render_text
from .comparison import Comparison, pair
from .diagnosis import Calibration, LabelAgreement, labels_frame
from .gate import GateDecision
from .reportable import Reportable
from .sequences import Cases, Trials
from .subsets import Names, choose, subset
lazy from ..store.client import push
lazy from ..views.explorer.page import run_page
lazy from ..views.explorer.run_source import RunSource
lazy from ..views.explorer.widget import RunExplorer
lazy from ..views.figures import RunPlots


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where a `Results` came from.

    Attributes:
        rescore: The entry point that scores a run again.
        db: The database that holds the run, if one does.
        unredacted: With `redact=True`, the run as it was, for rescoring in the process that made it.
    """

    rescore: Callable[[RunRecord, Origin, Iterable[UserScorerLike], RescoreOptions, object], Results]
    db: Path | None = None
    unredacted: RunRecord | None = None


class Results(Reportable):
    """The outcome of a run. It displays as a report, and is true if the run can be trusted and all passed.

    `EvalResult` and `EvaluationReport` are this class. Polars and DuckDB read it as the trials table.
    """

    _suffixes = ".json, .html, .ipynb, .csv, .parquet, .xml, .md or .txt"

    def __init__(self, record: RunRecord, origin: Origin) -> None:
        self._record, self._origin = record, origin
        self._tables, self._labels = Tables(record), RunLabels(record, origin.db)

    @property
    def experiment(self) -> Experiment:
        """How the run was set up, and how it ended."""
        return self._record.experiment

    @property
    def id(self) -> str:
        """The run's id, for `load` and `resume`."""
        return self.experiment.id

    experiment_id = id

    @property
    def name(self) -> str:
        """The run's name."""
        return self.experiment.name

    @property
    def status(self) -> str:
        """`completed`, `running`, `interrupted`, or `stopped` if `stop_early` ended it."""
        return self.experiment.status

    @property
    def pass_rate(self) -> float | None:
        """The mean over cases of the share of attempts that passed. None if no case can pass or fail."""
        return passing(self._tables).mean

    @property
    def interval(self) -> tuple[float, float] | None:
        """The pass rate's 95% interval: Wilson's, or a wider one that holds in a run that stopped early."""
        rate = passing(self._tables).estimate
        return None if rate is None else (rate.low, rate.high)

    @property
    def counts(self) -> dict[str, int]:
        """The number of trials of each status, and of those `not_run`."""
        return dict(self._tables.counts)

    @property
    def cost(self) -> float | None:
        """The agent's cost in dollars, or None if unknown. `summary.spend` has judges and simulators."""
        return self._tables.usage.total

    @cached_property
    def summary(self) -> Summary:
        """Everything that the report shows, as a JSON-ready dict whose keys also read as attributes."""
        return summarise(self._tables)

    @property
    def trials(self) -> Trials:
        """Every trial, in the order of case and attempt."""
        return Trials(self._tables, np.arange(len(self)))

    @property
    def cases(self) -> Cases:
        """The cases, each with its outcome."""
        return Cases(self._tables)

    @property
    def scores(self) -> list[Score]:
        """Every score of every trial."""
        return [score for trial in self._record.trials for score in trial.scores]

    def failures(self) -> Trials:
        """Return the trials that failed, crashed, timed out, or whose deciding scorer raised."""
        return Trials(self._tables, np.flatnonzero(self._tables.failed))

    def score(self, name: str) -> float | None:
        """Return a scorer's mean over cases, that of `tokens` and the like, or `macro_f1`; or else None."""
        measured = find_measure(self._tables, name)
        if measured is None:
            return macro_f1(self._tables) if name == MACRO_F1 else None
        return None if measured.unknown else measured.mean

    def metrics(self) -> pd.DataFrame:
        """Return each scorer's `mean`, `ci_low`, `ci_high`, and trials `scored`, `errors` and `skipped`.

        `crashed` counts the trials that are outside the mean because its scale has no worst value.
        """
        return breakdown.metrics_frame(self._tables)

    def breakdown(self, by: str | Sequence[str] = "tag", metric: str | None = None) -> pd.DataFrame:
        """Return cases, trials, pass rate, interval and each scorer's mean by `tag`, `tool` or any columns.

        With `metric`, or in a run without a pass rate, the interval is that of the metric's `mean`.
        By `tool`, `within_case_delta` is how much more often an attempt that called the tool passed
        than one at the same case that did not.
        """
        return breakdown.breakdown(self._tables, by, metric=metric).frame()

    def reliability(self) -> pd.DataFrame:
        """Return, by k, the chance that some (`pass_at_k`) and all (`pass_all_k`) of k attempts pass."""
        return breakdown.reliability(self._tables)

    def confusion(self) -> pd.DataFrame:
        """Return the number of trials for each class expected (rows) and answered (columns)."""
        return Confusion(self._tables).frame()

    def classification(self) -> pd.DataFrame:
        """Return each class's `precision`, `recall`, `f1` and `support`."""
        return Confusion(self._tables).figures_frame()

    def where(self, mask: object = None, *, tag: Names = None, status: Names = None) -> Results:
        """Return the results of some of the trials, marked as a subset.

        Args:
            mask: One boolean for each trial, or a function that makes them from the trials frame.
            tag: A tag, or several of which a case needs one.
            status: A status, or several.
        """
        chosen, words = choose(self._tables, mask, tag, status)
        whole = self._origin.unredacted
        origin = dataclasses.replace(self._origin, unredacted=whole and subset(whole, chosen, words))
        return Results(subset(self._record, chosen, words), origin)

    def check(
        self,
        min_pass_rate: float | None = None,
        min_scores: Mapping[str, float] | None = None,
        max_cost: float | None = None,
        max_failures: int | None = None,
        **limits: object,
    ) -> Results:
        """Return these results if they meet the limits. Without limits, all trials must have passed.

        Args:
            min_pass_rate: The lowest pass rate.
            min_scores: The lowest mean of each named scorer, or the lowest `macro_f1`.
            max_cost: The most dollars that the agent may have cost.
            max_failures: The most trials in `failures()`.
            **limits: Any other field of `GateConfig`, such as `max_scores` or `max_unscored`.

        Raises:
            AssertionError: Naming each limit missed and the first failures. A partial run always fails.
        """
        __tracebackhide__ = True
        named = {"min_pass_rate": min_pass_rate, "min_scores": min_scores, "max_total_cost_usd": max_cost}
        every = (*named.items(), ("max_failures", max_failures), *limits.items())
        given = {name: limit for name, limit in every if limit not in (None, {})}
        if given.keys() <= {"max_unscored"}:
            given |= {"min_pass_rate": 1.0, "max_failures": 0}
        unset = {"min_pass_rate": None, "max_judge_unavailable_scores": None}
        config = GateConfig.checked(unset | given, "check()")
        reasons = self._gate(config).reasons
        if reasons:
            failures = first_failures(self._tables)
            listed = printable("\n- ".join([f"{run_title(self.experiment)} fell short:", *reasons]))
            raise AssertionError(listed + (f"\n\n{render_text([failures])}" if failures else ""))
        return self

    def _gate(self, config: GateConfig) -> GateDecision:
        return GateDecision(findings(self._tables, self.summary, config), self.summary, self.experiment)

    @Accepts(RescoreOptions)
    def rescore(
        self,
        scorers: Iterable[UserScorerLike] = (),
        *,
        cases: object = None,
        **options: Unpack[RescoreOptions],
    ) -> Results:
        """Return a new run with scores added, or replaced by name. The agent is not called.

        Args:
            scorers: In any form.
            cases: Corrected cases, in any form that `load_cases` takes. Their inputs must be unchanged.
            **options: `extract` and `pass_on` replace this run's. `db` is by default the database that
                holds this run, which is kept.
        """
        return self._origin.rescore(self._record, self._origin, scorers, options, cases)

    def compare(self, baseline: Results, metric: str | None = None) -> Comparison:
        """Return whether this run is better than `baseline`: in passing, or in the mean of a metric.

        Args:
            baseline: Another run of the same cases.
            metric: A scorer, `cost_usd`, `latency_ms`, `tokens`, `input_tokens`, `output_tokens` or
                `tool_calls`. By default the pass rate, or without one the first scorer that both have.
        """
        if not isinstance(baseline, Results):
            raise InputError(
                f"compare takes the Results of another run, but got a {type(baseline).__name__}."
            )
        return Comparison(pair(self._tables, baseline._tables, metric))

    def slices(self) -> pd.DataFrame:
        """Return the groups of cases that fail more than chance explains. Empty if none stands out.

        Tags, metadata, input length and pairs of these are searched, and `p_value` allows for the search.
        """
        return slices_frame(self._tables)

    def failure_groups(self) -> pd.DataFrame:
        """Return failures grouped by cause, largest first, with `size` and the trial ids of `examples`."""
        return failure_groups_frame(self._tables)

    def trial(self, trial_id: int) -> Trial:
        """Return the trial with that id."""
        ids = self._tables.trial_ids
        at = int(np.searchsorted(ids, trial_id)) if isinstance(trial_id, int | np.integer) else len(ids)
        if at == len(ids) or ids[at] != trial_id:
            raise InputError(f"The run has no trial with the id {trial_id!r}.")
        return self._record.trials[at]

    def label(self, trial_id: int, passed: bool, note: str = "", by: str | None = None) -> None:
        """Record a person's verdict on a trial, in place of their last. `by` defaults to the login name."""
        self._labels.put(self.trial(trial_id).id, passed, note, by)

    def unlabel(self, trial_id: int, by: str | None = None) -> None:
        """Remove a person's label of a trial. `by` defaults to the login name."""
        self._labels.remove(self.trial(trial_id).id, by)

    @property
    def labels(self) -> pd.DataFrame:
        """Everyone's labels so far: `trial_id`, `passed`, `note`, `labelled_at` and `by`."""
        self._labels.refresh()
        return labels_frame(labels_in(self._tables))

    def label_agreement(self) -> LabelAgreement:
        """Return how far the people who labelled the same trials agree, and where they do not."""
        self._labels.refresh()
        return LabelAgreement(self._tables)

    def calibrate(
        self, scorer: str, labels: GivenLabels = None, threshold: float | None = None
    ) -> Calibration:
        """Return how far a judge agrees with labels, and the pass rate corrected for its mistakes.

        Args:
            scorer: The judge's name.
            labels: A column's name, or a dict by trial id. By default, those from `label`.
            threshold: The lowest value that counts as a pass. By default, the score's own verdict.
        """
        self._labels.refresh()
        return Calibration(self._tables, scorer, labels, threshold)

    @property
    def plot(self) -> RunPlots:
        """Plotly figures: `plot.scores()`, `breakdown()`, `confusion()`, `latency()` and `cost()`."""
        return RunPlots(self._tables)

    def explore(self, view: str = "failures") -> RunExplorer:
        """Return a widget that opens on one of its views. Its `selection` is a DataFrame."""
        return RunExplorer(RunSource(self._tables, self._labels, self._labels.author(None)), view)

    def to_arrow(self, table: str = "trials") -> pa.Table:
        """Return the table `trials`, `cases`, `scores` or `spans`."""
        return self._tables.table(table)

    def to_pandas(self, table: str = "trials") -> pd.DataFrame:
        """Return the table `trials`, `cases`, `scores` or `spans` as a new DataFrame."""
        return self._tables.frame(table)

    def to_records(self, table: str = "trials") -> list[dict[str, Any]]:
        """Return a table as one dict for each row."""
        return self.to_arrow(table).to_pylist()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a file in the format that its extension names, and return its path.

        `.json` holds the whole run, for `load`. `.html` is the report with the explorer, and `.ipynb`
        a notebook of findings. `.csv` and `.parquet` are the trials, `.xml` is JUnit, and `.md` and
        `.txt` are the report.
        """
        match Path(path).suffix.lower():
            case ".parquet":
                return write_file(path, exports.parquet_bytes(self._tables))
            case ".csv":
                return write_file(path, exports.csv_bytes(self._tables))
            case ".json":
                return write_file(path, dump_run(self._record))
            case ".ipynb":
                beside = self.save(Path(path).with_suffix(".run.json"))
                return write_file(path, analysis_notebook(self._tables, beside.name))
        return super().save(path)

    def push(self, url: str, token: str | None = None) -> str:
        """Send the run to an `agenteval-nb serve` server, and return its id there.

        Args:
            url: The server's address. Plain HTTP is only for this machine.
            token: The server's token. By default, `AGENTEVAL_TOKEN`.
        """
        return push(self._record, url, token)

    def _page(self) -> str:
        return run_page(self._tables)

    def _document(self) -> Document:
        return run_report(self._tables)

    def _formats(self) -> dict[str, Callable[[], str]]:
        return {
            **super()._formats(),
            "json": lambda: json.dumps(self.summary, indent=2) + "\n",
            "csv": lambda: exports.csv_bytes(self._tables).decode(),
            "junit": lambda: exports.junit(self._tables),
        }

    def __len__(self) -> int:
        return len(self._record.trials)

    def __bool__(self) -> bool:
        return not self._tables.doubts and not self._tables.failed.any() and self._tables.counts["passed"] > 0

    def __repr__(self) -> str:
        return printable("\n".join([f"<Results {one_line(self._tables)}>", *notices(self._tables)]))


EvalResult = EvaluationReport = Results
