"""One case: what the agent is asked, and what is required of its answer."""

from typing import Any, ClassVar, Self

from pydantic import Field, FiniteFloat, field_validator, model_validator

from .._util.errors import InputError
from .._util.validation import Validated


class EvaluatorConfig(Validated):
    """Asks for a registered evaluator to be run on a case.

    Attributes:
        name: The evaluator's name in the registry.
        threshold: The lowest value that passes.
        required: Whether the score decides the case. If not, it is only reported.
        config: The evaluator's own settings, such as `reference` or `pattern`.
    """

    name: str = Field(min_length=1)
    threshold: float = Field(default=1.0, ge=0, le=1)
    required: bool = True
    config: dict[str, Any] = Field(default_factory=dict)


class Case(Validated):
    """One thing to ask an agent. `TestCase` and `EvaluationCase` are this class.

    Attributes:
        id: Text or a number. By default, the position from 1.
        input: What the agent receives. By default, the last of `turns`.
        expected_output: The reference. `expected` is another name for it.
        choices: The options of a multiple-choice question, in order. The agent is shown them.
        category: One grouping label. If given, it is also one of the `tags`.
        turns: Scripted user messages of a conversation.
        simulated_user: The persona and goal that a user simulator plays.
        max_turns: Caps a simulated conversation, and is otherwise a requirement.
        relevant_docs: The ids of the documents that are relevant, or a dict of id to grade.
        retrieved_docs: What a retriever returned, best first, as ids, texts or dicts.

    `expected_tools`, `expected_trajectory`, `max_tool_calls` and `relevant_docs` feed scores that
    are reported. The fields in `REQUIREMENTS` decide whether the case passes.

    Example:
        >>> Case("2 + 2?", "4", category="sums").tags
        ['sums']
    """

    __test__: ClassVar[bool] = False

    id: int | str | None = None
    name: str | None = None
    input: Any = None
    expected_output: Any = None
    choices: list[str] | None = Field(default=None, min_length=1)
    category: str = "general"
    tags: list[str] = Field(default_factory=list)
    metadata: dict[str, Any] = Field(default_factory=dict)

    turns: list[str] | None = Field(default=None, min_length=1)
    simulated_user: str | None = None
    max_turns: int | None = Field(default=None, gt=0)

    expected_tools: list[str] | None = None
    expected_tool: str | None = None
    expected_trajectory: list[str] | None = None
    max_tool_calls: int | None = Field(default=None, ge=0)
    expects_tool_error: bool = False
    relevant_docs: list[int | str] | dict[str, FiniteFloat] | None = None
    retrieved_docs: list[Any] | None = None

    must_not_contain: list[str] = Field(default_factory=list)
    expected_contains: list[str] = Field(default_factory=list)
    output_json_schema: dict[str, Any] | None = None
    required_output_fields: list[str] = Field(default_factory=list)
    required_tools: list[str] = Field(default_factory=list)
    forbidden_tools: list[str] = Field(default_factory=list)
    required_tool_arguments: dict[str, list[str]] = Field(default_factory=dict)
    expected_tool_arguments: dict[str, dict[str, Any]] = Field(default_factory=dict)
    required_tool_order: list[str] = Field(default_factory=list)
    max_latency_ms: float | None = Field(default=None, gt=0)
    max_cost_usd: float | None = Field(default=None, ge=0)
    evaluators: list[EvaluatorConfig] = Field(default_factory=list)

    def __init__(self, *values: Any, **fields: Any) -> None:
        """Take `input`, `expected` and `metadata` by position, and any field by keyword."""
        by_position = dict(zip(("input", "expected", "metadata"), values))
        if len(by_position) < len(values):
            raise InputError("Case takes input, expected and metadata by position; name the other fields.")
        super().__init__(**by_position, **fields)

    @classmethod
    def _respell(cls, data: dict[str, Any]) -> dict[str, Any]:
        if "expected" not in data:
            return data
        if "expected_output" in data:
            raise InputError("Give either expected or expected_output, not both.")
        return {"expected_output" if key == "expected" else key: value for key, value in data.items()}

    @field_validator("choices", mode="before")
    @classmethod
    def _choices_as_text(cls, choices: object) -> object:
        if not isinstance(choices, list | tuple):
            return choices
        return [str(choice) if isinstance(choice, int | float) else choice for choice in choices]

    @field_validator("relevant_docs", mode="before")
    @classmethod
    def _ids_as_text(cls, docs: object) -> object:
        return {str(id): grade for id, grade in docs.items()} if isinstance(docs, dict | frozendict) else docs

    @model_validator(mode="after")
    def _fill_in(self) -> Self:
        if self.input is None and self.turns:
            self.input = self.turns[-1]
        if "category" in self.model_fields_set and self.category not in self.tags:
            self.tags = [*self.tags, self.category]
        return self

    @property
    def expected(self) -> Any:
        """The reference: another name for `expected_output`."""
        return self.expected_output


TestCase = EvaluationCase = Case

LABELS = ("id", "name", "category", "tags")  # they name and group cases, and change no result

# The fields that decide whether a case passes, and the metric under which each is scored.
METRIC_OF_REQUIREMENT = {
    "expected_contains": "contains",
    "output_json_schema": "json_schema",
    "required_output_fields": "required_field",
    "required_tools": "required_tool",
    "forbidden_tools": "forbidden_tool",
    "required_tool_arguments": "tool_args",
    "expected_tool_arguments": "tool_arg_values",
    "required_tool_order": "tool_order",
    "max_latency_ms": "latency_threshold",
    "max_cost_usd": "cost_threshold",
    "max_turns": "turn_count_threshold",
    "must_not_contain": "avoids_forbidden_text",
}
REQUIREMENTS = (*METRIC_OF_REQUIREMENT, "evaluators")
