"""Applying a component's objects in an order that works, and proving that it answers."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from functools import partial

import tenacity

from .. import fields
from ..errors import Rayk8sError, Rejected, SetupError
from ..fields import Object
from ..health.world import Operator
from ..host.processes import together
from ..kube.client import Client
from ..kube.transport import is_transient
from ..model import CRD, Key, Kind, kind_of
from .component import Component
from .edits import WEBHOOK_KINDS, of_kind

RBAC_KINDS = ("ServiceAccount", "ClusterRole", "Role", "ClusterRoleBinding", "RoleBinding")
_FIRST = (CRD.name, "Namespace", *RBAC_KINDS, "PriorityClass", "Secret", "ConfigMap")
_LAST = (*WEBHOOK_KINDS, "APIService")


def in_order(objects: Sequence[Object]) -> list[Object]:
    """What others rely on comes first, and webhooks, which may refuse the rest, last."""

    def rank(obj: Object) -> int:
        return _FIRST.index(obj["kind"]) if obj["kind"] in _FIRST else len(_FIRST) + (obj["kind"] in _LAST)

    return sorted(objects, key=rank)


def until(done: Callable[[], object], timeout: float, lack: Callable[[], str]) -> None:
    """Ask again and again while something starts. What `done` raises ends it."""
    try:
        tenacity.Retrying(
            retry=tenacity.retry_if_result(lambda answer: not answer),
            stop=tenacity.stop_after_delay(timeout),
            wait=tenacity.wait_incrementing(0.02, 0.001, 0.25),
        )(done)
    except tenacity.RetryError:
        raise SetupError(f"after {timeout:g}s, {lack()}") from None


def check_needs(client: Client, component: Component) -> None:
    for need in component.needs:
        group, version, kind = (*need.split("/"), "", "")[:3]
        apis = client.apis(fresh=True).values()
        if not any(
            a.kind.group == group and version in a.versions and kind in ("", a.kind.name) for a in apis
        ):
            raise SetupError(
                f"{component} needs the API {need}, which this cluster does not serve; "
                "install the component that provides it first"
            )


def apply_definitions(client: Client, component: Component, objects: Sequence[Object]) -> None:
    definitions = of_kind(objects, CRD.name)
    for definition in definitions:
        _check_stored_versions(client, component, definition)
    # Decoding and checking a large CRD keeps one core of the API server busy.
    together(*(partial(apply_objects, client, component, definitions[half::2]) for half in (0, 1)))
    wait_until_served(client, definitions)


def _check_stored_versions(client: Client, component: Component, definition: Object) -> None:
    kind = Kind(fields.text(definition, "spec.group"), fields.text(definition, "spec.names.kind"))
    present, coming = client.apis().get(kind), [each["name"] for each in definition["spec"]["versions"]]
    if present and set(present.versions).isdisjoint(coming):
        raise SetupError(
            f"{component} defines {kind.name} {', '.join(coming)}, and another operator here already "
            f"defines it as {', '.join(present.versions)}; the two cannot share a platform"
        )


def wait_until_served(client: Client, definitions: Sequence[Object]) -> None:
    def missing() -> list[str]:
        apis = client.apis(fresh=True)
        return [
            fields.text(each, "metadata.name")
            for each in definitions
            if Kind(fields.text(each, "spec.group"), fields.text(each, "spec.names.kind")) not in apis
            and any(version.get("served") for version in fields.items(each, "spec.versions"))
        ]

    if definitions:
        until(lambda: not missing(), 60, lambda: f"these CRDs are not established: {', '.join(missing())}")


def apply_objects(client: Client, component: Component, objects: Sequence[Object]) -> None:
    for obj in in_order(objects):
        try:
            if client.api_of(obj).namespaced:
                obj["metadata"].setdefault("namespace", component.namespace or "default")
            client.apply(obj, force=True, timeout=120)
        except Rejected as refusal:
            raise SetupError(f"{component} cannot be installed: {Key.of(obj)}: {refusal}") from None


def prove_webhook(client: Client, component: Component, check: Callable[[], None], timeout: float) -> None:
    """`check` raises if the operator has died meanwhile."""
    if not component.probe:
        return
    probe, last = dict(component.probe), [""]
    # Whichever version is served, unless the probe names one.
    group, _, version = probe["apiVersion"].rpartition("/")
    probe["apiVersion"] = client.api(kind_of(probe), version).api_version if group else version
    probe["metadata"] = {"name": f"probe-{time.time_ns():x}", "namespace": "default"}

    def answered() -> bool:
        check()
        try:
            client.create(probe, dry_run=True, retry=False, timeout=15)
        except Rayk8sError as error:
            last[0] = str(error)
            if not is_transient(error) and "denied the request" not in str(error):
                raise SetupError(f"the probe of {component} never reaches its webhook: {error}") from None
            return not is_transient(error)
        return True

    until(answered, timeout, lambda: f"the webhook of {component} does not answer: {last[0]}")


def as_operator(component: Component, deployment: Key | None = None) -> Operator:
    kinds = tuple(Kind(*managed.split("/")) for managed in component.manages)
    return Operator(component.name, kinds, deployment)
