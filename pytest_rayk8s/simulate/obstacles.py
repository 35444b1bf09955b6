"""What keeps a real kubelet from starting a pod, as far as it shows without running anything."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from .. import fields
from ..fields import Object

#: Gives the ConfigMap or Secret of this kind and name in the pod's namespace.
Lookup = Callable[[str, str], "Object | None"]
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_HOST = r"(?:localhost|[a-zA-Z0-9-]+(?:\.[a-zA-Z0-9-]+)+|[a-zA-Z0-9-]+(?=:))(?::\d+)?"
_IMAGE = re.compile(rf"(?:{_HOST}/)?{_PART}(?:/{_PART})*(?::\w[\w.-]{{0,127}})?(?:@\w+:[0-9a-f]{{32,}})?")


def missing_mount(pod: Object, lookup: Lookup) -> str:
    for volume in fields.items(pod, "spec.volumes"):
        for source in (volume, *fields.items(volume, "projected.sources")):
            for kind, reference in _references(source, "configMap", "secret"):
                name = fields.text(reference, "name") or fields.text(reference, "secretName")
                # The controller manager publishes this one to every namespace.
                if name != "kube-root-ca.crt" and not lookup(kind, name):
                    lack = f'{kind.lower()} "{name}" not found'
                    return f'MountVolume.SetUp failed for volume "{volume.get("name")}" : {lack}'
    return ""


def cannot_create(container: Object, namespace: str, lookup: Lookup) -> tuple[str, str] | None:
    """The reason and message with which the container waits."""
    image = fields.text(container, "image")
    if not _IMAGE.fullmatch(image):
        cause = f'couldn\'t parse image name "{image}": invalid reference format'
        return "InvalidImageName", f'Failed to apply default image tag "{image}": {cause}'
    sources = [_references(each, "configMapRef", "secretRef") for each in fields.items(container, "envFrom")]
    for variable in fields.items(container, "env"):
        sources.append(_references(fields.mapping(variable, "valueFrom"), "configMapKeyRef", "secretKeyRef"))
    for kind, reference in (pair for source in sources for pair in source):
        name, key = fields.text(reference, "name"), fields.text(reference, "key")
        if not (found := lookup(kind, name)):
            return "CreateContainerConfigError", f'{kind.lower()} "{name}" not found'
        if key and key not in fields.mapping(found, "data"):
            return "CreateContainerConfigError", f"couldn't find key {key} in {kind} {namespace}/{name}"
    return None


def _references(holder: Object, config_map: str, secret: str) -> Iterator[tuple[str, Object]]:
    for kind, name in (("ConfigMap", config_map), ("Secret", secret)):
        if (reference := fields.mapping(holder, name)) and not reference.get("optional"):
            yield kind, reference
