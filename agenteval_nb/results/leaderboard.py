"""`Leaderboard`: many runs, best first."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ..analysis.leaderboard import Standings
from ..tables.tables import Tables
from ..views.comparison import leaderboard_report
from ..views.document import Document
from .comparison import pair
from .reportable import Reportable

if TYPE_CHECKING:
    import pandas as pd


class Leaderboard(Reportable):
    """Runs ranked by pass rate, with a verdict for each pair that allows for the number of pairs."""

    def __init__(self, runs: Mapping[str, Tables]) -> None:
        self._standings = Standings(runs, pair)

    def to_pandas(self) -> pd.DataFrame:
        """Return a row for each run, best first.

        It has the pass rate and interval, cost, median latency, the settings that differ, and in
        `vs_<name>` the row's verdict against each other run.
        """
        return self._standings.frame()

    def plot(self) -> Any:
        """Return a Plotly figure of quality against cost."""
        from ..views.figures import leaderboard_figure

        return leaderboard_figure(self.to_pandas())

    def _document(self) -> Document:
        return leaderboard_report(self._standings)
