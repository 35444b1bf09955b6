"""Keeping the store true: one list-then-watch for each kind, and fresh reads to prove it."""

from __future__ import annotations

import contextlib
import contextvars
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent import futures
from typing import NamedTuple

from ..errors import Rayk8sError, Rejected, Unreachable
from ..fields import Object
from ..health.convention import is_passive
from ..health.entry import Entry
from ..health.registry import rule_for, ruled_kinds
from ..health.rules.wrappers import wrapped_templates
from ..kube import deadline
from ..kube.client import Client
from ..kube.discovery import Api
from ..kube.transport import DEFAULT_TIMEOUT
from ..kube.watch import Watch
from ..model import CRD, DEPLOYMENT, EVENT, NODE, POD, Key, Kind, kind_of
from .lines import Disconnected, Reconnected, Unreadable
from .listing import Listing
from .side_watches import DefinitionWatch, SecretWatches, stop_watches
from .store import Store, cluster_clock

OPERATOR_KINDS = (DEPLOYMENT, Kind("apps", "ReplicaSet"), POD, EVENT)
_SHARED_KINDS = (NODE, Kind("kueue.x-k8s.io", "ClusterQueue"))
# OpenShift serves hundreds of custom kinds. Past this many, each is watched once it turns up.
_MOST_CUSTOM_KINDS = 50
#: How long a watch may trail a fresh read.
_PATIENCE = 1.0
#: The server ends the watches on a kind about a second after its definition has changed.
_REDEFINED_WITHIN = 5.0


class _Slot(NamedTuple):
    """What one watch covers. The namespace None stands for all."""

    kind: Kind
    namespace: str | None


class _Feed:
    """Hands one watch's news to the store."""

    def __init__(self, store: Store, on_break: Callable[[Exception], None]) -> None:
        self.heard_at = 0.0
        #: Set whenever the watch has come back from a fresh list.
        self.started_over = threading.Event()
        self._store = store
        self._on_break = on_break
        self._is_down = False
        self._has_relisted = False

    def listed(self, watch: Watch, objects: list[Object], version: str) -> None:
        self._has_relisted = True
        self._store.feed_listings([Listing(watch.api.kind, watch.namespace, objects, version)])

    def changed(self, watch: Watch, change: str, obj: Object) -> None:
        self.heard_at = time.monotonic()
        self._store.feed_event(change, obj)

    def connected(self, watch: Watch) -> None:
        if self._is_down or self._has_relisted:
            self._store.feed(Reconnected(watch.namespace or "", _name_of(watch), not self._has_relisted))
        if self._has_relisted:
            self.started_over.set()
        self._is_down = self._has_relisted = False

    def broken(self, watch: Watch, error: Exception) -> None:
        if not self._is_down:
            self._is_down = True
            self._store.feed(Disconnected(watch.namespace or "", _name_of(watch), str(error)))
        self._on_break(error)


class _Running(NamedTuple):
    watch: Watch
    feed: _Feed


