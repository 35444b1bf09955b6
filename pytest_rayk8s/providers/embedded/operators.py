"""Running a component's operator as a local process, with the rights that its pod would have."""

from __future__ import annotations

import contextlib
import copy
import http.client
import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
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
from ...stacks.configuring import gates_in, with_one_gates_flag
from ...stacks.render import as_shipped, finish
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
    #: The operator's container as upstream ships it. Its arguments and environment are meant for a pod.
    shipped: Object = field(default_factory=dict)

    @property
    def fixed(self) -> list[Object]:
        """The objects that are the same in every run. CRDs learn their webhook's port later."""
        found = edits.of_kind(self.objects, *_FIXED_KINDS)
        return [
            {**obj, "spec": obj["spec"] | {"conversion": {"strategy": "None"}}} if _converts(obj) else obj
            for obj in found
        ]


@dataclass(frozen=True)
class Running:
    """What it takes to tell that an operator's process answers."""

    component: Component
    health_address: str
    has_webhook: bool
    #: Those that are on.
    gates: tuple[str, ...]


def _converts(obj: Object) -> bool:
    return fields.text(obj, "spec.conversion.strategy") == "Webhook"


def refuse(component: Component) -> SetupError:
    return SetupError(
        f"{component} cannot run on the embedded provider: {component.local}. Use --rayk8s-provider kind."
    )


def prepare(component: Component, mirror: Path | None) -> Prepared:
    objects = as_shipped(component, mirror, prefer_module=True)
    deployment = edits.operator_of(objects)
    shipped = copy.deepcopy(edits.manager_of(deployment)) if deployment else {}
    finish(component, objects)
    if not edits.operator_of(objects):
        return Prepared(component, objects, None)
    if isinstance(component.local, str):
        raise refuse(component)
    if not component.binary and not component.module:
        raise SetupError(f"{component} names no Go module; give --rayk8s-binary {component.name}=PATH")
    program = component.binary or golang.build(component.module, component.version, component.package)
    return Prepared(component, objects, program, shipped)


def apply_fixed(client: Client, prepared: Prepared) -> None:
    install.check_needs(client, prepared.component)
    fixed = prepared.fixed
    for key in map(Key.of, filter(_converts, prepared.objects)):
        # An earlier install's webhook is about to go.
        if client.find(key):
            client.patch(key, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})
    install.apply_definitions(client, prepared.component, fixed)
    install.apply_objects(client, prepared.component, [obj for obj in fixed if obj["kind"] != CRD.name])


def run(client: Client, control: Control, prepared: Prepared) -> Running | None:
    """Apply the rest, start the operator if there is one, and return once it has been proven to answer."""
    component = prepared.component
    rest = [obj for obj in prepared.objects if obj["kind"] not in _FIXED_KINDS or _converts(obj)]
    if not prepared.program or isinstance(component.local, str):
        _apply_rest(client, component, rest)
        return None
    local = _localise(client, control, prepared, rest)
    arguments = _arguments(component.local(local), local.arguments)
    _apply_rest(client, component, local.objects)
    control.spawn(component.name, [local.program, *arguments], **local.env)
    gates = tuple(name for name, state in gates_in(arguments).items() if state.lower() == "true")
    has_webhook = bool(edits.of_kind(local.objects, *edits.WEBHOOK_KINDS))
    running = Running(component, local.health_address, has_webhook, gates)
    prove(client, control, running)
    return running


def prove(client: Client, control: Control, running: Running) -> None:
    component = running.component

    def check() -> None:
        control.check(component.name)

    def silence() -> str:
        log = tail(end_of(control.log(component.name)))
        return f"{component} does not answer at /healthz; its log ends:\n{log}"

    def answers() -> bool:
        check()
        return _is_healthy(running.health_address)

    install.until(answers, _TIMEOUT, silence)
    stable = time.monotonic() + _STABLE
    if running.has_webhook:
        install.prove_webhook(client, component, check, _TIMEOUT)
    time.sleep(max(0.0, stable - time.monotonic()))
    check()


def _arguments(recipes: Sequence[str], added: Sequence[str]) -> list[str]:
    """A recipe's subcommand comes first. Its flags come last, so that nothing moves a port off loopback."""
    subcommand = list(itertools.takewhile(lambda word: not str(word).startswith("-"), recipes))
    return with_one_gates_flag([*subcommand, *added, *recipes[len(subcommand) :]])


def _added_arguments(manager: Object, shipped: Object) -> list[str]:
    added = _flags_with_values(manager.get("args") or ())
    for flag in _flags_with_values(shipped.get("args") or ()):
        # Only once, since a second one is the user's.
        if flag in added:
            added.remove(flag)
    return [word for flag in added if flag[0].startswith("-") for word in flag]


def _flags_with_values(words: Sequence[object]) -> list[list[str]]:
    """A value may be a word of its own, as in `--level debug`."""
    flags: list[list[str]] = []
    for word in map(str, words):
        if word.startswith("-") or not flags:
            flags.append([])
        flags[-1].append(word)
    return flags


def _added_variables(manager: Object, prepared: Prepared) -> dict[str, str]:
    """Not a proxy's: the simulator is an operator's only way out."""
    shipped = fields.items(prepared.shipped, "env")
    added = [each for each in fields.items(manager, "env") if each not in shipped]
    literal = {each["name"]: str(each["value"]) for each in added if "value" in each}
    literal |= prepared.component.configuration.env
    return {name: value for name, value in literal.items() if not name.lower().endswith("_proxy")}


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
    manager = edits.manager_of(deployment)
    env = _added_variables(manager, prepared)
    return Local(
        kept,
        prepared.program,
        folder,
        namespace,
        kubeconfig,
        health_address=f"127.0.0.1:{free_port()}",
        webhook_port=port,
        cert_dir=folder / "certs",
        env=env | {"KUBECONFIG": str(kubeconfig), "NAMESPACE": namespace},
        arguments=_added_arguments(manager, prepared.shipped),
    )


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
