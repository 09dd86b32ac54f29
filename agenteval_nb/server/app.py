"""The server's addresses: pages for people, and `/api/` for programs."""

import asyncio
import json
import tempfile
from collections.abc import Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from .._util.errors import AgentEvalError, InputError
from ..api.loading import describe
from ..store.client import too_large
from ..store.sqlite.database import Database
from ..views.explorer.page import content_policy, served_page
from ..views.explorer.replies import Refusal
from ..views.explorer.run_source import RunSource
from ..views.html import template
from ..views.run_list import Run, run_list_page
from .access import guard
from .run_cache import OpenSource, RunCache
from .transfers import TooLarge, Transfers

MAX_REQUEST_BYTES = 2**20  # of anything but an upload
SILENCE_SECONDS = 60


def make_app(database: Database, token: str, max_upload_bytes: int) -> web.Application:
    """Return the application that serves a database."""
    site = _Site(database, max_upload_bytes)
    app = web.Application(middlewares=[guard(token), site.explain], client_max_size=MAX_REQUEST_BYTES)
    app.add_routes(
        [
            web.get("/", site.list_page),
            web.get("/runs/{id}", site.explorer_page),
            web.post("/runs/{id}", site.explorer_request),
            web.get("/compare", site.explorer_page),
            web.post("/compare", site.explorer_request),
            web.get("/api/status", site.status),
            web.get("/api/runs", site.runs),
            web.post("/api/runs", site.push),
            web.get("/api/run", site.pull),
        ]
    )
    app.on_response_prepare.append(_protect)
    return app


async def _protect(request: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(
        {
            "Content-Security-Policy": f"{content_policy()}; frame-ancestors 'none'; form-action 'self'",
            "X-Content-Type-Options": "nosniff",
            "Referrer-Policy": "no-referrer",
            "Cache-Control": "no-store",
        }
    )


async def _reply(make: Callable[[], str], kind: str = "text/html") -> web.Response:
    return web.Response(text=await asyncio.to_thread(make), content_type=kind)


def _compared(request: web.Request) -> tuple[str, str]:
    if not request.query.get("run") or not request.query.get("baseline"):
        raise InputError("To compare, choose one run and one baseline.")
    return request.query["run"], request.query["baseline"]


class _Site:
    def __init__(self, database: Database, limit: int) -> None:
        self._database, self._limit = database, limit
        self._run_cache, self._transfers = RunCache(database), Transfers(database, limit)

    def _public(self, words: str) -> str:
        """Return an error's words without the place of the database on the server."""
        path = self._database.path
        words = words.replace(str(path), "the server's database")
        words = words.replace(str(path.parent), "…") if path.parent.name else words
        return words[:1].upper() + words[1:] if words.startswith("the server's") else words

    @web.middleware
    async def explain(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Turn our errors into replies: text for programs, JSON for the explorer, and otherwise a page."""
        try:
            return await handler(request)
        except AgentEvalError as error:
            wrong = 404 if request.method == "GET" else 422
            status = 413 if isinstance(error, TooLarge) else wrong if isinstance(error, InputError) else 500
            words = self._public(str(error))
            if request.path.startswith("/api/"):
                return web.Response(
                    status=status, body=words.encode(errors="replace"), content_type="text/plain"
                )
            if request.method == "POST":
                return web.json_response(Refusal(error=words), status=status)
            page = template("problem.html").render(words=words, home="../" if request.match_info else "./")
            return web.Response(status=status, text=page, content_type="text/html")

    def _described(self) -> list[Run]:
        return [describe(row) for row in self._database.runs()]

    async def list_page(self, request: web.Request) -> web.Response:
        page, search = request.query.get("page", "1"), request.query.get("search", "")
        number = int(page) if page.isdecimal() and len(page) < 9 else 1
        picks = {name: request.query[name] for name in ("baseline", "run") if name in request.query}
        return await _reply(lambda: run_list_page(self._described(), search, number, picks))

    def _opened(self, request: web.Request, fresh: bool) -> OpenSource:
        if request.match_info:
            return self._run_cache.run(request.match_info["id"], fresh)
        return self._run_cache.comparison(*_compared(request), fresh)

    async def explorer_page(self, request: web.Request) -> web.Response:
        def page() -> str:
            source = self._opened(request, fresh=True).source
            if isinstance(source, RunSource):
                return served_page(source, f"./{source.tables.experiment.id}", "../")
            return served_page(source, f"./compare?{request.rel_url.raw_query_string}", "./")

        return await _reply(page)

    async def explorer_request(self, request: web.Request) -> web.Response:
        try:
            asked = json.loads(await request.read())
        except (ValueError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"The request is not JSON: {error}.") from None

        def answer() -> str:
            opened = self._opened(request, fresh=asked == {"op": "overview"})
            reply = {**opened.source.answer(asked, self._public), "version": opened.version}
            return json.dumps(reply)

        return await _reply(answer, "application/json")

    async def status(self, request: web.Request) -> web.Response:
        return web.json_response({"max_upload_bytes": self._limit})

    async def runs(self, request: web.Request) -> web.Response:
        return await _reply(lambda: json.dumps(self._described()), "application/json")

    async def pull(self, request: web.Request) -> web.Response:
        body = await self._transfers.export(request.query.get("id"))
        return web.Response(body=body, content_type="application/json", headers={"Content-Encoding": "gzip"})

    async def push(self, request: web.Request) -> web.Response:
        encoding = request.headers.get("Content-Encoding", "identity").lower()
        if encoding not in ("identity", "gzip"):
            raise web.HTTPUnsupportedMediaType(
                text="An upload is JSON, plain or with Content-Encoding: gzip."
            )
        with tempfile.TemporaryFile() as body:
            try:
                while max(request.content_length or 0, body.tell()) <= self._limit:
                    chunk = await asyncio.wait_for(request.content.readany(), SILENCE_SECONDS)
                    if not chunk:
                        body.flush()
                        return web.json_response(
                            {"id": await self._transfers.store(body, encoding)}, status=201
                        )
                    body.write(chunk)
            except TimeoutError, ConnectionError, web.RequestPayloadError:
                raise web.HTTPBadRequest(text="The upload broke off, and nothing was stored.") from None
        raise TooLarge(too_large(self._limit))
