"""LangChain's and LangGraph's model and tool calls, as steps of the running trial."""

import itertools
import traceback
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple
from uuid import UUID

from .._util.errors import quietly, require
from .._util.values import jsonable, quote, to_text
from ..model.message_reader import read_messages, stop_reasons
from ..model.messages import Message, record_reply
from ..model.span import Span
from .dedupe import begin_call, end_call
from .http.exchange import prompt_text
from .langchain_usage import read_langchain_usage
from .providers.protocol import stop_cause
from .providers.registry import cause_of
from .record import record_documents
from .scope import Scope, scope_for
from .usage import Json, provider_id, read_usage

if TYPE_CHECKING:
    from langchain_core.callbacks import BaseCallbackHandler
    from langchain_core.documents import Document
    from langchain_core.messages import BaseMessage
    from langchain_core.outputs import LLMResult
else:
    BaseCallbackHandler = require(
        "langchain_core.callbacks", "AgentEvalCallback", "agenteval-nb[langchain]"
    ).BaseCallbackHandler

_MAX_OPEN = 10_000  # a cancelled run reports no end, so the oldest are forgotten
_guarded = quietly("A LangChain step could not be traced")


class _Step(NamedTuple):
    """A step that has begun. A model call's `prompt` is read only if no other source has the call."""

    scope: Scope
    span: Span
    prompt: list[BaseMessage] | str | None

    def end(self, error: BaseException | None = None) -> None:
        end_call(self.scope, self.span, error, None if self.prompt is None else self._prompt_text)

    @_guarded
    def _prompt_text(self) -> str | None:
        if not isinstance(self.prompt, list):
            return prompt_text(self.prompt)
        return prompt_text([message.plain() for message in read_messages(self.prompt)])


_open: dict[UUID, _Step] = {}  # shared, so that two callbacks on one run record it once


class AgentEvalCallback(BaseCallbackHandler):
    """Records model and tool calls. With `capture=False`, put it in `config={"callbacks": [...]}`.

    One instance serves any number of trials at once. Outside a trial it does nothing.
    """

    run_inline = True  # on the caller's thread, which knows the trial
    ignore_chain = True

    @_guarded
    def on_chat_model_start(
        self, serialized: Json | None, messages: list[list[BaseMessage]], *, run_id: UUID, **details: Any
    ) -> None:
        _record_unknown_tools(messages[0])
        _begin_model_call(run_id, serialized, details, list(messages[0]))

    @_guarded
    def on_llm_start(
        self, serialized: Json | None, prompts: list[str], *, run_id: UUID, **details: Any
    ) -> None:
        _begin_model_call(run_id, serialized, details, prompts[0])

    @_guarded
    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **details: Any) -> None:
        if held := _open.pop(run_id, None):
            _read_result(response, held.span)
            held.end()

    @_guarded
    def on_llm_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if held := _open.pop(run_id, None):
            held.span.error_type = cause_of(error)
            held.end(None if isinstance(error, GeneratorExit) else error)

    @_guarded
    def on_tool_start(self, serialized: Json | None, input_str: str, *, run_id: UUID, **details: Any) -> None:
        if span := _begin(run_id, "tool", (serialized or {}).get("name") or details.get("name") or "tool"):
            inputs = details.get("inputs")
            span.input = to_text(input_str if inputs is None else inputs)

    @_guarded
    def on_tool_end(self, output: Any, *, run_id: UUID, **details: Any) -> None:
        if held := _open.pop(run_id, None):
            span, is_message = held.span, hasattr(output, "tool_call_id")
            span.output = to_text(output.content if is_message else output)
            if is_message and output.status == "error":
                span.error_type, span.error_message = "tool_error", quote(span.output, 1000)
            held.end()

    @_guarded
    def on_tool_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if held := _open.pop(run_id, None):
            frames = traceback.walk_tb(error.__traceback__)
            if any(frame.f_code.co_name == "_parse_input" for frame, _ in frames):
                held.span.error_type = "ToolArgumentError"
            steers_graph = any(kind.__name__ == "GraphBubbleUp" for kind in type(error).__mro__)
            held.end(None if steers_graph else error)

    @_guarded
    def on_retriever_start(
        self, serialized: Json | None, query: str, *, run_id: UUID, **details: Any
    ) -> None:
        name = details.get("name") or (serialized or {}).get("name") or "retriever"
        if span := _begin(run_id, "step", name):
            span.input = to_text(query)

    @_guarded
    def on_retriever_end(self, documents: Sequence[Document], *, run_id: UUID, **details: Any) -> None:
        if held := _open.pop(run_id, None):
            record_documents(held.span, [(each.id, each.page_content, each.metadata) for each in documents])
            held.end()

    @_guarded
    def on_retriever_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        if held := _open.pop(run_id, None):
            record_documents(held.span, [])
            held.end(error)


def _begin_model_call(
    run_id: UUID, serialized: Json | None, details: Json, prompt: list[BaseMessage] | str
) -> None:
    if span := _begin(run_id, "llm", _model_name(serialized, details), prompt):
        provider = (details.get("metadata") or {}).get("ls_provider")
        span.add_attributes(provider=provider and provider_id(str(provider)))
        if requested := _open[run_id].scope.requested:
            requested.read_prompt(prompt)


def _begin(run_id: UUID, kind: str, name: str, prompt: list[BaseMessage] | str | None = None) -> Span | None:
    scope = scope_for(kind)
    if scope is None or run_id in _open:
        return None
    if len(_open) >= _MAX_OPEN:
        _open.pop(next(iter(_open)), None)
    span, _ = begin_call(scope, kind, name, "langchain")
    _open[run_id] = _Step(scope, span, prompt)
    return span


@_guarded
def _record_unknown_tools(messages: list[BaseMessage]) -> None:
    """LangGraph reports no event for a call of a tool that it lacks. It only tells the model next time."""
    scope = scope_for("step")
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


def _model_name(serialized: Json | None, details: Json) -> str:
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
        read_langchain_usage(usage, span)
    else:
        read_usage(jsonable(overall.get("token_usage") or overall.get("usage") or {}), span)
    span.replayed = usage.get("total_cost") == 0  # how LangChain marks a reply from its own cache
    about = {
        **overall,
        **(generation.generation_info or {}),
        **(getattr(message, "response_metadata", None) or {}),
    }
    stopped = next(filter(None, map(stop_cause, stop_reasons(about))), None)
    refused = (getattr(message, "additional_kwargs", None) or {}).get("refusal")
    span.add_attributes(
        response_id=about.get("id"),
        response_model=about.get("model_name"),
        service_tier=about.get("service_tier"),
        stop_cause="refused" if refused else stopped,
    )
