"""When a snapshot was taken, as far as its own timestamps tell."""

from __future__ import annotations

from collections.abc import Iterable

from .. import fields
from ..fields import Object

_STAMPS = ("metadata.creationTimestamp", "lastTimestamp", "eventTime", "series.lastObservedTime")
_STAMP_ENDINGS = ("Time", "At", "Updated", "Timestamp")
_SKIPPED = {
    # This one is in the future.
    "requeueAt",
    # These make up most of a pod's status and hold no event's time. Skipping them is faster.
    *("type", "reason", "name", "image", "imageID", "containerID", "resources", "user", "podIPs", "hostIPs"),
    *("allocatedResources", "volumeMounts", "observedGeneration", "lastProbeTime"),
}


def newest_time(objects: Iterable[Object]) -> float:
    """Return the latest timestamp in a snapshot.

    A deletion's deadline is in the future, so it is left out.
    """
    stamps: set[str] = set()
    for obj in objects:
        stamps.update(fields.text(obj, path) for path in _STAMPS)
        _collect(obj.get("status"), stamps)
    return max((fields.parse_time(stamp) for stamp in stamps), default=0.0)


def _collect(status: object, stamps: set[str]) -> None:
    pending = [status]
    while pending:
        value = pending.pop()
        if not isinstance(value, dict):
            continue
        for name, item in value.items():
            if name in _SKIPPED:
                continue
            if isinstance(item, dict):
                pending.append(item)
            elif isinstance(item, list):
                pending += item
            elif isinstance(item, str) and str(name).endswith(_STAMP_ENDINGS):
                stamps.add(item)
