"""`baseline=`: a run that is compared with an earlier one as it goes, and may stop once that is decided."""

import asyncio
import dataclasses

import numpy as np

from .._util.errors import InputError, OptionError
from ..analysis.comparability import obstacles_to_starting
from ..analysis.comparison import Paired
from ..analysis.measure import measure
from ..analysis.pairing import pair_cases, why_none_shared
from ..model.experiment import RunRecord
from ..model.trial import Trial
from ..results.comparison import alike_in_redaction, pair
from ..results.results import Results
from ..tables.tables import Tables
from ..views.progress import Progress
from ..views.report import run_title
from ..views.stopping import running_comparison
from .early_stopping import Coordinator, Entrant, Order
from .plans import Plan
from .session import Session


class BaselineSession(Session):
    """A run whose options have a `baseline`."""

    def __init__(self, plan: Plan) -> None:
        baseline, run = plan.options["baseline"], plan.experiment
        if not isinstance(baseline, Results):
            raise OptionError(
                f"baseline must be the Results of a run, but is a {type(baseline).__name__}. "
                "load() opens a saved one."
            )
        super().__init__(plan)
        self._baseline = baseline._tables
        self._measure = measure(self._baseline)
        self._shown: Entrant | None = None
        run.baseline_id, run.stop_early = baseline.id, plan.options["stop_early"]
        run.clustered_by = run.clustered_by or baseline.experiment.clustered_by
        self._order = Order(plan.job.cases, run.clustered_by)
        plan.job.order = self._order.rows.tolist()

    def prepare(self) -> None:
        """Also refuse a baseline with which there could be no verdict."""
        super().prepare()
        cases, old = self.job.cases, self._baseline
        planned = Tables(
            RunRecord(self.experiment, cases, [Trial(cases, row, row + 1) for row in range(len(cases))])
        )
        pairs = pair_cases(*alike_in_redaction([planned, old]))
        refusal = f"{run_title(old.experiment)} cannot be the baseline"
        if found := obstacles_to_starting(planned, self._measure, pairs):
            raise InputError(f"{refusal}, because {'; and '.join(found)}.")
        if not len(pairs.new):
            raise InputError(f"{refusal}. {why_none_shared(planned, old, pairs)}")
        if self.options["stop_early"] and self._measure.width is None:
            raise OptionError(
                f"stop_early=True needs a pass rate or a metric with both bounds, but the baseline has only "
                f"{self._measure.name}. Give its range with metric(), or a value that passes with pass_on."
            )
        self._old_rows = np.full(len(cases), -1)
        self._old_rows[pairs.new] = pairs.old

    def launch(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        """Also follow the run, if it may stop early. One that had stopped is now to be finished."""
        with self._abandoning():
            self._shown = Entrant(self, self._order)
            if self.options["stop_early"] and not self._opening.had_stopped:
                old = Entrant(self._baseline, self._order, self._old_rows)
                entrants = [Entrant(self, self._order), old]
                Coordinator(self._order, entrants, self._measure.name, True, old).start()
        super().launch(loop)

    def _compared(self, tables: Tables, metric: str | None) -> Paired | None:
        try:
            return pair(tables, self._baseline, metric)
        except InputError:  # no case has a value in both
            return None

    def _final_comparison(self, tables: Tables) -> Paired | None:
        return self._compared(tables, (self._measure.name or "pass_rate") if tables.stopped else None)

    def progress(self) -> Progress:
        """Add the comparison on the cases that have finished without a gap."""
        progress, paired = super().progress(), None
        if progress.status == "running" and self._shown is not None:
            self._shown.read()
            so_far = self._shown.as_if_stopped(self._order.round_down(self._shown.ready))
            paired = self._compared(so_far, self._measure.name or "pass_rate") if so_far.trials else None
        return dataclasses.replace(progress, remark=running_comparison(paired)) if paired else progress
