"""Listening, until the process is told to stop."""

import asyncio
import contextlib
import importlib
import logging
import os
import secrets
import signal
import ssl
import urllib.parse
from collections.abc import Callable

from aiohttp import web

from .._util.errors import InputError
from .._util.network import is_loopback
from .._util.secrets import PLACEHOLDER
from ..store.client import TOKEN_VARIABLE, checked_token
from ..store.sqlite.database import Database
from .app import make_app


class _WithoutToken(logging.Formatter):
    """aiohttp quotes a malformed request in its log, with any token in it."""

    def __init__(self, token: str) -> None:
        super().__init__()
        self._token = token

    def format(self, record: logging.LogRecord) -> str:
        return urllib.parse.unquote(super().format(record).replace(self._token, PLACEHOLDER)).replace(
            self._token, PLACEHOLDER
        )


def tls_context(certificate: str, key: str | None) -> ssl.SSLContext:
    """Return the settings for HTTPS with a PEM certificate chain and its private key."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key)
    except OSError as error:
        raise InputError(f"{certificate} and its key cannot be used for HTTPS: {error}") from None
    return context


def serve(
    db: str,
    host: str,
    port: int,
    max_upload_bytes: int,
    tls: ssl.SSLContext | None,
    say: Callable[[str], None],
) -> None:
    """Serve a database. Once it is listening, `say` is given its address, or a link that signs in."""
    configured = os.getenv(TOKEN_VARIABLE, "").strip()
    token = checked_token(configured) if configured else secrets.token_hex(24)
    database = Database(db)
    database.create()
    importlib.import_module("pandas")  # Arrow would import it during the first request
    handler = logging.StreamHandler()
    handler.setFormatter(_WithoutToken(token))
    logging.basicConfig(handlers=[handler])

    def announce(bound: int) -> None:
        name = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        address = f"{'https' if tls else 'http'}://{name}:{bound}/"
        if tls is None and not is_loopback(host):
            logging.warning("Other machines can connect without encryption. Give --certfile, or use a proxy.")
        say(
            f"Serving {database.path} at {address}\nSign in with the token in {TOKEN_VARIABLE}."
            if configured
            else f"Serving {database.path}. Sign in, and push, with this link:\n{address}?token={token}"
        )

    asyncio.run(_listen(make_app(database, token, max_upload_bytes), host, port, tls, announce))


async def _listen(
    app: web.Application, host: str, port: int, tls: ssl.SSLContext | None, announce: Callable[[int], None]
) -> None:
    # Uploads are unpacked in `transfers`, where their size is counted.
    runner, stop = web.AppRunner(app, access_log=None, auto_decompress=False), asyncio.Event()
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port, ssl_context=tls).start()
        except OSError as error:
            raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
        with contextlib.suppress(NotImplementedError):  # Windows has no such handlers
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        announce(runner.addresses[0][1])
        await stop.wait()
    finally:
        await runner.cleanup()
