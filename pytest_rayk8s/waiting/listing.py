"""Reconciling what a list or a watch says with what the store holds. The newer version always wins."""

from __future__ import annotations

from collections.abc import Iterator

from .. import fields
from ..fields import Object
from ..health.entry import Entry
from ..health.world import World
from ..kube.discovery import Api


def _version(obj: Object) -> int:
    version = fields.text(obj, "metadata.resourceVersion")
    return int(version) if version.isdecimal() else 0


def _is_known(obj: Object, world: World) -> bool:
    uid = fields.text(obj, "metadata.uid")
    entry = world.entries.get(uid)
    return _version(entry.object) >= _version(obj) > 0 if entry else uid in world.departed


def line_for(change: str, obj: Object, world: World) -> Object | None:
    """The timeline line for a watch event, or None if it tells nothing new."""
    uid = fields.text(obj, "metadata.uid")
    fields.mapping(obj, "metadata").pop("managedFields", None)
    if obj["kind"] == "CustomResourceDefinition":
        for version in fields.items(obj, "spec.versions"):
            version.pop("schema", None)
    if change == "DELETED":
        return None if uid in world.departed else {"type": change, "object": obj}
    if not _is_known(obj, world):
        return {"type": "MODIFIED" if uid in world.entries else "ADDED", "object": obj}
    # A fresh read overtook this event, but an exit in it has still happened.
    return {"type": "SUPERSEDED", "object": obj} if obj["kind"] == "Pod" and change != "LISTED" else None


class Listing:
    """The objects of one kind, in one namespace or all, as they were at `version`."""

    def __init__(self, api: Api, namespace: str | None, objects: list[Object], version: str) -> None:
        self.api = api
        self.version = version
        self._namespace = namespace
        self._objects = objects
        self._unconfirmed = list(objects)
        self._uids = {fields.text(obj, "metadata.uid") for obj in objects}

    def is_known_to(self, world: World) -> bool:
        while self._unconfirmed and _is_known(self._unconfirmed[-1], world):
            self._unconfirmed.pop()
        return not self._unconfirmed and not self._vanished(world)

    def news_to(self, world: World) -> Iterator[Object]:
        for entry in self._vanished(world):
            yield {"type": "DELETED", "object": entry.object}
        for obj in self._objects:
            if line := line_for("LISTED", obj, world):
                yield line

    def _vanished(self, world: World) -> list[Entry]:
        listed_at = int(self.version) if self.version.isdecimal() else float("inf")
        return [
            entry
            for entry in world.by_kind[self.api.kind].values()
            if entry.uid not in self._uids
            and self._namespace in (None, entry.namespace)
            and _version(entry.object) <= listed_at
        ]
