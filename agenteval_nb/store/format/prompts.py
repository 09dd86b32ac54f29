"""The part of the encoding that holds the messages which model calls' prompts share."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal, cast

from pydantic import Field, TypeAdapter, ValidationError

from ..._util.errors import InputError
from ..._util.validation import explain_invalid
from ..._util.values import encodable
from ...model.prompts import OUTPUTS_TRIED, Piece, PromptPool, SharedPrompt, text_of_piece
from ...model.span import Span, keep_input, kept_input, share_prompt
from ..redact.rewrite import Hide
from .columns import Columns, checked_object

MAX_PROMPT_CHARACTERS = 2**28
_Place = Annotated[int, Field(ge=0, strict=True)]
_PIECES = TypeAdapter(list[str | tuple[str, _Place, str]])
_PROMPTS = TypeAdapter(list[tuple[Literal["", ",", ", "], list[_Place]] | None])


def share_within_trials(groups: Iterable[Sequence[Span]]) -> None:
    """Share the prompts that came whole, as those of a recording do."""
    for spans in groups:
        calls = [at for at, span in enumerate(spans) if span.kind == "llm" and type(kept_input(span)) is str]
        if len(calls) > 1:
            pool = PromptPool()
            for at in calls:
                share_prompt(spans[at], pool, spans[max(0, at - OUTPUTS_TRIED) : at])


def encode_prompts(spans: Sequence[Span]) -> tuple[list[str | None], Columns | None]:
    """Return the spans' inputs, with None for each shared prompt; and those prompts, if there are any."""
    inputs = list(map(kept_input, spans))
    if SharedPrompt not in set(map(type, inputs)):
        return cast(list[str | None], inputs), None
    owners = {id(span.output): at for at, span in enumerate(spans)}
    pieces: list[str | list[str | int]] = []
    starts: dict[int, int] = {}
    prompts: list[list[object] | None] = []
    for kept in inputs:
        if not isinstance(kept, SharedPrompt):
            prompts.append(None)
            continue
        if id(kept.pieces) not in starts:
            starts[id(kept.pieces)] = len(pieces)
            pieces += [_encoded(piece, owners) for piece in kept.pieces]
        prompts.append([kept.separator, [starts[id(kept.pieces)] + end for end in kept.ranges]])
    return [None if isinstance(kept, SharedPrompt) else kept for kept in inputs], {
        "pieces": pieces,
        "of_span": prompts,
    }


def _encoded(piece: Piece, owners: dict[int, int]) -> str | list[str | int]:
    if isinstance(piece, str) or id(piece[1]) not in owners or encodable(piece[1]) != piece[1]:
        return encodable(text_of_piece(piece))
    return [encodable(piece[0]), owners[id(piece[1])], encodable(piece[2])]


def hide_prompts(plain: Columns, outputs: Any, hidden_outputs: Any, hide: Hide) -> Columns:
    """Apply `hide` to each whole message. One that changes no longer refers to an output."""

    def hidden_piece(piece: Any) -> object:
        if isinstance(piece, str):
            return hide(piece, "")
        whole = text_of_piece((piece[0], outputs[piece[1]], piece[2]))
        changed = hide(whole, "")
        return piece if changed == whole and outputs[piece[1]] == hidden_outputs[piece[1]] else changed

    return {**plain, "pieces": list(map(hidden_piece, plain["pieces"]))}


def decode_prompts(plain: object, spans: Sequence[Span], place: str) -> None:
    """Give spans the prompts that `encode_prompts` wrote."""
    columns = checked_object(plain, ("pieces", "of_span"), place)
    try:
        stored, prompts = (
            _PIECES.validate_python(columns.get("pieces")),
            _PROMPTS.validate_python(columns.get("of_span")),
        )
    except ValidationError as error:
        raise InputError(f"{place}: {explain_invalid(error)}.") from None
    quoted = [piece[1] for piece in stored if not isinstance(piece, str)]
    if len(prompts) != len(spans) or any(at >= len(spans) or spans[at].output is None for at in quoted):
        raise InputError(f"{place} refers to a span or an output that is not there.")
    pieces: list[Piece] = [
        p if isinstance(p, str) else (p[0], spans[p[1]].output or "", p[2]) for p in stored
    ]
    sizes = [
        0,
        *itertools.accumulate(2 + (len(p) if isinstance(p, str) else sum(map(len, p))) for p in pieces),
    ]
    for at, (span, prompt) in enumerate(zip(spans, prompts)):
        if prompt is None:
            continue
        separator, ends = prompt
        if len(ends) % 2 or max(ends, default=0) > len(pieces):
            raise InputError(f"{place}.of_span[{at}] must have a start and a stop for each range of pieces.")
        if (
            sum(abs(sizes[stop] - sizes[start]) for start, stop in zip(ends[::2], ends[1::2]))
            > MAX_PROMPT_CHARACTERS
        ):
            raise InputError(
                f"{place}.of_span[{at}] is over {MAX_PROMPT_CHARACTERS:,} characters, which is the limit."
            )
        keep_input(span, SharedPrompt(pieces, separator, tuple(ends)))
