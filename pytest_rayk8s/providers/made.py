"""What one sandbox has created, and so may remove."""

from __future__ import annotations

import contextlib
import os
import threading

from .. import build, fields
from ..errors import Rayk8sError, Rejected, SetupError
from ..fields import Object
from ..kube import deadline
from ..model import NAMESPACE, Key
from ..suppressing import logged
from . import sharing
from .base import NodeRequest, Provider
from .journal import Claim, Inventory, Journal
from .labels import KEPT_LABEL, MADE_BY, RUN_LABEL, SANDBOX_LABELS

_NAME_ATTEMPTS = 5


class Made:
    """The record of what a sandbox created. An object enters only when the server says that we created it.

    Any thread may use it.
    """

    def __init__(self, provider: Provider, journal: Journal) -> None:
        self.id = os.urandom(8).hex()
        #: The namespace that this sandbox made, if it made one.
        self.namespace = ""
        self._provider = provider
        self._client = provider.client
        self._journal = journal
        self._lock = threading.Lock()
        #: What there was when `keep` was called.
        self._kept: Inventory | None = None

    @property
    def kept(self) -> bool:
        return self._kept is not None

    def create_namespace(self, prefix: str) -> str:
        """Create a namespace whose name begins with `prefix`, and return the name."""
        taken = []
        for _ in range(_NAME_ATTEMPTS):
            name = build.unique(prefix)
            # Written first, because we may be killed before the answer comes.
            self._journal.add_namespace(self.id, name)
            uid = self._try_namespace(name)
            if uid:
                self._journal.add_namespace(self.id, name, uid)
                self.namespace = name
                self._create_default_account()
                return name
            taken.append(name)
        self._journal.forget(self.id)
        names = ", ".join(dict.fromkeys(taken))
        raise SetupError(f"a namespace cannot be made: every name that was tried exists already ({names})")

    def writing(self, key: Key) -> contextlib.AbstractContextManager[None]:
        """Put this around the apply of one object and its `note`."""
        if key.namespace:
            return contextlib.nullcontext()
        return sharing.locked(key)

    def note(self, stored: Object, *, created: bool, replaces: Object | None = None) -> None:
        """Record an apply.

        Args:
            stored: The server's answer.
            created: Whether the server answered 201.
            replaces: The object that was deleted to make way for this one, which takes over its owner.
        """
        if created and replaces and not fields.text(replaces, "metadata.deletionTimestamp"):
            self._note_replacement(stored, replaces)
        elif created:
            self._claim(stored, created=True)
            self._set_holders(stored, {self.id})
        else:
            self._join(stored)

    def add_node(self, request: NodeRequest) -> str:
        """Add a node, or lend labels and resources to a real one. Return its name."""
        with self._lock:
            # A cluster that is not ours refuses, and its credentials may not even list nodes.
            if not self.kept and self._provider.capabilities.is_ours:
                self._journal.add_nodes(self.id)
        return self._provider.add_node(request, self.id)

    def keys(self) -> list[Key]:
        """Return the applied objects that this sandbox created or holds, oldest first."""
        return list(self.inventory().objects)

    def inventory(self) -> Inventory:
        return self._kept or self._journal.inventory(self.id)

    def keep(self) -> None:
        """Let everything stay, even if this process is killed."""
        with self._lock:
            self._kept = self.inventory()
            self._journal.forget(self.id)
        if self.namespace and self._provider.capabilities.is_ours:
            label = {"metadata": {"labels": {KEPT_LABEL: "true"}}}
            with logged(f"label {self.namespace} as kept", Rayk8sError), deadline.afresh(5):
                self._client.patch(Key(NAMESPACE, "", self.namespace), label, timeout=5)

    def forget(self) -> None:
        """Drop the record, once everything in it has been removed."""
        self._journal.forget(self.id)

    def _try_namespace(self, name: str) -> str:
        """Create the namespace and return its uid. Return "" if the name is taken."""
        labels = {**SANDBOX_LABELS, RUN_LABEL: self._journal.run}
        metadata = {"name": name, "labels": labels, "annotations": {MADE_BY: self.id}}
        try:
            stored = self._client.create({"apiVersion": "v1", "kind": NAMESPACE.name, "metadata": metadata})
            return fields.text(stored, "metadata.uid")
        except Rejected as refusal:
            if refusal.reason != "AlreadyExists":
                self._journal.forget(self.id)
                raise SetupError(
                    f"a namespace cannot be made: {refusal}; name one with --rayk8s-namespace"
                ) from None
        # A request whose answer was lost is sent again, and then finds its own work.
        with logged(f"read the namespace {name}", Rejected):
            found = self._client.find(Key(NAMESPACE, "", name))
            if fields.text(found, "metadata.annotations", MADE_BY) == self.id:
                return fields.text(found, "metadata.uid")
        return ""

    def _create_default_account(self) -> None:
        """Create the default ServiceAccount now.

        A pod that came before the controller manager's would be refused.
        """
        metadata = {"name": "default", "namespace": self.namespace}
        with logged(f"make the default ServiceAccount of {self.namespace}", Rejected):
            self._client.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata})

    def _note_replacement(self, stored: Object, old: Object) -> None:
        old_uid = fields.text(old, "metadata.uid")
        self._journal.replace_object(Key.of(stored), old_uid, fields.text(stored, "metadata.uid"))
        holders = sharing.holders_of(old)
        if not holders or Key.of(stored).namespace:
            return
        if Key.of(stored) not in self.inventory().objects:
            self._claim(stored, created=False)
        self._set_holders(stored, holders | {self.id})

    def _join(self, stored: Object) -> None:
        """Become a further holder of a cluster-scoped object that other sandboxes hold."""
        holders = sharing.holders_of(stored)
        if Key.of(stored).namespace or not holders or self.id in holders:
            return
        self._claim(stored, created=False)
        self._set_holders(stored, holders | {self.id})

    def _claim(self, stored: Object, *, created: bool) -> None:
        claim = Claim(fields.text(stored, "metadata.uid"), created)
        with self._lock:
            if not self.kept:
                self._journal.add_object(self.id, Key.of(stored), claim)

    def _set_holders(self, stored: Object, holders: set[str]) -> None:
        key = Key.of(stored)
        if key.namespace:
            return
        # A manifest that was copied from a live object names holders that are not this object's.
        present = sharing.holders_of(stored)
        with logged(f"share {key}, so it goes with the sandbox that created it", Rejected):
            sharing.change_holders(self._client, stored, add=holders - present, remove=present - holders)
