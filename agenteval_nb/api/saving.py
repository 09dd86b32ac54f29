"""`db=`: opening a run's place in the database, and writing its trials from a thread of their own."""

from __future__ import annotations

import atexit
import contextlib
import dataclasses
import logging
import operator
import os
import subprocess
import threading

from .._util.errors import OptionError, StoreError, error_line
from ..engine.job import Job
from ..engine.run_state import RunState
from ..model.experiment import Experiment, Labels, RunRecord
from ..model.trial import Trial
from ..options import Options, resumes
from ..results.results import Results
from ..store.sqlite.database import Database
from ..store.sqlite.rows import stored_experiment
from ..store.sqlite.schema import BUSY_SECONDS
from ..store.sqlite.writer import RunBusy, RunWriter
from .resuming import Opening, carry_over, fingerprint, refuse_different, unfinished

_POLL_SECONDS = 0.015
_log = logging.getLogger("agenteval_nb")
_live: set[Saver] = set()


class Saver:
    """Writes the trials that a run reports, so that no trial waits for the disk.

    Attributes:
        error: Why the run was stopped or is not wholly saved, if it is.
    """

    def __init__(self, writer: RunWriter) -> None:
        self.path, self._writer = writer.path, writer
        self.error: str | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._keep_writing, name="agenteval-writer", daemon=True)
        self._process = os.getpid()

    def follow(self, reported: list[Trial], state: RunState) -> None:
        """Start taking trials off the front of `reported`."""
        self._reported, self._state, self._spent = reported, state, state.meter.spent
        self._thread.start()
        _live.add(self)

    def _keep_writing(self) -> None:
        try:
            while not self._closing.wait(_POLL_SECONDS):
                self._write()
        except Exception as error:
            self._fail(error)

    def _write(self) -> None:
        trials, spent = self._reported[:], self._state.meter.spent
        if self._state.unseen:
            self._writer.notice_unseen(self._state.unseen)
        if trials or spent != self._spent:
            self._writer.write(
                list(dict(zip(map(operator.attrgetter("id"), trials), trials)).values()), spent
            )
            del self._reported[: len(trials)]
            self._spent = spent

    def _fail(self, error: Exception) -> None:
        if self.error is None:
            self.error = str(error) if isinstance(error, StoreError) else f"{self.path}: {error_line(error)}."
            self._state.stop(self.error.removesuffix("."))
            _log.error("%s No more trials will start.", self.error)

    def close(self, experiment: Experiment) -> None:
        """Write the last trials and how the run ended. After an error, this is the second try."""
        try:
            self._closing.set()
            if self._thread.is_alive():
                self._thread.join()
            self._write()
            self._writer.finish(experiment)
            if experiment.status == "completed":
                self.error = None
        except Exception as error:
            self._fail(error)
        finally:
            _live.discard(self)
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


def open_run(planned: Experiment, labels: Labels, job: Job, options: Options) -> tuple[Opening, Saver | None]:
    """Do all that `db=` and `resume=` need before the first trial. A resume changes `job`.

    Raises:
        StoreError: If the database cannot be used, or a live process is writing the run named.
        InputError: If the run named is not there, or was set up differently.
    """
    run = dataclasses.replace(planned, dataset_version=planned.dataset_version or job.cases.digest)
    if run.rescored_from is None:
        run.fingerprint = fingerprint(run, job)
    resume, db = options["resume"] if resumes(options) else None, options["db"]
    if not isinstance(resume, Results | str | bool | None):
        raise OptionError(f"resume must be True, the Results of a run or its id, but is {resume!r}.")
    if isinstance(resume, Results):
        refuse_different(resume.experiment, run, job, resume._record)
        db = resume._origin.db if db is None else db
    if db is None:
        return _in_memory(run, labels, job, resume, options["rerun_errors"]), None
    database = Database(db)
    run.environment = {**run.environment, **_git_commit()}
    writer = RunWriter(database.path)
    try:
        return _in_database(run, labels, job, options, database, writer), Saver(writer)
    except BaseException:
        writer.close()
        raise


def _in_memory(run: Experiment, labels: Labels, job: Job, resume: object, rerun: bool) -> Opening:
    if resume is None:
        return Opening(run, labels)
    if not isinstance(resume, Results):
        raise OptionError(f"resume={resume!r} needs db= to say where the run is.")
    if resume.status == "running":
        raise OptionError(
            f"Run {resume.id} was still going when these results were taken. Wait, or cancel it."
        )
    return carry_over(resume._origin.unredacted or resume._record, run, job, rerun)


def _in_database(
    run: Experiment,
    labels: Labels,
    job: Job,
    options: Options,
    database: Database,
    writer: RunWriter,
) -> Opening:
    resume, notes = options["resume"], []
    if resume is True:
        candidates, why = unfinished(database, run, options["rerun_errors"])
        for run_id in candidates:
            with contextlib.suppress(RunBusy):
                return _resume(run_id, run, job, options["rerun_errors"], writer)
            why = f"run {run_id} is still being written by a live process"
        if why is None:  # nothing was lost, so the report need not say it
            name = stored_experiment(run)["name"]
            _log.warning("Starting a new run, because no unfinished run is named %r.", name)
        else:
            notes = [f"This is a new run, because the unfinished one could not be resumed: {why}."]
    elif isinstance(resume, Results):
        if resume._origin.db != database.path:
            database.insert(resume._record)
        return _resume(resume.id, run, job, options["rerun_errors"], writer)
    elif isinstance(resume, str):
        return _resume(database.find(resume).experiment.id, run, job, options["rerun_errors"], writer)
    writer.begin(RunRecord(run, job.cases, [], labels))
    return Opening(run, labels, notes=notes)


def _resume(run_id: str, run: Experiment, job: Job, rerun_errors: bool, writer: RunWriter) -> Opening:
    row, record = writer.claim(run_id)
    refuse_different(record.experiment, run, job, record)
    opening = carry_over(record, run, job, rerun_errors, row.spent)
    standing = RunRecord(opening.experiment, job.cases, [*job.finished, *opening.waiting])
    unlabelled = record.labels.keys() - opening.labels.keys()
    writer.carry_on(standing, opening.waiting, unlabelled, opening.forfeits, job.spent)
    return opening


def _git_commit() -> dict[str, str]:
    """Return the commit of the working directory, if it is in a repository."""
    try:
        git = subprocess.run(
            ["git", "rev-parse", "HEAD"], stdin=subprocess.DEVNULL, capture_output=True, timeout=2, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return {}
    return {"git_commit": git.stdout.decode().strip()}
