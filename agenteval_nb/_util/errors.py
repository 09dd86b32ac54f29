"""Errors, and how one is written down.

AgentEvalError            base of everything this package raises
    InputError            a bad file, case or argument (also a ValueError)
        OptionError       an unknown or ill-typed option (also a TypeError)
    StoreError            a database or server refused or failed (also a RuntimeError)
    MissingDependency     an optional package is not installed (also an ImportError)

ToolArgumentError, UnknownToolError and AgentFailure are for tools and agents to raise.
"""

import collections
import difflib
import functools
import importlib
import itertools
import linecache
import logging
import traceback
from collections.abc import Callable, Iterable
from types import FrameType, ModuleType
from typing import Any, cast

from .secrets import PLACEHOLDER, mask

_TRACEBACK = "\n\nTraceback (most recent call last):\n"
_MAX_MESSAGE = 10_000
_MAX_FRAMES = 30
_echoed: collections.deque[str] = collections.deque(maxlen=256)


class AgentEvalError(Exception):
    """Base of every error this package raises."""


class InputError(AgentEvalError, ValueError):
    """A file, case or argument cannot be used. The message names the place and the cause."""


class OptionError(InputError, TypeError):
    """An option is unknown, or its value cannot be used."""


class StoreError(AgentEvalError, RuntimeError):
    """A database or a server refused a run, or failed while saving it."""


class MissingDependency(AgentEvalError, ImportError):
    """A feature needs a package that is not installed."""


class ToolArgumentError(ValueError):
    """Raise this inside a tool for arguments that it cannot accept."""


class UnknownToolError(LookupError):
    """Raise this inside a tool step when the model asked for a tool that does not exist."""


class AgentFailure(Exception):
    """Raise this from an agent to give the trial a `failure_type` of your own.

    Example:
        >>> AgentFailure("gave up after 20 steps", failure_type="max_steps_exceeded").failure_type
        'max_steps_exceeded'
    """

    failure_type = "agent_error"

    def __init__(self, *args: object, failure_type: str | None = None) -> None:
        super().__init__(*args)
        if failure_type is not None:
            self.failure_type = failure_type


def hide_in_errors(credentials: Iterable[str]) -> None:
    """Have `mask_error` hide these texts, which are known to be credentials whatever they look like."""
    _echoed.extend([credential for credential in credentials if credential not in _echoed])


def mask_error(text: str) -> str:
    """Mask an error's text, also of the credentials that a provider has quoted back."""
    for credential in sorted(_echoed.copy(), key=len, reverse=True):
        text = text.replace(credential, PLACEHOLDER)
    return mask(text)


def error_line(error: BaseException) -> str:
    """Return `Type: message`, with secrets masked."""
    try:
        message = mask_error(str(error))[:_MAX_MESSAGE]
    except Exception:
        message = "(its message could not be read)"
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def is_own(frame: FrameType) -> bool:
    """Whether a frame runs this package's code."""
    return str(frame.f_globals.get("__name__")).startswith("agenteval_nb.")


def error_report(error: BaseException) -> str:
    """Return `Type: message`, then the traceback from the first frame outside this package."""
    steps = traceback.walk_tb(error.__traceback__)
    frames = list(itertools.dropwhile(lambda step: is_own(step[0]), steps))[-_MAX_FRAMES:]
    if not frames:
        return error_line(error)
    lines = [
        f'  File "{frame.f_code.co_filename}", line {line}, in {frame.f_code.co_name}\n'
        f"    {linecache.getline(frame.f_code.co_filename, line or 0).strip()}"
        for frame, line in frames
    ]
    cause = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    if cause is not None:
        lines.append(f"Caused by {error_line(cause)}")
    return error_line(error) + _TRACEBACK + mask_error("\n".join(lines))


def headline(report: str) -> str:
    """Return the `Type: message` part of an `error_report`."""
    return report.partition(_TRACEBACK)[0]


def suggestion(name: object, known: Iterable[str], cutoff: float = 0.6) -> str:
    """Return ` Did you mean 'x'?` for the known name nearest to `name`, or nothing."""
    close = difflib.get_close_matches(str(name), list(known), n=1, cutoff=cutoff)
    return f" Did you mean {close[0]!r}?" if close else ""


def require(module: str, feature: str, package: str) -> ModuleType:
    """Import an optional module, or say which command installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingDependency(f'{feature} needs {module}. Install it: pip install "{package}"') from error


_log = logging.getLogger("agenteval_nb")
_told: set[tuple[str, type]] = set()


def warn_once(what: str, error: BaseException) -> None:
    """Log that something failed, once for each kind of error."""
    if (what, type(error)) not in _told:
        _told.add((what, type(error)))
        _log.warning("%s: %s", what, error_line(error))


def quietly[F: Callable[..., Any]](what: str) -> Callable[[F], F]:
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
