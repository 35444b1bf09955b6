"""Cluster-scoped objects that several sandboxes apply.

Each sandbox annotates it, and the last one deletes it.
"""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Collection, Iterator

import filelock

from .. import fields
from ..errors import Rejected, SetupError
from ..fields import Object
from ..host.cache import state_folder
from ..kube import deadline
from ..kube.client import Client
from ..model import Key
from ..suppressing import logged
from .conflicts import retry_on_conflict
from .journal import Claim
from .labels import HELD_BY

_LONGEST_WAIT = 600.0


@contextlib.contextmanager
def locked(key: Key) -> Iterator[None]:
    """Keep this user's other threads and processes from applying or removing the object meanwhile."""
    # A lock's file can never be removed safely, so objects share a bounded number of them.
    name = hashlib.sha256(repr(key).encode()).hexdigest()[:3]
    path = state_folder() / "locks" / "objects" / name
    with contextlib.ExitStack() as stack:
        with logged(f"lock {key}", OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(filelock.FileLock(path, timeout=deadline.left(_LONGEST_WAIT)))
            except filelock.Timeout:
                raise SetupError(f"time ran out while another sandbox was writing {key}") from None
        yield


def holders_of(obj: Object) -> set[str]:
    annotations = fields.mapping(obj, "metadata.annotations")
    return {name.removeprefix(HELD_BY) for name in annotations if name.startswith(HELD_BY)}


def change_holders(client: Client, obj: Object, add: Collection[str], remove: Collection[str] = ()) -> None:
    annotations: Object = {HELD_BY + sandbox: None for sandbox in remove}
    annotations |= {HELD_BY + sandbox: "true" for sandbox in add}
    # The uid makes the server refuse the patch if this is another object by now.
    metadata = {"uid": fields.text(obj, "metadata.uid"), "annotations": annotations}
    client.patch(Key.of(obj), {"metadata": metadata})


def release(client: Client, key: Key, claim: Claim, sandbox: str) -> str:
    """Stop holding an object, and delete it unless others hold it.

    Return the uid of what was deleted, or "".
    """
    with locked(key):
        try:
            return _release(client, key, claim, sandbox)
        except Rejected as refusal:
            if refusal.status == 404:
                return ""
            raise


# Controllers and other machines do not take the lock, so a conflict can still happen.
@retry_on_conflict
def _release(client: Client, key: Key, claim: Claim, sandbox: str) -> str:
    live = _read(client, key)
    if live is None or fields.text(live, "metadata.deletionTimestamp"):
        return ""
    uid = fields.text(live, "metadata.uid")
    version = fields.text(live, "metadata.resourceVersion")
    holders = holders_of(live)
    if holders - {sandbox}:
        if sandbox in holders:
            metadata = {"resourceVersion": version, "annotations": {HELD_BY + sandbox: None}}
            client.patch(key, {"metadata": metadata})
        return ""
    is_our_creation = claim.created and uid == claim.uid
    if sandbox in holders or is_our_creation:
        client.delete(key, uid=uid, version=version)
        return uid
    return ""


def _read(client: Client, key: Key) -> Object | None:
    try:
        return client.find(key)
    except Rejected as refusal:
        if refusal.status != 403:
            raise
    # Whoever could apply the object may patch it, and an empty patch gives it back unchanged.
    return client.patch(key, {})
