"""YAML as plain data, in which an unquoted scalar has no type until it is known what is wanted.

PyYAML's own loaders turn `007` into 7, `no` into False and `1.10` into 1.1, which would change
references. So its parser's events are assembled here, and `yaml_types` gives the types later.
A subclass of a loader would not do: libyaml builds its nodes by unbounded recursion, so deep nesting
would end the process before it could be refused.
"""

from dataclasses import dataclass, field
from typing import Any

import yaml

from ..._util.errors import InputError
from ..._util.values import MAX_NESTING, quote
from .yaml_types import Unquoted

MAX_ALIASED_VALUES = 2_000_000
_CHARACTERS_PER_VALUE = 100
_STANDARD = "tag:yaml.org,2002:"
_TYPED_TAGS = {_STANDARD + name for name in ("int", "float", "bool", "null")}
_TAGS = {None, "!", *_TYPED_TAGS, *(_STANDARD + name for name in ("str", "map", "seq", "timestamp"))}


@dataclass(slots=True)
class _Node:
    """A value, with how large and how deep it is once aliases are written out."""

    value: Any
    anchor: str | None = None
    size: int = 1
    depth: int = 0
    key: str | None = None
    merged: list[dict[str, Any]] = field(default_factory=list)


class _Builder:
    """Assembles parser events into documents."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.line = 1
        self.documents: list[Any] = []
        self.open: list[_Node] = []
        self.anchors: dict[str, _Node] = {}
        self.aliased = 0

    def refuse(self, cause: str) -> InputError:
        return InputError(f"{self.name}, line {self.line}: {cause}.")

    def take(self, event: Any) -> None:
        self.line = event.start_mark.line + 1
        if getattr(event, "tag", None) not in _TAGS:
            raise self.refuse(f"the tag {quote(event.tag)} is not supported; only plain data is read")
        if isinstance(event, yaml.ScalarEvent):
            untyped = event.tag in _TYPED_TAGS or (event.tag is None and not event.style)
            value = Unquoted(event.value) if untyped else event.value
            self.add(_Node(value, event.anchor, 1 + len(value) // _CHARACTERS_PER_VALUE))
        elif isinstance(event, yaml.CollectionStartEvent):
            self.check_depth(1)
            empty: Any = {} if isinstance(event, yaml.MappingStartEvent) else []
            self.open.append(_Node(empty, event.anchor, depth=1))
        elif isinstance(event, yaml.CollectionEndEvent):
            node = self.open.pop()
            for defaults in node.merged:
                node.value.update({key: item for key, item in defaults.items() if key not in node.value})
            self.add(node)
        elif isinstance(event, yaml.AliasEvent):
            self.add(self.follow(str(event.anchor)))

    def check_depth(self, more: int) -> None:
        if len(self.open) + more > MAX_NESTING:
            raise self.refuse(f"values are nested more than {MAX_NESTING} deep, which is the limit")

    def follow(self, anchor: str) -> _Node:
        if anchor not in self.anchors:
            raise self.refuse(f"the alias *{anchor} names no value that is complete above it")
        node = self.anchors[anchor]
        self.aliased += node.size
        if self.aliased > MAX_ALIASED_VALUES:
            raise self.refuse(f"aliases repeat more than {MAX_ALIASED_VALUES:,} values, which is the limit")
        self.check_depth(node.depth)
        return node

    def add(self, node: _Node) -> None:
        if node.anchor:
            self.anchors[node.anchor] = node
        if not self.open:
            if node.value != "":
                if self.documents:
                    raise self.refuse("a second document ends here, but the file must hold only one")
                self.documents.append(node.value)
            return
        parent = self.open[-1]
        parent.size += node.size
        parent.depth = max(parent.depth, node.depth + 1)
        if isinstance(parent.value, list):
            parent.value.append(node.value)
        else:
            self.add_member(parent, node.value)

    def add_member(self, parent: _Node, value: Any) -> None:
        key, parent.key = parent.key, None
        if key is None:
            if not isinstance(value, str):
                raise self.refuse("a key must be text. Put quotes around a value that starts with { or [")
            if value in parent.value:
                raise self.refuse(f"the key {quote(str(value))} appears twice in one mapping")
            parent.key = value
        elif key == "<<" and type(key) is Unquoted:
            mappings = value if isinstance(value, list) else [value]
            if not all(isinstance(mapping, dict) for mapping in mappings):
                raise self.refuse("<< merges only mappings")
            parent.merged += mappings
        else:
            parent.value[str(key)] = value


def parse_yaml(text: str, name: str) -> Any:
    """Parse one YAML document. Unquoted scalars come back as `Unquoted`."""
    builder = _Builder(name)
    try:
        for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        builder.line = error.problem_mark.line + 1 if error.problem_mark else builder.line
        since = f", {error.context} from line {error.context_mark.line + 1}" if error.context_mark else ""
        raise builder.refuse(f"this is not valid YAML ({error.problem}{since})") from error
    except yaml.reader.ReaderError as error:
        builder.line = text.count("\n", 0, max(text.find(chr(max(error.character, 0))), 0)) + 1
        raise builder.refuse(f"this is not valid YAML ({error.reason})") from error
    return builder.documents[0] if builder.documents else None
