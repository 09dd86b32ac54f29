"""The server's first page: a trend for each set of cases, and the runs, newest first."""

from __future__ import annotations

from typing import Any

from .html import template
from .words import dollars, duration, percent, percent_range

PAGE_SIZE, MAX_TRENDS, MAX_POINTS = 50, 6, 40
Run = dict[str, Any]  # a line of `history`


def rate_words(run: Run) -> str:
    """Return a stored run's pass rate with its interval."""
    rate = run["pass_rate"]
    return "-" if rate is None else f"{percent(rate)} ({percent_range(run['ci_low'], run['ci_high'])})"


def trial_words(run: Run) -> str:
    """Return how many of a stored run's trials finished, and of how many if that is not all."""
    done, planned = run["trials"] - run["cancelled"], run["trials"] + run["not_run"]
    return f"{done:,}" if done == planned else f"{done:,}/{planned:,}"


def run_list_page(runs: list[Run], search: str, page: int) -> str:
    """Return a page of the runs, given oldest first, whose name, agent, model, cases or id hold `search`."""
    series: dict[str, list[Run]] = {}
    found = []
    for run in runs:
        if any(
            search.casefold() in (run[key] or "").casefold()
            for key in ("name", "agent", "model", "dataset", "id")
        ):
            # Cases from memory have no name, so only the very same ones make a series.
            key = run["dataset_version"] if run["dataset"] == "inline" else run["dataset"]
            earlier = series[key] = series.pop(key, [])
            found.append({**run, "previous": earlier[-1]["id"] if earlier else None})
            if run["pass_rate"] is not None and not run["subset"]:
                earlier.append(run)
    pages = max(1, -(-len(found) // PAGE_SIZE))
    page = min(max(page, 1), pages)
    return template("runs.html").render(
        trends=[points[-MAX_POINTS:] for points in reversed(series.values()) if len(points) > 1][:MAX_TRENDS],
        runs=found[::-1][(page - 1) * PAGE_SIZE : page * PAGE_SIZE],
        found=len(found),
        total=len(runs),
        search=search,
        page=page,
        pages=pages,
        rate_words=rate_words,
        trial_words=trial_words,
        dollars=dollars,
        duration=duration,
    )
