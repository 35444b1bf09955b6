"""The free text in an object. It may quote anything, unlike the fields by which rules decide."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..fields import Object

FREE_TEXT = frozenset({"message", "note", "error", "lastError", "errorMessage"})


def has_messages(obj: Object) -> bool:
    """Whether there is any text for `Redactor.messages` to look at."""
    return any(_holds_text(obj.get(key), key) for key in _fields_with_text(obj))


def rewrite_messages(obj: Object, rewrite: Callable[[str], str]) -> Object:
    """Return a copy with its free text rewritten, or the same object if nothing changes."""
    for key in _fields_with_text(obj):
        if _holds_text(obj.get(key), key):
            rewritten = _rewritten(obj[key], key, rewrite)
            if rewritten != obj[key]:
                obj = {**obj, key: rewritten}
    return obj


def _fields_with_text(obj: Object) -> tuple[str, ...]:
    return ("status", "message", "note") if obj.get("kind") == "Event" else ("status",)


def _is_free_text(text: str, key: str) -> bool:
    if key == "reason":
        return " " in text
    return key in FREE_TEXT and text != ""


def _holds_text(value: Any, key: str) -> bool:
    if isinstance(value, str):
        return _is_free_text(value, key)
    if isinstance(value, dict):
        return any(map(_holds_text, value.values(), value))
    return isinstance(value, list) and any(_holds_text(item, key) for item in value)


def _rewritten(value: Any, key: str, rewrite: Callable[[str], str]) -> Any:
    if isinstance(value, str) and _is_free_text(value, key):
        return rewrite(value)
    if isinstance(value, dict):
        return {name: _rewritten(item, name, rewrite) for name, item in value.items()}
    if isinstance(value, list):
        return [_rewritten(item, key, rewrite) for item in value]
    return value
