"""Server-side apply that copes with queues and wrappers."""

from __future__ import annotations

import contextlib
import copy
import logging
import re
from typing import Any

from .. import build, fields
from ..errors import BadInput, Rejected
from ..fields import Object
from ..health.rules.wrappers import wrapped_templates
from ..kube.client import FIELD_MANAGER, NotServed
from ..model import CRD, QUEUE_LABEL, Key
from ..stacks.catalog import stacks_that_serve
from ..stacks.install import wait_until_served
from .scope import Scope

logger = logging.getLogger("pytest_rayk8s")
_SERVERS_OWN = ("uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink")
# They take over fields of what they admit. The others are the names of the operators' programs.
_QUEUE_MANAGERS = re.compile(r"kueue.*|manager|.*appwrapper.*|.*mcad.*|.*codeflare.*", re.I)
_RECREATE = "pass recreate=True to delete it and create it again"


def apply(scope: Scope, manifest: Object, *, force: bool, recreate: bool) -> Object:
    """Gives the object as the server has stored it."""
    scope.check_alive()
    obj = _addressed(scope, manifest)
    key = Key.of(obj)
    scope.redactor.learn(obj)
    load_ray_images(scope, obj)
    try:
        live = _find(scope, key, obj)
        if live and (recreate or fields.text(live, "metadata.deletionTimestamp")):
            _make_way(scope, obj, live)
            live = None
        elif live:
            _check_templates(scope, obj, live)
        stored = _send(scope, obj, live, force)
    except Rejected as refusal:
        message = scope.redactor.text(f"{key} was refused: {refusal}")
        raise Rejected(message, refusal.status, refusal.reason, refusal.conflicts) from None
    uid = fields.text(stored, "metadata.uid")
    scope.applied[key] = uid, obj
    if not live:
        scope.made[key] = uid
    if live and fields.dig(live, "metadata.generation") != fields.dig(stored, "metadata.generation"):
        scope.written(stored)
    if key.kind == CRD:
        wait_until_served(scope.provider.client, [obj])
        scope.provider.observer.rediscover()
    return stored


def load_ray_images(scope: Scope, obj: Object) -> None:
    """Ray images that the local engine holds are side-loaded, since they take minutes to pull."""
    usual, chosen = build.default_ray_image(), scope.provider.settings.images.get("ray")
    if chosen:
        build.replace_image(obj, usual, chosen)
    of_ray = any(
        fields.text(each, "apiVersion").startswith("ray.io/") for each in [obj, *wrapped_templates(obj)]
    )
    containers = [each for part in fields.nested(obj) for each in fields.items(part, "containers")]
    for image in {fields.text(container, "image") for container in containers} - {""}:
        if of_ray or image in (usual, chosen):
            scope.provider.load_image(image, if_held=True)


def _addressed(scope: Scope, manifest: Object) -> Object:
    obj = copy.deepcopy(manifest)
    try:
        api = scope.client.api_of(obj)
    except NotServed as lack:
        stacks = stacks_that_serve(fields.text(obj, "apiVersion"), fields.text(obj, "kind"))
        advice = f"; use --rayk8s-stack {' or '.join(stacks)}" if stacks else ""
        raise NotServed(f"{lack}{advice}", lack.status, lack.reason) from None
    obj.pop("status", None)
    obj["metadata"] = metadata = {
        k: v for k, v in fields.mapping(obj, "metadata").items() if k not in _SERVERS_OWN
    }
    if not metadata.get("name") and (prefix := fields.text(metadata, "generateName")):
        metadata["name"] = build.unique(prefix.rstrip("-"))
    if not fields.text(metadata, "name"):
        raise BadInput(f"this {api.kind.name} has no metadata.name")
    if not api.namespaced:
        metadata.pop("namespace", None)
        return obj
    if metadata.get("namespace") not in (None, "", scope.namespace):
        logger.info("%s goes to the sandbox's namespace, not to %s", Key.of(obj), metadata["namespace"])
    metadata["namespace"] = scope.namespace
    for template in wrapped_templates(obj) if api.kind.name == "AppWrapper" else ():
        if isinstance(template.get("metadata"), dict):
            template["metadata"]["namespace"] = scope.namespace
    return obj


