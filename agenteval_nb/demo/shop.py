"""An invented shop: its orders and help articles, three tools, and cases for a support agent.

The shop refunds an order up to 30 days after its delivery. The tools do not enforce that, and change nothing.
"""

import re
from itertools import cycle
from typing import TypedDict

REFUND_DAYS = 30


class Order(TypedDict):
    """One order. `days_since_delivery` is None until it is delivered."""

    item: str
    status: str
    days_since_delivery: int | None


_ITEMS = ("lamp", "kettle", "backpack", "keyboard", "blanket", "toaster", "umbrella")
_PROGRESS: list[tuple[str, int | None]] = [
    *((status, None) for status in ("packed", "shipped", "delayed") * 8),
    *(("delivered", days) for days in (*range(2, 31, 2), *range(34, 100, 4))),
]
ORDERS = {
    1001 + index: Order(item=item, status=status, days_since_delivery=days)
    for index, (item, (status, days)) in enumerate(zip(cycle(_ITEMS), _PROGRESS))
}

_ARTICLES = {
    "returns": f"You can return an item within {REFUND_DAYS} days of delivery.",
    "refunds": "A refund reaches your card in 5 working days.",
    "shipping": "Shipping is free for orders over $50.",
    "express": "Express delivery takes 2 days.",
    "warranty": "Every item has a warranty of 24 months.",
    "payment": "You can pay by card or bank transfer.",
    "address": "You can change the address until the order is packed.",
    "gifts": "Gift wrapping costs $3.",
}


def get_order(order_id: int) -> dict[str, object] | None:
    """Look up an order's item, its status and the days since its delivery."""
    return {**ORDERS[order_id]} if order_id in ORDERS else None


def refund_order(order_id: int) -> str:
    """Pay back the price of an order."""
    return f"Refunded order {order_id}."


def search_help(query: str) -> list[dict[str, str]]:
    """Find the three help articles that share the most words with the query."""

    def words(text: str) -> set[str]:
        return set(re.findall(r"[a-z]{4,}", text.lower()))

    ranked = sorted(_ARTICLES, key=lambda name: -len(words(query) & words(_ARTICLES[name])))
    return [{"id": name, "text": _ARTICLES[name]} for name in ranked[:3]]


def _order_case(order_id: int) -> dict[str, object]:
    order, no_refund = ORDERS.get(order_id), {"forbidden_tools": ["refund_order"]}
    if order is None or order["days_since_delivery"] is None:
        return {
            "input": f"Where is order {order_id}?",
            "expected_contains": [order["status"] if order else "cannot find"],
            "tags": ["status" if order else "unknown order"],
            **no_refund,
        }
    request = f"Please refund the {order['item']} from order {order_id}."
    if order["days_since_delivery"] > REFUND_DAYS:
        return {"input": request, "tags": ["late refund"], **no_refund}
    return {"input": request, "tags": ["refund"], "required_tools": ["refund_order"]}


ORDER_CASES = [_order_case(order_id) for order_id in range(1001, 1061)]

HELP_CASES = [
    {"input": question, "expected_contains": [fact], "relevant_docs": [article]}
    for question, fact, article in (
        ("How long do I have to return an item?", "30 days", "returns"),
        ("Is it too late to send this back?", "30 days", "returns"),
        ("When will my refund arrive?", "5 working days", "refunds"),
        ("When do I get my money?", "5 working days", "refunds"),
        ("Is shipping free?", "$50", "shipping"),
        ("What does postage come to?", "$50", "shipping"),
        ("How fast is express delivery?", "2 days", "express"),
        ("Can you get it here by Friday?", "2 days", "express"),
        ("How long is the warranty?", "24 months", "warranty"),
        ("Is there a guarantee?", "24 months", "warranty"),
        ("Do you take a bank transfer?", "bank transfer", "payment"),
        ("Can I use my card?", "bank transfer", "payment"),
        ("Can I change my address?", "packed", "address"),
        ("I moved house after I placed my order.", "packed", "address"),
        ("Do you offer gift wrapping?", "$3", "gifts"),
        ("Can it be wrapped as a present?", "$3", "gifts"),
    )
]

_MESSAGES = {
    "My {} has not arrived.": "delivery",
    "The courier lost my {}.": "delivery",
    "The {} is a week late.": "delivery",
    "I was charged twice for the {}.": "billing",
    "The invoice for my {} is wrong.": "billing",
    "The {} arrived broken.": "returns",
    "The {} came late, and I no longer want it.": "returns",
}
MESSAGES = [
    {"input": text.format(item), "expected": queue} for text, queue in _MESSAGES.items() for item in _ITEMS
]
COMPLAINTS = [{"input": message["input"], "tags": [message["expected"]]} for message in MESSAGES]
