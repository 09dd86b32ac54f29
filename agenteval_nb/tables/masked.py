"""Counting where credentials were masked, so that a report can say so."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .._util.secrets import PLACEHOLDER
from .._util.values import to_text
from ..model.prompts import SharedPrompt
from ..model.span import kept_input
from .columns import TEXT, occurs, text_column
from .tables import Tables

_TEXTS_AT_ONCE = 20_000


def masked_trials(tables: Tables) -> int:
    """Return how many trials have a credential masked in their case, answer, error, steps or conversation."""
    found = np.zeros(len(tables.trials), bool)
    for column in tables.trials_table.columns:
        for chunk in column.chunks if column.type == TEXT else ():
            if chunk.null_count < len(chunk) and occurs(re.escape(PLACEHOLDER), chunk.buffers()[2] or b""):
                found |= _has_placeholder(column)
    texts = _step_texts(tables)
    while batch := list(itertools.islice(texts, _TEXTS_AT_ONCE)):
        owners, values = zip(*batch)
        found[np.array(owners)[_has_placeholder(text_column(values))]] = True
    return int(found.sum())


def _has_placeholder(column: pa.Array) -> np.ndarray:
    return pc.match_substring(column, PLACEHOLDER).fill_null(False).to_numpy(zero_copy_only=False)


def _step_texts(tables: Tables) -> Iterator[tuple[int, str]]:
    """Yield each trial's position with each of its texts. A message that prompts share comes once."""
    for at, trial in enumerate(tables.trials):
        if trial.transcript:
            yield at, to_text(trial.transcript)
        if not (trial.spans or trial.side_spans):
            continue
        seen: set[int] = set()
        for span in trial.spans + trial.side_spans:
            kept, texts = kept_input(span), [span.output, span.error_message]
            if not isinstance(kept, SharedPrompt):
                texts.append(kept)
            else:
                ranges = map(range, kept.ranges[::2], kept.ranges[1::2])
                new = set(itertools.chain.from_iterable(ranges)) - seen
                seen |= new
                texts += [piece for place in new if isinstance(piece := kept.pieces[place], str)]
            yield from ((at, text) for text in texts if text)
