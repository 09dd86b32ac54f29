"""DSPy's modules."""

import inspect
from importlib import import_module
from typing import Any

from .._util.async_calls import is_async, parameters_of, wait_for
from .adapter import Adapter, Ask, Given, question_name, with_history_as_text
from .answers import is_a


class DSPy(Adapter):
    """A module. It runs on a thread, because DSPy calls sync tools on the loop of whoever awaits it."""

    on_loop = False

    def __init__(self, agent: Any, given: Given) -> None:
        super().__init__(agent, given)
        forward = inspect.getattr_static(agent, "forward", None)  # DSPy warns of any other look at it
        tools = getattr(agent, "tools", None)
        functions = [getattr(tool, "func", None) for tool in tools.values()] if type(tools) is dict else []
        self._awaited = forward is None or any(map(is_async, functions))
        inputs = _inputs(agent, forward or agent.aforward)
        self._history = next((name for name, kind in inputs.items() if _is_history(kind)), None)
        asked = [name for name in inputs if name != self._history]
        self._question = question_name(asked, f"The module {type(agent).__name__}") if given.text else ""

    def start(self, env: object) -> Ask:
        turns: list[dict[str, Any]] = []

        def ask_with_history(question: object) -> Any:
            history = import_module("dspy").History(messages=list(turns))
            result = self._call({self._question: question, str(self._history): history})
            turns.append({self._question: question, **(result if is_a(result, "dspy.Prediction") else {})})
            return result

        ask_in_text = with_history_as_text(lambda text: self._call({self._question: text}))

        def ask(question: object) -> Any:
            if isinstance(question, dict | frozendict):
                return self._call(dict(question))
            if self._history and not isinstance(question, list):
                return ask_with_history(question)
            return ask_in_text(question)

        return ask

    def _call(self, inputs: dict[str, Any]) -> Any:
        return wait_for(self.agent.acall(**inputs)) if self._awaited else self.agent(**inputs)


def _inputs(module: Any, forward: Any) -> dict[str, object]:
    """Return the names and types of a module's inputs: those of `forward`, or else of its signature."""
    parameters = [p for p in parameters_of(forward) if p.name != "self"]
    named = [p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)]
    if named:
        needed = [p for p in named if p.default is p.empty or _is_history(p.annotation)]
        return {p.name: p.annotation for p in needed or named}
    signature = getattr(module, "signature", None) or next(
        (predictor.signature for predictor in module.predictors()), None
    )
    return {name: field.annotation for name, field in getattr(signature, "input_fields", {}).items()}


def _is_history(kind: object) -> bool:
    return kind is import_module("dspy").History
