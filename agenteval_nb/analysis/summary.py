"""A run's figures as one JSON-ready dict, with the keys of both APIs."""

import math
from collections import Counter
from typing import Any

import numpy as np

from .._util.errors import suggestion
from .._util.secrets import mask_value
from .._util.values import jsonable
from ..model.score import BUILTIN_EVALUATOR, Score
from ..scorers.builtin.tools import TOOL_CHECKS
from ..tables.masked import masked_trials
from ..tables.tables import Tables
from .breakdown import MetricSummary, breakdown, latency_percentiles, metrics
from .classes import evident_confusion
from .groups import UNTAGGED, grouping
from .intervals import group_means, known
from .measure import passing

_CHECKS = (*TOOL_CHECKS, "avoids_forbidden_text")


class Summary(dict[str, Any]):
    """A dict whose keys also read as attributes, at every depth."""

    def __getattr__(self, key: str) -> Any:
        if key not in self:
            raise AttributeError(f"The summary has no {key!r}.{suggestion(key, self)}")
        return self[key]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]


def _nested(value: object) -> Any:
    return Summary({key: _nested(item) for key, item in value.items()}) if isinstance(value, dict) else value


def summarise(tables: Tables) -> Summary:
    """Return everything that the report shows."""
    found, classes = metrics(tables), evident_confusion(tables)
    means = {metric.name: metric.measure.mean for metric in found}
    summary = {
        **_identity(tables),
        **_outcome(tables),
        **_cost_and_time(tables),
        "checks": {name: means.get(name) for name in _CHECKS},
        "other_scores": _other_scores(tables, found),
        "metrics": _pooled_metrics(tables),
        "tags": _tags(tables),
        "by_category": _by_category(tables),
        "retrieval_diagnosis": _retrieval_diagnosis(tables),
        "macro_f1": classes and classes.macro_f1,
        "judge": _judge(tables),
        "live": _live(tables),
    }
    return _nested(mask_value(jsonable(summary)))


def _identity(tables: Tables) -> dict[str, object]:
    run = tables.experiment
    identity = ("id", "name", "status", "stop_reason", "subset", "created_at")
    setup = ("model", "agent", "config", "attempts", "deciders", "notes", "reruns", "environment")
    return {
        **{field: getattr(run, field) for field in identity + setup},
        "dataset": run.dataset_name,
        "dataset_version": run.dataset_version or tables.cases.digest,
        "suite_version": run.suite_version,
        "config_version": run.version,
    }


def _outcome(tables: Tables) -> dict[str, object]:
    rate, scores = passing(tables).estimate, tables.scores
    values = scores.value[scores.poolable]
    traced = [tables.trials[at] for at in tables.usage.traced]
    retried = Counter(s.error_type for t in traced for s in t.spans if s.retry < t.retries and s.error_type)
    unexplained = sum(trial.retries for trial in tables.trials) - retried.total()
    return {
        "pass_rate": rate and rate.mean,
        "interval": rate and [rate.low, rate.high],
        "comparison": tables.experiment.outcome,
        "saved": tables.saved and tables.saved._asdict(),
        "counts": tables.counts,
        "trials": len(tables.trials),
        "planned_trials": tables.experiment.planned_trials,
        "total_cases": len(tables.case_rows),
        "passed_cases": int((tables.case_passed == 1).sum()),
        "failed_cases": int(tables.case_failed.sum()),
        "unscored_cases": int(tables.case_unscored.sum()),
        "average_score": float(values.mean()) if len(values) else None,
        "failures": dict(tables.failure_types),
        "provider_limited": len(tables.provider_limited),
        "masked_trials": masked_trials(tables),
        "retries": {**retried, **({"other": unexplained} if unexplained > 0 else {})},
    }


def _cost_and_time(tables: Tables) -> dict[str, object]:
    usage, latency, passes = tables.usage, tables.finished_latency, tables.counts["passed"]
    priced = {tables.trials[at].row: tables.trials[at] for at in usage.traced if not np.isnan(usage.cost[at])}
    sources = Counter(
        "estimated"
        if trial.reported_cost is None
        else (trial.trace or {}).get("cost_source") or "unspecified"
        for trial in priced.values()
    )
    timed = [
        [span.duration_ms for span in tables.trials[at].spans if span.end is not None] for at in usage.traced
    ]
    working = np.array([sum(filter(None, durations)) for durations in timed if durations], float)
    return {
        "cost": usage.total,
        "total_cost_usd": usage.total,
        "cost_lower_bound": usage.lower_bound,
        "cost_per_success": usage.total / passes if usage.total is not None and passes else None,
        "priced_cases": len(priced),
        "cost_sources": dict(sources),
        "spend": {
            "agent": usage.total,
            **usage.side,
            "replayed": usage.replayed,
            **usage.other,
            "discarded": usage.discarded,
            "new": usage.spent,
        },
        "average_latency_ms": None if np.isnan(latency).all() else float(np.nanmean(latency)),
        "latency_ms": dict(zip(("p50", "p95"), latency_percentiles(latency))),
        "latency_working_ms": dict(zip(("p50", "p95"), latency_percentiles(working))),
        "waited_ms": float(np.nansum(tables.waited_ms)),
        "duration_ms": tables.experiment.duration_ms,
    }


def _other_scores(tables: Tables, found: list[MetricSummary]) -> dict[str, object]:
    builtin = {score.metric for score in tables.scores.distinct if score.evaluator == BUILTIN_EVALUATOR}
    return {
        metric.name: {"mean": metric.measure.mean, "trials": metric.scored, "errors": metric.errors}
        for metric in found
        if metric.name not in builtin
    }


