"""Whether a node could take a pod if it had nothing else to run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

from .. import fields
from ..fields import Object
from .entry import Entry


def could_ever_fit(pod: Entry, node: Entry) -> bool:
    labels = node.mapping("metadata.labels")
    if any(labels.get(name) != value for name, value in pod.mapping("spec.nodeSelector").items()):
        return False
    for taint in node.items("spec.taints"):
        # The node controller lifts its own taints when the node recovers.
        is_lasting = not fields.text(taint, "key").startswith("node.kubernetes.io/")
        if is_lasting and taint.get("effect") != "PreferNoSchedule" and not _tolerates(pod, taint):
            return False
    allocatable = node.mapping("status.allocatable")
    return not allocatable or fits(requests_of(pod), allocatable)


def fits(requests: Mapping[str, float], allocatable: Object) -> bool:
    """Whether each of these amounts fits into a node's allocatable resources."""
    return all(amount <= (fields.quantity(allocatable.get(name)) or 0) for name, amount in requests.items())


def requests_of(pod: Entry) -> dict[str, float]:
    """The sum of its containers' requests. As in Kubernetes, a limit stands in for a missing request."""
    total: dict[str, float] = defaultdict(float)
    for container in pod.items("spec.containers"):
        limits = fields.mapping(container, "resources.limits")
        requests = fields.mapping(container, "resources.requests")
        for name, amount in (limits | requests).items():
            total[str(name)] += fields.quantity(amount) or 0
    return total


def _tolerates(pod: Entry, taint: Object) -> bool:
    return any(_matches(toleration, taint) for toleration in pod.items("spec.tolerations"))


def _matches(toleration: Object, taint: Object) -> bool:
    # A toleration without a key or an effect matches every key or effect.
    for field in ("key", "effect"):
        if toleration.get(field) not in (None, "", taint.get(field)):
            return False
    if toleration.get("operator") == "Exists":
        return True
    return fields.text(toleration, "value") == fields.text(taint, "value")
