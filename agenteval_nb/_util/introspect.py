"""Looking into users' code and objects without calling any of it."""

import contextlib
import dis
import functools
import importlib.machinery
import itertools
import os
import sys
import types
from collections.abc import Iterator
from typing import NamedTuple

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_STANDARD = os.path.dirname(os.__file__) + os.sep
_INSTALLED = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
_WRITTEN_OUT = (str, bytes, int, float, complex, type(None))
_KEEPS_LINE = ("STORE_NAME", "__firstlineno__")  # of a class
_ADDING = frozenset({"append", "appendleft", "extend", "add"})


def is_users_file(path: str) -> bool:
    """Whether code from this file, or notebook cell, is not part of Python or of an installed package."""
    return not path.startswith((_PACKAGE, _STANDARD, "<frozen")) and not any(
        map(path.__contains__, _INSTALLED)
    )


def is_users_module(name: object) -> bool:
    """Whether a module, such as a class's `__module__`, is the user's own."""
    if name == "__main__" or not isinstance(name, str) or name not in sys.modules:
        return True
    path = getattr(sys.modules[name], "__dict__", {}).get("__file__")
    return is_users_file(path) if path else name.partition(".")[0] not in sys.stdlib_module_names


def users_module_file(name: str) -> str | None:
    """Return the file of a module of the user's own, whether or not it has been imported."""
    spec, folders = None, None
    for part in name.split("."):
        spec = importlib.machinery.PathFinder.find_spec(part, folders)
        if spec is None:
            return None
        folders = list(spec.submodule_search_locations or ())
    return spec.origin if spec and spec.origin and is_users_file(spec.origin) else None


def if_imported(name: str) -> types.ModuleType | None:
    """Return a module that something has imported, waiting for a thread that is still doing so."""
    return importlib.import_module(name) if sys.modules.get(name) else None


def imported(value: object) -> object:
    """Return what a `lazy import` stands for, and any other value as it is."""
    return value.resolve() if type(value) is types.LazyImportType else value


def attributes_of(value: object) -> dict[str, object]:
    """Return what an object holds in its `__dict__` and its slots. No property is called."""
    found: dict[str, object] = {}
    with contextlib.suppress(AttributeError, TypeError):
        found.update(object.__getattribute__(value, "__dict__"))
    for kind in type(value).__mro__:
        for name, slot in vars(kind).items() if "__slots__" in vars(kind) else ():
            if isinstance(slot, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):
                    found[name] = slot.__get__(value)
    for name in ("__pydantic_private__", "__pydantic_extra__"):
        if isinstance(more := found.get(name), dict):
            found.update(more)
    return {name: item for name, item in found.items() if type(name) is str and not name.startswith("__")}


class CodeFacts(NamedTuple):
    """What a function's compiled code, with that of the functions inside it, says.

    Attributes:
        variables: The global variables that it reads.
        updated: The global and enclosing variables that it assigns, or appends to.
        names: Every variable and attribute that it names.
        texts: Its short constants of text.
        imports: The modules that it imports by their full names.
    """

    variables: tuple[str, ...]
    updated: frozenset[str]
    names: frozenset[str]
    texts: frozenset[str]
    imports: tuple[str, ...]


@functools.lru_cache(maxsize=4096)
def facts_of(code: types.CodeType) -> CodeFacts:
    """Return what a function's code refers to."""
    steps = [step for each in _nested(code) for step in _steps(each)]
    updated = {name for operation, name in steps if operation in ("STORE_GLOBAL", "STORE_DEREF")}
    updated |= {
        name
        for (operation, name), (following, method) in itertools.pairwise(steps)
        if operation in ("LOAD_GLOBAL", "LOAD_DEREF") and following == "LOAD_ATTR"
        if method in _ADDING
    }
    constants = [item for _, given in steps for item in (given if type(given) is tuple else [given])]
    loaded = {text for operation, text in steps if operation == "LOAD_CONST" and type(text) is str}
    return CodeFacts(
        tuple(dict.fromkeys(str(name) for step, name in steps if step in ("LOAD_GLOBAL", "LOAD_NAME"))),
        frozenset(map(str, updated)),
        frozenset(text for text in constants if type(text) is str and text.isidentifier()),
        frozenset(text for text in loaded if len(text) <= 200),
        tuple(str(name) for operation, name in steps if operation == "IMPORT_NAME" and name),
    )


def _nested(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _nested(constant)


def _steps(code: types.CodeType) -> list[tuple[str, object]]:
    return [
        (step.opname, step.argval) for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"
    ]


def as_literal(value: object) -> object:
    """Return compiled code, or a constant, as JSON data. Comments, docstrings and layout are not in it.

    Compiled code stands for the source, which a function typed at a prompt does not keep.
    """
    if isinstance(value, types.CodeType):
        pairs = itertools.pairwise([*_steps(value), None])
        return [
            [step[0], as_literal(step[1])] for step, following in pairs if step and following != _KEEPS_LINE
        ]
    if isinstance(value, frozenset):
        return sorted(map(repr, value))
    if isinstance(value, slice):
        return ["slice", as_literal((value.start, value.stop, value.step))]
    if isinstance(value, tuple):
        return [as_literal(item) for item in value]
    return repr(value) if isinstance(value, _WRITTEN_OUT) else type(value).__name__
