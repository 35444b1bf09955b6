"""Saving a crashed container's log before its pod goes."""

from __future__ import annotations

import threading
from concurrent import futures
from pathlib import Path
from typing import NamedTuple

from .. import fields
from ..errors import Rayk8sError
from ..health.exits import RECENT, Exit
from ..kube import deadline
from ..model import Ref, Verdict
from ..suppressing import logged
from .lines import ContainerLog
from .observer import Observer
from .operator_logs import OperatorLogs

_MOST_LINES = 1000


class _LogKey(NamedTuple):
    namespace: str
    uid: str
    container: str


class Logs:
    def __init__(self, observer: Observer) -> None:
        self._client = observer.client
        self._store = observer.store
        #: Where the operators that run as local processes write.
        self.files: dict[str, Path] = {}
        self._operators = OperatorLogs(self._client, self._store, self.files)
        self._pool = futures.ThreadPoolExecutor(2, "rayk8s-logs")
        self._lock = threading.Lock()
        self._fetches: dict[_LogKey, futures.Future[None]] = {}
        self._scripted: set[_LogKey] = set()
        #: The logs as the containers wrote them. The store's copies are masked.
        self._saved: dict[_LogKey, str] = {}
        self._is_closed = False
        self._store.on_exits = self._save_exits
        self._operators.start()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self._operators.close()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def save_scripted(self, pod: Ref, container: str, text: str) -> None:
        """Save the log of a scripted exit. It is known beforehand, so it need not be fetched."""
        key = _key_of(pod, container)
        with self._lock:
            self._scripted.add(key)
        self._save(key, text)

    def saved(self, pod: Ref, container: str) -> str | None:
        return self._saved.get(_key_of(pod, container))

    def complete(self, verdict: Verdict) -> None:
        """Give the culprit's log a moment to arrive, or fetch it if no exit has done so."""
        if not verdict.culprit or not verdict.container:
            return
        self._save_exits()
        key = _key_of(verdict.culprit, verdict.container)
        if key in self._fetches:
            futures.wait([self._fetches[key]], timeout=1)
        elif key not in self._saved:
            self._fetch(verdict.culprit, verdict.container, previous=verdict.state == "error", timeout=0.5)

    def forget(self, namespace: str) -> None:
        with self._lock:
            self._scripted = {key for key in self._scripted if key.namespace != namespace}
            for by_key in (self._fetches, self._saved):
                for key in list(by_key):
                    if key.namespace == namespace:
                        del by_key[key]

    def _save_exits(self) -> None:
        with self._lock:
            for exit in self._store.take_exits():
                key = _key_of(exit.pod, exit.container)
                is_recent = exit.seen - exit.finished <= RECENT
                if is_recent and key not in self._scripted and not self._is_closed:
                    self._fetches[key] = self._pool.submit(self._fetch_exit, exit)

    def _fetch_exit(self, exit: Exit) -> None:
        pod = self._store.target(exit.pod.key).object
        statuses = fields.items(pod, "status.initContainerStatuses")
        statuses += fields.items(pod, "status.containerStatuses")
        own = [status for status in statuses if status.get("name") == exit.container]
        has_restarted = not any(fields.dig(status, "state.terminated") for status in own)
        self._fetch(exit.pod, exit.container, previous=has_restarted, timeout=5)

    def _fetch(self, pod: Ref, container: str, *, previous: bool, timeout: float) -> None:
        # The container may start again between the look at its status and this request.
        for attempt in (previous, not previous):
            with (
                deadline.afresh(timeout),
                logged(f"read the log of {pod}", Rayk8sError, unless=lambda: self._is_closed),
            ):
                text = self._client.logs(pod.key, container, previous=attempt, tail=_MOST_LINES)
                if text.strip() and not text.startswith("unable to retrieve container logs"):
                    self._save(_key_of(pod, container), text)
                    return

    def _save(self, key: _LogKey, text: str) -> None:
        if self._store.redactor(key.namespace):
            self._saved[key] = text
            self._store.feed(ContainerLog(key.namespace, key.uid, key.container, text))


def _key_of(pod: Ref, container: str) -> _LogKey:
    return _LogKey(pod.key.namespace, pod.uid, container)
