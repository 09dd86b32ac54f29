"""A view of an SDK's HTTP client that records the model calls sent through it.

Every way of calling a model (`create`, `parse`, streams, raw responses) ends in the HTTP client's public
`send`, so that is where they are recorded. The classes here are mixed into those of httpx or httpx2.
"""

from __future__ import annotations

import contextlib
import datetime
import functools
import json
import sys
import weakref
from collections.abc import AsyncIterator, Iterator
from typing import Any

from .cache import ReplyCache
from .exchange import Exchange, begin_exchange
from .pools import LoopPools

_POOLS = "_agenteval_pools"
_refuses_usage: set[str] = set()


class _Body:
    """A response's body, which an exchange is fed as it is read."""

    def __init__(self, response: Any, exchange: Exchange) -> None:
        self._stream, self._exchange, self._decoder = response.stream, exchange, None
        if "content-encoding" in response.headers:
            self._decoder = type(response)(
                response.status_code, headers=response.headers, stream=self._stream, request=exchange.request
            )
            for name in ("content-encoding", "content-length"):
                response.headers.pop(name, None)

    @property
    def elapsed(self) -> Any:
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
        self._exchange.finish(_unwinding())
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
        self._exchange.finish(_unwinding())
        await self._stream.aclose()


def _unwinding() -> BaseException | None:
    """Return the cancellation or interrupt because of which a body is being closed, if any."""
    error = sys.exception()
    return None if isinstance(error, Exception | GeneratorExit) else error


class Hook:
    """What the sync and the async view share. A view has the same `__dict__` as the original client."""

    __slots__ = ()
    original: Any
    cache: ReplyCache | None
    library: Any
    body_class: Any

    def __del__(self) -> None:
        """Leave closing to the original client, which this view keeps alive."""

    def _asking_for_usage(self, exchange: Exchange) -> Any:
        """Return the request to send: a chat stream's is made to ask for token counts."""
        request = exchange.request
        exchange.hides_usage = (
            exchange.lacks_usage
            and str(request.url) not in _refuses_usage
            and not request.headers.get("authorization", "").startswith("AWS4")  # its body is signed
        )
        if not exchange.hides_usage:
            return request
        if "stream_options" in exchange.body:
            options = {**(exchange.body["stream_options"] or {}), "include_usage": True}
            content = json.dumps({**exchange.body, "stream_options": options}).encode()
        else:
            content = request.content.rstrip()[:-1] + b',"stream_options":{"include_usage":true}}'
        stream = self.library.ByteStream(content)
        asking = self.library.Request(request.method, request.url, headers=request.headers, stream=stream)
        asking.headers["content-length"], asking.extensions = str(len(content)), request.extensions
        asking.read()
        return asking

    def _refused_usage(self, exchange: Exchange, body: bytes) -> bool:
        if b"stream_options" not in body and b"include_usage" not in body:
            return False
        _refuses_usage.add(str(exchange.request.url))
        exchange.hides_usage = False
        return True

    def _replay(self, exchange: Exchange) -> Any:
        assert exchange.kept is not None
        exchange.hides_usage = exchange.lacks_usage
        exchange.answered(200, exchange.kept.content_type)
        content = exchange.feed(exchange.kept.body) + exchange.rest()
        headers = {"content-type": exchange.kept.content_type}
        response = self.library.Response(200, headers=headers, content=content, request=exchange.request)
        response.elapsed = datetime.timedelta(0)
        return response

    def _listen(self, exchange: Exchange, response: Any) -> Any:
        exchange.answered(response.status_code, response.headers.get("content-type", ""))
        if not response.is_closed:
            response.stream = self.body_class(response, exchange)
            return response
        with contextlib.suppress(self.library.ResponseNotRead):
            content = exchange.feed(response.content) + exchange.rest()
            if exchange.hides_usage and hasattr(response, "_content"):
                response._content = content
        exchange.finish()
        return response


class _SyncHook(Hook):
    __slots__ = ()

    def send(self, request: Any, **options: Any) -> Any:
        send, exchange = super().send, begin_exchange(request, self.cache)  # type: ignore[misc]
        if exchange is None:
            return send(request, **options)
        if exchange.kept is not None:
            return self._replay(exchange)
        try:
            response = send(self._asking_for_usage(exchange), **options)
            may_be_refusal = exchange.hides_usage and response.status_code in (400, 422)
            if may_be_refusal and self._refused_usage(exchange, response.read()):
                response = send(request, **options)
        except BaseException as error:
            exchange.finish(error)
            raise
        return self._listen(exchange, response)


class _AsyncHook(Hook):
    __slots__ = ()

    async def send(self, request: Any, **options: Any) -> Any:
        send, exchange = super().send, begin_exchange(request, self.cache)  # type: ignore[misc]
        if exchange is None:
            return await send(request, **options)
        if exchange.kept is not None:
            return self._replay(exchange)
        try:
            response = await send(self._asking_for_usage(exchange), **options)
            may_be_refusal = exchange.hides_usage and response.status_code in (400, 422)
            if may_be_refusal and self._refused_usage(exchange, await response.aread()):
                response = await send(request, **options)
        except BaseException as error:
            exchange.finish(error)
            raise
        return self._listen(exchange, response)

    def _transport_for_url(self, url: Any) -> Any:
        return vars(self)[_POOLS].for_this_loop(self.original._transport_for_url(url))

    async def aclose(self) -> None:
        vars(self)[_POOLS].release()
        await self.original.aclose()


@functools.cache
def _view_class(kind: type) -> type | None:
    for base in kind.__mro__:
        package = base.__module__.partition(".")[0]
        if package in ("httpx", "httpx2") and base.__name__ in ("Client", "AsyncClient"):
            library, sync = sys.modules[package], base.__name__ == "Client"
            bodies = (_SyncBody, library.SyncByteStream) if sync else (_AsyncBody, library.AsyncByteStream)
            members = {
                "__slots__": ("cache", "original"),
                "library": library,
                "body_class": type("TracedBody", bodies, {}),
            }
            return type(f"Traced{base.__name__}", (_SyncHook if sync else _AsyncHook, kind), members)
    return None


def hooked(http: Any, cache: ReplyCache | None) -> Hook | None:
    """Return a recording view of an httpx or httpx2 client, or None if `http` is neither."""
    http = http.original if isinstance(http, Hook) else http
    kind = _view_class(type(http))  # type: ignore[arg-type]
    if kind is None or "send" in vars(http):
        return None
    view: Any = object.__new__(kind)
    view.__dict__, view.original, view.cache = vars(http), http, cache
    if isinstance(view, _AsyncHook) and _POOLS not in vars(http):
        pools = vars(http)[_POOLS] = LoopPools()
        weakref.finalize(http, pools.release).atexit = False
    return view
