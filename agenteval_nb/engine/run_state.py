"""A run's finished trials, its spend, and the reasons for which it stops."""

import logging
import operator
import threading
from collections.abc import Callable, Collection, Iterable

from ..model.span import Span
from ..model.trial import UNANSWERED, Trial
from ..tracing.admission import Admission
from ..tracing.http.cache import ReplyCache
from ..tracing.pricing import CostMeter, price_call
from ..tracing.processes import kinds_in_children
from ..tracing.scope import CURRENT
from ..tracing.unattributed import Unattributed, shows_tool_use

_UNATTRIBUTED = (
    "Some calls could not be tied to a trial. They came from a thread of the agent's own, from work that a "
    "finished trial left behind, or from other code. To tie such work to its trial, submit it to a "
    "ThreadPoolExecutor and wait for it, or run it in contextvars.copy_context()."
)
_LIMITS = ("rate_limit", "quota", "overloaded")
_log = logging.getLogger("agenteval_nb")


class RunState:
    """What a run has done so far. It is safe to read from any thread.

    Args:
        planned: How many trials the run has when it is complete.
        finished: The trials that an earlier part of the run finished.
        on_trial: Called, on a worker, with each trial as it finishes, and again if late spend is
            added to it. It must return at once.
        on_end: Called once, on the run's own thread, before `ended` is set.

    Attributes:
        done: The finished trials. Others may be adding to them, so take `list(done)` to go through them.
        lost: Dollars that went on running finished trials again, after their worker was lost.
        capture, cache: Whether the hooks record its trials' calls, and where replies are kept.
        admission: What unattributed requests wait for.
        running: Returns the trials that are being answered or scored now.
        checks_tools: Whether any of its trials' tool use is checked.
        outer: The trial in which this run was started, if it was.
        left_behind: Takes the steps that its trials' work makes after they have ended.
        spans_lock: Held while spans move from a call to its trial.
        cancelled: Set when the trials in call are to be given up too.
        abandoned: The threads of calls that timed out and may still be running.
        notes: What the user should know about the run, by topic.
    """

    def __init__(
        self,
        planned: int,
        finished: Iterable[Trial],
        meter: CostMeter,
        on_trial: Callable[[Trial], None],
        on_end: Callable[[], None] = lambda: None,
    ) -> None:
        self.planned, self.meter = planned, meter
        self._by_id = {trial.id: trial for trial in finished}
        self.done: Collection[Trial] = self._by_id.values()
        self.lost = 0.0
        self.stop_reason: str | None = None
        self.cancelled, self.ended = threading.Event(), threading.Event()
        self.abandoned: list[threading.Thread] = []
        self.notes: dict[str, str] = {}
        self._unseen: frozenset[str] = frozenset()
        self.capture, self.checks_tools = True, False
        self.cache: ReplyCache | None = None
        self.admission: Admission | None = None
        self.running: Callable[[], list[Trial]] = list
        self._near_limit: dict[int, bool] = {}  # by trial: whether the request was refused, or only held
        self.outer, self.left_behind = CURRENT.get(), Unattributed([self])
        if self.outer is not None and isinstance(self.outer.meter, CostMeter):
            meter.outer = self.outer.meter
        self.spans_lock = threading.Lock()
        self._on_trial, self._on_end = on_trial, on_end
        self._open = True

    def report(self, trial: Trial) -> None:
        """Take a finished trial."""
        if self._near_limit and trial.id in self._near_limit:
            refused = self._near_limit.pop(trial.id)
            trial.provider_limited |= trial.passed is False and (refused or _may_be_from_waiting(trial))
        if self._open:
            self._by_id[trial.id] = trial
            self._on_trial(trial)

    def has(self, trial_id: int) -> bool:
        """Whether a trial of the running job has been reported."""
        return trial_id in self._by_id

    def amend(self, trial: Trial) -> None:
        """Report a trial again, if it was reported before."""
        if self._by_id.get(trial.id) is trial:
            self.report(trial)

    def stop(self, reason: str) -> None:
        """Start no more trials. Those in call finish."""
        self.stop_reason = self.stop_reason or reason

    def cancel(self, reason: str) -> None:
        """Start no more trials, and give up on those in call."""
        self.stop(reason)
        self.cancelled.set()

    def note(self, topic: str, text: str) -> None:
        """Tell the user something, once for each topic."""
        if topic not in self.notes and self.notes.setdefault(topic, text) is text:
            _log.warning(text)

    @property
    def model(self) -> str | None:
        """The model that `llm_call` assumes."""
        return self.meter.model

    @property
    def unseen(self) -> frozenset[str]:
        """`tool` if tools were, or may have been, used outside any trial; `llm` if spend there is unknown."""
        return self._unseen.union(kinds_in_children(self.meter), ["llm"] * self.meter.other_unknown)

    @unseen.setter
    def unseen(self, kinds: frozenset[str]) -> None:
        self._unseen = kinds

    def note_unattributed(self, span: Span) -> None:
        """Learn of a tool call or a finished model call that no trial can claim."""
        if shows_tool_use(span):
            self._unseen |= {"tool"}
        if span.kind == "llm" and not span.replayed:
            cost = price_call(span, self.meter.prices) if span.cost_usd is None else span.cost_usd
            self.meter.add_other("unattributed", cost or 0.0, cost or 0.0, cost is None)
        if span.kind == "llm" and span.error_type in _LIMITS:
            self.note_limit(refused=True)
        self.note("unattributed", _UNATTRIBUTED)

    def note_limit(self, refused: bool) -> None:
        """Learn that an unattributed request is held, or was refused. It may be any running trial's."""
        for trial in self.running():
            if refused:
                self._near_limit[trial.id] = True
            else:
                self._near_limit.setdefault(trial.id, False)

    def trials(self) -> list[Trial]:
        """Return the trials so far, in the order of their ids."""
        return sorted(self.done, key=operator.attrgetter("id"))

    @property
    def complete(self) -> bool:
        """Whether every planned trial has finished."""
        if self.stop_reason is not None and any(t.status == "cancelled" for t in list(self.done)):
            return False
        return len(self.done) == self.planned

    def close(self) -> None:
        """End the run. Whatever is reported later is ignored."""
        self._open = False
        self.meter.other_unknown |= any(
            span.kind == "llm" and span.status == "running" for span in self.left_behind.spans
        )
        self.left_behind.runs, self.running = (), list
        self.left_behind.admission = self.admission = None
        self.done, self._by_id = list(self.done), {}
        try:
            self._on_end()
        finally:
            self._on_end = lambda: None  # it holds its session, and a cycle would keep every trial alive
            self.ended.set()


def _may_be_from_waiting(trial: Trial) -> bool:
    """Whether a wait could explain a failure: the agent gave no answer, or was too slow."""
    too_slow = any(score.passed is False and score.metric == "latency_threshold" for score in trial.scores)
    return too_slow or trial.status in UNANSWERED or trial.failure_type == "empty_output"
