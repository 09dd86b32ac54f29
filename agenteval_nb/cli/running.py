"""The commands that make a run: `run`, `evaluate`, `live` and `demo`."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from .._util.errors import InputError, StoreError, error_line
from .shared import db_option, emit, open_run, pairs_option, run_output, say, together, typed
lazy from ..api.evaluate import evaluate as evaluate_agent
lazy from ..api.evaluate import last_results
lazy from ..api.suites import evaluate_suite, run_live_suite
lazy from ..datasets.suites import load_samples
lazy from ..engine.targets import HTTPTarget, PythonTarget, import_object
lazy from ..model.configs import RetryPolicy
lazy from ..results.results import Results
lazy from ..scorers.builtin import simple
lazy from ..scorers.evaluators import default_registry
lazy from .demo_agent import agent_v1, agent_v2

_scoring = together(
    click.option("--name", help="The run's name."),
    click.option("--model", help="The model, for the record and for pricing."),
    click.option("--price", nargs=2, type=float, metavar="IN OUT", help="Dollars per million tokens."),
    pairs_option("--config", metavar="KEY=VALUE", help="A setting to record."),
    click.option("--sample", type=int, metavar="N", help="Run only N cases, spread over categories."),
    click.option(
        "--scorer",
        "scorers",
        multiple=True,
        metavar="NAME",
        help="A built-in scorer, or module:function. Repeatable.",
    ),
    click.option("--extract", metavar="REGEX", help="Takes the answer out of the output."),
    click.option(
        "--pass-on",
        multiple=True,
        metavar="NAME[=MIN]",
        help="A scorer that decides in place of exact_match. Repeatable.",
    ),
    click.option(
        "--registry", metavar="MODULE[:NAME]", help="A registry of evaluators, or a function that makes one."
    ),
    click.option("--concurrency", "--max-workers", metavar="N|auto", help="Trials at the same time."),
    click.option("--rate-limit", type=float, metavar="N", help="The most model requests a minute."),
    click.option(
        "--patience", type=float, metavar="SECONDS", help="How long to wait for a provider that refuses."
    ),
    click.option("--cache", metavar="FILE", help="Keep model replies here, and replay identical requests."),
    click.option("--capture/--no-capture", default=None, help="Record model calls. On by default."),
    click.option("--clustered-by", metavar="COLUMN", help="Its groups of cases are the unit of intervals."),
    click.option(
        "--timeout", "--timeout-seconds", type=float, metavar="SECONDS", help="For each call and each scorer."
    ),
    click.option("--max-cost", type=float, metavar="DOLLARS", help="Start no trial once this much is spent."),
)
_calling = together(
    click.option("--attempts", type=int, metavar="N", help="Independent repeats of each case."),
    click.option(
        "--retries", "--retry", type=click.IntRange(0), metavar="N", help="Repeats of a failed call."
    ),
    click.option("--retry-backoff", type=float, metavar="SECONDS", help="The wait before the first retry."),
    click.option(
        "--user-simulator", metavar="MODULE:NAME", help="Plays the user in simulated conversations."
    ),
    click.option("--trace-adapter", metavar="MODULE:NAME", help="Converts a target's traces."),
    click.option("--environment", metavar="MODULE:NAME", help="Gives each trial a world of its own."),
    click.option("--agent-version", "version", metavar="TEXT", help="Stands for the agent's fingerprint."),
)
_saving = together(
    click.option("--resume", is_flag=True, help="Continue the latest unfinished run of the same version."),
    click.option("--resume-id", metavar="ID", help="Continue that run, or say what differs."),
    click.option(
        "--rerun-errors", is_flag=True, help="On resuming, repeat crashes, timeouts and broken scores."
    ),
    click.option("--redact", is_flag=True, help="Keep personal data out of everything saved or shown."),
    click.option("--progress/--no-progress", default=True, help="Show progress on stderr. On by default."),
    run_output,
)
_default_db = together(db_option, click.option("--no-db", is_flag=True, help="Do not save the run."))


@click.command()
@click.option("--agent", required=True, metavar="MODULE:FUNCTION", help="Also file.py:function.")
@click.option("--cases", "--dataset", required=True, metavar="FILE", help="A file, or a built-in name.")
@pairs_option(
    "--column", "columns", metavar="FIELD=HEADER", help="Which column holds a field, as in expected=Answer."
)
@click.option("--baseline", metavar="RUN", help="Compare with this run: a file, or an id or name in --db.")
@click.option("--stop-early", is_flag=True, help="Stop once it is surely better or worse than the baseline.")
@together(_calling, _scoring, _default_db, _saving)
def run(agent: str, cases: str, fmt: str, out: list[Path], **given: Any) -> None:
    """Run an agent on cases, saving each trial as it finishes.

    By default: 3 attempts, as many at a time as the provider allows, 120 seconds each.
    Failed cases do not change the exit code;
    `gate` does.

    \b
    agenteval-nb run --agent my_agent:answer --cases cases.jsonl --resume
    """
    baseline = given.pop("baseline")
    with _users_code(out):
        options = _options(given)
        if baseline is not None:
            options["baseline"] = open_run(baseline, given["db"])
        results = evaluate_agent(import_object(agent), cases, **options)
    _finish(results, fmt, out)


@click.command()
@click.argument("suite")
@click.argument("samples")
@click.option("--trace-adapter", metavar="MODULE:NAME", help="Converts each sample's trace.")
@together(_scoring, click.option("--db", metavar="FILE", help="Save the run in this database."), _saving)
def evaluate(suite: str, samples: str, fmt: str, out: list[Path], **given: Any) -> None:
    """Score recorded SAMPLES against a SUITE.

    Failed cases do not change the exit code; `gate` does.

    \b
    agenteval-nb evaluate suite.yaml samples.jsonl --out run.json
    """
    with _users_code(out):
        options = _options(given)
        results = evaluate_suite(suite, load_samples(samples, options.pop("trace_adapter", None)), **options)
    _finish(results, fmt, out)


@click.command()
@click.argument("suite")
@click.option("--target", required=True, metavar="URL|MODULE:FUNCTION", help="What to call on each case.")
@pairs_option(
    "--header", metavar="NAME=VARIABLE", help="Send an HTTP header whose value is in an environment variable."
)
@together(_calling, _scoring, _default_db, _saving)
def live(suite: str, target: str, header: dict[str, str], fmt: str, out: list[Path], **given: Any) -> None:
    """Call a function or an HTTP endpoint on each case of a SUITE.

    By default: 1 attempt, one at a time. Failed cases do not change the exit code; `gate` does.

    \b
    agenteval-nb live suite.yaml --target http://localhost:8000/answer
    """
    remote = "://" in target
    if header and not remote:
        raise click.UsageError("--header is for a target that is a URL.")
    for name, variable in header.items():
        if variable not in os.environ:  # not echoed, since it may be the secret itself
            raise click.UsageError(f"--header {name}=... must name an environment variable that is set.")
    headers = {name: os.environ[variable] for name, variable in header.items()}
    with _users_code(out):
        called = HTTPTarget(target, headers=headers) if remote else PythonTarget(target)
        results = run_live_suite(suite, called, **_options(given))
    _finish(results, fmt, out)


def _finish(results: Results, fmt: str, out: list[Path]) -> None:
    if results._origin.db is not None:
        say(f"Saved run {results.id} in {results._origin.db}.")
    emit(results, fmt, out)


@contextlib.contextmanager
def _users_code(out: list[Path]) -> Iterator[None]:
    """Import from the working directory, send prints to stderr, and treat SIGTERM like Ctrl-C."""
    earlier = last_results()
    with contextlib.ExitStack() as stack:
        sys.path.insert(0, os.getcwd())
        stack.callback(sys.path.remove, sys.path[0])
        stack.enter_context(contextlib.redirect_stdout(sys.stderr))
        stdout = os.dup(1)  # child processes and C libraries write to the descriptor
        stack.callback(os.close, stdout)
        stack.callback(os.dup2, stdout, 1)
        os.dup2(2, 1)
        if threading.current_thread() is threading.main_thread():
            stack.callback(
                signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler)
            )
        try:
            yield
        except KeyboardInterrupt, StoreError:
            partial = last_results()
            if partial is not None and partial is not earlier:  # the process is about to lose it
                for path in out:
                    say(f"Wrote the finished trials to {partial.save(path)}.")
            raise


def _options(given: dict[str, Any]) -> dict[str, Any]:
    """Turn the flags that were given into the options of the Python API."""
    options = {name: value for name, value in given.items() if value not in (None, (), {})}
    if options.pop("no_db", False):
        options["db"] = None
    options["resume"] = options.pop("resume_id", options["resume"])
    retry, backoff = RetryPolicy.of(options.pop("retries", None)), options.pop("retry_backoff", None)
    if retry is not None:
        wait = retry.backoff_seconds if backoff is None else backoff
        options["retry"] = RetryPolicy(max_attempts=retry.max_attempts, backoff_seconds=wait)
    readers: dict[str, Any] = {
        "config": lambda config: {key: typed(value) for key, value in config.items()},
        "scorers": lambda names: [_scorer(name) for name in names],
        "pass_on": lambda texts: dict(map(_threshold, texts)),
        "concurrency": typed,
        "environment": import_object,
        "registry": _registry,
        "user_simulator": import_object,
        "trace_adapter": import_object,
    }
    return {name: readers[name](value) if name in readers else value for name, value in options.items()}


def _threshold(text: str) -> tuple[str, float | None]:
    name, _, bar = text.partition("=")
    try:
        return name, float(bar) if bar else None
    except ValueError:
        raise InputError(f"--pass-on {text}: the threshold must be a number from 0 to 1.") from None


def _scorer(name: str) -> object:
    if ":" in name:
        return import_object(name)
    plain = ("contains", "equals", "exact_match", "icontains", "levenshtein", "matches", "numeric_close")
    return getattr(simple, name) if name in (*plain, "squad_match") else default_registry().get(name)


def _registry(path: str) -> object:
    found = import_object(path if ":" in path else f"{path}:build_registry")
    try:
        return found() if callable(found) else found
    except Exception as error:
        raise InputError(f"--registry {path} raised {error_line(error)}") from error


REPORT, COMPARISON = "agenteval-demo.html", "agenteval-demo-comparison.html"


@click.command()
def demo() -> None:
    """Evaluate and compare two versions of a small rule-based agent. Needs no key or network."""
    click.echo("Two versions of a small rule-based agent (no model is called) on the built-in hard cases.\n")
    old = evaluate_agent(agent_v1, "hard", name="rules-v1", attempts=1, progress=False)
    new = evaluate_agent(agent_v2, "hard", name="rules-v2", attempts=1, progress=False)
    comparison = new.compare(old)
    click.echo(f"{new.report()}\n{'─' * 72}\n\n{comparison.report()}")
    click.echo(f"Wrote {new.save(REPORT)} and {comparison.save(COMPARISON)}. Open them in a browser.")
