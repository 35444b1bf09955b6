"""One wait, as a state machine. It is told the time, so it runs alike on a cluster and on a recording."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from ..health.exits import failure
from ..health.traits import traits_of
from ..model import POD, SEVERITY, Key, Verdict
from . import goals
from .spec import WaitSpec
from .tracker import Tracker

HOPELESS_AFTER = 5.0
#: The time that a resumed watch is given to deliver what it missed.
_CATCH_UP = 1.0
Ending = Literal["met", "error", "blocked", "timeout", "lapsed", "unwatched", "unscripted"]


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    verdict: Verdict
    elapsed: float


class StateChange(NamedTuple):
    """A target's new state, so many seconds into the wait."""

    elapsed: float
    key: Key
    verdict: Verdict


class _Blockage(NamedTuple):
    since: float
    due: float
    verdict: Verdict


class Wait:
    def __init__(self, spec: WaitSpec, tracker: Tracker, now: float) -> None:
        self.spec = spec
        self.started = now
        self.deadline = math.inf if spec.timeout is None else now + spec.timeout
        #: Only a predicate that holds takes it back. Success is no outcome until the caller has confirmed it.
        self.failure: Outcome | None = None
        self.changes: list[StateChange] = []
        self._tracker = tracker
        self._targets = set(spec.targets)
        self._verdicts: dict[Key, Verdict] = {}
        self._unmet: set[Key] = set()
        self._errors: dict[Key, Verdict] = {}
        self._blocked: dict[Key, _Blockage] = {}
        self._doomed = set(spec.uids)
        self._predicate_held = False
        self._has_seen_work = False
        world = tracker.world
        present = world.entries if spec.namespace is None else world.by_namespace[spec.namespace]
        self.observe(now, spec.targets or [entry.key for entry in present.values()])

    def observe(self, now: float, changed: Iterable[Key] = ()) -> None:
        if self.failure:
            return
        if self.spec.goal == "deleted":
            # What a deleted target has left behind is no longer under it.
            changed = {*changed, *self._unmet}
        for key in changed:
            if self._covers(key):
                self._see(key, now)
            elif key in self._verdicts:
                self._drop(key)
        self.failure = self._failure(now)

    def note_predicate_held(self, now: float) -> None:
        """The caller's predicate is true of a version of the target that came before any failure."""
        self._predicate_held = True
        if self.failure and self.failure.ending == "error" and self._unasked(self.failure.verdict):
            return
        self.failure = None
        self.observe(now, self.spec.targets)

    @property
    def met_at(self) -> float:
        """When the goal will have held for long enough, if nothing changes; infinity if it is not met."""
        if self._unmet or self._shortfall():
            return math.inf
        if self.spec.hold:
            caught_up = self._reconnected_at + min(_CATCH_UP, self.spec.idle_period)
            return max(self.started + self.spec.idle_period, caught_up)
        return max((self._settled_at(key) for key in self._verdicts), default=self.started)

    def next_due(self, after: float) -> float:
        """The next time at which the wait could end without anything changing."""
        if self.failure:
            return math.inf
        times = [self.deadline, self.met_at, self._unscripted_at(), self._given_up_at()]
        times += (blockage.due for blockage in self._blocked.values())
        return min((time for time in times if time > after), default=math.inf)

    def outcome(self, now: float) -> Outcome:
        """How the wait ends if it ends now."""
        if self.failure:
            return self.failure
        if self.met_at > now:
            return Outcome("timeout", self._pending(), now - self.started)
        verdicts = list(self._verdicts.values())
        verdict = verdicts[0] if len(verdicts) == 1 else Verdict("ready", "Ready")
        return Outcome("met", verdict, now - self.started)

    def tell(self, outcome: Outcome) -> None:
        """Note in the record of faults what the caller learns from this outcome."""
        faults, world = self._tracker.faults, self._tracker.world
        if outcome.ending != "met":
            faults.close(outcome.verdict.causes, "raised", self.spec.namespace, self.started)
            return
        for key, verdict in self._verdicts.items():
            if self.spec.by_predicate:
                faults.close(verdict.causes, "asked for", self.spec.namespace, self.started)
            elif self.spec.goal == "failed":
                faults.close_under(verdict.chain[0])
            elif self.spec.goal == "ready" and key in world.by_key:
                faults.confirm(entry.uid for entry in world.tree(world.by_key[key].uid))

    @property
    def _reconnected_at(self) -> float:
        return self._tracker.sight.reconnected_at(self.spec.namespace)

    def _covers(self, key: Key) -> bool:
        if self._targets:
            return key in self._targets
        if self.spec.namespace not in (None, key.namespace) or not self._tracker.is_work(key):
            return False
        verdict = self._tracker.verdict(key)
        if verdict.phase == "dormant":
            return False
        if traits_of(key.kind).supporting:
            # What work merely stands on matters only when it is at fault.
            return verdict.state != "ready" and self.spec.goal == "ready"
        return True

    def _drop(self, key: Key) -> None:
        del self._verdicts[key]
        self._unmet.discard(key)
        self._errors.pop(key, None)
        self._blocked.pop(key, None)

    def _see(self, key: Key, now: float) -> None:
        verdict, is_met = self._standing_of(key)
        before = self._verdicts.get(key)
        if not before or _gist(before) != _gist(verdict):
            self.changes.append(StateChange(now - self.started, key, verdict))
        self._verdicts[key] = verdict
        self._has_seen_work = True
        if is_met:
            self._unmet.discard(key)
        else:
            self._unmet.add(key)

        obstacle = self._obstacle(verdict, is_met)
        self._errors.pop(key, None)
        earlier = self._blocked.pop(key, None)
        if obstacle and obstacle.state == "error":
            self._errors[key] = obstacle
        elif obstacle:
            since = earlier.since if earlier else now
            self._blocked[key] = _Blockage(since, since + self._patience(obstacle), obstacle)

    def _standing_of(self, key: Key) -> goals.Standing:
        if self.spec.by_predicate:
            return goals.Standing(self._tracker.verdict(key), self._predicate_held)
        if self.spec.goal != "deleted":
            return goals.against_goal(self.spec, self._tracker.verdict(key))
        present = self._tracker.world.by_key.get(key)
        if present and key not in self._verdicts:
            self._doomed.add(present.uid)
        return goals.against_deletion(self.spec, key, self._doomed, self._tracker)

    def _obstacle(self, verdict: Verdict, is_met: bool) -> Verdict | None:
        """The errors or blockages in a verdict that this wait must raise."""
        if verdict.state in ("ready", "waiting"):
            return None
        if self._predicate_held:
            errors = self._tracker.untolerated(verdict) if verdict.state == "error" else None
            return errors and self._unasked(errors)
        is_on_course = self.spec.goal == "failed" and verdict.phase in ("failing", "failed")
        if is_met or is_on_course:
            return None
        obstacle = self._tracker.untolerated(verdict)
        if obstacle and self.spec.only_culprit:
            return _as_one(cause for cause in obstacle.causes if cause.culprit == self.spec.only_culprit)
        return obstacle

    def _unasked(self, errors: Verdict) -> Verdict | None:
        subject = self.spec.targets[0]
        return _as_one(
            cause
            for cause in errors.causes
            if not goals.predicate_may_ask_about(cause, subject, self._tracker)
        )

    def _patience(self, blocked: Verdict) -> float:
        if self.spec.raise_on_blocked:
            return 0.0
        if self.spec.blocked_after is None:
            return math.inf
        is_hopeless = self.spec.fixed_nodes and any(cause.hopeless for cause in blocked.causes)
        if is_hopeless or any(cause.overdue for cause in blocked.causes):
            return min(self.spec.blocked_after, HOPELESS_AFTER)
        return self.spec.blocked_after

    def _shortfall(self) -> Verdict | None:
        """A reason not to pass that belongs to no one object."""
        namespace = self.spec.namespace
        cause = self._tracker.sight.disconnection(namespace)
        if cause:
            return Verdict(
                "waiting", "Disconnected", f"a watch is down, so nothing can be confirmed: {cause}"
            )
        hidden = [] if self._targets else self._tracker.hidden_kinds(namespace)
        if hidden:
            return Verdict("waiting", "Forbidden", cannot_read(kind.name for kind in hidden))
        if not self._verdicts and self.spec.goal != "deleted":
            return self._no_work()
        return self._wrong_unit_count()

    def _no_work(self) -> Verdict:
        where = f"the namespace {self.spec.namespace}" if self.spec.namespace else "it"
        message = f"there is nothing to wait for: {where} is empty"
        if self.spec.configuration:
            message += f" of work, and holds only configuration: {', '.join(self.spec.configuration)}"
        return Verdict("waiting", "NothingToWaitFor", message)

    def _given_up_at(self) -> float:
        """Configuration starts nothing, so a namespace with only that in it is given little time."""
        if self._has_seen_work or not self.spec.configuration or self.spec.goal == "deleted":
            return math.inf
        if self._tracker.sight.disconnection(self.spec.namespace):
            return math.inf
        return self.started + self._patience(Verdict("blocked", overdue=True))

    def _wrong_unit_count(self) -> Verdict | None:
        wanted = self.spec.exact_units
        if wanted is None or self._unmet:
            return None
        counts = [verdict.units for verdict in self._verdicts.values()]
        if not self._targets:
            counts = [sum(counts)]
        for count in counts:
            if count != wanted:
                return Verdict("waiting", "UnitCount", f"there are {count} units, not {wanted}")
        return None

    def _pending(self) -> Verdict:
        """What stands between the wait and its goal, worst first."""
        shortfall = self._shortfall()
        causes = [shortfall] if shortfall else []
        for key in sorted(self._unmet):
            verdict = self._verdicts[key]
            causes.append(goals.not_yet(self.spec, verdict) if verdict.state == "ready" else verdict)
        if causes:
            return worst_of(causes)
        message = f"has not stayed {self.spec.goal} for {self.spec.idle_period:g}s yet"
        return goals.about(next(iter(self._verdicts.values())), "waiting", "NotSettled", message)

    def _settled_at(self, key: Key) -> float:
        verdict = self._verdicts[key]
        if verdict.final or self.spec.by_predicate or self.spec.goal in ("deleted", "failed"):
            return self.started
        quiet_since = max(self._met_since(key, self.spec.goal), verdict.disturbed_at, self._reconnected_at)
        return quiet_since + self.spec.idle_period

    def _met_since(self, key: Key, goal: str) -> float:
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
        return max(self._met_since(key, "ready") for key in self._unmet) + min(self.spec.idle_period, 0.5)

    def _has_deadline(self, key: Key) -> bool:
        world = self._tracker.world
        tree = world.tree(self._verdicts[key].chain[0].uid)
        return any(each.key.kind != POD and each.get("spec.activeDeadlineSeconds") for each in tree)

    def _failure(self, now: float) -> Outcome | None:
        elapsed = now - self.started
        if self._errors:
            return Outcome("error", worst_of([self._errors[key] for key in sorted(self._errors)]), elapsed)
        lapse = self._lapse(elapsed) if self.spec.hold else None
        if lapse:
            return lapse
        if any(blockage.due <= now for blockage in self._blocked.values()):
            by_due = sorted(self._blocked, key=lambda key: (self._blocked[key].due, key))
            return Outcome("blocked", worst_of([self._blocked[key].verdict for key in by_due]), elapsed)
        if self._given_up_at() <= now:
            return Outcome("blocked", replace(self._no_work(), state="blocked"), elapsed)
        if self._unscripted_at() <= now:
            return Outcome("unscripted", self._pending(), elapsed)
        if self.deadline <= now < self.met_at:
            return Outcome("timeout", self._pending(), elapsed)
        return None

    def _lapse(self, elapsed: float) -> Outcome | None:
        """How a hold ends if its goal has not held, or cannot be shown to have."""
        if self._unmet or not self._verdicts:
            # What is known may be out of date, and then it proves no lapse.
            is_blind = self._tracker.sight.disconnection(self.spec.namespace)
            return Outcome("unwatched" if is_blind else "lapsed", self._pending(), elapsed)
        restart = self._restart() if self.spec.goal == "ready" else None
        if restart:
            return Outcome("lapsed", restart, elapsed)
        if self._tracker.sight.gap_at(self.spec.namespace) > self.started:
            message = "a watch was down, and what happened meanwhile is not known"
            return Outcome("unwatched", Verdict("waiting", "Disconnected", message), elapsed)
        return None

    def _restart(self) -> Verdict | None:
        """A container can exit and be up again between two versions of its pod."""
        for verdict in self._verdicts.values():
            me = verdict.chain[0]
            exit = self._tracker.world.memory(me.uid).last_exit_below
            if exit and exit.seen > self.started:
                chain = (me,) if exit.pod.uid == me.uid else (me, exit.pod)
                return replace(failure(exit), state="waiting", chain=chain)
        return None


def worst_of(verdicts: list[Verdict]) -> Verdict:
    """Several targets' verdicts as one, with every cause kept."""
    causes = [replace(cause, others=()) for verdict in verdicts for cause in (verdict, *verdict.others)]
    causes.sort(key=lambda cause: -SEVERITY[cause.state])
    return replace(causes[0], others=tuple(causes[1:]))


def cannot_read(kinds: Iterable[str]) -> str:
    return f"these credentials may not list and watch {', '.join(kinds)}, so a fault could go unseen"


def _as_one(causes: Iterable[Verdict]) -> Verdict | None:
    alone = [replace(cause, others=()) for cause in causes]
    return worst_of(alone) if alone else None


def _gist(verdict: Verdict) -> tuple[str, ...]:
    return verdict.state, verdict.reason, verdict.phase, verdict.crash.exception if verdict.crash else ""
