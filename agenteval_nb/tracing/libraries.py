"""The libraries whose calls are recorded with no set-up."""

from __future__ import annotations

from . import executors
from .hooks import installed, register
from .http import httpx_hook

__all__ = ["installed"]

register("httpx", httpx_hook.install)
register("httpx2", httpx_hook.install)
register("concurrent.futures.thread", executors.hook_thread_pools)
