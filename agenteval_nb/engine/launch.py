"""Starting a job, in this process or on an executor."""

from __future__ import annotations

import asyncio

from .ledger import Ledger
from .watchdog import start_here


def start_run(ledger: Ledger, loop: asyncio.AbstractEventLoop | None = None) -> None:
    """Start a ledger's job, and return at once. `loop` is as for `start_here`."""
    if ledger.job.shipment is None:
        start_here(ledger, loop)
    else:
        from .cluster import start_on_cluster

        start_on_cluster(ledger, ledger.job.shipment)
