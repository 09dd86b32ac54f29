"""What the commands have in common: naming a run, and where a report goes."""

import functools
import gc
import importlib.abc
import json
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from .._util.errors import InputError
lazy from ..api.loading import load
lazy from ..results.reportable import Reportable
lazy from ..results.results import Results
lazy from ..views.text import printable

GATE_FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
DEFAULT_DB = "agenteval.db"
RUN_HELP = (
    "A run is a .json file, a database (its latest run), FILE#ID, its page on a server, or an id or name "
    "in --db. Without one, the latest run of --db is taken."
)
_INPUTS = ("cases", "suite", "samples", "run", "baseline", "gate_file", "db")
Command = Callable[..., None]
Decorator = Callable[[Command], Command]

db_option = click.option(
    "--db",
    default=DEFAULT_DB,
    envvar="AGENTEVAL_DB",
    metavar="FILE",
    show_default=True,
    show_envvar=True,
    help="The database of runs.",
)


def together(*decorators: Decorator) -> Decorator:
    """Return several options as one, in the order given."""

    def apply(command: Command) -> Command:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def _sparing_inputs(command: Command) -> Command:
    @functools.wraps(command)
    def checked(**given: Any) -> None:
        read = {os.path.realpath(value) for name in _INPUTS if (value := given.get(name))}
        for file in given["out"]:
            if os.path.realpath(file) in read:
                raise click.UsageError(f"--out would overwrite {file}, which this command reads.")
        command(**given)

    return checked


def output_options(formats: Sequence[str], suffixes: Sequence[str]) -> Decorator:
    """Return `--format` and `--out`. A file that could not be written is refused before any work."""

    def writable(context: click.Context, option: click.Parameter, paths: Sequence[str]) -> list[Path]:
        files = [Path(path).expanduser() for path in paths if path != "-"]
        for file in files:
            if file.suffix.lower() not in suffixes:
                raise click.BadParameter(f"{file} must end in {', '.join(suffixes)}.")
            folder = next(parent for parent in file.absolute().parents if parent.exists())
            if file.is_dir() or not folder.is_dir() or not os.access(folder, os.W_OK):
                raise click.BadParameter(f"{file} cannot be written.")
        return files

    return together(
        _sparing_inputs,
        click.option("--format", "fmt", type=click.Choice(formats), default="text", help="What stdout gets."),
        click.option(
            "--out",
            "-o",
            multiple=True,
            metavar="FILE",
            callback=writable,
            help=f"Also save a file, by its extension: {' '.join(suffixes)}. Repeatable.",
        ),
    )


run_output = output_options(
    ("text", "markdown", "html", "json", "csv", "junit"),
    (".json", ".html", ".ipynb", ".csv", ".parquet", ".xml", ".md", ".txt"),
)


def pairs_option(*names: str, metavar: str, help: str) -> Decorator:
    """Return a repeatable `NAME=VALUE` option, whose value is a dict."""

    def read(context: click.Context, option: click.Parameter, given: Sequence[str]) -> dict[str, str]:
        if not all("=" in text[1:] for text in given):
            raise click.BadParameter(f"expected {metavar}.")
        return dict(text.split("=", 1) for text in given)

    return click.option(*names, multiple=True, metavar=metavar, callback=read, help=f"{help} Repeatable.")


def typed(text: str) -> object:
    """Return the JSON value that a text spells, or else the text."""
    try:
        return json.loads(text)
    except ValueError, RecursionError:
        return text


def say(message: str) -> None:
    """Print a message on stderr, with no control character that a terminal would act on."""
    click.echo(printable(message), err=True)


def emit(shown: Reportable, fmt: str, out: Sequence[Path]) -> None:
    """Save the files first, since stdout may be a pipe that has closed, and then print the report."""
    for path in out:
        say(f"Wrote {shown.save(path)}.")
    try:
        click.echo(shown.report(fmt).encode(), nl=False)
    except BrokenPipeError:  # the reader has seen enough, which says nothing of the gate
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    except OSError as error:
        raise InputError(f"The report cannot be printed: {error.strerror}.") from None


class _NoPandas(importlib.abc.MetaPathFinder):
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pandas":
            raise ImportError(name)


def _import_quickly() -> None:
    """Import what reading a run needs, which is most of the time of a command on a small one.

    Imports leave no garbage, so the collector need not look. Arrow would import pandas just to look for its
    types in the first array. If it finds none then, it tries again only when it is asked for a frame.
    """
    if "pyarrow" in sys.modules:
        return
    gc.disable()
    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        importlib.import_module("pyarrow").array([0])
        sys.meta_path.remove(finder)
        importlib.import_module("..api.loading", __package__)
    finally:
        gc.freeze()
        gc.enable()


def open_run(reference: str | None, db: str) -> Results:
    """Load a run named by a file, `FILE#ID`, or its id or name in `db`. By default, the latest of `db`."""
    _import_quickly()
    if reference is None:
        return load(db)
    file, _, run = reference.rpartition("#")
    if file and not os.path.isfile(reference) and os.path.isfile(file):
        return load(file, run)
    is_path = "://" in reference or reference.lower().endswith((".json", ".db", ".sqlite"))
    return load(reference) if is_path or os.path.isfile(reference) else load(db, reference)
