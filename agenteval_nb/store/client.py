"""Sending a run to an `agenteval-nb serve` server, and fetching one from it."""

import gzip
import http.client
import json
import os
import re
import urllib.error
import urllib.parse
import urllib.request
import zlib

from .._util.errors import InputError, StoreError
from .._util.network import is_loopback
from .._util.secrets import mask
from ..model.experiment import RunRecord
from .json_file import MAX_BYTES, dump_run, parse_run

TOKEN_VARIABLE = "AGENTEVAL_TOKEN"
CHALLENGE = 'Bearer realm="agenteval-nb"'
CONNECT_SECONDS, TRANSFER_SECONDS = 20, 600


def push(record: RunRecord, url: str, token: str | None) -> str:
    """Store a run on a server, and return its id there."""
    server = _Server(url, token)
    limit = json.loads(server.ask("status"))["max_upload_bytes"]
    body = dump_run(record)
    if len(body) > limit:
        raise StoreError(f"{server.address} refused the run. {too_large(limit)}")
    return json.loads(server.ask("runs", gzip.compress(body, compresslevel=1)))["id"]


def pull(url: str, run: str | None, token: str | None) -> RunRecord:
    """Return a server's run by its id or name. By default, the one whose page `url` is, or the latest."""
    server = _Server(url, token)
    wanted = server.page if run is None else run
    query = "" if wanted is None else "?" + urllib.parse.urlencode({"id": wanted}, errors="backslashreplace")
    return parse_run(server.ask(f"run{query}"), server.address)


def too_large(limit: int) -> str:
    """Return the words in which an upload over the limit is refused."""
    return f"It is over the limit of {limit / 2**20:,g} MiB of JSON, which serve --max-upload-mb sets."


def checked_token(token: object) -> str:
    """Return a token without the white space around it, if it can go in a header."""
    if not isinstance(token, str) or not re.fullmatch(r"[!-~]{1,1000}", token.strip()):
        raise InputError("A token is up to 1,000 ASCII letters, digits and signs, without spaces.")
    return token.strip()


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *arguments: object) -> None:
        return None


class _Server:
    """A server that has asked for a token in our own words, so that a mistyped address is not sent one."""

    def __init__(self, url: str, token: str | None) -> None:
        parts = _checked_url(url)
        path = parts.path.rstrip("/")
        page = re.fullmatch(r"(.*)/runs/([\w-]+)", path)
        root = page[1] if page else path
        self.page: str | None = page[2] if page else None
        self.address = f"{parts.scheme}://{parts.netloc}{urllib.parse.quote(root, '/%')}"
        token = token or dict(urllib.parse.parse_qsl(parts.query)).get("token") or os.getenv(TOKEN_VARIABLE)
        if not token:
            raise StoreError(f"{self.address} needs its token. Give token=, or set {TOKEN_VARIABLE}.")
        self._token = checked_token(token)
        # A proxy would see a plain request whole. Of an HTTPS one it sees only the host.
        proxies = urllib.request.ProxyHandler({} if parts.scheme == "http" else None)
        self._opener = urllib.request.build_opener(proxies, _NoRedirects)
        status, headers, _ = self._exchange("status", {}, None, CONNECT_SECONDS)
        if headers.get("WWW-Authenticate") != CHALLENGE:
            raise StoreError(f"{self.address} is not an agenteval-nb server: it answered {status}.")

    def ask(self, path: str, body: bytes | None = None) -> bytes:
        """Return the body of the reply to a GET, or to a POST of gzipped JSON."""
        headers = {"Authorization": f"Bearer {self._token}", "Accept-Encoding": "gzip"}
        if body is not None:
            headers.update({"Content-Type": "application/json", "Content-Encoding": "gzip"})
        status, _, reply = self._exchange(path, headers, body, TRANSFER_SECONDS)
        if status >= 300:
            words = mask(reply[:600].decode(errors="replace"))
            raise (InputError if status == 404 else StoreError)(f"{self.address} answered {status}: {words}")
        return reply

    def _exchange(
        self, path: str, headers: dict[str, str], body: bytes | None, seconds: float
    ) -> tuple[int, http.client.HTTPMessage, bytes]:
        request = urllib.request.Request(f"{self.address}/api/{path}", body, headers)
        try:
            try:
                reply = self._opener.open(request, timeout=seconds)
            except urllib.error.HTTPError as refusal:
                reply = refusal
            with reply:
                if 300 <= reply.status < 400:
                    place = reply.headers.get("Location", "").partition("?")[0]
                    raise StoreError(
                        f"{self.address} redirects to {place!r}. A token never follows a redirect."
                    )
                stream = gzip.open(reply) if reply.headers.get("Content-Encoding") == "gzip" else reply  # noqa: SIM115
                return reply.status, reply.headers, stream.read(MAX_BYTES + 1)
        except (OSError, EOFError, zlib.error, http.client.HTTPException) as error:
            cause = getattr(error, "reason", error)
            raise StoreError(f"The exchange with {self.address} failed: {cause}") from None


def _checked_url(url: object) -> urllib.parse.SplitResult:
    try:
        parts = urllib.parse.urlsplit(url.strip() if isinstance(url, str) else "")
        usable = parts.scheme in ("http", "https") and parts.port != 0 and "@" not in parts.netloc
    except ValueError:
        usable = False
    if not usable or not parts.hostname:
        raise InputError("A server's address is https://HOST or http://127.0.0.1:PORT, without a user name.")
    if parts.scheme == "http" and not is_loopback(parts.hostname):
        raise StoreError(
            f"A token is not sent to {parts.hostname} over plain HTTP. Use https://, or an SSH tunnel."
        )
    return parts
