"""How one target's verdict bears on what a wait is for."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from ..model import Key, Ref, State, Verdict
from .spec import WaitSpec
from .tracker import Tracker


class Standing(NamedTuple):
    verdict: Verdict
    is_met: bool


def against_goal(spec: WaitSpec, verdict: Verdict) -> Standing:
    """For every goal but "deleted"."""
    goal = spec.goal
    is_suspended = verdict.phase == "suspended" and verdict.state == "ready"
    wants_pods = spec.needs_pods or goal in ("succeeded", "failed")
    if is_suspended and wants_pods and goal != "suspended":
        return Standing(about(verdict, "blocked", "Suspended", "is suspended, so it has no pods"), False)
    if verdict.meets(goal):
        return Standing(verdict, True)
    if verdict.phase == "succeeded":
        message = f"has succeeded, so it will never be {goal}"
        return Standing(about(verdict, "error", "Succeeded", message), False)
    if goal == "succeeded" and verdict.state == "ready" and not verdict.finite:
        message = "is ready, but not of a kind that finishes"
        return Standing(about(verdict, "error", "NeverFinishes", message), False)
    return Standing(verdict, False)


def against_deletion(spec: WaitSpec, key: Key, doomed: Collection[str], tracker: Tracker) -> Standing:
    """`doomed` holds the uids of the objects that the wait is about."""
    world, verdict = tracker.world, tracker.verdict(key)
    present, me = world.by_key.get(key), verdict.chain[0]
    gone = {uid for uid, entry in world.departed.items() if entry.key == key}
    if present and present.terminating:
        return Standing(verdict, False)
    # A namesake that an owner made after this very deletion is another object.
    is_replaced = present and present.owners and not gone.isdisjoint(doomed)
    if (present and not is_replaced) or key.kind in tracker.sight.unreadable(key.namespace):
        return Standing(not_yet(spec, verdict), False)
    for entry in world.by_namespace[key.namespace].values():
        if entry.owners and not gone.isdisjoint(world.lineage(entry.uid)):
            left = Ref.to(entry.key, entry.uid)
            return Standing(Verdict("waiting", "Terminating", "has not gone yet", left, (me, left)), False)
    return Standing(Verdict("ready", "Deleted", chain=(me,)), True)


def predicate_may_ask_about(cause: Verdict, subject: Key, tracker: Tracker) -> bool:
    """A predicate sees one object, so only an error that shows in that object can be what it waits for."""
    if cause.culprit and cause.culprit.key == subject:
        return True
    is_under_subject = any(ref.key == subject for ref in cause.chain)
    return is_under_subject and tracker.verdict(subject).reports_failure


def not_yet(spec: WaitSpec, verdict: Verdict) -> Verdict:
    lack = "but does not satisfy the predicate" if spec.by_predicate else f"not {spec.goal}"
    return about(verdict, "waiting", verdict.reason, f"is {verdict.state}, {lack}")


def about(verdict: Verdict, state: State, reason: str, message: str) -> Verdict:
    """Another verdict on the same target, with that target as its culprit."""
    me = verdict.chain[0]
    return Verdict(state, reason, message, me, (me,))
