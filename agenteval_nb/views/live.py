"""A background run in a notebook: a Stop button over its progress, which ends as its static report."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..tables.tables import Tables
from .document import Counts, Document, Headline, Paragraph, Title
from .html import bundle
from .progress import Progress
from .report import first_failures
from .words import excerpt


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


class LiveView:
    """Two outputs of the current cell, which any thread can repaint. No widget outlives the run."""

    def __init__(self, document: Document, on_stop: Callable[[], Any]) -> None:
        import ipywidgets
        from IPython.display import display

        def stop(button: Any) -> None:
            button.description, button.disabled = "Stopping…", True
            on_stop()

        self._button = ipywidgets.Button(
            description="Stop",
            icon="stop",
            tooltip="Start no more trials, and keep those that have finished",
            layout={"width": "110px"},
        )
        self._button.on_click(stop)
        self._controls = display(self._button, display_id=True)
        self._report = display(bundle(document), raw=True, display_id=True)

    def show(self, document: Document) -> None:
        """Repaint the progress."""
        self._report.update(bundle(document), raw=True)

    def end(self, report: Document) -> None:
        """Put the report in place of the progress, and take the button away."""
        self._controls.update({"text/plain": ""}, raw=True)
        for widget in (self._button, self._button.layout, self._button.style):
            widget.close()
        self.show(report)
