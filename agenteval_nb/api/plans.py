"""Turning an entry point's arguments into a plan, refusing what is wrong before anything runs."""

import os
import platform
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .._util.async_calls import name_of
from .._util.errors import InputError, OptionError, suggestion
from .._util.fingerprint import identity_of
from .._util.secrets import mask_config
from .._util.values import jsonable
from .._util.version import __version__
from ..datasets.formats.files import PathLike
from ..datasets.load import cases_to_run, load_cases, sample_rows
from ..engine.agents import agent_of
from ..engine.job import Job
from ..engine.targets import HTTPTarget, LiveTarget
from ..model.caseset import CaseSet
from ..model.configs import RetryPolicy
from ..model.experiment import Experiment, Labels, Style
from ..model.span import Span
from ..model.suite import EvaluationSample, TestSuite, attach_trace, spans_of
from ..model.trial import Trial
from ..options import MAX_TRIALS, Options, scorers_of, thresholds_of
from ..scorers.builtin.reference import Extract
from ..scorers.pass_rule import PassRule
from ..scorers.pipeline import Pipeline, Scoring
from ..tables.clusters import cluster_column
from ..tracing.http.cache import ReplyCache
from ..tracing.pricing import is_priced, prices_of
lazy from ..datasets.recorded.load import load_recorded
lazy from ..datasets.recorded.outcomes import score_scales
lazy from ..datasets.suites import load_samples, load_suite

SuiteLike = TestSuite | Mapping[str, Any] | PathLike
SamplesLike = Iterable[EvaluationSample | Mapping[str, Any]] | PathLike


@dataclass
class Plan:
    """A run that is ready to start.

    Attributes:
        from_redacted: Whether some of its trials were read from a redacted run, and so lack their text.
    """

    experiment: Experiment
    job: Job
    options: Options
    labels: Labels = field(default_factory=dict)
    from_redacted: bool = False


def plan_live(
    style: Style,
    agent: object,
    source: object,
    options: Options,
    threshold: float | None = None,
    own_timeout: bool = True,
) -> Plan:
    """Plan a run that calls an agent. A target's timeout holds unless the run has one of its own."""
    cases = cases_to_run(source, options["columns"])
    if options["sample"] is not None and options["sample"] < len(cases):
        cases = cases.take(sample_rows(cases, options["sample"]), f"{cases.name}#sample={options['sample']}")
    if len(cases) * options["attempts"] > MAX_TRIALS:
        raise OptionError(
            f"{len(cases):,} cases × {options['attempts']:,} attempts is over {MAX_TRIALS:,} trials."
        )
    job = new_job(cases, scoring_of(style, options, threshold), options)
    if isinstance(agent, LiveTarget):
        job.agent = agent.agent(options["trace_adapter"], cases)
        job.timeout = options["timeout"] if own_timeout else agent.timeout_seconds
    elif options["trace_adapter"] is not None:
        raise OptionError("trace_adapter= is for the replies of a PythonTarget or an HTTPTarget.")
    else:
        job.agent = agent_of(agent, cases, options["user_simulator"], options["environment"] is not None)
    job.attempts, job.retry, job.blank_fails = (
        options["attempts"],
        RetryPolicy.of(options["retry"]),
        style == "evaluate",
    )
    job.environment = options["environment"]
    experiment = new_experiment(job, options, source)
    experiment.agent, experiment.agent_source = identity_of(job.agent.function)
    if isinstance(agent, HTTPTarget):
        experiment.agent_source = agent.query_digest
    if options["user_simulator"] is not None:
        simulator = options["user_simulator"]
        experiment.config["user_simulator"] = jsonable(
            getattr(simulator, "model", None) or name_of(simulator)
        )
    return Plan(experiment, job, options)


def plan_recorded(data: object, score_columns: object, options: Options) -> Plan:
    """Plan the scoring of answers in a frame or a file."""
    scales, prices = score_scales(score_columns), prices_of(options["price"], options["model"])
    cases, trials = load_recorded(data, options["columns"], scales, options["model"], prices)
    answered = not scales or any(trial.output is not None for trial in trials)
    scoring = replace(scoring_of("evaluate", options), kept=list(scales), kept_scales=scales, match=answered)
    return plan_answered(cases, trials, scoring, options)


def plan_answered(
    cases: CaseSet, trials: list[Trial], scoring: Scoring, options: Options, source: object = None
) -> Plan:
    """Plan the scoring of trials that have their answers."""
    if options["sample"] is not None and options["sample"] < len(cases):
        rows = {row: place for place, row in enumerate(sample_rows(cases, options["sample"]))}
        cases = cases.take(rows, f"{cases.name}#sample={options['sample']}")
        trials = [trial for trial in trials if trial.row in rows]
        for number, trial in enumerate(trials, 1):
            trial.cases, trial.row, trial.id = cases, rows[trial.row], number
    job = new_job(cases, scoring, options)
    job.answered = [trial for trial in trials if trial.status != "cancelled"]
    job.attempts = max(Counter([trial.row for trial in trials]).values()) if len(trials) > len(cases) else 1
    job.blank_fails = scoring.style == "evaluate" and scoring.match and options["pass_on"] is None
    experiment = new_experiment(job, options, source)
    if len(job.answered) < len(trials):
        experiment.planned_trials, experiment.stop_reason = len(trials), "the recording has cancelled trials"
    return Plan(experiment, job, options)


