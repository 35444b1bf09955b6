"""Certificates for an operator's webhooks, put into its objects before they are applied."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterator, Mapping, Sequence

from .. import fields
from ..fields import Object
from ..host.certificates import issue
from ..model import kind_of
from .edits import WEBHOOK_KINDS, of_kind

#: How operators that manage their own certificate name its Secret.
_SECRET_SUFFIX = re.compile(r"-?webhook(-server)?-cert$")
CERT_MANAGER = "cert-manager.io"


def client_configs(objects: Sequence[Object]) -> Iterator[Object]:
    """Each place that says how the API server reaches a webhook."""
    for obj in objects:
        hooks = fields.items(obj, "webhooks") if obj["kind"] in WEBHOOK_KINDS else []
        for holder in [*hooks, fields.mapping(obj, "spec.conversion.webhook")]:
            config = fields.mapping(holder, "clientConfig")
            if config:
                yield config


def certificate_secret(objects: Sequence[Object]) -> Object | None:
    """The empty Secret in which an operator that manages its own certificate keeps it."""
    for secret in of_kind(objects, "Secret"):
        if _SECRET_SUFFIX.search(fields.text(secret, "metadata.name")) and not secret.get("data"):
            return secret
    return None


def give_certificate(name: str, objects: Sequence[Object], present: Object | None = None) -> dict[str, bytes]:
    """Fill in the webhook's certificate, which the operator would otherwise make and then wait to be mounted.

    If the Secret is already `present` in the cluster, its certificate is kept.
    Returns the certificate's files, or none if there are no webhooks.
    """
    configs = [config for config in client_configs(objects) if "service" in config]
    if not configs:
        return {}
    secret = certificate_secret(objects)
    files = {key: base64.b64decode(value) for key, value in fields.mapping(present, "data").items()}
    if "ca.crt" not in files:
        hosts = {"{name}.{namespace}.svc".format(**config["service"]) for config in configs}
        # The operators' rotator replaces a certificate that lacks the name of their own authority.
        prefixes = {name, _SECRET_SUFFIX.sub("", fields.text(secret, "metadata.name")) or name}
        files = _issue(f"{name}-ca", [*(f"{prefix}-ca" for prefix in sorted(prefixes)), *sorted(hosts)])
    if secret:
        secret["data"] = _encoded(files)
    for config in configs:
        config["caBundle"] = _encoded(files)["ca.crt"]
    return files


def without_cert_manager(objects: Sequence[Object]) -> list[Object]:
    """Return the objects, with a filled Secret in place of each of cert-manager's Certificates."""
    kept = [obj for obj in objects if kind_of(obj).group != CERT_MANAGER]
    for certificate in of_kind(objects, "Certificate"):
        if kind_of(certificate).group != CERT_MANAGER:
            continue
        namespace = fields.text(certificate, "metadata.namespace")
        name = certificate["metadata"]["name"]
        data = _encoded(_issue(name, certificate["spec"].get("dnsNames") or ()))
        metadata = {"name": certificate["spec"]["secretName"], "namespace": namespace}
        kept.append({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
        for obj in kept:
            source = fields.text(obj, "metadata.annotations", f"{CERT_MANAGER}/inject-ca-from")
            if source == f"{namespace}/{name}":
                for config in client_configs([obj]):
                    config["caBundle"] = data["ca.crt"]
    return kept


def _issue(name: str, hosts: Sequence[str]) -> dict[str, bytes]:
    """Return the files of a certificate that is its own authority."""
    identity = issue(name[:64], hosts=hosts, use_rsa=True)
    return {
        "ca.crt": identity.certificate_pem,
        "ca.key": identity.key_pem,
        "tls.crt": identity.certificate_pem,
        "tls.key": identity.key_pem,
    }


def _encoded(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: base64.b64encode(content).decode() for name, content in files.items()}
