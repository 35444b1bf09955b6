"""The objects behind a sandbox's queues, nodes and users."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from .. import build, fields
from ..errors import BadInput
from ..fields import Object
from ..kube.client import Client
from ..model import Kind
from ..stacks.edits import EVERY_VERB

Taint = str | Object
Rights = Mapping[str, Iterable[str]] | Iterable[str]
_KUEUE = "kueue.x-k8s.io"
_RBAC = "rbac.authorization.k8s.io"
_TAINT = re.compile(
    r"(?P<key>[^=:\s]+)(?:=(?P<value>[^:\s]*))?(?::(?P<effect>NoSchedule|PreferNoSchedule|NoExecute))?"
)


def capacity(cpu: build.Amount | None, memory: build.Amount | None, gpus: int | None) -> dict[str, str]:
    given = (("cpu", "cpu", cpu), ("memory", "memory", memory), (build.GPU, "gpus", gpus))
    return {name: build.as_quantity(word, value) for name, word, value in given if value is not None}


def queue_objects(
    client: Client, namespace: str, quotas: Mapping[str, str], node_labels: Mapping[str, str] | None
) -> list[Object]:
    """A flavor, a ClusterQueue that only this namespace may use, and its LocalQueue."""
    served = client.apis().get(Kind(_KUEUE, "LocalQueue"))
    # Never "default": Kueue would put every job of the namespace in it.
    name = build.unique("queue")
    shared = f"{namespace}-{name}"[-63:].lstrip("-")
    resources = [{"name": resource, "nominalQuota": quota} for resource, quota in quotas.items()]
    group = {"coveredResources": list(quotas), "flavors": [{"name": shared, "resources": resources}]}
    selector = {"matchLabels": {"kubernetes.io/metadata.name": namespace}}
    specs = {
        "ResourceFlavor": {"nodeLabels": dict(node_labels or {})},
        "ClusterQueue": {"namespaceSelector": selector, "resourceGroups": [group]},
        "LocalQueue": {"clusterQueue": shared},
    }
    version = served.api_version if served else f"{_KUEUE}/v1beta2"
    return [
        {
            "apiVersion": version,
            "kind": kind,
            "metadata": {"name": name if kind == "LocalQueue" else shared},
            "spec": spec,
        }
        for kind, spec in specs.items()
    ]


def taints(given: Iterable[Taint] | Mapping[str, str]) -> list[Object]:
    if isinstance(given, Mapping):
        given = [f"{key}={value}" for key, value in given.items()]
    return [_taint(each) for each in ([given] if isinstance(given, str) else given)]


def _taint(taint: Taint) -> Object:
    if not isinstance(taint, str):
        return {"effect": "NoSchedule", **taint}
    if not (match := _TAINT.fullmatch(taint)):
        raise BadInput(f"a taint is written key=value:NoSchedule, not {taint!r}")
    return {"key": match["key"], "value": match["value"] or "", "effect": match["effect"] or "NoSchedule"}


def role_objects(client: Client, user: str, can: Rights) -> list[Object]:
    if isinstance(can, Mapping):
        wanted = [(kind, [verbs] if isinstance(verbs, str) else list(verbs)) for kind, verbs in can.items()]
    else:
        phrases = [
            each.replace(",", " ").split() or [""] for each in ([can] if isinstance(can, str) else can)
        ]
        wanted = [(words[-1], words[:-1] or EVERY_VERB) for words in phrases]
    rules = []
    for kind, verbs in wanted:
        name, slash, subresource = kind.partition("/")
        api = client.api_named(name)
        # Server-side apply creates by patching.
        verbs = list(dict.fromkeys([*verbs, *(["patch"] if "create" in verbs and not slash else [])]))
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
