"""Agents that yield their answer piece by piece."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator
from typing import Any

from .._util.errors import AgentFailure
from .agent_call import AgentCall

MAX_PIECES = 5_000_000


def gathered(value: Any, flight: AgentCall) -> Any:
    """Return all that a generator yields, or an awaitable of that for an async one. Anything else is kept."""
    if inspect.isasyncgen(value):
        return _gathered_async(value, flight)
    if not inspect.isgenerator(value):
        return value
    pieces: list[Any] = []
    for piece in value:
        _add(pieces, piece, flight)
    return _joined(pieces)


async def awaited(value: Any, flight: AgentCall) -> Any:
    """Return what an async agent's call comes to, once everything is awaited and gathered."""
    while inspect.isawaitable(value := gathered(value, flight)):
        value = await value
    return value


def resolved(value: Any, flight: AgentCall) -> Any:
    """Like `awaited`, on a worker's thread."""
    while inspect.isawaitable(value := gathered(value, flight)):
        value = flight.resolve(value)
    return value


async def _gathered_async(stream: AsyncIterator[Any], flight: AgentCall) -> Any:
    pieces: list[Any] = []
    async for piece in stream:
        _add(pieces, piece, flight)
    return _joined(pieces)


def _add(pieces: list[Any], piece: Any, flight: AgentCall) -> None:
    if flight.given_up or len(pieces) >= MAX_PIECES:
        raise AgentFailure(
            f"the answer had not ended after {len(pieces):,} pieces", failure_type="endless_output"
        )
    if piece is not None:
        pieces.append(piece)


def _joined(pieces: list[Any]) -> Any:
    return "".join(pieces) if all(isinstance(piece, str) for piece in pieces) else pieces
