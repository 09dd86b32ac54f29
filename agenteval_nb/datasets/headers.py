"""The names that columns go by, and the misspellings that must not pass for metadata."""

import functools
import re
from collections.abc import Iterable
from typing import Any

lazy from rapidfuzz.distance.OSA import distance

from ..model.case import REQUIREMENTS, Case

CASE_HEADERS: dict[str, tuple[str, ...]] = {
    **{field: (field,) for field in Case.model_fields},
    "input": ("input", "question", "prompt"),
    "expected_output": ("expected", "expected_output", "ideal", "target", "reference"),
}
OTHER_REFERENCES = (
    *(f"expected_{what}" for what in ("answer", "response", "result", "value")),
    *("reference_answer", "reference_output"),
)
GOLD_REFERENCES = (
    *("ground_truth", "ground_truths", "ground_truth_answer", "gt", "gold", "answer_key", "expected_label"),
    *(f"{kind}_answer" for kind in ("gold", "golden", "correct", "true", "ideal", "target", "gt")),
    *("gold_label", "true_label", "reference_response"),
)
OUTPUT_HEADERS = ("output", "prediction", "response", "completion")
CONTEXT_HEADERS = ("retrieved_contexts", "retrieval_context", "contexts")
CALL_HEADERS = (
    *("tool_calls", "tool_call", "tools_called", "called_tools", "tools_used", "used_tools", "tool_uses"),
    *("function_calls", "function_call", "actual_tool_calls", "actual_tools", "tool_invocations"),
)
TOKEN_HEADERS = {
    "input_tokens": ("input_tokens", "prompt_tokens", "tokens_in"),
    "output_tokens": ("output_tokens", "completion_tokens", "tokens_out"),
}
RECORDED_HEADERS: dict[str, tuple[str, ...]] = {
    **CASE_HEADERS,
    "output": OUTPUT_HEADERS,
    **{field: (field,) for field in ("attempt", "messages", "latency_ms", "cost_usd", "error", "tool_calls")},
    **TOKEN_HEADERS,
}
# Other tools' headers, which count only if none of the usual ones is there.
FALLBACKS = {"input": ("user_input",), "output": ("actual_output",)}

_CHECKED = (
    *REQUIREMENTS,
    "expected",
    "expected_output",
    "expected_tools",
    "expected_trajectory",
    "max_tool_calls",
)
_OTHER_WORDINGS = {
    "maxlatency": "max_latency_ms",
    "maxlatencys": "max_latency_ms",
    "maxcost": "max_cost_usd",
    "mustcontain": "expected_contains",
    "shouldcontain": "expected_contains",
    "shouldnotcontain": "must_not_contain",
    "mustnotinclude": "must_not_contain",
    "requiredtoolargs": "required_tool_arguments",
    "expectedtoolargs": "expected_tool_arguments",
    "expectedtoolorder": "required_tool_order",
    "outputschema": "output_json_schema",
    "toolsforbidden": "forbidden_tools",
    "toolsrequired": "required_tools",
}
_LONG_WORD = 8


@functools.lru_cache(maxsize=1024)
def plain(header: str) -> str:
    """Return a header without letter case or spacing. Leading underscores count, as in `_id`."""
    header = header.strip().casefold()
    return "_" * header.startswith("_") + re.sub(r"[\s_()\ufeff\u200b-]+", "", header)


@functools.cache
def _known() -> frozenset[str]:
    names = [name for names in RECORDED_HEADERS.values() for name in names]
    others = [*OTHER_REFERENCES, *GOLD_REFERENCES, *FALLBACKS["input"], *FALLBACKS["output"]]
    return frozenset(map(plain, [*names, *others, "answer", "case_id", "task_id"]))


class KnownHeaders:
    """Tells a header, or a list of rows, from whatever else a file holds.

    Args:
        fields: The fields of which the rows must have at least one.
        names: The columns that the caller named.
    """

    def __init__(self, fields: Iterable[str], names: Iterable[str] = ()) -> None:
        named = {plain(part) for name in names for part in (name, name.partition(".")[0])}
        usual = (name for field in fields for name in (*RECORDED_HEADERS[field], *FALLBACKS.get(field, ())))
        self._essential = named | set(map(plain, usual))
        self._known = named | _known()

    def count(self, headers: Iterable[Any]) -> int:
        """Return how many of the headers are known, or 0 if none of them is essential."""
        names = {plain(header) for header in headers if isinstance(header, str) and len(header) < 500}
        return len(names & self._known) if names & self._essential else 0


def near_miss(header: str, values: list[Any]) -> str | None:
    """Return the field that an unknown header is a misspelling of, if it is one."""
    name = plain(header)
    if name in _OTHER_WORDINGS:
        return _OTHER_WORDINGS[name]
    if name.startswith("_") or re.search(r"\d", name):  # expected_2 and the like are no typos
        return None
    if name == "evaluator" and not any(isinstance(value, list | dict) for value in values):
        return None  # who graded the row
    words = re.split(r"[\s_-]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header.strip()).casefold())
    return next((field for field in _CHECKED if _is_misspelling(name, words, field)), None)


def _is_misspelling(name: str, words: list[str], field: str) -> bool:
    """Whether a name is one keystroke from a field's, or has a typo or two in each of its words."""
    target, parts = plain(field), field.split("_")
    if name == target or abs(len(name) - len(target)) > 3 or len(set(name) ^ set(target)) > 5:
        return False
    if distance(name, target) == 1:
        return True
    return len(words) == len(parts) > 1 and all(
        distance(word, part) <= (2 if len(part) >= _LONG_WORD and word[:2] == part[:2] else 1)
        for word, part in zip(words, parts)
    )
