"""Having the daemon run an operator as its pod would."""

from __future__ import annotations

import dataclasses

from ... import fields
from ...fields import Object
from ...host.cache import progress
from ...host.programs import program
from ...kube.client import Client
from ...model import Key, Kind
from ...stacks import certificates, edits
from .control import Control
from .control_plane import token_for
from .isolation.request import PodRequest
from .launches import Launch
from .preparing import Prepared


def launch(client: Client, control: Control, prepared: Prepared) -> Launch:
    assert prepared.program
    name, deployment = prepared.component.name, edits.operator_of(prepared.objects)
    if fields.items(deployment, "spec.template.spec.initContainers"):
        progress.warning("the init containers of %s do not run on embedded", prepared.component)
    own_arguments = edits.manager_of(deployment).get("args") or prepared.program.usual_arguments
    request = PodRequest(
        name=name,
        deployment=deployment,
        program=str(prepared.program.path.absolute()),
        arguments=[str(word) for word in (*prepared.program.arguments, *own_arguments)],
        token=token_for(client, *edits.account_of(deployment)),
        server=client.transport.connection.server,
        proxy_port=control.ports["proxy"],
        bubblewrap=str(program("bwrap")),
    )
    objects = _objects(client, prepared)
    webhooks = _webhook_addresses(objects)

    def start() -> None:
        control.ask("isolate", **dataclasses.asdict(request))

    def problem() -> str:
        return fields.text(control.ask("problem", 60, name=name, webhooks=webhooks), "problem")

    return Launch(objects, request.arguments, start, problem)


def _objects(client: Client, prepared: Prepared) -> list[Object]:
    # An API that nothing serves would stall every deletion of a namespace.
    objects = [obj for obj in prepared.rest if obj["kind"] not in ("Deployment", "APIService")]
    secret = certificates.certificate_secret(objects)
    if secret:
        certificates.give_certificate(prepared.component.name, objects, client.find(Key.of(secret)))
    if Kind(certificates.CERT_MANAGER, "Certificate") in client.apis():
        return objects
    return certificates.without_cert_manager(objects)


def _webhook_addresses(objects: list[Object]) -> list[str]:
    services = [config["service"] for config in certificates.client_configs(objects) if "service" in config]
    return sorted({f"{each['name']}.{each['namespace']}.svc:{each.get('port', 443)}" for each in services})
