"""The objects behind a sandbox's queues, nodes and users."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable, Mapping

from .. import build, fields
from ..errors import BadInput
from ..fields import Object
from ..kube.client import Client
from ..model import QUEUE_LABEL, Kind
from ..stacks.edits import EVERY_VERB

Taint = str | Object
Rights = Mapping[str, Iterable[str]] | Iterable[str]
_KUEUE = "kueue.x-k8s.io"
_RBAC = "rbac.authorization.k8s.io"
# Kueue never admits a pod that asks for a resource which its queue does not name.
_COVERED = (
    *("cpu", "memory", "ephemeral-storage", "hugepages-2Mi", "hugepages-1Gi"),
    *(build.GPU, "amd.com/gpu", "google.com/tpu", "aws.amazon.com/neuron", "habana.ai/gaudi"),
)
#: Kueue counts CPUs in thousandths, and a larger number of those would overflow its sums.
_NO_LIMIT = "1P"
_TAINT = re.compile(
    r"(?P<key>[^=:\s]+)(?:=(?P<value>[^:\s]*))?(?::(?P<effect>NoSchedule|PreferNoSchedule|NoExecute))?"
)


def capacity(cpu: build.Amount | None, memory: build.Amount | None, gpus: int | None) -> dict[str, str]:
    given = (("cpu", "cpu", cpu), ("memory", "memory", memory), (build.GPU, "gpus", gpus))
    return {name: build.as_quantity(word, value) for name, word, value in given if value is not None}


def in_queue(obj: Object, queue: str) -> Object:
    queued = copy.deepcopy(obj)
    queued.setdefault("metadata", {}).setdefault("labels", {})[QUEUE_LABEL] = queue
    if obj.get("kind") == "RayJob":
        # Kueue refuses a job whose cluster would outlive it.
        queued["spec"]["shutdownAfterJobFinishes"] = True
    return queued


def queue_objects(
    client: Client, namespace: str, quotas: Mapping[str, str], node_labels: Mapping[str, str] | None
) -> list[Object]:
    """A flavor, a ClusterQueue that only this namespace may use, and its LocalQueue."""
    served = client.apis().get(Kind(_KUEUE, "LocalQueue"))
    version = served.api_version if served else f"{_KUEUE}/v1beta2"

    def manifest(kind: str, name: str, **spec: object) -> Object:
        return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec}

    # Never "default": Kueue would put every job of the namespace in it.
    name = build.unique("queue")
    shared = f"{namespace}-{name}"[-63:].lstrip("-")
    limits = {**dict.fromkeys(_COVERED, _NO_LIMIT), **quotas}
    resources = [{"name": resource, "nominalQuota": quota} for resource, quota in limits.items()]
    group = {"coveredResources": list(limits), "flavors": [{"name": shared, "resources": resources}]}
    selector = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    return [
        manifest("ResourceFlavor", shared, nodeLabels=dict(node_labels or {})),
        manifest("ClusterQueue", shared, namespaceSelector=selector, resourceGroups=[group]),
        manifest("LocalQueue", name, clusterQueue=shared),
    ]


def taints(given: Iterable[Taint] | Mapping[str, str]) -> list[Object]:
    if isinstance(given, Mapping):
        given = [f"{key}={value}" for key, value in given.items()]
    if isinstance(given, str):
        given = [given]
    return [_taint(each) for each in given]


def _taint(taint: Taint) -> Object:
    if not isinstance(taint, str):
        return {"effect": "NoSchedule", **taint}
    match = _TAINT.fullmatch(taint)
    if not match:
        raise BadInput(f"a taint is written key=value:NoSchedule, not {taint!r}")
    return {"key": match["key"], "value": match["value"] or "", "effect": match["effect"] or "NoSchedule"}


def _verbs_by_kind(can: Rights) -> list[tuple[str, list[str]]]:
    if isinstance(can, Mapping):
        return [(kind, _as_list(verbs)) for kind, verbs in can.items()]
    found = []
    for phrase in _as_list(can):
        *verbs, kind = phrase.replace(",", " ").split() or [""]
        found.append((kind, verbs or list(EVERY_VERB)))
    return found


def _as_list(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def role_objects(client: Client, user: str, can: Rights) -> list[Object]:
    rules = []
    for kind, verbs in _verbs_by_kind(can):
        name, slash, subresource = kind.partition("/")
        api = client.api_named(name)
        if "create" in verbs and "patch" not in verbs and not subresource:
            # Server-side apply creates by patching.
            verbs.append("patch")
        rules.append(
            {"apiGroups": [api.kind.group], "resources": [api.plural + slash + subresource], "verbs": verbs}
        )
    metadata = {"name": build.unique("user")}
    binding = {
        "roleRef": {"apiGroup": _RBAC, "kind": "Role", **metadata},
        "subjects": [{"apiGroup": _RBAC, "kind": "User", "name": user}],
    }
    return [
        {"apiVersion": f"{_RBAC}/v1", "kind": "Role", "metadata": metadata, "rules": rules},
        {"apiVersion": f"{_RBAC}/v1", "kind": "RoleBinding", "metadata": metadata, **binding},
    ]


def may(client: Client, namespace: str, rule: Object) -> bool:
    resource, _, subresource = rule["resources"][0].partition("/")
    asked = {"namespace": namespace, "group": rule["apiGroups"][0], "verb": rule["verbs"][0]}
    spec = {"resourceAttributes": asked | {"resource": resource, "subresource": subresource}}
    review = {"apiVersion": "authorization.k8s.io/v1", "kind": "SelfSubjectAccessReview", "spec": spec}
    return fields.dig(client.create(review), "status.allowed") is True
