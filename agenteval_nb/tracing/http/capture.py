"""Answering a request to a model from the cache or the provider, whichever HTTP library carries it."""

import abc
import asyncio
import contextlib
import functools
import json
import time
from collections.abc import Iterator, Mapping
from contextvars import ContextVar

from ..._util.errors import quietly
from ..providers.protocol import Provider
from ..providers.registry import provider_for
from ..scope import capturing, scope_for
from ..usage import Json
from .cache import ReplyCache
from .exchange import Exchange, parse
from .request import Request
from .resend import ModelRequest, send_paced

_EVERY_PATH = "*"
# The path of the request that is being sent. One library may send through another, and both are hooked.
SENDING: ContextVar[str | None] = ContextVar("agenteval_nb.sending", default=None)
_refuses_usage: set[str] = set()


@contextlib.contextmanager
def uncaptured() -> Iterator[None]:
    """Take no request that is made inside the block for a model call."""
    token = SENDING.set(_EVERY_PATH)
    try:
        yield
    finally:
        SENDING.reset(token)


def provider_called(method: str, path: str) -> Provider | None:
    """Return the provider that a request may be calling, unless it is being recorded already."""
    return provider_for(path) if method == "POST" and SENDING.get() not in (path, _EVERY_PATH) else None


@quietly("A request to a model could not be traced")
def begin_exchange(
    provider: Provider, request: Request, wrapped: bool = False, cache: ReplyCache | None = None
) -> Exchange | None:
    """Begin recording a request, if it calls a model and there is a run or a cache to record it for.

    Args:
        wrapped: Whether it comes from a wrapped client, which is recorded even with `capture=False`.
        cache: That client's own cache.

    Raises:
        TrialEnded: If the trial has timed out or been cancelled.
    """
    body = _body_of(request)
    is_unread_call = request.content is None and request.path.endswith(("/v1/messages", "/v1/responses"))
    if not (is_unread_call or provider.accepts(request.path, body)):
        return None
    scope = scope_for("llm") if wrapped else capturing("llm")
    if scope is None and cache is None:
        return None
    cache = cache or (None if scope is None else scope.cache)
    return Exchange(scope, cache if provider.reads_replies and body else None, request, body, provider)


def _body_of(request: Request) -> Json:
    try:
        body = parse(request.content) if request.content else None
    except ValueError, RecursionError:
        return {}
    return body if type(body) is dict else {}


class Sender[Response](abc.ABC):
    """One model request in the hands of an HTTP library. A sync library's coroutines never suspend.

    Attributes:
        content: The body to send in place of the caller's, if it has been changed.
    """

    def __init__(self, exchange: Exchange, blocking: bool = False) -> None:
        self.exchange, self.blocking = exchange, blocking
        self.content: bytes | None = None

    @abc.abstractmethod
    async def transmit(self) -> Response:
        """Send the request once."""

    @abc.abstractmethod
    def status(self, response: Response) -> int:
        """Return the status code."""

    @abc.abstractmethod
    def headers(self, response: Response) -> Mapping[str, str]:
        """Return the headers, in a mapping that ignores case."""

    @abc.abstractmethod
    async def error_body(self, response: Response) -> bytes:
        """Return the decoded body of an error, and leave it for the caller to read too."""

    @abc.abstractmethod
    async def close(self, response: Response) -> None:
        """Release a response that the caller will never see."""

    @abc.abstractmethod
    def replayed(self, content_type: str, content: bytes) -> Response:
        """Return a successful response that no server sent."""

    @abc.abstractmethod
    def listen(self, response: Response) -> None:
        """Have the exchange fed the body as the caller reads it."""

    async def send(self) -> Response:
        """Send the request once, and time the call from now."""
        self.exchange.sent()
        return await self.transmit()

    async def sleep(self, seconds: float) -> None:
        """Wait while the request is held back."""
        self.exchange.held_back()
        if self.blocking:
            time.sleep(seconds)
        else:
            await asyncio.sleep(seconds)

    async def response(self) -> Response:
        """Return the response that the caller is to see."""
        exchange = self.exchange
        if exchange.kept is not None:
            return self.replayed(exchange.kept.content_type, exchange.replay(exchange.kept))
        token = SENDING.set(exchange.request.path)
        try:
            response = await self._asking_for_usage()
        except BaseException as error:
            exchange.finish(error)
            raise
        finally:
            with contextlib.suppress(ValueError):  # the coroutine is being closed from elsewhere
                SENDING.reset(token)
        exchange.answered(self.status(response), self.headers(response).get("content-type", ""))
        self.listen(response)
        return response

    async def _asking_for_usage(self) -> Response:
        """Have a chat stream report its tokens, unless its server refuses that."""
        exchange, request = self.exchange, self.exchange.request
        is_signed = request.headers.get("authorization", "").startswith("AWS4")
        if not exchange.may_add_usage or is_signed or request.endpoint in _refuses_usage:
            return await self._paced()
        exchange.hides_usage, self.content = True, _with_usage(exchange.body, request.content or b"")
        response = await self._paced()
        if self.status(response) not in (400, 422):
            return response
        complaint = await self.error_body(response)
        if b"stream_options" not in complaint and b"include_usage" not in complaint:
            return response
        _refuses_usage.add(request.endpoint)
        exchange.hides_usage, self.content = False, None
        await self.close(response)
        return await self._paced()

    async def _paced(self) -> Response:
        exchange, request = self.exchange, self.exchange.request
        if exchange.scope is None or request.content is None:  # a streamed body can be sent only once
            return await self.send()
        paced = ModelRequest(
            scope=exchange.scope,
            endpoint=request.endpoint,
            model=exchange.model,
            size=len(request.content),
            hosted_tools=exchange.provider.has_hosted_tools(exchange.body),
            note_echoed=functools.partial(request.note_echoed, body=exchange.body),
        )
        try:
            return await send_paced(paced, self)
        except BaseException:
            if not paced.in_flight:
                exchange.held_back()
            raise


def _with_usage(body: Json, content: bytes) -> bytes:
    if "stream_options" not in body:
        return content.rstrip()[:-1] + b',"stream_options":{"include_usage":true}}'
    options = {**(body["stream_options"] or {}), "include_usage": True}
    return json.dumps({**body, "stream_options": options}).encode()
