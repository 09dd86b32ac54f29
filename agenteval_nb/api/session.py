"""Starting a job, in this process or on an executor."""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import functools
import importlib
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import ClassVar

from .._util.async_calls import in_thread
from .._util.errors import OptionError, StoreError, error_line
from .._util.fingerprint import RunFingerprints
from .._util.values import digest
from ..analysis.comparison import Paired
from ..analysis.measure import passing
from ..engine.admission import RunAdmission
from ..engine.watchdog import start_here
from ..model.experiment import AGENT, ENVIRONMENT, SIMULATOR, Experiment, Outcome, RunRecord, describe_changes
from ..model.trial import STATUSES, Trial
from ..options import RescoreOptions
from ..results.results import Origin, Results
from ..scorers.arguments import UserScorerLike
from ..scorers.pass_rule import AwaitedNames
from ..tables.tables import Tables
from ..tracing.scope import CURRENT
from ..views.interrupts import show_interrupted
from ..views.progress import Progress, progress_display
from ..views.report import run_title
from .plans import Plan
from .rescore import Remembered, plan_rescore, subject_of
from .saving import open_run
lazy from ..engine.cluster.dispatch import start_on_cluster
lazy from ..engine.cluster.serialise import SerialisedJob, serialise
lazy from ..store.redact.run import redact_record

_Conclusions = tuple[list[float] | None, str | None, Outcome | None]
_REPAINT_SECONDS = 0.25
_POLL_SECONDS = 0.1  # a kernel delivers an interrupt to an awaiting cell only when its loop wakes
_LONG_RUN_SECONDS = 10  # in a shorter run, an import would slow too large a share of the trials
_CANCEL_SECONDS = 0.7
_FIND_STATE_SECONDS = 0.05
_UNDECIDED = "no scorer gave a name that is in pass_on"


