"""`db=`: opening a run's place in the database, and writing its trials from a thread of their own."""

import atexit
import contextlib
import dataclasses
import logging
import operator
import os
import subprocess
import threading
from collections.abc import Callable
from pathlib import Path

from .._util.errors import InputError, OptionError, StoreError, error_line
from ..engine.job import Job
from ..engine.run_state import RunState
from ..model.experiment import Experiment, Labels, RunRecord
from ..model.trial import Trial
from ..options import Options, resumes
from ..results.results import Results
from ..store.sqlite.database import DEFAULT_DATABASE, Database, create_default
from ..store.sqlite.rows import stored_experiment
from ..store.sqlite.schema import BUSY_SECONDS
from ..store.sqlite.writer import RunBusy, RunWriter
from .carry_over import CannotScoreAgain, Opening, carry_over
from .resuming import differences_from, fingerprint, refuse_different, unfinished

AUTO = "auto"  # the default of `db`
SECONDS_WORTH_SAVING = 2.0
_POLL_SECONDS = 0.05  # each time it wakes, the workers lose the GIL
_log = logging.getLogger("agenteval_nb")
_live: set[Saver] = set()


class Saver:
    """Writes the trials that a run reports, so that no trial waits for the disk.

    Args:
        path: The database.
        by_default: Whether nobody asked for it. The run is then written only once it is worth saving,
            and goes on if it cannot be.

    Attributes:
        error: Why the run is not wholly saved, if it is not.
    """

    def __init__(self, path: Path, by_default: bool) -> None:
        self.path, self.by_default = path, by_default
        self.error: str | None = None
        self._folder, self._process = path.parents[1] if by_default else None, os.getpid()
        self._writer: RunWriter | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, name="agenteval-writer", daemon=True)
        self._timed, self._agent_ms = 0, 0.0
        self._replaced: set[int] = set()
        self._added: dict[str, object] = {}

    @property
    def saved(self) -> bool:
        """Whether the run is in the database, and no write has failed."""
        return self._writer is not None and self.error is None

    def begin(self, opening: Opening, job: Job) -> None:
        """Store a run that is not yet in the database, with the trials that it starts from."""
        if self.by_default or self.path.match(DEFAULT_DATABASE):
            create_default(self.path)
        self._describe(opening.experiment, job)
        writer, run = RunWriter(self.path), self.described(opening.experiment)
        try:
            writer.begin(RunRecord(run, job.cases, opening.standing(job), opening.labels), job.spent)
        except BaseException:
            writer.close()
            raise
        self._writer = writer

    def resume(self, run_id: str, run: Experiment, job: Job, rerun_errors: bool) -> Opening:
        """Take up a stored run, and change `job` to do what is left of it."""
        writer = RunWriter(self.path)
        try:
            row, record = writer.claim(run_id)
            refuse_different(record, run, job)
            opening = carry_over(record, run, job, rerun_errors, row.spent)
            self._describe(run, job)
            standing = RunRecord(self.described(opening.experiment), job.cases, opening.standing(job))
            cancelled = [trial for trial in opening.waiting if trial.id not in opening.errors]
            writer.carry_on(standing, cancelled, record.labels.keys() - opening.labels.keys(), job.spent)
        except BaseException:
            writer.close()
            raise
        self._writer = writer
        return opening

    def _describe(self, run: Experiment, job: Job) -> None:
        """Work out what only a stored run needs."""
        run = dataclasses.replace(run, dataset_version=run.dataset_version or job.cases.digest)
        self._added = {
            "dataset_version": run.dataset_version,
            "environment": {**run.environment, **_git_commit(self._folder)},
            "fingerprint": run.fingerprint or (fingerprint(run, job) if run.live else None),
        }

    def described(self, run: Experiment) -> Experiment:
        """Return an experiment with what saving has added to it."""
        saved_to = DEFAULT_DATABASE if self.by_default and self._added and self.error is None else None
        return dataclasses.replace(run, **self._added, saved_to=saved_to)  # type: ignore[arg-type]

    def follow(
        self,
        reported: list[Trial],
        state: RunState,
        opening: Opening,
        job: Job,
        so_far: Callable[[], Experiment],
    ) -> None:
        """Start taking trials off the front of `reported`. `so_far` gives the experiment as it stands."""
        self._reported, self._state, self._spent = reported, state, state.meter.spent
        self._opening, self._job, self._so_far = opening, job, so_far
        self._thread.start()
        _live.add(self)

    def _keep_writing(self) -> None:
        try:
            while not self._closing.wait(_POLL_SECONDS):
                self._write()
        except Exception as error:
            self._fail(error)

    def _is_worth_saving(self) -> bool:
        """Whether the run has called a model, or its agent has run for long enough."""
        new = self._reported[self._timed :] if self._job.agent is not None else []
        self._timed += len(new)
        self._agent_ms += sum(filter(None, map(operator.attrgetter("latency_ms"), new)))
        meter = self._state.meter
        return bool(meter.calls or meter.spent) or self._agent_ms >= SECONDS_WORTH_SAVING * 1000

    def _write(self) -> None:
        if self._writer is None and self._is_worth_saving():
            self.begin(self._opening, self._job)
        writer = self._writer
        if writer is None:
            return
        reported, spent = self._reported[:], self._state.meter.spent
        if not reported and spent == self._spent and self._state.unseen <= set(writer.experiment.unseen):
            writer.rest()
            return
        trials = list(dict(zip(map(operator.attrgetter("id"), reported), reported)).values())
        if errors := self._opening.errors:  # each stands until its replacement has finished
            trials = [t for t in trials if t.status != "cancelled" or t.id not in errors]
            replaced = self._opening.replaced(trials) - self._replaced
            writer.drop_labels(replaced & self._opening.forfeits.keys())
            self._replaced |= replaced
        writer.amend(self.described(self._opening.after_replacing(self._so_far(), self._replaced)))
        writer.write(trials, spent)
        del self._reported[: len(reported)]
        self._spent = spent

    def _fail(self, error: Exception) -> None:
        if self.error is not None:
            return
        self.error = str(error) if isinstance(error, StoreError) else f"{self.path}: {error_line(error)}."
        if self.by_default:
            self._state.note("unsaved", f"This run is not saved: {self.error} Use save(), or pass db=.")
        else:
            self._state.stop(self.error.removesuffix("."))
            _log.error("%s No more trials will start.", self.error)

    def close(self, ending: Callable[[], Experiment]) -> None:
        """Write the last trials and how the run ended. After an error, this is the second try."""
        try:
            self._closing.set()
            if self._thread.is_alive():
                self._thread.join()
            self._write()
            if self._writer is not None:
                if self.by_default:  # everything is written after all
                    self.error = None
                    self._state.notes.pop("unsaved", None)
                self._writer.finish(experiment := ending())
                if experiment.status == "completed":
                    self.error = None
        except Exception as error:
            self._fail(error)
        finally:
            _live.discard(self)
            del self._so_far  # it holds the session, and a cycle would keep every trial alive
            if self._writer is not None:
                self._writer.close()

    def end_with_process(self) -> None:
        """Stop a run that is still going, and wait until what it finished is written."""
        if self._process == os.getpid():
            self._state.cancel("its process exited")
            self._state.ended.wait(BUSY_SECONDS + 5)


