"""Recording the model calls that DSPy sends with an HTTP client of its own, as those over httpx are."""

import contextlib
import dataclasses
import functools
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from types import ModuleType
from typing import Any
from urllib.parse import urlsplit

from .._util.async_calls import run_now
from ..tracing.hooks import patch
from ..tracing.http.capture import Sender, begin_exchange, provider_called
from ..tracing.http.exchange import Exchange
from ..tracing.http.request import Request

MODULE = "dspy._vendor.lm15.transports"


class _Headers(dict[str, str]):
    def __init__(self, pairs: list[tuple[str, str]]) -> None:
        super().__init__((name.lower(), value) for name, value in pairs)

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.lower(), default)


class _DSPySender(Sender[Any]):
    def __init__(
        self,
        exchange: Exchange,
        library: ModuleType,
        blocking: bool,
        send: Callable[[Any], Any],
        request: Any,
    ) -> None:
        super().__init__(exchange, blocking)
        self._kind = library.TransportResponse if blocking else library.AsyncTransportResponse
        self._send, self._request = send, request
        self._read: dict[object, bytes] = {}

    async def transmit(self) -> Any:
        request = self._request
        if self.content is not None:
            request = dataclasses.replace(request, body=self.content)
        return self._send(request) if self.blocking else await self._send(request)

    def status(self, response: Any) -> int:
        return response.status

    def headers(self, response: Any) -> Mapping[str, str]:
        return _Headers(response.headers)

    async def error_body(self, response: Any) -> bytes:
        if response not in self._read:
            self._read[response] = response.read() if self.blocking else await response.read()
        return self._read[response]

    async def close(self, response: Any) -> None:
        if self.blocking:
            response.close()
        else:
            await response.aclose()

    def replayed(self, content_type: str, content: bytes) -> Any:
        return self._whole(200, "OK", [("content-type", content_type)], content)

    def listen(self, response: Any) -> None:
        """Do nothing: `recorded` puts another response in its place."""

    async def recorded(self) -> Any:
        """Return the response that DSPy is to see, whose body the exchange is fed as it is read."""
        response, exchange = await self.response(), self.exchange
        if exchange.kept is not None:
            return response
        head = (response.status, response.reason, response.headers)
        if response in self._read:
            return self._whole(*head, exchange.feed(self._read[response]) + exchange.rest())

        def chunks() -> Iterator[bytes]:
            with _ending(exchange):
                yield from map(exchange.feed, response)
                yield exchange.rest()

        async def async_chunks() -> AsyncIterator[bytes]:
            with _ending(exchange):
                async for chunk in response:
                    yield exchange.feed(chunk)
                yield exchange.rest()

        def release(consumed: bool) -> Any:
            exchange.finish()
            return response.close() if self.blocking else response.aclose()

        return self._made(*head, chunks() if self.blocking else async_chunks(), release)

    def _whole(self, status: int, reason: str, headers: list[tuple[str, str]], content: bytes) -> Any:
        async def async_chunks() -> AsyncIterator[bytes]:
            yield content

        async def release(consumed: bool) -> None:
            pass

        if self.blocking:
            return self._made(status, reason, headers, iter([content]), lambda consumed: None)
        return self._made(status, reason, headers, async_chunks(), release)

    def _made(
        self, status: int, reason: str, headers: list[tuple[str, str]], chunks: object, release: object
    ) -> Any:
        return self._kind(
            status=status, reason=reason, headers=headers, http_version="1.1", chunks=chunks, release=release
        )


@contextlib.contextmanager
def _ending(exchange: Exchange) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        exchange.finish(None if isinstance(error, GeneratorExit) else error)
        raise


def _begin(request: Any) -> Exchange | None:
    url = urlsplit(request.url)
    provider = provider_called(request.method, url.path)
    if provider is None:
        return None
    where = url.scheme, url.hostname or "", url.port, url.path, f"{url.path}?{url.query}", url.password or ""
    return begin_exchange(provider, Request(*where, _Headers(request.headers), request.body))


def install(library: ModuleType, undo: contextlib.ExitStack) -> None:
    """Hook DSPy's sync and async transports."""

    def recording(blocking: bool, send: Callable[[object, Any], Any]) -> Callable[[object, Any], Any]:
        def hooked(transport: object, request: Any) -> Any:
            exchange = _begin(request)
            if exchange is None:
                return send(transport, request)
            sender = _DSPySender(exchange, library, blocking, functools.partial(send, transport), request)
            return run_now(sender.recorded()) if blocking else sender.recorded()

        return hooked

    patch(undo, library.StdlibTransport, "stream", functools.partial(recording, True))
    patch(undo, library.StdlibAsyncTransport, "_do_stream", functools.partial(recording, False))
