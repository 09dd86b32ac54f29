"""The entry points for what was recorded elsewhere: exported traces, and other tools' logs."""

import contextlib
import dataclasses
import datetime
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Unpack

from .._util.errors import InputError
from ..datasets.formats.files import PathLike
from ..datasets.logs.load import read_log, read_traces
from ..datasets.logs.log import Scores, scales_of, scores_of, trials_of
from ..model.caseset import CaseSet
from ..model.trial import Trial
from ..options import Accepts, TraceOptions
from ..results.results import Results
from ..tracing.otel.attributes import ExportedSpan
from ..tracing.otel.trees import Trace
from ..tracing.pricing import Prices, prices_of
from .plans import plan_answered, scoring_of
from .session import Session

_TRACES = Accepts(TraceOptions)
_SUFFIXES = (".json", ".jsonl", ".ndjson")


@_TRACES
def load_traces(path: PathLike | Iterable[PathLike], **options: Unpack[TraceOptions]) -> Results:
    """Read OpenTelemetry or Langfuse traces as `Results`, with one trial for each, in order of time.

    A case's id is its trace's. Traces have no references, so nothing passes or fails until `scorers`
    and `pass_on` are given, here or to `rescore`. A trace that ended in an error is a failure.

    Args:
        path: A file of OTLP JSON, a Tempo, Jaeger, Zipkin or Langfuse export, or a list of spans, as JSON
            or JSON Lines. Or several such files, or a folder of them.
        **options: As for `evaluate_recorded`, such as `scorers`, `price` and `db`.

    Raises:
        InputError: If a file cannot be read as spans. The message names the file and the span.
    """
    files = _files(path)
    name = Path(path).name if isinstance(path, str | os.PathLike) else "traces"
    settings = _TRACES.read({"name": name, **options})
    spans, scores = _by_trace(files)
    cases, trials = _trials(spans, name, prices_of(settings["price"], settings["model"]))
    scales = scales_of(scores.values())
    for trial in trials:
        trial.scores = scores_of(scores.get(str(trial.case_id), {}), scales)
    scoring = dataclasses.replace(
        scoring_of("evaluate", settings), match=False, kept=list(scales), kept_scales=scales
    )
    return Session(plan_answered(cases, trials, scoring, settings)).run()


def load_log(path: PathLike) -> Results | None:
    """Open a log of Inspect AI or promptfoo, with the scores that it has. None if the file is neither.

    Raises:
        InputError: If the log is damaged or too large, naming the place.
    """
    if (log := read_log(path)) is None:
        return None
    cases, trials, scales = trials_of(log, str(path))
    deciding = [log.deciding] if log.deciding else None
    settings = _TRACES.read({"name": log.name or Path(path).stem, "pass_on": deciding, "db": None})
    kept = list(dict.fromkeys([*(deciding or ()), *scales]))
    scoring = dataclasses.replace(
        scoring_of("evaluate", settings), match=False, kept=kept, kept_scales=scales
    )
    plan = plan_answered(cases, trials, scoring, settings)
    run = plan.experiment
    run.model, run.notes, run.created_at = log.model, log.notes, _in_utc(log.created_at) or run.created_at
    run.planned_trials = max(run.planned_trials, log.planned)
    run.stop_reason = log.stop_reason or run.stop_reason
    return Session(plan).run()


def _in_utc(date: str | None) -> str | None:
    with contextlib.suppress(ValueError, OverflowError):
        return _date(round(datetime.datetime.fromisoformat(date or "").timestamp() * 1e9))
    return None


def _files(path: PathLike | Iterable[PathLike]) -> Sequence[PathLike]:
    if not isinstance(path, str | os.PathLike):
        files: Sequence[PathLike] = list(path) if isinstance(path, Iterable) else [path]
    elif (folder := Path(path).expanduser()).is_dir():
        files = sorted(f for f in folder.iterdir() if f.suffix.lower() in _SUFFIXES and f.name[0] != ".")
    else:
        files = [path]
    if not files:
        raise InputError(f"{path}: there are no .json or .jsonl files to read.")
    return files


def _by_trace(files: Sequence[PathLike]) -> tuple[dict[str, list[ExportedSpan]], dict[str, Scores]]:
    """Return each trace's spans and recorded scores. A span that was exported twice counts once."""
    traces: dict[str, dict[object, ExportedSpan]] = {}
    scores: dict[str, Scores] = {}
    for file in files:
        spans, more = read_traces(file)
        scores.update(more)
        for span in spans:
            traces.setdefault(span.trace_id, {})[(span.id, span.name, span.start) if span.id else span] = span
    return {trace_id: list(spans.values()) for trace_id, spans in traces.items()}, scores


def _trials(spans: dict[str, list[ExportedSpan]], name: str, prices: Prices) -> tuple[CaseSet, list[Trial]]:
    traces = []
    for trace_id, own in spans.items():
        try:
            traces.append((trace_id, Trace(own, prices)))
        except ValueError as error:
            raise InputError(f"{name}, trace {trace_id}: {error}") from error
    traces.sort(key=lambda pair: pair[1].start or 0)
    metadata = [{"root_span": trace.name, "started_at": _date(trace.start)} for _, trace in traces]
    inputs, ids = [trace.input for _, trace in traces], [trace_id for trace_id, _ in traces]
    cases = CaseSet(inputs, ids=[*ids], columns={"metadata": metadata}, name=name)
    trials = [Trial(cases, row, row + 1) for row in range(len(cases))]
    for trial, (trace_id, trace) in zip(trials, traces):
        trial.spans, trial.latency_ms, trial.error = tuple(trace.steps), trace.latency_ms, trace.error
        trial.trace = {"trace_id": trace_id, "cost_source": None, "metadata": {}}
        if trial.error is None:
            trial.output = trial.answer = trace.output
        else:
            trial.status, trial.failure_type = "error", "agent_error"
    return cases, trials


def _date(nanoseconds: int | None) -> str | None:
    if nanoseconds is None:
        return None
    return datetime.datetime.fromtimestamp(nanoseconds / 1e9, datetime.UTC).isoformat(timespec="milliseconds")
