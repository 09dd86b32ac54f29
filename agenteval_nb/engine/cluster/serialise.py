"""Getting a job to an executor's workers, or saying beforehand why it cannot go."""

import annotationlib
import concurrent.futures
import dataclasses
import inspect
import io
import linecache
import marshal
import os
import types
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import cloudpickle

from ..._util.async_calls import name_of
from ..._util.errors import OptionError, error_line
from ..._util.introspect import imported
from ...scorers.arguments import NamedScorer
from ..job import Job
from .batches import receive, restore_code

if TYPE_CHECKING:
    from distributed import Client


@dataclasses.dataclass(frozen=True)
class SerialisedJob:
    """A job as workers are sent it, and the executor that they belong to.

    Attributes:
        slots: How many batches the executor can run at once.
        client: The Dask client, if it is one.
    """

    executor: concurrent.futures.Executor
    slots: int
    key: str
    job: bytes | Job
    client: Client | None = None


def serialise(job: Job, executor: Any) -> SerialisedJob:
    """Pickle a job, and have one worker load it.

    Raises:
        OptionError: If `executor` is not one, or the job cannot be pickled or loaded.
    """
    on_dask = hasattr(executor, "get_executor") and not executor.asynchronous
    if not on_dask and not isinstance(executor, concurrent.futures.Executor):
        raise OptionError(
            f"executor must be a sync Dask Client or a concurrent.futures.Executor, but is {executor!r}."
        )
    if on_dask and executor.status != "running":
        raise OptionError(f"The executor cannot be used: the Dask client is {executor.status}.")
    bare = dataclasses.replace(job, answered=(), finished=(), spent=0.0, group=None)
    key = os.urandom(8).hex()
    sent = bare if isinstance(executor, concurrent.futures.ThreadPoolExecutor) else _pickled(bare)
    try:
        # Dask runs equal calls only once unless they are marked impure.
        pool = executor.get_executor(pure=False) if on_dask else executor
        slots = sum(executor.nthreads().values()) if on_dask else getattr(executor, "_max_workers", None)
        # A cluster that has no worker yet gets its batches all the same, and runs them when one comes.
        problem = None if slots == 0 else pool.submit(receive, key, sent).result()
    except Exception as error:
        raise OptionError(f"The executor cannot be used: {error_line(error)}") from error
    if problem is not None:
        raise OptionError(
            f"A worker could not load the agent or a scorer: {problem}. Install that module on the workers, "
            "or send it along with cloudpickle.register_pickle_by_value(module)."
        )
    return SerialisedJob(pool, slots or os.cpu_count() or 1, key, sent, executor if on_dask else None)


class _Pickler(cloudpickle.Pickler):
    """Keeps the file names and source of code that goes by value, so that tracebacks read as they do here."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._copies: dict[types.FunctionType, types.FunctionType] = {}

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, types.FunctionType) and _names_the_unimported(value):
            return _same, (self._copies.setdefault(value, _with_annotations_as_text(value)),)
        if isinstance(value, types.CodeType):
            return restore_code, (marshal.dumps(value), linecache.getlines(value.co_filename))
        if type(value) is annotationlib.ForwardRef:  # it holds its whole scope
            return annotationlib.ForwardRef, (value.__forward_arg__,)
        if type(value) is types.LazyImportType:
            return _same, (imported(value),)
        return super().reducer_override(value)


def _same[T](value: T) -> T:
    return value


def _names_the_unimported(function: types.FunctionType) -> bool:
    """Whether a function has annotations that only a type checker can read. cloudpickle evaluates them."""
    try:
        annotationlib.get_annotations(function)
    except NameError, ImportError:
        return True
    return False


def _with_annotations_as_text(function: types.FunctionType) -> types.FunctionType:
    parts = (function.__defaults__, function.__closure__, function.__kwdefaults__)
    copy = types.FunctionType(function.__code__, function.__globals__, function.__name__, *parts)
    copy.__module__, copy.__qualname__, copy.__doc__ = (
        function.__module__,
        function.__qualname__,
        function.__doc__,
    )
    copy.__dict__ = function.__dict__
    copy.__annotations__ = annotationlib.get_annotations(function, format=annotationlib.Format.STRING)
    return copy


def _pickled(job: Job) -> bytes:
    try:
        _Pickler(sink := io.BytesIO()).dump(job)
        return sink.getvalue()
    except Exception as error:
        culprit = next((words for words, part in _parts(job) if not _can_pickle(part)), "the run")
        raise OptionError(
            f"{culprit[0].upper()}{culprit[1:]} cannot be sent to workers ({error_line(error)}). "
            "Make clients, locks and open files inside the function that uses them."
        ) from error


def _can_pickle(value: object) -> bool:
    try:
        _Pickler(io.BytesIO()).dump(value)
    except Exception:
        return False
    return True


def _parts(job: Job) -> Iterator[tuple[str, object]]:
    """Yield what a job holds of the user's, with the things that each refers to before itself."""
    scoring = job.pipeline.scoring
    scorers = [each.scorer if isinstance(each, NamedScorer) else each for each in scoring.scorers]
    owners = [
        ("the agent", job.agent and job.agent.function),
        ("the environment", job.environment),
        *(("the scorer", each) for each in scorers),
    ]
    for role, owner in owners:
        label = f"{role} {getattr(owner, 'name', None) or name_of(owner)}"
        if inspect.isfunction(owner):
            captured = inspect.getclosurevars(owner)
            held = {**captured.nonlocals, **captured.globals}
        else:
            held = getattr(owner, "__dict__", {})
        if not _can_pickle(owner):
            yield from ((f"{label} uses `{name}` ({type(v).__name__}), which", v) for name, v in held.items())
            yield label, owner
    yield from [("extract", scoring.extract), ("the registry", scoring.registry), ("a case", job.cases)]
    yield "the user simulator or trace adapter", job.agent
