"""`Comparison`: whether a run is better than its baseline."""

from __future__ import annotations

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .._util.errors import InputError
from .._util.files import write_file
from ..analysis.comparison import Paired
from ..tables.tables import Tables
from ..views.comparison import comparison_report, p_words
from ..views.document import Document
from ..views.text import printable
from ..views.words import points
from .reportable import Reportable

if TYPE_CHECKING:
    import pandas as pd


def pair(new: Tables, old: Tables, metric: str | None = None) -> Paired:
    """Pair two runs. If only one is redacted, the other's texts are redacted too for finding the pairs."""
    if new.experiment.redacted == old.experiment.redacted:
        return Paired(new, old, metric)
    from ..store.redact.run import redact_text

    return Paired(new, old, metric, redact_text)


class Comparison(Reportable):
    """A run against its baseline, on the cases that they share. It is true only if the run is better.

    Attributes:
        verdict: `better`, `worse` or `inconclusive`.
        delta: The change in the pass rate, or in the metric's mean. 0.08 is eight points.
        interval: The change's 95% interval.
        p_value: Of the exact sign-flip test on the cases' differences.
        cases: How many cases were compared.
        warnings: What to know before trusting the verdict, or why there is none.
        config_changes: Each setting that differs, with its value before and after.
    """

    def __init__(self, paired: Paired) -> None:
        self._paired = paired
        self.verdict, self.p_value = paired.verdict, paired.p_value
        self.delta, self.cases = paired.change.delta, paired.change.cases
        self.interval = paired.change.low, paired.change.high
        self.warnings, self.config_changes = paired.warnings, paired.config_changes

    @cached_property
    def fixed(self) -> pd.DataFrame:
        """The cases in which every attempt failed before and passes now, with both outputs."""
        return self._paired.flips_frame("fixed")

    @cached_property
    def broken(self) -> pd.DataFrame:
        """The cases in which every attempt passed before and fails now, with both outputs."""
        return self._paired.flips_frame("broken")

    @cached_property
    def flaky(self) -> pd.DataFrame:
        """The cases whose attempts disagree in either run, so that a flip may be luck."""
        return self._paired.flips_frame("flaky")

    def metrics(self) -> pd.DataFrame:
        """Return the change in each shared scorer, and in `cost_usd` and `latency_ms` a trial."""
        import pandas as pd

        paired, nan = self._paired, float("nan")
        spent = {"cost_usd": paired.cost, "latency_ms": paired.latency}
        rows = {name: change._replace(low=nan, high=nan) for name, change in spent.items() if change}
        rows |= paired.metrics
        columns = ["baseline", "new", "delta", "ci_low", "ci_high", "cases"]
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="metric"), columns)

    def breakdown(self, by: str | Sequence[str] = "tag") -> pd.DataFrame:
        """Return the change by tag or any columns. `p_value` and `verdict` allow for the many groups."""
        return self._paired.breakdown(by).frame()

    def cases_needed(self, delta: float) -> int:
        """Return about how many cases give an 80% chance of a verdict on a true change of `delta`."""
        return self._paired.cases_needed(delta)

    def check(self, max_drop: float | None = None, by: str | Sequence[str] | None = None) -> Comparison:
        """Return this comparison, unless the run is worse or cannot be compared.

        Args:
            max_drop: Also fail if the interval allows a fall of more than this, such as 0.02.
            by: Hold each group by this tag or column to the same.

        Raises:
            AssertionError: Naming each shortfall.
        """
        __tracebackhide__ = True
        if max_drop is not None and not 0 <= max_drop <= 1:
            raise InputError(
                f"max_drop is a fall in the rate, such as 0.02 for two points, but is {max_drop!r}."
            )
        reasons = [f"the runs cannot be compared: {obstacle}" for obstacle in self._paired.obstacles]
        rows = [("the run", self.delta, *self.interval, self.p_value, self.verdict)]
        if by is not None:
            groups = self._paired.breakdown(by)
            if not groups.labels:
                raise InputError(f"check(by={by!r}) has no groups to check: no case has a tag.")
            wanted = ("delta", "ci_low", "ci_high", "p_value", "verdict")
            rows += zip(map(str, groups.labels), *(groups.columns[name] for name in wanted))
        for name, delta, low, high, p_value, verdict in rows:
            change = f"{points(delta)} points ({points(low)} to {points(high)})"
            if verdict == "worse":
                reasons.append(f"{name} is worse: {change}, {p_words(p_value)}")
            elif max_drop is not None and low < -max_drop:
                reasons.append(f"{name} may have fallen by more than {max_drop * 100:g} points: {change}")
        if reasons:
            raise AssertionError(printable("\n- ".join(["The comparison fell short:", *reasons])))
        return self

    def plot(self) -> Any:
        """Return a Plotly figure of the change, overall and by group, with intervals."""
        from ..views.figures import comparison_figure

        return comparison_figure(self._paired)

    def explore(self) -> Any:
        """Return a widget with the verdict, the change by tag, and the cases that flipped, side by side."""
        from ..views.explorer.widget import explore_comparison

        return explore_comparison(self._paired)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write `.html` with the explorer, `.md` fit for a pull request, or `.txt`. Return the path."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            return super().save(path)
        from ..views.explorer.page import comparison_page

        return write_file(path, comparison_page(self._paired))

    def _document(self) -> Document:
        return comparison_report(self._paired)

    def __bool__(self) -> bool:
        return self.verdict == "better"