class Observer:
    """With `cluster_wide`, all namespaces share their watches; otherwise each has its own."""

    def __init__(self, client: Client, *, cluster_wide: bool) -> None:
        self.client = client
        self.store = Store(cluster_clock(lambda: client.transport.skew))
        self.on_disconnect: Callable[[], None] = lambda: None
        self._cluster_wide = cluster_wide
        #: The namespaces of which more is followed than an operator.
        self._whole: set[str] = set()
        self._running: dict[_Slot, _Running] = {}
        self._refused: set[_Slot] = set()
        self._starting = threading.RLock()
        self._pool = futures.ThreadPoolExecutor(4, "rayk8s-list")
        self._secrets = SecretWatches(client, self.store, cluster_wide)
        self._definitions = DefinitionWatch(client, self.rediscover)
        self._is_closed = False

    def start(self) -> None:
        apis = self.client.apis(fresh=True)
        self._watch(_SHARED_KINDS, "")
        if self._cluster_wide:
            self._watch(self.workload_kinds(), "")
        self._definitions.start(apis[CRD])

    def close(self) -> None:
        self._is_closed = True
        watches = [each.watch for each in list(self._running.values())]
        stop_watches([*watches, *self._definitions.close(), *self._secrets.close()])
        self._pool.shutdown(wait=False, cancel_futures=True)
        for namespace in list(self._whole):
            self.store.forget(namespace)

    def workload_kinds(self) -> list[Kind]:
        served = [api.kind for api in self.client.apis().values() if api.namespaced and api.watchable]
        ruled = ruled_kinds()
        known = [kind for kind in served if kind in ruled or kind == EVENT]
        custom = [kind for kind in served if kind not in ruled and not is_passive(kind)]
        return known + custom if len(custom) <= _MOST_CUSTOM_KINDS else known

    def follow(self, namespace: str, *, fresh: bool = False, operators_only: bool = False) -> None:
        """Take a namespace's objects into the store. One that is `fresh` has none yet."""
        kinds = OPERATOR_KINDS if operators_only else self.workload_kinds()
        self.store.follow(namespace, recorded=not operators_only)
        with deadline.within(DEFAULT_TIMEOUT):
            if not operators_only:
                self._whole.add(namespace)
                self._secrets.follow(namespace, fresh=fresh)
            self._watch(kinds, namespace)
            if self._cluster_wide and not fresh:
                self.store.feed_listings(self._list(self._watched(kinds, namespace), namespace))

    def drop(self, namespace: str) -> None:
        """Forget a namespace, and what could not be read in it."""
        self._whole.discard(namespace)
        self._refused -= {slot for slot in list(self._refused) if slot.namespace == namespace}
        own = [self._running.pop(slot).watch for slot in list(self._running) if slot.namespace == namespace]
        stop_watches([*own, *self._secrets.drop(namespace)])
        self.store.forget(namespace)

    def refresh(self, namespace: str, keys: Sequence[Key]) -> None:
        """Return once the store holds all that the server held of these objects and of what they own."""

        def kinds() -> set[Kind]:
            below = [entry for key in keys for entry in self.store.target(key).tree]
            return _kinds_in(below) | {key.kind for key in keys}

        self._sync_until_complete(kinds, namespace)

    def refresh_namespace(self, namespace: str, also: Iterable[Kind] = ()) -> None:
        """The same for every kind that the namespace is known to hold, and for these."""
        given = set(also)

        def kinds() -> set[Kind]:
            return given | _kinds_in(self.store.contents(namespace).entries)

        self._sync_until_complete(kinds, namespace)

    def learn_secrets(self, namespace: str) -> None:
        """Read the namespace's Secrets now, in case their watch is behind."""
        self._secrets.read(namespace)

    def rediscover(self) -> None:
        """Watch the kinds that have come, and let go of those that have gone."""
        apis = self.client.apis(fresh=True)
        with self._starting_watches():
            for slot, (watch, feed) in list(self._running.items()):
                served = apis[slot.kind].versions if slot.kind in apis else ()
                if watch.api.versions[0] in served or not self._is_gone(watch):
                    continue
                self._running.pop(slot, None)
                stop_watches([watch])
                if not served:
                    self.store.feed_listings([Listing(slot.kind, slot.namespace, [], "")])
                feed.connected(watch)
            self._watch(_SHARED_KINDS, "")
            for namespace in [""] if self._cluster_wide else list(self._whole):
                self._watch(self.workload_kinds(), namespace)

    @contextlib.contextmanager
    def redefining(self) -> Iterator[None]:
        """Around what may change CRDs. It ends once the watches that this breaks are back.

        Otherwise the break would fall into the caller's next `holds`, which could then show nothing.
        """
        before = self._definitions.generations()
        running = dict(self._running)
        for each in running.values():
            each.feed.started_over.clear()
        yield
        self.rediscover()
        after = self._definitions.generations()
        with deadline.within(_REDEFINED_WITHIN):
            for slot, each in running.items():
                name = _name_of(each.watch)
                if before.get(name) != after.get(name) and self._running.get(slot) is each:
                    each.feed.started_over.wait(deadline.left(_REDEFINED_WITHIN))

    def _sync_until_complete(self, kinds: Callable[[], set[Kind]], namespace: str) -> None:
        """What is read may turn out to own objects of further kinds."""
        done = {EVENT}
        with deadline.within(DEFAULT_TIMEOUT):
            while True:
                wanted = kinds()
                if any(rule_for(kind) for kind in wanted):
                    wanted.add(POD)
                if wanted <= done:
                    return
                self._sync(wanted - done, namespace)
                done |= wanted

    def _sync(self, kinds: set[Kind], namespace: str) -> None:
        began = time.monotonic()
        self._watch(kinds, namespace)
        listings = self._list(self._watched(kinds, namespace), namespace, metadata_only=True)
        # Left to the watch, no step between the known state and the listed one is skipped.
        lagging = self.store.lagging(listings, deadline.left(_PATIENCE * 2) / 2)
        if not lagging:
            return
        apis = self._watched([listing.kind for listing in lagging], namespace)
        self.store.feed_listings(self._list(apis, namespace))
        for api in apis:
            running = self._running.get(self._slot(api, namespace))
            if running and running.feed.heard_at < began:
                # It has gone deaf, and the list has just jumped over whatever it missed.
                self.store.feed(Reconnected(namespace, f"list {api.plural}", resumed=False))
                running.watch.cut()

    def _watch(self, kinds: Iterable[Kind], namespace: str) -> None:
        """Make sure that these kinds are watched, as far as they are served and may be read."""
        apis = self.client.apis()
        wanted = [apis[kind] for kind in kinds if kind in apis and apis[kind].watchable]
        if not self._unwatched(wanted, namespace):
            return
        with self._starting_watches():
            where = None if self._cluster_wide else namespace
            listings = self._list(self._unwatched(wanted, namespace), where, may_be_refused=True)
            self.store.feed_listings(listings)
            for listing in listings:
                self._start_watch(apis[listing.kind], namespace, listing.version)

    def _start_watch(self, api: Api, namespace: str, version: str) -> None:
        slot, feed = self._slot(api, namespace), _Feed(self.store, self._on_break)
        was_dropped = slot.namespace is not None and not self.store.redactor(slot.namespace)
        if not self._is_closed and not was_dropped:
            self._running[slot] = _Running(Watch(self.client, api, slot.namespace, feed).start(version), feed)

    @contextlib.contextmanager
    def _starting_watches(self) -> Iterator[None]:
        # Whoever has the turn may be waiting for a server that does not answer.
        if not self._starting.acquire(timeout=deadline.left(DEFAULT_TIMEOUT)):
            raise self._no_answer()
        try:
            yield
        finally:
            self._starting.release()

    def _on_break(self, error: Exception) -> None:
        if isinstance(error, Rejected) and error.status == 404:
            self._definitions.note_change()
        self.on_disconnect()

    def _is_gone(self, watch: Watch) -> bool:
        """A server that has just restarted leaves kinds out of its discovery for a moment."""
        try:
            self.client.list_all(watch.api, watch.namespace, metadata_only=True, query={"limit": 1})
        except Rejected as refusal:
            return refusal.status == 404
        return False

    def _slot(self, api: Api, namespace: str | None) -> _Slot:
        return _Slot(api.kind, namespace if api.namespaced and not self._cluster_wide else None)

    def _unwatched(self, apis: list[Api], namespace: str) -> list[Api]:
        slots = {self._slot(api, namespace): api for api in apis}
        return [api for slot, api in slots.items() if slot not in self._running and slot not in self._refused]

    def _watched(self, kinds: Iterable[Kind], namespace: str) -> list[Api]:
        slots = [_Slot(kind, where) for kind in kinds for where in (None, namespace)]
        return [each.watch.api for each in map(self._running.get, slots) if each]

    def _list(
        self,
        apis: list[Api],
        namespace: str | None,
        *,
        metadata_only: bool = False,
        may_be_refused: bool = False,
    ) -> list[Listing]:
        def fetch(api: Api) -> Listing | None:
            where = namespace if api.namespaced else None
            try:
                objects, version = self.client.list_all(api, where, metadata_only=metadata_only)
            except Rejected as refusal:
                if refusal.status == 403 and may_be_refused:
                    self._refused.add(self._slot(api, namespace))
                    self.store.feed(Unreadable(where or "", api.kind))
                elif refusal.status != 404:
                    raise
                return None
            return Listing(api.kind, where, objects, version)

        if len(apis) <= 2:
            return [listing for listing in map(fetch, apis) if listing]
        # Each gets a copy of this context, which holds the deadline.
        pending = [self._pool.submit(contextvars.copy_context().run, fetch, api) for api in apis]
        if futures.wait(pending, deadline.left(DEFAULT_TIMEOUT) + 0.2).not_done:
            raise self._no_answer()
        listings = [future.result() for future in pending]
        return [listing for listing in listings if listing]

    def _no_answer(self) -> Rayk8sError:
        server = self.client.transport.connection.server
        return Unreachable(f"the API server at {server} did not answer in time")


def _kinds_in(entries: Sequence[Entry]) -> set[Kind]:
    """With the kinds of work that wrappers among them name, which may not be watched yet."""
    wrapped = {kind_of(template) for entry in entries for template in wrapped_templates(entry.object)}
    return {entry.key.kind for entry in entries} | {kind for kind in wrapped if not is_passive(kind)}


def _name_of(watch: Watch) -> str:
    return f"{watch.api.plural}.{watch.api.kind.group}".rstrip(".")
