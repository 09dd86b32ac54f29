"""A run that goes on in the background."""

from __future__ import annotations

import time
from collections.abc import Generator
from typing import Any

from .._util.async_calls import in_thread
from ..results.results import Results
from ..views.document import Document
from ..views.html import bundle
from ..views.live import LiveView, live_report
from ..views.progress import NotebookProgress, in_notebook
from ..views.report import run_report
from .session import Session

_REPAINT_SECONDS = 0.4
_REST_PER_PAINT = 20  # so that snapshots of a large run take a twentieth of the time at most


class Run:
    """What `start` returns. `await run` is `wait()` without blocking the event loop.

    In a notebook it displays live, with a Stop button, and ends as the run's report.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        session.start()
        session.paint()
        self._painters = [] if session.display is None else [in_thread(self._keep_painting)]

    def _keep_painting(self) -> None:
        for _ in self._session.ticks():
            self._session.paint()
        self._session.paint()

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
        for painter in self._painters:
            painter.result()
        return self._session.finish()

    def cancel(self) -> Results:
        """Start no more trials, give up on those that are running, and return the results so far."""
        self._session.cancel("cancelled")
        return self.results

    def __await__(self) -> Generator[Any, None, Results]:
        return self._session.await_end(paint=False).__await__()

    def _ipython_display_(self) -> None:
        from IPython.display import display

        if not in_notebook():
            print(repr(self))
            return
        if isinstance(self._session.display, NotebookProgress):
            self._session.display.hide()
        if self.done:
            display(bundle(self._report()), raw=True)
        else:
            self._painters.append(in_thread(self._keep_live, LiveView(self._report(), self.cancel)))

    def _report(self) -> Document:
        if self.done:
            return run_report(self.results._tables)
        return live_report(self._session.progress(), self.results._tables)

    def _keep_live(self, view: LiveView) -> None:
        due = time.monotonic() + _REPAINT_SECONDS
        for _ in self._session.ticks():
            if (began := time.monotonic()) >= due:
                view.show(self._report())
                due = began + max(_REPAINT_SECONDS, _REST_PER_PAINT * (time.monotonic() - began))
        view.end(self._report())

    def __repr__(self) -> str:
        return f"<Run {self._session.progress().text()}>"
