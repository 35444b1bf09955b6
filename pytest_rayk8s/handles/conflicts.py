"""Applying again an object that a queue or a wrapper has taken over in part."""

from __future__ import annotations

import copy
import re
from typing import Any

from .. import fields
from ..errors import Rejected
from ..fields import Object
from ..health.rules.wrappers import wrapped_templates
from ..kube.client import FIELD_MANAGER
from ..model import QUEUE_LABEL

RECREATE = "pass recreate=True to delete it and create it again"
# They take over fields of what they admit. The others are the names of the operators' programs.
_QUEUE_MANAGERS = re.compile(r"kueue.*|manager|.*appwrapper.*|.*mcad.*|.*codeflare.*", re.I)


def check_templates(obj: Object, live: Object, last_applied: Object | None) -> None:
    """MCAD would accept an edit of a wrapped template, and never act on it."""
    if obj["kind"] != "AppWrapper":
        return
    wanted = fields.canonical(wrapped_templates(obj))
    unchanged = [fields.canonical(wrapped_templates(each)) for each in (live, last_applied or {})]
    if wanted not in unchanged:
        raise Rejected(f"a wrapped template is immutable; {RECREATE}", 422, "Immutable")


def resolved(
    obj: Object, refusal: Rejected, live: Object, last_applied: Object | None, force: bool
) -> Object:
    """The manifest to apply by force. Raises if that would take a field that is someone else's."""
    trimmed = copy.deepcopy(obj)
    is_queued = obj["kind"] == "AppWrapper" or QUEUE_LABEL in fields.mapping(live, "metadata.labels")
    real = []
    for manager, path in refusal.conflicts:
        if manager == FIELD_MANAGER:
            continue
        is_the_queues = is_queued and _QUEUE_MANAGERS.fullmatch(manager)
        if is_the_queues and _is_unchanged(obj, path.strip("."), live, last_applied):
            _remove(trimmed, path.strip("."))
        else:
            real.append((manager, path))
    if real and not force:
        owned = "; ".join(f"{path} is managed by {manager}" for manager, path in real)
        advice = f"pass force=True to take {'them' if len(real) > 1 else 'it'} over"
        if is_queued:
            advice += f", or {RECREATE}"
        raise Rejected(f"{owned}; {advice}", 409, "Conflict", tuple(real))
    return trimmed


def _is_unchanged(obj: Object, path: str, live: Object, last_applied: Object | None) -> bool:
    """Whether the manifest only repeats itself in this field, which can then be left to the queue."""
    if fields.dig(obj, path) is None:
        return False
    ours = fields.canonical(fields.dig(obj, path))
    if last_applied:
        return bool(ours == fields.canonical(fields.dig(last_applied, path)))
    # With no earlier apply to compare with, what the queue has only added to counts as unchanged.
    return _is_within(ours, fields.canonical(fields.dig(live, path)))


def _is_within(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return all(_is_within(value, theirs.get(key)) for key, value in ours.items())
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) <= len(theirs) and all(map(_is_within, ours, theirs))
    return bool(ours == theirs)


def _remove(obj: Object, path: str) -> None:
    parent, _, name = path.rpartition(".")
    holder = fields.mapping(obj, parent) if parent else obj
    holder.pop(name, None)
