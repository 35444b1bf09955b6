"""Reaching a Ray cluster's job API, with no ingress and no Ray on the host."""

from __future__ import annotations

import base64
import contextlib

from .. import fields
from ..errors import SetupError
from ..health.entry import Entry
from ..kube.channels import Forward
from ..model import SECRET, Key
from ..ray.jobs import JobApi
from .scope import Scope

DASHBOARD_PORT = 8265


def job_api(scope: Scope, head: Entry) -> JobApi:
    """There is one for each head, and it closes with the sandbox."""
    if head.uid not in scope.job_apis:
        scope.job_apis[head.uid] = _open(scope, head)
    return scope.job_apis[head.uid]


def _open(scope: Scope, head: Entry) -> JobApi:
    container = head.items("spec.containers")[0]
    ports = {port.get("name"): port["containerPort"] for port in fields.items(container, "ports")}
    token = _token(scope, container)
    scope.redactor.learn_values([token])
    forward = scope.closing.enter_context(
        Forward(scope.client, head.key, ports.get("dashboard", DASHBOARD_PORT))
    )
    return scope.closing.enter_context(contextlib.closing(JobApi(forward.url, token)))


def _token(scope: Scope, container: fields.Object) -> str:
    for variable in fields.items(container, "env"):
        if variable.get("name") != "RAY_AUTH_TOKEN":
            continue
        source = fields.mapping(variable, "valueFrom.secretKeyRef")
        if not source:
            return fields.text(variable, "value")
        secret = scope.client.find(Key(SECRET, scope.namespace, source["name"]))
        encoded = fields.text(secret, "data", source["key"])
        if not encoded:
            raise SetupError(f"Ray's token is not in Secret/{source['name']}, under {source['key']}")
        return base64.b64decode(encoded).decode().strip()
    return ""
