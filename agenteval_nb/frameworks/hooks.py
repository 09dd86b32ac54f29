"""Hooks for what a model's requests do not show: tools called from text or code, and frameworks' caches."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any, NamedTuple

from .._util.errors import quietly
from .._util.values import decoded, quote, to_text
from ..model.span import Span
from ..tracing.dedupe import begin_call, end_call
from ..tracing.hooks import patch, register
from ..tracing.scope import capturing
from . import dspy_transport
from .answers import is_a

# How to turn each framework's own cache of replies off.
CACHE_REMEDIES = {
    "DSPy": "dspy.LM(..., cache=False)",
    "LangChain": "cache=False on the model",
    "LiteLLM": "litellm.disable_cache()",
}

Around = Callable[..., contextlib.AbstractContextManager[Callable[[Any], None]]]
# Takes a method's arguments. Returns the tool's name and arguments, or None if the call is not of a tool.
Describe = Callable[..., tuple[str, object] | None]

_guarded = quietly("A framework's step could not be traced")


class _Calls(NamedTuple):
    """Where a framework does something: a module, a class in it if any, and a sync or an async method."""

    module: str
    owner: str | None
    sync: str | None = None
    awaited: str | None = None

    def hook(self, around: Around) -> None:
        """Have each call made inside `around`, which yields what is to be told of the result."""

        def wrap(method: Callable[..., Any]) -> Callable[..., Any]:
            def called(*args: Any, **kwargs: Any) -> Any:
                with around(*args, **kwargs) as returned:
                    returned(result := method(*args, **kwargs))
                    return result

            return called

        def wrap_async(method: Callable[..., Any]) -> Callable[..., Any]:
            async def called(*args: Any, **kwargs: Any) -> Any:
                with around(*args, **kwargs) as returned:
                    returned(result := await method(*args, **kwargs))
                    return result

            return called

        def install(library: ModuleType, undo: contextlib.ExitStack) -> None:
            owner = getattr(library, self.owner) if self.owner else library
            for name, wrapper in ((self.sync, wrap), (self.awaited, wrap_async)):
                if name:
                    patch(undo, owner, name, wrapper)

        register(self.module, install)


def _record_tools(calls: _Calls, describe: Describe) -> None:
    """Have each of these calls recorded as a tool step."""

    @contextlib.contextmanager
    def step(*args: Any, **kwargs: Any) -> Iterator[Callable[[Any], None]]:
        scope = capturing("tool")
        described = None if scope is None else _guarded(describe)(*args, **kwargs)
        if scope is None or described is None:
            yield lambda result: None
            return
        span, _ = begin_call(scope, "tool", described[0], calls.module.partition(".")[0])
        span.input = to_text(described[1])
        try:
            yield functools.partial(_read_result, span)
        except BaseException as error:
            end_call(scope, span, None if is_a(error, "workflows.WaitingForEvent") else error)
            raise
        end_call(scope, span)

    calls.hook(step)


@_guarded
def _read_result(span: Span, result: Any) -> None:
    is_wrapped = is_a(result, "llama_index.ToolOutput")
    span.output = to_text(result.content if is_wrapped else result)
    if is_wrapped and result.is_error:
        cause = getattr(result, "exception", None)
        span.error_type = "tool_error" if cause is None else type(cause).__name__
        span.error_message = quote(span.output, 1000)


def _dspy_tool(tool: Any, /, **arguments: Any) -> tuple[str, object] | None:
    hands_in_answer = tool.name in ("submit", "finish") and tool.func.__module__.startswith("dspy.")
    return None if hands_in_answer else (tool.name, arguments)


def _smolagents_tool(tool: Any, /, *values: Any, **named: Any) -> tuple[str, object] | None:
    names = getattr(tool, "inputs", None)  # an agent has these only if another manages it
    if names is None or tool.name == "final_answer":
        return None
    named.pop("sanitize_inputs_outputs", None)
    if len(values) == 1 and not named and isinstance(values[0], dict) and values[0].keys() <= names.keys():
        return tool.name, values[0]
    return tool.name, {**dict(zip(names, values)), **named}


def _llama_index_tool(agent: object, ctx: object, tool: Any, tool_input: object) -> tuple[str, object]:
    return tool.metadata.get_name(), tool_input


def _crewai_tool(tool: Any, /, input: Any, *_: Any, **__: Any) -> tuple[str, object]:
    return tool.name, decoded(input)


def _record_cache(calls: _Calls, framework: str) -> None:
    """Have a step recorded whenever one of these calls finds a reply that a framework had kept."""

    def found(kept: object) -> None:
        scope = None if kept is None else capturing("step")
        if scope is not None:
            span = scope.open("step", f"{framework}'s cache")
            span.add_attributes(cached_by=framework)
            scope.close(span)

    calls.hook(lambda *args, **kwargs: contextlib.nullcontext(found))


def cached_by(span: Span) -> str | None:
    """Return the framework whose own cache gave a step's reply, as a key of `CACHE_REMEDIES`."""
    attributes = span.attributes or {}
    if span.replayed:
        return "LangChain" if attributes.get("seen_by") == ["langchain"] else None
    return attributes.get("cached_by") if span.kind == "step" else None


def register_all() -> None:
    """Have each framework hooked while a run or a monitor needs it, if the user has imported it."""
    register(dspy_transport.MODULE, dspy_transport.install)
    crewai = _Calls("crewai.tools.structured_tool", "CrewStructuredTool", "invoke", "ainvoke")
    _record_tools(crewai, _crewai_tool)
    _record_tools(_Calls("dspy.adapters.types.tool", "Tool", "__call__", "acall"), _dspy_tool)
    for owner in ("BaseWorkflowAgent", "AgentWorkflow"):
        _record_tools(_Calls("llama_index.core.agent.workflow", owner, None, "_call_tool"), _llama_index_tool)
    _record_tools(_Calls("smolagents.agents", "MultiStepAgent", "__call__"), _smolagents_tool)
    _record_tools(_Calls("smolagents.tools", "Tool", "__call__"), _smolagents_tool)
    _record_cache(_Calls("dspy.clients.execution", None, "_cached"), "DSPy")
    _record_cache(_Calls("litellm.caching.caching", "Cache", "get_cache", "async_get_cache"), "LiteLLM")
