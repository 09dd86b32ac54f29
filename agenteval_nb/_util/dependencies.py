"""Finding the code and the settings that a callable, or an agent object, depends on."""

import argparse
import collections
import contextlib
import datetime
import enum
import functools
import inspect
import itertools
import numbers
import operator
import os
import pathlib
import re
import sys
import types
from collections.abc import Callable, Collection, Iterable, Mapping
from string.templatelib import Template
from typing import Any, NamedTuple

from .data_files import NamedFiles, sampled
from .introspect import (
    as_literal,
    attributes_of,
    facts_of,
    if_imported,
    imported,
    is_users_file,
    is_users_module,
    users_module_file,
)
from .secrets import mask_value
from .values import digest

Fingerprint = dict[str, str]
STATE = ""  # in place of the digest of something that the run itself updates

MAX_PARTS = 1000
MAX_ITEMS = 5000  # of one setting; a larger collection is known by its length and an even sample
_MAX_ITEMS_IN_ALL = 100_000
_MAX_DEPTH = 12
_MAX_NAMED_ITEMS = 50  # the objects in a longer list get no names of their own
_SEQUENCES = (list, tuple, collections.deque)
_ALL_SETTINGS = (types.SimpleNamespace, argparse.Namespace, collections.ChainMap, collections.UserDict)
_KNOWN_BY_TEXT = (numbers.Number, datetime.timedelta, range)
_BUILT_IN_METHODS = (types.BuiltinMethodType, types.MethodWrapperType)
_GETTERS = (operator.itemgetter, operator.attrgetter, operator.methodcaller)
_URL_CREDENTIALS = re.compile(r"(?<=://)[^/]*@|[?#].*")
_NOT_SETTINGS = frozenset({"timeout", "timeout_seconds", "retry"})  # of our own objects
# A library's object also holds ids, connections and counters, so only these attributes are read.
_LIBRARY_SETTING = re.compile(
    r"""_*(?:
        (?:\w+_)?(?:model|llm|lm|instructions?|prompts?|templates?|tools?|toolsets?|agents?|guardrails)
        | (?:\w+_)?(?:settings|threshold|penalty|effort|schema|functions?|fn|func)
        | model_(?:name|id|kwargs) | (?:additional_|default_)?kwargs | config | system | system_message
        | temperature | top_[pk] | seed | reasoning | thinking | verbosity | tool_choice | parallel_tool_calls
        | max_(?:\w+_)?(?:tokens|steps|turns|iters?|iterations) | output_type | response_format
        | description | role | goal | backstory | handoffs | signature | demos | predict | react | extract
        | tool_registry | registry | tool_spec | metadata | criteria | rubric | pattern | forward
        | content | system_prompt_content | desc | tool_name | invoke_tool_impl | tools_by_name
        | (?:\w+_)?(?:client|provider|base_url|api_base|api_url|endpoint) | http_options
        | end_strategy | max_(?:tool|output|result)_retries | output_validators | tool_use_behavior
        | reset_tool_choice | handoff_description | mcp_servers | truncation | extra_(?:body|args)
        | stop | stop_sequences | logit_bias
        | builder | branches | edges
        | nodes | bound | afunc | coroutine | first | middle | last | steps__
    )""",
    re.VERBOSE,
)


class Configured(NamedTuple):
    """A callable, with settings that are kept apart from it."""

    subject: object
    settings: Mapping[str, object]


@functools.lru_cache(maxsize=4096)
def _code_digest(code: types.CodeType) -> str:
    return digest([as_literal(code), code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]])


