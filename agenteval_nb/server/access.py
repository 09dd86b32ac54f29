"""Who may ask. Programs send the token in a header, and browsers trade it for a cookie."""

import hmac
import re
from urllib.parse import parse_qsl, unquote

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from ..store.client import CHALLENGE
from ..views.html import template

COOKIE_SECONDS = 30 * 24 * 3600
_FORM = "application/x-www-form-urlencoded"


def _tokens_in(pasted: str | None) -> list[str]:
    """Return what may be the token in a text: all of it, or the end of a link that signs in."""
    text = (pasted or "").strip()
    in_link = re.search(r"[?&]token=([^&#\s]+)", text)
    return [text, unquote(in_link[1])] if in_link else [text]


def guard(token: str) -> Middleware:
    """Return a middleware that lets no request through without the token."""

    def sealed(text: str) -> str:
        return hmac.digest(token.encode(), text.encode(errors="replace"), "sha256").hex()

    def same(given: object, right: str) -> bool:
        return isinstance(given, str) and hmac.compare_digest(sealed(given), sealed(right))

    # A browser sends a cookie to every port of a host, so it holds only a key to the pages.
    name, key = f"agenteval-{sealed('name')[:8]}", sealed("pages")

    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        if same(request.headers.get("Authorization"), f"Bearer {token}"):
            return await handler(request)
        refusal = {"WWW-Authenticate": CHALLENGE}
        if request.path.startswith("/api/"):
            raise web.HTTPUnauthorized(text="The token is wrong or missing.", headers=refusal)
        offered = request.query.get("token")
        if request.method == "POST" and request.content_type == _FORM:
            offered = dict(parse_qsl((await request.read()).decode(errors="replace"))).get("token")
        signed_in = same(request.cookies.get(name), key)
        if request.method == "POST" and request.path == "/sign-out":
            away = web.Response(status=303, headers={"Location": "./"})
            if signed_in:
                away.del_cookie(name)
            return away
        if any(same(each, token) for each in _tokens_in(offered)):
            query = request.rel_url.without_query_params("token").raw_query_string
            place = f"./{request.rel_url.raw_name}{query and '?'}{query}"
            onward = web.Response(status=303, headers={"Location": place})
            secure = "https" in (request.scheme, request.headers.get("X-Forwarded-Proto"))
            onward.set_cookie(name, key, max_age=COOKIE_SECONDS, httponly=True, samesite="Lax", secure=secure)
            return onward
        # Another origin cannot POST JSON without a preflight, which is never granted.
        ours = request.method != "POST" or request.content_type == "application/json"
        if ours and signed_in:
            return await handler(request)
        page = template("sign_in.html").render(wrong=offered is not None)
        raise web.HTTPUnauthorized(text=page, content_type="text/html", headers=refusal)

    return guarded
