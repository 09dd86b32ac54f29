"""A server on loopback that answers OpenAI's chat API from a script."""

import json
import os
import random
import threading
import time
import uuid
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pydantic import BaseModel, ValidationError

from .script import MODELS, Call, Turn, reply_to

_REAL_MODEL = "For a real model, call demo.start_provider().stop(), and then make the agent again."


class _Function(BaseModel):
    name: str


class _Tool(BaseModel):
    """A tool on offer, or a call of one."""

    id: str = ""
    function: _Function


class _Part(BaseModel):
    text: str = ""


class _Message(BaseModel):
    role: str
    content: str | list[_Part] | None = None
    tool_calls: list[_Tool] | None = None
    tool_call_id: str = ""

    @property
    def text(self) -> str:
        content = self.content or ""
        return content if isinstance(content, str) else "".join(part.text for part in content)


class _Request(BaseModel):
    model: str
    messages: list[_Message]
    tools: list[_Tool] | None = None
    stream: bool | None = None

    def turn(self) -> Turn:
        instructions, question = "", ""
        called: dict[str, str] = {}
        results: dict[str, str] = {}
        for message in self.messages:
            called |= {call.id: call.function.name for call in message.tool_calls or ()}
            if message.role in ("system", "developer"):
                instructions += message.text
            elif message.role == "user":
                question, results = message.text, {}
            elif message.tool_call_id in called:
                results[called[message.tool_call_id]] = message.text
        tools = [tool.function.name for tool in self.tools or ()]
        return Turn(self.model, instructions, question, tools, results)


class _NotScripted(Exception):
    """A request that the script cannot answer."""


class _Handler(BaseHTTPRequestHandler):
    server: ScriptedProvider
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, reply = 200, self.server._completion(self.path, body)
        except _NotScripted as refusal:
            message = f"This is the scripted provider of agenteval_nb.demo, which {refusal}. {_REAL_MODEL}"
            status, reply = 404, {"error": {"message": message, "code": "model_not_found"}}
        content = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: object) -> None:
        """Print nothing."""


class ScriptedProvider(ThreadingHTTPServer):
    """The running server, from `start_provider`. `url` is its address, and `calls` counts its replies."""

    request_queue_size = 512

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.delay = 0.0
        self._asked: Counter[str] = Counter()
        self._lock = threading.Lock()
        exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
        settings = {
            "OPENAI_BASE_URL": self.url,
            "OPENAI_API_KEY": "placeholder",
            "no_proxy": exempt if exempt == "*" else ",".join(filter(None, (exempt, "127.0.0.1"))),
        }
        self._replaced = {name: os.environ.get(name) for name in settings}
        os.environ.update(settings)
        threading.Thread(target=self.serve_forever, args=(0.1,), name="demo provider", daemon=True).start()

    def __repr__(self) -> str:
        return f"<Scripted provider: {', '.join(MODELS)}>"

    def __exit__(self, *error: object) -> None:
        self.stop()

    @property
    def calls(self) -> int:
        """The number of requests to one of its models."""
        with self._lock:
            return self._asked.total()

    def stop(self) -> None:
        """Stop the server, and put back the environment variables that it replaced."""
        if self not in _running:
            return
        _running.remove(self)
        self.shutdown()
        self.server_close()
        for name, value in self._replaced.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value

    def handle_error(self, request: object, client_address: object) -> None:
        """Print nothing when a cancelled trial drops its connection."""

    def _completion(self, path: str, body: bytes) -> dict[str, object]:
        try:
            request = _Request.model_validate_json(body)
        except ValidationError:
            request = None
        if request is None or request.stream or not path.endswith("/chat/completions"):
            raise _NotScripted("answers only chat completions that are not streamed")
        if request.model not in MODELS:
            raise _NotScripted(f"has only the models {', '.join(MODELS)}")
        turn, model = request.turn(), MODELS[request.model]
        with self._lock:
            self._asked[repr(turn)] += 1
            # Seeded by the request and its repeats, so that figures do not depend on the order of arrival.
            dice = random.Random(f"{turn!r} {self._asked[repr(turn)]}")
        reply = reply_to(turn, careless=dice.random() < model.mistake_rate)
        if reply is None:
            raise _NotScripted("has no reply to this question")
        time.sleep(self.delay)
        read, written = len(body) // 4, len(str(reply)) // 4 + 1
        usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
        return {
            "id": f"demo-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": request.model,
            "choices": [_choice(reply)],
            "usage": {**usage, "cost": (read + written) * model.price / 1e6},
        }


def _choice(reply: str | Call) -> dict[str, object]:
    if isinstance(reply, str):
        return {"index": 0, "message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
    function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
    call = {"id": f"call_{uuid.uuid4().hex[:8]}", "type": "function", "function": function}
    message = {"role": "assistant", "content": None, "tool_calls": [call]}
    return {"index": 0, "message": message, "finish_reason": "tool_calls"}


_running: list[ScriptedProvider] = []


def start_provider(delay: float = 0.0) -> ScriptedProvider:
    """Start a scripted stand-in for OpenAI on loopback, or return the one that is running.

    It replaces `OPENAI_BASE_URL` and `OPENAI_API_KEY` in this process until its `stop()`, so clients that are
    made in between call it. Its models are `demo-small`, `demo-medium`, `demo-large` and `demo-judge`. Their
    replies follow fixed rules about the demo's shop, and their prices are invented.

    Args:
        delay: The seconds that each reply takes.
    """
    if not _running:
        _running.append(ScriptedProvider())
    _running[0].delay = delay
    return _running[0]
