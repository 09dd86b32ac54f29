"""LangChain's and LangGraph's model and tool calls, as steps of the running trial."""

from __future__ import annotations

import itertools
import traceback
from typing import TYPE_CHECKING, Any
from uuid import UUID

from .._util.errors import quietly, require
from .._util.values import jsonable, quote, to_text
from ..model.message_reader import read_messages
from ..model.messages import Message, record_reply
from ..model.span import Span
from ..tracing.dedupe import begin_call, end_call
from ..tracing.http.exchange import prompt_text
from ..tracing.providers.registry import cause_of
from ..tracing.scope import CURRENT, Scope, scope_for
from ..tracing.usage import count_of, read_usage

if TYPE_CHECKING:
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.messages import BaseMessage
    from langchain_core.outputs import LLMResult
else:
    BaseCallbackHandler = require(
        "langchain_core.callbacks", "AgentEvalCallback", "agenteval-nb[langchain]"
    ).BaseCallbackHandler

_MAX_OPEN = 10_000  # a cancelled run reports no end, so the oldest are forgotten
_guarded = quietly("A LangChain step could not be traced")
_open: dict[UUID, tuple[Scope, Span]] = {}  # shared, so that two callbacks on one run record it once


class AgentEvalCallback(BaseCallbackHandler):
    """Records model and tool calls. Put it in `config={"callbacks": [...]}`.

    One instance serves any number of trials at once. Outside a trial it does nothing.
    """

    run_inline = True  # on the caller's thread, which knows the trial

    @property
    def ignore_chain(self) -> bool:
        return True

    @_guarded
    def on_chat_model_start(
        self,
        serialized: dict[str, Any] | None,
        messages: list[list[BaseMessage]],
        *,
        run_id: UUID,
        **details: Any,
    ) -> None:
        _record_unknown_tools(messages[0])
        if span := _begin(run_id, "llm", _model_name(serialized, details)):
            span.input = prompt_text([message.plain() for message in read_messages(messages[0])])

    @_guarded
    def on_llm_start(
        self, serialized: dict[str, Any] | None, prompts: list[str], *, run_id: UUID, **details: Any
    ) -> None:
        if span := _begin(run_id, "llm", _model_name(serialized, details)):
            span.input = prompt_text(prompts[0])

    @_guarded
    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **details: Any) -> None:
        if held := _open.pop(run_id, None):
            _read_result(response, held[1])
            end_call(*held)

    @_guarded
    def on_llm_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if held := _open.pop(run_id, None):
            held[1].error_type = cause_of(error)
            end_call(*held, None if isinstance(error, GeneratorExit) else error)

    @_guarded
    def on_tool_start(
        self, serialized: dict[str, Any] | None, input_str: str, *, run_id: UUID, **details: Any
    ) -> None:
        if span := _begin(run_id, "tool", (serialized or {}).get("name") or details.get("name") or "tool"):
            inputs = details.get("inputs")
            span.input = to_text(input_str if inputs is None else inputs)

    @_guarded
    def on_tool_end(self, output: Any, *, run_id: UUID, **details: Any) -> None:
        if held := _open.pop(run_id, None):
            span, is_message = held[1], hasattr(output, "tool_call_id")
            span.output = to_text(output.content if is_message else output)
            if is_message and output.status == "error":
                span.error_type, span.error_message = "tool_error", quote(span.output, 1000)
            end_call(*held)

    @_guarded
    def on_tool_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if held := _open.pop(run_id, None):
            if any(
                frame.f_code.co_name == "_parse_input" for frame, _ in traceback.walk_tb(error.__traceback__)
            ):
                held[1].error_type = "ToolArgumentError"
            steers_graph = any(kind.__name__ == "GraphBubbleUp" for kind in type(error).__mro__)
            end_call(*held, None if steers_graph else error)


def _begin(run_id: UUID, kind: str, name: str) -> Span | None:
    scope = scope_for(kind)
    if scope is None or run_id in _open:
        return None
    if len(_open) >= _MAX_OPEN:
        _open.pop(next(iter(_open)), None)
    span, _ = begin_call(scope, kind, name, "langchain")
    _open[run_id] = (scope, span)
    return span


@_guarded
def _record_unknown_tools(messages: list[BaseMessage]) -> None:
    """LangGraph reports no event for a call of a tool that it lacks. It only tells the model next time."""
    scope = CURRENT.get()
    results: list[Any] = list(itertools.takewhile(lambda message: message.type == "tool", reversed(messages)))
    refused = [m for m in reversed(results) if m.status == "error" and "is not a valid tool" in m.text]
    if scope is None or not refused:
        return
    asked = {call.id: call for call in read_messages([messages[-len(results) - 1]])[0].tool_calls}
    recorded = {span.attributes.get("message_id") for span in scope.spans if span.attributes}
    for message in refused:
        if message.tool_call_id in asked and (key := message.id or message.tool_call_id) not in recorded:
            call = asked[message.tool_call_id]
            span, notes = begin_call(scope, "tool", call.name, "langchain")
            span.input, notes["message_id"] = call.arguments, key
            span.error_type, span.error_message = "UnknownToolError", quote(message.text, 1000)
            scope.close(span)


def _model_name(serialized: dict[str, Any] | None, details: dict[str, Any]) -> str:
    asked, metadata = details.get("invocation_params") or {}, details.get("metadata") or {}
    names = (asked.get("model"), asked.get("model_name"), metadata.get("ls_model_name"))
    return str(next(filter(None, names), None) or (serialized or {}).get("name") or "model")


@_guarded
def _read_result(result: LLMResult, span: Span) -> None:
    generation, overall = result.generations[0][0], result.llm_output or {}
    message = getattr(generation, "message", None)
    usage = getattr(message, "usage_metadata", None) or {}
    record_reply(
        span, [Message("assistant", generation.text)] if message is None else read_messages([message])
    )
    if "input_tokens" in usage:  # each of several choices carries the usage of the whole call
        given, made = usage.get("input_token_details") or {}, usage.get("output_token_details") or {}
        span.input_tokens, span.output_tokens = (
            count_of(usage["input_tokens"]),
            count_of(usage["output_tokens"]),
        )
        span.cached_tokens = count_of(given.get("cache_read"))
        span.cache_write_tokens = count_of(given.get("cache_creation"))
        span.reasoning_tokens = count_of(made.get("reasoning"))
    else:
        read_usage(jsonable(overall.get("token_usage") or overall.get("usage") or {}), span)
    span.replayed = usage.get("total_cost") == 0  # how LangChain marks a reply from its own cache
    about = {**overall, **(getattr(message, "response_metadata", None) or {})}
    span.add_attributes(response_id=about.get("id"), response_model=about.get("model_name"))
