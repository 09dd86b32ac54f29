"""The one reader of chat messages.

It knows the forms of OpenAI (Chat and Responses), Anthropic, Gemini, Bedrock, LangChain, OpenTelemetry,
Vercel's AI SDK, Inspect and tau2-bench. A tool call in any other form is an error, and never dropped.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._util.values import decoded, quote, to_text, without_nan
from .messages import Message, ToolCall

Fields = Mapping[str, Any]

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "function": "tool"}
_LANGCHAIN_TYPES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}
_LANGCHAIN_TYPES |= {"AIMessageChunk": "assistant", "HumanMessageChunk": "user"}
_CALL_LISTS = ("tool_calls", "toolCalls", "toolInvocations", "invalid_tool_calls")
_CALL_FIELD = re.compile(
    r"(?i)(?:invalid_)?(?:tool|function)s?[-_]?(?:use|call|invocation|request)(?:s|ed)?|tools?_?used"
)
_CALL_KEYS = ("function_call", "functionCall", "toolUse", "toolInvocation", "tool_call", "toolCall")
_NAMES = ("name", "toolName", "tool_name", "tool.name", "tool")
_ARGUMENTS = (
    *("arguments", "input", "args", "tool.args", "action", "parameters"),
    *("tool_kwargs", "tool_input", "input_parameters", "inputParameters"),
)
_RESULT_KEYS = ("function_response", "functionResponse", "toolResult")
_CALL_TYPE = re.compile(r"(?:\w+_)?tool_use|\w+_call|mcp_approval_request|dynamic-tool|tool-(?!result$).+")
_RESULT_TYPE = re.compile(r"(?:\w+_)?tool[-_]result|tool_call_response|\w+_call_output")
_LOOKS_LIKE_CALL = re.compile(r"(?i)(?:tool|function)[-_]?(?:use|call|invocation)")
_REASONING = ("reasoning", "thinking", "redacted_thinking")
_SILENT_ITEMS = ("reasoning", "item_reference", "mcp_list_tools", "mcp_approval_response", "compaction")
_ENVELOPES = ("messages", "contents", "choices", "candidates", "generations", "output", "input", "message")
_STOP_KEYS = ("finish_reason", "finishReason", "stop_reason", "stopReason", "done_reason", "reason")
_MAX_DEPTH = 8


def read_messages(items: object) -> list[Message]:
    """Read a list of messages, given as dicts or as an SDK's objects.

    Raises:
        ValueError: Naming the first message that cannot be read, and why.
    """
    messages: list[Message] = []
    after_call = False
    for number, item in enumerate(_listed(items, "messages"), 1):
        try:
            fields = _fields(item)
            found = _read(fields)
        except ValueError as error:
            raise ValueError(f"message {number}: {error}") from error
        is_call = "role" not in fields and fields.get("type") == "function_call"
        if is_call and after_call:  # the Responses API lists one turn's calls one by one
            messages[-1] = messages[-1]._replace(tool_calls=messages[-1].tool_calls + found[0].tool_calls)
        else:
            messages += found
        after_call = is_call
    return messages


def read_calls(calls: object) -> list[Message]:
    """Read one tool call or a list, each a name or an object, as the messages that make and answer them.

    Raises:
        ValueError: If one of them names no tool.
    """
    messages = []
    for item in [calls] if isinstance(calls, Mapping) else _listed(calls, "tool calls"):
        fields = {"name": item} if isinstance(item, str) else _fields(item)
        call = _call(fields)
        messages.append(Message("assistant", "", (call,)))
        if _first(fields, "output", "result", "error") is not None:
            messages.append(_result(fields)._replace(call_id=call.id, tool=call.name))
    return messages


def read_reply(value: object) -> list[Message] | None:
    """Return the messages of a provider's whole reply, of one from the assistant, or of a list that ends so.

    Any other value, such as a structured answer, gives None.

    Raises:
        ValueError: If it is a reply that cannot be read.
    """
    if isinstance(value, list):
        return read_messages(value) if value and _is_from_assistant(value[-1]) else None
    if not isinstance(value, Mapping):
        return None
    if value.get("object") == "response" and isinstance(value.get("output"), list):
        return read_messages(value["output"])
    for key, inner in (("choices", "message"), ("candidates", "content")):
        if isinstance(listed := value.get(key), list) and listed and isinstance(listed[0], Mapping):
            if value.get("object") == "text_completion":
                return [Message("assistant", to_text(listed[0].get("text") or ""))]
            said = listed[0].get(inner)
            if isinstance(said, Mapping) and said.keys() & {"role", "parts", "content"}:
                return _read({**said, "role": "assistant"})
    held = value["output"] if isinstance(value.get("output"), Mapping) else value
    return next((_read(each) for each in (value, held.get("message", {})) if _is_from_assistant(each)), None)


def stop_reasons(reply: Fields) -> list[object]:
    """Return each reason that a whole reply, or LangChain's metadata of one, gives for ending."""
    listed = reply.get("choices") or reply.get("candidates")
    first = listed[0] if isinstance(listed, list) and listed else None
    parts = (reply, first, reply.get("incomplete_details"), reply.get("response_metadata"))
    return [part[key] for part in parts if isinstance(part, Mapping) for key in _STOP_KEYS if key in part]


