"""Making a manifest fit to send: in the sandbox's namespace, and without what the server would refuse."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

from .. import build, fields
from ..errors import BadInput
from ..fields import Object
from ..health.rules.wrappers import wrapped_templates
from ..kube.body import check_json
from ..kube.client import NotServed
from ..kube.discovery import Api
from ..model import Key, Kind, kind_of
from ..stacks.catalog import stacks_that_serve
from .scope import Scope

logger = logging.getLogger("pytest_rayk8s")
_SERVER_SET_METADATA = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "managedFields",
    "selfLink",
)
_ACCOUNT = Kind("", "ServiceAccount")
_BINDINGS = ("RoleBinding", "ClusterRoleBinding")


def check_together(objects: Sequence[Object]) -> None:
    """Refuse, before anything is sent, objects that are not JSON or would overwrite each other."""
    origins: dict[tuple[Kind, str], str] = {}
    for obj in objects:
        check_json(obj)
        key = Key.of(obj)
        if not key.name or not key.namespace:
            continue
        first = origins.setdefault((key.kind, key.name), key.namespace)
        if first != key.namespace:
            raise BadInput(
                f"{key} is given for the namespaces {first} and {key.namespace}, and a sandbox has only one; "
                "rename one, or apply them in two sandboxes"
            )


def addressed(scope: Scope, manifest: Object) -> Object:
    """Return a copy of the manifest that is in the sandbox's namespace and ready to apply."""
    obj: Object = _without_nulls(manifest)
    api = _api_of(scope, obj)
    if api.has_status:
        # The server would ignore it. For a kind with no status subresource, it is an ordinary field.
        obj.pop("status", None)
    metadata = _metadata_to_send(obj)
    obj["metadata"] = metadata
    origin = metadata.pop("namespace", "")
    if api.kind.name in _BINDINGS:
        _move_subjects(scope, obj, origin if api.namespaced else "")
    if not api.namespaced:
        return obj
    metadata["namespace"] = scope.namespace
    if origin and origin != scope.namespace:
        logger.info("%s goes to the sandbox's namespace, not to %s", Key.of(obj), origin)
        if api.kind == _ACCOUNT:
            scope.moved_accounts.add(Key(_ACCOUNT, origin, metadata["name"]))
    if api.kind.name == "AppWrapper":
        for template in wrapped_templates(obj):
            if isinstance(template.get("metadata"), dict):
                template["metadata"]["namespace"] = scope.namespace
    return obj


def _without_nulls(value: Any) -> Any:
    """Drop nulls, as kubectl does. Server-side apply treats a null as a value of the wrong type."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, (list, tuple)):
        return [_without_nulls(item) for item in value]
    return value


def _api_of(scope: Scope, obj: Object) -> Api:
    try:
        return scope.client.api_of(obj)
    except NotServed as error:
        stacks = stacks_that_serve(fields.text(obj, "apiVersion"), fields.text(obj, "kind"))
        advice = f"; use --rayk8s-stack {' or '.join(stacks)}" if stacks else ""
        raise NotServed(f"{error}{advice}", error.status, error.reason) from None


def _metadata_to_send(obj: Object) -> Object:
    metadata = {
        key: value
        for key, value in fields.mapping(obj, "metadata").items()
        if key not in _SERVER_SET_METADATA
    }
    prefix = fields.text(metadata, "generateName")
    if prefix and not metadata.get("name"):
        metadata["name"] = build.unique(prefix.rstrip("-"))
    if not fields.text(metadata, "name"):
        raise BadInput(f"this {kind_of(obj).name} has no metadata.name")
    return metadata


def _move_subjects(scope: Scope, binding: Object, origin: str) -> None:
    """Point a binding at its moved ServiceAccounts. Otherwise it would grant rights to someone else's."""
    for subject in fields.items(binding, "subjects"):
        account = Key(_ACCOUNT, fields.text(subject, "namespace"), fields.text(subject, "name"))
        has_moved = account in scope.moved_accounts or (origin and account.namespace == origin)
        if subject.get("kind") == _ACCOUNT.name and has_moved:
            subject["namespace"] = scope.namespace
