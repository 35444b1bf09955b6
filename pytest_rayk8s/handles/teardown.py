"""Removing what a sandbox made, in an order that finalizers allow, and reporting what stays."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass

from .. import fields
from ..errors import Rayk8sError, Rejected
from ..fields import Object
from ..kube.client import Client
from ..model import EVENT, NAMESPACE, Key
from .scope import Scope

_TIMEOUT = 20.0
#: Longer than any operator of the stacks takes to let go.
_STUCK_AFTER = 30.0
_USUAL_FINALIZERS = ("kubernetes.io", "k8s.io", "ray.io", "codeflare.dev", "openshift.ai")


@dataclass(frozen=True)
class Leaving:
    key: Key
    uid: str
    since: float


class Janitor:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._leaving: list[Leaving] = []
        self._problems: list[str] = []

    def clear(self, scope: Scope) -> None:
        """Workloads, then the namespace, then queues, flavors and nodes. Nothing is waited for."""
        deadline = time.monotonic() + _TIMEOUT
        with scope.store.lock:
            tracker = scope.store.tracker
            present = list(tracker.world.by_namespace[scope.namespace].values())
            work = {
                entry.key: entry.uid
                for entry in present
                if scope.owns_namespace and tracker.is_work(entry.key)
            }
            held = {entry.key: entry.uid for entry in present if entry.get("metadata.finalizers")}
        # A deleted namespace is left alone for five seconds, in which an MCAD wrapper would stall all others.
        doomed = {**dict(reversed(scope.made.items())), **work}
        inside = sorted(
            (key for key in doomed if key.namespace), key=lambda key: key.kind.name != "AppWrapper"
        )
        if scope.owns_namespace:
            workloads = scope.provider.observer.workload_kinds()
            inside = [key for key in inside if key.kind in workloads]
            inside.append(Key(NAMESPACE, "", scope.namespace))
        try:
            for key in [*inside, *(key for key in doomed if not key.namespace)]:
                if key.kind in self._client.apis():
                    self._delete(key, doomed.get(key, ""), deadline)
            for remove in scope.removals:
                remove()
        except Rayk8sError as error:
            self._problems.append(f"the clean-up of {scope.namespace} was cut short: {error}")
        watched = doomed | (held if scope.owns_namespace else {})
        self._leaving += [
            Leaving(key, uid, time.monotonic()) for key, uid in watched.items() if key.kind != EVENT
        ]

    def report(self, patience: float) -> list[str]:
        """What could not be deleted, and what a finalizer still holds after `patience` seconds more."""
        deadline = time.monotonic() + patience
        with contextlib.suppress(Rayk8sError):
            while (left := self._held()) and time.monotonic() < deadline:
                time.sleep(0.2)
            for leaving, finalizers in left:
                unusual = [
                    name for name in finalizers if not name.partition("/")[0].endswith(_USUAL_FINALIZERS)
                ]
                if unusual or patience or time.monotonic() - leaving.since > _STUCK_AFTER:
                    where = f" in {leaving.key.namespace}" if leaving.key.namespace else ""
                    self._problems.append(
                        f"{leaving.key}{where} is stuck on the finalizer {', '.join(unusual or finalizers)}"
                    )
        problems, self._problems, self._leaving = self._problems, [], []
        return problems

    def _delete(self, key: Key, uid: str, deadline: float) -> None:
        try:
            self._client.delete(key, uid=uid, timeout=max(0.1, deadline - time.monotonic()))
        except Rejected as refusal:
            self._problems.append(f"{key} could not be deleted: {refusal}")

    def _held(self) -> list[tuple[Leaving, list[str]]]:
        found: dict[str, Object] = {}
        # One list for each kind, unless these credentials see only some namespaces.
        for kind in {each.key.kind for each in self._leaving} & self._client.apis().keys():
            try:
                objects = self._client.list_all(self._client.api(kind), metadata_only=True, timeout=5)[0]
            except Rejected:
                objects = [
                    self._client.find(each.key, timeout=5) or {}
                    for each in self._leaving
                    if each.key.kind == kind
                ]
            found |= {fields.text(obj, "metadata.uid"): obj for obj in objects}
        finalizers = {each: fields.dig(found.get(each.uid), "metadata.finalizers") for each in self._leaving}
        self._leaving = [each for each in self._leaving if finalizers[each]]
        return [(each, finalizers[each]) for each in self._leaving]
