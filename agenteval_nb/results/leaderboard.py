"""`Leaderboard`: many runs, best first."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from ..analysis.leaderboard import Standings
from ..tables.tables import Tables
from ..views.document import Document
from ..views.leaderboard import leaderboard_report
from .comparison import alike_in_redaction, pair
from .reportable import Reportable

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure


class Leaderboard(Reportable):
    """Runs ranked by one measure, with a verdict for each pair that allows for the number of pairs."""

    def __init__(self, runs: Mapping[str, Tables], metric: str | None = None) -> None:
        self._standings = Standings(dict(zip(runs, alike_in_redaction(list(runs.values())))), pair, metric)

    def to_pandas(self) -> pd.DataFrame:
        """Return a row for each run, best first.

        It has `pass_rate` or the metric's `mean`, the interval, the cost in all and `cost_per_trial`,
        median latency, the settings that differ, and in
        `vs_<name>` the row's verdict against each other run.
        """
        return self._standings.frame()

    def plot(self) -> Figure:
        """Return a Plotly figure of quality against cost."""
        from ..views.figures import leaderboard_figure

        return leaderboard_figure(self._standings)

    def _document(self) -> Document:
        return leaderboard_report(self._standings)
