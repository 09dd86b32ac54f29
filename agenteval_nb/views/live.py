"""A background run in a notebook: a Stop button over its progress, which ends as its static report."""

import collections
import os
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

lazy import ipywidgets
lazy from IPython.core.getipython import get_ipython
lazy from IPython.display import display
lazy from ipywidgets import Widget

from ..tables.tables import Tables
from .document import Counts, Document, Headline, Paragraph, Title
from .html import bundle, render_html
from .progress import Progress
from .report import first_failures
from .words import excerpt

_ENDED_VIEWS_KEPT = 10
_SECONDS_BETWEEN_STATIC_UPDATES = 2.0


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
        message = get_ipython().get_parent() or {}
        return cls(message.get("metadata", {}).get("cellId", ""), message.get("header", {}).get("msg_id", ""))

    def may_have_cleared(self, earlier: Execution) -> bool:
        """Whether this one may have taken away the output of an earlier one."""
        return self.cell == earlier.cell and self.request != earlier.request


class LiveView:
    """Two outputs of the current cell, which any thread can repaint: static HTML, and a widget that hides it.

    The first is for a front end that cannot load widgets, and for the saved notebook. The second has the
    button, and a page that was reloaded still follows a widget but no longer gets updates of an output.
    For the sake of such a page, the last few widgets outlive their runs.
    """

    _ended: collections.deque[LiveView] = collections.deque()  # noqa: RUF012
    _lock = threading.Lock()

    def __init__(self, name: str, document: Document, on_stop: Callable[[], object]) -> None:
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
        self._name, self._class = excerpt(name, 100), f"agenteval-static-{os.urandom(6).hex()}"
        self._report = ipywidgets.HTML(self._hiding_static(document), layout={"margin": "0"})
        self._box = ipywidgets.VBox([self._button, self._report])
        self._static_output = display(self._static(document), raw=True, display_id=True)
        self._static_at = time.monotonic()
        shown = {**self._box._repr_mimebundle_(), "text/plain": ""}
        self._widget_output = display(shown, raw=True, display_id=True)

    def _static(self, document: Document) -> dict[str, str]:
        """A saved notebook keeps this output, so it says when it was true."""
        when = f"{self._name} was running in the background at {time.strftime('%H:%M on %d %b')}."
        shown = bundle([Paragraph(when), *(block for block in document if not isinstance(block, Title))])
        return {**shown, "text/html": f'<div class="{self._class}">{shown["text/html"]}</div>'}

    def _hiding_static(self, document: Document) -> str:
        static = f".{self._class}, .jp-OutputArea-child:has(.{self._class}):not(:has(.widget-html))"
        return f"<style>{static} {{ display: none !important; }}</style>{render_html(document)}"

    def show(self, document: Document) -> None:
        """Repaint the progress."""
        self._report.value = self._hiding_static(document)
        if time.monotonic() - self._static_at >= _SECONDS_BETWEEN_STATIC_UPDATES:
            self._static_at = time.monotonic()
            self._static_output.update(self._static(document), raw=True)

    def end(self, report: Document) -> None:
        """Put a static report in place of the progress, and take the button away."""
        self._box.children = [self._report]
        self._report.value = self._hiding_static(report)
        self._widget_output.update({"text/plain": ""}, raw=True)
        self._static_output.update(bundle(report), raw=True)
        _close(self._button)
        del self._button  # its callback holds the run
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