@atexit.register
def _end_live_runs() -> None:
    for saver in _live.copy():
        saver.end_with_process()


def open_run(
    planned: Experiment, labels: Labels, job: Job, options: Options, nested: bool
) -> tuple[Opening, Saver | None]:
    """Do all that `db=` and `resume=` need before the first trial. A resume changes `job`.

    Raises:
        StoreError: If the database cannot be used, or a live process is writing the run named.
        InputError: If the run named is not there, or was set up differently.
    """
    resume = options["resume"] if resumes(options) else None
    if not isinstance(resume, Results | str | bool | None):
        raise OptionError(f"resume must be True, the Results of a run or its id, but is {resume!r}.")
    saver, run = _saver_for(options["db"], resume, job, nested), planned
    if resume is not None or run.redacted or (saver is not None and not saver.by_default):
        run = dataclasses.replace(run, dataset_version=run.dataset_version or job.cases.digest)
        run.fingerprint = None if run.rescored_from else fingerprint(run, job)
    if isinstance(resume, Results):
        return _resume_results(resume, run, job, options["rerun_errors"], saver), saver
    if saver is None:
        if resume is not None:
            raise OptionError(f"resume={resume!r} needs a database to look in, but db is None.")
        return Opening(run, labels), None
    if isinstance(resume, str):
        return saver.resume(
            Database(saver.path).find(resume).experiment.id, run, job, options["rerun_errors"]
        ), saver
    opening = (
        _resume_latest(run, labels, job, options["rerun_errors"], saver) if resume else Opening(run, labels)
    )
    if not saver.saved and not saver.by_default:
        saver.begin(opening, job)
    return opening, saver


