"""JSON or YAML that is held in a string, such as `runtimeEnvYAML`."""

from __future__ import annotations

import json
from typing import Any

_LONGEST = 256 * 1024
_DEEPEST = 50


def parse(text: str) -> Any:
    """Return what the text holds, or None. Most strings are neither JSON nor YAML, so that is no error."""
    if len(text) > _LONGEST or ":" not in text:
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        may_be_yaml = ": " in text or ":\n" in text
        return _parse_yaml(text) if may_be_yaml else None


def _parse_yaml(text: str) -> Any:
    """Build the documents from parser events.

    A loader crashes on deep nesting, and a walk through its aliases may never end.
    """
    import yaml

    open_nodes: list[list[Any]] = [[]]
    scalars: dict[str, str] = {}
    try:
        for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            if isinstance(event, yaml.ScalarEvent):
                scalars[event.anchor or ""] = event.value
                open_nodes[-1].append(event.value)
            elif isinstance(event, yaml.AliasEvent):
                open_nodes[-1].append(scalars.get(event.anchor or ""))
            elif isinstance(event, yaml.CollectionStartEvent):
                open_nodes.append([])
            elif isinstance(event, yaml.CollectionEndEvent):
                items = open_nodes.pop()
                is_mapping = isinstance(event, yaml.MappingEndEvent)
                open_nodes[-1].append(_mapping(items) if is_mapping else items)
            if len(open_nodes) > _DEEPEST:
                return None
    except (yaml.YAMLError, UnicodeError):
        return None
    return [document for document in open_nodes[0] if not isinstance(document, str)]


def _mapping(items: list[Any]) -> dict[str, Any]:
    return {str(key): value for key, value in zip(items[::2], items[1::2], strict=True)}
