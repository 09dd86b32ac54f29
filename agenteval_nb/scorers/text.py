"""Scorers of an answer's text. Each takes an `EvaluationContext` and returns a `Score`.

A missing setting or an unusable reference raises `ValueError`. An output that cannot be read scores 0.
"""

import math
import re
from typing import Any

from .._util.values import jsonable, quote
from ..model.suite import EvaluationContext
from .builtin import matching, simple
from .builtin.matching import as_text
from .evaluators import library_scorer, reference_of, reference_scorer, setting

__all__ = [
    "contains_all",
    "contains_any",
    "embedding_similarity",
    "ends_with",
    "exact_match",
    "json_diff",
    "levenshtein_similarity",
    "numeric_diff",
    "numeric_range",
    "regex_match",
    "starts_with",
    "valid_json",
]


@library_scorer
def exact_match(context: EvaluationContext) -> tuple[float, str]:
    """1 if the trimmed output is the trimmed `expected_output`."""
    output, expected = context.sample.output, context.case.expected_output
    if expected is None:
        raise ValueError("exact_match needs the case's expected_output.")
    same = matching.matches_reference(output, expected, True)
    return same, f"expected {quote(expected)}, got {quote(output)}"


def _absent(context: EvaluationContext) -> list[str]:
    if not context.case.expected_contains:
        raise ValueError(f"{context.config.name} needs the case's expected_contains.")
    output = context.sample.output.casefold()
    return [part for part in context.case.expected_contains if part.casefold() not in output]


@library_scorer
def contains_all(context: EvaluationContext) -> tuple[float, str]:
    """1 if the output contains every entry of `expected_contains`, ignoring case."""
    absent = _absent(context)
    return not absent, f"{quote(context.sample.output)} lacks {quote(absent)}" if absent else "all were found"


@library_scorer
def contains_any(context: EvaluationContext) -> tuple[float, str]:
    """1 if the output contains some entry of `expected_contains`, ignoring case."""
    absent = _absent(context)
    if len(absent) < len(context.case.expected_contains):
        return 1, "at least one was found"
    return 0, f"{quote(context.sample.output)} contains none of {quote(absent)}"


@reference_scorer
def levenshtein_similarity(context: EvaluationContext) -> tuple[float, str]:
    """One minus the edit distance to the reference, as a share of the longer text."""
    output, reference = context.sample.output, as_text(reference_of(context))
    value = simple.levenshtein(output, reference)
    return value, f"{quote(output)} has similarity {value:.3f} to {quote(reference)}"


@reference_scorer
def embedding_similarity(context: EvaluationContext) -> tuple[float, str, dict[str, Any]]:
    """(cosine + 1) / 2 between the output's and the reference's `config["embed_fn"](text)`."""
    embed = setting(context, "embed_fn")
    output, reference = context.sample.output, as_text(reference_of(context))
    ours, theirs = list(map(float, embed(output))), list(map(float, embed(reference)))
    if len(ours) != len(theirs):
        raise ValueError(f"embed_fn gave vectors of {len(ours)} and {len(theirs)} numbers.")
    lengths = math.hypot(*ours) * math.hypot(*theirs)
    if not math.isfinite(lengths):
        raise ValueError("embed_fn gave a vector that is not finite.")
    if not lengths:
        return 0, f"{quote(output)} or {quote(reference)} has a zero vector, which is like nothing", {}
    cosine = round(math.fsum(a * b for a, b in zip(ours, theirs)) / lengths, 12)
    explanation = f"{quote(output)} has cosine similarity {cosine:.3f} to {quote(reference)}"
    return (cosine + 1) / 2, explanation, {"raw_cosine_similarity": cosine}


@library_scorer
def valid_json(context: EvaluationContext) -> tuple[float, str]:
    """1 if the whole output is strict JSON."""
    try:
        matching.parse_json(context.sample.output)
    except ValueError as error:
        return 0, f"{quote(context.sample.output)} is not JSON: {error}"
    return 1, "the output is JSON"