def _saver_for(db: str | os.PathLike[str] | None, resume: object, job: Job, nested: bool) -> Saver | None:
    if db is None:
        return None
    if db != AUTO:
        return Saver(Database(db).path, by_default=False)
    held_in = resume._origin.db if isinstance(resume, Results) else None
    if held_in is None and resume is None and (nested or (job.agent is None and job.pipeline.quick)):
        return None
    try:
        default = Database(DEFAULT_DATABASE).path
    except OSError:  # the working directory has been deleted
        default = Path(os.devnull, DEFAULT_DATABASE)
    return Saver(held_in or default, by_default=held_in in (None, default))


def _resume_results(
    old: Results, run: Experiment, job: Job, rerun_errors: bool, saver: Saver | None
) -> Opening:
    refuse_different(old._record, run, job)
    if saver is not None and (not saver.by_default or _holds(saver.path, old.id)):
        if old._origin.db != saver.path:
            Database(saver.path).insert(old._record)
        return saver.resume(old.id, run, job, rerun_errors)
    if old.status == "running":
        raise OptionError(f"Run {old.id} was still going when these results were taken. Wait, or cancel it.")
    return carry_over(old._origin.unredacted or old._record, run, job, rerun_errors)


def _holds(path: Path, run_id: str) -> bool:
    with contextlib.suppress(InputError, StoreError):
        return Database(path).find(run_id).experiment.id == run_id
    return False


def _resume_latest(run: Experiment, labels: Labels, job: Job, rerun_errors: bool, saver: Saver) -> Opening:
    """Continue the latest run that `resume=True` may, or else open a new one and say why."""
    database, why = Database(saver.path), None
    try:
        candidates, why = (
            unfinished(database, run, rerun_errors) if os.path.isfile(saver.path) else ([], None)
        )
        for old in candidates:
            found = [] if old.fingerprint or run.live else differences_from(database.load(old.id), run, job)
            if found:
                why = f"in run {old.id}, {found[0]}"
                continue
            try:
                return saver.resume(old.id, run, job, rerun_errors)
            except RunBusy:
                why = f"run {old.id} is still being written by a live process"
            except CannotScoreAgain as error:
                why = str(error).removesuffix(".")
    except StoreError as error:
        if not saver.by_default:
            raise
        why = str(error).removesuffix(".")
    if why is None:  # nothing was lost, so the report need not say it
        _log.warning(
            "Starting a new run, because no unfinished run is named %r.", stored_experiment(run)["name"]
        )
        return Opening(run, labels)
    return Opening(
        run, labels, notes=[f"This is a new run, because the unfinished one could not be resumed: {why}."]
    )


def _git_commit(folder: Path | None) -> dict[str, str]:
    """Return the commit of the working directory, if it is in a repository."""
    try:
        command = ["git", "rev-parse", "HEAD"]
        git = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, timeout=2, check=True
        )
    except OSError, subprocess.SubprocessError:
        return {}
    return {"git_commit": git.stdout.decode().strip()}
