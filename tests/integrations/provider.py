"""A scripted model provider on loopback, which speaks OpenAI's two APIs, Anthropic's and Gemini's."""

import gzip
import itertools
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "test-key-0123456789"
# Every reply reports these, each API in its own way.
INPUT, OUTPUT, CACHED, WRITTEN, REASONING = 100, 20, 30, 10, 5


@dataclass
class Say:
    """One reply. `cut` ends a stream halfway: with an `error` event, a clean `eof` or a `reset`."""

    text: str = "4"
    tool: tuple | None = None
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0.0
    gap: float = 0.0
    cut: str | None = None
    gzip: bool = False
    raw: bytes | None = None


def raw(**body):
    return Say(raw=json.dumps(body).encode())


def pieces(text):
    return [text[at : at + 3] for at in range(0, len(text), 3)]


def chat(say, body, id):
    usage = {
        "prompt_tokens": INPUT,
        "completion_tokens": OUTPUT,
        "total_tokens": INPUT + OUTPUT,
        "prompt_tokens_details": {"cached_tokens": CACHED, "cache_write_tokens": WRITTEN},
        "completion_tokens_details": {"reasoning_tokens": REASONING},
    }
    head = {"id": id, "created": 1, "model": body["model"], "object": "chat.completion"}
    message, stop = {"role": "assistant", "content": say.text}, "stop"
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in pieces(say.text))]
    if say.tool:
        name, arguments = say.tool[0], json.dumps(say.tool[1])
        call = {"id": "call_1", "type": "function", "function": {"name": name, "arguments": arguments}}
        message, stop = {"role": "assistant", "content": None, "tool_calls": [call]}, "tool_calls"
        parts = [{**call, "function": {"name": name, "arguments": ""}}]
        parts += [{"function": {"arguments": piece}} for piece in pieces(arguments)]
        deltas = [{"role": "assistant"}, *({"tool_calls": [{"index": 0, **part}]} for part in parts)]
    whole = {**head, "choices": [{"index": 0, "message": message, "finish_reason": stop}], "usage": usage}
    head["object"] = "chat.completion.chunk"
    events = [{**head, "choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events.append({**head, "choices": [{"index": 0, "delta": {}, "finish_reason": stop}]})
    if (body.get("stream_options") or {}).get("include_usage"):
        events.append({**head, "choices": [], "usage": usage})
    return whole, [*events, "[DONE]"]


def responses(say, body, id):
    part = {"type": "output_text", "text": say.text, "annotations": []}
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [part]}
    if say.tool:
        item = {"type": "function_call", "call_id": "call_1", "name": say.tool[0]}
        item["arguments"] = json.dumps(say.tool[1])
    usage = {
        "input_tokens": INPUT,
        "output_tokens": OUTPUT,
        "total_tokens": INPUT + OUTPUT,
        "input_tokens_details": {"cached_tokens": CACHED, "cache_write_tokens": WRITTEN},
        "output_tokens_details": {"reasoning_tokens": REASONING},
    }
    head = {"id": id, "object": "response", "created_at": 1, "model": body["model"]}
    whole = {**head, "status": "completed", "output": [item], "usage": usage}
    at = {"output_index": 0, "content_index": 0, "item_id": "m", "logprobs": [], "sequence_number": 1}
    events = [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "item": {**item, "content": []}, **at},
    ]
    if not say.tool:
        events.append({"type": "response.content_part.added", "part": {**part, "text": ""}, **at})
        events += [{"type": "response.output_text.delta", "delta": piece, **at} for piece in pieces(say.text)]
    return whole, [*events, {"type": "response.completed", "response": whole, "sequence_number": 9}]


