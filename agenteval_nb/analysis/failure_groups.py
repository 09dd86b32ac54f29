"""Failures that look alike, found without any model."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from rapidfuzz import fuzz, process
lazy import pandas as pd

from .._util.errors import headline
from .._util.secrets import mask
from .._util.values import encodable, shorten
from ..model.score import BUILTIN_EVALUATOR, Score
from ..model.trial import Trial
from ..scorers.builtin.matching import as_text
from ..scorers.builtin.tools import expected_tools_of
from ..tables.tables import Tables
from .causes import FAILURE_WORDS, STOPPED

MAX_GROUPS_PER_CAUSE = 30
_SIMILAR = 78
_COMPARED_CHARACTERS = 64
_CANDIDATES = 600
_VARYING = re.compile(r"(?P<id>\b(?=[\w-]{0,40}\d)(?=[\w-]{0,40}[A-Za-z])[\w-]{8,}\b)|\d+(?:[.,]\d+)*")
# Requirements whose explanations differ only in what they quote.
_ONE_CAUSE = {"contains": "the output lacks an expected phrase", "forbidden_tool": "the tool was called"}
_NAMING_A_TOOL = ("required_tool", "forbidden_tool", "tool_args", "tool_arg_values")
_QUOTED = re.compile(r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")""")


@dataclass
class FailureGroup:
    """Failures with one cause. `kind` is `error`, `check` or `output`; `trials` holds their positions."""

    description: str
    kind: str
    trials: np.ndarray


def _masked(text: str) -> str:
    """Return the beginning of a text on one line, without the ids and numbers that vary."""
    return _VARYING.sub(lambda found: "<id>" if found["id"] else "#", " ".join(text[:200].split()))


def _tools_not_called(trial: Trial) -> str | None:
    """Name the tools that a trial should have called and did not, which says more than how it ended."""
    wanted = [*(trial.cases.get("required_tools", trial.row) or ()), *(expected_tools_of(trial) or ())]
    if not wanted or trial.tools_unseen:
        return None
    missing = sorted(set(wanted) - {call.name for call in trial.tool_calls})
    return f"no call to {', '.join(missing)}" if missing else None


def _least_telling(score: Score) -> tuple[bool, bool, bool]:
    """An error says the most about a failure's cause, then a tool's use, and a wrong answer the least."""
    return score.error is None, score.metric not in _NAMING_A_TOOL, score.metric == "exact_match"


def _cause(trial: Trial) -> tuple[str, str, str]:
    """Return a failure's kind, the name of what failed, and the text by which it is told from others."""
    if trial.error is not None and trial.failure_type not in STOPPED:
        name, _, message = headline(trial.error).partition(": ")
        return "error", name, message
    if trial.failure_type is not None:
        ending = FAILURE_WORDS.get(trial.failure_type, trial.failure_type)
        missing = _tools_not_called(trial) if trial.failure_type in STOPPED else None
        return ("check", missing, ending) if missing else ("check", ending, "")
    failed = [score for score in trial.scores if score.required and not score.passed]
    score = min(failed, key=_least_telling, default=None)
    if score is None:
        return "check", trial.status, ""
    if score.error is not None:
        return "error", f"the scorer {score.name} raised an error", headline(score.error)
    if not score.explanation or score.explanation.startswith("expected ") and ", got " in score.explanation:  # noqa: RUF021
        if missing := _tools_not_called(trial):
            return "check", missing, "a wrong answer"
        return "output", score.metric, as_text(trial.answer)
    name = score.name if score.metric in _NAMING_A_TOOL else score.metric
    if score.metric in _ONE_CAUSE and score.evaluator == BUILTIN_EVALUATOR:
        return "check", name, _ONE_CAUSE[score.metric]
    return "check", name, _QUOTED.sub("'…'", score.explanation[:400].partition("; calls:")[0])


def group_failures(tables: Tables) -> list[FailureGroup]:
    """Put each failure in one group. Return the groups, largest first, each with its own description."""
    by_cause: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for at in np.flatnonzero(tables.failed).tolist():
        by_cause[_cause(tables.trials[at])].append(at)
    families: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for (kind, name, text), positions in by_cause.items():
        families[kind, name][_masked(mask(text[:300]) if kind == "error" else text)] += positions
    groups: dict[str, FailureGroup] = {}  # by description: what a reader could not tell apart is one group
    for (kind, name), texts in families.items():
        size = sum(map(len, texts.values()))
        for shared, positions, alike in _alike(texts) if kind != "error" else _same(texts):
            example = as_text(tables.trials[positions[0]].answer)
            words = mask(encodable(_describe(kind, name, shared, alike, example, len(positions) == size)))
            group = groups.setdefault(words, FailureGroup(words, kind, np.zeros(0, np.int64)))
            group.trials = np.sort(np.concatenate([group.trials, positions]))
    return sorted(groups.values(), key=lambda group: (-len(group.trials), group.trials[0]))


