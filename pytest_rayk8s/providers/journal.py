"""What a process's sandboxes have made, on disk, so that a later run can remove it if this one is killed.

A journal is lines of JSON. Its process holds a lock on it, and only a free lock proves that process dead.
"""

from __future__ import annotations

import dataclasses
import json
import logging
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from ..fields import Object
from ..host import locks
from ..host.cache import state_folder
from ..model import Key, Kind
from ..suppressing import logged
from .identity import Identity

logger = logging.getLogger("pytest_rayk8s")
FORMAT = 1
_UNREADABLE = (OSError, ValueError, KeyError, TypeError, AttributeError)


class Claim(NamedTuple):
    uid: str
    #: False for a cluster-scoped object that another sandbox created, and that this one holds too.
    created: bool


@dataclass
class Inventory:
    """What one sandbox may remove."""

    sandbox: str
    namespace: str = ""
    #: Empty until the server has said that it made the namespace.
    namespace_uid: str = ""
    #: Oldest first.
    objects: dict[Key, Claim] = field(default_factory=dict)
    has_nodes: bool = False


class Journal:
    """One process's journal. Its file exists only while there is something to remove.

    Without a cluster, it stays in memory.
    """

    def __init__(self, cluster: Identity | None = None) -> None:
        self.cluster = cluster
        self.run = os.urandom(8).hex()
        self._inventories: dict[str, Inventory] = {}
        self._lock = threading.Lock()
        self._path = journals_folder() / f"{self.run}.jsonl"
        self._file: IO[bytes] | None = None
        self._on_disk = cluster is not None

    def inventory(self, sandbox: str) -> Inventory:
        """Return a copy of a sandbox's inventory, which later entries do not change."""
        with self._lock:
            found = self._inventories.get(sandbox, Inventory(sandbox))
            return dataclasses.replace(found, objects=dict(found.objects))

    def add_namespace(self, sandbox: str, name: str, uid: str = "") -> None:
        with self._lock:
            self._add({"type": "namespace", "sandbox": sandbox, "name": name, "uid": uid})

    def add_object(self, sandbox: str, key: Key, claim: Claim) -> None:
        with self._lock:
            self._add(_object_entry(sandbox, key, claim))

    def add_nodes(self, sandbox: str) -> None:
        with self._lock:
            self._add({"type": "nodes", "sandbox": sandbox})

    def replace_object(self, key: Key, old_uid: str, new_uid: str) -> None:
        """Whichever sandboxes had a claim on the old object have it on the new one."""
        with self._lock:
            for inventory in self._inventories.values():
                claim = inventory.objects.get(key)
                if claim and claim.uid == old_uid:
                    self._add(_object_entry(inventory.sandbox, key, claim._replace(uid=new_uid)))

    def forget(self, sandbox: str) -> None:
        """Drop a sandbox whose objects have been removed, or are to stay."""
        with self._lock:
            if sandbox not in self._inventories:
                return
            self._add({"type": "forget", "sandbox": sandbox})
            if self._file and not self._inventories:
                with logged(f"remove {self._path}", OSError):
                    self._path.unlink(missing_ok=True)
                self._close_file()

    def close(self) -> None:
        """Leave whatever could not be removed to a later run."""
        with self._lock:
            self._on_disk = False
            self._close_file()

    def _add(self, entry: Object) -> None:
        _apply(entry, self._inventories)
        if not self._on_disk:
            return
        try:
            self._file = self._file or self._create_file()
            self._file.write(_line(entry))
        except OSError as error:
            logger.warning("if this run is killed, no later run will clean up after it: %s", error)
            self._on_disk = False
            # A journal that lacks its later entries could cost a kept sandbox its objects.
            with logged(f"remove {self._path}", OSError):
                self._path.unlink(missing_ok=True)
            self._close_file()

    def _create_file(self) -> IO[bytes]:
        """Create the file under a draft name, so that no other process sees it before it is locked."""
        assert self.cluster, "a journal without a cluster stays in memory"
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        draft = self._path.with_suffix(".draft")
        file = os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb", buffering=0)
        try:
            locks.hold(file)
            file.write(_line({"format": FORMAT, "cluster": dataclasses.asdict(self.cluster)}))
            draft.rename(self._path)
        except BaseException:
            file.close()
            draft.unlink(missing_ok=True)
            raise
        return file

    def _close_file(self) -> None:
        if self._file:
            self._file.close()
        self._file = None


class Abandoned(NamedTuple):
    """The journal of a process that has died."""

    path: Path
    inventories: list[Inventory]


def journals_folder() -> Path:
    return state_folder() / "journals"


def abandoned_journals(cluster: Identity) -> Iterator[Abandoned]:
    """Yield the journals of dead processes.

    Each is locked until the next is asked for, so only one run acts on it.
    """
    for path in _journals_of(cluster):
        try:
            file = path.open("rb")
        except OSError as error:
            logger.info("could not open %s: %s", path, error)
            continue
        with file:
            inventories = _read_if_abandoned(path, file)
            if inventories is not None:
                yield Abandoned(path, inventories)


def discard_journals(cluster: Identity) -> None:
    """Remove the journals of a cluster that no longer exists."""
    for path in _journals_of(cluster):
        path.unlink(missing_ok=True)


def _journals_of(cluster: Identity) -> list[Path]:
    paths = []
    with logged("list the journals", OSError):
        paths = sorted(journals_folder().glob("*.jsonl"))
    found = []
    for path in paths:
        with logged(f"read {path}", *_UNREADABLE), path.open("rb") as file:
            header = json.loads(file.readline())
            if header["format"] > FORMAT:
                logger.warning("left alone: %s needs a newer pytest-rayk8s", path)
            elif cluster.matches(Identity(**header["cluster"])):
                found.append(path)
    return found


def _read_if_abandoned(path: Path, file: IO[bytes]) -> list[Inventory] | None:
    try:
        if not locks.try_to_hold(file):
            return None
        was_removed = os.fstat(file.fileno()).st_nlink == 0
        if was_removed:
            return None
        inventories: dict[str, Inventory] = {}
        for line in file.readlines()[1:]:
            # A process that is killed may leave half a line.
            if line.endswith(b"\n"):
                _apply(json.loads(line), inventories)
        return list(inventories.values())
    except _UNREADABLE as error:
        logger.warning("left alone: %s is not a journal: %r", path, error)
        return None


def _line(entry: Object) -> bytes:
    return json.dumps(entry).encode() + b"\n"


def _object_entry(sandbox: str, key: Key, claim: Claim) -> Object:
    where = {"group": key.kind.group, "kind": key.kind.name, "namespace": key.namespace, "name": key.name}
    return {"type": "object", "sandbox": sandbox, **where, "uid": claim.uid, "created": claim.created}


def _apply(entry: Object, inventories: dict[str, Inventory]) -> None:
    if None in entry.values():
        raise ValueError("an entry holds a null")
    sandbox = entry["sandbox"]
    inventory = inventories.setdefault(sandbox, Inventory(sandbox))
    match entry["type"]:
        case "namespace":
            inventory.namespace = entry["name"]
            inventory.namespace_uid = entry["uid"]
        case "object":
            if not entry["uid"]:
                raise ValueError("an object has no uid")
            key = Key(Kind(entry["group"], entry["kind"]), entry["namespace"], entry["name"])
            inventory.objects[key] = Claim(entry["uid"], entry["created"])
        case "nodes":
            inventory.has_nodes = True
        case "forget":
            del inventories[sandbox]
        case unknown:
            raise ValueError(f"unknown entry {unknown!r}")
