"""What cannot be watched, such as Juju's status or a Ray job, is asked for and fed in as objects."""

from __future__ import annotations

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator

from .. import fields
from ..errors import Rayk8sError
from ..fields import Object
from .store import Store

_lives = itertools.count(1)


class Poller:
    def __init__(self, store: Store, namespace: str, name: str, read: Callable[[], list[Object]]) -> None:
        self._store, self._read = store, read
        self._watch = {"watch": f"{name} {next(_lives)}", "namespace": namespace}
        self._known: dict[str, Object] = {}
        self._broken = False

    @contextlib.contextmanager
    def running(self, every: float) -> Iterator[None]:
        """The objects are in the store only within the block, since nothing keeps them true outside it."""
        done = threading.Event()
        self._take(self._read(), done)

        def keep_reading() -> None:
            while not done.wait(every):
                try:
                    self._take(self._read(), done)
                except Rayk8sError as error:
                    self._break(error, done)

        threading.Thread(target=keep_reading, name="rayk8s-poll", daemon=True).start()
        try:
            yield
        finally:
            with self._store.lock:
                self._take([], done)
                done.set()

    def _take(self, objects: list[Object], done: threading.Event) -> None:
        fresh = {fields.text(obj, "metadata.uid"): obj for obj in objects}
        with self._store.lock:
            if done.is_set():
                return
            lines = [
                {"type": "DELETED", "object": obj} for uid, obj in self._known.items() if uid not in fresh
            ]
            lines += [
                {"type": "MODIFIED" if uid in self._known else "ADDED", "object": obj}
                for uid, obj in fresh.items()
                if obj != self._known.get(uid)
            ]
            if self._broken:
                lines.append({"type": "RECONNECTED", **self._watch})
            self._known, self._broken = fresh, False
            self._store.feed(*lines)

    def _break(self, error: Exception, done: threading.Event) -> None:
        with self._store.lock:
            if not self._broken and not done.is_set():
                self._broken = True
                self._store.feed({"type": "DISCONNECTED", **self._watch, "cause": str(error)})
