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
_NO_SUCH_KEY = {
    "ConfigMap": "configmap references non-existent config key",
    "Secret": "references non-existent secret key",
}


def missing_mount(pod: Object, lookup: Lookup) -> str:
    """Return the kubelet's message for a volume whose ConfigMap or Secret is missing, or ""."""
    for volume in fields.items(pod, "spec.volumes"):
        for source in (volume, *fields.items(volume, "projected.sources")):
            for kind, reference in _references(source, "configMap", "secret"):
                problem = _problem_with_source(kind, reference, lookup)
                if problem:
                    return f'MountVolume.SetUp failed for volume "{volume.get("name")}" : {problem}'
    return ""


def _problem_with_source(kind: str, reference: Object, lookup: Lookup) -> str:
    name = fields.text(reference, "name") or fields.text(reference, "secretName")
    # The controller manager publishes this one to every namespace.
    if name == "kube-root-ca.crt":
        return ""
    found = lookup(kind, name)
    if not found:
        return f'{kind.lower()} "{name}" not found'
    keys = {*fields.mapping(found, "data"), *fields.mapping(found, "binaryData")}
    for item in fields.items(reference, "items"):
        if item.get("key") not in keys:
            return f"{_NO_SUCH_KEY[kind]}: {item.get('key')}"
    return ""


def cannot_create(container: Object, pod: Object, lookup: Lookup) -> tuple[str, str] | None:
    """Return the reason and message with which a container would wait, or None if it can start."""
    image = fields.text(container, "image")
    if not _IMAGE.fullmatch(image):
        cause = f'couldn\'t parse image name "{image}": invalid reference format'
        return "InvalidImageName", f'Failed to apply default image tag "{image}": {cause}'
    namespace = fields.text(pod, "metadata.namespace")
    refusal = _missing_variable(container, namespace, lookup) or _forbidden_root(container, pod)
    return ("CreateContainerConfigError", refusal) if refusal else None


def _missing_variable(container: Object, namespace: str, lookup: Lookup) -> str:
    references: list[tuple[str, Object]] = []
    for source in fields.items(container, "envFrom"):
        references += _references(source, "configMapRef", "secretRef")
    for variable in fields.items(container, "env"):
        references += _references(fields.mapping(variable, "valueFrom"), "configMapKeyRef", "secretKeyRef")
    for kind, reference in references:
        name = fields.text(reference, "name")
        key = fields.text(reference, "key")
        found = lookup(kind, name)
        if not found:
            return f'{kind.lower()} "{name}" not found'
        if key and key not in fields.mapping(found, "data"):
            return f"couldn't find key {key} in {kind} {namespace}/{name}"
    return ""


def _forbidden_root(container: Object, pod: Object) -> str:
    """Return the kubelet's refusal to run as root.

    Only `runAsUser` counts, since the image's user is unknown.
    """
    context = fields.mapping(pod, "spec.securityContext") | fields.mapping(container, "securityContext")
    if not context.get("runAsNonRoot") or context.get("runAsUser") != 0:
        return ""
    metadata = fields.mapping(pod, "metadata")
    where = f'pod: "{metadata["name"]}_{metadata["namespace"]}({metadata["uid"]})"'
    return f"container's runAsUser breaks non-root policy ({where}, container: {container['name']})"


def _references(holder: Object, config_map: str, secret: str) -> Iterator[tuple[str, Object]]:
    """Yield the kind and the reference in these two fields, unless it is optional."""
    for kind, name in (("ConfigMap", config_map), ("Secret", secret)):
        reference = fields.mapping(holder, name)
        if reference and not reference.get("optional"):
            yield kind, reference
