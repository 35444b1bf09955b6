"""Which kinds an API server serves, and at which paths."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from urllib.parse import quote

from .. import fields
from ..errors import Rejected
from ..fields import Object
from ..model import Kind
from .transport import Transport

_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,application/json"


@dataclass(frozen=True)
class Api:
    kind: Kind
    #: The preferred version comes first.
    versions: tuple[str, ...]
    plural: str
    namespaced: bool
    watchable: bool = True
    short_names: tuple[str, ...] = ()

    @property
    def api_version(self) -> str:
        return f"{self.kind.group}/{self.versions[0]}".lstrip("/")

    def at(self, version: str) -> Api:
        return replace(self, versions=(version,))

    def path(self, namespace: str | None = None, name: str = "", subresource: str = "") -> str:
        parts = ["apis" if self.kind.group else "api", self.api_version]
        if namespace and self.namespaced:
            parts += ["namespaces", quote(namespace, safe="")]
        return "/" + "/".join(filter(None, [*parts, self.plural, quote(name, safe=":"), subresource]))


def discover(transport: Transport, timeout: float) -> dict[Kind, Api]:
    apis: dict[Kind, Api] = {}
    for root in ("/api", "/apis"):
        listing = json.loads(transport.request("GET", root, headers={"Accept": _AGGREGATED}, timeout=timeout))
        found = _aggregated(listing) if "items" in listing else _one_by_one(transport, listing, timeout)
        for api in found:
            known = apis.get(api.kind)
            apis[api.kind] = replace(known, versions=known.versions + api.versions) if known else api
    return apis


def _aggregated(listing: Object) -> Iterator[Api]:
    for group in fields.items(listing, "items"):
        for version in fields.items(group, "versions"):
            for resource in fields.items(version, "resources"):
                kind = Kind(fields.text(group, "metadata.name"), fields.text(resource, "responseKind.kind"))
                namespaced = resource.get("scope") == "Namespaced"
                yield _api(kind, version["version"], resource["resource"], namespaced, resource)


def _one_by_one(transport: Transport, listing: Object, timeout: float) -> Iterator[Api]:
    """For servers before 1.30."""
    served = [("", "v1")] if "groups" not in listing else []
    served += [(each["name"], v["version"]) for each in listing.get("groups", ()) for v in each["versions"]]
    for group, version in served:
        # An aggregated API that is down must not hide the others.
        with contextlib.suppress(Rejected):
            path = f"/apis/{group}/{version}" if group else "/api/v1"
            for resource in json.loads(transport.request("GET", path, timeout=timeout, retry=False))[
                "resources"
            ]:
                if "/" not in resource["name"]:
                    kind = Kind(group, resource["kind"])
                    yield _api(kind, version, resource["name"], resource["namespaced"], resource)


def _api(kind: Kind, version: str, plural: str, namespaced: bool, resource: Object) -> Api:
    watchable = "watch" in (resource.get("verbs") or ())
    return Api(kind, (version,), plural, namespaced, watchable, tuple(resource.get("shortNames") or ()))
