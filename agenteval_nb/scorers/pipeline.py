"""Everything that scores a run's trials, put together and checked before anything runs."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from .._util.errors import InputError, OptionError
from .._util.secrets import PLACEHOLDER, REDACTED
from ..model.caseset import CaseSet
from ..model.configs import RetryPolicy
from ..model.experiment import Style
from ..model.score import BUILTIN_EVALUATOR, STANDS_FOR, ZERO_TO_ONE, Metric, Score
from ..model.trial import UNANSWERED, Trial
from .adapt import CaseEvaluator, Names, UserScorer, adapt, form_for, gives_known_names, in_run
from .arguments import NamedScorer, UserScorerLike, as_scorer
from .builtin.documents import Source
from .builtin.matching import as_text
from .builtin.reference import ExactMatch, Extract, Extractor, WithoutReasoning, field_score_names
from .builtin.requirements import REQUIREMENT_METRICS, Requirements
from .builtin.retrieval import Retrieval
from .builtin.simple import exact_match
from .builtin.tool_calls import TOOL_METRICS, withhold_tool_checks
from .builtin.tools import TOOL_CHECKS, TOOL_FIELDS, ToolChecks
from .evaluators import EvaluatorRegistry, check_settings, default_registry
from .judges.rubric_judge import LLMRubricEvaluator
from .pass_rule import PassRule, decide, unknown_name
from .protocol import OutsideRun, Scorer, Scores, TrialContext, builtin_score, unanswered_score


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """How a run is to be scored.

    Attributes:
        timeout: Seconds for each scorer, and for each call of a judge that has no timeout of its own.
        retry: How a scorer that calls a model is repeated, unless it is a judge with a policy of its own.
        kept: The names of scores that trials bring with them, from a recording or an earlier run.
        kept_scales: The scales of those that are not from 0 to 1.
        extracted: Whether trials bring answers that an earlier `extract` took.
        match: Whether to score `exact_match`.
        checks: Whether to check requirements, cases' evaluators and tool use.
        unmatched: The rows of the cases that get no `exact_match`.
        has_env: Whether trials have an environment.
        redacted: Whether the trials' texts may hold placeholders, which must not be graded.
    """

    style: Style = "evaluate"
    scorers: Sequence[UserScorerLike] = ()
    rule: PassRule = PassRule()  # noqa: RUF009
    extract: Extract | None = None
    registry: EvaluatorRegistry | None = None
    timeout: float | None = None
    retry: RetryPolicy | None = None
    kept: Sequence[str] = ()
    kept_scales: Mapping[str, Metric] = field(default_factory=dict)
    extracted: bool = False
    match: bool = True
    checks: bool = True
    unmatched: Collection[int] = ()
    has_env: bool = False
    redacted: bool = False


class Pipeline:
    """The scorers of a run.

    Attributes:
        scorers: To be run on each trial in order, and followed by `decide`.
        added: Those of them that were given in `scorers=`.
        quick: Whether none of them is the user's code.
        deciding: What decides pass or fail, in words.
        awaited: The names in `pass_on` that only a scorer's result can bring.
        graders: The scorers, evaluators and `extract` that the user gave, by name, for their fingerprints.

    Raises:
        InputError: If a scorer, an evaluator's name, a schema or `pass_on` cannot be used.
    """

    def __init__(self, cases: CaseSet, scoring: Scoring) -> None:
        self._cases, self.scoring = cases, scoring
        self.scorers: list[Scorer] = []
        self.graders: dict[str, object] = {}
        self._builtin: list[str] = []
        self._required: list[str] = []
        if scoring.extract is not None:
            self.graders["extract"] = scoring.extract
            self.scorers.append(Extractor(scoring.extract, scoring.style == "suite"))
        elif scoring.style != "suite" and not scoring.extracted:
            self.scorers.append(WithoutReasoning())
        if scoring.kept:
            self.scorers.append(_KeptScores(scoring.rule, scoring.kept))
        self._add_builtin()
        self._names = Names([*self._builtin, *self._required, *scoring.kept])
        # `exact_match` given as a scorer is the one that is already there.
        given = [s for s in scoring.scorers if s is not exact_match or "exact_match" not in self._builtin]
        self.added = [self._add(as_scorer(scorer)) for scorer in given]
        self.awaited = self._check_pass_on()
        for scorer in self.added:
            scorer.may_decide &= bool(self.awaited)
        if not scoring.checks:
            self.scorers = [
                s if isinstance(s, _KeptScores | WithoutReasoning) else _OriginalsOnly(s, scoring.redacted)
                for s in self.scorers
            ]
        if scoring.style == "suite":
            self.scorers.append(_Unanswered())
        self.quick = all(scorer.quick for scorer in self.scorers)
        self.deciding = self._describe()

    def _add(self, named: NamedScorer) -> UserScorer:
        scoring = self.scoring
        timed = dataclasses.replace(named, scorer=in_run(named.scorer, scoring.timeout, scoring.retry))
        if isinstance(named.scorer, Retrieval | LLMRubricEvaluator):
            named.scorer.check_cases(self._cases, named.config)
        form = form_for(timed, scoring.style, scoring.extracted or scoring.extract is not None)
        if form.needs_env and not scoring.has_env:
            raise InputError(
                f"The scorer {named.name} takes env, which exists only while a trial runs with environment=. "
                "It cannot score answers that are already on record."
            )
        scorer = adapt(timed, form, self._names, scoring.rule)
        scorer.may_decide = not gives_known_names(named)
        self.scorers.append(scorer)
        self.graders[scorer.name] = named
        return scorer

    def _add_builtin(self) -> None:
        cases, scoring = self._cases, self.scoring
        configs = cases.columns.get("evaluators", []) if scoring.checks else []
        registry = scoring.registry or (default_registry() if any(configs) else EvaluatorRegistry())
        replaced, any_contains = _replacements(cases, registry) if any(configs) else (set(), set())
        if scoring.match and scoring.style != "eval":
            self.scorers.append(
                ExactMatch(scoring.rule, scoring.style == "suite", {*replaced, *scoring.unmatched})
            )
            self._builtin.append("exact_match")
        if not scoring.checks:
            return
        requirements = Requirements(cases, any_contains, scoring.style == "suite")
        if requirements.metrics:
            self.scorers.append(requirements)
            self._required += requirements.metrics
        asked = [config for row in configs for config in row or ()]
        evaluators = {config.name: registry.get(config.name) for config in asked}
        most = max((len(row or ()) for row in configs), default=0)
        timed = {name: in_run(each, scoring.timeout, scoring.retry) for name, each in evaluators.items()}
        self.scorers += [CaseEvaluator(nth, timed, scoring.timeout, scoring.style) for nth in range(most)]
        self._required += dict.fromkeys(config.name for config in asked if config.required)
        self._builtin += evaluators
        self.graders.update(evaluators)
        if scoring.style == "evaluate":
            given = (as_scorer(scorer).scorer for scorer in scoring.scorers)
            source = next((scorer.source for scorer in given if isinstance(scorer, Retrieval)), Source())
            self.scorers.append(ToolChecks(cases, scoring.rule, source))
            self._builtin += TOOL_CHECKS

    def _check_pass_on(self) -> list[str]:
        """Refuse a name that no scorer can give. Return those that only a scorer's result can show."""
        named, scales = self.scoring.rule.named or {}, {scorer.name: scorer.scale for scorer in self.added}
        for name, threshold in named.items():
            scale = scales.get(name) or self.scoring.kept_scales.get(name, ZERO_TO_ONE)
            if threshold is not None and not scale.holds(threshold):
                raise OptionError(
                    f"pass_on's threshold for {name} must be {scale.range_words}, but is {threshold:g}."
                )
        known = [*dict.fromkeys(name for s in self.added for name in (s.name, *s.score_names))]
        known += [*self.scoring.kept, *self._builtin, *self._required]
        references = self._cases.expected if any(name.startswith("exact_match:") for name in named) else ()
        fields = {name for value in references for name in field_score_names(value)}
        awaited = [name for name in named if name not in known and name not in fields]
        if awaited and not any(scorer.may_decide for scorer in self.added):
            raise OptionError(unknown_name(awaited[0], known))
        return awaited

    def _describe(self) -> list[str]:
        rule, signs = self.scoring.rule, {s.name: "≤" for s in self.added if s.scale.better == "lower"}
        if rule.by_reference:
            matched = "exact_match" in (*self._builtin, *self.scoring.kept)
            chosen = ["exact_match"] if matched and any(e is not None for e in self._cases.expected) else []
        else:
            named = rule.named or dict.fromkeys([*self.scoring.kept, *(scorer.name for scorer in self.added)])
            bars = {name: rule.threshold if bar is None else bar for name, bar in named.items()}
            chosen = [
                name if bar is None else f"{name} {signs.get(name, '≥')} {bar:g}"
                for name, bar in bars.items()
            ]
        return list(dict.fromkeys([*chosen, *self._required]))

    @property
    def needs_env(self) -> bool:
        """Whether a scorer looks at the trial's environment, so that a stored answer cannot be scored."""
        return any(scorer.form.needs_env for scorer in self.added)

    @property
    def checks_tools(self) -> bool:
        """Whether a case, a scorer or `pass_on` asks for a check of tool use."""
        named = [
            getattr(getattr(grader, "scorer", grader), "__name__", name)
            for name, grader in self.graders.items()
        ]
        if not TOOL_METRICS.isdisjoint((*self._required, *named, *(self.scoring.rule.named or ()))):
            return True
        columns = (self._cases.columns.get(field, ()) for field in (*TOOL_FIELDS, "max_tool_calls"))
        return "tool_selection" in self._builtin and any(v is not None for column in columns for v in column)

    def rescore_tool_checks(self, trial: Trial) -> bool:
        """Decide a trial again, now that its `tools_unseen` is set. Return whether that changed a score."""
        changed = withhold_tool_checks(trial)
        if changed:
            self.decide(trial)
        return changed

    def decide(self, trial: Trial) -> None:
        """Set a scored trial's status. A scorer without a result fails it, if an awaited name is lacking."""
        for name in self.awaited:
            if not any(name in (score.name, score.metric) for score in trial.scores):
                owner = self._names.owners.get(name)
                owners = [owner] if owner else [scorer.name for scorer in self.added if scorer.may_decide]
                for score in trial.scores:
                    score.required |= bool(score.stands_for) and score.evaluator in owners
        decide(trial)

    def score_now(self, trial: Trial, answered: bool = True) -> None:
        """Score and decide a trial outside the engine. Without an answer, no user's code is called."""
        for scorer in self.scorers:
            scores = scorer.score(trial, OutsideRun()) if answered else scorer.unanswered(trial)
            trial.scores += scores
        self.decide(trial)

    def reuse(self, earlier: Mapping[int, Scores]) -> None:
        """Keep scorers from being called, and paid for, again on trials that they have scored, by id."""
        if any(earlier.values()):
            self.scorers = [s if s.quick else _Reusing(s, earlier) for s in self.scorers]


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


