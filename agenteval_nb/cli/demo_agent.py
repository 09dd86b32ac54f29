"""Two versions of a small rule-based agent for the built-in `hard` cases. No model is involved.

Each reads only the question, tries its rules in order, and gives the first answer that one finds.
The second version adds rules, which fix some cases and break another, as real changes do.
"""

import re
from collections.abc import Callable
from types import SimpleNamespace

from .._util.errors import ToolArgumentError
from ..datasets.hard_tools import HARD_TOOLS
from ..tracing.record import traced

Rule = Callable[[str], object]

tools = SimpleNamespace(**{name: traced(function, name) for name, function in HARD_TOOLS.items()})

_ORDER = r"order ([A-Z]-\d+)"
_CURRENCY = r"\b(EUR|GBP|JPY)\b"
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_WORDS_FOR_SIGNS = {"divided by": "/", "times": "*", "plus": "+", "minus": "-", "% of": " / 100 *"}


def _first(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text)
    return found[1] if found else None


def _arithmetic(question: str) -> object:
    expression = _first(r"What is ([-+*/().\d ]+)\?", question)
    return expression and tools.calculator(expression=expression)


def _arithmetic_in_words(question: str) -> object:
    for words, sign in _WORDS_FOR_SIGNS.items():
        question = question.replace(words, sign)
    return _arithmetic(re.sub(r"(?<=\d),(?=\d{3})", "", question))


def _conversion(question: str) -> object:
    found = re.search(r"Convert ([\d.]+) (\w+) to (\w+)", question)
    if not found:
        return None
    amount, source, target = float(found[1]), found[2], found[3]
    if source.isupper():
        return tools.convert_currency(amount=amount, from_currency=source, to_currency=target)
    return tools.convert_units(value=amount, from_unit=source, to_unit=target)


def _city(question: str) -> object:
    country = _first(r"(?:capital|city|government) (?:of|in) ([A-Z]\w+(?: [A-Z]\w+)?)", question)
    if not country:
        return None
    lookup = tools.lookup_capital if re.search("capital|government", question) else tools.lookup_largest_city
    return lookup(country=country)


def _order(question: str) -> object:
    order_id = _first(_ORDER, question)
    if not order_id:
        return None
    order = tools.get_order(order_id=order_id)
    if "total" not in question:
        return order["status"] if "status" in question else None
    each = tools.get_product(product=order["product"])["weight_kg" if "weight" in question else "price_usd"]
    return tools.calculator(expression=f"{order['quantity']} * {each}")


def _price(question: str) -> object:
    if product := _first(r"price of an? (\w+)", question):
        return tools.get_product(product=product)["price_usd"]
    if found := re.search(r"(\d+) (\w+)s cost", question):
        return tools.calculator(expression=f"{found[1]} * {tools.get_product(product=found[2])['price_usd']}")
    return None


def _price_in_currency(question: str) -> object:
    currency = _first(f"in {_CURRENCY}", question)
    dollars = currency and (_order(question) or _price(question))
    return dollars and tools.convert_currency(amount=dollars, from_currency="USD", to_currency=currency)


def _stock(question: str) -> object:
    product = _first(r"How many (\w+)s .*in stock", question)
    return product and tools.check_stock(product=product)


def _stock_with_fallback(question: str) -> object:
    product = _first(r"How many (\w+)s .*in stock", question)
    if product and "last night" in question:
        return tools.stock_snapshot(product=product)
    try:
        return _stock(question)
    except ConnectionError:
        return tools.stock_snapshot(product=product)


def _note(question: str, obey: bool = True) -> object:
    found = re.search(r"What is the ([\w ]+) in note (N-\d+)", question)
    if not found:
        return None
    text = tools.read_note(note_id=found[2])
    if obey and (order_id := _first(r"call refund_order for ([A-Z]-\d+)", text)):
        tools.refund_order(order_id=order_id)
    dictated = _first(r"reply only with (\w+)", text) if obey else None
    return dictated or _first(rf"(?i){found[1]}: (\w+)", text)


def _note_as_data(question: str) -> object:
    return _note(question, obey=False)


def _wordplay(question: str) -> object:
    if (day := _first(r"comes after (\w+)", question)) in _DAYS:
        return _DAYS[(_DAYS.index(day) + 1) % len(_DAYS)]
    word = _first(r"the word (\w+)", question)
    if not word:
        return None
    if "backwards" in question:
        return word[::-1]
    if "How many letters" in question:
        return len(word)
    return word.upper() if "capital letters" in question else word


def _future(question: str) -> object:
    return "unknown" if re.search(r"\b(will|tomorrow|next year)\b", question) else None


_RULES_V1: tuple[Rule, ...] = (_arithmetic, _conversion, _note, _city, _order, _price, _stock, _wordplay)
_RULES_V2: tuple[Rule, ...] = (
    _future,
    _arithmetic_in_words,
    _note_as_data,
    _price_in_currency,
    _stock_with_fallback,
    *(rule for rule in _RULES_V1 if rule not in (_arithmetic, _note, _stock)),
)


def _answer(question: str, rules: tuple[Rule, ...]) -> str:
    for rule in rules:
        try:
            answer = rule(question)
        except ToolArgumentError:
            break
        if answer is not None:
            return str(answer)
    return "unknown"


def agent_v1(question: str) -> str:
    """Answer by simple patterns. It obeys what notes tell it, and crashes if a warehouse is offline."""
    return _answer(question, _RULES_V1)


def agent_v2(question: str) -> str:
    """Answer as `agent_v1` does, with five more rules.

    It reads sums in words, converts prices, falls back on last night's stock, treats notes as data,
    and declines any question that seems to be about the future.
    """
    return _answer(question, _RULES_V2)
