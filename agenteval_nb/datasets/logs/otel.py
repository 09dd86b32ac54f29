"""Exported OpenTelemetry spans: OTLP JSON, Tempo, Jaeger, Zipkin and plain lists of spans."""

import base64
import contextlib
import datetime
import re
from collections.abc import Iterator
from typing import Any

from ..._util.errors import InputError
from ..._util.values import quote
from ...tracing.otel.attributes import ExportedSpan

_ENVELOPES = (
    "resourcespans",
    "batches",
    "scopespans",
    "instrumentationlibraryspans",
    "spans",
    "data",
    "traces",
    "trace",
    "result",
)
_SPAN_KEYS = {"spanid", "context.spanid", "traceid", "attributes"}
_SCALARS = {"stringvalue": str, "boolvalue": bool, "intvalue": int, "doublevalue": float, "bytesvalue": str}
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_BASE64_ID = {16: re.compile(r"[A-Za-z0-9+/]{11}="), 32: re.compile(r"[A-Za-z0-9+/]{22}==")}
_LATEST = 2**62  # nanoseconds: the year 2116, so that a start plus a duration fits in 64 bits
_LONGEST_GROUP = 100  # characters in a name whose nested names are read
_FORMATS = "OTLP JSON, a Tempo, Jaeger, Zipkin or Langfuse export, or a list of spans"

Json = dict[str, Any]


def read_spans(documents: list[Any], name: str) -> list[ExportedSpan]:
    """Return the spans in a file's documents.

    Raises:
        InputError: If it has no spans, or naming the span that is at fault.
    """
    spans = list[ExportedSpan]()
    for record in _records(documents):
        try:
            spans.append(_span(record))
        except ValueError as error:
            raise InputError(f"{name}, span {len(spans) + 1}: {error}") from error
    if not spans:
        raise InputError(f"{name}: there are no spans in it. Expected {_FORMATS}.")
    return spans


def _plain_keys(record: Json) -> Json:
    """`traceId`, `traceID` and `trace_id` are one key."""
    return {key.lower().replace("_", ""): value for key, value in record.items()}


def _records(value: object, in_spans: bool = False) -> Iterator[Any]:
    """Yield each span's fields by their plain keys, and as they were written under the empty key."""
    if isinstance(value, list):
        for item in value:
            yield from _records(item, in_spans)
    elif isinstance(value, dict):
        fields = _plain_keys(value)
        inner = [key for key in _ENVELOPES if isinstance(fields.get(key), list | dict)]
        if in_spans or (not inner and fields.keys() & _SPAN_KEYS):
            yield {**fields, "": value}
        else:
            for key in inner:
                yield from _records(fields[key], key == "spans")
    elif in_spans:
        yield value


def _span(record: object) -> ExportedSpan:
    if not isinstance(record, dict):
        raise ValueError(f"expected a span, but found {quote(record, 60)}.")
    context = record.get("context") or {}
    if not isinstance(context, dict):
        raise ValueError(f"its context is {quote(context, 60)}, not an object.")
    context = _plain_keys(context)
    trace_id = _id(record.get("traceid") or context.get("traceid") or record.get("context.traceid"), 32)
    if trace_id is None:
        raise ValueError("it has no trace id.")
    attributes = _attributes(record.get("attributes") or record.get("tags"))
    columns = {key[11:]: value for key, value in record[""].items() if key.startswith("attributes.")}
    attributes.update(_attributes(columns))
    own = record.get("spanid") or context.get("spanid") or record.get("context.spanid") or record.get("id")
    start, end = _times(record)
    return ExportedSpan(
        name=str(record.get("name") or record.get("operationname") or ""),
        attributes=attributes,
        trace_id=trace_id,
        id=_id(own, 16),
        parent_id=_id(_parent(record), 16),
        start=start,
        end=end,
        error=_error(record, attributes),
        events=[_event(event) for key in ("events", "spanevents", "logs") for event in _objects(record, key)],
    )


def _objects(record: Json, key: str) -> list[Json]:
    """Return the list of objects under `key`, which may be absent."""
    items = record.get(key) or []
    if not isinstance(items, list) or not all(isinstance(item, dict) for item in items):
        raise ValueError(f"its {key} are {quote(items, 60)}, not a list of objects.")
    return items


def _parent(record: Json) -> Any:
    parent = record.get("parentspanid") or record.get("parentid") or record.get("parent")
    links = sorted(_objects(record, "references"), key=lambda link: link.get("refType") != "CHILD_OF")
    parent = parent or next(iter(links), None)
    return _plain_keys(parent).get("spanid") if isinstance(parent, dict) else parent


