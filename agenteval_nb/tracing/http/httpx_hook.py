"""Recording the model calls that are sent through httpx or httpx2.

Every way of calling a model (`create`, `parse`, streams, raw responses) ends in the public `send` of a
client, so that is what is hooked. The two libraries have the same interface and separate classes.
"""

import contextlib
import datetime
import functools
import sys
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ..._util.async_calls import run_now
from ..hooks import patch
from ..scope import is_observed
from . import pools
from .cache import ReplyCache
from .capture import SENDING, Sender, begin_exchange, provider_called
from .exchange import Exchange, unwinding
from .request import Request

if TYPE_CHECKING:
    import httpx2 as httpx

Send = Callable[..., Any]  # a client's bound `send`, sync or async


class _Body:
    """A response's body, which an exchange is fed as it is read."""

    def __init__(self, response: Any, exchange: Exchange) -> None:
        self._stream, self._exchange, self._decoder = response.stream, exchange, None
        if "content-encoding" in response.headers:
            self._decoder = type(response)(
                response.status_code, headers=response.headers, stream=self._stream, request=response.request
            )
            for name in ("content-encoding", "content-length"):
                response.headers.pop(name, None)

    @property
    def elapsed(self) -> object:
        return self._stream.elapsed


class _SyncBody(_Body):
    def __iter__(self) -> Iterator[bytes]:
        exchange = self._exchange
        try:
            for chunk in self._stream if self._decoder is None else self._decoder.iter_bytes():
                yield exchange.feed(chunk)
        except BaseException as error:
            exchange.finish(None if isinstance(error, GeneratorExit) else error)
            if isinstance(error, Exception):
                yield exchange.held
            raise
        yield exchange.rest()

    def close(self) -> None:
        self._exchange.finish(unwinding())
        self._stream.close()


class _AsyncBody(_Body):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        exchange = self._exchange
        chunks = aiter(self._stream) if self._decoder is None else self._decoder.aiter_bytes()
        try:
            async for chunk in chunks:
                yield exchange.feed(chunk)
        except BaseException as error:
            exchange.finish(None if isinstance(error, GeneratorExit) else error)
            if hasattr(chunks, "aclose"):
                await chunks.aclose()
            if isinstance(error, Exception):
                yield exchange.held
            raise
        yield exchange.rest()

    async def aclose(self) -> None:
        self._exchange.finish(unwinding())
        await self._stream.aclose()


@functools.cache
def _body_class(library: ModuleType, blocking: bool) -> type:
    bases = (_SyncBody, library.SyncByteStream) if blocking else (_AsyncBody, library.AsyncByteStream)
    return type("RecordedBody", bases, {})


class _HttpxSender(Sender["httpx.Response"]):
    def __init__(
        self, exchange: Exchange, library: ModuleType, blocking: bool, send: Send, request: httpx.Request
    ) -> None:
        super().__init__(exchange, blocking)
        self._library, self._send, self._request = library, send, request

    async def transmit(self) -> httpx.Response:
        request = original = self._request
        if self.content is not None:
            stream = self._library.ByteStream(self.content)
            request = self._library.Request(
                original.method, original.url, headers=original.headers, stream=stream
            )
            request.headers["content-length"], request.extensions = (
                str(len(self.content)),
                original.extensions,
            )
            request.read()
        return self._send(request) if self.blocking else await self._send(request)

    def status(self, response: httpx.Response) -> int:
        return response.status_code

    def headers(self, response: httpx.Response) -> Mapping[str, str]:
        return response.headers

    async def error_body(self, response: httpx.Response) -> bytes:
        return response.read() if self.blocking else await response.aread()

    async def close(self, response: httpx.Response) -> None:
        if self.blocking:
            response.close()
        else:
            await response.aclose()

    def replayed(self, content_type: str, content: bytes) -> httpx.Response:
        headers = {"content-type": content_type}
        response = self._library.Response(200, headers=headers, content=content, request=self._request)
        response.elapsed = datetime.timedelta(0)
        return response

    def listen(self, response: httpx.Response) -> None:
        exchange = self.exchange
        if not response.is_closed:
            response.stream = _body_class(self._library, self.blocking)(response, exchange)
            return
        with contextlib.suppress(self._library.ResponseNotRead):
            content = exchange.feed(response.content) + exchange.rest()
            if exchange.hides_usage and hasattr(response, "_content"):
                response._content = content
        exchange.finish()


