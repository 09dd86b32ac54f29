"""The workers. Each runs one trial after another, and there are as many as the admission point allows."""

import asyncio
import contextvars
import queue
import threading
from collections.abc import Callable

from .._util.errors import error_line
from ..tracing.scope import CURRENT
from .agent_call import AgentCall, GivenUp
from .lifecycle import Deadline, Lifecycle


class ThreadWorkers:
    """Daemon threads that each take their next trial themselves.

    Attributes:
        finished: Set when there are no trials left, and every worker has ended.
    """

    def __init__(self, lifecycle: Lifecycle) -> None:
        self.lifecycle, self._admission = lifecycle, lifecycle.admission
        self.finished = threading.Event()
        self._lock = threading.Lock()

    def fill(self) -> None:
        """Add workers up to the admission point's limit, while there are trials for them."""
        admission = self._admission
        while (not self.lifecycle.none_left or admission.again) and admission.running < admission.limit:
            with self._lock:
                if self.finished.is_set():
                    break
                admission.running += 1
            if (call := self._next()) is None:
                break
            admission.worker_added()
            self.start(call)
        admission.tick()

    def start(self, call: AgentCall) -> None:
        """Run a call on a new worker, or in the place of one that was given up on."""
        self._spawn(self._work, call)

    def close(self) -> None:
        """Let idle threads go."""
        self._admission.close()

    def _next(self) -> AgentCall | None:
        """Return a worker's next call, or None once it has been retired."""
        if self._admission.running > self._admission.limit and self._retire(above=self._admission.limit):
            return None
        call = self.lifecycle.next_call()
        if call is None:
            self._retire(above=0)
        return call

    def _retire(self, above: int) -> bool:
        with self._lock:
            if self._admission.running <= above:
                return False
            self._admission.running -= 1
            if self.lifecycle.none_left and not self._admission.running:
                self.finished.set()
        return True

    def _spawn(self, work: Callable[[AgentCall | None], None], call: AgentCall | None) -> None:
        def guarded() -> None:
            try:
                work(call)
            except GivenUp:
                pass
            except BaseException as error:
                self.lifecycle.state.cancel(f"a worker failed with {error_line(error)}")

        threading.Thread(target=guarded, name="agenteval-worker", daemon=True).start()

    def _work(self, call: AgentCall | None) -> None:
        me, fresh_context, run = (
            threading.current_thread(),
            self.lifecycle.context.copy,
            self.lifecycle.run_on_thread,
        )
        while call is not None:
            call.worker = me
            call = fresh_context().run(run, call) or self._next()


class TaskWorkers(ThreadWorkers):
    """Workers for an async agent: each trial is a task, which starts its worker's next as it ends.

    Users' scorers and teardowns may block, so they run on threads.
    """

    def __init__(self, lifecycle: Lifecycle) -> None:
        super().__init__(lifecycle)
        self._finish_on_loop = lifecycle.job.pipeline.quick and lifecycle.job.environment is None
        self._to_finish: queue.SimpleQueue[tuple[Deadline, contextvars.Context] | None] = queue.SimpleQueue()
        self._idle_threads = threading.Semaphore(0)

    def start(self, call: AgentCall) -> None:
        if call.stage < 0:
            loop = self.lifecycle.loop.get()
            loop.call_soon_threadsafe(self._launch, loop, self.lifecycle.watch(call))
        else:
            self._finish_on_thread(call, self.lifecycle.context.copy())

    def close(self) -> None:
        super().close()
        self._to_finish.put(None)

    def _launch(self, loop: asyncio.AbstractEventLoop, waiting: Deadline) -> None:
        waiting[0].worker = loop.create_task(self._run(loop, waiting), context=self.lifecycle.context.copy())

    async def _run(self, loop: asyncio.AbstractEventLoop, waiting: Deadline) -> None:
        lifecycle, call = self.lifecycle, waiting[0]
        CURRENT.set(call)
        call.on_loop = True
        try:
            lifecycle.go_on(waiting)
            await lifecycle.answer(call)
            following = call.next_try
            call.on_loop, call.worker = False, None  # the task's context holds the call, which makes a cycle
            if following is None and not self._finish_on_loop:
                return self._finish_on_thread(call, contextvars.copy_context())
            if following is None:
                lifecycle.finish(call)
                following = self._next()
            if following is not None and following.stage < 0:
                self._launch(loop, lifecycle.watch(following))
            elif following is not None:
                self.start(following)
        except GivenUp:
            pass
        except BaseException as error:
            if not call.given_up:
                lifecycle.state.cancel(f"a worker failed with {error_line(error)}")

    def _finish_on_thread(self, call: AgentCall, context: contextvars.Context) -> None:
        self._to_finish.put((self.lifecycle.watch(call), context))
        if not self._idle_threads.acquire(blocking=False):
            self._spawn(self._work, None)

    def _work(self, _: AgentCall | None) -> None:
        while (job := self._to_finish.get()) is not None:
            waiting, context = job
            waiting[0].worker = threading.current_thread()
            self.lifecycle.go_on(waiting)
            context.run(self.lifecycle.run_on_thread, waiting[0])
            self._idle_threads.release()
            if (following := self._next()) is not None:
                self.start(following)
        self._to_finish.put(None)
