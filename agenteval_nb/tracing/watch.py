"""Wrapping a function so that a sample of its calls is observed, without changing any of them."""

import functools
import inspect
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from typing import Any

from .._util.async_calls import is_async, name_of, parameters_of
from .._util.values import jsonable
from ..model.span import Span
from .scope import CURRENT, OUTSIDE_TRIALS, Scope
from .unattributed import NO_TRIAL


class Observed(Scope):
    """One sampled call. Its steps are priced later, off the caller's thread.

    Attributes:
        question: The first argument, as it was before the call.
        arguments: The others, by name.
        at: When the call began, in seconds since 1970.
        stream: The model call whose stream it returned, for its own caller to read.
    """

    __slots__ = (
        "_captures",
        "arguments",
        "at",
        "began",
        "error",
        "function",
        "output",
        "question",
        "seconds",
        "stream",
    )

    def __init__(self, watch: Watch, question: object, arguments: dict[str, object] | None = None) -> None:
        super().__init__(NO_TRIAL, watch)
        self.function, self.question = watch.name, jsonable(question)
        self.arguments = jsonable(arguments) if arguments else None
        self._captures = watch.capture
        self.output: Any = None
        self.error: BaseException | None = None
        self.seconds, self.at, self.began = 0.0, time.time(), time.perf_counter()
        self.stream: Span | None = None

    @property
    def captures(self) -> bool:
        return self._captures

    @property
    def is_streaming(self) -> bool:
        """Whether the stream that it returned is still being read."""
        return self.stream is not None and self.stream.status == "running"


class _Unsampled(Observed):
    """A call that is not sampled while a run is going. Its steps must not be taken for the run's."""

    __slots__ = ()

    def recorder(self) -> None:
        return None


class Watch:
    """One watched function.

    Args:
        model: The model that `llm_call` assumes.
        draw: Returns a random number from 0 to 1. A call is sampled if that is below `rate`.
        answer_of: Takes the answer out of a framework's result.
        report: Takes each sampled call when it has ended. It must return at once, and not raise.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        model: str | None,
        draw: Callable[[], float],
        rate: float,
        report: Callable[[Observed], None],
        answer_of: Callable[[object], object] = lambda output: output,
        capture: bool = True,
    ) -> None:
        self._answer_of, self.capture = answer_of, capture
        self.function, self.name, self.model = function, name_of(function), model
        self._draw, self._rate, self._report = draw, rate, report
        parameters = parameters_of(function)
        names = [parameter.name for parameter in parameters]
        self._place = int(bool(names) and names[0] in ("self", "cls"))
        self._keyword = next(iter(names[self._place :]), None)
        by_position = [each.name for each in parameters if each.kind < each.VAR_POSITIONAL]
        self._others = by_position[self._place + 1 :]

    def charge(self, scope: Scope, span: Span) -> None:
        """Leave a model call unpriced for now."""

    def _begin(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Observed:
        if len(args) <= self._place:
            others = dict(kwargs)
            if self._keyword not in others:
                return Observed(self, others or None)
            return Observed(self, others.pop(self._keyword), others)
        question, *rest = args[self._place :]
        others = dict(zip(self._others, rest), **kwargs)
        if unnamed := rest[len(self._others) :]:
            others["args"] = unnamed
        return Observed(self, question, others)

    def _end(self, call: Observed, output: object, error: BaseException | None = None) -> None:
        if type(call) is _Unsampled:
            return
        call.seconds = time.perf_counter() - call.began
        if call.spans and call.spans[-1].status == "running" and isinstance(output, Iterator | AsyncIterator):
            call.stream, output = call.spans[-1], None
        call.output, call.error = output if type(output) is str else jsonable(self._answer_of(output)), error
        self._report(call)

    def wrapper(self) -> Callable[..., Any]:
        """Return the function, watched. A call that is part of a trial or of a sample is left to that."""
        function, draw, rate, current = self.function, self._draw, self._rate, CURRENT.get

        def called(*args: Any, **kwargs: Any) -> Any:
            if draw() >= rate or current() is not None:
                if not OUTSIDE_TRIALS or current() is not None:
                    return function(*args, **kwargs)
                return self._call(_Unsampled(self, None), args, kwargs)
            return self._call(self._begin(args, kwargs), args, kwargs)

        async def awaited(*args: Any, **kwargs: Any) -> Any:
            if draw() >= rate or current() is not None:
                if not OUTSIDE_TRIALS or current() is not None:
                    return await function(*args, **kwargs)
                return await self._call(_Unsampled(self, None), args, kwargs)
            return await self._call(self._begin(args, kwargs), args, kwargs)

        def iterated(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            return (yield from called(*args, **kwargs))

        async def streamed(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
            call = None if draw() >= rate or current() is not None else self._begin(args, kwargs)
            if call is None and OUTSIDE_TRIALS and current() is None:
                call = _Unsampled(self, None)
            source, pieces = function(*args, **kwargs), list[Any]()
            step = source.asend(None)
            while (piece := await self._advance(call, step, pieces)) is not _ENDED:
                try:
                    step = source.asend((yield piece))
                except BaseException as thrown:  # GeneratorExit too, which is how a stream is closed
                    step = source.athrow(thrown)

        kinds = (
            (inspect.isasyncgenfunction, streamed),
            (inspect.isgeneratorfunction, iterated),
            (is_async, awaited),
        )
        return functools.wraps(function)(next((made for fits, made in kinds if fits(function)), called))

    def _call(self, call: Observed, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        token = CURRENT.set(call)
        try:
            result = self.function(*args, **kwargs)
        except BaseException as error:
            self._end(call, None, error)
            raise
        finally:
            CURRENT.reset(token)
        if inspect.iscoroutine(result):
            return self._await(call, result)
        if inspect.isgenerator(result):
            return self._iterate(call, result)
        self._end(call, result)
        return result

    async def _await(self, call: Observed, pending: Awaitable[Any]) -> Any:
        outer = CURRENT.get()
        CURRENT.set(call)
        try:
            result = await pending
        except BaseException as error:
            self._end(call, None, error)
            raise
        finally:
            CURRENT.set(outer)  # not `reset`, which raises if a coroutine is closed from elsewhere
        self._end(call, result)
        return result

    def _end_stream(self, call: Observed, pieces: list[Any], error: BaseException) -> None:
        if isinstance(error, StopIteration | StopAsyncIteration | GeneratorExit):
            self._end(call, "".join(pieces) if all(type(piece) is str for piece in pieces) else pieces)
        else:
            self._end(call, None, error)

    def _iterate(self, call: Observed, source: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        pieces: list[Any] = []
        step: Callable[[Any], Any] = source.send
        given: Any = None
        while True:
            token = CURRENT.set(call)
            try:
                pieces.append(step(given))
            except BaseException as error:
                self._end_stream(call, pieces, error)
                if isinstance(error, StopIteration):
                    return error.value
                raise
            finally:
                CURRENT.reset(token)
            try:
                step, given = source.send, (yield pieces[-1])
            except BaseException as thrown:
                step, given = source.throw, thrown

    async def _advance(self, call: Observed | None, step: Awaitable[Any], pieces: list[Any]) -> Any:
        """Return an async generator's next piece, or `_ENDED`."""
        outer = CURRENT.get()
        CURRENT.set(call or outer)
        try:
            piece = await step
        except BaseException as error:
            if call is not None:
                self._end_stream(call, pieces, error)
            if isinstance(error, StopAsyncIteration):
                return _ENDED
            raise
        finally:
            CURRENT.set(outer)
        if call is not None:
            pieces.append(piece)
        return piece


_ENDED = sentinel("_ENDED")
