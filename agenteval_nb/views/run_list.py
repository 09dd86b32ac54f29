"""The server's first page: a trend for each set of cases, and the runs, newest first."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypedDict

from ..model.experiment import Experiment
from .html import template
from .report import UNNAMED, run_title
from .words import dollars, duration, percent, percent_range

PAGE_SIZE, MAX_TRENDS, MAX_POINTS, MAX_LINES = 50, 6, 40, 6
_COLOURS = ("#3d8fd1", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#8a8a8a")


class Run(TypedDict):
    """A stored run's line of `history`."""

    id: str
    name: str
    created_at: str
    status: str
    model: str | None
    version: str
    cases: int
    trials: int
    pass_rate: float | None
    ci_low: float | None
    ci_high: float | None
    cost_usd: float | None
    latency_ms: float | None
    passed: int
    failed: int
    error: int
    timed_out: int
    score_error: int
    unscored: int
    cancelled: int
    not_run: int
    agent: str | None
    dataset: str
    dataset_version: str | None
    git_commit: str | None
    rescored_from: str | None
    subset: str | None


class Line(NamedTuple):
    """One agent's runs in a trend, each with its place along the axis."""

    agent: str
    colour: str
    points: list[tuple[int, Run]]


class Trend(NamedTuple):
    """The latest runs on one set of cases, oldest first, and their lines."""

    title: str
    runs: list[Run]
    lines: list[Line]
    more_agents: int


def rate_words(run: Run) -> str:
    """Return a stored run's pass rate with its interval."""
    rate, low, high = run["pass_rate"], run["ci_low"], run["ci_high"]
    return "-" if low is None or high is None else f"{percent(rate)} ({percent_range(low, high)})"


def trial_words(run: Run) -> str:
    """Return how many of a stored run's trials finished, and of how many if that is not all."""
    done, planned = run["trials"] - run["cancelled"], run["trials"] + run["not_run"]
    return f"{done:,}" if done == planned else f"{done:,}/{planned:,}"


def title_of(run: Run) -> str:
    """Return a run's name, or its agent's if it was given none."""
    title = run_title(
        Experiment(id=run["id"], created_at=run["created_at"], name=run["name"], agent=run["agent"])
    )
    if title != UNNAMED:
        return title
    return run["model"] or (run["agent"] or "recorded answers").rpartition("<locals>.")[2]


def _cases_of(run: Run) -> str:
    """Return what is equal for runs on the same cases, whatever file those came from."""
    return run["dataset_version"] or run["id"]


def _agents(runs: Sequence[Run]) -> dict[str, str]:
    """Return, by run id, what tells an agent from the others that ran on the same cases.

    That is its name and its model. Agents that one function made have one name, so a run's name
    tells them apart too once it has been used twice. A name used once, such as a date, does not.
    """
    uses = Counter((_cases_of(run), run["agent"], run["name"]) for run in runs if not run["subset"])

    def agent(run: Run) -> str:
        telling = run["name"] != UNNAMED and (
            not run["agent"] or uses[_cases_of(run), run["agent"], run["name"]] > 1
        )
        parts = [run["name"] if telling else None, run["agent"], run["model"]]
        return " · ".join(dict.fromkeys(filter(None, parts))) or run["name"]

    return {run["id"]: agent(run) for run in runs}


def _is_plotted(run: Run) -> bool:
    return run["pass_rate"] is not None and not run["subset"]


def _previous(runs: Sequence[Run], agents: Mapping[str, str]) -> dict[str, Run]:
    """Return, by run id, the same agent's last completed run on the same cases before it."""
    latest: dict[tuple[str, str], Run] = {}
    previous = {}
    for run in runs:
        key = _cases_of(run), agents[run["id"]]
        if key in latest and not run["subset"]:
            previous[run["id"]] = latest[key]
        if run["status"] == "completed" and not run["subset"]:
            latest[key] = run
    return previous


def _trends(runs: Sequence[Run], agents: Mapping[str, str]) -> list[Trend]:
    by_cases: dict[str, list[Run]] = defaultdict(list)
    for run in filter(_is_plotted, reversed(runs)):
        by_cases[_cases_of(run)].append(run)
    trends = []
    for newest_first in [same for same in by_cases.values() if len(same) > 1][:MAX_TRENDS]:
        names = list(dict.fromkeys(agents[run["id"]] for run in newest_first[:MAX_POINTS]))
        shown = [run for run in newest_first[:MAX_POINTS] if agents[run["id"]] in names[:MAX_LINES]][::-1]
        lines = [
            Line(name, colour, [(at, run) for at, run in enumerate(shown) if agents[run["id"]] == name])
            for name, colour in zip(sorted(names[:MAX_LINES]), _COLOURS)
        ]
        files = dict.fromkeys(run["dataset"] for run in newest_first if run["dataset"] != "inline")
        trends.append(
            Trend(", ".join(list(files)[:3]) or "Cases from memory", shown, lines, len(names) - len(lines))
        )
    return trends


def _matches(run: Run, words: Sequence[str]) -> bool:
    started = run["created_at"][:16].replace("T", " ")
    texts = [run[field] for field in ("agent", "model", "dataset", "id", "git_commit", "status")]
    text = "\n".join(filter(None, [title_of(run), *texts, started])).casefold()
    return all(word in text for word in words)


def run_list_page(runs: Sequence[Run], search: str, page: int, picks: Mapping[str, str] | None = None) -> str:
    """Return a page of the runs that hold every word of `search`.

    Args:
        runs: Oldest first.
        search: Words of a run's name, agent, model, cases, id, commit, status or time.
        page: Its number, from 1.
        picks: The ids chosen as `baseline` and as new `run`. They are listed on every page.
    """
    agents, picks = _agents(runs), picks or {}
    found = [run for run in runs if _matches(run, search.casefold().split())]
    pages = max(1, -(-len(found) // PAGE_SIZE))
    page = min(max(page, 1), pages)
    listed = found[::-1][(page - 1) * PAGE_SIZE : page * PAGE_SIZE]
    return template("runs.html").render(
        trends=_trends(found, agents),
        runs=listed,
        picks=picks,
        picked=[run for run in runs if run["id"] in picks.values() and run not in listed],
        previous=_previous(runs, agents),
        found=len(found),
        total=len(runs),
        search=search,
        page=page,
        pages=pages,
        title_of=title_of,
        rate_words=rate_words,
        trial_words=trial_words,
        dollars=dollars,
        duration=duration,
    )
