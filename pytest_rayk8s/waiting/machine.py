"""One wait, as a state machine. It is told the time, so it runs alike on a cluster and on a recording."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from ..model import SEVERITY, Key, Ref, Verdict
from .spec import WaitSpec
from .tracker import Tracker

HOPELESS_AFTER = 5.0
Ending = Literal["met", "error", "blocked", "timeout", "lapsed", "unscripted"]
_NOT_WORK = ("LocalQueue", "ClusterQueue", "Node", "CustomResourceDefinition", "APIService")


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    verdict: Verdict
    elapsed: float


class Wait:
    def __init__(self, spec: WaitSpec, tracker: Tracker, now: float) -> None:
        self.spec = spec
        self.started = now
        self.deadline = math.inf if spec.timeout is None else now + spec.timeout
        #: Set once and for good. Success is not an outcome until the caller has confirmed it.
        self.failure: Outcome | None = None
        #: Each change of a target's state, for the caller to log.
        self.changes: list[tuple[float, Key, Verdict]] = []
        self._tracker = tracker
        self._verdicts: dict[Key, Verdict] = {}
        self._unmet: set[Key] = set()
        self._errors: dict[Key, Verdict] = {}
        self._blocked: dict[Key, tuple[float, Verdict]] = {}
        self._blocked_due: dict[Key, float] = {}
        self._targets = set(spec.targets)
        world = tracker.world
        present = world.entries if spec.namespace is None else world.by_namespace[spec.namespace]
        self.observe(now, spec.targets or [entry.key for entry in present.values()])

    def observe(self, now: float, changed: Iterable[Key] = ()) -> None:
        if self.failure:
            return
        if self.spec.goal == "deleted":
            changed = {*changed, *self._unmet}
        for key in changed:
            if key in self._targets or (not self._targets and self._covers(key)):
                self._see(key, now)
            elif key in self._verdicts:
                self._drop(key)
        self.failure = self._failure(now)

    @property
    def met_at(self) -> float:
        """When the goal will have held for long enough, if nothing changes; infinity if it is not met."""
        if self._unmet or self._shortfall():
            return math.inf
        if self.spec.hold:
            return self.started + self.spec.idle_period
        return max((self._settled_at(key) for key in self._verdicts), default=self.started)

    @property
    def next_due(self) -> float:
        """The next time at which the wait could end without anything changing."""
        due = min(self.deadline, self._tracker.judge.next_timer, self._unscripted_at())
        return min(due, self.met_at, *self._blocked_due.values(), math.inf)

    @property
    def unmet(self) -> list[Verdict]:
        return [self._verdicts[key] for key in sorted(self._unmet)]

    def success(self, now: float) -> Outcome:
        verdicts = list(self._verdicts.values())
        verdict = verdicts[0] if len(verdicts) == 1 else Verdict("ready", "Ready")
        for each in verdicts:
            if each.state == "error" or each.phase == "failed":
                self._tracker.alarms.hear(self._tracker.roots_of(each), each, now)
        return Outcome("met", verdict, now - self.started)

    def pending(self) -> Verdict:
        """What stands between the wait and its goal, worst first."""
        unmet = [self._not_yet(each) if each.state == "ready" else each for each in self.unmet]
        if shortfall := self._shortfall():
            unmet.insert(0, shortfall)
        if unmet:
            return worst_of(unmet)
        first = next(iter(self._verdicts.values()), None)
        message = f"has not stayed {self.spec.goal} for {self.spec.idle_period:g}s yet"
        chain = first.chain[:1] if first else ()
        return Verdict("waiting", "NotSettled", message, chain[0] if chain else None, chain)

    def _covers(self, key: Key) -> bool:
        if self.spec.namespace not in (None, key.namespace) or not self._tracker.is_work(key):
            return False
        verdict = self._tracker.verdict(key)
        # What work merely stands on matters only when it is at fault.
        standing_by = key.kind.name in _NOT_WORK and (verdict.state == "ready" or self.spec.goal != "ready")
        return verdict.phase != "dormant" and not standing_by

    def _drop(self, key: Key) -> None:
        del self._verdicts[key]
        self._unmet.discard(key)
        for index in (self._errors, self._blocked, self._blocked_due):
            index.pop(key, None)

    def _see(self, key: Key, now: float) -> None:
        verdict, met = self._against_goal(key, self._tracker.verdict(key))
        before = self._verdicts.get(key)
        if not before or (before.state, before.reason, before.phase) != (
            verdict.state,
            verdict.reason,
            verdict.phase,
        ):
            self.changes.append((now, key, verdict))
        self._verdicts[key] = verdict
        (self._unmet.discard if met else self._unmet.add)(key)
        on_course = met or (self.spec.goal == "failed" and verdict.phase in ("failing", "failed"))
        fault = (
            None if on_course or verdict.state in ("ready", "waiting") else self._tracker.untolerated(verdict)
        )
        self._errors.pop(key, None)
        if fault and fault.state == "error":
            self._errors[key] = fault
        if fault and fault.state == "blocked":
            since = self._blocked[key][0] if key in self._blocked else now
            self._blocked[key] = (since, fault)
            self._blocked_due[key] = since + self._patience(fault)
        else:
            self._blocked.pop(key, None)
            self._blocked_due.pop(key, None)

    def _against_goal(self, key: Key, verdict: Verdict) -> tuple[Verdict, bool]:
        """The verdict as it bears on this wait's goal, and whether it meets it."""
        goal, me = self.spec.goal, verdict.chain[0]
        if goal == "deleted":
            return self._deletion(key, me)
        if self.spec.by_predicate:
            return verdict, False
        wants_pods = self.spec.needs_pods or goal in ("succeeded", "failed")
        if verdict.phase == "suspended" and verdict.state == "ready" and wants_pods and goal != "suspended":
            return Verdict("blocked", "Suspended", "is suspended, so it has no pods", me, (me,)), False
        if verdict.meets(goal):
            return verdict, True
        if verdict.phase == "succeeded":
            return Verdict(
                "error", "Succeeded", f"has succeeded, so it will never be {goal}", me, (me,)
            ), False
        if goal == "succeeded" and verdict.state == "ready" and not verdict.finite:
            return Verdict(
                "error", "NeverFinishes", "is ready, but not of a kind that finishes", me, (me,)
            ), False
        return verdict, False

    def _deletion(self, key: Key, me: Ref) -> tuple[Verdict, bool]:
        world = self._tracker.world
        present = world.by_key.get(key)
        gone = {uid for uid, entry in world.departed.items() if entry.key == key}
        # A namesake that an owner made after the deletion is another object.
        replaced = bool(present and gone and present.owners and not present.terminating)
        if (present and not replaced) or key.kind in world.unreadable:
            verdict = self._tracker.verdict(key)
            return (verdict if present and present.terminating else self._not_yet(verdict)), False
        for entry in world.by_namespace[key.namespace].values():
            if entry.owners and not gone.isdisjoint(world.lineage(entry.uid)):
                left = Ref.to(entry.key, entry.uid)
                return Verdict("waiting", "Terminating", "has not gone yet", left, (me, left)), False
        return Verdict("ready", "Deleted", chain=(me,)), True

    def _not_yet(self, verdict: Verdict) -> Verdict:
        me = verdict.chain[0]
        lack = "but does not satisfy the predicate" if self.spec.by_predicate else f"not {self.spec.goal}"
        return Verdict("waiting", verdict.reason, f"is {verdict.state}, {lack}", me, (me,))

    def _patience(self, blocked: Verdict) -> float:
        if self.spec.raise_on_blocked:
            return 0.0
        if self.spec.blocked_after is None:
            return math.inf
        hopeless = self.spec.fixed_nodes and any(cause.hopeless for cause in blocked.causes)
        return min(self.spec.blocked_after, HOPELESS_AFTER if hopeless else math.inf)

    def _shortfall(self) -> Verdict | None:
        """A reason not to pass that belongs to no one object."""
        if why := self._tracker.disconnection(self.spec.namespace):
            return Verdict("waiting", "Disconnected", f"a watch is down, so nothing is certain: {why}")
        if not self._verdicts and self.spec.goal != "deleted":
            where = f"the namespace {self.spec.namespace}" if self.spec.namespace else "it"
            return Verdict("waiting", "NothingToWaitFor", f"there is nothing to wait for: {where} is empty")
        wanted = self.spec.exact_units
        if wanted is None or self._unmet:
            return None
        counts = [verdict.units for verdict in self._verdicts.values()]
        for count in counts if self._targets else [sum(counts)]:
            if count != wanted:
                return Verdict("waiting", "UnitCount", f"there are {count} units, not {wanted}")
        return None

    def _settled_at(self, key: Key) -> float:
        verdict = self._verdicts[key]
        if verdict.final or self.spec.goal in ("deleted", "failed"):
            return self.started
        since = self._since(key, self.spec.goal)
        return max(since, verdict.disturbed_at, self._tracker.reconnected_at) + self.spec.idle_period

    def _since(self, key: Key, goal: str) -> float:
        since = self.started
        for change in reversed(self._tracker.history[key]):
            if not change.verdict.meets(goal) or change.verdict.phase != self._verdicts[key].phase:
                break
            since = change.time
        return since

    def _unscripted_at(self) -> float:
        """Simulated pods that are simply running will never finish."""
        if not self.spec.simulated or self.spec.goal != "succeeded" or not self._unmet:
            return math.inf
        # A job that still starts, waits its turn or winds up may yet have been scripted.
        if any(self._verdicts[key].state != "ready" or self._has_deadline(key) for key in self._unmet):
            return math.inf
        return max(self._since(key, "ready") for key in self._unmet) + min(self.spec.idle_period, 0.5)

    def _has_deadline(self, key: Key) -> bool:
        entry = self._tracker.world.by_key.get(key)
        tree = self._tracker.world.tree(entry.uid) if entry else ()
        return any(each.kind != "Pod" and each.get("spec.activeDeadlineSeconds") for each in tree)

    def _failure(self, now: float) -> Outcome | None:
        elapsed = now - self.started
        if self._errors:
            verdict = worst_of([self._errors[key] for key in sorted(self._errors)])
            return Outcome("error", verdict, elapsed)
        if self.spec.hold and (self._unmet or not self._verdicts):
            return Outcome("lapsed", self.pending(), elapsed)
        if self._blocked_due and min(self._blocked_due.values()) <= now:
            blocked = [
                self._blocked[key][1] for key in sorted(self._blocked, key=self._blocked_due.__getitem__)
            ]
            return Outcome("blocked", worst_of(blocked), elapsed)
        if self._unscripted_at() <= now:
            return Outcome("unscripted", self.pending(), elapsed)
        if self.deadline <= now < self.met_at:
            return Outcome("timeout", self.pending(), elapsed)
        return None


def worst_of(verdicts: list[Verdict]) -> Verdict:
    """Several targets' verdicts as one, with every cause kept."""
    causes = [replace(cause, others=()) for verdict in verdicts for cause in (verdict, *verdict.others)]
    causes.sort(key=lambda cause: -SEVERITY[cause.state])
    return replace(causes[0], others=tuple(causes[1:]))
