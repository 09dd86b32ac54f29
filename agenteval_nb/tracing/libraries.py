"""The libraries whose calls are recorded with no set-up."""

import contextlib
from functools import partial
from types import ModuleType

from . import hooks
from .executors import hook_anyio, hook_executor, hook_multiprocessing
from .hooks import register
from .http import httpx_hook
from .processes import hook_process
from .scope import capturing
lazy from .http import aiohttp_hook
lazy from .langchain import AgentEvalCallback


def installed() -> contextlib.AbstractContextManager[None]:
    """Keep the hooks in place for the length of a block, in any process that has imported this module."""
    return hooks.installed()


def _hook_aiohttp(module: ModuleType, undo: contextlib.ExitStack) -> None:
    aiohttp_hook.install(undo)


class _LangChainCallback:
    """LangChain asks this, as it would a context variable, for a callback to add to each of its runs."""

    def __init__(self) -> None:
        self._callback: object = None

    def get(self) -> object:
        if capturing("step") is None:
            return None
        if self._callback is None:
            self._callback = AgentEvalCallback()
        return self._callback


def _hook_langchain(module: ModuleType, undo: contextlib.ExitStack) -> None:
    variable = _LangChainCallback()
    module.register_configure_hook(variable, inheritable=True)

    def remove() -> None:  # LangChain has no public way. Left in place, the hook is idle outside runs.
        hooks = getattr(module, "_configure_hooks", [])
        hooks[:] = [hook for hook in hooks if hook[0] is not variable]

    undo.callback(remove)


register("httpx", httpx_hook.install)
register("httpx2", httpx_hook.install)
register("aiohttp", _hook_aiohttp)
register("langchain_core.tracers.context", _hook_langchain)
register("concurrent.futures.thread", partial(hook_executor, "ThreadPoolExecutor", installed))
register("concurrent.futures.process", partial(hook_executor, "ProcessPoolExecutor", installed))
register("anyio._backends._asyncio", hook_anyio)
register("multiprocessing.pool", partial(hook_multiprocessing, installed))
register("multiprocessing.process", partial(hook_process, installed))
