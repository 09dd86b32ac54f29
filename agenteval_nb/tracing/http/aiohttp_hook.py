"""Recording the model calls that are sent through aiohttp.

Every request of a session goes through its `_request`, so that is what is hooked. It is outside the
session's timeout, which therefore does not run while a request is held back.
"""

import asyncio
import contextlib
import functools
import inspect
import json
import types
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import aiohttp
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from ..._util.errors import quietly
from ..hooks import patch
from ..scope import is_observed
from .capture import Sender, begin_exchange, provider_called
from .exchange import Exchange, unwinding
from .request import Request

Send = Callable[..., Awaitable[aiohttp.ClientResponse]]
_LONGEST_LINE = 2**26
_copying: set[asyncio.Task[None]] = set()


class _NoConnection:
    """What a reader that is fed by hand takes for its connection."""

    connected, _reading_paused = True, False

    def pause_reading(self, *args: object, **kwargs: object) -> None:
        """There is nothing to pause."""

    resume_reading = pause_reading


class _Body(aiohttp.StreamReader):
    """Stands in for a response's body. aiohttp gives it an exception when the response is closed."""

    def __init__(self, content: bytes | None = None) -> None:
        super().__init__(_NoConnection(), _LONGEST_LINE, loop=asyncio.get_running_loop())  # type: ignore[arg-type]
        self.on_close: Callable[[], None] = lambda: None
        if content is not None:
            self.feed_data(content)
            self.feed_eof()

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        self.on_close()
        super().set_exception(*args, **kwargs)


async def _copy(source: aiohttp.StreamReader, exchange: Exchange, body: _Body) -> None:
    try:
        async for chunk in source.iter_any():
            body.feed_data(exchange.feed(chunk))
    except Exception as error:
        exchange.finish(error)
        body.feed_data(exchange.held)
        await asyncio.sleep(0)  # the caller first gets what has come
        body.set_exception(error)
    else:
        body.feed_data(exchange.rest())
        body.feed_eof()


class _AiohttpSender(Sender[aiohttp.ClientResponse]):
    def __init__(
        self,
        exchange: Exchange,
        session: aiohttp.ClientSession,
        url: URL,
        send: Send,
        options: dict[str, Any],
    ) -> None:
        super().__init__(exchange)
        self._session, self._url, self._send, self._options = session, url, send, options
        self._read: tuple[aiohttp.ClientResponse, bytes] | None = None

    async def transmit(self) -> aiohttp.ClientResponse:
        options = {**self._options, "raise_for_status": False}
        if self.content is not None:
            headers = CIMultiDict(options.get("headers") or ())
            headers.popall("content-length", None)
            headers["content-type"] = "application/json"
            options.update(data=self.content, json=None, headers=headers)
        return await self._send(**options)

    def status(self, response: aiohttp.ClientResponse) -> int:
        return response.status

    def headers(self, response: aiohttp.ClientResponse) -> Mapping[str, str]:
        return response.headers

    async def error_body(self, response: aiohttp.ClientResponse) -> bytes:
        self._read = response, await response.read()
        return self._read[1]

    async def close(self, response: aiohttp.ClientResponse) -> None:
        response.release()

    def replayed(self, content_type: str, content: bytes) -> aiohttp.ClientResponse:
        known: dict[str, Any] = {
            "method": "POST",
            "url": self._url,
            "request_info": aiohttp.RequestInfo(
                self._url, "POST", CIMultiDictProxy(CIMultiDict()), self._url
            ),
            "traces": [],
            "loop": asyncio.get_running_loop(),
            "session": self._session,
            "stream_writer": types.SimpleNamespace(output_size=0),
        }
        wanted = inspect.signature(aiohttp.ClientResponse).parameters  # they differ from release to release
        arguments: dict[str, Any] = {name: known.get(name) for name in wanted}
        response = aiohttp.ClientResponse(**arguments)
        response.status, response.reason, response.version = 200, "OK", aiohttp.HttpVersion11
        response._headers = CIMultiDictProxy(CIMultiDict({"Content-Type": content_type}))
        response._raw_headers = ((b"Content-Type", content_type.encode()),)
        response.content = _Body(content)
        return response

    def listen(self, response: aiohttp.ClientResponse) -> None:
        exchange = self.exchange
        if self._read is not None and self._read[0] is response:
            response.content = _Body(exchange.feed(self._read[1]) + exchange.rest())
            return
        source, body = response.content, _Body()
        copying = asyncio.create_task(_copy(source, exchange, body))
        _copying.add(copying)
        copying.add_done_callback(_copying.discard)

        def stop() -> None:
            copying.cancel()
            exchange.finish(unwinding())

        response.content, body.on_close = body, stop

    async def checked_response(self) -> aiohttp.ClientResponse:
        """Return the response, or raise for its status if the caller asked for that."""
        response = await self.response()
        check = self._options.get("raise_for_status")
        check = getattr(self._session, "raise_for_status", False) if check is None else check
        if callable(check):
            await check(response)
        elif check:
            response.raise_for_status()
        return response


@quietly("A request to a model could not be traced")
def _begin(
    session: aiohttp.ClientSession, method: str, address: str | URL, options: dict[str, Any]
) -> tuple[Exchange, URL] | None:
    url = session._build_url(address) if hasattr(session, "_build_url") else URL(address)
    provider = provider_called(method.upper(), url.path)
    if provider is None:
        return None
    url = url.update_query(options["params"]) if options.get("params") else url
    headers = CIMultiDict(session.headers)
    headers.update(options.get("headers") or ())
    port = None if url.is_default_port() else url.port
    where = (url.scheme, url.host or "", port, url.path, url.raw_path_qs, url.password or "")
    exchange = begin_exchange(provider, Request(*where, headers, _content(options)))
    return None if exchange is None else (exchange, url)


def _content(options: dict[str, Any]) -> bytes | None:
    data = options.get("data")
    if options.get("json") is not None:
        data = json.dumps(options["json"], default=str)
    return (
        data.encode()
        if isinstance(data, str)
        else bytes(data)
        if isinstance(data, bytes | bytearray)
        else None
    )


def install(undo: contextlib.ExitStack) -> None:
    """Hook aiohttp's sessions."""

    def recording(send: Send) -> Send:
        async def hooked(
            session: aiohttp.ClientSession, method: str, str_or_url: str | URL, **options: Any
        ) -> aiohttp.ClientResponse:
            begun = _begin(session, method, str_or_url, options) if is_observed() else None
            if begun is None:
                return await send(session, method, str_or_url, **options)
            bound = functools.partial(send, session, method, str_or_url)
            return await _AiohttpSender(begun[0], session, begun[1], bound, options).checked_response()

        return hooked

    patch(undo, aiohttp.ClientSession, "_request", recording)
