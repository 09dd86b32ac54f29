"""Which trial the running code belongs to, and in which role."""

import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Protocol

from .._util.errors import error_line
from ..model.messages import Transcript
from ..model.prompts import PromptPool
from ..model.span import Span, share_prompt
from ..model.trial import Trial
from .admission import Admission
from .http.cache import ReplyCache
from .tool_calls import RequestedTools

_first_request = threading.Lock()
UNSENT = "unsent"  # the attribute of a running model call whose request the provider does not have


class TrialEnded(BaseException):
    """Raised in place of a model call by a trial that has timed out or been cancelled.

    Like a cancellation it is no `Exception`, so that neither an SDK nor the agent tries again.
    """


class CostCounter(Protocol):
    """What prices a run's model calls and adds up its spend."""

    @property
    def model(self) -> str | None:
        """The model that `llm_call` assumes."""

    def charge(self, scope: Scope, span: Span) -> None:
        """Price a finished model call, and count it."""


class Resource(Protocol):
    """What a trial's tools use, and must not be torn down under them."""

    def used_by(self, scope: Scope) -> AbstractContextManager[None]:
        """Keep it for the length of a block, which is work of that scope on another thread."""


class Scope:
    """Collects the spans of one call of an agent and of the scorers that follow it.

    Attributes:
        spans: In the order in which they began.
        admission: What its calls wait for. None where calls are only observed.
        role: Whom calls are charged to, unless `acting_as` says otherwise.
        retry: The number of calls of the agent that came before this one.
        transcript: The conversation so far, if the call is one.
        requested: The tool calls that its models have asked for, once there are any.
        prompts: Holds each message of its prompts once.
        given_up: Whether it timed out or was cancelled. Nothing that it returns is used then.
    """

    __slots__ = (
        "__weakref__",
        "admission",
        "given_up",
        "meter",
        "prompts",
        "requested",
        "retry",
        "role",
        "spans",
        "transcript",
        "trial",
    )

    def __init__(self, trial: Trial, meter: CostCounter, admission: Admission | None = None) -> None:
        self.trial = trial
        self.meter = meter
        self.admission = admission
        self.spans: list[Span] = []
        self.role = "agent"
        self.retry = 0
        self.given_up = False
        self.requested: RequestedTools | None = None
        self.prompts: PromptPool | None = None
        self.transcript: Transcript | None = None

    @property
    def captures(self) -> bool:
        """Whether the hooks on other libraries record its calls."""
        return True

    @property
    def cache(self) -> ReplyCache | None:
        """Where its model calls' replies are kept and replayed from."""
        return None

    @property
    def environment(self) -> Resource | None:
        """What `environment=` set up for its trial."""
        return None

    @property
    def attributed(self) -> bool:
        """Whether its calls are known to be a trial's or a sample's. Others are sent just as they are."""
        return True

    def recorder(self) -> Scope | None:
        """Return where to record a step that begins now, in this scope's context."""
        return self

    def open(self, kind: str, name: str) -> Span:
        """Begin a step."""
        span = Span(kind, name, "running", start=time.perf_counter_ns(), retry=self.retry, role=self.role)
        acting = ACTING.get()
        if acting is not None and acting[0] is self:
            span.role = acting[1]
            acting[2].append(span)
        self.spans.append(span)
        return span

    def close(self, span: Span, error: BaseException | None = None) -> None:
        """End a step. It failed if `error` is given or its `error_type` is set."""
        if span.end is None:
            span.end = time.perf_counter_ns()
        if error is not None:
            span.error_type = span.error_type or type(error).__name__
            span.error_message = error_line(error)
        span.status = "error" if span.error_type else "success"
        if span.kind == "llm":
            self.take_tool_calls(span)
            self.meter.charge(self, span)
            if self.attributed:
                self._share_prompt(span)

    def _share_prompt(self, span: Span) -> None:
        """Taking a long prompt apart is slow, so the first waits until there is another to share with."""
        if self.prompts is None:
            ended = (each for each in self.spans if each.kind == "llm" and each.status != "running")
            first = next((each for each in ended if each is not span), None)
            if first is None:
                return
            self.prompts = PromptPool()
            share_prompt(first, self.prompts, ())
        share_prompt(span, self.prompts, self.spans)

    def take_tool_calls(self, model_call: Span) -> None:
        """Note the tool calls that the agent's model has asked for."""
        if model_call.role == "agent" and "tool_calls" in (model_call.attributes or ()) and self.attributed:
            with _first_request:
                self.requested = self.requested or RequestedTools()
            self.requested.add(model_call)

    def steps(self) -> list[Span]:
        """Return the spans, now with the tool calls that only the models' traffic has shown."""
        if self.requested is not None:
            self.spans[:] = self.requested.merged_into(self.spans, self.trial)
        return self.spans

    def charged(self, span: Span) -> None:
        """Note that a model call has just been charged, in case the trial has already ended."""


CURRENT: ContextVar[Scope | None] = ContextVar("agenteval_nb.scope", default=None)
ACTING: ContextVar[tuple[Scope | None, str, list[Span]] | None] = ContextVar(
    "agenteval_nb.role", default=None
)


# The scope whose scorers the running code belongs to, as opposed to work that its agent left behind.
SCORING: ContextVar[Scope | None] = ContextVar("agenteval_nb.scoring", default=None)
# Takes the steps that are made outside any trial while a run is going. It has one scope, or none.
OUTSIDE_TRIALS: list[Scope] = []


def is_observed() -> bool:
    """Whether a step of the running code might be recorded."""
    return CURRENT.get() is not None or bool(OUTSIDE_TRIALS)


def scope_for(kind: str) -> Scope | None:
    """Return where to record a step that is beginning, if anywhere.

    Raises:
        TrialEnded: For a model call in a trial that has timed out or been cancelled.
    """
    scope = CURRENT.get() or next(iter(OUTSIDE_TRIALS), None)
    if scope is None:
        return None
    if scope.given_up and kind == "llm":
        raise TrialEnded("The trial has timed out or been cancelled, so it makes no more model calls.")
    return scope.recorder()


def capturing(kind: str) -> Scope | None:
    """Like `scope_for`, for a hook on another library, which does nothing with `capture=False`."""
    scope = CURRENT.get()
    if scope is not None and not scope.captures:
        return None
    scope = scope_for(kind)
    return scope if scope is not None and scope.captures else None


@contextmanager
def acting_as(role: str) -> Iterator[list[Span]]:
    """Charge the steps made inside the block to `role`, and yield the list that collects them."""
    spans: list[Span] = []
    token = ACTING.set((CURRENT.get(), role, spans))
    try:
        yield spans
    finally:
        ACTING.reset(token)
