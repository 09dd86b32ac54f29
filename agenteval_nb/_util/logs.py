"""Keeping a fault in tracing away from the call that is traced."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .errors import error_line

F = TypeVar("F", bound=Callable[..., Any])

_log = logging.getLogger("agenteval_nb")
_told: set[tuple[str, type]] = set()


def warn_once(what: str, error: BaseException) -> None:
    """Log that something failed, once for each kind of error."""
    if (what, type(error)) not in _told:
        _told.add((what, type(error)))
        _log.warning("%s: %s", what, error_line(error))


def quietly(what: str) -> Callable[[F], F]:
    """Make a function log `what` and return None, where it would have raised."""

    def decorate(function: F) -> F:
        @functools.wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs)
            except Exception as error:
                warn_once(what, error)
                return None

        return cast(F, guarded)

    return decorate
