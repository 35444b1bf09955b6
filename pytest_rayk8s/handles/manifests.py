"""The objects behind a sandbox's nodes and users."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from .. import build, fields
from ..errors import BadInput
from ..fields import Object
from ..kube.client import Client
from ..stacks.edits import EVERY_VERB

Taint = str | Object
Rights = Mapping[str, Iterable[str]] | Iterable[str]
_RBAC = "rbac.authorization.k8s.io"
_TAINT = re.compile(
    r"(?P<key>[^=:\s]+)(?:=(?P<value>[^:\s]*))?(?::(?P<effect>NoSchedule|PreferNoSchedule|NoExecute))?"
)


def capacity(
    cpu: build.Amount | None,
    memory: build.Amount | None,
    gpus: int | None,
    resources: Mapping[str, build.Amount] | None,
) -> dict[str, str]:
    given = (("cpu", "cpu", cpu), ("memory", "memory", memory), (build.GPU, "gpus", gpus))
    usual = {name: build.as_quantity(word, value) for name, word, value in given if value is not None}
    return build.as_quantities(resources) | usual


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
