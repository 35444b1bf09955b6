"""Keeping the store true: one list-then-watch for each kind, and fresh reads to prove it."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from .. import fields
from ..errors import Rayk8sError, Rejected
from ..fields import Object
from ..health.convention import is_passive
from ..health.registry import ruled_kinds
from ..kube.client import Client
from ..kube.discovery import Api
from ..kube.watch import Watch
from ..model import CRD, DEPLOYMENT, EVENT, NODE, POD, Key, Kind
from .lines import key_to_json
from .listing import Listing, line_for
from .store import Store

OPERATOR_KINDS = (DEPLOYMENT, Kind("apps", "ReplicaSet"), POD, EVENT)
_SHARED_KINDS = (NODE, Kind("kueue.x-k8s.io", "ClusterQueue"))
# OpenShift serves hundreds of custom kinds. Past this many, each is watched once it turns up.
_MOST_CUSTOM_KINDS = 50
_PATIENCE = 1.0


class Observer:
    """With `cluster_wide`, all namespaces share their watches; otherwise each has its own."""

    def __init__(self, client: Client, *, cluster_wide: bool) -> None:
        self.client = client
        self.store = Store(lambda: client.transport.skew)
        self.on_disconnect: Callable[[], None] = lambda: None
        self._cluster_wide = cluster_wide
        self._namespaces: dict[str, bool] = {}
        self._watches: dict[tuple[Kind, str | None], Watch] = {}
        self._heard: dict[Watch, float] = {}
        self._refused: set[tuple[Kind, str | None]] = set()
        self._starting = threading.RLock()
        self._pool = ThreadPoolExecutor(4, "rayk8s-list")
        self._definitions: Watch | None = None
        self._rediscover = threading.Event()
        self._closed = threading.Event()
        self._housekeeper = threading.Thread(
            target=self._follow_discovery, name="rayk8s-discovery", daemon=True
        )

    def start(self) -> None:
        apis = self.client.apis(fresh=True)
        self.watch(_SHARED_KINDS, "")
        if self._cluster_wide:
            self.watch(self.workload_kinds(), "")
        with contextlib.suppress(Rejected):
            _, version = self.client.list_all(apis[CRD], metadata_only=True)
            self._definitions = Watch(self.client, apis[CRD], None, self, metadata_only=True).start(version)
        self._housekeeper.start()

    def close(self) -> None:
        self._closed.set()
        self._rediscover.set()
        self._stop([*self._watches.values(), *filter(None, [self._definitions])])
        self._pool.shutdown(wait=False, cancel_futures=True)
        for namespace in list(self.store.recordings):
            self.store.forget(namespace)

    def workload_kinds(self) -> list[Kind]:
        served = [api.kind for api in self.client.apis().values() if api.namespaced and api.watchable]
        ruled = ruled_kinds()
        custom = [kind for kind in served if kind not in ruled and not is_passive(kind)]
        known = [kind for kind in served if kind in ruled or kind == EVENT]
        return known + custom if len(custom) <= _MOST_CUSTOM_KINDS else known

    def follow(self, namespace: str, *, fresh: bool = False, operators_only: bool = False) -> None:
        """Take a namespace's objects into the store. One that is `fresh` has none yet."""
        kinds = OPERATOR_KINDS if operators_only else self.workload_kinds()
        with self.store.lock:
            self._namespaces[namespace] = self._namespaces.get(namespace, False) or not operators_only
        self.watch(kinds, namespace)
        if self._cluster_wide and not fresh:
            self._merge(self._list(self._watched(kinds, namespace), namespace, 30))

    def drop(self, namespace: str) -> None:
        with self._starting, self.store.lock:
            self._namespaces.pop(namespace, None)
            self._refused = {slot for slot in self._refused if slot[1] != namespace}
            own = [self._watches.pop(slot) for slot in list(self._watches) if slot[1] == namespace]
            self.store.forget(namespace)
        self._stop(own)

    def watch(self, kinds: Iterable[Kind], namespace: str, timeout: float = 30) -> None:
        """Make sure that these kinds are watched, as far as they are served and may be read."""
        apis = self.client.apis()
        wanted = [apis[kind] for kind in kinds if kind in apis and apis[kind].watchable]
        if all(self._slot(api, namespace) in self._watches for api in wanted):
            return
        with self._starting:
            slots = {self._slot(api, namespace): api for api in wanted}
            new = [
                api for slot, api in slots.items() if slot not in self._watches and slot not in self._refused
            ]
            listings = self._list(
                new, None if self._cluster_wide else namespace, timeout, may_be_refused=True
            )
            # One moment for all kinds, so that no pod is judged without its owner.
            self._merge(listings)
            for listing in listings if not self._closed.is_set() else ():
                slot = self._slot(listing.api, namespace)
                self._watches[slot] = Watch(self.client, listing.api, slot[1], self).start(listing.version)

    def sync(self, kinds: Iterable[Kind], namespace: str, timeout: float = 30) -> None:
        """Return once the store holds all that the server held, of these kinds, when this was called."""
        began, kinds = time.monotonic(), list(kinds)
        self.watch(kinds, namespace, timeout)
        listings = self._list(self._watched(kinds, namespace), namespace, timeout, metadata_only=True)
        world = self.store.tracker.world
        with self.store.lock:
            # Left to the watch, no step between the known state and the listed one is skipped.
            self.store.lock.wait_for(lambda: all(each.is_known_to(world) for each in listings), _PATIENCE)
            lagging = [each.api for each in listings if not each.is_known_to(world)]
        self._merge(self._list(lagging, namespace, max(1.0, began + timeout - time.monotonic())))
        for api in lagging:
            watch = self._watches.get(self._slot(api, namespace))
            if watch and self._heard.get(watch, 0.0) < began:
                watch.cut()

    def listed(self, watch: Watch, objects: list[Object], version: str) -> None:
        if watch is self._definitions:
            self._rediscover.set()
        else:
            self._merge([Listing(watch.api, watch.namespace, objects, version)])

    def changed(self, watch: Watch, change: str, obj: Object) -> None:
        if watch is self._definitions:
            self._rediscover.set()
            return
        self._heard[watch] = time.monotonic()
        with self.store.lock:
            if self._wants(obj) and (line := line_for(change, obj, self.store.tracker.world)):
                self.store.feed(line)

    def connected(self, watch: Watch) -> None:
        with self.store.lock:
            if (watch.api.plural, watch.namespace or "") in self.store.tracker.broken:
                self.store.feed({"type": "RECONNECTED", **_name(watch)})

    def broken(self, watch: Watch, error: Exception) -> None:
        if watch is self._definitions:
            return
        if isinstance(error, Rejected) and error.status == 404:
            self._rediscover.set()
        with self.store.lock:
            if (watch.api.plural, watch.namespace or "") not in self.store.tracker.broken:
                self.store.feed({"type": "DISCONNECTED", **_name(watch), "cause": str(error)})
        self.on_disconnect()

    def rediscover(self) -> None:
        """Watch the kinds that have come, and let go of those that have gone."""
        apis = self.client.apis(fresh=True)
        with self._starting:
            for slot, watch in list(self._watches.items()):
                served = apis[slot[0]].versions if slot[0] in apis else ()
                if watch.api.versions[0] not in served and self._is_gone(watch):
                    self._stop([self._watches.pop(slot)])
                    if not served:
                        self._merge([Listing(watch.api, watch.namespace, [], "")])
                    self.connected(watch)
            self.watch(_SHARED_KINDS, "")
            whole = [name for name, everything in list(self._namespaces.items()) if everything]
            for namespace in [""] if self._cluster_wide else whole:
                self.watch(self.workload_kinds(), namespace)

    def _is_gone(self, watch: Watch) -> bool:
        """A server that has just restarted leaves kinds out of its discovery for a moment."""
        try:
            self.client.list_all(watch.api, watch.namespace, metadata_only=True, query={"limit": 1})
        except Rejected as refusal:
            return refusal.status == 404
        return False

    def _follow_discovery(self) -> None:
        while self._rediscover.wait() and not self._closed.is_set():
            self._rediscover.clear()
            # Discovery trails the CRD that it tells of.
            for pause in (0.2, 1.0):
                if not self._closed.wait(pause):
                    with contextlib.suppress(Rayk8sError, RuntimeError):
                        self.rediscover()

    def _slot(self, api: Api, namespace: str | None) -> tuple[Kind, str | None]:
        return api.kind, namespace if api.namespaced and not self._cluster_wide else None

    def _watched(self, kinds: Iterable[Kind], namespace: str) -> list[Api]:
        found = (self._watches.get((kind, None)) or self._watches.get((kind, namespace)) for kind in kinds)
        return [watch.api for watch in found if watch]

    def _wants(self, obj: Object) -> bool:
        namespace = fields.text(obj, "metadata.namespace")
        if obj["kind"] == "Event" and not self._namespaces.get(namespace):
            return namespace in self._namespaces and fields.text(obj, "involvedObject.kind") in (
                "Pod",
                "ReplicaSet",
            )
        return not namespace or namespace in self._namespaces

    def _list(
        self,
        apis: list[Api],
        namespace: str | None,
        timeout: float,
        *,
        metadata_only: bool = False,
        may_be_refused: bool = False,
    ) -> list[Listing]:
        deadline = time.monotonic() + timeout

        def fetch(api: Api) -> Listing | None:
            where, left = namespace if api.namespaced else None, deadline - time.monotonic()
            try:
                return Listing(
                    api, where, *self.client.list_all(api, where, metadata_only=metadata_only, timeout=left)
                )
            except Rejected as refusal:
                if refusal.status == 403 and may_be_refused:
                    self._refused.add(self._slot(api, namespace))
                    if self._namespaces.get(where or "", True):
                        self.store.feed(
                            {"type": "UNREADABLE", "of": key_to_json(Key(api.kind, where or "", ""))}
                        )
                elif refusal.status != 404:
                    raise
                return None

        listings = self._pool.map(fetch, apis) if len(apis) > 2 else map(fetch, apis)
        return [listing for listing in listings if listing]

    def _merge(self, listings: list[Listing]) -> None:
        with self.store.lock:
            world = self.store.tracker.world
            lines = [line for each in listings for line in each.news_to(world) if self._wants(line["object"])]
            self.store.feed(*lines)

    def _stop(self, watches: list[Watch]) -> None:
        for watch in watches:
            watch.stop()
            self._heard.pop(watch, None)
        deadline = time.monotonic() + 1
        for watch in watches:
            watch.join(max(0.0, deadline - time.monotonic()))


def _name(watch: Watch) -> Object:
    return {"watch": watch.api.plural, "namespace": watch.namespace or ""}
