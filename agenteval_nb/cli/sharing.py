"""The commands that share runs: `serve` and `push`."""

from __future__ import annotations

import click

from .shared import RUN_HELP, db_option, open_run

_FILE = click.Path(exists=True, dir_okay=False)


@click.command()
@db_option
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True, help="0 picks one.")
@click.option("--host", default="127.0.0.1", show_default=True, help="0.0.0.0 lets other machines connect.")
@click.option("--certfile", type=_FILE, help="A PEM certificate chain, to serve HTTPS.")
@click.option("--keyfile", type=_FILE, help="Its private key, unless that is in the same file.")
@click.option(
    "--max-upload-mb",
    type=click.FloatRange(0, 1024, min_open=True),
    default=256,
    show_default=True,
    metavar="MIB",
    help="The largest run that may be pushed, as uncompressed JSON.",
)
def serve(
    db: str, port: int, host: str, certfile: str | None, keyfile: str | None, max_upload_mb: float
) -> None:
    """Serve a database: browse and compare its runs, push to it and load from it.

    Every request needs the token in AGENTEVAL_TOKEN. Without that, one is made, and a link that
    signs in is printed.
    """
    from ..server import serving

    if keyfile and not certfile:
        raise click.UsageError("--keyfile needs --certfile.")
    if not host.strip():
        raise click.UsageError("--host is empty. Give 127.0.0.1, or 0.0.0.0 for other machines.")
    tls = serving.tls_context(certfile, keyfile) if certfile else None
    serving.serve(db, host, port, int(max_upload_mb * 2**20), tls, click.echo)


@click.command(epilog=RUN_HELP)
@click.argument("run", required=False)
@db_option
@click.option(
    "--to", required=True, envvar="AGENTEVAL_SERVER", show_envvar=True, metavar="URL", help="The server."
)
@click.option("--token", help="Its token. Prefer AGENTEVAL_TOKEN, which other users' `ps` does not show.")
def push(run: str | None, db: str, to: str, token: str | None) -> None:
    """Send a saved RUN to a server, and print its id there."""
    click.echo(open_run(run, db).push(to, token))