class Dependencies:
    """Visits what a subject reaches, nearest first, so that each thing is named by its shortest path.

    Attributes:
        fixed: The parts that are named functions, or variables that hold text.
        updated: The variables that any of the code assigns.
    """

    def __init__(self, subject: object) -> None:
        self.parts: Fingerprint = {}
        self.fixed: set[str] = set()
        self.updated: set[str] = set()
        self._subject, self._all_left, self._left = subject, _MAX_ITEMS_IN_ALL, 0
        self._seen: dict[int, object] = {}  # holding them keeps their ids from being used again
        self._variables: set[tuple[int, str]] = set()
        self._spelled: set[str] = set()
        self._code: collections.deque[Callable[[], None]] = collections.deque()
        self._settings: collections.deque[Callable[[], None]] = collections.deque()
        self._files = NamedFiles()
        self._start(subject)
        while (self._code or self._settings) and len(self.parts) < MAX_PARTS:
            with contextlib.suppress(Exception):  # such as a collection that another thread is changing
                (self._code or self._settings).popleft()()
        for name, mark in itertools.islice(self._files.digests(), max(0, MAX_PARTS - len(self.parts))):
            self.parts[self._free(f"the file {name}")] = mark
        if type(self._subject) is types.FunctionType and "code" in self.parts:
            self.parts.pop("self", None)  # its name does not matter

    def _start(self, subject: object) -> None:
        """Name a partial's arguments and a method's object as their own code does."""
        if isinstance(subject, Configured):
            for name, value in subject.settings.items():
                self._setting(name, value)
            self._subject = subject = subject.subject
        while isinstance(subject, functools.partial):
            for name, value in {"arguments": subject.args, **subject.keywords}.items():
                self._setting(name, value)
            self._subject = subject = subject.func
        if isinstance(subject, types.MethodType):
            self._setting("method", subject.__func__)
            self._subject = subject = subject.__self__
        self._settings.appendleft(lambda: self._add_setting("self", subject))

    def _free(self, name: str) -> str:
        names = itertools.chain([name], (f"{name} ({n})" for n in itertools.count(2)))
        return next(each for each in names if each not in self.parts)

    def _once(self, value: object) -> bool:
        fresh = id(value) not in self._seen
        self._seen[id(value)] = value
        return fresh

    def _setting(self, name: str, value: object) -> None:
        self._settings.append(lambda: self._add_setting(self._free(name), value))

    def _add_setting(self, name: str, value: object) -> None:
        self.parts[name] = type(value).__name__
        self._left = allowed = min(2 * MAX_ITEMS, self._all_left)
        if issubclass(type(value), dict) and isinstance(value, dict):
            # A key is named only if the code spells it out. Any other may be the user's data.
            keys = [key for key in sorted(self._spelled) if dict.__contains__(value, key)]
            for key in keys if self._once(value) else ():
                self._setting(f"{name}[{key!r}]", value[key])
            value = {key: item for key, item in value.items() if key not in keys} if keys else value
        plain = self._plain(value, name, re.split(r"\W+", name.rstrip("']"))[-1], 0)
        self._all_left -= allowed - self._left
        self.parts[name] = digest(plain)

    def _plain(self, value: object, path: str | None, key: str, depth: int) -> object:
        """Return a value as JSON data. With a `path`, its attributes become parts of their own."""
        self._left -= 1
        kind = type(value)  # `isinstance` would ask a lazy proxy for its class
        if value is None or kind is bool or kind is float:
            return value
        if (single := self._single(value, kind, key, depth)) is not None:
            return single
        if self._left < 0 or depth > _MAX_DEPTH:
            return kind.__name__
        if issubclass(kind, (dict, frozendict, types.MappingProxyType, *_SEQUENCES, set, frozenset)):
            return self._collection(value, path, depth + 1)
        if issubclass(kind, _BUILT_IN_METHODS) and (bound := _bound(value)) is not None:
            return [bound[0], self._plain(bound[1], path, key, depth)]
        if issubclass(kind, type | types.FunctionType | types.BuiltinFunctionType | types.ModuleType):
            return self._reference(value, path, in_collection=depth > 0)
        attributes = self._attributes(value)
        if path is None:
            inside = {name: self._plain(item, None, name, depth + 1) for name, item in attributes.items()}
            return [kind.__qualname__, inside]
        for name, item in attributes.items() if self._once(value) else ():
            self._setting(f"{path}.{name}", item)
        return kind.__qualname__

    def _single(self, value: Any, kind: type, key: str, depth: int) -> object:
        """Return a text, a number or the like as JSON data, and None for anything else."""
        if kind is int:
            return hex(value)
        if issubclass(kind, enum.Enum):
            return [kind.__name__, value.name, as_literal(value.value)]
        if issubclass(kind, str):
            if len(value) > 500:
                return [sampled(value)]
            self._files.see(str.__str__(value), may_be_folder=not depth)
            return [mask_value(str.__str__(value), key)]  # so a new API key is no change
        if issubclass(kind, bytes | bytearray):
            return sampled(value)
        if kind is re.Pattern:
            return [repr(value.pattern), value.flags]
        if issubclass(kind, pathlib.PurePath):
            self._files.see(str(value))
            return value.name
        if kind.__name__ in ("URL", "AnyUrl", "HttpUrl") and not is_users_module(kind.__module__):
            return _URL_CREDENTIALS.sub("", str(value))
        return (
            str(value) if kind is datetime.date or issubclass(kind, _KNOWN_BY_TEXT) else _array(value, kind)
        )

    def _collection(self, value: Any, path: str | None, depth: int) -> object:
        size = len(value)
        if isinstance(value, set | frozenset):
            members = value if size <= MAX_ITEMS else ()  # a sample would differ between processes
            return [size, sorted(digest(as_literal(member)) for member in members)]
        step = -(-size // MAX_ITEMS) or 1
        pairs = value.items() if isinstance(value, Mapping) else zip(itertools.repeat(None), value)
        items: list[object] = [size]
        for at, (key, item) in enumerate(list(itertools.islice(pairs, 0, MAX_ITEMS * 200, step))):
            if self._left < 0:
                break
            place = f"{path}[#{at}]" if path and size <= _MAX_NAMED_ITEMS else None
            items.append([as_literal(key), self._plain(item, place, key if type(key) is str else "", depth)])
        return items

    def _reference(self, value: Any, path: str | None, in_collection: bool) -> object:
        """Return the name of a function, class or module, and visit it later."""
        if isinstance(value, types.ModuleType):
            return value.__name__
        if self._once(value):
            visit = self._class if isinstance(value, type) else functools.partial(self._function, path=path)
            self._code.append(lambda: visit(value))
        described = in_collection and is_users_module(value.__module__)  # a tool's docstring is a prompt
        return [value.__name__, inspect.cleandoc(value.__doc__ or "") if described else None]

    def _attributes(self, value: Any) -> dict[str, object]:
        """Return the attributes of an object that are settings."""
        kind = type(value)
        if kind is types.MethodType:
            return {"method": value.__func__, "self": value.__self__}
        if issubclass(kind, functools.partial):
            return {"func": value.func, "args": value.args, **value.keywords}
        if kind is Template:
            return {"strings": value.strings, "values": value.values}
        if kind in _GETTERS:
            return {"arguments": value.__reduce__()}
        own = [base for base in kind.__mro__ if is_users_module(base.__module__)]
        if own and self._once(kind):
            self._class(kind)
        if any(base.__module__.startswith("dspy.") for base in kind.__mro__) and self._once(
            sys.modules["dspy"]
        ):
            settings = getattr(sys.modules["dspy"], "settings", None)  # its programs' model is usually global
            self._setting("dspy.settings.lm", getattr(settings, "lm", None))
        return _settings_of(value, own)

    def _class(self, kind: type) -> None:
        if fields := vars(kind).get("__pydantic_fields__"):  # with the docstring, a model is shown these
            shown = [
                (n, str(f.annotation), f.description, f.default, f.json_schema_extra)
                for n, f in fields.items()
            ]
            self._setting(kind.__name__, [kind.__doc__, shown])
        for base in kind.__mro__:
            if not is_users_module(base.__module__) or not self._once(base.__mro__):
                continue
            for name, member in _members(base).items():
                if isinstance(member, types.FunctionType):
                    self._reference(member, None, False)
                else:
                    self._setting(f"{base.__name__}.{name}", member)

    def _function(self, function: object, path: str | None) -> None:
        if not isinstance(function, types.FunctionType):
            return
        code, wrapped = function.__code__, vars(function).get("__wrapped__")
        is_subject = function is self._subject
        if is_users_file(code.co_filename) and "__create_fn__" not in code.co_qualname:  # not by `dataclass`
            name = "code" if is_subject else f"{code.co_qualname.rpartition('<locals>.')[2]}()"
            self.parts[self._free(name)] = _code_digest(code)
            self.fixed.update([name] if "<lambda>" not in name else [])
            self._reached_by(function)
        elif wrapped is not None:
            self._subject = wrapped if is_subject else self._subject
            self._plain(wrapped, path, "", 0)
        else:  # a library's function is known by what it was made with
            made_with = _enclosed(function)
            ours = function.__module__.startswith("agenteval_nb.")
            for name, value in made_with.items():
                if ours or callable(value) or _LIBRARY_SETTING.fullmatch(name) or "runnable" in name:
                    self._setting(f"{path or function.__name__}.{name}", value)

    def _reached_by(self, function: types.FunctionType) -> None:
        code, scope = function.__code__, function.__globals__
        facts = facts_of(code)
        self._spelled |= facts.texts
        self.updated |= facts.updated
        cells = dict(zip(code.co_freevars, function.__closure__ or ()))
        for name, value in _enclosed(function).items():
            self._variable(cells[name], name, value, facts.updated, facts.names)
        for name in (name for name in facts.variables if name in scope):
            self._variable(scope, name, scope[name], facts.updated, facts.names)
        defaults = zip(code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1])
        for name, value in (*defaults, *(function.__kwdefaults__ or {}).items()):
            self._setting(name, value)
        for text in sorted(facts.texts):
            self._files.see(text)
            if text in os.environ and not facts.names.isdisjoint(("environ", "getenv")):
                self._variable(os.environ, f"os.environ[{text!r}]", os.environ[text], (), ())
        for module in facts.imports:
            if (path := users_module_file(module)) is not None:
                self.parts[f"import {module}"] = sampled(pathlib.Path(path).read_bytes())

    def _variable(
        self, holder: object, name: str, value: object, updated: Collection[str], names: Iterable[str]
    ) -> None:
        with contextlib.suppress(Exception):  # the agent may never come to need that import
            value = imported(value)
        if type(value) is types.ModuleType:
            held = vars(value) if is_users_module(value.__name__) and name.count(".") < 3 else {}
            for attribute in sorted(held.keys() & names):
                self._variable(held, f"{name}.{attribute}", held[attribute], (), names)
        elif (id(holder), name.rpartition(".")[2]) not in self._variables:
            self._variables.add((id(holder), name.rpartition(".")[2]))
            if name in updated:
                self.parts[self._free(name)] = STATE
            elif issubclass(type(value), type | types.FunctionType) and value.__name__ == name:  # type: ignore[attr-defined]
                self._reference(value, name, False)
            elif name != "__class__":
                self.fixed.update([name] if type(value) is str and name.isidentifier() else [])
                self._setting(name, value)


