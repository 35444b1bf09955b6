"""Running an operator as a plain local process, with the arguments that its `local` recipe gives."""

from __future__ import annotations

import contextlib
import http.client
import itertools
from collections.abc import Sequence

from ... import fields
from ...fields import Object
from ...host.cache import write_private
from ...host.ports import free_port
from ...kube.client import Client
from ...stacks import Local, certificates, edits
from ...stacks.configuring import with_one_gates_flag
from .control import Control
from .control_plane import token_for, write_kubeconfig
from .launches import Launch
from .preparing import Prepared


def launch(client: Client, control: Control, prepared: Prepared) -> Launch:
    component = prepared.component
    assert not isinstance(component.local, str), "one without a recipe is isolated"
    local = _local_for(client, control, prepared)
    arguments = _arguments(component.local(local), local.arguments)
    return Launch(
        local.objects,
        arguments,
        start=lambda: control.spawn(component.name, [local.program, *arguments], **local.env),
        problem=lambda: "" if _is_healthy(local.health_address) else "it does not answer at /healthz",
    )


def _arguments(from_recipe: Sequence[str], added: Sequence[str]) -> list[str]:
    """Join the recipe's arguments with those that the test added.

    The recipe's subcommand comes first. Its flags come last, so that nothing moves a port off loopback.
    """
    subcommand = list(itertools.takewhile(lambda word: not str(word).startswith("-"), from_recipe))
    return with_one_gates_flag([*subcommand, *added, *from_recipe[len(subcommand) :]])


def _added_arguments(manager: Object, shipped: Object) -> list[str]:
    added = _flags_with_values(manager.get("args") or ())
    for flag in _flags_with_values(shipped.get("args") or ()):
        # Only once, since a second one is the user's.
        if flag in added:
            added.remove(flag)
    words = []
    for flag in added:
        if flag[0].startswith("-"):
            words += flag
    return words


def _flags_with_values(words: Sequence[object]) -> list[list[str]]:
    """Group each flag with its value, which may be a word of its own, as in `--level debug`."""
    flags: list[list[str]] = []
    for word in map(str, words):
        if word.startswith("-") or not flags:
            flags.append([])
        flags[-1].append(word)
    return flags


def _added_variables(manager: Object, prepared: Prepared) -> dict[str, str]:
    """Return the variables that were added to the Deployment.

    Proxy variables are dropped, since they must lead to the simulator.
    """
    shipped = fields.items(prepared.shipped, "env")
    added = [each for each in fields.items(manager, "env") if each not in shipped]
    literal = {each["name"]: str(each["value"]) for each in added if "value" in each}
    literal |= prepared.component.configuration.env
    return {name: value for name, value in literal.items() if not name.lower().endswith("_proxy")}


def _local_for(client: Client, control: Control, prepared: Prepared) -> Local:
    assert prepared.program
    objects = prepared.rest
    name = prepared.component.name
    folder = control.folder / "operators" / name
    (folder / "certs").mkdir(parents=True, exist_ok=True)
    deployment = edits.operator_of(objects)
    namespace, account = edits.account_of(deployment)
    server = client.transport.connection.server
    token = token_for(client, namespace, account)
    kubeconfig = write_kubeconfig(folder / "kubeconfig", control.folder, server, token)
    for file, content in certificates.give_certificate(name, objects).items():
        write_private(folder / "certs" / file, content)
    port = free_port()
    for config in certificates.client_configs(objects):
        service = config.pop("service", None)
        if service:
            config["url"] = f"https://127.0.0.1:{port}{service.get('path', '')}"
    # An API that nothing serves would stall every deletion of a namespace.
    kept = [obj for obj in objects if obj["kind"] not in ("Deployment", "Service", "APIService")]
    manager = edits.manager_of(deployment)
    env = _added_variables(manager, prepared)
    return Local(
        kept,
        prepared.program.path,
        folder,
        namespace,
        kubeconfig,
        health_address=f"127.0.0.1:{free_port()}",
        webhook_port=port,
        cert_dir=folder / "certs",
        env=env | {"KUBECONFIG": str(kubeconfig), "NAMESPACE": namespace},
        arguments=_added_arguments(manager, prepared.shipped),
    )


def _is_healthy(address: str) -> bool:
    with contextlib.closing(http.client.HTTPConnection(address, timeout=2)) as connection:
        try:
            connection.request("GET", "/healthz")
            return connection.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
