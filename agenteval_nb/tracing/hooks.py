"""Hooks on other libraries, which are in place only while a run or a monitor needs them.

No library is imported for the sake of a hook. One that is imported during a run is hooked as it loads.
"""

import contextlib
import functools
import importlib.util
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

from .._util.errors import warn_once
from .._util.introspect import if_imported

# Hooks a library, and puts what removes the hook on the stack.
Install = Callable[[ModuleType, contextlib.ExitStack], None]

_registered: dict[str, list[Install]] = {}
_installed: set[tuple[str, Install]] = set()
_undo = contextlib.ExitStack()
_holders = 0
_lock = threading.RLock()


def register(module: str, install: Install) -> None:
    """Have a library hooked whenever it is imported and the hooks are in place."""
    with _lock:
        _registered.setdefault(module, []).append(install)
    if _holders:
        _hook_if_imported(module)


def patch(undo: contextlib.ExitStack, owner: object, name: str, wrap: Callable[[Any], Any]) -> None:
    """Replace a method with `wrap(method)` until `undo` is closed. A method that is absent is left so."""
    original = vars(owner).get(name)
    if original is None:
        return

    def unbound(instance: object, /, *args: object, **kwargs: object) -> object:
        """Other libraries' patches may be descriptors that work only once they are bound."""
        return original.__get__(instance, type(instance))(*args, **kwargs)

    is_plain = type(original) is FunctionType or not isinstance(owner, type)
    replacement = functools.wraps(original)(wrap(original if is_plain else unbound))
    setattr(owner, name, replacement)

    def restore() -> None:
        if vars(owner).get(name) is replacement:  # or else another library's patch would be lost
            setattr(owner, name, original)

    undo.callback(restore)


@contextlib.contextmanager
def installed() -> Iterator[None]:
    """Keep the hooks in place. They are removed when the last such block in the process ends."""
    global _holders
    try:
        with _lock:
            _holders += 1
            if _FINDER not in sys.meta_path:
                sys.meta_path = [_FINDER, *sys.meta_path]  # a new list, since imports may be reading the old
        for module in list(_registered):
            _hook_if_imported(module)
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders and not sys.is_finalizing():
                sys.meta_path = [finder for finder in sys.meta_path if finder is not _FINDER]
                _installed.clear()
                _undo.close()


def _hook_if_imported(name: str) -> None:
    with contextlib.suppress(ImportError):
        if module := if_imported(name):
            _hook(name, module)


def _hook(name: str, module: ModuleType) -> None:
    with _lock:
        for install in _registered[name]:
            if _holders and (name, install) not in _installed:
                _installed.add((name, install))
                try:
                    install(module, _undo)
                except Exception as error:
                    warn_once(f"Calls made through {name} cannot be recorded", error)


class _HookingLoader(Loader):
    """Stands in for a module's loader until the module runs, and hooks it afterwards."""

    def __init__(self, spec: ModuleSpec, loader: Loader) -> None:
        self._spec, self._loader = spec, loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._loader.create_module(spec)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = vars(module)["__loader__"] = self._loader
        self._loader.exec_module(module)
        _hook(self._spec.name, module)


class _Finder:
    """Notices the import of a library that has hooks."""

    def __init__(self) -> None:
        self._asking: set[tuple[int, str]] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        key = (threading.get_ident(), name)
        if name not in _registered or key in self._asking or name in sys.modules:
            return None
        self._asking.add(key)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._asking.discard(key)
        if spec is not None and spec.loader is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _HookingLoader(spec, spec.loader)
        return spec


_FINDER = _Finder()


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
