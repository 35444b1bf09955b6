"""The events about one object."""

from __future__ import annotations

from typing import Any

from .. import fields
from ..health import entry
from ..health.entry import Entry
from ..model import EVENT, Key
from .conditions import until
from .scope import Scope


class Event(dict[str, Any]):
    """A Kubernetes Event as a dict, with its most used fields as attributes too.

    Example:
        >>> [event.reason for event in cluster.events()]
    """

    @property
    def reason(self) -> str:
        """The short reason, such as "Preempted"."""
        return fields.text(self, "reason")

    @property
    def message(self) -> str:
        """The message for people to read."""
        return fields.text(self, "message")

    @property
    def type(self) -> str:
        """Either "Normal" or "Warning"."""
        return fields.text(self, "type")

    @property
    def count(self) -> int:
        """How many times the event has happened."""
        return entry.Event.of(Entry(self, 0)).times

    def __repr__(self) -> str:
        return f"<Event {self.type} {self.reason}: {self.message}>"


def read(scope: Scope, key: Key, uid: str, reason: str | None) -> list[Event]:
    """List an object's events, oldest first. `uid` identifies the object if it has gone."""
    query = {"fieldSelector": f"involvedObject.kind={key.kind.name},involvedObject.name={key.name}"}
    found, _ = scope.client.list_all(scope.client.api(EVENT), key.namespace or "default", query=query)
    wanted = _matching(scope, [Entry(each, 0) for each in found], key, uid, reason)
    wanted.sort(key=lambda each: (entry.Event.of(each).reported, each.number("metadata.resourceVersion")))
    return [Event(each.object) for each in wanted]


def wait_for(scope: Scope, key: Key, uid: str, reason: str | None, timeout: float | None) -> list[Event]:
    def look() -> list[Event]:
        # Where events are watched, save the request until the watch has seen a match.
        contents = scope.store.contents(scope.namespace)
        is_watched = key.namespace and EVENT not in contents.unreadable
        if is_watched and not _matching(scope, contents.entries, key, uid, reason):
            return []
        return read(scope, key, uid, reason)

    wanted = f"the event {reason}" if reason else "an event"
    return until(scope, look, timeout, f"{wanted} of {key}")


def _matching(scope: Scope, entries: list[Entry], key: Key, uid: str, reason: str | None) -> list[Entry]:
    uid = fields.text(scope.last_seen(key).object, "metadata.uid") or uid

    def is_about_it(event: Entry) -> bool:
        about = event.mapping("involvedObject")
        # A kubelet puts its node's name in place of the uid.
        is_this_one = not uid or about.get("uid") in (None, uid, key.name)
        return (about.get("kind"), about.get("name")) == (key.kind.name, key.name) and is_this_one

    events = [each for each in entries if each.key.kind == EVENT and is_about_it(each)]
    return [each for each in events if reason in (None, each.text("reason"))]
