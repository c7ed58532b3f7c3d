"""Turn a YAML or JSON file into values that remember their lines.

Every scalar but null stays text, and the key that reads it decides what it means. YAML 1.1 would
otherwise make 90 of `1:30`, 8 of `010` and false of `no`. Values are built from the parser's
events, so that a limit stops the work as soon as it is passed.
"""

import re
from collections.abc import Iterator
from typing import Any, NoReturn

import yaml

from dashboard.plans import yaml_events
from dashboard.plans.field import Field, TextList, TextMapping
from dashboard.plans.plan import PlanError

MAX_BYTES = 1_000_000
MAX_DEPTH = 64
MAX_ALIASES = 1000
MAX_VALUES = 200_000  # with aliases expanded

_NULLS = {"", "~", "null", "Null", "NULL"}
_TAG = re.compile(r"!|tag:yaml\.org,2002:(str|int|float|bool|null|map|seq)")


def read_documents(source: bytes | str, max_bytes: int = MAX_BYTES) -> list[Field]:
    """The file's documents, without the empty ones. No refusal quotes a value."""
    if len(source) > max_bytes:
        raise PlanError(f"the file is over the limit of {max_bytes // 1_000_000} MB")
    return _Builder(yaml_events.events(yaml_events.as_text(source))).documents()


class _Builder:
    def __init__(self, events: Iterator[Any]) -> None:
        self.events = events
        self.anchors: dict[str, tuple[object, int]] = {}
        self.values = 0
        self.aliases = 0

    def documents(self) -> list[Field]:
        documents = []
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                self.anchors.clear()
                first = next(self.events)
                documents.append(Field(self.value(first, 1), line=_line(first)))
        return [document for document in documents if document.given]

    def value(self, event: Any, depth: int) -> object:
        if depth > MAX_DEPTH:
            _refuse(event, f"nested deeper than the limit of {MAX_DEPTH} levels")
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event)
        if event.tag and not _TAG.fullmatch(event.tag):
            _refuse(
                event, "tags are not supported; remove the tag, or quote a value that starts with !"
            )
        before = self.values
        self.count(event, 1)
        value: object
        if isinstance(event, yaml.MappingStartEvent):
            value = self.mapping(depth)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self.sequence(depth)
        else:
            value = None if not event.style and event.value in _NULLS else event.value
        if event.anchor:
            self.anchors[event.anchor] = value, self.values - before
        return value

    def alias(self, event: Any) -> object:
        self.aliases += 1
        if self.aliases > MAX_ALIASES:
            _refuse(event, f"more aliases than the limit of {MAX_ALIASES}")
        if event.anchor not in self.anchors:
            _refuse(
                event,
                "the alias does not refer to a complete anchor earlier in the file; quote a value "
                "that starts with *",
            )
        value, weight = self.anchors[event.anchor]
        self.count(event, weight)
        return value

    def count(self, event: Any, values: int) -> None:
        self.values += values
        if self.values > MAX_VALUES:
            _refuse(event, f"more values than the limit of {MAX_VALUES}, with aliases expanded")

    def sequence(self, depth: int) -> TextList:
        items = TextList()
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            items.append(self.value(event, depth + 1))
            items.lines.append(_line(event))
        return items

    def mapping(self, depth: int) -> TextMapping:
        mapping = TextMapping()
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key = self.value(event, depth + 1)
            if isinstance(key, TextMapping):
                _refuse(event, yaml_events.TEMPLATE)
            if not isinstance(key, str):
                _refuse(event, f"a key is text, not {Field(key).shown}")
            if key in mapping:
                _refuse(
                    event, f"duplicate key {Field(key).shown}, first on line {mapping.lines[key]}"
                )
            mapping[key] = self.value(next(self.events), depth + 1)
            mapping.lines[key] = _line(event)
        if "<<" in mapping:
            _merge(mapping)
        return mapping


def _merge(mapping: TextMapping) -> None:
    merged = mapping.pop("<<")
    for other in merged if isinstance(merged, list) else [merged]:
        if not isinstance(other, TextMapping):
            Field(other, line=mapping.lines["<<"]).refuse("`<<` can only merge mappings")
        for key, value in other.items():
            mapping.setdefault(key, value)
            mapping.lines.setdefault(key, other.lines[key])


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _refuse(event: Any, cause: str) -> NoReturn:
    raise PlanError(f"line {_line(event)}: {cause}")