def _find(scope: Scope, key: Key, obj: Object) -> Object | None:
    with contextlib.suppress(Rejected):
        return scope.provider.client.find(key, obj["apiVersion"].rpartition("/")[2])
    # What may not be read may be someone else's, so it does not count as made by us.
    return None if scope.owns_namespace else {"metadata": {}}


def _make_way(scope: Scope, obj: Object, live: Object) -> None:
    key = Key.of(obj)
    if not fields.text(live, "metadata.deletionTimestamp"):
        # Nothing is deleted for the sake of a manifest that would be refused.
        try:
            scope.client.create(obj, dry_run=True, strict=True)
        except Rejected as refusal:
            if refusal.reason != "AlreadyExists":
                raise
        logger.info("deleting %s to create it again", key)
        scope.refresh(key)
        scope.client.delete(key, uid=fields.text(live, "metadata.uid"))
        scope.written(live, deletion=True)
    scope.wait([key], goal="deleted")


def _last_applied(scope: Scope, live: Object) -> Object | None:
    uid, manifest = scope.applied.get(Key.of(live), ("", None))
    return manifest if uid == fields.text(live, "metadata.uid") else None


def _check_templates(scope: Scope, obj: Object, live: Object) -> None:
    """MCAD would accept the edit and never act on it."""
    if obj["kind"] != "AppWrapper" or "spec" not in live:
        return
    wanted = fields.canonical(wrapped_templates(obj))
    if all(
        wanted != fields.canonical(wrapped_templates(each))
        for each in (live, _last_applied(scope, live) or {})
    ):
        raise Rejected(f"a wrapped template is immutable; {_RECREATE}", 422, "Immutable")


def _send(scope: Scope, obj: Object, live: Object | None, force: bool) -> Object:
    try:
        return scope.client.apply(obj)
    except Rejected as refusal:
        if not refusal.conflicts or not live:
            if "immutable" in str(refusal):
                raise Rejected(f"{refusal}; {_RECREATE}", refusal.status, refusal.reason) from None
            raise
        conflicts = refusal.conflicts
    trimmed, last = copy.deepcopy(obj), _last_applied(scope, live)
    managed = obj["kind"] == "AppWrapper" or QUEUE_LABEL in fields.mapping(live, "metadata.labels")
    real = tuple(
        (manager, path)
        for manager, path in conflicts
        if manager != FIELD_MANAGER
        and not (managed and _QUEUE_MANAGERS.fullmatch(manager) and _cede(trimmed, path, last, live))
    )
    if real and not force:
        owned = "; ".join(f"{path} is managed by {manager}" for manager, path in real)
        advice = f"pass force=True to take {'them' if len(real) > 1 else 'it'} over"
        raise Rejected(f"{owned}; {advice}{f', or {_RECREATE}' if managed else ''}", 409, "Conflict", real)
    return scope.client.apply(trimmed, force=True)


def _cede(obj: Object, path: str, last: Object | None, live: Object) -> bool:
    """Leave a field to the queue that has taken it over, unless the manifest means to change it."""
    *parents, name = path.strip(".").split(".")
    holder, dotted = fields.mapping(obj, ".".join(parents)), path.strip(".")
    if name not in holder:
        return False
    ours = fields.canonical(holder[name])
    # Without an earlier apply to compare with, what the queue has only added to counts as unchanged.
    same = (
        ours == fields.canonical(fields.dig(last, dotted))
        if last
        else _within(ours, fields.canonical(fields.dig(live, dotted)))
    )
    if same or dotted == "spec.suspend":
        del holder[name]
    return name not in holder


def _within(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, dict) and isinstance(theirs, dict):
        return all(_within(value, theirs.get(key)) for key, value in ours.items())
    if isinstance(ours, list) and isinstance(theirs, list):
        return len(ours) <= len(theirs) and all(map(_within, ours, theirs))
    return bool(ours == theirs)
