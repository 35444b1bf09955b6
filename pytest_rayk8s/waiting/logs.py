"""Logs that a verdict needs: a crashed container's, before its pod goes, and the operators' own."""

from __future__ import annotations

import contextlib
import re
import threading
from collections import deque
from concurrent import futures
from pathlib import Path

from .. import fields
from ..errors import Rayk8sError
from ..health.digest import is_error_line, plain, shorten
from ..health.entry import Entry
from ..health.exits import RECENT, Exit
from ..health.operators import REFUSAL
from ..health.replicas import is_current
from ..health.world import Operator
from ..kube.transport import Stream
from ..model import POD, Ref, Verdict
from .observer import Observer

STALLED = 10.0
_TAIL = 1000
_MOST_BYTES = 256 * 1024
_MOST_LINES = 5


class Logs:
    def __init__(self, observer: Observer) -> None:
        self.client, self.store = observer.client, observer.store
        #: Where the operators that run as local processes write.
        self.files: dict[str, Path] = {}
        self._pool = futures.ThreadPoolExecutor(2, "rayk8s-logs")
        self._fetching: dict[tuple[str, str], futures.Future[None]] = {}
        self._foretold: set[tuple[str, str]] = set()
        self.store.on_exit = self._save

    def close(self) -> None:
        self.store.on_exit = lambda exit: None
        self._pool.shutdown(wait=False, cancel_futures=True)

    def foretell(self, uid: str, container: str, text: str) -> None:
        """A scripted exit's log is known beforehand, and its pod may be gone before it could be fetched."""
        with self.store.lock:
            known = self.store.tracker.world.known
            self._foretold = {slot for slot in self._foretold if known(slot[0])} | {(uid, container)}
            self.store.feed({"type": "LOG", "uid": uid, "container": container, "text": text})

    def complete(self, verdict: Verdict) -> None:
        """Give the culprit's log a moment to arrive, or fetch it if no exit has done so."""
        if not verdict.culprit or not verdict.container:
            return
        slot = (verdict.culprit.uid, verdict.container)
        if pending := self._fetching.get(slot):
            futures.wait([pending], timeout=1)
        elif slot not in self.store.tracker.logs:
            self._fetch(verdict.culprit, verdict.container, previous=verdict.state == "error", timeout=0.5)

    def pods_of(self, operator: Operator) -> list[Entry]:
        world = self.store.tracker.world
        with self.store.lock:
            deployment = world.by_key.get(operator.deployment) if operator.deployment else None
            tree = world.tree(deployment.uid) if deployment else ()
            return [entry for entry in tree if entry.key.kind == POD and is_current(entry)]

    def _save(self, exit: Exit) -> None:
        pod = self.store.tracker.world.entries.get(exit.pod.uid)
        if not pod or exit.seen - exit.finished > RECENT or (pod.uid, exit.container) in self._foretold:
            return
        statuses = pod.items("status.initContainerStatuses") + pod.items("status.containerStatuses")
        status = next((each for each in statuses if each.get("name") == exit.container), {})
        slot = (exit.pod.uid, exit.container)
        previous = not fields.dig(status, "state.terminated")
        self._fetching[slot] = pending = self._pool.submit(self._fetch, exit.pod, exit.container, previous, 5)
        pending.add_done_callback(
            lambda done: self._fetching.get(slot) is done and self._fetching.pop(slot, None)
        )

    def _fetch(self, pod: Ref, container: str, previous: bool, timeout: float) -> None:
        # The container may start again between the look at its status and this request.
        for attempt in (previous, not previous):
            with contextlib.suppress(Rayk8sError):
                text = self.client.logs(pod.key, container, previous=attempt, tail=_TAIL, timeout=timeout)
                if text.strip() and not text.startswith("unable to retrieve container logs"):
                    line = {
                        "type": "LOG",
                        "uid": pod.uid,
                        "container": container,
                        "text": text[-_MOST_BYTES:],
                    }
                    with self.store.lock:
                        if self.store.tracker.world.known(pod.uid):
                            self.store.feed(line)
                    return


class OperatorTail:
    """An operator's error lines, from a little while ago on. In a cluster, one open request follows them."""

    def __init__(self, logs: Logs, operator: Operator) -> None:
        self._logs, self._operator = logs, operator
        self._errors: deque[tuple[str, float]] = deque(maxlen=500)
        self._opened = logs.store.now()
        self._stream: Stream | None = None
        self._closed = False
        self._path = logs.files.get(operator.name)
        self._offset = (
            max(0, self._path.stat().st_size - 1024**2) if self._path and self._path.exists() else 0
        )
        if operator.deployment:
            threading.Thread(target=self._follow, name="rayk8s-operator-log", daemon=True).start()

    def close(self) -> None:
        self._closed = True
        if self._stream:
            self._stream.close()

    def read(self) -> None:
        if self._path and self._path.exists():
            with self._path.open("rb") as log:
                log.seek(self._offset)
                whole, newline, _ = log.read().rpartition(b"\n")
            self._offset += len(whole) + len(newline)
            for line in whole.splitlines():
                self._add(line)

    def report_on(self, entry: Entry) -> None:
        """Hand the store the error lines that name this object and that it does not have yet."""
        store = self._logs.store
        names = [
            re.compile(rf"(?<![\w.-]){re.escape(name)}(?![\w-])") for name in (entry.namespace, entry.name)
        ]
        known = {_gist(line.text) for line in store.tracker.world.memory(entry.uid).operator_lines}
        acted = any(child.kind != "Workload" for child in store.tracker.world.children(entry.uid))
        for text, arrived in list(self._errors):
            if not all(name.search(text) for name in names) or _gist(shorten(text)) in known:
                continue
            refusal = REFUSAL.search(text)
            # An old refusal has not lasted if the operator has made something since.
            if (acted and arrived < self._opened + 1) if refusal else len(known) >= _MOST_LINES:
                continue
            known.add(_gist(shorten(text)))
            store.feed(
                {
                    "type": "OPERATOR_LOG",
                    "uid": entry.uid,
                    "operator": self._operator.name,
                    "text": shorten(text),
                }
            )

    def _add(self, raw: bytes) -> None:
        # Nearly all of a busy operator's megabytes.
        if raw.startswith(b'{"level":"info"') and b"forbidden" not in raw:
            return
        line = plain(raw.decode(errors="replace"))
        # Operators log a lost race for an object as an error, and win the next one.
        if is_error_line(line) and "the object has been modified" not in line:
            self._errors.append((line, self._logs.store.now()))

    def _follow(self) -> None:
        client = self._logs.client
        for pod in self._logs.pods_of(self._operator)[:1]:
            container = fields.text(next(iter(pod.items("spec.containers")), {}), "name")
            query = {"follow": "true", "sinceSeconds": 120, "container": container}
            with contextlib.suppress(Rayk8sError):
                self._stream = stream = client.transport.stream(client.path(pod.key, "log"), query, {}, 3600)
                if self._closed:
                    stream.close()
                for line in stream.lines():
                    self._add(line)


def _gist(line: str) -> str:
    return re.sub(r"[0-9a-f]{8}-[0-9a-f-]{27}|\d+", "", line)
