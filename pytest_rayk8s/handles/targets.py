"""From the ways in which a test names an object to its key."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from .. import fields
from ..errors import BadInput
from ..integrations import sdk
from ..model import Key
from ..waiting.offline import split_target
from .release import Release
from .resource import Resource
from .scope import Scope

#: A handle, a release, "Kind/name", a manifest's dict, or a Cluster or RayJob of codeflare-sdk.
Target = Any


def flattened(targets: Iterable[Target]) -> list[Target]:
    """Lists and releases are unpacked, and an awaited handle gives way to its plain one."""
    given = list(targets)
    flat: list[Target] = []
    for target in given:
        several = target if isinstance(target, (list, tuple)) else [target]
        for each in (getattr(each, "sync", each) for each in several):
            flat += each.workloads if isinstance(each, Release) else [each]
    if given and not flat:
        raise BadInput("the list of targets is empty; pass none to cover the whole namespace")
    return flat


def scope_of(own: Scope, open_scopes: Iterable[Scope], targets: Iterable[Target]) -> Scope:
    """The shared cluster's scope if all the targets are handles from there, and otherwise `own`."""
    namespaces = {each.namespace if isinstance(each, Resource) else None for each in flattened(targets)}
    return next((each for each in open_scopes if each.is_shared and namespaces == {each.namespace}), own)


def keys_of(scope: Scope, targets: Iterable[Target]) -> list[Key]:
    return [key_of(scope, target) for target in flattened(targets)]


def key_of(scope: Scope, target: Target) -> Key:
    if isinstance(target, Resource):
        if target.namespace not in ("", scope.namespace):
            raise BadInput(f"{target!r} belongs to another sandbox than {scope.namespace}")
        return (target.wrapper or target).key
    if isinstance(target, Mapping):
        api, name = scope.client.api_of(dict(target)), fields.text(target, "metadata.name")
    elif isinstance(target, str) or sdk.is_sdk_object(target):
        kind, name = split_target(target if isinstance(target, str) else sdk.target_of(target))
        api = scope.client.api_named(kind)
    else:
        raise BadInput(
            f"a target is a handle, a dict, 'Kind/name' or an SDK object, not {type(target).__name__}"
        )
    return Key(api.kind, scope.namespace if api.namespaced else "", name)
