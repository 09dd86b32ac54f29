"""Hooks for what HTTP does not show: tools called from text or code, caches, and agents that trials share."""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from operator import attrgetter
from types import ModuleType
from typing import Any, NamedTuple

from .._util.errors import quietly
from .._util.values import decoded, quote, to_text
from ..model.span import Span
from ..tracing.dedupe import begin_call, end_call
from ..tracing.hooks import patch, register
from ..tracing.scope import CURRENT, capturing
from ..tracing.tool_calls import NOT_TOOLS
from . import dspy_transport
from .answers import is_a

_CACHE_REMEDIES = {
    "DSPy": "dspy.LM(..., cache=False)",
    "LangChain": "cache=False on the model",
    "LiteLLM": "litellm.disable_cache()",
}
_WARNING = "framework_warning"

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


def _warn(name: str, warning: str) -> None:
    """Record a step that carries a warning for the report."""
    scope = capturing("step")
    if scope is not None and scope.attributed:
        span = scope.open("step", name)
        span.add_attributes(**{_WARNING: warning})
        scope.close(span)


def warning_in(span: Span) -> str | None:
    """Return what the report should say because of a step, if anything."""
    attributes = span.attributes or {}
    if span.replayed and attributes.get("seen_by") == ["langchain"]:
        return _cache_warning("LangChain")
    return attributes.get(_WARNING)


def _cache_warning(framework: str) -> str:
    return (
        f"Replies came from {framework}'s cache, so attempts at a case are not separate samples. "
        f"Turn it off with {_CACHE_REMEDIES[framework]}."
    )


def _warn_of_cache(calls: _Calls, framework: str) -> None:
    """Warn whenever one of these calls finds a reply that a framework had kept."""

    def found(kept: object) -> None:
        if kept is not None:
            _warn(f"{framework}'s cache", _cache_warning(framework))

    calls.hook(lambda *args, **kwargs: contextlib.nullcontext(found))


def _warn_of_sharing(calls: _Calls, framework: str, remembers: Callable[[Any], object]) -> None:
    """Warn when a trial calls an agent that another trial is using, or whose talk it `remembers`."""
    users: weakref.WeakKeyDictionary[object, tuple[int, list[None]]] = weakref.WeakKeyDictionary()

    @_guarded
    def enter(agent: object, running: list[None]) -> None:
        scope = CURRENT.get()
        if scope is None or scope.role != "agent":
            return
        user, still_running = users.get(agent, (id(scope.trial), []))
        users[agent] = id(scope.trial), running
        if user != id(scope.trial) and (still_running or remembers(agent)):
            _warn(
                "shared agent",
                f"Trials shared one {framework} agent, so each saw the others' messages. "
                "Make the agent inside your function.",
            )

    @contextlib.contextmanager
    def using(agent: object, /, *args: Any, **kwargs: Any) -> Iterator[Callable[[Any], None]]:
        enter(agent, running := [None])
        try:
            yield lambda result: None
        finally:
            running.clear()

    calls.hook(using)


def _ignore_submit(library: ModuleType, undo: contextlib.ExitStack) -> None:
    """DSPy's `ReAct` offers the model a tool with which to hand in its answer."""
    NOT_TOOLS.add("submit")
    undo.callback(NOT_TOOLS.discard, "submit")


def register_all() -> None:
    """Have each framework hooked while a run or a monitor needs it, if the user has imported it."""
    register(dspy_transport.MODULE, dspy_transport.install)
    register("dspy.predict.react", _ignore_submit)
    crewai = _Calls("crewai.tools.structured_tool", "CrewStructuredTool", "invoke", "ainvoke")
    _record_tools(crewai, _crewai_tool)
    _record_tools(_Calls("dspy.adapters.types.tool", "Tool", "__call__", "acall"), _dspy_tool)
    for owner in ("BaseWorkflowAgent", "AgentWorkflow"):
        _record_tools(_Calls("llama_index.core.agent.workflow", owner, None, "_call_tool"), _llama_index_tool)
    _record_tools(_Calls("smolagents.agents", "MultiStepAgent", "__call__"), _smolagents_tool)
    _record_tools(_Calls("smolagents.tools", "Tool", "__call__"), _smolagents_tool)
    _warn_of_cache(_Calls("dspy.clients.execution", None, "_cached"), "DSPy")
    _warn_of_cache(_Calls("litellm.caching.caching", "Cache", "get_cache", "async_get_cache"), "LiteLLM")
    _warn_of_sharing(_Calls("smolagents.agents", "MultiStepAgent", "run"), "smolagents", lambda agent: False)
    _warn_of_sharing(
        _Calls("strands.agent.agent", "Agent", "stream_async"), "Strands", attrgetter("messages")
    )
    _warn_of_sharing(
        _Calls("autogen_agentchat.agents", "AssistantAgent", "on_messages_stream"),
        "AutoGen",
        lambda agent: getattr(agent.model_context, "_messages", None),
    )
