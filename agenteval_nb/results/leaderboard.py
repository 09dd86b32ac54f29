"""`Leaderboard`: many runs, best first."""

from collections.abc import Mapping
from typing import Literal

lazy import pandas as pd
lazy from plotly.graph_objects import Figure

from .._util.errors import InputError
from ..analysis.effects import effects_frame
from ..analysis.leaderboard import Standings
from ..views.document import Document
from ..views.leaderboard import leaderboard_report
from .comparison import alike_in_redaction
from .reportable import Reportable
from .results import Results
lazy from ..views.figures import effects_figure, leaderboard_figure


class Leaderboard(Reportable):
    """Runs ranked by one measure, with a verdict for each pair that allows for the number of pairs.

    Attributes:
        runs: Each run's results by name, best first.
        contenders: The names of the runs that are not shown to be worse than another, best first.
        best: The name of the first run. None if no run has a value to be ranked by.
        failed: For each variant of a sweep that could not be built, the error.
    """

    def __init__(
        self, runs: Mapping[str, Results], metric: str | None = None, failed: Mapping[str, str] | None = None
    ) -> None:
        tables = alike_in_redaction([run._tables for run in runs.values()])
        self._standings = standings = Standings(dict(zip(runs, tables)), metric)
        self.runs, self.failed = {name: runs[name] for name in standings.rows}, dict(failed or {})
        self.contenders = list(standings.contenders)
        self.best = next(iter(self.runs)) if self.contenders else None

    def cheapest(self) -> str | None:
        """Return the name of the contender that costs least a trial, or None if none has a known cost."""
        return self._standings.cheapest

    def effects(self) -> pd.DataFrame:
        """Return what each `value` of each `setting` is worth `against` the setting's first value.

        `delta`, `ci_low` and `ci_high` are the mean change, case by case, over the `pairs` of runs that
        differ in that setting alone. `cost_change` is in dollars a trial. `plot("effects")` draws them.
        """
        return effects_frame(self._standings.effects)

    def to_pandas(self) -> pd.DataFrame:
        """Return a row for each run, best first.

        It has `pass_rate` or the metric's `mean`, the interval, the cost in all and `cost_per_trial`,
        median latency, the settings that differ, and in
        `vs_<name>` the row's verdict against each other run.
        """
        return self._standings.frame()

    def plot(self, kind: Literal["cost", "effects"] = "cost") -> Figure:
        """Return a Plotly figure of quality against cost, or of `effects`."""
        if kind not in ("cost", "effects"):
            raise InputError(f'A leaderboard plots "cost" or "effects", but not {kind!r}.')
        return (leaderboard_figure if kind == "cost" else effects_figure)(self._standings)

    def _document(self) -> Document:
        return leaderboard_report(self._standings, self.failed)