def _bound(method: Any) -> tuple[str, object] | None:
    """Return the name and the object of a built-in method, such as `TEMPLATE.format`. None for a function."""
    owner = method.__self__
    return None if owner is None or type(owner) is types.ModuleType else (method.__name__, owner)


def _enclosed(function: types.FunctionType) -> dict[str, object]:
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # a cell that is still empty
            values[name] = cell.cell_contents
    return values


def _settings_of(value: object, own: list[type]) -> dict[str, object]:
    """Return the attributes of an object that are settings. `own` are its classes that the user wrote."""
    kind = type(value)
    cached = {
        n for base in kind.__mro__ for n, m in vars(base).items() if type(m) is functools.cached_property
    }
    held = {name: item for name, item in attributes_of(value).items() if name not in cached}
    if type(wrapped := inspect.getattr_static(value, "__wrapped__", None)) is types.FunctionType:
        held["function"] = wrapped
    if kind.__module__.startswith("agenteval_nb."):
        return {name: held[name] for name in held if name[0] != "_" and name not in _NOT_SETTINGS}
    inherited = {base.__module__ for base in kind.__mro__ if base not in own}
    if issubclass(kind, _ALL_SETTINGS) or (own and inherited <= {"builtins", "abc", "typing"}):
        return held
    if not own and "<locals>" in kind.__qualname__:  # a class that a decorator made for one tool
        held = _members(kind) | held
    wanted = {name for base in own for name in _declared(base)}
    wanted.update(["messages"] if "Template" in kind.__name__ else [])  # elsewhere they are a history
    return {name: held[name] for name in held if name in wanted or _LIBRARY_SETTING.fullmatch(name)}


