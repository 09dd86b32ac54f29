"""Evaluate LLM agents from a notebook: how good they are, where they fail, and whether they got better.

Start with `evaluate`, `Eval` or `evaluate_suite`. Each returns a `Results`.
"""

lazy from . import integrations, monitor, scorers, simulate
lazy from ._util.errors import (
    AgentEvalError,
    AgentFailure,
    InputError,
    MissingDependency,
    OptionError,
    StoreError,
    ToolArgumentError,
    UnknownToolError,
)
lazy from ._util.version import __version__
lazy from .api.evaluate import Eval, aevaluate, evaluate, evaluate_recorded, last_results, start
lazy from .api.loading import history, load
lazy from .api.pairwise import pairwise
lazy from .api.ranking import leaderboard
lazy from .api.run import Run
lazy from .api.suites import aevaluate_suite, arun_live_suite, evaluate_gate, evaluate_suite, run_live_suite
lazy from .api.sweep import sweep
lazy from .api.traces import load_traces
lazy from .datasets.hard_tools import HARD_TOOLS
lazy from .datasets.load import load_cases
lazy from .datasets.suites import load_samples, load_suite
lazy from .engine.targets import HTTPTarget, LiveTarget, PythonTarget, TraceAdapter
lazy from .integrations.clients import complete_with, wrap_anthropic, wrap_openai
lazy from .model.case import Case, EvaluationCase, EvaluatorConfig, TestCase
lazy from .model.configs import GateConfig, RetryPolicy
lazy from .model.experiment import Experiment
lazy from .model.score import BUILTIN_EVALUATOR, Metric, Score
lazy from .model.span import Span
lazy from .model.suite import EvalSpan, EvalTrace, EvaluationContext, EvaluationSample, TestSuite
lazy from .model.trial import Trial
lazy from .options import Options
lazy from .results.comparison import Comparison
lazy from .results.diagnosis import Alignment, Calibration, align
lazy from .results.gate import GateDecision
lazy from .results.leaderboard import Leaderboard
lazy from .results.pairwise import Pairwise
lazy from .results.results import EvalResult, EvaluationReport, Results
lazy from .scorers.arguments import as_scorer, metric
lazy from .scorers.builtin.choices import choice_match
lazy from .scorers.builtin.maths import math_match
lazy from .scorers.builtin.retrieval import retrieval
lazy from .scorers.builtin.simple import (
    contains,
    equals,
    exact_match,
    icontains,
    levenshtein,
    matches,
    numeric_close,
    squad_match,
)
lazy from .scorers.evaluators import CallableEvaluator, EvaluatorRegistry, default_registry
lazy from .scorers.judges.faithfulness import faithfulness
lazy from .scorers.judges.judge import JudgeResponse, LLMJudgeEvaluator
lazy from .scorers.judges.rubric_judge import LLMRubricEvaluator
lazy from .scorers.judges.rubrics import RubricTemplate, make_rubric
lazy from .scorers.judges.templates import (
    BATTLE,
    CLOSED_QA,
    FACTUALITY,
    MODERATION,
    PII_LEAKAGE,
    POSSIBLE,
    SECURITY,
    SQL_CORRECTNESS,
    SUMMARY_QUALITY,
    TRANSLATION,
)
lazy from .tracing.record import llm_call, tool, traced
lazy from .views.figures import plot_history

__all__ = [
    "BATTLE",
    "BUILTIN_EVALUATOR",
    "CLOSED_QA",
    "FACTUALITY",
    "HARD_TOOLS",
    "MODERATION",
    "PII_LEAKAGE",
    "POSSIBLE",
    "SECURITY",
    "SQL_CORRECTNESS",
    "SUMMARY_QUALITY",
    "TRANSLATION",
    "AgentEvalError",
    "AgentFailure",
    "Alignment",
    "Calibration",
    "CallableEvaluator",
    "Case",
    "Comparison",
    "Eval",
    "EvalResult",
    "EvalSpan",
    "EvalTrace",
    "EvaluationCase",
    "EvaluationContext",
    "EvaluationReport",
    "EvaluationSample",
    "EvaluatorConfig",
    "EvaluatorRegistry",
    "Experiment",
    "GateConfig",
    "GateDecision",
    "HTTPTarget",
    "InputError",
    "JudgeResponse",
    "LLMJudgeEvaluator",
    "LLMRubricEvaluator",
    "Leaderboard",
    "LiveTarget",
    "Metric",
    "MissingDependency",
    "OptionError",
    "Options",
    "Pairwise",
    "PythonTarget",
    "Results",
    "RetryPolicy",
    "RubricTemplate",
    "Run",
    "Score",
    "Span",
    "StoreError",
    "TestCase",
    "TestSuite",
    "ToolArgumentError",
    "TraceAdapter",
    "Trial",
    "UnknownToolError",
    "__version__",
    "aevaluate",
    "aevaluate_suite",
    "align",
    "arun_live_suite",
    "as_scorer",
    "choice_match",
    "complete_with",
    "contains",
    "default_registry",
    "equals",
    "evaluate",
    "evaluate_gate",
    "evaluate_recorded",
    "evaluate_suite",
    "exact_match",
    "faithfulness",
    "history",
    "icontains",
    "integrations",
    "last_results",
    "leaderboard",
    "levenshtein",
    "llm_call",
    "load",
    "load_cases",
    "load_samples",
    "load_suite",
    "load_traces",
    "make_rubric",
    "matches",
    "math_match",
    "metric",
    "monitor",
    "numeric_close",
    "pairwise",
    "plot_history",
    "retrieval",
    "run_live_suite",
    "scorers",
    "simulate",
    "squad_match",
    "start",
    "sweep",
    "tool",
    "traced",
    "wrap_anthropic",
    "wrap_openai",
]
