"""Running a component's operator as a local process, with the rights that its pod would have."""

from __future__ import annotations

import contextlib
import http.client
import time
from dataclasses import dataclass
from pathlib import Path

from ... import fields
from ...errors import SetupError
from ...fields import Object
from ...host import golang
from ...host.cache import write_private
from ...host.ports import free_port
from ...host.processes import end_of, tail
from ...kube.client import Client
from ...model import CRD, Key
from ...stacks import Component, Local, edits, install
from ...stacks.render import render
from .control import Control
from .control_plane import write_kubeconfig

_TIMEOUT = 90
#: How long an operator must stay alive after its first answer.
_STABLE = 0.25
_FIXED_KINDS = (CRD.name, "Namespace", *install.RBAC_KINDS)


@dataclass
class Prepared:
    component: Component
    objects: list[Object]
    #: None for a component without an operator.
    program: Path | None

    @property
    def fixed(self) -> list[Object]:
        """The objects that are the same in every run. CRDs learn their webhook's port later."""
        found = edits.of_kind(self.objects, *_FIXED_KINDS)
        return [
            {**obj, "spec": obj["spec"] | {"conversion": {"strategy": "None"}}} if _converts(obj) else obj
            for obj in found
        ]


def _converts(obj: Object) -> bool:
    return fields.text(obj, "spec.conversion.strategy") == "Webhook"


def refuse(component: Component) -> SetupError:
    return SetupError(
        f"{component} cannot run on the embedded provider: {component.local}. Use --rayk8s-provider kind."
    )


def prepare(component: Component, mirror: Path | None) -> Prepared:
    objects = render(component, mirror, prefer_module=True)
    if not edits.operator_of(objects):
        return Prepared(component, objects, None)
    if isinstance(component.local, str):
        raise refuse(component)
    if not component.binary and not component.module:
        raise SetupError(f"{component} names no Go module; give --rayk8s-binary {component.name}=PATH")
    program = component.binary or golang.build(component.module, component.version, component.package)
    return Prepared(component, objects, program)


def apply_fixed(client: Client, prepared: Prepared) -> None:
    install.check_needs(client, prepared.component)
    fixed = prepared.fixed
    for key in map(Key.of, filter(_converts, prepared.objects)):
        # An earlier install's webhook is about to go.
        if client.find(key):
            client.patch(key, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})
    install.apply_definitions(client, prepared.component, fixed)
    install.apply_objects(client, prepared.component, [obj for obj in fixed if obj["kind"] != CRD.name])


def run(client: Client, control: Control, prepared: Prepared) -> None:
    """Apply the rest, start the operator, and return once it has been proven to answer."""
    component = prepared.component
    rest = [obj for obj in prepared.objects if obj["kind"] not in _FIXED_KINDS or _converts(obj)]
    if not prepared.program or isinstance(component.local, str):
        _apply_rest(client, component, rest)
        return
    local = _localise(client, control, prepared, rest)
    arguments = component.local(local)
    _apply_rest(client, component, local.objects)
    control.spawn(component.name, [local.program, *arguments], **local.env)

    def check() -> None:
        control.check(component.name)

    def silence() -> str:
        log = tail(end_of(control.log(component.name)))
        return f"{component} does not answer at /healthz; its log ends:\n{log}"

    def answers() -> bool:
        check()
        return _is_healthy(local.health_address)

    install.until(answers, _TIMEOUT, silence)
    stable = time.monotonic() + _STABLE
    if edits.of_kind(local.objects, *edits.WEBHOOK_KINDS):
        install.prove_webhook(client, component, check, _TIMEOUT)
    time.sleep(max(0.0, stable - time.monotonic()))
    check()


def _localise(client: Client, control: Control, prepared: Prepared, objects: list[Object]) -> Local:
    assert prepared.program
    name, folder = prepared.component.name, control.folder / "operators" / prepared.component.name
    (folder / "certs").mkdir(parents=True, exist_ok=True)
    deployment = edits.operator_of(objects)
    namespace, account = edits.account_of(deployment)
    server, token = client.transport.connection.server, _token_for(client, namespace, account)
    kubeconfig = write_kubeconfig(folder / "kubeconfig", control.folder, server, token)
    for file, content in edits.give_certificate(name, objects).items():
        write_private(folder / "certs" / file, content)
    port = free_port()
    for config in edits.client_configs(objects):
        if service := config.pop("service", None):
            config["url"] = f"https://127.0.0.1:{port}{service.get('path', '')}"
    # An API that nothing serves would stall every deletion of a namespace.
    kept = [obj for obj in objects if obj["kind"] not in ("Deployment", "Service", "APIService")]
    env = {"KUBECONFIG": str(kubeconfig), "NAMESPACE": namespace}
    address = f"127.0.0.1:{free_port()}"
    return Local(kept, prepared.program, folder, namespace, kubeconfig, address, port, folder / "certs", env)


def _token_for(client: Client, namespace: str, account: str) -> str:
    metadata = {"name": account, "namespace": namespace}
    key = Key.of(client.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}))
    request = {"spec": {"expirationSeconds": 365 * 24 * 3600}}
    return fields.text(client.call("POST", client.path(key, "token"), body=request), "status.token")


def _apply_rest(client: Client, component: Component, objects: list[Object]) -> None:
    for definition in edits.of_kind(objects, CRD.name):
        client.patch(Key.of(definition), {"spec": {"conversion": definition["spec"]["conversion"]}})
    install.apply_objects(client, component, [obj for obj in objects if obj["kind"] != CRD.name])


def _is_healthy(address: str) -> bool:
    with contextlib.closing(http.client.HTTPConnection(address, timeout=2)) as connection:
        try:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
