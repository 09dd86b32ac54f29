"""The agents of Strands."""

from importlib import import_module
from typing import Any

from .._util.errors import InputError
from .._util.values import to_text
from ..model.messages import as_messages
from .adapter import Adapter, Ask, Given, fresh_copy
from .answers import is_a

# Connections and the user's data, which a copy of an agent shares with it.
_SHARED = tuple(
    f"strands.{name}"
    for name in ("memory", "models", "sandbox", "storage", "telemetry.tracer", "tools.decorator", "tools.mcp")
)


class Strands(Adapter):
    """An `Agent`. Each trial has a silent copy. The environment is `invocation_state["env"]`."""

    def __init__(self, agent: Any, given: Given) -> None:
        super().__init__(agent, given)
        if getattr(agent, "_session_manager", None) is not None:
            raise InputError(
                "The agent has a session manager, so every trial would join one saved conversation. "
                "Pass an agent without one, or a function that makes an agent and calls it."
            )

    def start(self, env: object) -> Ask:
        agent = fresh_copy(self.agent, _is_state, _prepare)

        async def ask(question: object) -> Any:
            messages = as_messages(question)
            if system := [to_text(m["content"]) for m in messages if m["role"] == "system"]:
                agent.system_prompt = "\n\n".join(filter(None, [agent.system_prompt, *system]))
            prompt = [
                {"role": message["role"], "content": [{"text": to_text(message["content"])}]}
                for message in messages
                if message["role"] != "system"
            ]
            return await agent.invoke_async(prompt, invocation_state={"env": env})

        return ask


def _is_state(value: object) -> bool:
    module = type(value).__module__
    own = module.startswith("strands.") and not module.startswith(_SHARED)
    return own or is_a(value, "strands.Agent") or is_a(value, "strands.ConversationManager")


def _prepare(copy: Any) -> None:
    if is_a(copy, "strands.ToolRegistry"):
        copy._tool_providers = []  # or the copy would close the user's MCP clients when it is collected
    elif is_a(copy, "strands.Agent"):
        handlers = import_module("strands.handlers")
        if type(copy.callback_handler) is handlers.PrintingCallbackHandler:
            copy.callback_handler = handlers.null_callback_handler
        # A model's replies carry their usage. Those, and what led to them, are from earlier use.
        used = [at for at, message in enumerate(copy.messages) if "usage" in message.get("metadata", {})]
        if used:
            del copy.messages[max(used[0] - 1, 0) :]