def _pooled_metrics(tables: Tables) -> dict[str, object]:
    scores, size = tables.scores, len(tables.scores.metrics)
    mean = group_means(scores.metric, np.where(scores.skipped, np.nan, scores.value), size)[0]
    total = np.bincount(scores.metric[~scores.skipped], None, size)
    passed, skipped = (
        np.bincount(scores.metric[cells], None, size) for cells in (scores.passed, scores.skipped)
    )
    return {
        name: {
            "total": total[code],
            "passed": passed[code],
            "failed": total[code] - passed[code],
            "skipped": skipped[code],
            "pass_rate": passed[code] / total[code] if total[code] else None,
            "average_score": known(mean[code]),
        }
        for code, name in enumerate(scores.metrics)
    }


def _tags(tables: Tables) -> dict[str, object]:
    groups, scores = grouping(tables, "tag"), tables.scores
    size, rows = len(groups.labels), tables.rows[scores.trial[scores.poolable]]

    def total(per_case: np.ndarray) -> np.ndarray:
        return np.bincount(groups.group, per_case[groups.case], size)

    cases, passed, failed = map(total, (tables.case_trials > 0, tables.case_passed == 1, tables.case_failed))
    rate = group_means(groups.group, tables.case_passed[groups.case], size)[0]
    sums = total(np.bincount(rows, scores.value[scores.poolable], len(tables.cases)))
    counts = total(np.bincount(rows, None, len(tables.cases)))
    return {
        tag: {
            "total_cases": int(cases[at]),
            "passed_cases": int(passed[at]),
            "failed_cases": int(failed[at]),
            "pass_rate": known(rate[at]),
            "average_score": sums[at] / counts[at] if counts[at] else None,
        }
        for at, tag in enumerate(groups.labels)
        if cases[at] and tag != UNTAGGED
    }


def _by_category(tables: Tables) -> dict[str, object]:
    found = breakdown(tables, "category", with_scores=False)
    rows = zip(found.labels, found.columns["pass_rate"], found.columns["trials"])
    return {label or "general": {"pass_rate": known(rate), "trials": trials} for label, rate, trials in rows}


def _retrieval_diagnosis(tables: Tables) -> dict[str, int]:
    recall = tables.scores.columns.get("retrieval_recall")
    if recall is None:
        return {}
    found, right, wrong = recall == 1, tables.passed == 1, tables.passed == 0
    kinds = {
        "correct": found & right,
        "answer_failure": found & wrong,
        "unsupported_correct": (recall < 1) & right,
        "retrieval_failure": (recall < 1) & wrong,
    }
    return {name: int(trials.sum()) for name, trials in kinds.items()}


def _judge(tables: Tables) -> dict[str, object] | None:
    scores = tables.scores
    is_judge = np.array(["judge_status" in score.metadata for score in scores.distinct], bool)[scores.which]
    judged: list[tuple[str, Score]] = [
        (str(tables.trials[at].case_id), scores.distinct[which])
        for at, which in zip(scores.owner[is_judge].tolist(), scores.which[is_judge].tolist())
    ]
    if not judged:
        return None
    details = [score.metadata for _, score in judged]
    down = [case for case, score in judged if score.metadata["judge_status"] != "ok"]
    agreements = [
        (case, s.metadata["judge_agreement"]) for case, s in judged if "judge_agreement" in s.metadata
    ]
    priced = [detail for detail in details if detail.get("judge_cost_usd") is not None]

    def total(key: str) -> float | None:
        values = [detail[key] for detail in details if detail.get(key) is not None]
        if len(values) < len(details):
            return None
        return math.fsum(values) if key == "judge_cost_usd" else sum(values)

    return {
        "judge_scores": len(judged),
        "unavailable_scores": len(down),
        "unavailable_cases": len(set(down)),
        "retried_scores": sum(d.get("judge_attempts", 1) > d.get("judge_samples", 1) for d in details),
        "priced_scores": len(priced),
        "total_cost_usd": total("judge_cost_usd"),
        "cost_sources": dict(Counter(detail.get("judge_cost_source") or "estimated" for detail in priced)),
        "input_tokens": total("judge_input_tokens"),
        "output_tokens": total("judge_output_tokens"),
        "total_latency_ms": total("judge_latency_ms"),
        "sampled_scores": len(agreements),
        "min_agreement": min((share for _, share in agreements), default=None),
        "average_agreement": sum(share for _, share in agreements) / len(agreements) if agreements else None,
        "case_agreement": dict(sorted(agreements, key=lambda pair: -pair[1])),  # a case's lowest comes last
    }


def _live(tables: Tables) -> dict[str, object] | None:
    if not tables.experiment.live:
        return None

    def ids(status: str) -> list[object]:
        return [tables.cases.ids[row] for row in np.unique(tables.rows[tables.has_status(status)]).tolist()]

    timed_out, crashed, total = ids("timed_out"), ids("error"), int((tables.case_trials > 0).sum())
    return {
        "total_cases": total,
        "ok_cases": total - len({*timed_out, *crashed}),
        "retried_cases": len({trial.row for trial in tables.trials if trial.retries}),
        "timed_out_cases": len(timed_out),
        "error_cases": len(crashed),
        "timed_out_case_ids": timed_out,
        "error_case_ids": crashed,
    }
