"""OpenTelemetry's model and tool spans, as steps of the running trial."""

import contextvars
import threading
import time
import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING

from .._util.errors import InputError, quietly, require
from ..tracing.dedupe import begin_call, end_call, saw_call_since
from ..tracing.otel.attributes import ExportedSpan
from ..tracing.otel.conventions import STEP_KINDS, describe, has_tokens, kind_of, name_of_step
from ..tracing.scope import Scope, scope_for

if TYPE_CHECKING:
    from opentelemetry.sdk import trace as sdk
else:
    sdk = require("opentelemetry.sdk.trace", "Tracing with OpenTelemetry", "agenteval-nb[otel]")

_MAX_OPEN = 100_000  # spans that are never ended must not pile up
_guarded = quietly("An OpenTelemetry span could not be traced")
_processors: weakref.WeakKeyDictionary[object, StepProcessor] = weakref.WeakKeyDictionary()
_lock = threading.Lock()


@dataclass(slots=True)
class _Started:
    """A span that began in a trial. `stood_for` says that a model call under it has been recorded."""

    scope: Scope
    context: contextvars.Context
    began: int
    parent: _Started | None
    stood_for: bool = False


class StepProcessor(sdk.SpanProcessor):
    """Gives each model or tool span to the trial that was running when the span began."""

    def __init__(self) -> None:
        self._open: dict[int, _Started] = {}

    @_guarded
    def on_start(self, span: sdk.Span, parent_context: object = None) -> None:
        scope = scope_for("step")
        if scope is not None:
            if len(self._open) >= _MAX_OPEN:
                self._open.pop(next(iter(self._open)), None)
            parent = self._open.get(span.parent.span_id) if span.parent else None
            started = _Started(scope, contextvars.copy_context(), time.perf_counter_ns(), parent)
            self._open[span.context.span_id] = started

    @_guarded
    def on_end(self, span: sdk.ReadableSpan) -> None:
        started = self._open.pop(span.context.span_id, None)
        if started is None:
            return
        failed = span.status.status_code.name == "ERROR"
        seen = ExportedSpan(span.name, dict(span.attributes or {}))
        seen.error = (span.status.description or "") if failed else None
        seen.events = [(event.name, event.attributes or {}) for event in span.events]
        kind = kind_of(seen)
        if kind == "counts" and saw_call_since(started.scope, started.began):
            kind = None  # an agent's total of calls that are on record already
        if kind in ("tool", "retriever") or (kind is not None and not started.stood_for):
            library = span.instrumentation_scope.name if span.instrumentation_scope else ""
            started.context.run(_record, started, seen, STEP_KINDS[kind], library)
        if started.parent is not None and kind != "tool":
            started.parent.stood_for |= started.stood_for or (kind is not None and has_tokens(seen))

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True


def _record(started: _Started, seen: ExportedSpan, kind: str, library: str) -> None:
    step, _ = begin_call(started.scope, kind, name_of_step(seen, kind), f"otel:{library}")
    step.start, step.end = started.began, time.perf_counter_ns()
    try:
        describe(step, seen)
    finally:
        end_call(started.scope, step)


def instrument(tracer_provider: object = None) -> StepProcessor:
    """Record model and tool spans (GenAI or OpenInference conventions) as steps. Return the processor.

    Calling it again is harmless, and so is using it beside a wrapped client or the LangChain callback.

    Args:
        tracer_provider: By default the global one. If that is not set, one is made and set.

    Raises:
        InputError: If the provider is not the SDK's, and so takes no span processors.
    """
    from opentelemetry import trace

    with _lock:
        if tracer_provider is None and isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            trace.set_tracer_provider(sdk.TracerProvider())
        provider = trace.get_tracer_provider() if tracer_provider is None else tracer_provider
        if not hasattr(provider, "add_span_processor"):
            raise InputError(
                f"A {type(provider).__name__} takes no span processors. "
                "Pass an opentelemetry.sdk.trace.TracerProvider."
            )
        if provider not in _processors:
            _processors[provider] = StepProcessor()
            provider.add_span_processor(_processors[provider])
        return _processors[provider]