def requirements_among(trials: Sequence[Trial]) -> list[str]:
    """Return the requirements among the scores that trials bring with them."""
    scores = {id(score): (score, trial) for trial in trials for score in trial.scores if score.required}
    asked = (s for s, trial in scores.values() if is_requirement(s, trial) and not s.stands_for)
    return list(dict.fromkeys(s.metric if s.evaluator == BUILTIN_EVALUATOR else s.evaluator for s in asked))


class _KeptScores(Scorer):
    """Marks the scores that a trial already has as deciding or not."""

    name = "kept"

    def __init__(self, rule: PassRule, names: Sequence[str]) -> None:
        self._rule = rule
        self._deciding = [name for name in rule.named or () if name in names]
        self._seen: dict[int, tuple[Scores, Scores]] = {}

    def score(self, trial: Trial, context: TrialContext) -> Scores:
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
        return self._rule.mark(dataclasses.replace(score), by_reference and self._rule.by_reference)


class _Around(Scorer):
    """A scorer that stands in front of another."""

    def __init__(self, inner: Scorer) -> None:
        self._inner = inner
        self.name, self.quick, self.longest = inner.name, inner.quick, inner.longest

    def unanswered(self, trial: Trial) -> Scores:
        return self._inner.unanswered(trial)

    def on_error(self, trial: Trial, error: BaseException) -> Scores:
        return self._inner.on_error(trial, error)


