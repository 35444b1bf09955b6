"""From libyaml's events straight to values, read as Kubernetes reads them.

PyYAML's own loader first builds a tree of nodes, which takes ten times the memory and several times as long.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml
from yaml import AliasEvent, MappingEndEvent, MappingStartEvent, ScalarEvent, SequenceEndEvent

from ..errors import BadInput
from .limits import MAX_ALIASED_VALUES, MAX_DEPTH, too_deep

_Parser = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STANDARD = "tag:yaml.org,2002:"
#: Kubernetes leaves these as text.
_TEXT_TAGS = {_STANDARD + name for name in ("str", "timestamp", "value", "binary", "merge")}
_NUMBER_TAGS = {_STANDARD + "int", _STANDARD + "float"}
_MERGE_KEY = "<<"
#: So many characters of text count as one more value, towards the limit on aliases.
_CHARACTERS_PER_VALUE = 64


class _Anchored(NamedTuple):
    value: Any
    #: A scalar as it was written, for use as a key. None for a list or mapping.
    text: str | None


class _Extent(NamedTuple):
    values: int
    depth: int


def documents(text: str, name: str) -> Iterator[tuple[Any, int]]:
    """Each document's value, and the line on which it starts. Raises `yaml.YAMLError` or `BadInput`."""
    return _Reader(text, name).documents()


def _mistake(event: Any, problem: str) -> yaml.YAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)


def _line_of(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Reader:
    def __init__(self, text: str, name: str) -> None:
        self._name = name
        self._parser: Any = _Parser(text)
        self._next_event = self._parser.get_event
        #: None while the anchored value is still being read.
        self._anchors: dict[str, _Anchored | None] = {}
        self._aliased_values = 0
        #: By the id of a list or mapping, which is kept too, so that no other can take its id.
        self._extents: dict[int, tuple[_Extent, Any]] = {}
        # A dump repeats a few thousand keys and scalars millions of times.
        self._keys: dict[str, str] = {}
        self._plain_scalars: dict[str, Any] = {}

    def documents(self) -> Iterator[tuple[Any, int]]:
        while self._parser.check_event():
            if isinstance(self._next_event(), yaml.DocumentStartEvent):
                self._anchors.clear()
                first = self._next_event()
                yield self._value(first, depth=0), _line_of(first)

    def _value(self, event: Any, depth: int) -> Any:
        """The value that begins with this event."""
        kind = type(event)
        if kind is AliasEvent:
            return self._follow(event, depth).value
        if kind is ScalarEvent:
            scalar = self._scalar(event)
            if event.anchor:
                self._anchors[event.anchor] = _Anchored(scalar, event.value)
            return scalar
        if depth >= MAX_DEPTH:
            raise too_deep(self._name, _line_of(event))
        if event.tag and event.tag != "!" and not event.tag.startswith(_STANDARD):
            raise _mistake(event, f"the tag {event.tag} is not known")
        if event.anchor:
            self._anchors[event.anchor] = None
        value = self._mapping(depth + 1) if kind is MappingStartEvent else self._sequence(depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(value, None)
        return value

    def _sequence(self, depth: int) -> list[Any]:
        items = []
        while type(event := self._next_event()) is not SequenceEndEvent:
            items.append(self._value(event, depth))
        return items

    def _mapping(self, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next_event()) is not MappingEndEvent:
            if type(event) is ScalarEvent and not event.anchor:
                key = self._keys.setdefault(event.value, event.value)
            else:
                key = self._unusual_key(event, depth)
            if key in own:
                raise _mistake(event, f"the key {key!r} appears twice; is a `---` missing?")
            value = self._value(self._next_event(), depth)
            if key == _MERGE_KEY and type(event) is ScalarEvent and not event.style:
                merged.update(_to_merge(event, value))
            else:
                own[key] = value
        return merged | own if merged else own

    def _unusual_key(self, event: Any, depth: int) -> str:
        """One with an anchor, or an alias. A key is always text, as it was written."""
        text = None
        if type(event) is ScalarEvent:
            self._value(event, depth)
            text = event.value
        elif type(event) is AliasEvent:
            text = self._follow(event, depth).text
        if text is None:
            raise _mistake(event, "a key is not plain text")
        return str(text)

    def _scalar(self, event: Any) -> Any:
        text = event.value
        if event.tag and event.tag != "!":
            return self._construct(event.tag, event)
        if not event.implicit[0]:
            return text
        if text not in self._plain_scalars:
            tag = self._parser.resolve(yaml.ScalarNode, text, event.implicit)
            self._plain_scalars[text] = self._construct(tag, event)
        return self._plain_scalars[text]

    def _construct(self, tag: str, event: Any) -> Any:
        # To YAML 1.1, 12:30 is a number in base 60.
        if tag in _TEXT_TAGS or (tag in _NUMBER_TAGS and ":" in event.value):
            return event.value
        try:
            return self._parser.construct_document(yaml.ScalarNode(tag, event.value, event.start_mark))
        except (ValueError, LookupError):
            raise _mistake(event, f"a value is no {tag.removeprefix(_STANDARD)}") from None

    def _follow(self, alias: Any, depth: int) -> _Anchored:
        where = f"{self._name}:{_line_of(alias)}"
        if alias.anchor not in self._anchors:
            raise _mistake(alias, f"the alias *{alias.anchor} has no anchor")
        anchored = self._anchors[alias.anchor]
        if anchored is None:
            raise BadInput(f"{where}: the alias *{alias.anchor} contains itself")
        extent = self._extent(anchored.value)
        self._aliased_values += extent.values
        if self._aliased_values > MAX_ALIASED_VALUES:
            raise BadInput(f"{where}: its aliases expand past the limit of {MAX_ALIASED_VALUES:,} values")
        if depth + extent.depth > MAX_DEPTH:
            raise too_deep(self._name, _line_of(alias))
        return anchored

    def _extent(self, value: Any) -> _Extent:
        """How large the value would be with every alias in it written out."""
        if isinstance(value, str):
            return _Extent(1 + len(value) // _CHARACTERS_PER_VALUE, 0)
        if not isinstance(value, (list, dict)):
            return _Extent(1, 0)
        if id(value) not in self._extents:
            parts = [*value, *value.values()] if isinstance(value, dict) else value
            extents = list(map(self._extent, parts))
            values = 1 + sum(each.values for each in extents)
            depth = 1 + max((each.depth for each in extents), default=0)
            self._extents[id(value)] = _Extent(values, depth), value
        return self._extents[id(value)][0]


def _to_merge(event: Any, value: Any) -> dict[str, Any]:
    """What `<<: value` adds. In a list of mappings, the earlier win."""
    sources = value if isinstance(value, list) else [value]
    if not all(isinstance(source, dict) for source in sources):
        raise _mistake(event, "`<<` takes a mapping or a list of mappings")
    return {key: item for source in reversed(sources) for key, item in source.items()}