def messages(say, body, id):
    block, empty, stop = {"type": "text", "text": say.text}, {"text": ""}, "end_turn"
    deltas = [{"type": "text_delta", "text": piece} for piece in pieces(say.text)]
    if say.tool:
        block = {"type": "tool_use", "id": "call_1", "name": say.tool[0], "input": say.tool[1]}
        deltas = [{"type": "input_json_delta", "partial_json": p} for p in pieces(json.dumps(say.tool[1]))]
        empty, stop = {"input": {}}, "tool_use"
    given = {
        "input_tokens": INPUT - CACHED - WRITTEN,
        "cache_read_input_tokens": CACHED,
        "cache_creation_input_tokens": WRITTEN,
    }
    made = {"output_tokens": OUTPUT, "output_tokens_details": {"thinking_tokens": REASONING}}
    head = {"id": id, "type": "message", "role": "assistant", "model": body["model"]}
    events = [
        {"type": "message_start", "message": {**head, "content": [], "usage": {**given, "output_tokens": 1}}},
        {"type": "content_block_start", "index": 0, "content_block": {**block, **empty}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": made},
        {"type": "message_stop"},
    ]
    return {**head, "content": [block], "stop_reason": stop, "usage": {**given, **made}}, events


def generate_content(say, body, id):
    def reply(parts, **more):
        candidate = {"content": {"role": "model", "parts": parts}, **more}
        return {"responseId": id, "candidates": [candidate], "usageMetadata": {"promptTokenCount": INPUT}}

    usage = {
        "promptTokenCount": INPUT,
        "cachedContentTokenCount": CACHED,
        "candidatesTokenCount": OUTPUT - REASONING,
        "thoughtsTokenCount": REASONING,
    }
    parts = [{"text": piece} for piece in pieces(say.text)]
    if say.tool:
        parts = [{"functionCall": {"name": say.tool[0], "args": say.tool[1]}}]
    whole, last = (
        {**reply(given, finishReason="STOP"), "usageMetadata": usage} for given in (parts, parts[-1:])
    )
    return whole, [*(reply([part]) for part in parts[:-1]), last]


def encode(event):
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(body)
        self.server.headers.append({name.lower(): value for name, value in self.headers.items()})
        say = self.server.answer(body)
        say = Say(say) if isinstance(say, str) else say
        time.sleep(say.delay)
        if say.status != 200 or say.raw is not None:
            error = {"type": "error", "error": {"type": "refused", "message": say.text}}
            return self.whole(say, say.raw or json.dumps(error).encode(), "application/json")
        path = self.path.partition("?")[0]
        api = responses if path.endswith("responses") else chat if path.endswith("completions") else messages
        api = generate_content if path.endswith("Content") else api
        whole, events = api(say, {"model": "served", **body}, f"reply_{next(self.server.ids)}")
        if not (body.get("stream") or ":stream" in path):
            return self.whole(say, json.dumps(whole).encode(), "application/json")
        if say.gzip:
            return self.whole(say, b"".join(map(encode, events)), "text/event-stream")
        return self.stream(say, events)

    def head(self, say, headers):
        self.send_response(say.status)
        for name, value in {**headers, **say.headers}.items():
            self.send_header(name, value)
        self.end_headers()

    def whole(self, say, content, kind):
        content, packed = (
            (gzip.compress(content), {"content-encoding": "gzip"}) if say.gzip else (content, {})
        )
        self.head(say, {"content-type": kind, "content-length": len(content), **packed})
        self.wfile.write(content)

    def stream(self, say, events):
        self.head(say, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        if say.cut:
            failure = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
            events = events[:4] + [failure] * (say.cut == "error")
        for event in map(encode, events):
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))
            if say.gap:
                time.sleep(say.gap)
        self.close_connection = say.cut == "reset"
        if say.cut != "reset":
            self.wfile.write(b"0\r\n\r\n")


class Provider(ThreadingHTTPServer):
    """Gives the replies in `script`, in turn, and then what `default` makes of each request."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.headers, self.script = [], [], []
        self.default, self.ids = lambda body: Say(), itertools.count(1)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, address):
        """Clients hang up on purpose here."""

    def answer(self, body):
        return self.script.pop(0) if self.script else self.default(body)

    def openai(self, asynchronous=False, **options):
        import openai

        make = openai.AsyncOpenAI if asynchronous else openai.OpenAI
        return make(**{"base_url": f"{self.url}/v1", "api_key": KEY, "max_retries": 0, **options})

    def anthropic(self, asynchronous=False, **options):
        import anthropic

        make = anthropic.AsyncAnthropic if asynchronous else anthropic.Anthropic
        return make(**{"base_url": self.url, "api_key": KEY, "max_retries": 0, **options})


def user(text):
    return [{"role": "user", "content": text}]


def tokens(span):
    return (
        span.input_tokens,
        span.output_tokens,
        span.cached_tokens,
        span.cache_write_tokens,
        span.reasoning_tokens,
    )


TOKENS = (INPUT, OUTPUT, CACHED, WRITTEN, REASONING)


def run_once(agent, **options):
    """Return the one trial of an agent that is asked one question."""
    import agenteval_nb as ae

    return ae.evaluate(agent, [{"input": "2 + 2?", "expected": "4"}], **{"attempts": 1, **options}).trials[0]
