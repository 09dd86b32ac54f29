"""Sends a model request at the provider's pace, and again if the provider refuses it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, TypeVar

from ..scope import Scope

Response = TypeVar("Response")


class Transport(Protocol[Response]):
    """One request in the hands of an HTTP library. A sync client's coroutines block, and never suspend."""

    async def send(self) -> Response:
        """Send the request, perhaps not for the first time, and return when the headers have come."""

    def status(self, response: Response) -> int:
        """Return the status code."""

    def headers(self, response: Response) -> Mapping[str, str]:
        """Return the headers, in a mapping that ignores case."""

    async def error_body(self, response: Response) -> bytes:
        """Return the decoded body of an error, which the caller must still be able to read afterwards."""

    async def close(self, response: Response) -> None:
        """Release a response that the caller will never see."""

    async def sleep(self, seconds: float) -> None:
        """Wait for a moment."""


@dataclass(slots=True, kw_only=True)
class ModelRequest:
    """What pacing needs to know of a request to a model.

    Attributes:
        endpoint: The URL's scheme, host, port and path, without user info or query.
        size: The body's length in bytes.
        hosted_tools: Whether the provider may run tools itself: its own, or an MCP server's.
        held: The seconds that passed before the request was last sent. They are not the model's latency.
        in_flight: Whether the provider has the request now. One that ends while it is held costs nothing.
    """

    scope: Scope
    endpoint: str
    model: str | None
    size: int
    hosted_tools: bool = False
    held: float = 0.0
    in_flight: bool = False


async def send_paced(request: ModelRequest, transport: Transport[Response]) -> Response:
    """Return the response that the SDK is to see."""
    request.in_flight = True
    return await transport.send()