class _Reusing(_Around):
    """Gives a trial the scores that the scorer gave it before a resume, if they were whole."""

    def __init__(self, inner: Scorer, earlier: Mapping[int, Scores]) -> None:
        super().__init__(inner)
        self._earlier = earlier

    def score(self, trial: Trial, context: TrialContext) -> Scores:
        name = self._inner.name_on(trial)
        own = tuple(score for score in self._earlier.get(trial.id, ()) if score.evaluator == name)
        if own and not any(score.error is not None or score.stands_for for score in own):
            return own
        return self._inner.score(trial, context)


class _OriginalsOnly(_Around):
    """Keeps a scorer from grading a placeholder as if it were the answer: the score is an error instead."""

    def __init__(self, inner: Scorer, redacted: bool) -> None:
        super().__init__(inner)
        self._placeholders = (PLACEHOLDER, *(REDACTED if redacted else ()))

    def score(self, trial: Trial, context: TrialContext) -> Scores:
        text = as_text(trial.output) + as_text(trial.expected)
        found = "[" in text and next((mark for mark in self._placeholders if mark in text), None)
        if found and not isinstance(self._inner, Extractor):
            raise ValueError(f"the output or reference was stored with {found} in it, so it cannot be graded")
        failure = trial.failure_type
        scores = self._inner.score(trial, context)
        if found:  # what extract looks for may be under the placeholder, so a miss is not the agent's
            trial.failure_type = failure
        return scores


_UNANSWERED = {True: "sample_available", False: "target_call"}


class _Unanswered(Scorer):
    """In a suite, a case without an answer has one zero, which stands for all of its checks."""

    name = "unanswered"

    def score(self, trial: Trial, context: TrialContext) -> Scores:
        if trial.status not in UNANSWERED or trial.score("sample_available") or trial.score("target_call"):
            return ()
        name = _UNANSWERED[trial.failure_type == "no_sample"]
        zero = builtin_score(name, 0, (trial.error or "").partition("\n")[0])
        zero.metadata[STANDS_FOR] = [metric for score in trial.scores for metric in score.stands_for] or [
            name
        ]
        trial.scores = tuple(score for score in trial.scores if not score.stands_for)
        return (zero,)
