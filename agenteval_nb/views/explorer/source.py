"""The data side of an explorer: a request goes in and a JSON reply comes out, whatever carries them."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from typing import Annotated, Any, ClassVar, TypeVar

import pydantic

from ..._util.errors import AgentEvalError, InputError, suggestion
from ..document import Document, Headline, Paragraph, Title
from ..words import excerpt

PAGE_SIZE = 50

Json = dict[str, Any]
Offset = Annotated[int, pydantic.Field(ge=0)]
F = TypeVar("F", bound=Callable[..., Json])


def operation(method: F) -> F:
    """Check a request's fields against the method's annotations before calling it."""
    return pydantic.validate_call(method)


class Source:
    """Answers requests such as `{"op": "trial", "id": 7}`, from any thread. A null field is as if absent.

    Attributes:
        operations: The methods that a request may name.
    """

    operations: ClassVar[tuple[str, ...]] = ()

    def __init__(self) -> None:
        self.lock = threading.RLock()

    def answer(self, request: Any) -> Json:
        """Return the reply to a request, or `{"error": why}` if it is wrong or a label cannot be saved."""
        if not isinstance(request, dict) or request.get("op") not in self.operations:
            return {"error": f"A request needs an op, one of {', '.join(self.operations)}."}
        fields = {name: value for name, value in request.items() if name != "op" and value is not None}
        if "self" in fields:
            return {"error": "self: Unexpected keyword argument."}
        try:
            with self.lock:
                return getattr(self, request["op"])(**fields)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            return {"error": excerpt(f"{'.'.join(map(str, first['loc']))}: {first['msg']}.")}
        except AgentEvalError as error:
            return {"error": excerpt(str(error))}


def request_key(request: Json) -> str:
    """Return the text under which a reply is kept. `requestKey` in transport.js gives the same."""
    given = sorted([name, value] for name, value in request.items() if value is not None)
    return json.dumps(given, ensure_ascii=False, separators=(",", ":"))


def page_of(total: int, offset: int) -> tuple[slice, Json]:
    """Return the page that holds the row at `offset`, or else the last one, and the reply's paging fields."""
    start = min(offset, max(total - 1, 0)) // PAGE_SIZE * PAGE_SIZE
    return slice(start, start + PAGE_SIZE), {"total": total, "offset": start, "size": PAGE_SIZE}


def one_of(kind: str, name: Any, known: Any) -> Any:
    """Return `name` if it is among `known`, and otherwise raise an `InputError` that suggests another."""
    if name not in known:
        raise InputError(f"There is no {kind} {name!r}.{suggestion(name, list(map(str, known))[:2000])}")
    return name


def header(blocks: Document) -> Json:
    """Return a report's title, headline, sentences and notices."""
    title = next(block for block in blocks if isinstance(block, Title))
    headline = next(block for block in blocks if isinstance(block, Headline))
    said = [block for block in blocks if isinstance(block, Paragraph)]
    return {
        "title": title.text,
        "detail": title.detail,
        "lead": headline.lead,
        "rest": headline.rest,
        "tone": headline.tone,
        "lines": [block.text for block in said if not block.notice],
        "notices": [block.text for block in said if block.notice],
    }
