"""Fields that were applied and not stored.

A mutating webhook that was built against an older API removes, in silence, every field that it does not know.
"""

from __future__ import annotations

import logging
import re
import warnings
from collections.abc import Iterator
from typing import Any

from .. import build, fields, ray_images
from ..errors import BadInput, Rejected
from ..fields import Object
from ..model import RAY_CLUSTER, Key, kind_of
from ..suppressing import logged
from .scope import Scope

logger = logging.getLogger("pytest_rayk8s")

#: The server's own, or only ever written.
_NOT_COMPARED = ("metadata", "status", "stringData")
_SECURITY_WORDS = {"auth", "authentication", "tls", "mtls"}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")


def dropped_fields(sent: Object, stored: Object) -> dict[str, Any]:
    """What `stored` lacks, by path."""
    compared = {name: value for name, value in sent.items() if name not in _NOT_COMPARED}
    return {path.removeprefix("."): value for path, value in _missing(compared, stored, "")}


def _missing(sent: Any, stored: Any, path: str) -> Iterator[tuple[str, Any]]:
    if stored is None:
        # Go leaves out what is false, zero or empty, and means the same by it.
        if _says_something(sent):
            yield path, sent
    elif isinstance(sent, dict) and isinstance(stored, dict):
        for name, value in sent.items():
            yield from _missing(value, stored.get(name), f"{path}.{name}")
    elif isinstance(sent, list) and isinstance(stored, list):
        names = [fields.text(item, "name") for item in sent]
        if all(names) and len(set(names)) == len(names):
            # A webhook may add items, and put its own first.
            by_name = {fields.text(item, "name"): item for item in stored}
            for name, item in zip(names, sent, strict=True):
                yield from _missing(item, by_name.get(name), f"{path}[{name}]")
        elif len(sent) == len(stored):
            for index, item in enumerate(sent):
                yield from _missing(item, stored[index], f"{path}[{index}]")


def _says_something(value: Any) -> bool:
    return any(map(_says_something, value.values())) if isinstance(value, dict) else bool(value)


def _secures(path: str, value: Any) -> bool:
    last_step = re.split(r"[.\[]", path)[-1]
    is_off = "disabled" in (value, fields.dig(value, "mode"), fields.dig(value, "value"))
    return not is_off and any(word.lower() in _SECURITY_WORDS for word in _WORD.findall(last_step))


def report(key: Key, sent: Object, stored: Object, *, part: str = "") -> None:
    """Warn of what was dropped from an object, or from the `part` that its operator will make of it.

    Raises:
        Rejected: That turns authentication or TLS off.
    """
    dropped = dropped_fields(sent, stored)
    if not dropped:
        return
    message = f"a webhook or the API server drops {', '.join(dropped)} from {part or 'it'}"
    insecure = [path for path, value in dropped.items() if _secures(path, value)]
    if insecure:
        advice = "leave that out, or use a stack whose webhooks know it"
        raise Rejected(f"{message}, so it would run without authentication or TLS; {advice}", 400, "Dropped")
    logger.warning("%s: %s", key, message)
    warnings.warn(f"{key}: {message}", stacklevel=1)


def check_clusters(scope: Scope, obj: Object) -> None:
    """Before anything is made: try the RayCluster that a RayJob or RayService will make, or a secured one."""
    for spec in ray_images.cluster_specs(obj):
        is_itself = spec is obj.get("spec") and kind_of(obj) == RAY_CLUSTER
        if is_itself and not any(_secures(name, value) for name, value in spec.items()):
            continue
        with logged("try a RayCluster", BadInput):
            trial = _cluster_of(scope, spec)
            stored = _tried(scope, trial)
            if stored and not is_itself:
                report(Key.of(obj), trial, stored, part="its RayCluster")
            elif stored and any(_secures(*each) for each in dropped_fields(trial, stored).items()):
                report(Key.of(obj), trial, stored)


def keeps_tokens(scope: Scope, cluster_spec: Object) -> bool:
    """Whether a RayCluster keeps its `authOptions` here. An old KubeRay or a webhook drops them."""
    stored = None
    with logged("try a RayCluster", BadInput):
        stored = _tried(scope, _cluster_of(scope, cluster_spec))
    return not stored or "authOptions" in fields.mapping(stored, "spec")


def _cluster_of(scope: Scope, spec: Object) -> Object:
    metadata = {"name": build.unique("trial"), "namespace": scope.namespace}
    return {"apiVersion": "ray.io/v1", "kind": RAY_CLUSTER.name, "metadata": metadata, "spec": spec}


def _tried(scope: Scope, cluster: Object) -> Object | None:
    """What the server would store. If it refuses, the real attempt or the operator will say why."""
    with logged("try a RayCluster", Rejected):
        return scope.provider.client.create(cluster, dry_run=True, retry=False)
    return None
