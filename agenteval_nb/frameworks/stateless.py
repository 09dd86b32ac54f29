"""The OpenAI Agents SDK, pydantic-ai and LlamaIndex, whose agents keep nothing between runs."""

import inspect
from importlib import import_module
from typing import Any

from .._util.errors import InputError, is_own
from ..model.messages import Transcript, as_messages
from .adapter import Adapter, Ask, Given, split_last, with_history_as_text


class OpenAIAgents(Adapter):
    """An `Agent` of the OpenAI Agents SDK. The environment is its `context`."""

    def start(self, env: object) -> Ask:
        agent, history = self.agent, list[object]()

        async def ask(question: object) -> Any:
            nonlocal agent, history
            runner = import_module("agents").Runner
            result = await runner.run(agent, [*history, *as_messages(question)], context=env)
            agent, history = result.last_agent, result.to_input_list()  # a handoff lasts
            return result

        return ask


class PydanticAI(Adapter):
    """An `Agent` of pydantic-ai. The environment is its `deps`."""

    def __init__(self, agent: Any, given: Given) -> None:
        super().__init__(agent, given)
        needed = agent.deps_type
        if isinstance(needed, type) and needed not in (object, Any, type(None)) and not given.env:
            raise InputError(
                f"The agent needs deps of type {needed.__name__}. "
                f"Give each trial its own with environment=lambda case: {needed.__name__}(...)."
            )
        if agent.name is None:  # as pydantic-ai names it when the user's own code runs it
            agent.name = _variable_holding(agent)

    def start(self, env: Any) -> Ask:
        history: list[object] = []

        async def ask(question: Any) -> Any:
            earlier, last = split_last(question)
            if earlier and not history:  # with a history, the agent does not add its system prompt
                parts = await self.agent.system_prompt_parts(deps=env)
                history.extend([import_module("pydantic_ai").ModelRequest(parts)] if parts else [])
            history.extend(_pydantic_messages(earlier))
            result = await self.agent.run(last, message_history=history or None, deps=env)
            history[:] = result.all_messages()
            return result

        return ask


def _variable_holding(agent: object) -> str | None:
    """Return an object's name in the code that called this package. A notebook's `_` and `_3` are none."""
    frame = inspect.currentframe()
    while frame is not None and is_own(frame):
        frame = frame.f_back
    variables = [*frame.f_locals.items(), *frame.f_globals.items()] if frame else []
    return next((name for name, value in variables if value is agent and not name.startswith("_")), None)


def _pydantic_messages(messages: Transcript) -> list[object]:
    library = import_module("pydantic_ai")
    forms = {
        "system": (library.ModelRequest, library.SystemPromptPart),
        "assistant": (library.ModelResponse, library.TextPart),
    }
    converted = []
    for message in messages:
        whole, part = forms.get(message["role"], (library.ModelRequest, library.UserPromptPart))
        converted.append(whole([part(message.get("content") or "")]))
    return converted


class LlamaIndexAgent(Adapter):
    """An agent or an `AgentWorkflow` of LlamaIndex."""

    def start(self, env: Any) -> Ask:
        context: Any = None

        async def ask(question: Any) -> Any:
            nonlocal context
            earlier, last = split_last(question)
            message = import_module("llama_index.core.llms").ChatMessage
            history = [message(role=each["role"], content=each.get("content")) for each in earlier]
            memory = None
            if context is not None:  # a context that is used again drops its memory, with a warning
                memory = await context.store.get("memory")
                await context.store.set("memory", None)
            handler = self.agent.run(user_msg=last, chat_history=history or None, memory=memory, ctx=context)
            try:
                result = await handler
            except BaseException:
                if not handler.is_done():  # a workflow outlives whoever awaits it
                    await handler.cancel_run()
                raise
            context = handler.ctx
            return result

        return ask


class LlamaIndexQueryEngine(Adapter):
    """A query engine of LlamaIndex."""

    on_loop = False

    def start(self, env: Any) -> Ask:
        return with_history_as_text(self.agent.query)
