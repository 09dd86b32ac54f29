"""Telling whether an agent, a scorer or any other callable is the same as in another run.

A fingerprint has a digest of each piece of the user's code that the callable reaches, and of each
setting, by name. It holds no value, and is the same in every process.
"""

import functools
import inspect
import re
import threading
from collections.abc import Mapping
from typing import Any

from .dependencies import STATE, Dependencies, Fingerprint
from .introspect import as_literal, attributes_of, is_users_module
from .values import digest


def fingerprint_of(subject: object) -> Fingerprint:
    """Return a digest of each thing that a callable, or an agent object, depends on. It never raises."""
    return Dependencies(subject).parts


class RunFingerprints:
    """The fingerprints of what a run calls, taken before its first call.

    Attributes:
        by_owner: The fingerprints. What the run has been seen to update is marked as state.
        edited: For each owner, the variables of text and the functions that were replaced from outside.
    """

    def __init__(self, subjects: Mapping[str, object]) -> None:
        self._subjects, self._lock = subjects, threading.Lock()
        walks = {owner: Dependencies(subject) for owner, subject in subjects.items()}
        self._fixed = {owner: walk.fixed - walk.updated for owner, walk in walks.items()}
        self.by_owner = {owner: walk.parts for owner, walk in walks.items()}
        self.edited: dict[str, list[str]] = {}

    def find_state(self) -> None:
        """Look again, and mark whatever has changed since the start."""
        with self._lock:
            for owner, subject in self._subjects.items():
                before, after = self.by_owner[owner], fingerprint_of(subject)
                changed = changed_parts(before, after)
                if edited := [name for name in changed if name in self._fixed[owner] and name in after]:
                    self.edited = {**self.edited, owner: edited}
                state = dict.fromkeys((name for name in changed if name not in edited), STATE)
                self.by_owner = {**self.by_owner, owner: before | state}


def changed_parts(old: Fingerprint, new: Fingerprint) -> list[str]:
    """Return the names of what differs. What is state in either, or is inside such state, is left out."""
    state = {name for parts in (old, new) for name, mark in parts.items() if mark == STATE}
    inside = tuple(name + step for name in state for step in (".", "[#"))
    names = [name for name in new | old if old.get(name) != new.get(name)]
    names = [name for name in names if name not in state and not name.startswith(inside)]
    return sorted(names, key=lambda name: name not in old or name not in new)


def public_names(names: list[str]) -> list[str]:
    """Return parts' names without libraries' inner paths: `self._prompts[#0].text` reads `self.prompts`."""
    return list(dict.fromkeys(re.sub(r"(?<=\w)\._([A-Za-z]\w*).*", r".\1", name) for name in names))


def is_code(name: str) -> bool:
    """Whether a part of a fingerprint is compiled code, which differs between releases of Python."""
    return name == "code" or "()" in name


def identity_of(function: Any) -> tuple[str, str | None]:
    """Return an agent's name, and a digest of its own code alone.

    An object stands for its `run`, or else its `__call__`.
    """
    if isinstance(function, str):
        return function, None
    bound = []
    while isinstance(function, functools.partial):
        bound += [*function.args, *sorted(function.keywords.items())]
        function = function.func
    own = inspect.unwrap(function)
    name = getattr(own, "__qualname__", None) or type(own).__qualname__
    if not hasattr(own, "__code__"):
        given = attributes_of(own).get("name") or attributes_of(own).get("_name")
        if given and isinstance(given, str) and not is_users_module(type(own).__module__):
            name = given  # a framework's agents all have one class
        own = inspect.unwrap(getattr(type(own), "run", None) or type(own).__call__)
    code = getattr(own, "__code__", None)
    keywords = tuple(sorted((getattr(own, "__kwdefaults__", None) or {}).items()))
    plain = (code, tuple(bound), getattr(own, "__defaults__", None), keywords)
    return name, None if code is None else digest(as_literal(plain))
