"""The variants of a sweep: each combination of a grid's values, with a name that stays as the grid grows."""

import functools
import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from .._util.async_calls import name_of, signature_of
from .._util.errors import OptionError, suggestion
from .._util.secrets import mask_config
from .._util.values import digest, jsonable, to_text
from ..store.redact.rewrite import marked
from ..store.redact.run import hide_personal

Grid = Mapping[str, Iterable[object] | Mapping[str, object]]
MAX_VARIANTS = 500
_LONGEST_LABEL = 40


class Variant(NamedTuple):
    """One agent of a sweep.

    Attributes:
        settings: What `make_agent` is given.
        labels: The name of each of those values.
        build: Returns the agent.
    """

    name: str
    settings: dict[str, object]
    labels: dict[str, str]
    build: Callable[[], object]


def variants_of(
    agents: Callable[..., object] | Mapping[str, object], grid: Grid | None, redact: bool
) -> list[Variant]:
    """Return the variants that `sweep`'s arguments describe, without building any."""
    if isinstance(agents, Mapping):
        if grid is not None:
            raise OptionError("grid= is for a function that makes an agent, not for a dict of agents.")
        if not agents or not all(isinstance(name, str) and name for name in agents):
            raise OptionError("A dict of agents needs at least one, each under a name that is text.")
        _refuse_too_many(len(agents))
        return [
            Variant(_shown("", name, redact), {}, {}, functools.partial(agents.__getitem__, name))
            for name in agents
        ]
    if not callable(agents):
        raise OptionError(
            f"sweep takes a function that makes an agent, or a dict of names to agents, but got a "
            f"{type(agents).__name__}."
        )
    if not isinstance(grid, Mapping) or not grid or not all(isinstance(key, str) for key in grid):
        raise OptionError(
            f'grid must give each setting its values, as {{"model": ["a", "b"]}}, but is {grid!r}.'
        )
    _refuse_unknown_settings(agents, list(grid))
    values = {key: _labelled(key, given, redact) for key, given in grid.items()}
    _refuse_too_many(math.prod(map(len, values.values())))
    variants = []
    for chosen in itertools.product(*values.values()):
        labels = dict(zip(values, chosen))
        settings = {key: values[key][label] for key, label in labels.items()}
        name = ", ".join(f"{key}={label}" for key, label in labels.items())
        variants.append(Variant(name, settings, labels, functools.partial(agents, **settings)))
    return variants


def _refuse_too_many(count: int) -> None:
    if count > MAX_VARIANTS:
        raise OptionError(f"A sweep can have {MAX_VARIANTS} variants, but this one has {count:,}.")


def _refuse_unknown_settings(make_agent: Callable[..., object], keys: list[str]) -> None:
    try:
        signature = signature_of(make_agent)
    except TypeError, ValueError:  # a built-in that does not tell
        return
    parameters = signature.parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    for key in keys:
        if key not in parameters and not takes_any:
            raise OptionError(
                f"{name_of(make_agent)} does not take the setting {key!r}.{suggestion(key, parameters)} "
                f"It takes: {', '.join(parameters) or 'none'}."
            )
    try:
        signature.bind(**dict.fromkeys(keys))
    except TypeError as error:
        raise OptionError(
            f"{name_of(make_agent)} cannot be called with the grid's settings: {error}."
        ) from None


def _labelled(key: str, given: object, redact: bool) -> dict[str, object]:
    """Return a setting's values by name."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise OptionError(
            f"grid[{key!r}] must be a list of values, or a dict of names to values, but is {given!r}."
        )
    if isinstance(given, Mapping):
        named = [(_shown(key, str(label), redact), value) for label, value in given.items()]
    else:
        named = [(_label(key, value, redact), value) for value in given]
        named.sort(key=lambda pair: pair[0] if isinstance(given, set | frozenset) else "")
    if not named:
        raise OptionError(f"grid[{key!r}] has no values.")
    labels = [label for label, _ in named]
    if repeated := next((label for label in labels if labels.count(label) > 1), None):
        raise OptionError(
            f"grid[{key!r}] has two values that would both be called {repeated!r}. Remove one, or name them "
            'with a dict, such as {"first": ..., "second": ...}.'
        )
    return dict(named)


def _shown(key: str, text: str, redact: bool) -> str:
    """Return a name, without personal data if the runs are to have none."""
    return marked(text, hide_personal(text, key)) if redact else text


def _label(key: str, value: object, redact: bool) -> str:
    """Return a value as short text on one line. Text that had to be changed ends in a digest of it."""
    if inspect.isroutine(value) or inspect.isclass(value):
        return name_of(value)
    plain = mask_config({key: jsonable(value)})[key]
    text = _shown(key, "None" if plain is None else to_text(plain), redact)
    line = " ".join(text.split())
    if line == text and 0 < len(text) <= _LONGEST_LABEL:
        return text
    return f"{line[: _LONGEST_LABEL // 2].rstrip()}…{digest(text)[:4]}"
