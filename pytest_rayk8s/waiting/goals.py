"""Whether one target meets the goal of a wait."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from ..model import Key, Ref, State, Verdict
from .spec import WaitSpec
from .tracker import Tracker


class GoalStatus(NamedTuple):
    """A target's verdict as seen by one wait, and whether it meets that wait's goal."""

    verdict: Verdict
    is_met: bool


def against_goal(spec: WaitSpec, verdict: Verdict) -> GoalStatus:
    """Compare a verdict with any goal but "deleted". A goal that can never be met is an error."""
    goal = spec.goal
    is_suspended = verdict.phase == "suspended" and verdict.state == "ready"
    wants_pods = spec.needs_pods or goal in ("succeeded", "failed")
    if is_suspended and wants_pods and goal != "suspended":
        return GoalStatus(about(verdict, "blocked", "Suspended", "is suspended, so it has no pods"), False)
    if verdict.meets(goal):
        return GoalStatus(verdict, True)
    if verdict.phase == "succeeded":
        message = f"has succeeded, so it will never be {goal}"
        return GoalStatus(about(verdict, "error", "Succeeded", message), False)
    if goal == "succeeded" and verdict.state == "ready" and not verdict.finite:
        message = "is ready, but not of a kind that finishes"
        return GoalStatus(about(verdict, "error", "NeverFinishes", message), False)
    return GoalStatus(verdict, False)


def against_deletion(spec: WaitSpec, key: Key, uids_to_go: Collection[str], tracker: Tracker) -> GoalStatus:
    """Check whether a target has gone, with all that it owned.

    `uids_to_go` holds the uids of the objects that the wait is about.
    """
    world = tracker.world
    verdict = tracker.verdict(key)
    target = verdict.chain[0]
    present = world.by_key.get(key)
    gone = {uid for uid, entry in world.departed.items() if entry.key == key}
    if present and present.terminating:
        return GoalStatus(verdict, False)
    # An owner may have replaced the target by a new object of the same name.
    is_replaced = present and present.owners and not gone.isdisjoint(uids_to_go)
    if (present and not is_replaced) or key.kind in tracker.visibility.unreadable(key.namespace):
        return GoalStatus(not_yet(spec, verdict), False)
    for entry in world.by_namespace[key.namespace].values():
        if entry.owners and not gone.isdisjoint(world.lineage(entry.uid)):
            left = Ref.to(entry.key, entry.uid)
            return GoalStatus(
                Verdict("waiting", "Terminating", "has not gone yet", left, (target, left)), False
            )
    return GoalStatus(Verdict("ready", "Deleted", chain=(target,)), True)


def predicate_may_ask_about(cause: Verdict, subject: Key, tracker: Tracker) -> bool:
    """Whether this error may be what a predicate waits for.

    A predicate sees only its subject, so the error must show in that object.
    """
    if cause.culprit and cause.culprit.key == subject:
        return True
    is_under_subject = any(ref.key == subject for ref in cause.chain)
    return is_under_subject and tracker.verdict(subject).reports_failure


def not_yet(spec: WaitSpec, verdict: Verdict) -> Verdict:
    """Return the verdict on a target that has nothing wrong with it, but does not meet the goal yet."""
    lack = "but does not satisfy the predicate" if spec.by_predicate else f"not {spec.goal}"
    return about(verdict, "waiting", verdict.reason, f"is {verdict.state}, {lack}")


def about(verdict: Verdict, state: State, reason: str, message: str) -> Verdict:
    """Return a new verdict on the same target, with the target itself as the culprit."""
    target = verdict.chain[0]
    return Verdict(state, reason, message, target, (target,))
