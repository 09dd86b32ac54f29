"""Recording an agent's model calls and tool calls. Outside a run, these only run what they wrap."""

import functools
import inspect
import operator
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from types import CodeType
from typing import Any, cast, overload

from .._util.async_calls import call_async, is_async, name_of
from .._util.values import to_text
from ..model.messages import Transcript
from ..model.span import Span
from .dedupe import INSIDE_BLOCK, end_block
from .executors import for_another_thread
from .scope import Scope, scope_for


@contextmanager
def _step(scope: Scope | None, kind: str, name: str) -> Iterator[Span]:
    if scope is None:
        yield Span(kind, name)
        return
    span, inside, outer = scope.open(kind, name), list[Span](), INSIDE_BLOCK.get()
    if kind == "llm":
        INSIDE_BLOCK.set(inside)
    try:
        yield span
    except BaseException as error:
        end_block(scope, span, inside, error)
        raise
    else:
        end_block(scope, span, inside, None)
    finally:
        INSIDE_BLOCK.set(outer)  # not `reset`, which raises if a generator ends in another context


class ModelCall:
    """What `llm_call` yields, to be told about the call."""

    def __init__(self, span: Span) -> None:
        self.span = span

    def tokens(
        self,
        input_tokens: int | None,
        output_tokens: int | None,
        *,
        cached_tokens: int | None = None,
        cache_write_tokens: int | None = None,
        reasoning_tokens: int | None = None,
    ) -> None:
        """Set the token counts. Cached tokens are part of the input, and reasoning part of the output."""
        span = self.span
        span.input_tokens, span.output_tokens = _count(input_tokens), _count(output_tokens)
        span.cached_tokens, span.cache_write_tokens = _count(cached_tokens), _count(cache_write_tokens)
        span.reasoning_tokens = _count(reasoning_tokens)

    def record(self, prompt: object = None, reply: object = None) -> None:
        """Keep the prompt, the reply or both, to be shown in the trace."""
        if prompt is not None:
            self.span.input = to_text(prompt)
        if reply is not None:
            self.span.output = to_text(reply)

    def failed_because(self, cause: str) -> None:
        """Label the call's failure by its cause, such as `rate_limit`."""
        self.span.error_type = str(cause)


def _count(tokens: int | None) -> int | None:
    if tokens is None:
        return None
    count = int(tokens) if isinstance(tokens, float) else operator.index(tokens)
    if count < 0:
        raise ValueError(f"A token count cannot be negative, but is {tokens}.")
    return count


@contextmanager
def llm_call(model: str | None = None) -> Iterator[ModelCall]:
    """Record the block as one model call. `model` is by default the run's.

    Example:
        >>> with llm_call("gpt-4o-mini") as call:
        ...     call.tokens(120, 15)
    """
    scope = scope_for("llm")
    with _step(scope, "llm", model or (scope and scope.meter.model) or "model") as span:
        yield ModelCall(span)


@functools.lru_cache(maxsize=256)
def _positional_names(code: CodeType, bound: bool) -> tuple[str, ...]:
    return code.co_varnames[int(bound) : code.co_argcount]


def _arguments(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
    """Return a call's arguments as JSON, each under its parameter's name, and any others under `args`."""
    if not args:
        return to_text(kwargs)
    code = getattr(inspect.unwrap(function), "__code__", None)
    names = _positional_names(code, inspect.ismethod(function)) if code else ()
    named = {name: value for name, value in zip(names, args) if name not in ("self", "cls")}
    if len(args) > len(names):
        named["args"] = args[len(names) :]
    return to_text({**named, **kwargs})


async def tool(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `function` as the tool `name`, and record it. A sync function runs off the event loop."""
    function = _untraced(function)

    def call(*args: Any, **kwargs: Any) -> Awaitable[Any]:
        return call_async(function if is_async(function) else for_another_thread(function), *args, **kwargs)

    return await _call_recorded(name, function, args, kwargs, call)


def _untraced(function: Any) -> Any:
    already = getattr(function, "__traced__", False) is function
    return function.__wrapped__ if already else function


def _returned(span: Span, result: object) -> Any:
    span.output = to_text(result)
    return result


async def _finish(scope: Scope, span: Span, pending: Awaitable[Any]) -> Any:
    try:
        result = _returned(span, await pending)
    except BaseException as error:
        scope.close(span, error)
        raise
    scope.close(span)
    return result


@overload
def traced[F: Callable[..., Any]](function: F, name: str | None = None) -> F: ...
@overload
def traced[F: Callable[..., Any]](
    function: str | None = None, name: str | None = None
) -> Callable[[F], F]: ...
def traced(function: object = None, name: str | None = None) -> Any:
    """Return `function`, recording each call of it as a tool step. It stays sync or async.

    Example:
        >>> @traced
        ... def lookup(city): return {"Oslo": "Norway"}[city]
        >>> lookup("Oslo")
        'Norway'
    """
    if not callable(function):
        return functools.partial(traced, name=name or function)
    tool_name = name or name_of(function)
    function = _untraced(function)

    async def awaited(*args: Any, **kwargs: Any) -> Any:
        return await _call_recorded(tool_name, function, args, kwargs, function)

    def called(*args: Any, **kwargs: Any) -> Any:
        return _call_recorded(tool_name, function, args, kwargs, function)

    wrapper = cast(Any, functools.wraps(function)(awaited if is_async(function) else called))
    wrapper.__traced__ = wrapper
    return wrapper


def _call_recorded(name: str, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], call: Any) -> Any:
    scope = scope_for("tool")
    if scope is None:
        return call(*args, **kwargs)
    span = scope.open("tool", name)
    span.input = _arguments(function, args, kwargs)
    try:
        result = call(*args, **kwargs)
    except BaseException as error:
        scope.close(span, error)
        raise
    if inspect.iscoroutine(result):
        return _finish(scope, span, result)
    _returned(span, result)
    scope.close(span)
    return result


def record_documents(span: Span, documents: Iterable[tuple[object, object, object]]) -> None:
    """Make a step a retrieval, of documents that are each an id, a text and metadata. The best is first."""
    span.output = to_text(
        [
            {"id": None if id is None else str(id), "text": text, "metadata": metadata or {}}
            for id, text, metadata in documents
        ]
    )
    span.add_attributes(retriever=True)


class Tracer:
    """What an agent's `run(case, attempt, tracer)` is given."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.trial_id = scope.trial.id
        self.spans = scope.spans

    @property
    def transcript(self) -> Transcript | None:
        """Assign the conversation's messages to have them kept, scored and shown."""
        return self._scope.transcript

    @transcript.setter
    def transcript(self, messages: Transcript | None) -> None:
        self._scope.transcript = messages

    @contextmanager
    def span(self, kind: str, name: str) -> Iterator[Span]:
        """Record the block as a step of kind `llm` or `tool`. Set its tokens, `input` and `output`."""
        with _step(self._scope, kind, name) as span:
            try:
                yield span
            finally:
                span.input_tokens, span.output_tokens = _count(span.input_tokens), _count(span.output_tokens)
                span.input = None if span.input is None else to_text(span.input)
                span.output = None if span.output is None else to_text(span.output)