def _begin(request: httpx.Request, view: WrappedClient | None) -> Exchange | None:
    if view is None and not is_observed():
        return None
    url = request.url
    provider = provider_called(request.method, url.path)
    if provider is None:
        return None
    try:
        content: bytes | None = request.content
    except RuntimeError:  # it is streamed
        content = None
    target = url.raw_path.decode("ascii")
    read = Request(url.scheme, url.host, url.port, url.path, target, url.password, request.headers, content)
    return begin_exchange(provider, read, view is not None, None if view is None else view.cache)


def _recording(library: ModuleType, blocking: bool, send: Send) -> Send:
    """Return a client class's `send`, recording the model calls among its requests."""

    def sender(client: object, request: httpx.Request, options: dict[str, object]) -> _HttpxSender | None:
        exchange = _begin(request, client if isinstance(client, WrappedClient) else None)
        if exchange is None:
            return None
        return _HttpxSender(exchange, library, blocking, functools.partial(send, client, **options), request)

    def send_now(client: object, request: httpx.Request, **options: object) -> httpx.Response:
        call = sender(client, request, options)
        return send(client, request, **options) if call is None else run_now(call.response())

    async def send_async(client: object, request: httpx.Request, **options: object) -> httpx.Response:
        call = sender(client, request, options)
        return await (send(client, request, **options) if call is None else call.response())

    return send_now if blocking else send_async


def install(library: ModuleType, undo: contextlib.ExitStack) -> None:
    """Hook the sync and the async client of httpx or of httpx2."""

    def by_loop(transport_for_url: Callable[..., object]) -> Callable[..., object]:
        def hooked(client: httpx.AsyncClient, url: httpx.URL) -> object:
            transport = transport_for_url(client, url)
            return pools.for_this_loop(client, transport) if SENDING.get() == url.path else transport

        return hooked

    def closing(close: Send) -> Send:
        async def hooked(client: httpx.AsyncClient, *args: object, **kwargs: object) -> None:
            await close(client, *args, **kwargs)
            await pools.close(client)

        return hooked

    patch(undo, library.Client, "send", functools.partial(_recording, library, True))
    patch(undo, library.AsyncClient, "send", functools.partial(_recording, library, False))
    patch(undo, library.AsyncClient, "_transport_for_url", by_loop)
    for name in ("aclose", "__aexit__"):
        patch(undo, library.AsyncClient, name, closing)


class WrappedClient:
    """A view of an HTTP client, with its settings and connections, that records even without the hooks."""

    __slots__ = ()
    original: Any
    cache: ReplyCache | None

    def __del__(self) -> None:
        """Leave closing to the original client, which this view keeps alive."""


class _WrappedAsyncClient(WrappedClient):
    __slots__ = ()

    def _transport_for_url(self, url: httpx.URL) -> object:
        return pools.for_this_loop(self.original, self.original._transport_for_url(url))

    async def aclose(self) -> None:
        await self.original.aclose()
        await pools.close(self.original)


@functools.cache
def _view_class(kind: type) -> type | None:
    for base in kind.__mro__:
        package = base.__module__.partition(".")[0]
        if package in ("httpx", "httpx2") and base.__name__ in ("Client", "AsyncClient"):
            blocking = base.__name__ == "Client"

            def send(client: object, request: httpx.Request, **options: object) -> object:
                return kind.send(client, request, **options)  # type: ignore[attr-defined]

            members = {
                "__slots__": ("cache", "original"),
                "send": _recording(sys.modules[package], blocking, send),
            }
            mixin = WrappedClient if blocking else _WrappedAsyncClient
            return type(f"Wrapped{base.__name__}", (mixin, kind), members)
    return None


def view_of(http: object, cache: ReplyCache | None) -> WrappedClient | None:
    """Return a recording view of an httpx or httpx2 client, or None if `http` is neither."""
    http = http.original if isinstance(http, WrappedClient) else http
    kind = _view_class(type(http))  # type: ignore[arg-type]
    if kind is None or "send" in vars(http):
        return None
    view: WrappedClient = object.__new__(kind)
    view.__dict__, view.original, view.cache = vars(http), http, cache  # type: ignore[misc]
    return view
