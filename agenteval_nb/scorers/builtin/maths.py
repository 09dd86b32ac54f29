"""Comparing mathematical answers through math-verify, in worker processes that a deadline can kill."""

import atexit
import contextlib
import functools
import importlib.util
import json
import os
import subprocess
import sys
import threading
from pathlib import Path

from ..._util.errors import MissingDependency
from ..._util.values import quote
from ...model.score import Score
from ..free_text import after_reasoning, plain_prose
from .matching import as_text, has_reference

DEADLINE = 10.0
_START_DEADLINE = 120.0
_MAX_WORKERS = min(4, os.cpu_count() or 1)


@functools.cache
def require_math_verify() -> None:
    """Raise `MissingDependency` unless math-verify is installed. It is imported only by the workers."""
    if importlib.util.find_spec("math_verify") is None:
        raise MissingDependency('math_match needs math-verify. Install it: pip install "agenteval-nb[math]"')


class _Worker:
    """One process that runs `math_worker.py`."""

    def __init__(self) -> None:
        command = [sys.executable, "-P", str(Path(__file__).with_name("math_worker.py"))]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True, env=environment
        )
        if not self.exchange("", _START_DEADLINE):
            raise RuntimeError("math-verify could not be started. Try `import math_verify` to see why.")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def exchange(self, request: str, seconds: float) -> str:
        """Return the reply to a request. If none comes in time, kill the process and return nothing."""
        process, reply = self._process, ""
        assert process.stdin and process.stdout
        timer = threading.Timer(seconds, process.kill)
        timer.daemon = True
        timer.start()
        try:
            with contextlib.suppress(OSError):
                process.stdin.write(request)
                process.stdin.flush()
                reply = process.stdout.readline()
        finally:
            timer.cancel()
            if not reply:  # also after an interrupt, so that a late reply cannot answer the next request
                self.close()
        return reply

    def close(self) -> None:
        with contextlib.suppress(OSError), self._process:
            self._process.kill()


class _Pool:
    """Starts workers as they are needed, and keeps the idle ones."""

    def __init__(self) -> None:
        self._idle: list[_Worker] = []
        self._free = threading.Semaphore(_MAX_WORKERS)

    def ask(self, request: str, seconds: float) -> str:
        with self._free:
            try:
                while not (worker := self._idle.pop()).alive:
                    worker.close()
            except IndexError:
                worker = _Worker()
            reply = worker.exchange(request, seconds)
            if reply:
                self._idle.append(worker)
            return reply

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


@functools.cache
def _pool(process_id: int) -> _Pool:
    """A forked process has a pool of its own, since it must not share pipes with its parent."""
    pool = _Pool()
    atexit.register(lambda: pool.close() if os.getpid() == process_id else None)
    return pool


@functools.lru_cache(maxsize=4096)
def _compare(output: str, reference: str) -> tuple[bool, str]:
    """Return whether an output has the reference's value, and what was taken as its answer."""
    if output == reference:
        return True, output
    reply = _pool(os.getpid()).ask(json.dumps([output, reference, DEADLINE]) + "\n", DEADLINE)
    if not reply:
        raise TimeoutError(
            f"{quote(output[-120:])} was not compared with {quote(reference)} within {DEADLINE:g} s"
        )
    same, taken = json.loads(reply)
    if same is None:
        raise ValueError(f"the reference {quote(reference)} cannot be read as mathematics")
    return same, taken or output[-120:]


def math_score(output: object, expected: object) -> Score:
    """Return the score of `math_match`, with what was taken as the answer."""
    require_math_verify()
    if not has_reference(expected, False):
        return Score.skip("math_match", "does not apply")
    reply, same, taken = plain_prose(as_text(after_reasoning(output))), False, ""
    for option in expected if isinstance(expected, list) else [expected]:
        # A worked solution, as GSM8K has, ends in its answer.
        reference = plain_prose(as_text(option)).rpartition("####")[2].strip()
        if reply and not same:
            same, taken = _compare(reply, reference)
    return Score("math_match", float(same), explanation=f"expected {quote(expected)}, got {quote(taken)}")


def math_match(output: object, expected: object) -> bool | None:
    r"""Whether an output's final answer has the reference's value, or None if there is no reference.

    Either may be LaTeX or plain text, and the output may be a whole solution. A list holds alternatives.
    A comparison that takes over ten seconds is stopped: it is False here, and a scorer error in a run.
    Needs the extra `math`.
    """
    try:
        score = math_score(output, expected)
    except TimeoutError:
        return False
    return None if score.skipped else score.passed
