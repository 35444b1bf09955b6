"""Running the rules: each verdict is kept until something that it read changes or its time comes."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Hashable
from dataclasses import replace

from ..model import POD, Verdict
from . import operators
from .combine import combine
from .convention import by_convention
from .deletion import being_deleted
from .entry import Entry
from .registry import Registered, rule_for
from .replicas import outdated_pods
from .services import SERVICE, service
from .subject import Subject
from .traits import traits_of
from .world import World

_MAX_DEPTH = 64


class Judge:
    def __init__(self, world: World) -> None:
        self._world = world
        self._now = 0.0
        self._verdicts: dict[str, Verdict] = {}
        self._readers: dict[Hashable, set[str]] = defaultdict(set)
        self._timers: list[tuple[float, str]] = []
        self._due: dict[str, float] = {}
        self._open: set[str] = set()
        self._partial: dict[str, Verdict] = {}
        self._cuts = 0

    @property
    def next_timer(self) -> float:
        return self._timers[0][0] if self._timers else float("inf")

    def advance(self, now: float) -> set[str]:
        """Drop the verdicts that changes or the passing of time have outdated, and give their uids."""
        self._now = now
        pending = list(self._world.touched)
        self._world.touched.clear()
        while self.next_timer <= now:
            due, uid = heapq.heappop(self._timers)
            if self._due.get(uid) == due:
                del self._due[uid]
                pending.append(uid)
        outdated: set[str] = set()
        while pending:
            touched = pending.pop()
            pending.extend(self._readers.pop(touched, ()))
            if isinstance(touched, str):
                self._verdicts.pop(touched, None)
                outdated.add(touched)
        return outdated

    def forget(self, uids: list[str]) -> None:
        for readers in self._readers.values():
            readers.difference_update(uids)
        for uid in uids:
            self._verdicts.pop(uid, None)
            self._due.pop(uid, None)
        self._readers = defaultdict(set, {key: value for key, value in self._readers.items() if value})

    def verdict(self, entry: Entry) -> Verdict:
        if known := self._verdicts.get(entry.uid):
            return known
        if partial := self._partial.get(entry.uid):
            self._cuts += 1
            return partial
        cuts = self._cuts
        self._open.add(entry.uid)
        try:
            verdict = self._judge(entry)
        finally:
            self._open.discard(entry.uid)
        # Inside a ring of owners a verdict leaves out whoever asked, so it holds only for that question.
        complete = cuts == self._cuts or not self._open
        (self._verdicts if complete else self._partial)[entry.uid] = verdict
        if not self._open:
            self._partial.clear()
        return verdict

    def _judge(self, entry: Entry) -> Verdict:
        subject = Subject(entry, self._world, self._now)
        fallback = service if entry.key.kind == SERVICE else by_convention
        registered = rule_for(entry.key.kind) or Registered(fallback, False)
        own = self._own_verdict(subject, registered)
        if own.state == "ready" and not own.phase and traits_of(entry.key.kind).keeps_old_pods:
            own = outdated_pods(subject) or own
        below = []
        if own.phase != "succeeded":
            for child in {child.uid: child for child in subject.children() + subject.links}.values():
                if child.uid in self._open:
                    self._cuts += 1
                elif child.uid not in subject.ignored:
                    subject.reads.add(child.uid)
                    below.append((child, self.verdict(child)))
        verdict = combine(subject, replace(own, finite=True) if registered.finite else own, below)
        verdict = operators.overrule(subject, verdict, self._world, self._verdict_unless_open)
        for read in subject.reads:
            self._readers[read].add(entry.uid)
        if subject.wake_at < self._due.get(entry.uid, float("inf")):
            self._due[entry.uid] = subject.wake_at
            heapq.heappush(self._timers, (subject.wake_at, entry.uid))
        return verdict

    def _verdict_unless_open(self, entry: Entry) -> Verdict | None:
        return None if entry.uid in self._open else self.verdict(entry)

    def _own_verdict(self, subject: Subject, registered: Registered) -> Verdict:
        if len(self._open) > _MAX_DEPTH:
            self._cuts += 1
            subject.ignore(subject.children())
            return subject.waiting("TooDeep", f"owners are nested more than {_MAX_DEPTH} deep")
        if subject.terminating and subject.key.kind != POD:
            return being_deleted(subject)
        name = f"the rule {registered.judge.__module__}.{registered.judge.__name__}"
        try:
            verdict: object = registered.judge(subject)
        except Exception as error:
            # Rules run on the watch's thread, where an exception would reach nobody.
            return subject.error("RuleFailed", f"{name} raised {error!r}")
        if isinstance(verdict, Verdict):
            return verdict
        return subject.error("RuleFailed", f"{name} returned {verdict!r}, not a Verdict")
