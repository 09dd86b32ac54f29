"""Reading cases, and choosing a sample of them."""

import random

from .._util.errors import OptionError
from ..model.caseset import CaseSet
from .case_reader import read_cases
from .columns import Columns
from .editing import EditableCases


def load_cases(source: object, columns: Columns | None = None) -> EditableCases:
    """Read cases from memory, a file or a built-in dataset.

    Args:
        source: Dicts, Cases or Trials in any iterable, a function that returns them, a `TestSuite`, a
            DataFrame or Arrow stream, `"hard"`, `"arithmetic-N"`, or the path of a `.jsonl`, `.json`,
            `.csv`, `.tsv`, `.yaml`, `.xlsx` or `.parquet` file.
        columns: Where a field is, if not under its usual header. Each value is a header, a dotted
            path into nested rows, a list of headers (which builds a dict), a function of the row,
            or None to leave the field unset. Columns that hold no field become metadata.

    Returns:
        A sequence of `Case`, with `update`, `add`, `drop`, `diff` and `save`.

    Raises:
        InputError: If there are no cases, or one cannot be read. It names the place and the cause.

    Example:
        >>> cases = load_cases([{"Q": "2 + 2?", "answer": 4, "level": 1}], columns={"input": "Q"})
        >>> cases[0].expected, cases[0].metadata
        (4, {'level': 1})
    """
    return EditableCases.of(read_cases(source, columns))


def cases_to_run(source: object, columns: Columns | None = None) -> CaseSet:
    """Read the cases that an agent is to be run on, refusing any whose text was masked when it was saved."""
    cases = read_cases(source, columns)
    cases.refuse_masked()
    return cases


def sample_rows(cases: CaseSet, n: int) -> list[int]:
    """Return the rows of `n` cases, in their original order, and the same ones every time.

    Each category (or, for a case without one, its first tag) gets its share of the sample, rounded
    by largest remainder, so that the sample's pass rate estimates that of all the cases.
    """
    if isinstance(n, bool) or not hasattr(n, "__index__") or n < 1:
        raise OptionError(f"sample must be a whole number of cases, 1 or more, but is {n!r}.")
    total = len(cases)
    if n >= total:
        return list(range(total))
    unset = [None] * total
    groups: dict[str | None, list[int]] = {}
    labels = zip(cases.columns.get("category", unset), cases.columns.get("tags", unset))
    for row, (category, tags) in enumerate(labels):
        groups.setdefault(category or (tags[0] if tags else None), []).append(row)
    chance = random.Random(0)
    members = list(groups.values())
    chance.shuffle(members)  # so that ties do not favour the start of the file
    members.sort(key=lambda rows: -(n * len(rows) % total))
    quotas = [n * len(rows) // total for rows in members]
    for group in range(n - sum(quotas)):
        quotas[group] += 1
    return sorted(row for rows, quota in zip(members, quotas) for row in chance.sample(rows, quota))
