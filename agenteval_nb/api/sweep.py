"""`sweep`: many variants of an agent, run together on the same cases."""

import concurrent.futures
import contextlib
import dataclasses
import logging
import os
import time
from collections.abc import Callable, Mapping
from typing import ClassVar, Unpack, cast

from .._util.errors import InputError, OptionError, StoreError, error_line, suggestion
from ..analysis.measure import USAGE
from ..datasets.load import cases_to_run
from ..engine.group import RunGroup
from ..model.case import LABELS
from ..model.caseset import CaseSet
from ..model.experiment import Experiment
from ..model.trial import UNANSWERED
from ..options import Accepts, Options, SweepOptions, resumes
from ..results.leaderboard import Leaderboard
from ..results.results import Results
from ..scorers.pass_rule import AwaitedNames
from ..store.redact.run import hide_personal
from ..store.sqlite.database import DEFAULT_DATABASE, Database
from ..store.sqlite.rows import stored_experiment
from ..tracing.pricing import is_priced, prices_of
from ..tracing.scope import CURRENT
from ..views.interrupts import show_interrupted
from ..views.progress import progress_display
from ..views.sweep_progress import SweepProgress
from .carry_over import is_broken
from .early_stopping import Coordinator, Entrant, Order
from .loading import results_of
from .plans import plan_live
from .resuming import differences, differences_from, fingerprint
from .saving import AUTO
from .session import Session
from .variants import Grid, Variant, variants_of

_SWEEP = Accepts(SweepOptions, concurrency="auto")
_POLL_SECONDS, _REPAINT_SECONDS, _CANCEL_SECONDS = 0.1, 0.25, 2.0
_log = logging.getLogger("agenteval_nb")


@_SWEEP
def sweep(
    make_agent: Callable[..., object] | Mapping[str, object],
    cases: object,
    grid: Grid | None = None,
    *,
    metric: str | None = None,
    **options: Unpack[SweepOptions],
) -> Leaderboard:
    """Run each variant of an agent on the same cases, and return them ranked.

    Args:
        make_agent: Called with each combination of the grid's settings, as keywords, to make an agent.
            Or, without a grid, a dict of names to agents.
        cases: Anything that `load_cases` takes.
        grid: For each setting a list of its values, or a dict of names to them.
        metric: What to rank by. By default the pass rate, or without one the first scorer.
        **options: As for `evaluate`. `max_cost`, `concurrency` and `rate_limit` are for all the variants
            together. `stop_early` drops those that are surely beaten. `resume` is True or an earlier
            sweep's leaderboard, and keeps what unchanged variants have done.

    Example:
        >>> cases = [{"input": "hi", "expected": "HI"}, {"input": "yo", "expected": "YO"}]
        >>> sweep(lambda times: lambda text: text.upper() * times, cases, {"times": [2, 1]}).best
        'times=1'
    """
    settings = _SWEEP.read(options)
    variants = variants_of(make_agent, grid, bool(settings["redact"]))
    if not isinstance(settings["resume"], bool | Leaderboard | None):
        raise OptionError(f"resume must be True or a sweep's Leaderboard, but is {settings['resume']!r}.")
    if not isinstance(metric, str | None):
        raise OptionError(f"metric must be the name of a scorer, but is {metric!r}.")
    return Sweep(
        variants, cases_to_run(cases, settings["columns"]), metric, settings, "timeout" in options
    ).run()


