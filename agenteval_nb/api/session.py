"""Starting a job, in this process or on an executor."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from .._util.errors import OptionError, StoreError, error_line
from ..engine.admission import RunAdmission
from ..engine.watchdog import start_here
from ..model.experiment import Experiment, RunRecord
from ..model.trial import STATUSES, Trial
from ..options import RescoreOptions, resumes
from ..results.results import Origin, Results
from ..scorers.arguments import UserScorerLike
from ..scorers.pass_rule import AwaitedNames
from ..tracing.scope import CURRENT
from ..views.progress import Progress, in_notebook, progress_display
from .plans import Plan
from .rescore import plan_rescore

if TYPE_CHECKING:
    from ..engine.cluster.serialise import SerialisedJob
    from .resuming import Opening
    from .saving import Saver


_REPAINT_SECONDS = 0.25
_POLL_SECONDS = 0.1  # a kernel delivers an interrupt to an awaiting cell only when its loop wakes
_CANCEL_SECONDS = 0.7
_UNDECIDED = "no scorer gave a name that is in pass_on"


class Session:
    """A planned run. `run`, `arun` or `start` sets it going.

    Attributes:
        latest: The session of this process that started last, not counting runs inside trials.
        ended: Resolves when the run has ended and is saved.
        from_redacted: Whether some of its trials were read from a redacted run, and so lack their text.
    """

    latest: ClassVar[Session | None] = None

    def __init__(self, plan: Plan) -> None:
        self.experiment, self.job, self.options = plan.experiment, plan.job, plan.options
        self.labels, self.from_redacted, options = plan.labels, plan.from_redacted, plan.options
        self.ended: concurrent.futures.Future[None] = concurrent.futures.Future()
        self.ended.set_running_or_notify_cancel()
        self._nested = CURRENT.get() is not None
        self.display = progress_display(
            False if self._nested and options["progress"] is None else options["progress"]
        )
        self._reported: list[Trial] = []
        self._opening: Opening | None = None
        self._saver: Saver | None = None
        self._results: Results | None = None
        self._paint_at = 0.0

    def start(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        """Open the store, if there is one, and set the engine going."""
        if self.job.agent is None and self.job.pipeline.quick:
            self.job.concurrency = 1  # nothing waits, so more threads would only take turns
        on_cluster = self._serialised()
        saves = self.options["db"] is not None or resumes(self.options) or self.experiment.redacted
        notes = self._open_store() if saves else []
        self._began = time.perf_counter()
        self._seconds: float | None = None
        saver, reported = self._saver, self._reported
        self._awaited = AwaitedNames(self.job.pipeline.awaited)
        for trial in self.job.finished if self._awaited.missing else ():
            self._awaited.see(trial)
        self.state = self.job.new_state(
            self._report_checking_names if self._awaited.missing else reported.append, self._end
        )
        if not self._nested:
            Session.latest = self
        try:
            if saver is not None:
                saver.follow(reported, self.state)
            if self._opening is not None and self._opening.waiting:
                on_cluster = self._serialised()  # now with the scores that it keeps
            for note in notes:
                self.state.note(note, note)
            if on_cluster is None:
                start_here(self.job, self.state, RunAdmission(self.job, self.state), loop)
            else:
                from ..engine.cluster.dispatch import start_on_cluster

                start_on_cluster(self.job, self.state, on_cluster)
        except BaseException as error:
            self.cancel(f"it was stopped as it started, by {error_line(error)}")
            if not self.ended.done():  # no watchdog is there to end it
                self.state.close()
            raise

    def _serialised(self) -> SerialisedJob | None:
        if self.options["executor"] is None:
            return None
        from ..engine.cluster.serialise import serialise

        return serialise(self.job, self.options["executor"])

    def _report_checking_names(self, trial: Trial) -> None:
        self._reported.append(trial)
        if self._awaited.see(trial):
            self.state.stop(_UNDECIDED)

    def _open_store(self) -> list[str]:
        """Store the run's beginning, or take up the run that it resumes. Return what to tell the user."""
        from .saving import open_run

        opening, self._saver = open_run(self.experiment, self.labels, self.job, self.options)
        self.experiment, self.labels, self._opening = opening.experiment, opening.labels, opening
        self.from_redacted |= opening.from_redacted
        return opening.notes

    def _end(self) -> None:
        try:
            self._seconds = time.perf_counter() - self._began
            if self._awaited.problem:
                self.experiment.stop_reason = _UNDECIDED
            self.experiment = self._experiment_now(final=True)
            self.experiment.earlier_spend += self.state.lost
            if self._saver is not None:
                self._saver.close(self.experiment)
        finally:
            self._reported.clear()
            self.ended.set_result(None)

    def _experiment_now(self, final: bool = False) -> Experiment:
        """Return the experiment as it stands."""
        state, planned = self.state, self.experiment
        complete = final and state.complete and len(state.done) >= planned.planned_trials
        complete = complete and planned.stop_reason is None  # or it scores what an unfinished run left
        return dataclasses.replace(
            planned,
            status="completed"
            if complete
            else "interrupted"
            if final or state.cancelled.is_set()
            else "running",
            stop_reason=None if complete else state.stop_reason or planned.stop_reason,
            duration_ms=(planned.duration_ms or 0.0) + (time.perf_counter() - self._began) * 1000,
            notes=list(dict.fromkeys([*planned.notes, *state.notes.copy().values()])),
            unseen=sorted({*planned.unseen, *state.unseen}),
            **(self._opening.settled(list(state.done)) if final and self._opening is not None else {}),
        )

    def results(self) -> Results:
        """Return the results, or a snapshot of them if the run has not ended."""
        if self._results is not None:
            return self._results
        ended = self.ended.done()
        experiment, trials = self.experiment if ended else self._experiment_now(), self.state.trials()
        trials = trials if self._opening is None else self._opening.merged(trials)
        record = RunRecord(experiment, self.job.cases, trials, self.labels)
        db = self._saver.path if self._saver is not None and self._saver.error is None else None
        results = self._redacted(record, db) if experiment.redacted else results_of(record, db)
        if ended:
            self._results = results
        return results

    def _redacted(self, record: RunRecord, db: Path | None) -> Results:
        from ..store.redact.run import redact_record

        clean = redact_record(record)
        self.labels.update(clean.labels)
        clean.labels = self.labels
        record.experiment = dataclasses.replace(record.experiment, redacted=self.from_redacted)
        return Results(clean, Origin(_rescore, db, record))

    def progress(self) -> Progress:
        """Return how far the run has got."""
        ended, meter = self.ended.done(), self.state.meter
        trials = list(self.state.done)
        counts = Counter([trial.status for trial in trials])
        return Progress(
            self.experiment.name,
            self.experiment.status if ended else "running",
            {
                **{status: counts[status] for status in STATUSES},
                "not_run": self.experiment.planned_trials - len(trials),
            },
            len(trials) - [trial.passed for trial in trials].count(None),
            len(self.job.finished),
            meter.spent if (meter.calls or meter.spent) and meter.unpriced is None else None,
            self._seconds or time.perf_counter() - self._began,
        )

    def paint(self) -> None:
        """Show progress: a few times a second, less often if counting is slow, and at the end."""
        began = time.perf_counter()
        if self.display is not None and (began >= self._paint_at or self.ended.done()):
            with contextlib.suppress(OSError, ValueError):  # a closed stream must not end a paid run
                self.display.show(self.progress())
            self._paint_at = began + max(_REPAINT_SECONDS, min(1.0, 20 * (time.perf_counter() - began)))

    def ticks(self, timeout: float | None = None) -> Iterator[None]:
        """Block until the run ends or the time is up, yielding several times a second."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while not self.ended.done() and (deadline is None or time.monotonic() < deadline):
            yield
            left = _POLL_SECONDS if deadline is None else min(_POLL_SECONDS, deadline - time.monotonic())
            concurrent.futures.wait([self.ended], max(0.0, left))

    def cancel(self, reason: str) -> None:
        """Give up on the running trials, and wait a moment for the run to end."""
        self.state.cancel(reason)
        concurrent.futures.wait([self.ended], _CANCEL_SECONDS)

    def run(self) -> Results:
        """Run to the end on the background loop."""
        try:
            self.start()
            for _ in self.ticks():
                self.paint()
        except BaseException:
            if hasattr(self, "state"):
                self.cancel("stopped by an interrupt")
                self.show_partial()
            raise
        self.paint()
        return self.finish()

    async def arun(self) -> Results:
        """Run to the end on the caller's loop."""
        self.start(asyncio.get_running_loop())
        return await self.await_end(paint=True)

    async def await_end(self, paint: bool) -> Results:
        """Wait for the end without blocking the loop. Cancelling the wait cancels the run."""
        ended = asyncio.wrap_future(self.ended)
        try:
            while True:
                if paint:
                    self.paint()
                if ended.done():
                    return self.finish()
                await asyncio.wait([ended], timeout=_POLL_SECONDS)
        except (asyncio.CancelledError, KeyboardInterrupt):
            self.state.cancel("stopped by an interrupt")
            await asyncio.wait([ended], timeout=_CANCEL_SECONDS)
            self.show_partial()
            raise

    def finish(self) -> Results:
        """Return the results of a run that has ended, with the trials table ready.

        Raises:
            StoreError: If a write to the database stopped the run, or left it unsaved.
            OptionError: If no scorer gave a name that is in `pass_on`.
        """
        if self._saver is not None and self._saver.error is not None:
            raise StoreError(
                f"{self._saver.error} No more trials were started. last_results() has the "
                f"{len(self.state.done):,} that finished: save() them, or continue with "
                "resume=last_results() and a db= that works."
            )
        if problem := self._awaited.problem:
            raise OptionError(
                f"{problem} last_results() has the {len(self.state.done):,} trials that finished."
            )
        results = self.results()
        results.to_arrow()
        return results

    def show_partial(self) -> None:
        """Show what an interrupted run has, since the interrupt keeps it from being returned."""
        if self._nested:
            return
        self.paint()
        if in_notebook():
            from IPython.display import display

            display(self.results())
        else:
            print(f"{self.results()!r}\nlast_results() has the finished trials.", file=sys.stderr)


def results_of(record: RunRecord, db: Path | None = None) -> Results:
    """Return a run as `Results`. `db` is the database that holds it."""
    return Results(record, Origin(_rescore, db))


def _rescore(
    record: RunRecord,
    origin: Origin,
    scorers: Iterable[UserScorerLike],
    given: RescoreOptions,
    cases: object = None,
) -> Results:
    return Session(plan_rescore(record, origin, scorers, given)).run()