@reference_scorer
def json_diff(context: EvaluationContext) -> tuple[float, str]:
    """1 if the output is the same JSON as the reference, whatever the order of keys."""
    reference = reference_of(context)
    try:
        expected = matching.parse_json(reference) if isinstance(reference, str) else jsonable(reference)
    except ValueError as error:
        raise ValueError(f"json_diff's reference {quote(reference)} is not JSON: {error}") from None
    try:
        actual = matching.parse_json(context.sample.output)
    except ValueError as error:
        return 0, f"{quote(context.sample.output)} is not JSON: {error}"
    difference = matching.json_difference(actual, expected)
    return difference is None, difference or "the JSON is equal"


@library_scorer
def regex_match(context: EvaluationContext) -> tuple[float, str]:
    """1 if `config["pattern"]` is found. Options: `full_match`, `case_insensitive`."""
    options, output = context.config.config, context.sample.output
    try:
        pattern = re.compile(setting(context, "pattern"), re.I if options.get("case_insensitive") else 0)
    except re.error as error:
        raise ValueError(f"regex_match's pattern {quote(options['pattern'])} is not valid: {error}") from None
    found = pattern.fullmatch(output) if options.get("full_match") else pattern.search(output)
    return bool(found), f"{quote(output)} {'matches' if found else 'does not match'} {quote(pattern.pattern)}"


def _edge(context: EvaluationContext, edge: str) -> tuple[float, str]:
    output, reference = context.sample.output.strip(), as_text(reference_of(context)).strip()
    found = getattr(output.casefold(), f"{edge}swith")(reference.casefold())
    shown = output if edge == "start" else output[-120:]
    return found, f"{quote(shown)} {f'{edge}s' if found else f'does not {edge}'} with {quote(reference)}"


@reference_scorer
def starts_with(context: EvaluationContext) -> tuple[float, str]:
    """1 if the trimmed output starts with the reference, ignoring case."""
    return _edge(context, "start")


@reference_scorer
def ends_with(context: EvaluationContext) -> tuple[float, str]:
    """1 if the trimmed output ends with the reference, ignoring case."""
    return _edge(context, "end")


def _number(value: Any) -> float | None:
    try:
        number = float(value)
    except TypeError, ValueError, OverflowError:
        return None
    return number if math.isfinite(number) else None


@library_scorer
def numeric_range(context: EvaluationContext) -> tuple[float, str]:
    """1 if the output is a number from `config["min"]` to `config["max"]`. One bound is enough."""
    low, high = context.config.config.get("min"), context.config.config.get("max")
    if low is None and high is None:
        raise ValueError("numeric_range needs config['min'], config['max'] or both.")
    low, high = -math.inf if low is None else float(low), math.inf if high is None else float(high)
    number = _number(context.sample.output)
    if number is None:
        return 0, f"{quote(context.sample.output)} is not a number"
    inside = low <= number <= high
    return inside, f"{number:.15g} is {'within' if inside else 'outside'} {low:.15g} to {high:.15g}"


@reference_scorer
def numeric_diff(context: EvaluationContext) -> tuple[float, str]:
    """1 within `rel_tol` (1e-6) or `abs_tol` (1e-9) of the reference, else 1 minus the relative error."""
    options, reference = context.config.config, _number(reference_of(context))
    if reference is None:
        raise ValueError(f"numeric_diff's reference {quote(reference_of(context))} is not a number.")
    number = _number(context.sample.output)
    if number is None:
        return 0, f"{quote(context.sample.output)} is not a number; expected {reference:.15g}"
    explanation = f"expected {reference:.15g}, got {number:.15g}"
    relative, absolute = float(options.get("rel_tol", 1e-6)), float(options.get("abs_tol", 1e-9))
    if math.isclose(number, reference, rel_tol=relative, abs_tol=absolute):
        return 1, explanation
    return max(0.0, 1 - abs(number - reference) / max(abs(reference), 1e-9)), explanation
