"""Everything that scores a run's trials, put together and checked before anything runs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from .._util.errors import InputError, OptionError, suggestion
from .._util.fingerprint import version_of
from .._util.secrets import PLACEHOLDER, REDACTED
from ..model.caseset import CaseSet
from ..model.experiment import Style
from ..model.score import BUILTIN_EVALUATOR, STANDS_FOR, Score
from ..model.trial import UNANSWERED, Trial
from .adapt import CaseEvaluator, Names, UserScorer
from .arguments import NamedScorer, as_scorer
from .builtin.matching import as_text
from .builtin.reference import ExactMatch, Extract, Extractor
from .builtin.requirements import REQUIREMENT_METRICS, Requirements
from .builtin.simple import exact_match
from .builtin.tools import TOOL_CHECKS, ToolChecks
from .evaluators import EvaluatorRegistry, check_settings, default_registry
from .pass_rule import PassRule, decide
from .protocol import Resolve, Scorer, Scores, builtin_score, unanswered_score


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How a run is to be scored.

    Attributes:
        timeout: Seconds for each scorer, and for each call of a judge that has no timeout of its own.
        kept: The names of scores that trials bring with them, from a recording or an earlier run.
        match: Whether to score `exact_match`.
        checks: Whether to check requirements, cases' evaluators and tool use.
        redacted: Whether the trials' texts may hold placeholders, which must not be graded.
    """

    style: Style = "evaluate"
    scorers: Sequence[Any] = ()
    deciders: PassRule = PassRule()  # noqa: RUF009
    extract: Extract | None = None
    registry: EvaluatorRegistry | None = None
    timeout: float | None = None
    kept: Sequence[str] = ()
    match: bool = True
    checks: bool = True
    redacted: bool = False


class Pipeline:
    """The steps that score each trial of a run.

    Attributes:
        steps: To be run in order, and followed by `decide`.
        quick: Whether none of them is the user's code.
        deciders: What decides pass or fail, in words.
        versions: A digest of each scorer and evaluator, by name.

    Raises:
        InputError: If a scorer, an evaluator's name, a schema or `pass_on` cannot be used.
    """

    def __init__(self, cases: CaseSet, scoring: Scoring) -> None:
        self.steps: list[Scorer] = []
        self.timeout = scoring.timeout
        self._cases, self.scoring = cases, scoring
        self._builtin: list[str] = []
        self._required: list[str] = []
        self.versions: dict[str, str] = {}
        if scoring.extract is not None:
            self.steps.append(Extractor(scoring.extract))
        if callable(scoring.extract):
            self.versions["extract"] = version_of(scoring.extract, {})
        if scoring.kept:
            self.steps.append(_KeptScores(scoring.deciders, scoring.kept))
        self._add_builtin_steps()
        # `exact_match` given as a scorer is the one that is already there.
        given = [
            as_scorer(s)
            for s in scoring.scorers
            if s is not exact_match or "exact_match" not in self._builtin
        ]
        names = Names([*self._builtin, *self._required, *scoring.kept])
        added = [
            UserScorer(s, names, scoring.deciders, scoring.style == "evaluate", scoring.timeout)
            for s in given
        ]
        self.steps += added
        self.versions.update({step.name: version_of(s.scorer, s.config) for step, s in zip(added, given)})
        if not scoring.checks:
            self.steps = [
                s if isinstance(s, _KeptScores) else _OriginalsOnly(s, scoring.redacted) for s in self.steps
            ]
        if scoring.style == "suite":
            self.steps.append(_Unanswered())
        self.quick = all(step.quick for step in self.steps)
        self._refuse_unknown_deciders([step.name for step in added], given)
        self.deciders = self._describe([step.name for step in added])

    def _add_builtin_steps(self) -> None:
        cases, scoring = self._cases, self.scoring
        configs = cases.columns.get("evaluators", []) if scoring.checks else []
        registry = scoring.registry or (default_registry() if any(configs) else EvaluatorRegistry())
        replaced, any_contains = _replacements(cases, registry) if any(configs) else (set(), set())
        if scoring.match and scoring.style != "eval":
            self.steps.append(ExactMatch(scoring.deciders, scoring.style == "suite", replaced))
            self._builtin.append("exact_match")
        if not scoring.checks:
            return
        requirements = Requirements(cases, any_contains)
        if requirements.metrics:
            self.steps.append(requirements)
            self._required += requirements.metrics
        named = list(dict.fromkeys(config.name for row in configs for config in row or ()))
        for nth in range(max((len(row or ()) for row in configs), default=0)):
            self.steps.append(CaseEvaluator(nth, named, registry, scoring.timeout))
        self._required += dict.fromkeys(
            config.name for row in configs for config in row or () if config.required
        )
        self._builtin += named
        self.versions.update({name: version_of(registry.get(name), {}) for name in named})
        if scoring.style == "evaluate":
            self.steps.append(ToolChecks(cases, scoring.deciders))
            self._builtin += TOOL_CHECKS

    def _refuse_unknown_deciders(self, added: list[str], given: list[NamedScorer]) -> None:
        known = [*added, *self.scoring.kept, *self._builtin, *self._required]
        written = {text for named in given for text in named.written_names()}
        fields = {
            f"exact_match:{key}" for value in self._references() if isinstance(value, dict) for key in value
        }
        for name in self.scoring.deciders.named or ():
            if name not in known and name not in written and name not in fields:
                raise OptionError(
                    f"pass_on names {name!r}, but no scorer has that name.{suggestion(name, known)} "
                    f"The scorers are: {', '.join(known) or 'none'}."
                )

    def score_unanswered(self, trial: Trial) -> None:
        """Score and decide a crashed trial without calling any of the user's code."""
        for step in self.steps:
            scores = step.unanswered(trial)
            trial.scores += scores
        decide(trial)

    def requirements_of(self, trials: Sequence[Trial]) -> list[str]:
        """Return the requirements among the scores that trials bring with them."""
        scores = {id(score): (score, trial) for trial in trials for score in trial.scores if score.required}
        asked = (s for s, trial in scores.values() if is_requirement(s, trial) and not s.stands_for)
        return list(
            dict.fromkeys(s.metric if s.evaluator == BUILTIN_EVALUATOR else s.evaluator for s in asked)
        )

    def _references(self) -> list[Any]:
        return self._cases.expected if self.scoring.deciders.named else []

    def _describe(self, added: list[str]) -> list[str]:
        deciders = self.scoring.deciders
        if deciders.named is not None:
            bars = {name: deciders.threshold if bar is None else bar for name, bar in deciders.named.items()}
            chosen = [name if bar is None else f"{name} ≥ {bar:g}" for name, bar in bars.items()]
        elif deciders.threshold is not None:
            chosen = [f"{name} ≥ {deciders.threshold:g}" for name in (*self.scoring.kept, *added)]
        else:
            matched = "exact_match" in (*self._builtin, *self.scoring.kept)
            chosen = ["exact_match"] if matched and any(e is not None for e in self._cases.expected) else []
        return list(dict.fromkeys([*chosen, *self._required]))