def _members(kind: type) -> dict[str, object]:
    """Return the functions and constants that a class itself defines."""
    members: dict[str, object] = {}
    member: Any
    for name, member in list(vars(kind).items()):
        member = member.fget if type(member) is property else member
        member = member.func if type(member) is functools.cached_property else member
        member = member.__func__ if type(member) in (staticmethod, classmethod) else member
        internal = name.startswith(("__", "_abc_")) and name not in ("__init__", "__call__")
        if not internal and not inspect.isdatadescriptor(member):
            members[name] = member
    return members


def _declared(kind: type) -> set[str]:
    """Return the names that a class annotates, or that its methods use."""
    methods = [member for member in vars(kind).values() if isinstance(member, types.FunctionType)]
    fields = vars(kind).get("__pydantic_fields__") or vars(kind).get("__dataclass_fields__") or ()
    inherited = {name for base in kind.__bases__ for name in getattr(base, "__pydantic_fields__", ())}
    return (set(fields) - inherited).union(*(facts_of(method.__code__).names for method in methods))


def _array(value: Any, kind: type) -> object:
    """Return the shape and a sample of a NumPy array or a pandas table, and None for anything else."""
    numpy, pandas = if_imported("numpy"), if_imported("pandas")
    if pandas and issubclass(kind, pandas.DataFrame | pandas.Series):
        rows = value.iloc[:: value.size // MAX_ITEMS + 1]
        return [value.shape, str(list(getattr(value, "columns", ()))), _array(rows.to_numpy(), numpy.ndarray)]  # type: ignore[union-attr]
    if numpy and issubclass(kind, numpy.ndarray | numpy.generic):
        return [value.shape, as_literal(tuple(value.flat[:: value.size // MAX_ITEMS + 1].tolist()))]
    return None
