"""The entry point for traces that were exported elsewhere."""

from __future__ import annotations

import datetime
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from .._util.errors import InputError
from ..datasets.formats.files import PathLike
from ..options import Accepts, TraceOptions
from ..tracing.pricing import Prices, prices_of

if TYPE_CHECKING:
    from ..model.caseset import CaseSet
    from ..model.trial import Trial
    from ..results.results import Results
    from ..tracing.otel.attributes import ExportedSpan


_TRACES = Accepts(TraceOptions)
_SUFFIXES = (".json", ".jsonl", ".ndjson")


@_TRACES
def load_traces(path: PathLike | Iterable[PathLike], **options: Unpack[TraceOptions]) -> Results:
    """Read exported OpenTelemetry traces as `Results`, with one trial for each, in order of time.

    A case's id is its trace's. Traces have no references, so nothing passes or fails until `scorers`
    and `pass_on` are given, here or to `rescore`. A trace that ended in an error is a failure.

    Args:
        path: A file of OTLP JSON, a Tempo, Jaeger or Zipkin export, or a list of spans, as JSON or
            JSON Lines. Or several such files, or a folder of them.
        **options: As for `evaluate_recorded`, such as `scorers`, `price` and `db`.

    Raises:
        InputError: If a file cannot be read as spans. The message names the file and the span.
    """
    from .plans import plan_answered, scoring_of
    from .session import Session

    files = _files(path)
    name = Path(path).name if isinstance(path, str | os.PathLike) else "traces"
    settings = _TRACES.read({"name": name, **options})
    cases, trials = _trials(_by_trace(files), name, prices_of(settings["price"], settings["model"]))
    scoring = scoring_of("evaluate", settings, match=False)
    return Session(plan_answered(cases, trials, scoring, settings)).run()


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


def _by_trace(files: Sequence[PathLike]) -> dict[str, list[ExportedSpan]]:
    """Group spans by trace. One that was exported twice counts once."""
    from ..datasets.logs.otel import read_spans

    traces: dict[str, dict[object, ExportedSpan]] = {}
    for file in files:
        for span in read_spans(file):
            traces.setdefault(span.trace_id, {})[(span.id, span.name, span.start) if span.id else span] = span
    return {trace_id: list(spans.values()) for trace_id, spans in traces.items()}


def _trials(spans: dict[str, list[ExportedSpan]], name: str, prices: Prices) -> tuple[CaseSet, list[Trial]]:
    from ..model.caseset import CaseSet
    from ..model.trial import Trial
    from ..tracing.otel.trees import Trace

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
