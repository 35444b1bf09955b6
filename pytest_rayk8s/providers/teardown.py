"""Removing what a sandbox made, in an order that finalizers allow, and reporting what stays."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from .. import fields
from ..errors import Rayk8sError, Rejected
from ..fields import Object
from ..kube import deadline
from ..kube.client import Client
from ..model import EVENT, NAMESPACE, POD, WORKLOAD, Key, Kind
from ..suppressing import logged
from . import nodes, pod_groups, sharing
from .journal import Inventory
from .labels import MADE_BY
from .made import Made

_TIMEOUT = 20.0
#: Longer than any operator of the stacks takes to let go.
_STUCK_AFTER = 30.0
_USUAL_FINALIZERS = ("kubernetes.io", "k8s.io", "ray.io", "codeflare.dev", "openshift.ai")


class Removal:
    """Deletes one sandbox's workloads, then its namespace, then its queues, flavors and nodes.

    It waits for none.
    """

    def __init__(self, client: Client, inventory: Inventory) -> None:
        #: The uid of each object whose deletion has begun.
        self.deleted: dict[Key, str] = {}
        self.problems: list[str] = []
        self._client = client
        self._inventory = inventory

    def run(self, namespaced: Mapping[Key, str]) -> None:
        """Begin every deletion. `namespaced` has the uid of each object to delete ahead of the namespace."""
        inventory = self._inventory
        try:
            with deadline.afresh(_TIMEOUT):
                # Wrappers go first, since they would create again what is deleted under them.
                for key in sorted(namespaced, key=lambda key: key.kind.name != "AppWrapper"):
                    self._delete(key, namespaced[key])
                if inventory.namespace:
                    self._delete_namespace()
                self._release_pod_groups()
                self._release_cluster_scoped()
                if inventory.has_nodes:
                    with self._noting_refusal("its nodes"):
                        self.deleted |= nodes.take_back(self._client, inventory.sandbox)
        except Rayk8sError as error:
            where = inventory.namespace or next((key.namespace for key in namespaced), "a sandbox")
            self.problems.append(f"the clean-up of {where} was cut short: {error}")

    def _delete_namespace(self) -> None:
        key = Key(NAMESPACE, "", self._inventory.namespace)
        if self._inventory.namespace_uid:
            self._delete(key, self._inventory.namespace_uid)
            return
        # Its creation was requested, but no answer came. Only the annotation can show that it is ours.
        with self._noting_refusal(key):
            found = self._client.find(key)
            if fields.text(found, "metadata.annotations", MADE_BY) == self._inventory.sandbox:
                self._delete(key, fields.text(found, "metadata.uid"))

    def _release_pod_groups(self) -> None:
        """Release grouped pods: all in our own namespace, and elsewhere only those that we have deleted."""
        own = self._inventory.namespace
        owns_namespace = Key(NAMESPACE, "", own) in self.deleted
        namespaces = {key.namespace for key in self.deleted if key.kind == POD}
        if owns_namespace:
            namespaces.add(own)
        for namespace in namespaces:
            members = {}
            with logged(f"list the pod groups of {namespace}", Rejected):
                members = pod_groups.members(self._client, namespace)
            for key, uid in members.items():
                if (owns_namespace and namespace == own) or self.deleted.get(key) == uid:
                    with logged(f"release {key} from its group", Rejected):
                        self._client.delete(key, uid=uid)
                        pod_groups.release(self._client, key, uid)

    def _release_cluster_scoped(self) -> None:
        for key, claim in reversed(self._inventory.objects.items()):
            if key.namespace:
                continue
            with self._noting_refusal(key):
                uid = sharing.release(self._client, key, claim, self._inventory.sandbox)
                if uid:
                    self.deleted[key] = uid

    def _delete(self, key: Key, uid: str) -> None:
        with self._noting_refusal(key):
            if self._client.delete(key, uid=uid):
                self.deleted[key] = uid

    @contextlib.contextmanager
    def _noting_refusal(self, what: Key | str) -> Iterator[None]:
        try:
            yield
        except Rejected as refusal:
            self.problems.append(f"{what} could not be deleted: {refusal}")


def namespaced_objects(inventory: Inventory) -> dict[Key, str]:
    """Return the uid of each namespaced object in an inventory, newest first."""
    return {key: claim.uid for key, claim in reversed(inventory.objects.items()) if key.namespace}


@dataclass(frozen=True)
class _Deleting:
    key: Key
    uid: str
    since: float


class Janitor:
    """Clears a platform's sandboxes, and remembers the objects that are still being deleted."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = threading.Lock()
        self._deleting: list[_Deleting] = []
        self._problems: list[str] = []

    def clear(
        self, made: Made, work: Mapping[Key, str], held: Mapping[Key, str], workload_kinds: Collection[Kind]
    ) -> None:
        """Begin to remove what a sandbox made, unless it is kept.

        Args:
            made: The sandbox's record.
            work: The uid of each top-level workload in the namespace that the sandbox made.
            held: The uid of each object with finalizers in that namespace.
            workload_kinds: The kinds that are deleted ahead of that namespace.
        """
        if made.kept:
            return
        inventory = made.inventory()
        everything = namespaced_objects(inventory)
        first = everything
        if inventory.namespace:
            everything = {**everything, **work}
            # A deleted namespace is left alone for five seconds, in which an MCAD wrapper stalls all others.
            first = {key: uid for key, uid in everything.items() if key.kind in workload_kinds}
            first |= {key: uid for key, uid in held.items() if key.kind == WORKLOAD}
            everything |= held
        removal = Removal(self._client, inventory)
        removal.run(first)
        if not removal.problems:
            made.forget()
        watched = everything | removal.deleted
        watched.pop(Key(NAMESPACE, "", inventory.namespace), None)
        now = time.monotonic()
        with self._lock:
            self._problems += removal.problems
            self._deleting += [_Deleting(key, uid, now) for key, uid in watched.items() if key.kind != EVENT]

    def report(self, patience: float) -> list[str]:
        """Return what could not be deleted, and what finalizers hold after `patience` more seconds."""
        with self._lock:
            problems, self._problems = self._problems, []
            deleting, self._deleting = self._deleting, []
        with logged("see what finalizers still hold", Rayk8sError):
            for each, finalizers in self._held_after(patience, deleting).items():
                unusual = [name for name in finalizers if not _is_usual(name)]
                is_overdue = patience > 0 or time.monotonic() - each.since > _STUCK_AFTER
                if unusual or is_overdue:
                    problems.append(_describe_stuck(each.key, unusual or finalizers))
        return problems

    def _held_after(self, patience: float, deleting: list[_Deleting]) -> dict[_Deleting, list[str]]:
        end = time.monotonic() + patience
        held = self._held(deleting)
        while held and time.monotonic() < end:
            time.sleep(0.2)
            held = self._held(held)
        return held

    def _held(self, deleting: Collection[_Deleting]) -> dict[_Deleting, list[str]]:
        finalizers = {}
        for kind in {each.key.kind for each in deleting} & self._client.apis().keys():
            for obj in self._read(kind, [each.key for each in deleting if each.key.kind == kind]):
                finalizers[fields.text(obj, "metadata.uid")] = fields.dig(obj, "metadata.finalizers")
        return {each: finalizers[each.uid] for each in deleting if finalizers.get(each.uid)}

    def _read(self, kind: Kind, keys: list[Key]) -> list[Object]:
        """Read these objects with one list, or one by one if the credentials may not list all namespaces."""
        with logged(f"list every {kind.name}", Rejected):
            objects, _ = self._client.list_all(self._client.api(kind), metadata_only=True, timeout=5)
            return objects
        objects = []
        for key in keys:
            with logged(f"read {key}", Rejected):
                objects.append(self._client.find(key, timeout=5) or {})
        return objects


def _is_usual(finalizer: str) -> bool:
    return finalizer.partition("/")[0].endswith(_USUAL_FINALIZERS)


def _describe_stuck(key: Key, finalizers: list[str]) -> str:
    where = f" in {key.namespace}" if key.namespace else ""
    return f"{key}{where} is stuck on the finalizer {', '.join(finalizers)}"
