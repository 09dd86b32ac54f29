"""A run that goes on in the background."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

from ..model.calls import in_thread
from ..results.results import Results
from .session import Session


class Run:
    """What `start` returns. `await run` is `wait()` without blocking the event loop."""

    def __init__(self, session: Session) -> None:
        self._session = session
        session.start()
        session.paint()
        self._painter = None if session.display is None else in_thread(self._keep_painting)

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
        except KeyboardInterrupt:
            self._session.cancel("stopped by an interrupt")
            self._session.show_partial()
            raise
        if not self.done:
            raise TimeoutError(
                f"The run is still going after {timeout:g} s: {self._session.progress().line()}."
            )
        if self._painter is not None:
            self._painter.result()
        return self._session.finish()

    def cancel(self) -> Results:
        """Start no more trials, give up on those in flight, and return the results so far."""
        self._session.cancel("cancelled")
        return self.results

    def __await__(self) -> Generator[Any, None, Results]:
        return self._session.await_end(paint=False).__await__()

    def __repr__(self) -> str:
        return f"<Run {self._session.progress().text()}>"
