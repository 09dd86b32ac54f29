"""A run that goes on in the background."""

import threading
import time
from collections.abc import Callable, Generator
from typing import Any, ClassVar

lazy from IPython.display import display

from .._util.async_calls import in_thread
from ..results.results import Results
from ..views.document import Document, Paragraph
from ..views.html import bundle
from ..views.live import Execution, LiveView, live_report
from ..views.progress import MarimoProgress, NotebookProgress, in_marimo, in_notebook
from ..views.report import run_report
from .session import Session
lazy from ..views.marimo_output import MarimoView, watch_cell

_REPAINT_SECONDS = 0.4
_REST_PER_PAINT = 20  # so that snapshots of a large run take a twentieth of the time at most


class Run:
    """What `start` returns. `await run` is `wait()` without blocking the event loop.

    In a notebook it displays live, with a Stop button, and ends as the run's report. If its cell is
    run again while it lasts, it is shown there again. In marimo that cancels it, as does deleting the cell.
    """

    _going: ClassVar[list[Run]] = []  # those that a notebook has shown, or started

    def __init__(self, session: Session) -> None:
        self._session, self._lock = session, threading.Lock()
        self._views: dict[LiveView | MarimoView, bool] = {}  # whether each shows the whole report
        self._painted = False
        shown_here = isinstance(session.display, NotebookProgress | MarimoProgress)
        session.display = None if shown_here else session.display
        session.start()
        session.paint()
        if in_notebook() and not session.nested:
            self._execution = Execution.current()
            self._show_cleared_runs()
            Run._going.append(self)
        self._abandoned: Callable[[], bool] = lambda: False
        if in_marimo():
            self._abandoned = watch_cell()  # marimo drops a cell's variables, so nothing could stop the run
            if shown_here:
                self._marimo_view(whole=False).append_to_cell()
        elif shown_here:
            self._show(whole=False)
        self._painter = in_thread(self._keep_painting)

    def _show_cleared_runs(self) -> None:
        """Show the runs that an earlier execution of this cell left going without a display."""
        for run in Run._going.copy():
            shown_in = [v.execution for v in list(run._views) if isinstance(v, LiveView)] or [run._execution]
            if not run.done and all(map(self._execution.may_have_cleared, shown_in)):
                run._show(whole=False, earlier=True)

    def _show(self, whole: bool, earlier: bool = False) -> None:
        with self._lock:
            if earlier:
                warning = "Started earlier, and still going when this cell ran:"
                display(bundle([Paragraph(warning)]), raw=True)
            now = Execution.current()
            here = (v for v in self._views if isinstance(v, LiveView) and v.execution == now)
            brief = next((view for view in here if not self._views[view]), None)
            if self._painted:
                display(bundle(self._document(whole)), raw=True)
            elif brief is not None:
                self._views[brief] = whole
                brief.show(self._document(whole))
            else:
                view = LiveView(self._session.progress().name, self._document(whole), self.cancel)
                self._views[view] = whole

    def _marimo_view(self, whole: bool) -> MarimoView:
        with self._lock:
            view = MarimoView(self._document(whole), None if self._painted else self.cancel)
            if not self._painted:
                self._views[view] = whole
        return view

    def _document(self, whole: bool) -> Document:
        if not whole:
            return self._session.progress().document()
        if self.done:
            return run_report(self.results._tables)
        return live_report(self._session.progress(), self.results._tables)

    def _keep_painting(self) -> None:
        due = time.monotonic() + _REPAINT_SECONDS
        for _ in self._session.ticks():
            if self._abandoned():
                self._session.cancel("its cell was run again or deleted")
            self._session.paint()
            if (began := time.monotonic()) >= due:
                with self._lock:
                    for view, whole in self._views.items():
                        view.show(self._document(whole))
                due = began + max(_REPAINT_SECONDS, _REST_PER_PAINT * (time.monotonic() - began))
        self._session.paint()
        with self._lock:
            self._painted = True
            if self in Run._going:
                Run._going.remove(self)
            for view, whole in self._views.items():
                view.end(self._document(whole))
            self._views.clear()

    @property
    def done(self) -> bool:
        """Whether the run has ended."""
        return self._session.ended.done()

    @property
    def results(self) -> Results:
        """The results so far. Until the run ends, they are a snapshot with the status `running`."""
        return self._session.results()

    def wait(self, timeout: float | None = None) -> Results:
        """Block until the run ends, and return its results. An interrupt cancels the run.

        Raises:
            TimeoutError: If `timeout` seconds pass first. The run goes on.
        """
        try:
            for _ in self._session.ticks(timeout):
                pass
        except KeyboardInterrupt as error:
            self._session.cancel("stopped by an interrupt")
            self._session.show_partial(error)
            raise
        if not self.done:
            raise TimeoutError(
                f"The run is still going after {timeout:g} s: {self._session.progress().line()}."
            )
        self._painter.result()
        return self._session.finish()

    def cancel(self) -> Results:
        """Start no more trials, give up on those that are running, and return the results so far."""
        self._session.cancel("cancelled")
        return self.results

    def __await__(self) -> Generator[Any, None, Results]:
        return self._session.await_end(paint=False).__await__()

    def _ipython_display_(self) -> None:
        if in_notebook():
            self._show(whole=True)
        else:
            print(repr(self))

    def _display_(self) -> object:
        """marimo's hook."""
        return self._marimo_view(whole=True)

    def __repr__(self) -> str:
        return f"<Run {self._session.progress().text()}>"
