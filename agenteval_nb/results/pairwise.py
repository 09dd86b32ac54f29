"""`Pairwise`: which of two runs a judge prefers."""

from collections.abc import Sequence

lazy import pandas as pd

from .._util.errors import InputError
from ..analysis.pairwise import Preferences, win_rate_of
from ..model.experiment import Experiment
from ..views.document import Document
from ..views.pairwise import pairwise_report, warnings_of
from .reportable import Reportable
from .results import Results
lazy from ..views.explorer.comparison_source import PairwiseSource
lazy from ..views.explorer.page import comparison_page
lazy from ..views.explorer.widget import ComparisonExplorer


class Pairwise(Reportable):
    """A judge's choices between two runs' answers. It is true only if the new run is better.

    A figure is None if nothing was judged that it could be worked out from.

    Attributes:
        wins, ties, losses: The cases in which the new run won more attempts than it lost, as many, or fewer.
        cases: Their sum.
        unjudged: The other shared cases: the judge failed or did not come to them, or could not be asked.
        win_rate: The mean over cases of the share of attempts won. A tie counts as half.
        interval: Its 95% interval.
        verdict: `better`, `worse` or `inconclusive`.
        p_value: Of the exact sign-flip test on the cases.
        consistency: The share of cases on which both orders agree.
        longer_won: How often the longer answer won, where the judge preferred one.
        first_won: How often the judge chose the answer that it was shown first, where it chose one.
        cost: The judge's cost in dollars, or None if unknown.
        warnings: What to know before trusting the verdict, or why there is none.
        judging: The judge's own run, with each call and reply.
    """

    def __init__(self, found: Preferences, judging: Results) -> None:
        self._found, self.judging, shares = found, judging, found.shares
        self.wins, self.ties, self.losses = (
            len(shares.flips[kind]) if shares else 0 for kind in ("fixed", "flaky", "broken")
        )
        self.cases = self.wins + self.ties + self.losses
        self.unjudged = len(found.matchups.rows) - self.cases
        self.win_rate = shares.change.new if shares else None
        self.interval = (win_rate_of(shares.change.low), win_rate_of(shares.change.high)) if shares else None
        self.verdict = shares.verdict if shares else "inconclusive"
        self.p_value = shares.p_value if shares else None
        self.consistency = found.consistency
        self.longer_won, self.first_won = found.longer_won, found.first_won
        self.cost, self.warnings = found.judged.usage.side.get("judge", 0.0), warnings_of(found)

    @property
    def experiment(self) -> Experiment:
        """How the judging was set up, and how it ended."""
        return self.judging.experiment

    def to_pandas(self) -> pd.DataFrame:
        """Return a row for each pair of answers, with its `outcome` and the judge's `reason`.

        `new_first` and `old_first` say what was chosen in each order: `new`, `old` or `tie`.
        """
        return self._found.frame()

    def breakdown(self, by: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Return the win rate by tag or any columns. `p_value` and `verdict` allow for the many groups."""
        if self._found.shares is None:
            raise InputError("No case was judged, so there is nothing to break down. The report says why.")
        frame = self._found.shares.breakdown(by).frame().drop(columns=["baseline", "delta"])
        ends = {end: frame[end].map(win_rate_of) for end in ("ci_low", "ci_high")}
        return frame.rename(columns={"new": "win_rate"}).assign(**ends)

    def explore(self) -> ComparisonExplorer:
        """Return a widget with each case's two answers side by side, and the judge's reasons."""
        return ComparisonExplorer(PairwiseSource(self._found))

    def _page(self) -> str:
        return comparison_page(PairwiseSource(self._found)) if self.cases else super()._page()

    def _document(self) -> Document:
        return pairwise_report(self._found)

    def __bool__(self) -> bool:
        return self.verdict == "better"
