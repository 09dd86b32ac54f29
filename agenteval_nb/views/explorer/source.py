"""The data side of an explorer: a request goes in and a JSON reply comes out, whatever carries them."""

import json
import threading
from collections.abc import Callable, Collection
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
import pydantic

from ..._util.errors import AgentEvalError, InputError, suggestion
from ..document import Document, Facts, Headline, Paragraph, Title
from ..html import render_html
from ..words import excerpt
from .replies import Header, Page, Refusal, Reply, Report, Request
from .view_list import Kind

PAGE_SIZE = 50
MAX_CHOICES = 1000

Offset = Annotated[int, pydantic.Field(ge=0)]
TrialId = Annotated[int, pydantic.Field(ge=0, lt=2**63)]


def operation[F: Callable[..., Reply]](method: F) -> F:
    """Let requests name a method of a source. Their fields are checked against its annotations."""
    checked = pydantic.validate_call(method)
    vars(checked)["is_operation"] = True
    return checked


class Source:
    """Answers requests such as `{"op": "trial", "id": 7}`, from any thread. A null field is as if absent."""

    kind: ClassVar[Kind]

    def __init__(self) -> None:
        self.lock = threading.RLock()

    @cached_property
    def operations(self) -> list[str]:
        """The methods that a request may name."""
        return [name for name in dir(type(self)) if hasattr(getattr(type(self), name), "is_operation")]

    @cached_property
    def document(self) -> Document:
        """The static report."""
        raise NotImplementedError

    @property
    def first_state(self) -> dict[str, str]:
        """The view and the filters that the explorer opens with."""
        raise NotImplementedError

    def answer(self, request: object, reword: Callable[[str], str] = str) -> Reply:
        """Return the reply to a request, or a `Refusal` if it is wrong or a label cannot be saved.

        `reword` is applied to an error's message before that is cut to size.
        """
        if not isinstance(request, dict) or request.get("op") not in self.operations:
            return Refusal(error=f"A request needs an op, one of {', '.join(self.operations)}.")
        fields = {name: value for name, value in request.items() if name != "op" and value is not None}
        if "self" in fields:
            return Refusal(error="self: Unexpected keyword argument.")
        try:
            with self.lock:
                return getattr(self, request["op"])(**fields)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            return Refusal(error=excerpt(f"{'.'.join(map(str, first['loc']))}: {first['msg']}."))
        except AgentEvalError as error:
            return Refusal(error=excerpt(reword(str(error))))

    @operation
    def report(self) -> Report:
        """Return the whole static report, so that the explorer hides nothing that it says."""
        return {"html": render_html(self.document)}

    def header(self, *more: tuple[str, str | None]) -> Header:
        """Return the static report's title, headline, sentences, notices and facts, with `more` facts."""
        blocks = self.document
        title = next(block for block in blocks if isinstance(block, Title))
        headline = next(block for block in blocks if isinstance(block, Headline))
        said = [block for block in blocks if isinstance(block, Paragraph)]
        facts = [item for block in blocks if isinstance(block, Facts) for item in block.items]
        return {
            "title": title.text,
            "detail": title.detail,
            "lead": headline.lead,
            "rest": headline.rest,
            "tone": headline.tone,
            "lines": [block.text for block in said if not block.notice],
            "notices": [block.text for block in said if block.notice],
            "facts": facts + [(label, value) for label, value in more if value and label not in dict(facts)],
        }


def request_key(request: Request) -> str:
    """Return the text under which a reply is kept. `requestKey` in transport.js gives the same."""
    given = sorted([name, value] for name, value in request.items() if value is not None)
    return json.dumps(given, ensure_ascii=False, separators=(",", ":"))


def page_of[Row](
    keys: np.ndarray, offset: int, row: Callable[[int], Row], holding: int | None = None
) -> Page[Row]:
    """Return the page that holds the key `holding`, or else the row at `offset`, or else the last page."""
    if holding is not None and len(found := np.flatnonzero(keys == holding)):
        offset = int(found[0])
    start = min(offset, max(len(keys) - 1, 0)) // PAGE_SIZE * PAGE_SIZE
    rows = list(map(row, keys[start : start + PAGE_SIZE].tolist()))
    return {"total": len(keys), "offset": start, "size": PAGE_SIZE, "rows": rows}


def one_of[T](kind: str, name: T, known: Collection[object]) -> T:
    """Return `name` if it is among `known`, and otherwise raise an `InputError` that suggests another."""
    if name not in known:
        raise InputError(f"There is no {kind} {name!r}.{suggestion(name, list(map(str, known))[:2000])}")
    return name
