"""RayClusters. KubeRay never takes `state: ready` back, so the spec and the pods decide."""

from __future__ import annotations

from dataclasses import replace

from ... import fields
from ...fields import Object
from ...model import SEVERITY, Verdict
from ..entry import Entry
from ..registry import rule
from ..replicas import count_pods, is_current, outdated_pods, refused, suspension
from ..subject import Subject

OPERATORS = ("kuberay-operator",)
_NODE_TYPE = "ray.io/node-type"
_GROUP = "ray.io/group"


def ray_group(pod: Entry) -> str:
    """A Ray pod's worker group; the empty string for the head."""
    return "" if pod.label(_NODE_TYPE) == "head" else pod.label(_GROUP)


def _templates(cluster: Object) -> dict[str, object]:
    groups = {fields.text(each, "groupName"): each for each in fields.items(cluster, "spec.workerGroupSpecs")}
    groups[""] = fields.mapping(cluster, "spec.headGroupSpec")
    return {name: [group.get("template"), group.get("rayStartParams")] for name, group in groups.items()}


def cluster_roles(spec: Object) -> set[str]:
    """The node types and groups in a cluster's spec."""
    if not spec:
        return set()
    groups = {fields.text(group, "groupName") for group in fields.items(spec, "workerGroupSpecs")}
    return {"head", "worker", "headgroup", *groups}


def invalid_spec(obj: Subject) -> Verdict | None:
    """KubeRay reports an invalid object in an event, and then leaves it alone."""
    events = obj.events()
    reasons = (f"Invalid{obj.kind}Spec", f"Invalid{obj.kind}Metadata")
    complaints = [each for each in events if each.reason in reasons and "spec warning" not in each.message]
    if not complaints:
        return None
    moved_on = [obj.memory().changed_at - 0.1, *(child.created for child in obj.children("Pod"))]
    moved_on += [each.last for each in events if not each.warning and each.reason.startswith("Created")]
    moved_on += [obj.moment("status.lastUpdateTime")]
    last = complaints[-1]
    return obj.error(last.reason, last.message) if last.last >= max(moved_on) else None


def wanted_workers(group: Object) -> int:
    if group.get("suspend") is True:
        return 0
    least = fields.number(group, "minReplicas")
    most = fields.number(group, "maxReplicas", default=2**31)
    replicas = max(least, min(fields.number(group, "replicas", default=least), most))
    return max(0, replicas * fields.number(group, "numOfHosts", default=1))


@rule(
    "ray.io",
    "RayCluster",
    essential=True,
    runs_pods=True,
    keeps_old_pods=True,
    role_labels=[_NODE_TYPE, _GROUP],
    roles=lambda cluster: cluster_roles(fields.mapping(cluster, "spec")),
    lead_role="head",
    group_label=_GROUP,
    templates=_templates,
    operators=OPERATORS,
)
def ray_cluster(obj: Subject) -> Verdict:
    if invalid := invalid_spec(obj):
        return invalid
    if suspended := suspension(obj, obj.get("spec.suspend")):
        obj.exits_excused = "it is suspended"
        return suspended
    groups: dict[str, list[Entry]] = {}
    for pod in obj.children("Pod"):
        groups.setdefault(ray_group(pod), []).append(pod)
    verdicts = [count_pods(obj, groups.get("", []), 1, "heads")]
    specs = obj.items("spec.workerGroupSpecs")
    for spec in specs:
        name, wanted = fields.text(spec, "groupName"), wanted_workers(spec)
        pods = groups.get(name, []) if name else []
        if obj.get("spec.enableInTreeAutoscaling") is True:
            # The autoscaler alone picks which workers leave.
            wanted = max(wanted, sum(map(is_current, pods)))
        verdicts.append(count_pods(obj, pods, wanted, f"{name} workers" if len(specs) > 1 else "workers"))
        leaving = _named_for_deletion(spec, pods)
        if leaving:
            verdicts.append(obj.waiting("ScalingDown", f"has yet to remove {', '.join(leaving)}"))
    worst = max(verdicts, key=lambda each: SEVERITY[each.state])
    if worst.state == "waiting" and obj.word == "failed" and (why := obj.text("status.reason")):
        # KubeRay 1.1 and earlier say this after any error of theirs, and try again.
        return refused(obj, "FailedCreate", why, obj.moment("status.lastUpdateTime"))
    if worst.state != "ready":
        return worst if obj.mapping("status") or groups or worst.reason != "PodsMissing" else obj.no_status()
    outdated = outdated_pods(obj)
    if outdated and obj.text("spec.upgradeStrategy.type") == "Recreate":
        return obj.waiting("Recreating", outdated.message)
    if not obj.mapping("status"):
        return obj.no_status()
    return replace(worst, message="; ".join(each.message for each in verdicts[1:]))


def _named_for_deletion(group: Object, pods: list[Entry]) -> list[str]:
    named = fields.dig(group, "scaleStrategy.workersToDelete")
    if not isinstance(named, list):
        return []
    return sorted(pod.name for pod in pods if is_current(pod) and pod.name in named)
