"""Showing how far a run has got, in a notebook or a terminal."""

import shutil
import sys
import time
from dataclasses import dataclass

lazy from IPython.display import DisplayHandle, display

from ..engine.admission import Load
from .document import Counts, Document, Paragraph
from .html import render_html
from .text import printable
from .words import dollars, duration, percent, tally
lazy from .marimo_output import MarimoView

_SECONDS_BETWEEN_LOG_LINES = 5.0


@dataclass(frozen=True)
class Progress:
    """A run's state at one moment.

    Attributes:
        counts: Trials by status, with those still to finish as `not_run`.
        decided: The finished trials that count toward the pass rate.
        resumed: The trials that were finished before this part of the run began.
        spent: Dollars so far. None if no call was seen, or one is unpriced.
        load: What the run is doing now, while it lasts.
        remark: How it compares with its baseline so far.
    """

    name: str
    status: str
    counts: dict[str, int]
    decided: int
    resumed: int
    spent: float | None
    seconds: float
    load: Load | None = None
    remark: str = ""

    def line(self) -> str:
        """Return how many trials are done, the pass rate, those in flight, spend and time left."""
        planned = sum(self.counts.values())
        done = planned - self.counts["not_run"] - self.counts["cancelled"]
        running = self.status == "running"
        parts = [f"{done:,}/{planned:,} trials"]
        if self.decided:
            parts.append(f"{percent(self.counts['passed'] / self.decided)} passed{' so far' * running}")
        load = self.load if running else None
        if load is not None and load.running:
            parts.append(f"{load.running:,} in flight")
        if load is not None and load.limit_reason:
            parts.append(f"waiting for {load.limit_reason}")
        if self.spent is not None:
            spend = [f"{dollars(self.spent)} spent"]
            if load is not None and load.dollars_a_minute:
                spend.append(f"{dollars(load.dollars_a_minute)} a minute")
            if running and done:
                spend.append(f"about {dollars(self._projected(planned, done))} in all")
            parts.append(", ".join(spend))
        if not running:
            parts.append(f"{self.status} in {duration(self.seconds * 1000)}")
        elif done > self.resumed:
            rate = (load and load.trials_a_second) or (done - self.resumed) / self.seconds
            parts.append(f"about {duration(1000 * (planned - done) / rate)} left")
        return " · ".join(filter(None, [*parts, self.remark]))

    def _projected(self, planned: int, done: int) -> float:
        """What trials in flight have spent so far must not be charged to the few that are done."""
        spent = self.spent or 0.0
        of_finished = None if self.load is None else self.load.dollars_a_trial
        return spent * planned / done if of_finished is None else max(spent, of_finished * planned)

    def text(self) -> str:
        """Return `line` with the run's name and the counts."""
        finished = tally({**self.counts, "not_run": 0})
        return printable(f"{self.name}: {self.line()}" + (f" ({finished})" if finished else ""))

    def document(self) -> Document:
        """Return `line`, over a bar of the counts while the run lasts."""
        if self.status != "running":
            return [Paragraph(self.text())]
        return [Paragraph(f"{self.name}: {self.line()}"), Counts(self.counts)]


def in_notebook() -> bool:
    """Whether this is the process of a Jupyter kernel."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel")


def in_marimo() -> bool:
    """Whether this thread runs a cell of a marimo notebook. A widget's callback is in no cell."""
    if not getattr(sys.modules.get("marimo"), "running_in_notebook", lambda: False)():
        return False
    context = getattr(sys.modules.get("marimo._runtime.context"), "get_context", object)()  # private
    return getattr(context, "cell_id", "") is not None


class MarimoProgress:
    """One output of a marimo cell that is updated in place."""

    def __init__(self) -> None:
        self._view: MarimoView | None = None

    def show(self, progress: Progress) -> None:
        """Paint a state."""
        if self._view is None:
            self._view = MarimoView(progress.document()).append_to_cell()
        else:
            self._view.show(progress.document())


class NotebookProgress:
    """One output that is updated in place, from any thread."""

    def __init__(self) -> None:
        self._handle: DisplayHandle | None = None

    def show(self, progress: Progress) -> None:
        """Paint a state."""
        bundle = {"text/html": render_html(progress.document()), "text/plain": progress.text()}
        if self._handle is None:
            self._handle = display(bundle, raw=True, display_id=True)
        else:
            self._handle.update(bundle, raw=True)


class TerminalProgress:
    """A line on stderr: rewritten in place on a terminal, and otherwise logged now and then."""

    def __init__(self) -> None:
        self._logged_at = time.monotonic()

    def show(self, progress: Progress) -> None:
        """Paint a state."""
        running = progress.status == "running"
        if sys.stderr.isatty():
            text = progress.text()[: shutil.get_terminal_size().columns - 1] if running else progress.text()
            print(f"\r{text}\x1b[K", end="" if running else "\n", file=sys.stderr, flush=True)
        elif not running or time.monotonic() - self._logged_at > _SECONDS_BETWEEN_LOG_LINES:
            self._logged_at = time.monotonic()
            print(progress.text(), file=sys.stderr, flush=True)


def progress_display(wanted: bool | None) -> NotebookProgress | MarimoProgress | TerminalProgress | None:
    """Return where to show progress. None asks for it only where someone is watching."""
    if wanted is False:
        return None
    if in_notebook():
        return NotebookProgress()
    if in_marimo():
        return MarimoProgress()
    return TerminalProgress() if wanted or (sys.stderr is not None and sys.stderr.isatty()) else None