Found = Iterator[tuple[str | None, list[int], bool]]


def _same(texts: dict[str, list[int]]) -> Found:
    """Group equal messages. Those that occur once get a second chance, without what they quote."""
    merged: dict[str, list[str]] = defaultdict(list)
    for text, positions in texts.items():
        merged[text if len(positions) > 1 else _QUOTED.sub("'…'", text)].append(text)
    groups = [
        (same[0] if len(same) == 1 else key, [at for text in same for at in texts[text]])
        for key, same in merged.items()
    ]
    groups.sort(key=lambda group: -len(group[1]))
    yield from ((text, positions, False) for text, positions in groups[:MAX_GROUPS_PER_CAUSE])
    if len(groups) > MAX_GROUPS_PER_CAUSE:
        yield None, [at for _, positions in groups[MAX_GROUPS_PER_CAUSE:] for at in positions], False


def _alike(texts: dict[str, list[int]]) -> Found:
    """Group similar texts around a few leaders, so that the work grows only with their number."""
    ordered = sorted(texts, key=lambda text: -len(texts[text]))
    keys = [text[:_COMPARED_CHARACTERS].casefold() for text in ordered]
    leaders = _leaders(keys, np.array([len(texts[text]) for text in ordered])) if len(keys) > 1 else [0]
    nearest = np.full(len(keys), -1)
    if leaders:
        scores = process.cdist([keys[at] for at in leaders], keys, scorer=fuzz.ratio, dtype=np.uint8)
        nearest = np.where(scores.max(axis=0) >= _SIMILAR, np.array(leaders)[scores.argmax(axis=0)], -1)
    members: dict[int, list[str]] = defaultdict(list)
    for text, leader in zip(ordered, nearest.tolist()):
        members[leader].append(text)
    for leader, similar in members.items():
        positions = [at for text in similar for at in texts[text]]
        yield None if leader < 0 else ordered[leader], positions, len(similar) > 1


def _leaders(keys: list[str], weights: np.ndarray) -> list[int]:
    """Choose, among the commonest texts and a spread of the others, those that most others resemble."""
    spread = np.linspace(0, len(keys) - 1, min(len(keys), _CANDIDATES)).astype(np.int64)
    places = np.union1d(np.arange(min(len(keys), _CANDIDATES // 3)), spread)
    sample = [keys[at] for at in places]
    similar = (process.cdist(sample, sample, scorer=fuzz.ratio, dtype=np.uint8) >= _SIMILAR).astype(
        np.float32
    )
    left, leaders = weights[places].astype(np.float32), []
    for _ in range(MAX_GROUPS_PER_CAUSE):
        support = (similar @ left + 0.001 * left) * (left > 0)
        best = int(support.argmax())
        if support[best] < 2:
            break
        leaders.append(int(places[best]))
        left *= 1 - similar[best]
    return leaders


def _describe(kind: str, name: str, text: str | None, alike: bool, example: str, alone: bool) -> str:
    name = shorten(name, 80)
    if kind != "output":
        if text is None:
            return f"{name}: {'various' if alone else 'other'} {'messages' if kind == 'error' else 'reasons'}"
        return f"{name}: {shorten(text, 120)}" if text else name
    if text is None:
        return f"{name}: {'' if alone else 'other '}wrong answers, each different"
    if text.strip("-+$%. ") == "#":
        return f"{name}: a wrong number"
    if not text:
        return f"{name} failed"
    shown = shorten(" ".join(mask(example[:300]).split()), 80)
    varies = alike or "#" in text or "<id>" in text
    return f"{name}: {'answers like' if varies else 'the answer'} “{shown}”"


def failure_groups_frame(tables: Tables) -> pd.DataFrame:
    """Return `group_failures` as a frame indexed by id, with up to three trials' ids in `examples`."""
    rows, failures = [], int(tables.failed.sum())
    for group in group_failures(tables):
        firsts = group.trials[np.diff(tables.rows[group.trials], prepend=-1) != 0]
        size, examples = len(group.trials), tables.trial_ids[firsts[:3]].tolist()
        rows.append((group.description, group.kind, size, len(firsts), size / failures, examples))
    return pd.DataFrame(
        rows, columns=["description", "kind", "size", "cases", "share", "examples"]
    ).rename_axis("id")
