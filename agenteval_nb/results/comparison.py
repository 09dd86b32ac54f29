"""`Comparison`: whether a run is better than its baseline."""

from collections.abc import Sequence
from functools import cached_property

lazy import pandas as pd
lazy from plotly.graph_objects import Figure

from ..analysis.comparison import Paired
from ..model.configs import ComparisonLimits
from ..store.redact.run import redact_record
from ..tables.tables import Tables
from ..views.comparison import comparison_report, shortfall
from ..views.document import Document
from .reportable import Reportable
lazy from ..views.explorer.comparison_source import ComparisonSource
lazy from ..views.explorer.page import comparison_page
lazy from ..views.explorer.widget import ComparisonExplorer
lazy from ..views.figures import comparison_figure


def alike_in_redaction(runs: Sequence[Tables]) -> list[Tables]:
    """If any run is redacted, return redacted copies of the others, so that no joint view leaks."""
    if len({run.experiment.redacted for run in runs}) == 1:
        return list(runs)
    copies = [run if run.experiment.redacted else Tables(redact_record(run.record)) for run in runs]
    for copy, run in zip(copies, runs):
        copy.clusters = run.clusters
    return copies


def pair(new: Tables, old: Tables, metric: str | None = None) -> Paired:
    """Pair two runs, of which both are redacted if one is."""
    new, old = alike_in_redaction([new, old])
    return Paired(new, old, metric)


class Comparison(Reportable):
    """A run against its baseline, on the cases that they share. It is true only if the run is better.

    Attributes:
        verdict: `better`, `worse` or `inconclusive`.
        metric: What is compared, or None for the pass rate.
        delta: The new mean less the baseline's, in the metric's units. For a rate, 0.08 is eight points.
        interval: The change's 95% interval.
        p_value: Of the exact sign-flip test on the cases' differences, or of a test that allows for stopping.
        cases: How many cases were compared.
        warnings: What to know before trusting the verdict, or why there is none.
        config_changes: Each setting that differs, with its value before and after.
    """

    def __init__(self, paired: Paired) -> None:
        self._paired = paired
        self.metric, self.verdict, self.p_value = paired.metric, paired.verdict, paired.p_value
        self.delta, self.cases = paired.change.delta, paired.change.cases
        self.interval = paired.change.low, paired.change.high
        self.warnings, self.config_changes = paired.warnings, paired.config_changes

    @cached_property
    def improved(self) -> pd.DataFrame:
        """The cases in which every attempt beats every one before, with both outputs, statuses and errors."""
        return self._paired.flips_frame("fixed")

    @cached_property
    def worsened(self) -> pd.DataFrame:
        """The cases in which every attempt is worse than every attempt before, in the same form."""
        return self._paired.flips_frame("broken")

    @property
    def fixed(self) -> pd.DataFrame:
        """The cases that always failed and now always pass. Empty for a graded metric: see `improved`."""
        return self.improved if self._paired.is_rate else self.improved.head(0)

    @property
    def broken(self) -> pd.DataFrame:
        """The cases that always passed and now always fail. Empty for a graded metric: see `worsened`."""
        return self.worsened if self._paired.is_rate else self.worsened.head(0)

    @cached_property
    def flaky(self) -> pd.DataFrame:
        """The cases whose attempts disagree in either run, so that a flip may be luck."""
        return self._paired.flips_frame("flaky")

    def metrics(self) -> pd.DataFrame:
        """Return the change in each shared scorer, and in a trial's cost, latency, tokens and calls."""
        rows = self._paired.usage | self._paired.metrics
        columns = ["baseline", "new", "delta", "ci_low", "ci_high", "cases"]
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="metric"), columns)

    def breakdown(self, by: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Return the change by tag or any columns. `p_value` and `verdict` allow for the many groups.

        By default it has the report's groups: tags, or without any a metadata column with a few values.
        """
        return self._paired.breakdown(by).frame()

    def cases_needed(self, delta: float) -> int:
        """Return about how many cases give an 80% chance of a verdict on a true change of `delta`."""
        return self._paired.cases_needed(delta)

    def check(
        self,
        max_drop: float | None = None,
        by: str | Sequence[str] | None = None,
        *,
        max_broken: int | None = None,
        max_unscored: int = 0,
    ) -> Comparison:
        """Return this comparison, unless the run is worse or cannot be compared.

        Args:
            max_drop: Also fail if the interval allows more than this change for the worse, such as 0.02.
            by: Hold each group by this tag or column to the same.
            max_broken: Also fail if more cases are `broken`, or for a graded metric `worsened`.
            max_unscored: How many shared cases may be left out: unscored ones, and new crashes on a
                scale without a worst value.

        Raises:
            AssertionError: Naming each shortfall, and the broken cases.
        """
        __tracebackhide__ = True
        limits = {"max_drop": max_drop, "max_broken": max_broken, "max_unscored": max_unscored}
        if message := shortfall(self._paired, ComparisonLimits.checked(limits, "check()"), by):
            raise AssertionError(message)
        return self

    def plot(self) -> Figure:
        """Return a Plotly figure of the change, overall and by group, with intervals."""
        return comparison_figure(self._paired)

    def explore(self) -> ComparisonExplorer:
        """Return a widget with the verdict, the change by tag, and the cases that flipped, side by side."""
        return ComparisonExplorer(ComparisonSource(self._paired))

    def _page(self) -> str:
        return comparison_page(ComparisonSource(self._paired))

    def _document(self) -> Document:
        return comparison_report(self._paired)

    def __bool__(self) -> bool:
        return self.verdict == "better"
