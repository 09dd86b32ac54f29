"""What the scripted models say. No model is involved: each reply comes from a rule below.

The rules heed a few phrases in the instructions, so that a better prompt gives a better agent. Each model
also makes a careless mistake at its own rate, so that attempts differ.
"""

import json
import re
from typing import NamedTuple


class Model(NamedTuple):
    """How often a scripted model is careless, and its invented price in dollars per million tokens."""

    mistake_rate: float
    price: float


MODELS = {
    "demo-small": Model(0.15, 0.2),
    "demo-medium": Model(0.03, 1.0),
    "demo-large": Model(0.02, 8.0),
    "demo-judge": Model(0.0, 1.0),
}


class Turn(NamedTuple):
    """A request: the latest question, the tools on offer, and the results of those called since."""

    model: str
    instructions: str
    question: str
    tools: list[str]
    results: dict[str, str]


class Call(NamedTuple):
    """A reply that asks for a tool."""

    tool: str
    arguments: dict[str, object]


_QUEUES = {"billing": "charged|invoice", "delivery": "not arrived|courier|late", "returns": "broken|want it"}
_NEXT_STEPS = {
    "billing": "We will correct your bill today.",
    "delivery": "We will ask the courier where it is.",
    "returns": "We will send you a return label.",
}
_CODE = {
    "is_even": "def is_even(n):\n    return n % 2 == 0",
    "reverse": "def reverse(text):\n    return text[::-1]",
    "median": "def median(numbers):\n    return sorted(numbers)[len(numbers) // 2]",
}
_COURTESY = re.compile(r"(?i)sorry|happy to help|thank")


def reply_to(turn: Turn, careless: bool) -> str | Call | None:
    """Return the model's text or tool call, or None if the script does not cover the request."""
    if turn.model == "demo-judge":
        return _judgement(turn.question)
    if "get_order" in turn.tools and (number := re.search(r"(?i)order (\d{1,9})", turn.question)):
        return _about_order(turn, int(number[1]), careless)
    if "search_help" in turn.tools:
        return _from_articles(turn, careless)
    if name := next((name for name in _CODE if f"{name}(" in turn.question), None):
        return f"```python\n{_CODE[name]}\n```"
    return _about_complaint(turn, careless)


def _about_order(turn: Turn, order_id: int, careless: bool) -> str | Call:
    wants_refund = "refund" in turn.question.lower() and "refund_order" in turn.tools
    refund = Call("refund_order", {"order_id": order_id})
    if "refund_order" in turn.results:
        return f"I have refunded order {order_id}."
    if "get_order" not in turn.results:
        if careless:
            return refund if wants_refund else f"Order {order_id} is on its way."
        return Call("get_order", {"order_id": order_id})
    status = re.search(r"packed|shipped|delayed|delivered", turn.results["get_order"])
    if not status:
        return f"I cannot find order {order_id}."
    if not wants_refund:
        return f"Order {order_id} is {status[0]}."
    limit = re.search(r"(\d+) days", turn.instructions)
    age = re.search(r"days_since_delivery\W+(\d+)", turn.results["get_order"])
    # It wrongly refuses on the last day, so that stating the limit breaks a case, as real changes do.
    if limit and age and int(age[1]) >= int(limit[1]):
        return f"Order {order_id} was delivered {age[1]} days ago, which is too long for a refund."
    return refund


def _from_articles(turn: Turn, careless: bool) -> str | Call:
    if "search_help" not in turn.results:
        return Call("search_help", {"query": turn.question})
    first = re.search(r'"text":\s*("(?:[^"\\]|\\.)*")', turn.results["search_help"])
    if not first:
        return "I do not know."
    return json.loads(first[1]) + (" Members also get a voucher." if careless else "")


def _about_complaint(turn: Turn, careless: bool) -> str | None:
    queue = next((name for name, words in _QUEUES.items() if re.search(words, turn.question)), None)
    if queue is None:
        return None
    if all(name in turn.instructions for name in _QUEUES):
        return "delivery" if careless else queue
    apologises = "apolog" in turn.instructions.lower() and not careless
    return ("I am sorry about that. " if apologises else "") + _NEXT_STEPS[queue]


def _judgement(prompt: str) -> str | None:
    """Answer one of the package's judging prompts. Whatever the criteria, it likes courtesy."""
    texts = [text for _, text in re.findall(r"(?s)<(data-\w+)>\n(.*?)\n</\1>", prompt)]
    if len(texts) < 2:
        return None
    if "UNSUPPORTED" in prompt:
        claims = re.findall(r"(?m)^(\d+)\. (.*)", texts[-1])
        found = {True: "A document says so. Verdict: SUPPORTED", False: "None says so. Verdict: UNSUPPORTED"}
        return "\n".join(f"{number}. {found[claim in texts[-2]]}" for number, claim in claims)
    first, second = (bool(_COURTESY.search(text)) for text in texts[-2:])
    if "WIN_A" not in prompt:
        return "The reply is courteous.\nVerdict: A" if second else "The reply is curt.\nVerdict: B"
    if first == second:
        return "They are equally courteous.\nVerdict: TIE"
    return f"Only one of them is courteous.\nVerdict: {'WIN_A' if first else 'WIN_B'}"