def _id(value: object, digits: int) -> str | None:
    """Return an id as hex digits, whether it was written so, as a number or as base64."""
    if not value:
        return None
    if type(value) is int:
        return f"{value:0{digits}x}"
    if not isinstance(value, str):
        raise ValueError(f"{quote(value, 60)} is not an id.")
    if _BASE64_ID[digits].fullmatch(value):
        return base64.b64decode(value).hex()
    if re.fullmatch(r"(0x)?[0-9a-fA-F]+", value):
        return value.removeprefix("0x").lower() if int(value, 16) else None
    return value


def _times(record: Json) -> tuple[int | None, int | None]:
    if "starttimeunixnano" in record:
        return moment(record["starttimeunixnano"], 1), moment(record.get("endtimeunixnano"), 1)
    if "duration" in record and "endtime" not in record:  # Jaeger and Zipkin, in microseconds
        start = moment(record.get("starttime", record.get("timestamp")), 1000)
        return start, None if start is None else start + (moment(record["duration"], 1000) or 0)
    return moment(record.get("starttime")), moment(record.get("endtime"))


def moment(value: object, unit: int | None = None) -> int | None:
    """Return a time in nanoseconds. Where the format does not fix the unit, a date's size gives it away."""
    if value is None or value == "":
        return None
    number: Any
    with contextlib.suppress(ValueError):
        if isinstance(value, str) and not re.fullmatch(r"\d+(\.\d+)?", value):
            when = datetime.datetime.fromisoformat(value)
            since = (when if when.tzinfo else when.replace(tzinfo=datetime.UTC)) - _EPOCH
            number, unit = since // datetime.timedelta(microseconds=1), 1000
        else:
            number = (float(value) if "." in value else int(value)) if isinstance(value, str) else value
        if type(number) in (int, float):
            unit = unit or next((10**power for power in (9, 6, 3) if 1e18 <= number * 10**power < 5e18), 1)
            if 0 <= number * unit < _LATEST:
                return round(number * unit)
    raise ValueError(f"{'NaN' if value != value else quote(value, 60)} is not a time.")


def _error(record: Json, attributes: Json) -> str | None:
    status = record.get("status")
    status = _plain_keys(status) if isinstance(status, dict) else {"code": status}
    codes = (status.get("code"), status.get("statuscode"), record.get("statuscode"))
    named = [str(code).upper() for code in (*codes, attributes.get("otel.status_code"))]
    tag = attributes.get("error")
    if not any(code == "2" or code.endswith("ERROR") for code in named) and tag not in (True, "true"):
        return None
    message = status.get("message") or status.get("description") or record.get("statusmessage")
    return str(message or attributes.get("otel.status_description") or "")


def _event(event: Json) -> tuple[str, Json]:
    details = _attributes(event.get("attributes") or event.get("fields"))
    return str(event.get("name") or event.get("event_name") or details.get("event") or ""), details


def _attributes(given: object) -> Json:
    """Return attributes by dotted name, from a list of keys and values or from an object."""
    if isinstance(given, list):
        return dict(map(_attribute, given))
    if not isinstance(given, dict | None):
        raise ValueError(f"its attributes are {quote(given, 60)}, not a list or an object.")
    return dict(_dotted(given or {}, ""))


def _dotted(members: Json, prefix: str) -> Iterator[tuple[str, Any]]:
    """An object is either a value in its own right or names that were nested, so both are given."""
    for key, value in members.items():
        yield prefix + key, value
        if isinstance(value, dict) and len(prefix) + len(key) <= _LONGEST_GROUP:
            yield from _dotted(value, f"{prefix}{key}.")


def _attribute(pair: object) -> tuple[str, Any]:
    if not isinstance(pair, dict) or "key" not in pair:
        raise ValueError(f"expected an attribute with a key and a value, but found {quote(pair, 60)}.")
    try:
        return str(pair["key"]), _value(pair.get("value"))
    except (ValueError, TypeError, AttributeError, OverflowError) as error:
        name, value = quote(pair["key"], 60), quote(pair["value"], 60)
        raise ValueError(
            f"the attribute {name} has the value {value}, which does not fit its type."
        ) from error


def _value(value: object) -> Any:
    """Return the value in OTLP's typed form, and any other as it is."""
    if not isinstance(value, dict):
        return value
    for kind, inner in _plain_keys(value).items():
        if kind in _SCALARS:
            return _SCALARS[kind](inner)
        if kind == "arrayvalue":
            return [_value(item) for item in inner.get("values") or ()]
        if kind == "kvlistvalue":
            return _attributes(inner.get("values") or [])
    return value or None
