"""Whether a node could take a pod if it had nothing else to run."""

from __future__ import annotations

from collections import defaultdict

from .. import fields
from ..fields import Object
from .entry import Entry


def could_ever_fit(pod: Entry, node: Entry) -> bool:
    labels = node.mapping("metadata.labels")
    if any(labels.get(name) != value for name, value in pod.mapping("spec.nodeSelector").items()):
        return False
    for taint in node.items("spec.taints"):
        # The node controller lifts its own taints when the node recovers.
        lasting = not fields.text(taint, "key").startswith("node.kubernetes.io/")
        if lasting and taint.get("effect") != "PreferNoSchedule" and not _tolerates(pod, taint):
            return False
    room = node.mapping("status.allocatable")
    return not room or fits([each.get("resources") for each in pod.items("spec.containers")], room)


def fits(resources: list[object], room: Object) -> bool:
    """Whether containers with these `resources` fit into a node's allocatable."""
    return all(amount <= (fields.quantity(room.get(name)) or 0) for name, amount in _total(resources).items())


def requests_of(pod: Entry) -> dict[str, float]:
    return _total([each.get("resources") for each in pod.items("spec.containers")])


def _total(resources: list[object]) -> dict[str, float]:
    wanted: dict[str, float] = defaultdict(float)
    for each in resources:
        for name, amount in (fields.mapping(each, "limits") | fields.mapping(each, "requests")).items():
            wanted[str(name)] += fields.quantity(amount) or 0
    return wanted


def _tolerates(pod: Entry, taint: Object) -> bool:
    return any(
        toleration.get("key") in (None, "", taint.get("key"))
        and toleration.get("effect") in (None, "", taint.get("effect"))
        and (
            toleration.get("operator") == "Exists"
            or fields.text(toleration, "value") == fields.text(taint, "value")
        )
        for toleration in pod.items("spec.tolerations")
    )
