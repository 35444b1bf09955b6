"""Letting the deleted pods of a Kueue pod group go.

Kueue keeps its finalizer on such a pod until another pod replaces it. Kubernetes removes nothing else from
a namespace while a pod is left, so the group's Workload would hold its queue and flavor for ever.
"""

from __future__ import annotations

from .. import fields
from ..fields import Object
from ..kube.client import Client
from ..model import POD, WORKLOAD, Key
from .conflicts import retry_on_conflict

#: Both a label and a finalizer.
_MANAGED = "kueue.x-k8s.io/managed"
_GROUP = "kueue.x-k8s.io/pod-group-name"


def members(client: Client, namespace: str) -> dict[Key, str]:
    """Return the uid of each pod in the namespace that is in a group."""
    if WORKLOAD not in client.apis():
        return {}
    query = {"labelSelector": f"{_MANAGED}=true"}
    pods, _ = client.list_all(client.api(POD), namespace, metadata_only=True, query=query)
    return {Key.of(pod): fields.text(pod, "metadata.uid") for pod in pods if _is_in_group(pod)}


@retry_on_conflict
def release(client: Client, key: Key, uid: str) -> None:
    """Take Kueue's finalizer off a pod that we are removing. Kueue ends a group that has no pods left."""
    pod = client.find(key)
    finalizers = fields.dig(pod, "metadata.finalizers") or []
    if fields.text(pod, "metadata.uid") != uid or _MANAGED not in finalizers:
        return
    metadata = {
        "resourceVersion": fields.text(pod, "metadata.resourceVersion"),
        "finalizers": [name for name in finalizers if name != _MANAGED],
    }
    client.patch(key, {"metadata": metadata})


def _is_in_group(pod: Object) -> bool:
    return _GROUP in fields.mapping(pod, "metadata.labels") | fields.mapping(pod, "metadata.annotations")
