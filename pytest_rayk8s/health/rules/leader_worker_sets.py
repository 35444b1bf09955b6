"""LeaderWorkerSet. It owns a StatefulSet of leaders, and each leader owns a StatefulSet of workers."""

from __future__ import annotations

from ...model import Verdict
from ..registry import rule
from ..replicas import refusal
from ..subject import Subject


@rule(
    "leaderworkerset.x-k8s.io",
    "LeaderWorkerSet",
    runs_pods=True,
    recreates_children=True,
    operators=["lws-controller-manager"],
)
def leader_worker_set(obj: Subject) -> Verdict:
    # One restart makes it replace the whole group, so no pod or StatefulSet ever shows a crash loop.
    obj.counts_exits_below = True
    leaders = obj.children("StatefulSet")
    if not leaders:
        missing = obj.waiting("StatefulSetMissing", "has no StatefulSet of leaders yet")
        return refusal(obj) or (missing if obj.conditions() else obj.no_status())
    if obj.get("status.observedGeneration") is not None and obj.behind:
        return obj.waiting("NotObserved", "its status is about an earlier spec")
    wanted = obj.number("spec.replicas", default=1)
    ready = obj.number("status.readyReplicas")
    counts = f"{ready} of {wanted} groups are ready"
    # Older versions call it UpgradeInProgress.
    if obj.condition("UpdateInProgress").true or obj.condition("UpgradeInProgress").true:
        return obj.waiting("GroupsUpdating", f"is being updated; {counts}")
    if obj.condition("Available").true and ready >= wanted:
        return obj.ready("AllGroupsReady", counts)
    newest = max(each.created for each in obj.descendants("StatefulSet"))
    return refusal(obj, newest) or obj.waiting("GroupsProgressing", counts)