class Sweep:
    """A planned sweep.

    Attributes:
        latest: The variants of this process's last sweep, which `resume=True` finds even if none was saved.
    """

    latest: ClassVar[dict[str, Results]] = {}

    def __init__(
        self, variants: list[Variant], cases: CaseSet, metric: str | None, options: Options, own_timeout: bool
    ) -> None:
        self._metric, self._options, self._group = metric, options, RunGroup()
        self._nested = CURRENT.get() is not None
        self._sessions: dict[str, Session] = {}
        self._kept: dict[str, Results] = {}
        errors: dict[str, Exception] = {}
        for variant in variants:
            try:
                self._sessions[variant.name] = self._plan(variant, cases, own_timeout)
            except Exception as error:
                errors[variant.name] = error
        if not self._sessions:
            name, first = next(iter(errors.items()))
            first.add_note(f"No variant could be built. This is the error of {name}.")
            raise first
        self._names, self._failed = list(self._sessions), {n: error_line(e) for n, e in errors.items()}
        for name, why in self._failed.items():
            why = self._failed[name] = hide_personal(why, "") if options["redact"] else why
            _log.warning("The variant %s could not be built, and is left out: %s", name, why)
        first_session = next(iter(self._sessions.values()))
        self._order = Order(first_session.job.cases, options["clustered_by"])
        self._awaited = AwaitedNames(self._check_metric(first_session))
        self._looked_at: set[int] = set()

    def _plan(self, variant: Variant, cases: CaseSet, own_timeout: bool) -> Session:
        given, model = self._options, variant.settings.get("model")
        prices = prices_of(given["price"], given["model"])
        if given["model"] or not isinstance(model, str) or not is_priced(model, prices):
            model = given["model"]
        own = {
            "name": f"{given['name']}: {variant.name}" if given["name"] else variant.name,
            "config": {**(given["config"] or {}), **variant.settings},
            "model": model,
            "price": prices,
            "columns": None,
            "progress": False,
            "resume": False,
        }
        plan = plan_live(
            "evaluate", variant.build(), cases, cast(Options, given | own), own_timeout=own_timeout
        )
        plan.experiment.variant, plan.experiment.stop_early = variant.labels, given["stop_early"]
        plan.job.group = self._group
        session = Session(plan)
        session.prepare()
        return session

    def _check_metric(self, session: Session) -> list[str]:
        """Refuse a metric that cannot be used. Return it in a list if only the trials can show that."""
        metric, pipeline = self._metric, session.job.pipeline
        scales = {**USAGE, **{scorer.name: scorer.scale for scorer in pipeline.added}}
        if metric in scales and self._options["stop_early"] and None in scales[metric].range:
            raise OptionError(f"stop_early=True needs a metric with both bounds, and {metric} lacks one.")
        named = [name for scorer in pipeline.added for name in scorer.score_names]
        known = ["pass_rate", *scales, *pipeline.deciding, *named]
        if metric is None or metric in known:
            return []
        if not pipeline.graders and session.job.cases.columns.keys() <= {*LABELS, "metadata"}:
            raise self._unknown_metric(known)
        return [metric]

    def _unknown_metric(self, known: list[str]) -> OptionError:
        return OptionError(f"No scorer gives the metric {self._metric!r}.{suggestion(self._metric, known)}")

    def _take_up_earlier(self) -> None:
        """Keep the variants that an earlier sweep finished or dropped, and resume those that it did not."""
        earlier = {
            name: old for name, s in self._sessions.items() if (old := self._find(name, s)) is not None
        }
        ids = {old.id for old in earlier.values()}
        if new := [name for name in self._sessions if name not in earlier]:
            _log.warning(
                "Starting anew, because no earlier run has the same code and options: %s.", "; ".join(new)
            )
        for name, old in earlier.items():
            run, session = old.experiment, self._sessions[name]
            stays_dropped = self._options["stop_early"] and run.baseline_id in ids and self._was_dropped(run)
            outdated = session.experiment.changes_since(run).graders
            to_rerun = self._options["rerun_errors"] and any(
                trial.status in UNANSWERED or is_broken(trial) for trial in old.trials
            )
            if (run.status == "completed" or stays_dropped) and not (outdated or to_rerun):
                self._kept[name] = old
                self._group.spent_earlier += old._tables.usage.spent or old._tables.usage.lower_bound
                del self._sessions[name]
            else:
                session.options["resume"] = old

    def _was_dropped(self, run: Experiment) -> bool:
        if run.status != "stopped" or run.outcome is None:
            return False
        return self._metric is None or self._metric == (run.outcome.metric or "pass_rate")

    def _find(self, name: str, session: Session) -> Results | None:
        """Return the latest run that a variant can continue."""
        resume, db, job = self._options["resume"], self._options["db"], session.job
        run = dataclasses.replace(session.experiment, dataset_version=job.cases.digest)
        run.fingerprint = fingerprint(run, job)
        held = (resume.runs if isinstance(resume, Leaderboard) else Sweep.latest).get(name)
        if held is not None and held._origin.db is None and not differences_from(held._record, run, job):
            return held
        path = DEFAULT_DATABASE if db == AUTO else db
        if isinstance(resume, Leaderboard):
            path = None if held is None else held._origin.db
        if path is None or not os.path.isfile(Database(path).path):
            return None
        database = Database(path)
        rows = database.runs(
            stored_experiment(held.experiment if held is not None and resume is not True else run)["name"]
        )
        stored = [row.experiment for row in rows if row.experiment.status != "running"]
        same = [
            old
            for old in stored
            if not differences(old, run) and (resume is True or (held is not None and old.id == held.id))
        ]
        return results_of(database.load(same[-1].id), database.path) if same else None

    def run(self) -> Leaderboard:
        """Run to the end on the background loop."""
        if resumes(self._options):
            self._take_up_earlier()
        opened: dict[str, Session] = {}
        launched: list[Session] = []
        try:
            for name, session in self._sessions.items():
                session.open()
                opened[name] = session
                session.admission.rate_cap = next(iter(opened.values())).admission.rate_cap
            self._coordinate()
            for session in opened.values():
                launched.append(session)
                session.launch()
            self._wait()
        except BaseException as error:
            self._sessions = opened
            self._end(error, launched)
            raise
        self._remember()
        for session in self._sessions.values():
            session.finish()
        return self._board()

    def _coordinate(self) -> None:
        options, rows = self._options, self._order.rows.tolist()
        for session in self._sessions.values():
            session.job.order = rows
        at_once = options["concurrency"] if isinstance(options["concurrency"], int) else None
        few = at_once is not None and at_once < len(self._sessions)
        if not (options["stop_early"] or options["max_cost"] is not None or few):
            return
        entrants = []
        for name in self._names:
            old = self._kept.get(name)
            entrants.append(Entrant(self._sessions[name] if old is None else old._tables, self._order))
            entrants[-1].out = old is not None and old.status == "stopped"
        Coordinator(self._order, entrants, self._metric, options["stop_early"], at_once=at_once).start()

    def _wait(self) -> None:
        progress = self._options["progress"]
        display = progress_display(False if self._nested and progress is None else progress)
        ended, began, paint_at = [s.ended for s in self._sessions.values()], time.perf_counter(), 0.0
        while True:
            is_over, now = all(each.done() for each in ended), time.perf_counter()
            self._look_for_metric()
            if display is not None and ended and (is_over or now >= paint_at):
                variants = {name: session.progress() for name, session in self._sessions.items()}
                with contextlib.suppress(OSError, ValueError):  # a closed stream must not end paid runs
                    display.show(SweepProgress.of(self._options["name"] or "sweep", variants, now - began))
                paint_at = now + max(_REPAINT_SECONDS, min(2.0, 20 * (time.perf_counter() - now)))
            if is_over:
                return
            concurrent.futures.wait(ended, _POLL_SECONDS)

    def _look_for_metric(self) -> None:
        for session in self._sessions.values() if self._awaited.missing else ():
            for trial in list(session.state.done):
                if id(trial) not in self._looked_at and self._awaited.see(trial):
                    raise self._unknown_metric([score.metric for score in trial.scores])
                self._looked_at.add(id(trial))

    def _end(self, error: BaseException, launched: list[Session]) -> None:
        """Cancel every variant, and after an interrupt show what they have."""
        interrupted = isinstance(error, KeyboardInterrupt)
        for session in self._sessions.values():
            session.state.cancel("stopped by an interrupt" if interrupted else error_line(error))
            if session not in launched:  # no watchdog is there to end it
                session.state.close()
        concurrent.futures.wait([session.ended for session in self._sessions.values()], _CANCEL_SECONDS)
        self._remember()
        if interrupted and self._runs() and not self._nested:
            with contextlib.suppress(InputError, StoreError):
                show_interrupted(
                    error, self._board(), "Interrupted. The same call with resume=True continues."
                )

    def _runs(self) -> dict[str, Results]:
        runs = self._kept | {name: session.results() for name, session in self._sessions.items()}
        return {name: runs[name] for name in self._names if name in runs}

    def _remember(self) -> None:
        if not self._nested:
            Sweep.latest = {name: run for name, run in self._runs().items() if run._origin.db is None}

    def _board(self) -> Leaderboard:
        return Leaderboard(self._runs(), self._metric, self._failed)