class Session:
    """A planned run. `run`, `arun` or `start` sets it going.

    Attributes:
        latest: The session of this process that started last, not counting runs inside trials.
        nested: Whether it was started inside a trial of another run.
        ended: Resolves when the run has ended and is saved.
        from_redacted: Whether some of its trials were read from a redacted run, and so lack their text.
    """

    latest: ClassVar[Session | None] = None

    def __init__(self, plan: Plan, remembered: Remembered | None = None) -> None:
        self._remembered = remembered or Remembered()
        self.experiment, self.job, self.options = plan.experiment, plan.job, plan.options
        self.labels, self.from_redacted, options = plan.labels, plan.from_redacted, plan.options
        self.ended: concurrent.futures.Future[None] = concurrent.futures.Future()
        self.ended.set_running_or_notify_cancel()
        self.nested = CURRENT.get() is not None
        self.display = progress_display(
            False if self.nested and options["progress"] is None else options["progress"]
        )
        self._reported: list[Trial] = []
        self._stopped_early = plan.experiment.status == "stopped"
        self._decided_by: Paired | None = None
        self._conclusions: _Conclusions | None = None
        self._results: Results | None = None
        self._paint_at = self._find_state_at = 0.0
        self._state_seconds = _FIND_STATE_SECONDS

    def start(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        """Open the store, if there is one, and set the engine going."""
        self.prepare()
        self.open()
        self.launch(loop)

    def prepare(self) -> None:
        """Do the last checks and take the fingerprints. Nothing is stored yet."""
        if self.job.agent is None and self.job.pipeline.quick:
            self.job.concurrency = 1  # nothing waits, so more threads would only take turns
        self._on_cluster = self._serialised()
        self._take_fingerprints()

    def open(self) -> None:
        """Store the run's beginning. It must then be launched, or abandoned."""
        self._open_store()
        self._began = time.perf_counter()
        self._seconds: float | None = None
        saver, reported = self._saver, self._reported
        self._awaited = AwaitedNames(self.job.pipeline.awaited)
        for trial in self.job.finished if self._awaited.missing else ():
            self._awaited.see(trial)
        self.state = self.job.new_state(
            self._report_checking_names if self._awaited.missing else reported.append, self._end
        )
        self.admission = RunAdmission(self.job, self.state)
        if not self.nested and self.experiment.pairwise_of is None:
            Session.latest = self
        with self._abandoning():
            if saver is not None:
                saver.follow(reported, self.state, self._opening, self.job, self._worth_keeping)
            if self._opening.waiting:
                self._on_cluster = self._serialised()  # now with the scores that it keeps
            for note in self._opening.notes:
                self.state.note(note, note)

    def launch(self, loop: asyncio.AbstractEventLoop | None = None) -> None:
        """Set the engine going."""
        with self._abandoning():
            if self._on_cluster is None:
                start_here(self.job, self.state, self.admission, loop)
            else:
                start_on_cluster(self.job, self.state, self._on_cluster, self.admission)

    @contextlib.contextmanager
    def _abandoning(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.cancel(f"it was stopped as it started, by {error_line(error)}")
            if not self.ended.done():  # no watchdog is there to end it
                self.state.close()
            raise

    def stop_early(self, reason: str, decided_by: Paired | None) -> None:
        """End a run that has no trial in flight, because its outcome is sure."""
        if self.state.stop_reason is None:
            self._stopped_early, self._decided_by = True, decided_by
            self.state.stop(reason)

    @property
    def rows_begun(self) -> list[int]:
        """The rows of the cases that had a trial before this part of the run."""
        return [trial.row for trial in (*self._opening.standing(self.job), *self.job.answered)]

    @property
    def new_trials_finished(self) -> int:
        """How many of the trials for which the agent had to be called have finished."""
        return max(0, len(self.state.done) - len(self.job.finished) - len(self.job.answered))

    def _serialised(self) -> SerialisedJob | None:
        if self.options["executor"] is None:
            return None
        return serialise(self.job, self.options["executor"])

    def _report_checking_names(self, trial: Trial) -> None:
        self._reported.append(trial)
        if self._awaited.see(trial):
            self.state.stop(_UNDECIDED)

    def _take_fingerprints(self) -> None:
        job, stated = self.job, self.options["version"]
        called: dict[str, object] = {
            AGENT: job.agent and job.agent.function,
            ENVIRONMENT: job.environment,
            SIMULATOR: self.options["user_simulator"],
        }
        called = {owner: each for owner, each in called.items() if each is not None and stated is None}
        graders = {name: subject_of(grader) for name, grader in job.pipeline.graders.items()}
        self._fingerprints = RunFingerprints(called | graders)
        self.experiment.fingerprints |= self._fingerprints.by_owner
        if stated is not None:
            self.experiment.agent_version = stated
            self.experiment.fingerprints[AGENT] = {"version": digest(stated)}

    def _open_store(self) -> None:
        """Store the run's beginning, or take up the run that it resumes."""
        opening, self._saver = open_run(self.experiment, self.labels, self.job, self.options, self.nested)
        self.experiment, self.labels, self._opening = opening.experiment, opening.labels, opening
        self.from_redacted |= opening.from_redacted
        self._fingerprints.by_owner = opening.experiment.fingerprints

    def _end(self) -> None:
        try:
            self._seconds = time.perf_counter() - self._began
            if self._awaited.problem:
                self.experiment.stop_reason = _UNDECIDED
            self._find_state()
            for trial_id in self._opening.replaced(self.state.done) & self._opening.forfeits.keys():
                self.labels.pop(trial_id, None)
            if self._saver is not None:
                self._saver.close(lambda: self._experiment_now(final=True))
            self.experiment = self._experiment_now(final=True)
        finally:
            self._reported.clear()
            self.ended.set_result(None)

    def _find_state(self) -> None:
        self._fingerprints.find_state()
        if edited := self._fingerprints.edited:
            self.state.note("edited", f"{describe_changes(edited)} changed while the run was going.")

    def _worth_keeping(self) -> Experiment:
        """Return the experiment with what must outlive a kill. It looks for state ever less often."""
        if (began := time.perf_counter()) >= self._find_state_at and self._seconds is None:
            self._find_state()
            self._state_seconds = max(2 * self._state_seconds, 50 * (time.perf_counter() - began))
            self._find_state_at = began + min(self._state_seconds, 60.0)
        planned, state = self._opening.experiment, self.state
        return dataclasses.replace(
            planned,
            notes=list(dict.fromkeys([*planned.notes, *state.notes.copy().values()])),
            unseen=sorted({*planned.unseen, *state.unseen}),
            other_spend=dict(Counter(planned.other_spend) + Counter(state.meter.other.copy())),
            earlier_spend=planned.earlier_spend + state.lost,
            fingerprints=self._fingerprints.by_owner,
        )

    def _experiment_now(self, final: bool = False) -> Experiment:
        """Return the experiment as it stands."""
        state, run = self.state, self._worth_keeping()
        complete = final and state.complete and len(state.done) >= run.planned_trials
        complete = complete and run.stop_reason is None  # or it scores what an unfinished run left
        run.status = (
            "completed" if complete else "interrupted" if final or state.cancelled.is_set() else "running"
        )
        if final and self._stopped_early and not complete and self._has_all_it_began():
            run.status = "stopped"
        run.stop_reason = None if complete else state.stop_reason or run.stop_reason
        run.duration_ms = (run.duration_ms or 0.0) + (
            self._seconds or time.perf_counter() - self._began
        ) * 1000
        run = self._opening.after_replacing(run, self._opening.replaced(list(state.done)))
        if final:
            self._conclusions = self._conclusions or self._conclude(run)
            run.interval, run.baseline_id, run.outcome = self._conclusions
        return run if self._saver is None else self._saver.described(run)

    def _has_all_it_began(self) -> bool:
        """Whether a run that stopped early, or the rescoring of one, lacks no trial from before the stop."""
        if self.job.agent is None and len(self.state.done) < self.job.planned:
            return False
        return not any(trial.status == "cancelled" for trial in self.state.done)

    def _conclude(self, run: Experiment) -> _Conclusions:
        """Work out what is stored for readers that lack the trials, or the baseline."""
        saved = self._saver is not None and self._saver.saved
        if not (saved or run.clustered_by or run.baseline_id or run.status == "stopped"):
            return None, None, None
        tables = Tables(RunRecord(run, self.job.cases, self._opening.merged(self.state.trials())))
        rate = passing(tables).estimate if tables.clusters is not None or tables.stopped else None
        paired = self._final_comparison(tables)
        baseline_id = run.baseline_id if paired is None else paired.old.experiment.id
        return rate and [rate.low, rate.high], baseline_id, None if paired is None else paired.outcome()

    def _final_comparison(self, tables: Tables) -> Paired | None:
        return self._decided_by if tables.stopped else None

    def results(self) -> Results:
        """Return the results, or a snapshot of them if the run has not ended."""
        if self._results is not None:
            return self._results
        ended = self.ended.done()
        experiment, trials = self.experiment if ended else self._experiment_now(), self.state.trials()
        record = RunRecord(experiment, self.job.cases, self._opening.merged(trials), self.labels)
        origin = self._origin()
        results = self._redacted(record, origin) if experiment.redacted else Results(record, origin)
        if ended:
            self._results = results
        return results

    def _origin(self) -> Origin:
        db = self._saver.path if self._saver is not None and self._saver.saved else None
        return Origin(functools.partial(rescore, self._remembered.after(self.job.pipeline, self.options)), db)

    def _redacted(self, record: RunRecord, origin: Origin) -> Results:
        clean = redact_record(record)
        self.labels.update(clean.labels)
        clean.labels = self.labels
        record.experiment = dataclasses.replace(record.experiment, redacted=self.from_redacted)
        return Results(clean, dataclasses.replace(origin, unredacted=record))

    def progress(self) -> Progress:
        """Return how far the run has got."""
        ended, meter = self.ended.done(), self.state.meter
        trials = list(self.state.done)
        counts = Counter([trial.status for trial in trials])
        return Progress(
            run_title(self.experiment),
            self.experiment.status if ended else "running",
            {
                **{status: counts[status] for status in STATUSES},
                "not_run": self.experiment.planned_trials - len(trials),
            },
            len(trials) - [trial.passed for trial in trials].count(None),
            len(self.job.finished),
            meter.spent if (meter.calls or meter.spent) and meter.unpriced is None else None,
            self._seconds or time.perf_counter() - self._began,
            None if ended else self.admission.load(),
        )

    def paint(self) -> None:
        """Show progress: a few times a second, less often if counting is slow, and at the end."""
        began = time.perf_counter()
        if self.display is not None and (began >= self._paint_at or self.ended.done()):
            with contextlib.suppress(OSError, ValueError):  # a closed stream must not end a paid run
                self.display.show(self.progress())
            self._paint_at = began + max(_REPAINT_SECONDS, min(1.0, 20 * (time.perf_counter() - began)))

    def _load_tables_early(self) -> None:
        """Arrow imports pandas for its first table. Have that done while a long run's last trials wait."""
        is_ending = self.admission.all_started and time.perf_counter() - self._began > _LONG_RUN_SECONDS
        if is_ending and "pandas" not in sys.modules:
            in_thread(importlib.import_module, "pandas")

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
                self._load_tables_early()
        except BaseException as error:
            if hasattr(self, "state"):
                self.cancel("stopped by an interrupt")
                self.show_partial(error)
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
                self._load_tables_early()
                await asyncio.wait([ended], timeout=_POLL_SECONDS)
        except (asyncio.CancelledError, KeyboardInterrupt) as error:
            self.state.cancel("stopped by an interrupt")
            await asyncio.wait([ended], timeout=_CANCEL_SECONDS)
            self.show_partial(error)
            raise

    def finish(self) -> Results:
        """Return the results of a run that has ended, with the trials table ready.

        Raises:
            StoreError: If a write to the database stopped the run, or left it unsaved.
            OptionError: If no scorer gave a name that is in `pass_on`.
        """
        if self._saver is not None and self._saver.error is not None and not self._saver.by_default:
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

    def _interrupted(self) -> tuple[object, str]:
        """Return what to show after an interrupt, and how to go on."""
        results = self.results()
        resume = "True" if results._origin.db is not None else "last_results()"
        advice = (
            f"Interrupted with {len(results) - results.counts['cancelled']:,} of "
            f"{self.experiment.planned_trials:,} trials finished. last_results() has them"
        )
        advice += (
            "." if self.experiment.rescored_from else f", and the same call with resume={resume} continues."
        )
        return results, advice

    def show_partial(self, error: BaseException) -> None:
        """Show what an interrupted run has, since the interrupt keeps it from being returned."""
        if self.nested:
            return
        self.paint()
        show_interrupted(error, *self._interrupted())


def rescore(
    remembered: Remembered | None,
    record: RunRecord,
    origin: Origin,
    scorers: Iterable[UserScorerLike],
    given: RescoreOptions,
    cases: object = None,
) -> Results:
    """Score a run again. It is what `Results.rescore` calls."""
    remembered = remembered or Remembered()
    return Session(plan_rescore(record, origin, scorers, given, cases, remembered), remembered).run()