def _replacements(cases: CaseSet, registry: EvaluatorRegistry) -> tuple[set[int], set[int]]:
    """Return the rows where an evaluator takes the place of `exact_match`, and of `contains`."""
    replaced, any_contains = set(), set()
    for row, configs in enumerate(cases.columns["evaluators"]):
        for config in configs or ():
            try:
                evaluator = registry.get(config.name)
                check_settings(getattr(evaluator, "function", None), config.config)
            except InputError as error:
                raise InputError(f"Case {cases.ids[row]}: {error}") from None
            if not config.required:
                continue
            if getattr(evaluator, "uses_reference", False) and config.config.get("reference") is None:
                replaced.add(row)
            if config.name == "contains_any":
                any_contains.add(row)
    return replaced, any_contains


def is_requirement(score: Score, trial: Trial) -> bool:
    """Whether a score is there because the case asks for it, whatever `pass_on` says."""
    if score.metric in REQUIREMENT_METRICS and score.evaluator == BUILTIN_EVALUATOR:
        return True
    configs = trial.cases.get("evaluators", trial.row) or ()
    return score.name in _UNANSWERED.values() or any(score.evaluator == config.name for config in configs)


class _KeptScores(Scorer):
    """Marks the scores that a trial already has as deciding or not."""

    name = "kept"

    def __init__(self, deciders: PassRule, names: Sequence[str]) -> None:
        self._deciders = deciders
        self._deciding = [name for name in deciders.named or () if name in names]
        self._seen: dict[int, tuple[Scores, Scores]] = {}

    def score(self, trial: Trial, resolve: Resolve) -> Scores:
        old = trial.scores
        seen = self._seen.get(id(old))
        if seen is None:
            seen = (
                old,
                tuple([score if is_requirement(score, trial) else self._marked(score) for score in old]),
            )
            if len(self._seen) < 4096:
                self._seen[id(old)] = seen
        trial.scores = seen[1]
        if trial.failure_type is None:
            return ()
        scored = {
            name for score in old if not score.skipped for name in (score.name, score.metric, score.evaluator)
        }
        absent = [name for name in self._deciding if name not in scored]  # a crash stays in the pass rate
        trial.scores = tuple(score for score in trial.scores if score.name not in absent)
        return tuple(unanswered_score(name, trial) for name in absent)

    def _marked(self, score: Score) -> Score:
        by_reference = score.name == "exact_match" and score.evaluator == BUILTIN_EVALUATOR
        return self._deciders.apply(score, by_reference and self._deciders.by_reference)


class _OriginalsOnly(Scorer):
    """Keeps a step from grading a placeholder as if it were the answer: the score is an error instead."""

    def __init__(self, step: Scorer, redacted: bool) -> None:
        self._step = step
        self._placeholders = (PLACEHOLDER, *(REDACTED if redacted else ()))
        self.name, self.quick, self.longest = step.name, step.quick, step.longest
        self.on_error = step.on_error  # type: ignore[method-assign]

    def score(self, trial: Trial, resolve: Resolve) -> Scores:
        text = as_text(trial.output) + as_text(trial.expected)
        found = "[" in text and next((mark for mark in self._placeholders if mark in text), None)
        if found and not isinstance(self._step, Extractor):
            raise ValueError(f"the output or reference was stored with {found} in it, so it cannot be graded")
        failure = trial.failure_type
        scores = self._step.score(trial, resolve)
        if found:  # what extract looks for may be under the placeholder, so a miss is not the agent's
            trial.failure_type = failure
        return scores


_UNANSWERED = {True: "sample_available", False: "target_call"}


class _Unanswered(Scorer):
    """In a suite, a case without an answer has one zero, which stands for all of its checks."""

    name = "unanswered"

    def score(self, trial: Trial, resolve: Resolve) -> Scores:
        if trial.status not in UNANSWERED or trial.score("sample_available") or trial.score("target_call"):
            return ()
        name = _UNANSWERED[trial.failure_type == "no_sample"]
        zero = builtin_score(name, 0, (trial.error or "").partition("\n")[0])
        zero.metadata[STANDS_FOR] = [metric for score in trial.scores for metric in score.stands_for] or [
            name
        ]
        trial.scores = tuple(score for score in trial.scores if not score.stands_for)
        return (zero,)
