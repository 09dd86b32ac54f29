"""Checking JSON against a Draft 2020-12 schema, without ever fetching a reference."""

import functools
import json
from typing import TYPE_CHECKING, Any

lazy import jsonschema
lazy from jsonschema import Draft202012Validator
lazy from jsonschema.exceptions import best_match
lazy from referencing import Registry
lazy from referencing.exceptions import Unresolvable
lazy from referencing.jsonschema import DRAFT202012, Schema, SchemaRegistry, SchemaResource

from ..._util.values import jsonable, shorten

if TYPE_CHECKING:
    from referencing._core import Resolver

_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def validator_for(schema: dict[str, Any]) -> Draft202012Validator:
    """Return a schema's validator.

    Raises:
        ValueError: If the schema is malformed, of another dialect, or refers to something outside it.
    """
    return _validator(json.dumps(jsonable(schema)))


@functools.lru_cache(maxsize=1024)
def _validator(text: str) -> Draft202012Validator:
    schema = json.loads(text)
    if str(schema.get("$schema", _DIALECT)).rstrip("#") != _DIALECT:
        raise ValueError(f"$schema is {schema['$schema']!r}, but only Draft 2020-12 is supported")
    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"{error.json_path}: {error.message}") from None
    registry: SchemaRegistry = Registry()
    resource = DRAFT202012.create_resource(schema)
    _follow_references(resource, registry.resolver_with_root(resource))
    return jsonschema.Draft202012Validator(schema, registry=registry)


def _follow_references(resource: SchemaResource, resolver: Resolver[Schema]) -> None:
    reference = resource.contents.get("$ref") if isinstance(resource.contents, dict) else None
    if reference is not None:
        try:
            resolver.lookup(reference)
        except Unresolvable:
            raise ValueError(f"$ref {reference!r} points to nothing in the schema") from None
    for part in resource.subresources():
        _follow_references(part, resolver.in_subresource(part))


def schema_violation(value: object, schema: dict[str, Any]) -> str | None:
    """Describe where `value` breaks the schema, if it does."""
    error = best_match(validator_for(schema).iter_errors(value))
    return None if error is None else f"{error.json_path}: {shorten(error.message, 300)}"