def _is_from_assistant(value: object) -> bool:
    said = {"content", "parts", "blocks", "data", *_CALL_LISTS}
    return isinstance(value, Mapping) and _role(value) == "assistant" and not said.isdisjoint(value)


def find_messages(value: object, role: str) -> list[Message]:
    """Return the messages in a request, a reply or a list, or in its JSON.

    Anything else is one message from `role`.
    """
    data = decoded(value)
    if not data and data != 0:
        return []
    with contextlib.suppress(ValueError):
        if found := _search(data, 0):
            return found
        found = _read({"role": role, "content": data}) if type(data) is list else []
        if any(message.content or message.tool_calls or message.images for message in found):
            return found
    return [Message(role, to_text(value))]


def _search(data: object, depth: int) -> list[Message]:
    if depth > _MAX_DEPTH:
        return []
    if isinstance(data, list | tuple):
        return [message for item in data for message in _search(item, depth + 1)]
    if not isinstance(data, Mapping):
        return []
    if not isinstance(data.get("tool_calls"), list | tuple | None):
        data = {**data, "tool_calls": None}  # such as a count
    is_message = _role(data) and data.keys() & {"content", "parts", *_CALL_LISTS}
    if is_message or (_is_item(data) and "call_id" in data):
        return _read(data)
    return _search(_first(data, *_ENVELOPES, "content", "kwargs", "data", given=bool), depth + 1)


def _role(message: Fields) -> str | None:
    role = message.get("role") or _LANGCHAIN_TYPES.get(str(message.get("type")))
    return _ROLES.get(role.lower(), role.lower()) if isinstance(role, str) else None


def _is_item(message: Fields) -> bool:
    """Whether it is one of the Responses API's items that have no role."""
    kind = str(message.get("type"))
    return "role" not in message and (
        kind in _SILENT_ITEMS or kind.endswith(("_call", "_call_output", "_request"))
    )


def _only_text(message: Fields) -> str | None:
    """Return the text of a message that has nothing else, as most do. It needs no search for calls."""
    text = message.get("content")
    if (
        type(text) is list
        and len(text) == 1
        and type(part := text[0]) is dict
        and part.keys() <= {"type", "text"}
    ):
        text = part.get("text") if part.get("type", "text") == "text" else None
    filled = [value for value in message.values() if value is not None and (type(value) is not list or value)]
    return text if type(text) is str and len(filled) == 2 else None


def _read(message: Fields) -> list[Message]:
    if message.get("role") in ("assistant", "user") and (said := _only_text(message)):
        return [Message(message["role"], to_text(said))]
    if "content" not in message and isinstance(inner := _first(message, "data", "kwargs"), Mapping):
        message = {"type": message.get("type"), **inner}  # as LangChain saves it
    if _is_item(message):
        if message["type"] in _SILENT_ITEMS:
            return []
        speaker = "user" if message["type"].endswith("_output") else "assistant"
        message = {"role": speaker, "content": [message]}
    role = _role(message)
    if role is None:
        raise ValueError(f"it has no role: {quote(message, 80)}.")
    parts = _parts(message.get("content"))
    # Beside parts, content only repeats their text.
    if more := _parts(_first(message, "parts", "blocks", "content_blocks")):
        parts = more if any(map(_text, more)) else parts + more
    results = [_result(held) for part in parts if (held := _held_result(part))]
    if role == "tool":
        return results or [_result(message)]
    text = _joined(parts) or to_text(message.get("refusal") or "")
    whole = Message(role, text, _calls(message, parts), images=tuple(filter(_is_image, parts)))
    if role == "assistant":
        return [whole, *results]
    return [*results, whole] if text or whole.tool_calls or whole.images or not results else results


def _calls(message: Fields, parts: list[Fields]) -> tuple[ToolCall, ...]:
    listed = _calls_in_fields(message)
    if not listed and isinstance(more := message.get("additional_kwargs"), Mapping):
        listed = _calls_in_fields(more)
    ids = {None, *(str(call.id) for call in listed)} if listed else ()  # LangChain has each call twice
    in_parts = [_call(part) for part in parts if _is_call(part)]
    return (*listed, *(call for call in in_parts if (call.id and str(call.id)) not in ids))


def _calls_in_fields(message: Fields) -> list[ToolCall]:
    calls: list[object] = []
    for key in filter(_holds_calls, message):
        value = message[key]
        if isinstance(value, Mapping) and key not in _CALL_LISTS:
            calls += [value] if value else []
        elif key in _CALL_LISTS or not isinstance(value, int):  # a flag or a count
            calls += _listed(value, key)
    return [_call({"name": call} if isinstance(call, str) else _fields(call)) for call in calls]


@functools.lru_cache(maxsize=1024)
def _holds_calls(key: object) -> bool:
    return bool(_CALL_FIELD.fullmatch(str(key)))


