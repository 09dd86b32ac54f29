"""An invented shop and a scripted model provider, with which the examples run without a key or a network."""

from .provider import ScriptedProvider, start_provider
from .shop import COMPLAINTS, HELP_CASES, MESSAGES, ORDER_CASES, ORDERS, get_order, refund_order, search_help

__all__ = [
    "COMPLAINTS",
    "HELP_CASES",
    "MESSAGES",
    "ORDERS",
    "ORDER_CASES",
    "ScriptedProvider",
    "get_order",
    "refund_order",
    "search_help",
    "start_provider",
]
