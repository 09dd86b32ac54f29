"""A background run in a notebook: a Stop button over its progress, which ends as its static report."""

from __future__ import annotations

import collections
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from ..tables.tables import Tables
from .document import Counts, Document, Headline, Paragraph, Title
from .html import bundle, render_html
from .progress import Progress
from .report import first_failures
from .words import excerpt

if TYPE_CHECKING:
    from ipywidgets import Widget

_ENDED_VIEWS_KEPT = 10


def live_report(progress: Progress, so_far: Tables) -> Document:
    """Return how far a run has got, and its first failures."""
    done, *rest = progress.line().split(" · ")
    blocks: Document = [
        Title(excerpt(progress.name, 100), "running"),
        Headline(done.removesuffix(" trials"), "trials"),
        Paragraph(" · ".join(rest) or "Waiting for the first trial."),
        Counts(progress.counts),
    ]
    failures = first_failures(so_far)
    if failures is not None:
        failures.items, failures.footer = failures.items[:3], ""
        blocks.append(failures)
    return blocks


class Execution(NamedTuple):
    """One execution of a notebook's cell. A front end that does not name its cells gives an empty `cell`."""

    cell: str
    request: str

    @classmethod
    def current(cls) -> Execution:
        """Return the execution that is going on."""
        from IPython.core.getipython import get_ipython

        message = get_ipython().get_parent() or {}
        return cls(message.get("metadata", {}).get("cellId", ""), message.get("header", {}).get("msg_id", ""))

    def may_have_cleared(self, earlier: Execution) -> bool:
        """Whether this one may have taken away the output of an earlier one."""
        return self.cell == earlier.cell and self.request != earlier.request


class LiveView:
    """An output of the current cell, which any thread can repaint.

    While the run lasts it is a widget, since a page that was reloaded still follows a widget but no
    longer gets updates of an output. For the sake of such a page, the last few widgets outlive their runs.
    """

    _ended: collections.deque[LiveView] = collections.deque()  # noqa: RUF012
    _lock = threading.Lock()

    def __init__(self, name: str, document: Document, on_stop: Callable[[], object]) -> None:
        import ipywidgets
        from IPython.display import display

        def stop(_: object) -> None:
            self._button.description, self._button.disabled = "Stopping…", True
            on_stop()

        self.execution = Execution.current()
        self._button = ipywidgets.Button(
            description="Stop",
            icon="stop",
            tooltip="Start no more trials, and keep those that have finished",
            layout={"width": "110px", "margin": "10px 0 4px 0"},
        )
        self._button.on_click(stop)
        self._report = ipywidgets.HTML(render_html(document), layout={"margin": "0"})
        self._box = ipywidgets.VBox([self._button, self._report])
        # A saved notebook keeps this text, so it must stay true.
        started = f"{excerpt(name, 100)} was running in the background at {time.strftime('%H:%M on %d %b')}."
        shown = {**self._box._repr_mimebundle_(), **bundle([Paragraph(started)])}
        self._output = display(shown, raw=True, display_id=True)

    def show(self, document: Document) -> None:
        """Repaint the progress."""
        self._report.value = render_html(document)

    def end(self, report: Document) -> None:
        """Put a static report in place of the progress, and take the button away."""
        self._box.children = [self._report]
        self.show(report)
        self._output.update(bundle(report), raw=True)
        _close(self._button)
        with self._lock:
            self._ended.append(self)
            if len(self._ended) > _ENDED_VIEWS_KEPT:
                oldest = self._ended.popleft()
                _close(oldest._box, oldest._report)


def _close(*widgets: Widget) -> None:
    for widget in widgets:
        for part in (widget, widget.layout, getattr(widget, "style", None)):
            if part is not None:
                part.close()
