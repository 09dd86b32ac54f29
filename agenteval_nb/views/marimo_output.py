"""A run's progress in a marimo notebook, which draws no stock ipywidgets."""

from collections.abc import Callable

import anywidget
import marimo
import traitlets

from .document import Document
from .html import render_html

_SCRIPT = """
function render({ model, el }) {
  const [button, report] = [document.createElement("button"), document.createElement("div")];
  button.title = "Start no more trials, and keep those that have finished";
  button.onclick = () => {
    Object.assign(button, { textContent: "Stopping…", disabled: true });
    model.send("stop");
  };
  button.textContent = "Stop";
  const paint = () => {
    report.innerHTML = model.get("html");
    button.hidden = !model.get("stoppable");
  };
  model.on("change:html", paint);
  model.on("change:stoppable", paint);
  paint();
  button.className = "agenteval-stop";
  el.append(button, report);
}
export default { render };
"""
_STYLE = """
.agenteval-stop {
  width: 110px; margin: 4px 0 8px; padding: 3px 0; border: 1px solid #8886; border-radius: 6px;
  background: #8882; color: inherit; font: 13px system-ui, sans-serif; cursor: pointer;
}
"""


def watch_cell() -> Callable[[], bool]:
    """Return a function that tells any thread whether the current cell was since run again or deleted."""
    thread = marimo.Thread()  # never started: marimo tells only its threads
    return lambda: thread.should_exit


class MarimoView(anywidget.AnyWidget):
    """An output that any thread can repaint. It has a Stop button if it is given `on_stop`."""

    _esm = _SCRIPT
    _css = _STYLE
    html = traitlets.Unicode().tag(sync=True)
    stoppable = traitlets.Bool().tag(sync=True)

    def __init__(self, document: Document, on_stop: Callable[[], object] | None = None) -> None:
        super().__init__(html=render_html(document), stoppable=on_stop is not None)
        self._on_stop = on_stop
        self._cleared = watch_cell() if on_stop else lambda: False
        self.on_msg(MarimoView._stop)

    def _stop(self, message: object, _buffers: object) -> None:
        if message == "stop" and (on_stop := self._on_stop):
            on_stop()

    def append_to_cell(self) -> MarimoView:
        """Show it under what the current cell has shown so far."""
        marimo.output.append(self)
        return self

    def show(self, document: Document) -> None:
        """Repaint the progress."""
        if not self._cleared():
            self.html = render_html(document)

    def end(self, report: Document) -> None:
        """Put a report in place of the progress, take the button away, and let go of the run."""
        self._on_stop = None
        if not self._cleared():
            self.html, self.stoppable = render_html(report), False
