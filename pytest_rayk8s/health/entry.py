"""One object as the rules see it."""

from __future__ import annotations

from typing import Any, NamedTuple

from .. import fields
from ..fields import Object
from ..model import Key
from .traits import traits_of

#: A report may take this long to reach us, so a smaller difference is no sign of a wrong clock.
SLACK = 3.0


class Condition(NamedTuple):
    """A status condition. One that is absent has an empty status, and so is neither true nor false."""

    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    since: float = 0.0
    generation: int = 0

    @classmethod
    def of(cls, raw: Object) -> Condition:
        status = raw.get("status")
        return cls(
            fields.text(raw, "type"),
            # YAML reads an unquoted True as a boolean.
            str(status) if isinstance(status, (str, bool)) else "",
            fields.text(raw, "reason"),
            fields.text(raw, "message"),
            fields.moment(raw, "lastTransitionTime") or fields.moment(raw, "lastUpdateMicroTime"),
            fields.number(raw, "observedGeneration"),
        )

    @property
    def true(self) -> bool:
        return self.status == "True"

    @property
    def false(self) -> bool:
        return self.status == "False"


_ABSENT = Condition()


class Entry:
    """An object, with readers that give an empty value for a field that is missing or mistyped."""

    __slots__ = ("ended", "first_seen", "key", "object", "owners", "seen", "started", "terminating", "uid")

    def __init__(self, obj: Object, seen: float) -> None:
        metadata = fields.mapping(obj, "metadata")
        self.object = obj
        self.key = Key.of(obj)
        self.uid = fields.text(metadata, "uid") or repr(self.key)
        references = fields.items(metadata, "ownerReferences")
        self.owners = tuple(uid for owner in references if (uid := fields.text(owner, "uid")))
        self.terminating = bool(metadata.get("deletionTimestamp"))
        self.first_seen = self.seen = seen
        #: For a pod in a `World`: when it started and ended by our clock, or 0.
        self.started = self.ended = 0.0

    @property
    def kind(self) -> str:
        return self.key.kind.name

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def namespace(self) -> str:
        return self.key.namespace

    @property
    def created(self) -> float:
        return self.moment("metadata.creationTimestamp")

    @property
    def behind(self) -> bool:
        """The status describes an earlier spec."""
        return self.number("status.observedGeneration") < self.number("metadata.generation")

    def get(self, path: str, *keys: str) -> Any:
        return fields.dig(self.object, path, *keys)

    def text(self, path: str, *keys: str) -> str:
        return fields.text(self.object, path, *keys)

    def number(self, path: str, *keys: str, default: int = 0) -> int:
        return fields.number(self.object, path, *keys, default=default)

    def mapping(self, path: str, *keys: str) -> Object:
        return fields.mapping(self.object, path, *keys)

    def items(self, path: str, *keys: str) -> list[Object]:
        return fields.items(self.object, path, *keys)

    def moment(self, path: str, *keys: str) -> float:
        return fields.moment(self.object, path, *keys)

    def label(self, name: str) -> str:
        return self.text("metadata.labels", name)

    def conditions(self) -> list[Condition]:
        return [Condition.of(raw) for raw in self.items("status.conditions")]

    def condition(self, name: str) -> Condition:
        for raw in self.items("status.conditions"):
            if raw.get("type") == name:
                return Condition.of(raw)
        return _ABSENT

    @property
    def word(self) -> str:
        """What the object itself says of its state, in the field that its kind uses for that."""
        status = self.mapping("status")
        for name in (traits_of(self.key.kind).state_field, "phase", "state"):
            word = fields.text(status, name)
            if word:
                return word
        for name in ("Failed", "Complete", "Succeeded", "Available", "Admitted", "Running", "Ready"):
            if self.condition(name).true:
                return name
        return ""


class Event(NamedTuple):
    """A Kubernetes event, in either of its two APIs."""

    about: str
    reason: str
    message: str
    warning: bool
    first: float
    last: float

    #: When it last happened, by its reporter's clock.
    reported: float = 0.0
    times: int = 1
    #: It is counted by events.k8s.io's recorder, which seldom updates the count.
    is_series: bool = False
    #: The container that it is about, if it says.
    container: str = ""

    @classmethod
    def of(cls, entry: Entry, before: Event | None = None) -> Event:
        """The event with its times on our clock, given the version of it that we saw before."""
        began = entry.moment("firstTimestamp") or entry.moment("eventTime") or entry.created
        reported = max(began, entry.moment("lastTimestamp"), entry.moment("series.lastObservedTime"))
        # The server stamps an event as it first arrives, which shows how wrong the reporter's clock is.
        lag = entry.created - began
        if not entry.created or abs(lag) <= SLACK:
            lag = 0.0
        first = before.first if before else min(refine(began + lag, entry.seen), entry.seen)
        last = min(refine(reported + lag, entry.seen), entry.seen)
        if before:
            last = before.last if reported == before.reported else witnessed(last, entry.seen)
        field_path = entry.text("involvedObject.fieldPath") or entry.text("regarding.fieldPath")
        return cls(
            about=entry.text("involvedObject.uid") or entry.text("regarding.uid"),
            reason=entry.text("reason"),
            message=entry.text("message") or entry.text("note"),
            warning=entry.text("type") == "Warning",
            first=first,
            last=last,
            reported=reported,
            times=entry.number("series.count")
            or entry.number("count")
            or entry.number("deprecatedCount")
            or 1,
            is_series=bool(entry.mapping("series")),
            container=field_path.partition("{")[2].removesuffix("}"),
        )


def witnessed(stamp: float, seen: float) -> float:
    """When something happened that we saw happen. Its stamp counts only if it agrees with us."""
    return stamp if 0 <= seen - stamp <= SLACK else seen


def refine(stamp: float, seen: float) -> float:
    """Kubernetes drops fractions of a second. The time at which we saw the thing gives them back."""
    return min(max(stamp, seen), int(stamp) + 0.999) if stamp else seen
