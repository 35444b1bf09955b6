"""Changing the size of a Ray cluster's worker group, in place or by creating it again."""

from __future__ import annotations

from collections.abc import Sequence

from .. import build, fields
from ..errors import BadInput
from ..fields import Object
from ..health.entry import Entry
from ..health.rules.wrappers import wrapped_templates
from ..model import RAY_CLUSTER, Key

#: What Kueue may add to a pod's template as it admits it.
_ADMISSION_FIELDS = ("nodeSelector", "tolerations", "schedulingGates")


def check_count(workers: object) -> None:
    if isinstance(workers, bool) or not isinstance(workers, int) or workers < 0:
        raise BadInput(f"workers must be a whole number that is not negative, not {workers!r}")


def autoscalers_patch(cluster: Object, workers: int, name: str | None, pods: Sequence[Entry]) -> list[Object]:
    """As `patch_for`, but the group's bounds stay."""
    if fields.dig(cluster, "spec.enableInTreeAutoscaling") is not True:
        raise BadInput(f"{Key.of(cluster)} has no autoscaler; build it with max_workers=, or use scale()")
    group = cluster["spec"]["workerGroupSpecs"][_index_of_group(cluster, name)]
    least, most = fields.number(group, "minReplicas"), fields.number(group, "maxReplicas", default=workers)
    if not least <= workers <= most:
        raise BadInput(
            f"the autoscaler keeps {group['groupName']} at {least} to {most}, and so never at {workers}"
        )
    return patch_for(cluster, workers, name, pods)


def patch_for(cluster: Object, workers: int, name: str | None, pods: Sequence[Entry]) -> list[Object]:
    """A JSON patch. `pods` are the cluster's current ones, oldest first."""
    index = _index_of_group(cluster, name)
    group = cluster["spec"]["workerGroupSpecs"][index]
    changes: Object = dict(_sizes(group, workers))
    if fields.dig(cluster, "spec.enableInTreeAutoscaling") is True:
        # Under an autoscaler, KubeRay removes only the workers that are named.
        members = [pod.name for pod in pods if pod.label("ray.io/group") == group["groupName"]]
        staying = workers * fields.number(group, "numOfHosts", default=1)
        changes["scaleStrategy"] = {"workersToDelete": members[staying:]}
    path = f"/spec/workerGroupSpecs/{index}"
    return [{"op": "add", "path": f"{path}/{field}", "value": value} for field, value in changes.items()]


def manifest_for(live: Object, workers: int, name: str | None, workloads: Sequence[Entry]) -> Object:
    """A queued cluster or its wrapper as it is now, resized, and without what its queue has added."""
    live["spec"].pop("suspend", None)
    live["metadata"].pop("finalizers", None)
    inside = [each for each in wrapped_templates(live) if each.get("kind") == RAY_CLUSTER.name]
    cluster = inside[0] if inside else live
    if not inside:
        _undo_admission(cluster, workloads)
    group = cluster["spec"]["workerGroupSpecs"][_index_of_group(cluster, name)]
    group |= _sizes(group, workers)
    for item in fields.items(live, "spec.resources.GenericItems"):
        if item.get("generictemplate") is cluster:
            item["custompodresources"] = build.demand(cluster)
    for component in fields.items(live, "spec.components"):
        component.pop("podSetInfos", None)
        if component.get("template") is cluster:
            # The controller works them out again for the kinds that it knows.
            component.pop("podSets", None)
    return live


def _index_of_group(cluster: Object, name: str | None) -> int:
    names = [fields.text(group, "groupName") for group in fields.items(cluster, "spec.workerGroupSpecs")]
    if name in names:
        return names.index(name)
    if name is None and len(names) == 1:
        return 0
    raise BadInput(
        f"say which worker group of {Key.of(cluster)} to scale; it has: {', '.join(names) or 'none'}"
    )


def _sizes(group: Object, workers: int) -> dict[str, int]:
    # KubeRay would silently hold the size within the old bounds.
    least = min(workers, fields.number(group, "minReplicas"))
    most = max(workers, fields.number(group, "maxReplicas", default=workers))
    return {"replicas": workers, "minReplicas": least, "maxReplicas": most}


def _undo_admission(cluster: Object, workloads: Sequence[Entry]) -> None:
    """The Workload has each template as it was before, which is how Kueue itself undoes this."""
    originals = {
        fields.text(pod_set, "name"): fields.mapping(pod_set, "template.spec")
        for workload in workloads
        for pod_set in workload.items("spec.podSets")
    }
    for group in build.ray_groups(cluster["spec"]):
        for part in ("labels", "annotations"):
            marks = fields.mapping(group, "template.metadata", part)
            for name in [name for name in marks if name.startswith("kueue.x-k8s.io/")]:
                del marks[name]
        original = originals.get(fields.text(group, "groupName").lower() or "head")
        if original:
            fields.mapping(group, "template.spec").update(
                {name: original.get(name) for name in _ADMISSION_FIELDS}
            )
