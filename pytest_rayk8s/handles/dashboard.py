"""Reaching a Ray cluster's head, with no ingress and no Ray on the host."""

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
CLIENT_PORT = 10001


def job_api(scope: Scope, head: Entry) -> JobApi:
    """There is one for each head, and it closes with the sandbox."""
    if head.uid not in scope.job_apis:
        scope.job_apis[head.uid] = _open(scope, head)
    return scope.job_apis[head.uid]


def port_of(head: Entry, name: str, usual: int) -> int:
    ports = fields.items(head.items("spec.containers")[0], "ports")
    return next((fields.number(port, "containerPort") for port in ports if port.get("name") == name), usual)


def token_of(scope: Scope, head: Entry) -> str | None:
    """The token in the head's environment. From then on it is masked wherever we show text."""
    variables = {each.get("name"): each for each in fields.items(head.items("spec.containers")[0], "env")}
    variable = variables.get("RAY_AUTH_TOKEN")
    if not variable or fields.text(variables.get("RAY_AUTH_MODE"), "value") == "disabled":
        return None
    source = fields.mapping(variable, "valueFrom.secretKeyRef")
    token = _from_secret(scope, source) if source else fields.text(variable, "value")
    scope.redactor.learn_values([token])
    return token


def _from_secret(scope: Scope, source: fields.Object) -> str:
    secret = scope.client.find(Key(SECRET, scope.namespace, source["name"]))
    encoded = fields.text(secret, "data", source["key"])
    if not encoded:
        raise SetupError(f"Ray's token is not in Secret/{source['name']}, under {source['key']}")
    return base64.b64decode(encoded).decode().strip()


def _open(scope: Scope, head: Entry) -> JobApi:
    token, port = token_of(scope, head), port_of(head, "dashboard", DASHBOARD_PORT)
    forward = scope.closing.enter_context(Forward(scope.client, head.key, port))
    return scope.closing.enter_context(contextlib.closing(JobApi(forward.url, token)))
