"""What an adapter is, and what adapters share."""

import enum
import threading
import types
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .._util.errors import InputError
from .._util.values import to_text
from ..model.messages import Transcript, as_messages
from .answers import answer_of

# Takes a case's input or a conversation's next turn. Returns the framework's result, or an awaitable of it.
Ask = Callable[[Any], Any]

_QUESTION_NAMES = ("question", "input", "query")


class Given(NamedTuple):
    """What a run has for its agent.

    Attributes:
        env: Whether each trial has an environment.
        text: Whether some input is not a dict, which would name the agent's inputs itself.
    """

    env: bool
    text: bool


class Adapter:
    """Calls one framework's agent object. Making it raises `InputError` if the object cannot serve the run.

    Attributes:
        on_loop: Whether asking gives an awaitable, and so needs no thread.
    """

    on_loop = True

    def __init__(self, agent: Any, given: Given) -> None:
        self.agent = agent

    def start(self, env: object) -> Ask:
        """Begin a trial. What it returns remembers that trial's earlier turns, and nothing else."""
        raise NotImplementedError


def question_name(names: Iterable[str], what: str) -> str:
    """Return which of an agent's named inputs takes the question."""
    names = list(names)
    found = names if len(names) == 1 else [name for name in _QUESTION_NAMES if name in names]
    if len(found) != 1:
        raise InputError(
            f"{what} takes {', '.join(names) or 'no named input'}, so it is unclear where the question goes. "
            "Give each case's input as a dict of those, or pass a function that calls it."
        )
    return found[0]


def as_one_text(messages: Transcript) -> str:
    """Return a conversation for an agent that takes only a question."""
    if len(messages) == 1:
        return to_text(messages[0].get("content"))
    return "\n\n".join(f"{message['role']}: {to_text(message.get('content'))}" for message in messages)


def with_history_as_text(ask: Ask) -> Ask:
    """Let a sync agent that takes only a question hold a conversation, by showing it all of it."""
    history: Transcript = []

    def ask_again(question: object) -> Any:
        history.extend(as_messages(question))
        result = ask(as_one_text(history))
        history.append({"role": "assistant", "content": to_text(answer_of(result))})
        return result

    return ask_again


def split_last(question: object) -> tuple[Transcript, Any]:
    """Return the messages that an input holds before its last, and the last one's content."""
    *earlier, last = as_messages(question)
    return earlier, last.get("content")


_NEW_LOCK: dict[type, Callable[[], object]] = {
    type(make()): make for make in (threading.Lock, threading.RLock, threading.Event)
}


def fresh_copy(agent: object, is_state: Callable[[Any], bool], prepare: Callable[[Any], None]) -> Any:
    """Copy an agent that keeps state, with the objects in it for which `is_state` holds.

    All else is shared, such as its model and the user's tools. Bound methods and weak references follow
    their objects, so that a copy's callbacks act on the copy. `prepare` is given each object's copy.
    """
    copies: dict[int, Any] = {}

    def copied(value: Any) -> Any:
        kind = type(value)
        if id(value) in copies:
            return copies[id(value)]
        if kind in _NEW_LOCK:
            return copies.setdefault(id(value), _NEW_LOCK[kind]())
        if kind is types.MethodType:
            return types.MethodType(value.__func__, copied(value.__self__))
        if kind is weakref.ref:
            return weakref.ref(copies[id(value())]) if id(value()) in copies else value
        if kind in (dict, defaultdict):
            own = copies[id(value)] = value.copy()
            own.update({key: copied(item) for key, item in own.items()})
        elif kind in (list, deque):
            own = copies[id(value)] = value.copy()
            own.clear()
            own.extend([copied(item) for item in value])
        elif kind in (tuple, set):
            own = kind(map(copied, value))
        elif hasattr(value, "__dict__") and not isinstance(value, type | enum.Enum) and is_state(value):
            own = copies[id(value)] = object.__new__(kind)
            vars(own).update({name: copied(item) for name, item in vars(value).items()})
            prepare(own)
        else:
            own = value
        return own

    return copied(agent)
