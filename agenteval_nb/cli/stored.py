"""The commands on saved runs: `gate`, `compare`, `report`, `list`, `delete`, `serve` and `push`."""

import json
from pathlib import Path
from typing import Any

import click

from .shared import (
    GATE_FAILED,
    RUN_HELP,
    db_option,
    emit,
    open_run,
    output_options,
    pairs_option,
    run_output,
    say,
)
lazy from .._util.values import shorten
lazy from ..api.loading import describe
lazy from ..datasets.formats.documents import read_model
lazy from ..model.configs import GateConfig
lazy from ..server import serving
lazy from ..store.sqlite.database import Database
lazy from ..views.run_list import Run, rate_words, trial_words
lazy from ..views.text import printable
lazy from ..views.words import dollars

_max_unscored = click.option("--max-unscored", type=int, metavar="N", help="The most cases left unscored.")


@click.command(epilog=RUN_HELP)
@click.argument("run", required=False)
@db_option
@run_output
def report(run: str | None, db: str, fmt: str, out: list[Path]) -> None:
    """Print the report of a saved RUN, or export it."""
    emit(open_run(run, db), fmt, out)


@click.command(epilog=RUN_HELP)
@click.argument("run", required=False)
@db_option
@click.option(
    "--config", "gate_file", metavar="FILE", help="GateConfig's fields, in YAML or JSON. Flags override it."
)
@click.option("--min-pass-rate", type=float, metavar="RATE", help="From 0 to 1. By default 1.")
@pairs_option("--min-score", "min_scores", metavar="NAME=MEAN", help="The lowest mean of a scorer.")
@pairs_option("--min-tag-pass-rate", metavar="TAG=RATE", help="The lowest pass rate of a tag.")
@pairs_option(
    "--max-score",
    "max_scores",
    metavar="NAME=MEAN",
    help="The highest mean of a metric on which lower is better.",
)
@click.option("--min-macro-f1", type=float, metavar="F1", help="The lowest macro F1 of a classifier.")
@_max_unscored
@click.option("--max-failures", type=int, metavar="N", help="The most trials that may fail.")
@click.option(
    "--max-cost", "max_total_cost_usd", type=float, metavar="DOLLARS", help="The agent's total cost."
)
@click.option(
    "--max-latency-ms", "max_average_latency_ms", type=float, metavar="MS", help="The mean latency."
)
@output_options(("text", "markdown", "html", "json", "junit"), (".json", ".html", ".xml", ".md", ".txt"))
def gate(run: str | None, db: str, gate_file: str | None, fmt: str, out: list[Path], **flags: Any) -> None:
    """Hold a saved RUN to limits, and exit with 1 if it misses any.

    A partial run never passes, and neither does a limit on something that the run does not know.

    \b
    agenteval-nb gate run.json --min-pass-rate 0.9 --max-cost 0.50
    """
    results = open_run(run, db)
    limits = {}
    if gate_file is not None:
        limits = read_model(gate_file, GateConfig).model_dump(exclude_unset=True)
    for name, value in flags.items():
        if value is not None:
            limits[name] = limits.get(name, {}) | value if isinstance(value, dict) else value
    decision = results._gate(GateConfig.checked(limits, "The gate"))
    emit(decision, fmt, out)
    if not decision:
        raise click.exceptions.Exit(GATE_FAILED)


@click.command(epilog=RUN_HELP)
@click.argument("baseline")
@click.argument("run", required=False)
@db_option
@click.option("--metric", metavar="NAME", help="Compare this scorer's mean, not the pass rate.")
@click.option("--check", is_flag=True, help="Exit with 1 if RUN is worse, or the runs cannot be compared.")
@click.option("--max-drop", type=float, metavar="FALL", help="Check, and fail if a larger fall is possible.")
@click.option("--max-broken", type=int, metavar="N", help="Check, and fail if more cases than this broke.")
@_max_unscored
@click.option("--by", multiple=True, metavar="COLUMN", help="Check each group by tag or this column too.")
@output_options(("text", "markdown", "html"), (".html", ".md", ".txt"))
def compare(baseline: str, run: str | None, db: str, fmt: str, out: list[Path], **given: Any) -> None:
    """Say whether RUN is better than BASELINE, case by case.

    \b
    agenteval-nb compare main.json branch.json --max-drop 0.05 --out comparison.md
    """
    old, new = open_run(baseline, db), open_run(run, db)
    if run is None and old.id == new.id:
        raise click.UsageError(f"The baseline, {old.id}, is itself the latest run. Name the run to compare.")
    comparison = new.compare(old, given["metric"])
    emit(comparison, fmt, out)
    by = given["by"][0] if len(given["by"]) == 1 else list(given["by"]) or None
    limits = {
        name: given[name] for name in ("max_drop", "max_broken", "max_unscored") if given[name] is not None
    }
    if given["check"] or limits or by:
        try:
            comparison.check(**limits, by=by)
        except AssertionError as shortfall:
            say(str(shortfall))
            raise click.exceptions.Exit(GATE_FAILED) from None


@click.command("list")
@click.argument("file", required=False)
@db_option
@click.option(
    "--format", "fmt", type=click.Choice(["text", "json"]), default="text", help="What stdout gets."
)
def list_runs(file: str | None, db: str, fmt: str) -> None:
    """List the runs of a database, oldest first. FILE stands for --db."""
    runs = [describe(row) for row in Database(file or db).runs()]
    if fmt == "json":
        click.echo(json.dumps(runs, indent=2))
        return
    lines = [["id", "created", "name", "model", "status", "trials", "pass rate", "cost"], *map(_cells, runs)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip().encode())


def _cells(run: Run) -> list[str]:
    return [
        run["id"],
        run["created_at"][:16].replace("T", " "),
        *(shorten(" ".join(printable(text).split()), 40) for text in (run["name"], run["model"] or "-")),
        run["status"] + (" (subset)" if run["subset"] else ""),
        trial_words(run),
        rate_words(run),
        "-" if run["cost_usd"] is None else dollars(run["cost_usd"]),
    ]


@click.command()
@click.argument("ids", nargs=-1, required=True)
@db_option
def delete(ids: tuple[str, ...], db: str) -> None:
    """Delete runs for good, with their labels. Each is named by its whole id, as `list` shows it."""
    Database(db).delete(*ids)
    say(f"Deleted {', '.join(ids)}.")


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