def _is_call(part: Fields) -> bool:
    kind = str(_first(part, "type", "part_kind", "block_type"))
    if _CALL_TYPE.fullmatch(kind) or "tool.name" in part or _first(part, *_CALL_KEYS):
        return kind != "tool-return"
    if kind in ("function", "None") and (part.get("function") or part.keys() >= {"name", "arguments"}):
        return True
    names = [kind, *(key for key, value in part.items() if isinstance(value, Mapping))]
    return any(_LOOKS_LIKE_CALL.fullmatch(str(name)) for name in names)


def _call(call: Fields) -> ToolCall:
    held = _first(call, "function", "custom", *_CALL_KEYS, given=bool)
    inner = call if held is None or isinstance(held, str) else _fields(held)
    name = held if isinstance(held, str) else _first(inner, *_NAMES, given=bool)
    kind = str(call.get("type"))
    if name is None and kind.endswith("_call") and not _LOOKS_LIKE_CALL.search(kind):
        name = kind  # a hosted tool, such as web_search_call
    elif name is None and kind.startswith("tool-") and not _LOOKS_LIKE_CALL.fullmatch(kind):
        name = kind.removeprefix("tool-")
    if not isinstance(name, str):
        raise ValueError(f"a tool call has no name: {quote(call, 80)}.")
    arguments = _first(inner, *_ARGUMENTS)
    ids = ("call_id", "tool_call_id", "toolCallId", "toolUseId", "id")
    return ToolCall(
        _first(call, *ids) or _first(inner, *ids),
        name,
        None if arguments is None else to_text(arguments) or "{}",
        call.get("requestor") == "user",
    )


def _held_result(part: Fields) -> Fields | None:
    """Return the tool's result in a part. A hosted tool's is in the same part as its call."""
    if held := _first(part, *_RESULT_KEYS, given=bool):
        result = _fields(held)
        response = result.get("response")  # Gemini's wraps a value that is no object
        if isinstance(response, Mapping) and list(response) in (["result"], ["output"], ["error"]):
            return {**result, "response": None, **response}
        return result
    kind, inner = str(part.get("type")), _fields(part.get("toolInvocation") or part)
    has_run = _CALL_TYPE.fullmatch(kind) and _first(inner, "output", "result", "error") is not None
    return inner if has_run or _RESULT_TYPE.fullmatch(kind) else None


def _result(result: Fields) -> Message:
    content = _first(result, "content", "output", "response", "result", "error")
    if isinstance(content, list) and content and all(_is_text_block(block) for block in content):
        content = _joined(content)
    tool = _first(result, "name", "toolName", "tool_name")
    return Message(
        "tool",
        "" if content is None else to_text(content),
        call_id=_first(result, "tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "id"),
        tool=tool if isinstance(tool, str) else None,
        failed=bool(result.get("error") or result.get("is_error") or result.get("status") == "error"),
    )


def _is_image(part: Fields) -> bool:
    if part.get("type") in ("image", "image_url", "input_image") or isinstance(part.get("image"), Mapping):
        return True
    inline = _first(part, "inline_data", "inlineData")
    return isinstance(inline, Mapping) and str(_first(inline, "mime_type", "mimeType")).startswith("image/")


def _is_text_block(block: object) -> bool:
    return isinstance(block, dict) and (block.get("type") == "text" or block.keys() == {"text"})


def _text(part: Fields) -> str | None:
    kind = part.get("type")
    if kind in _REASONING or part.get("thought"):
        return None
    said = part.get("refusal") or _first(part, "text", *["content"] * (kind == "text"))
    return None if said is None else to_text(said)


def _joined(parts: list[Fields]) -> str:
    """Citations cut a sentence into several parts. Other parts are paragraphs."""
    texts = [text for text in map(_text, parts) if text]
    return ("" if any(part.get("citations") for part in parts) else "\n").join(texts)


def _parts(content: object) -> list[Fields]:
    content = array_as_list(content)
    if isinstance(content, Mapping) and _is_call(content) and "type" in content:
        content = [content]
    if not isinstance(content, list | tuple):
        return [] if content is None else [{"text": content}]
    return [{"text": part} if isinstance(part, str | int | float) else _fields(part) for part in content]


def _first(fields: Fields, *keys: str, given: Callable[[Any], bool] = lambda value: value is not None) -> Any:
    return next(filter(given, map(fields.get, keys)), None)


def array_as_list(value: object) -> Any:
    """Return a NumPy array, as a frame's cell may hold, as a list, and any other value as it is."""
    return value.tolist() if hasattr(value, "tolist") else value


def _listed(value: object, what: str) -> Sequence[object]:
    value = array_as_list(value)
    if not isinstance(value, list | tuple | None):
        raise ValueError(f"{what} must be a list, but found {quote(value, 60)}.")
    return value or ()


def _fields(value: object) -> Fields:
    """Return a mapping or an SDK's object as a dict, with None for the NaN that a frame leaves."""
    if type(value) is dict or isinstance(value, Mapping):
        return dict(zip(value, without_nan(list(value.values()))))
    if hasattr(value, "model_dump"):
        return dict(value.model_dump())
    raise ValueError(f"expected an object with named fields, but found {quote(value, 60)}.")
