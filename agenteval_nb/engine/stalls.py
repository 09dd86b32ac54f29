"""Noticing that the event loop is blocked, and by which trial."""

import asyncio
import contextlib
import inspect
import sys
import sysconfig
import threading
from pathlib import Path
from typing import NamedTuple

from .._util.errors import is_own
from ..tracing.scope import CURRENT
from .agent_call import AgentCall

NOTICEABLE = 0.05
_START_UP = ("importlib", "_frozen_importlib", "pydantic")  # what an SDK's first call spends its time in
_LIBRARIES = ("<frozen", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))
# Private to asyncio. Without it, a stall is still measured, but not traced to its trial.
_CALLBACK = getattr(getattr(asyncio.Handle, "_run", None), "__code__", None)


class Holder(NamedTuple):
    """The trial whose code is running on a loop, and the line of its coroutine, as far as they show.

    Attributes:
        is_users: Whether the user's own code is blocking, as opposed to an import or a library alone.
    """

    call: AgentCall | None
    place: str
    is_users: bool


class LoopProbe:
    """Measures, from another thread, how long a loop takes to answer."""

    def __init__(self, loop: asyncio.AbstractEventLoop, thread_id: int | None) -> None:
        self.loop = loop
        self._thread_id = thread_id
        self._asked_at: float | None = None
        self._counted_to = 0.0

    def stall(self, now: float) -> float:
        """Return the seconds of blockage that have not been returned before."""
        asked_at = self._asked_at
        if asked_at is None:
            self._asked_at = now
            with contextlib.suppress(RuntimeError):  # the caller's loop may have closed
                self.loop.call_soon_threadsafe(self._answer)
            return 0.0
        if now - asked_at < NOTICEABLE:
            return 0.0
        since, self._counted_to = max(asked_at, self._counted_to), now
        return now - since

    def _answer(self) -> None:
        self._thread_id = threading.get_ident()
        self._asked_at = None

    def holder(self) -> Holder:
        """Look at the loop's stack. The callback at its foot carries the context of a trial."""
        frame, place = sys._current_frames().get(self._thread_id or 0), ""
        is_users = imports = False
        while frame is not None and frame.f_code is not _CALLBACK:
            code = frame.f_code
            if not place:
                imports |= str(frame.f_globals.get("__name__")).startswith(_START_UP)
                is_users |= not (is_own(frame) or code.co_filename.startswith(_LIBRARIES))
            if not place and code.co_flags & inspect.CO_COROUTINE and not is_own(frame):
                place = f"{code.co_name} ({Path(code.co_filename).name}, line {frame.f_lineno})"
            frame = frame.f_back
        context = getattr(frame and frame.f_locals.get("self"), "_context", None)
        scope = None if context is None else context.get(CURRENT)
        return Holder(scope if isinstance(scope, AgentCall) else None, place, is_users and not imports)
