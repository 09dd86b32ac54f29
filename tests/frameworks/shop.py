"""A shop's two tools, and a scripted provider on loopback that plays the model and keeps a bill.

Asked about an order, the model calls a tool, in whichever form the request shows it, and then gives the
tool's result as its answer. Each order has token counts of its own, so a call on the wrong trial shows.
"""

import contextvars
import itertools
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from integrations import provider

PRICES = {"gpt-4o-mini": (0.15, 0.60), "claude-haiku-4-5": (1.00, 5.00), "gemini-2.5-flash": (0.30, 2.50)}
LOOKED_UP = contextvars.ContextVar("looked_up")
RECALL = "What do you remember?"
_ASKED = re.compile(r"(Find|Refund) order (\d+)")
_RESULT = re.compile(r"(?:shelf|credit)-\d+")


def lookup(order: str) -> str:
    """Find an order.

    Args:
        order: The order's number.
    """
    LOOKED_UP.get([]).append(order)
    return f"shelf-{order}"


def refund(order: str) -> str:
    """Refund an order.

    Args:
        order: The order's number.
    """
    return f"credit-{order}"


class Line(NamedTuple):
    """One call on the bill, with every order that its request spoke of."""

    orders: set
    input_tokens: int
    output_tokens: int
    cost: float


def decide(text):
    """Return the model's answer to a request, or else the tool that it calls."""
    verb, order = _ASKED.findall(text)[-1]
    results = list(dict.fromkeys(_RESULT.findall(text)))
    if RECALL in text:
        return " ".join(["I remember", *results]), None
    tool = lookup if verb == "Find" else refund
    return (tool(order), None) if tool(order) in results else (None, (tool.__name__, {"order": order}))


def say(text, body):
    """Return the next reply, in the form in which the request asks for it."""
    offered = json.dumps(body.get("tools"))
    answer, call = decide(text)
    if "Your output fields are" in text:  # DSPy
        if offered != "null":
            return provider.Say("", call or ("submit", {"answer": answer}))
        plan = "<plan>\nAnswer.\n</plan>\n" * ("<plan>" in text)
        return provider.Say(f"{plan}<answer>\n{answer}\n</answer>")
    if "<code>" in text:  # smolagents' CodeAgent
        code = f"print({call[0]}({call[1]['order']!r}))" if call else f"final_answer({answer!r})"
        return provider.Say(f"Thought: Next.\n<code>\n{code}\n</code>")
    if "Action Input" in text and offered == "null":  # ReAct, as text
        last = "Final Answer" if "Final Answer" in text else "Answer"
        step = f"Action: {call[0]}\nAction Input: {json.dumps(call[1])}" if call else f"{last}: {answer}"
        return provider.Say(f"Thought: Next.\n{step}")
    for name in ("final_answer", "final_result", "Located"):
        if f'"{name}"' in offered and not call:
            call = name, {"answer": answer}
    return provider.Say(answer or "", call)


def gemini(reply, body, id):
    part = (
        {"functionCall": {"name": reply.tool[0], "args": reply.tool[1]}}
        if reply.tool
        else {"text": reply.text}
    )
    whole = {
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 0, "candidatesTokenCount": 0, "totalTokenCount": 0},
        "modelVersion": body["model"],
        "responseId": id,
    }
    return whole, [whole]


def with_usage(value, line, id):
    """Return a reply with a bill's token counts, and an id of its own for its tool call."""
    if isinstance(value, list):
        return [with_usage(item, line, id) for item in value]
    if not isinstance(value, dict):
        return f"call_{id}" if value == "call_1" else value
    counts = {
        **dict.fromkeys(["prompt_tokens", "input_tokens", "promptTokenCount"], line.input_tokens),
        **dict.fromkeys(["completion_tokens", "output_tokens", "candidatesTokenCount"], line.output_tokens),
        **dict.fromkeys(["total_tokens", "totalTokenCount"], line.input_tokens + line.output_tokens),
    }
    return {
        key: counts.get(key, 0) if key in counts or key.endswith("_tokens") else with_usage(item, line, id)
        for key, item in value.items()
    }


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_POST(self):
        sent = self.rfile.read(int(self.headers["content-length"])).decode()
        body, path, number = json.loads(sent), self.path.partition("?")[0], next(self.server.numbers)
        # Anthropic's tool runner leaves the conversation so far with the provider.
        earlier = self.server.threads.get(body.get("thread", {}).get("previous_message_id"), "")
        sent = self.server.threads[f"reply_{number}"] = earlier + sent
        model = next(name for name in PRICES if name in body.get("model", path))
        orders = {order for _, order in _ASKED.findall(sent)}
        used = (1000 + 10 * int(max(orders)) + number, int(max(orders)) + number)
        line = Line(orders, *used, sum(count * price for count, price in zip(used, PRICES[model])) / 1e6)
        self.server.bill.append(line)
        self.server.requests.append(body)
        apis = {"completions": provider.chat, "responses": provider.responses, "messages": provider.messages}
        api = apis.get(path.rpartition("/")[2], gemini)
        replies = list(api(say(sent, body), {**body, "model": model}, f"reply_{number}"))
        whole, events = with_usage(replies, line, number)
        streamed = body.get("stream") or "stream" in path
        content = b"".join(map(provider.encode, events)) if streamed else json.dumps(whole).encode()
        time.sleep(0.01)  # so that trials overlap
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if streamed else "application/json")
        self.send_header("content-length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


class Provider(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.bill, self.requests, self.threads, self.numbers = [], [], {}, itertools.count(1)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *details):
        self.shutdown()
        self.server_close()
