"""The tracker behind a lock and a real clock. Watches feed it; waits sleep on it."""

from __future__ import annotations

import contextlib
import json
import tempfile
import threading
import time
from collections.abc import Callable, Iterator

from .. import fields
from ..errors import SetupError
from ..fields import Object
from ..health.exits import Exit
from ..health.world import EVENT_KINDS
from ..model import Key
from .lines import operator_line
from .tracker import Tracker

Listener = Callable[[float, set[Key]], None]


class Recording:
    """A namespace's timeline so far. A long one goes to a nameless file rather than fill the memory."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(2 * 1024**2)  # noqa: SIM115 - closed with the namespace

    def add(self, line: Object, now: float) -> None:
        self._file.write(json.dumps({"time": now, **line}).encode() + b"\n")

    def lines(self) -> list[bytes]:
        self._file.seek(0)
        return self._file.readlines()

    def close(self) -> None:
        self._file.close()


class Store:
    def __init__(self, skew: Callable[[], float] = float) -> None:
        self.lock = threading.Condition()
        self.tracker = Tracker()
        self.recordings: dict[str, Recording] = {}
        self.on_exit: Callable[[Exit], None] = lambda exit: None
        #: Why the platform is no more, once it is not.
        self.fatal: SetupError | None = None
        self._listeners: list[Listener] = []
        self._epoch = time.time() - time.monotonic()
        self._skew = skew

    def now(self) -> float:
        """The cluster's time. It never jumps when this machine's clock is set."""
        return round(self._epoch + time.monotonic() + self._skew(), 6)

    def feed(self, *lines: Object) -> float:
        """Take in lines as one moment, and give its time. With none, only the time moves on."""
        with self.lock:
            now = self.now()
            for line in lines:
                self.tracker.feed(line, now)
                self._record(line, now)
            changed = self.tracker.update(now)
            for listener in self._listeners:
                listener(now, changed)
            for exit in self.tracker.fresh_exits:
                self.on_exit(exit)
            if lines or changed:
                self.lock.notify_all()
            return now

    def die(self, cause: SetupError) -> None:
        with self.lock:
            self.fatal = self.fatal or cause
            self.lock.notify_all()

    @contextlib.contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        with self.lock:
            self._listeners.append(listener)
        try:
            yield
        finally:
            with self.lock:
                self._listeners.remove(listener)

    def record(self, namespace: str) -> None:
        """Begin a namespace's timeline with what it shares with the others: nodes, queues and operators."""
        with self.lock:
            recording, world, now = Recording(), self.tracker.world, self.now()
            for entry in world.entries.values():
                if entry.namespace not in self.recordings and entry.key.kind not in EVENT_KINDS:
                    recording.add({"type": "ADDED", "object": entry.object}, now)
            for operator in world.operators.values():
                recording.add(operator_line(operator), now)
            self.recordings[namespace] = recording

    def forget(self, namespace: str) -> None:
        with self.lock:
            if recording := self.recordings.pop(namespace, None):
                recording.close()
            self.tracker.drop_namespace(namespace)

    def _record(self, line: Object, now: float) -> None:
        about = self.tracker.world.known(fields.text(line, "uid"))
        namespace = about.namespace if about else fields.text(line, "object.metadata.namespace")
        own = self.recordings.get(namespace or fields.text(line, "namespace"))
        for recording in [own] if own else self.recordings.values():
            recording.add(line, now)
