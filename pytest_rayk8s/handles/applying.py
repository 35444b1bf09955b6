"""Server-side apply within a deadline, recording what it creates for the clean-up."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
from collections.abc import Sequence

from .. import fields
from ..errors import Rejected, SetupError, WaitTimeout
from ..fields import Object
from ..kube import deadline
from ..kube.client import Applied
from ..model import CRD, Key, Verdict, kind_of
from ..ray_probes import add_quick_probes
from ..stacks.install import in_order, wait_until_served
from ..suppressing import logged
from . import addressing, conflicts, dropped, queues, runtimes, waits
from .images import prepare_images
from .scope import Scope
from .wrapped import check_wrapped

logger = logging.getLogger("pytest_rayk8s")


def apply_all(
    scope: Scope, manifests: Sequence[Object], *, force: bool, recreate: bool, timeout: float | None
) -> list[Object]:
    """Apply the manifests. Return the objects as the server stored them, in the order given."""
    scope.check_alive()
    addressing.check_together(manifests)
    stored: dict[int, Object] = {}
    has_definition = any(kind_of(manifest) == CRD for manifest in manifests)
    redefining = scope.provider.observer.redefining() if has_definition else contextlib.nullcontext()
    with waits.ending_within(timeout, f"{_name_of(manifests)} was not applied"), redefining:
        for manifest in in_order(manifests):
            stored[id(manifest)] = _apply(scope, manifest, force=force, recreate=recreate)
    return [stored[id(manifest)] for manifest in manifests]


def _apply(scope: Scope, manifest: Object, *, force: bool, recreate: bool) -> Object:
    scope.redactor.learn(manifest)
    obj = addressing.addressed(scope, manifest)
    key = Key.of(obj)
    prepare_images(scope, obj)
    for prerequisite in _prerequisites(scope, obj):
        # These are an administrator's to create, so an impersonated user needs no rights for them.
        as_admin = dataclasses.replace(scope, client=scope.provider.client)
        _apply(as_admin, prerequisite, force=False, recreate=False)
    try:
        check_wrapped(scope, obj)
        dropped.check_clusters(scope, obj)
        live = _find(scope, obj)
        replaced = None
        if live and (recreate or _is_terminating(live)):
            _delete_and_wait(scope, obj, live)
            replaced = live
            live = None
        if not scope.is_simulated:
            add_quick_probes(obj, live)
        queues.admit_own_nodes(scope, obj, live)
        scope.use(key)
        if scope.made:
            with scope.made.writing(key):
                applied = _send(scope, obj, live, force)
                scope.made.note(applied.object, created=applied.created, replaces=replaced)
        else:
            applied = _send(scope, obj, live, force)
        dropped.report(key, obj, applied.object)
    except Rejected as refusal:
        message = scope.redactor.text(f"{key} was refused: {refusal}")
        raise Rejected(message, refusal.status, refusal.reason, refusal.conflicts) from None
    if _is_terminating(applied.object):
        # The last sandbox that shared the object deleted it between our read and our write.
        return _apply(scope, obj, force=force, recreate=recreate)
    scope.applied[fields.text(applied.object, "metadata.uid")] = obj
    if live and fields.dig(live, "metadata.generation") != fields.dig(applied.object, "metadata.generation"):
        scope.written(applied.object)
    if key.kind == CRD:
        _wait_until_served(scope, obj)
    return applied.object


def _prerequisites(scope: Scope, obj: Object) -> list[Object]:
    """The priority class and the training runtimes that a builder has named in this object."""
    priority_class = queues.priority_class_for(scope.provider.client, obj)
    return [each for each in (priority_class, *runtimes.needed_by(scope, obj)) if each]


def _find(scope: Scope, obj: Object) -> Object | None:
    """Read the live object, or return None if it is absent or the credentials may only write.

    The result does not decide whether this sandbox created the object. The answer to the write does.
    """
    key = Key.of(obj)
    with logged(f"read {key} before applying it", Rejected):
        return scope.provider.client.find(key, obj["apiVersion"].rpartition("/")[2])
    return None


def _delete_and_wait(scope: Scope, obj: Object, live: Object) -> None:
    key = Key.of(obj)
    if not _is_terminating(live):
        _check_would_be_accepted(scope, obj)
        scope.look_at(key)
        scope.client.delete(key, uid=fields.text(live, "metadata.uid"))
        scope.written(live, deletion=True)
    logger.info("waiting for the earlier %s to go, to create it again", key)
    try:
        waits.wait(scope, [key], goal="deleted", timeout=None, uids=[fields.text(live, "metadata.uid")])
    except WaitTimeout as timeout:
        message = f"{key} was not applied in time: it waits for the earlier one to go\n  {timeout}"
        raise WaitTimeout(message, timeout.verdict, timeout.logs) from None


def _check_would_be_accepted(scope: Scope, obj: Object) -> None:
    """Try the manifest in a dry run, so that nothing is deleted for one that would be refused."""
    try:
        scope.client.create(obj, dry_run=True, strict=True)
    except Rejected as refusal:
        if refusal.reason != "AlreadyExists":
            raise


def _send(scope: Scope, obj: Object, live: Object | None, force: bool) -> Applied:
    last_applied = scope.applied.get(fields.text(live, "metadata.uid"))
    if live:
        conflicts.check_templates(obj, live, last_applied)
    try:
        return runtimes.retry_until_visible(obj, lambda: scope.client.apply_object(obj))
    except Rejected as refusal:
        if refusal.conflicts:
            trimmed = conflicts.resolve(obj, refusal, live or {}, last_applied, force)
            return scope.client.apply_object(trimmed, force=True)
        if "immutable" in str(refusal):
            raise Rejected(f"{refusal}; {conflicts.RECREATE}", refusal.status, refusal.reason) from None
        raise


def _wait_until_served(scope: Scope, definition: Object) -> None:
    try:
        wait_until_served(scope.provider.client, [definition])
    except SetupError as error:
        if deadline.left():
            raise
        message = f"{Key.of(definition)} was not applied in time: {error}"
        raise WaitTimeout(message, Verdict("waiting", "Installing", str(error))) from None
    scope.provider.observer.rediscover()


def _is_terminating(obj: Object) -> bool:
    return bool(fields.text(obj, "metadata.deletionTimestamp"))


def _name_of(manifests: Sequence[Object]) -> str:
    first = Key.of(manifests[0])
    return str(first) if len(manifests) == 1 else f"{first} or another of {len(manifests)} objects"
