"""What both explorers do as widgets: talk to a source, show the static report, and let go when dropped."""

import collections
import contextlib
import json
import os
import weakref
from collections.abc import Iterable
from typing import ClassVar

import anywidget
import traitlets
from ipywidgets.widgets import widget as registry
lazy from IPython.display import display

from ..html import bundle
from .page import stylesheet, widget_script
from .replies import Refusal, Reply, Request
from .source import Source, request_key

KEPT_ALIVE = 8
_MAX_SAVED = 190_000  # bytes of static report and widget state, which is what a notebook can store


def _saved_size(value: object) -> int:
    """Return the bytes that a value takes in a notebook's file, where each line is indented and a string."""
    text = json.dumps(value, ensure_ascii=False, indent=1)
    return len(text.encode(errors="backslashreplace")) + 10 * (text.count("\n") + text.count("\\n"))


class Explorer(anywidget.AnyWidget):
    """A widget that pages from a source in the kernel.

    ipywidgets keeps every widget for good, and an explorer holds a whole run. So only the `KEPT_ALIVE`
    explorers used last are kept for their own sake. An older one works while anything refers to it,
    and then closes, which brings its static report back.
    """

    _esm = traitlets.Unicode().tag(sync=True)
    _css = traitlets.Unicode().tag(sync=True)
    _report_id = traitlets.Unicode().tag(sync=True)
    _replies = traitlets.Dict().tag(sync=True)

    _recent: ClassVar[collections.OrderedDict[str, anywidget.AnyWidget]] = collections.OrderedDict()

    def __init__(self, source: Source, requests: Iterable[Request], **traits: object) -> None:
        """The replies to `requests` go out with the widget, which is then drawn while the kernel is busy."""
        self._source = source
        self._static = bundle(source.document)
        ahead, room = {}, _MAX_SAVED - _saved_size([widget_script(), stylesheet(), self._static])
        for request in ({"op": "overview"}, *requests):
            if (size := _saved_size(reply := source.answer(request))) <= room:
                ahead[request_key(request)], room = reply, room - size
        report_id = f"agenteval-static-{os.urandom(6).hex()}"
        super().__init__(
            _esm=widget_script(), _css=stylesheet(), _report_id=report_id, _replies=ahead, **traits
        )
        handler = weakref.WeakMethod(self._handle_msg)
        self.comm.on_msg(lambda message: (handle := handler()) and handle(message))
        self.on_msg(Explorer._answer)
        self._keep()

    def _keep(self) -> None:
        """Note that this explorer is in use, and stop holding the one that was used longest ago."""
        recent, model_id = Explorer._recent, self.model_id
        instances = getattr(registry, "_instances", {})  # private, and without it every explorer stays alive
        recent[model_id] = instances[model_id] = self
        recent.move_to_end(model_id)
        while len(recent) > KEPT_ALIVE:
            instances.pop(recent.popitem(last=False)[0], None)

    def _answer(self, message: object, _buffers: object) -> None:
        if isinstance(message, dict) and "request" in message:
            self._keep()
            reply: Reply = Refusal(error="The kernel could not answer. Its log has the traceback.")
            try:
                reply = self._source.answer(message["request"])
            finally:
                self.send({"id": message.get("id"), "reply": reply})

    def _ipython_display_(self) -> None:
        """Emit the static report, then the widget that hides it. A saved notebook keeps the first."""
        static = self._static
        display(
            {**static, "text/html": f'<div class="{self._report_id}">{static["text/html"]}</div>'}, raw=True
        )
        if self.comm is not None:
            self._keep()
            data, metadata = self._repr_mimebundle_() or ({}, {})
            display({**data, "text/plain": "Run this cell to explore."}, metadata=metadata, raw=True)

    def close(self) -> None:
        """Close the widget and its layout. The static report takes its place."""
        if getattr(self, "comm", None) is not None:
            Explorer._recent.pop(self.model_id, None)
            with contextlib.suppress(AttributeError):  # at exit, the kernel may be gone first
                super().close()
                self.layout.close()
