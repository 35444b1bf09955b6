"""What a rule is given: one object, what lies around it, and the means to give a verdict."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import replace

from ..model import Key, Kind, Verdict
from .entry import Entry, Event, refine
from .world import OPERATORS, UNREADABLE, Memory, Operator, World


class Subject(Entry):
    """The object under judgement.

    A rule speaks for this object alone. Its children are judged by their own rules, and the worst
    verdict wins, unless the rule says otherwise with `ignore`, `relax` or `excuse`.
    """

    def __init__(self, entry: Entry, world: World, now: float) -> None:
        for name in Entry.__slots__:
            setattr(self, name, getattr(entry, name))
        self.now = now
        self._world = world
        self.reads: set[Hashable] = set()
        self.wake_at = float("inf")
        self.disturbed_at = 0.0
        self.ignored: set[str] = set()
        self.relaxed: set[str] = set()
        self.excused: dict[str, str] = {}
        self.exits_excused = ""
        #: Whether the exits of pods at any depth add up, and not only those of its own pods.
        self.counts_exits_below = False
        self.overruled: dict[str, Verdict] = {}
        self.links: list[Entry] = []
        self.needs_operators_of: list[Kind] = [entry.key.kind]

    def ready(self, reason: str = "Ready", message: str = "") -> Verdict:
        return Verdict("ready", reason, message)

    def waiting(self, reason: str, message: str = "") -> Verdict:
        return Verdict("waiting", reason, message or reason)

    def blocked(self, reason: str, message: str = "") -> Verdict:
        return Verdict("blocked", reason, message or reason)

    def error(self, reason: str, message: str = "") -> Verdict:
        return Verdict("error", reason, message or reason)

    def succeeded(self, reason: str = "Succeeded", message: str = "") -> Verdict:
        """Final success. Whatever lies under the object is history."""
        return Verdict("ready", reason, message, phase="succeeded")

    def failed(self, reason: str, message: str = "") -> Verdict:
        """Final failure."""
        return Verdict("error", reason, message or reason, phase="failed", retryable=True)

    def no_status(self) -> Verdict:
        return self.waiting("NoStatus", "has no status yet")

    def children(self, kind: str = "") -> list[Entry]:
        """The objects that this one owns, by uid."""
        return [child for child in self._world.children(self.uid) if not kind or child.kind == kind]

    def children_of(self, other: Entry) -> list[Entry]:
        self.reads.add(other.uid)
        return self._world.children(other.uid)

    def descendants(self, kind: str = "") -> list[Entry]:
        """The objects that this one owns, at any depth."""
        below = [entry for entry in self._world.tree(self.uid) if entry.uid != self.uid]
        self.reads.update(entry.uid for entry in below)
        return [entry for entry in below if not kind or entry.kind == kind]

    def ancestors(self) -> list[Entry]:
        """The objects that own this one, at any height."""
        uids = [uid for uid in self._world.lineage(self.uid) if uid != self.uid]
        self.reads.update(uids)
        return [self._world.entries[uid] for uid in uids if uid in self._world.entries]

    def events(self, *reasons: str) -> list[Event]:
        """The events about this very object, oldest first."""
        return [event for event in self._world.events(self.uid) if not reasons or event.reason in reasons]

    def events_of(self, other: Entry) -> list[Event]:
        self.reads.add(other.uid)
        return self._world.events(other.uid)

    def find(self, group: str, kind: str, name: str, namespace: str | None = None) -> Entry | None:
        """Another object by name, in the same namespace unless one is given ("" for cluster scope)."""
        key = Key(Kind(group, kind), self.namespace if namespace is None else namespace, name)
        self.reads.add(key)
        return self._world.by_key.get(key)

    def was_deleted(self, group: str, kind: str, name: str, namespace: str | None = None) -> bool:
        """Whether an object that `find` does not find was seen to go, rather than never seen."""
        key = Key(Kind(group, kind), self.namespace if namespace is None else namespace, name)
        self.reads.add(key)
        return self._world.was_deleted(key)

    def every(self, kind: Kind) -> list[Entry]:
        self.reads.add(kind)
        return list(self._world.by_kind[kind].values())

    def operators_of(self, kind: Kind) -> list[Operator]:
        """Those that the platform is known to run for this kind."""
        self.reads.add(OPERATORS)
        return [operator for operator in self._world.operators.values() if kind in operator.kinds]

    def can_see(self, kind: Kind) -> bool:
        """Whether an object of this kind would be known if it were there."""
        self.reads.add(UNREADABLE)
        return self._world.is_readable(kind, self.namespace)

    def last_change_of(self, kind: Kind) -> float:
        """When any object of this kind was last seen to change. That alone does not rerun the rule."""
        return self._world.last_change.get(kind, 0.0)

    def memory(self, of: Entry | None = None) -> Memory:
        return self._world.memory((of or self).uid)

    def link(self, other: Entry | None) -> None:
        """Judge an object that this one needs but does not own as if it were a child."""
        if other:
            self.links.append(other)

    def ignore(self, children: Iterable[Entry]) -> None:
        """These children are history, like pods that have been replaced."""
        self.ignored.update(child.uid for child in children)

    def relax(self, children: Iterable[Entry]) -> None:
        """These children need not be ready, but their faults count."""
        self.relaxed.update(child.uid for child in children)

    def overrule(self, child: Entry, verdict: Verdict) -> None:
        """Use this verdict for a child whose own rule finds it merely waiting."""
        self.overruled[child.uid] = verdict

    def excuse(self, children: Iterable[Entry], why: str) -> None:
        """These children's failures use up a retry budget that still has room."""
        self.excused.update((child.uid, why) for child in children)

    def excuse_pods(self, why: str) -> None:
        """Like `excuse`, for the exits of all this object's pods, present and past."""
        self.excuse(self.children("Pod"), why)
        self.exits_excused = why

    def has_stood(self, since: float, seconds: float) -> bool:
        """Whether `seconds` have passed since a timestamp. If not, the rule runs again when they have."""
        due = (refine(since, self.seen) if since == int(since) else since) + seconds
        if self.now < due:
            self.wake_at = min(self.wake_at, due)
        return self.now >= due

    def after(self, since: float, seconds: float, verdict: Verdict) -> Verdict:
        """`verdict` once its cause has stood for `seconds`, and waiting until then."""
        return verdict if self.has_stood(since, seconds) else replace(verdict, state="waiting")

    def overdue(self, since: float, seconds: float, waiting: Verdict) -> Verdict:
        """For a step that takes seconds: `waiting` at first, and blocked once `seconds` have passed."""
        since = since or self.first_seen
        if not self.has_stood(since, seconds):
            return waiting
        message = f"{waiting.message.removesuffix('.')} (for {_duration(self.now - since)})"
        return replace(waiting, state="blocked", message=message, overdue=True)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 2 * 3600:
        return f"{seconds / 60:.0f} minutes"
    return f"{seconds / 3600:.0f} hours"
