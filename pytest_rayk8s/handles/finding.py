"""Looking up objects by kind, by label and by what they belong to."""

from __future__ import annotations

from collections.abc import Mapping

from .. import fields
from ..errors import BadInput, Rejected
from ..fields import Object
from ..health.entry import Entry
from ..health.world import EVENT_KINDS
from ..kube.discovery import Api
from ..model import QUEUE_LABEL, WORKLOAD, Key, kind_of
from ..suppressing import logged
from .conditions import until
from .scope import Scope

#: Kueue makes a Workload within moments, unless it is down or ignores the kind.
_WORKLOAD_TIMEOUT = 30


def listed(scope: Scope, kind: str, labels: Mapping[str, str] | str | None) -> list[Object]:
    """List the objects of a kind that match the labels, sorted by name."""
    if isinstance(labels, Mapping):
        labels = ",".join(f"{name}={_label_value(name, value)}" for name, value in labels.items())
    query = {"labelSelector": labels or None}
    objects, _ = scope.client.list_all(scope.client.api_named(kind), scope.namespace, query=query)
    return sorted(objects, key=Key.of)


def _label_value(name: str, value: object) -> str:
    # A comma would begin another term of the selector.
    if not isinstance(value, str) or "," in value + name:
        raise BadInput(f"a label's name and value are text without commas, not {name!r}: {value!r}")
    return value


def children(scope: Scope, owner: Object, kind: str | None) -> list[Object]:
    """List what `owner` owns. This asks the server, because kinds such as Service are not watched."""
    client = scope.client
    found: list[Object] = []
    if kind:
        found = _owned(scope, client.api_named(kind), owner)
    else:
        for api in client.apis().values():
            if api.namespaced and api.watchable and api.kind not in EVENT_KINDS:
                with logged(f"look for children among {api.plural}", Rejected):
                    found += _owned(scope, api, owner)
    return sorted(found, key=lambda obj: (obj["kind"], obj["metadata"]["name"]))


def _owned(scope: Scope, api: Api, owner: Object) -> list[Object]:
    uid = fields.text(owner, "metadata.uid")
    summaries, _ = scope.client.list_all(api, scope.namespace, metadata_only=True)
    whole = [scope.client.find(Key.of(each)) for each in summaries if uid in Entry(each, 0).owners]
    return [obj for obj in whole if obj]


def workload(scope: Scope, key: Key) -> Object:
    """The newest Workload of this object, or of the nearest above it that has one."""
    if WORKLOAD not in scope.client.apis():
        raise BadInput(f"{key} has no Workload, since this platform has no Kueue; use --rayk8s-stack kueue")
    scope.provider.observer.refresh_namespace(scope.namespace, [key.kind, WORKLOAD])
    lineage = _lineage(scope, key)
    if not lineage:
        raise BadInput(f"{key} does not exist, so it has no Workload")
    found = _known_workload(scope, key)
    if found:
        return found
    # Kueue may be set to take jobs that name no queue, and then suspends them.
    if not any(entry.label(QUEUE_LABEL) or entry.get("spec.suspend") for entry in lineage):
        raise BadInput(f"{key} is in no queue, so it has no Workload; give it one with queue= or wrap()")
    return until(scope, lambda: _known_workload(scope, key), _WORKLOAD_TIMEOUT, f"the Workload of {key}")


def _known_workload(scope: Scope, key: Key) -> Object | None:
    for entry in _lineage(scope, key):
        own = [each for each in scope.last_seen(entry.key).tree if each.key.kind == WORKLOAD]
        current = [each for each in own if entry.uid in each.owners and not each.terminating]
        if current:
            return max(current, key=lambda each: (each.created, each.first_seen)).object
    return None


def _lineage(scope: Scope, key: Key) -> list[Entry]:
    """The object, its owner, that one's owner, and so on."""
    lineage: list[Entry] = []
    # Owner references may form a cycle, so stop at a key that has been seen.
    while all(entry.key != key for entry in lineage):
        tree = scope.last_seen(key).tree
        if not tree:
            break
        lineage.append(tree[0])
        owners = tree[0].items("metadata.ownerReferences")
        if not owners:
            break
        key = Key(kind_of(owners[0]), key.namespace, owners[0]["name"])
    return lineage