def suite_of(suite: SuiteLike) -> TestSuite:
    """Return a suite, given it, its fields or its file."""
    if isinstance(suite, str | os.PathLike):
        return load_suite(suite)
    return suite if isinstance(suite, TestSuite) else TestSuite.checked(suite, "The suite")


def plan_samples(suite: SuiteLike, samples: SamplesLike, options: Options) -> Plan:
    """Plan the scoring of a suite's recorded samples."""
    suite = suite_of(suite)
    if isinstance(samples, str | os.PathLike):
        samples = load_samples(samples)
    cases = load_cases(suite)
    trials = {str(case_id): Trial(cases, row, row + 1) for row, case_id in enumerate(cases.ids)}
    bare: dict[str | None, Span] = {}  # within this run only
    for number, given in enumerate(samples, 1):
        sample = (
            given if type(given) is EvaluationSample else EvaluationSample.checked(given, f"Sample {number}")
        )
        trial = trials.get(str(sample.case_id))
        if trial is None:
            hint = suggestion(sample.case_id, trials)
            raise InputError(f"A sample is for case {sample.case_id!r}, which the suite lacks.{hint}")
        if trial.output is not None:
            raise InputError(f"There are two samples for case {sample.case_id!r}.")
        trial.output = trial.answer = sample.output
        trial.spans = spans_of(sample.trace, bare=bare)
        attach_trace(trial, sample.trace)
    for trial in trials.values():
        if trial.output is None:
            trial.status, trial.failure_type, trial.error = (
                "error",
                "no_sample",
                "There is no sample for this case.",
            )
    return plan_answered(cases, list(trials.values()), scoring_of("suite", options), options, suite)


def scoring_of(style: Style, options: Options, threshold: float | None = None) -> Scoring:
    """Return how the options say to score."""
    return Scoring(
        style=style,
        scorers=scorers_of(options),
        rule=PassRule(thresholds_of(options), threshold),
        extract=options["extract"],
        registry=options["registry"],
        timeout=options["timeout"],
        retry=RetryPolicy.of(options["retry"]),
        has_env=options["environment"] is not None,
    )


def new_job(cases: CaseSet, scoring: Scoring, options: Options) -> Job:
    """Return a job that has its cases, scorers and limits, but no agent or answers yet."""
    if not len(cases):
        raise InputError(f"{cases.name} has no cases.")
    if (
        options["max_cost"] is not None
        and options["model"] is not None
        and not is_priced(options["model"], prices_of(options["price"], options["model"]))
    ):
        raise OptionError(
            f"max_cost cannot be kept, because {options['model']!r} has no known price. "
            "Pass price=(input, output) in dollars per million tokens."
        )
    if options["clustered_by"] is not None:
        cluster_column(cases, options["clustered_by"])
    return Job(
        cases=cases,
        pipeline=Pipeline(cases, scoring),
        concurrency=4 if options["concurrency"] == "auto" else int(options["concurrency"]),
        auto_concurrency=options["concurrency"] == "auto",
        rate_limit=options["rate_limit"],
        patience=options["patience"],
        capture=options["capture"],
        cache=None if options["cache"] is None else ReplyCache(options["cache"]).path,
        timeout=options["timeout"],
        max_cost=options["max_cost"],
        model=options["model"],
        prices=prices_of(options["price"], options["model"]),
    )


def new_experiment(job: Job, options: Options, source: object) -> Experiment:
    """Return the record of how a run is set up."""
    suite, scoring = source if isinstance(source, TestSuite) else None, job.pipeline.scoring
    return Experiment(
        name=options["name"] or (suite.name if suite else "python-run"),
        style=scoring.style,
        live=job.agent is not None,
        dataset_name=job.cases.name,
        suite_version=suite.version if suite else None,
        attempts=int(job.attempts),
        planned_trials=int(job.planned),
        model=options["model"],
        config=mask_config(jsonable(options["config"] or {})),
        deciders=job.pipeline.deciding,
        pass_on=scoring.rule.named,
        threshold=scoring.rule.threshold,
        extract=extract_name(options["extract"]),
        prices=prices_of(options["price"], options["model"]),
        environment={
            "agenteval_nb": __version__,
            "python": platform.python_version(),
            "system": platform.system(),
            **({} if job.agent is None else {"concurrency": jsonable(options["concurrency"])}),
        },
        clustered_by=options["clustered_by"],
        redacted=bool(options["redact"]),
    )


def extract_name(extract: Extract | None) -> str | None:
    """Return how an `extract=` argument is recorded."""
    if callable(extract):
        return f"{name_of(extract)}()"
    return extract.pattern if isinstance(extract, re.Pattern) else extract
