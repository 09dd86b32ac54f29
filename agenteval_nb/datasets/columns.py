"""Which column holds which field, by its header or by `columns=`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from .._util.errors import OptionError, error_line, suggestion
from .._util.values import quote, without_nan
from ..model.case import Case
from .formats.table import Table
from .formats.yaml_types import as_text, as_written, rule_for
from .headers import FALLBACKS, near_miss, plain

Selector = str | Sequence[str] | Callable[[dict[str, Any]], Any] | None
Columns = Mapping[str, Selector]

_ABSENT = sentinel("_ABSENT")
_LISTED_HEADERS = 20


class Column(NamedTuple):
    """The values of one field, and the header under which messages name them."""

    header: str
    values: list[Any]


def check_columns(columns: Columns | None, headers: Mapping[str, tuple[str, ...]]) -> dict[str, Selector]:
    """Return `columns=` keyed by field, or raise `OptionError`."""
    if columns is None:
        return {}
    if not isinstance(columns, Mapping):
        raise OptionError('columns= maps fields to headers, as in columns={"input": "Question"}.')
    fields = {name: field for field, names in headers.items() for name in names}
    chosen: dict[str, Selector] = {}
    for name, selector in columns.items():
        if name not in fields:
            backwards = isinstance(selector, str) and selector in fields
            hint = f" Did you mean {{{selector!r}: {name!r}}}?" if backwards else suggestion(name, fields)
            raise OptionError(f"columns= names {name!r}, which is not a field here.{hint}")
        if fields[name] in chosen:
            raise OptionError(f"columns= gives the field {fields[name]!r} twice.")
        listed = isinstance(selector, list | tuple) and selector and all(type(s) is str for s in selector)
        if not (listed or selector is None or isinstance(selector, str) or callable(selector)):
            raise OptionError(
                f"columns[{name!r}] must be a header, a list of headers, a function of the row or None, "
                f"but is {quote(selector)}."
            )
        chosen[fields[name]] = selector
    return chosen


def named_headers(chosen: Columns) -> list[str]:
    """Return every header that `columns=` names."""
    lists = [[s] if isinstance(s, str) else s for s in chosen.values() if isinstance(s, str | list | tuple)]
    return [header for headers in lists for header in headers]


class Layout:
    """Hands out a table's columns as fields. Those that nobody takes are metadata.

    Attributes:
        free: The headers that no field has taken.
        taken: The header of each field that was found by its name.
    """

    def __init__(self, table: Table, chosen: Columns, reserved: Iterable[str] = ()) -> None:
        self.table = table
        self.chosen = chosen
        self.taken: dict[str, str] = {}
        self._by_name: dict[str, list[str]] = {}
        for header in table.columns:
            self._by_name.setdefault(plain(header), []).append(header)
        named = {self._header(name) for name in (*named_headers(chosen), *reserved)}
        self.free = dict.fromkeys(header for header in table.columns if header not in named)

    def listing(self) -> str:
        """Return a sentence that lists the headers."""
        headers = [quote(header, 40) for header in self.table.columns]
        more = ", ..." if len(headers) > _LISTED_HEADERS else ""
        return f"The columns are {', '.join(headers[:_LISTED_HEADERS])}{more}." if headers else "It has none."

    def candidates(self, *names: str) -> list[str]:
        """Return the headers not yet taken that go by one of `names`."""
        alike = [header for name in names for header in self._by_name.get(plain(name), ())]
        free = [header for header in dict.fromkeys(alike) if header in self.free]
        return [header for header in free if header not in self.table.extras]

    def take(self, field: str, *choices: tuple[str, ...]) -> Column | None:
        """Return a field's column: the one in `columns=`, else the first of `choices` that is there."""
        if field in self.chosen:
            return self._chosen(field, self.chosen[field])
        choices = (*choices, FALLBACKS.get(field, ()))
        headers = next(filter(None, (self.candidates(*names) for names in choices)), None)
        if headers is None:
            return None
        column = Column(headers[0], self._typed(field, self.table.columns[headers[0]]))
        for header in headers[1:]:
            if not self.fill(field, column, header):
                option = "expected" if field == "expected_output" else field
                raise self.table.error(
                    f"both {quote(headers[0])} and {quote(header)} could be the {option} column. "
                    f"Choose one, as in columns={{{option!r}: {headers[0]!r}}}."
                )
        del self.free[headers[0]]
        self.taken[field] = headers[0]
        return column

    def fill(self, field: str, column: Column, header: str) -> bool:
        """Fold `header` into a column, if they are two spellings that no row uses together."""
        rows, others = self.table.rows, self._typed(field, self.table.columns[header])
        if not rows or any(
            header in row and (column.header in row or value is not None)
            for row, value in zip(rows, column.values)
        ):
            return False
        column.values[:] = [other if one is None else one for one, other in zip(column.values, others)]
        del self.free[header]
        return True

    def named(self, name: str, field: str = "") -> Column:
        """Return the column of that header, or the values at a dotted path into nested rows."""
        header = self._header(name)
        if header is not None:
            return Column(header, self._typed(field, self.table.columns[header]))
        for cut in reversed([place for place, letter in enumerate(name) if letter == "."]):
            if (header := self._header(name[:cut])) is not None:
                return Column(name, self._typed(field, self._nested(header, name[cut + 1 :])))
        hint = suggestion(name, self.table.columns)
        raise self.table.error(f"there is no column {quote(name)}.{hint} {self.listing()}")

    def rest(self) -> dict[str, list[Any]]:
        """Return the columns that no field took, refusing one that misspells a field."""
        for header in self.free:
            values = self.table.columns[header]
            if header not in self.table.extras and (field := near_miss(header, values)):
                first = next((row for row, value in enumerate(values) if value is not None), None)
                raise self.table.error(
                    f"{quote(header)} is not a field of a case. Did you mean {field!r}? "
                    f"To keep it as metadata, pass columns={{'metadata': [{header!r}]}}.",
                    first if self.table.rows else None,
                )
        return {header: self._typed("", self.table.columns[header]) for header in self.free}

    def _header(self, name: str) -> str | None:
        if name in self.table.columns:
            return name
        alike = self._by_name.get(plain(name), [])
        if len(alike) > 1:
            raise self.table.error(f"both {quote(alike[0])} and {quote(alike[1])} could be {quote(name)}.")
        return alike[0] if alike else None

    def _chosen(self, field: str, selector: Selector) -> Column | None:
        if selector is None:
            return None
        if isinstance(selector, str):
            return self.named(selector, field)
        if callable(selector):
            return Column(field, self._computed(field, selector))
        parts = [self.named(name).values for name in selector]
        if self.table.origin == "grid" and field == "input":
            parts = [[value or "" for value in part] for part in parts]
        return Column(", ".join(selector), [dict(zip(selector, values)) for values in zip(*parts)])

    def _computed(self, field: str, function: Callable[[dict[str, Any]], Any]) -> list[Any]:
        columns = {header: self._typed("", values) for header, values in self.table.columns.items()}
        results: list[Any] = []
        try:
            for values in zip(*columns.values()):
                results.append(function(dict(zip(columns, values))))
        except Exception as error:
            cause = f"the function for {field!r} in columns= raised {error_line(error)}"
            raise self.table.error(cause, len(results)) from error
        return without_nan(results)

    def _nested(self, header: str, path: str) -> list[Any]:
        values = self.table.columns[header]
        for step in path.split("."):
            found = [_member(value, step) for value in values]
            if all(value is _ABSENT for value in found):
                keys = next((value for value in values if isinstance(value, Mapping)), ())
                hint = suggestion(step, map(str, keys))
                raise self.table.error(f"no row has {quote(step)} there.{hint}", column=f"{header}.{path}")
            values = [None if value is _ABSENT else value for value in found]
        return without_nan(values)

    def _typed(self, field: str, values: list[Any]) -> list[Any]:
        if self.table.origin != "yaml":
            return values
        if field in Case.model_fields:
            return list(map(rule_for(Case, field), values))
        return list(map(as_text if field == "output" else as_written, values))


def _member(value: Any, step: str) -> Any:
    if isinstance(value, Mapping):
        return value.get(step, _ABSENT)
    if isinstance(value, str) or not step.removeprefix("-").isdecimal():
        return _ABSENT
    try:
        return value[int(step)]
    except LookupError, TypeError:
        return _ABSENT
