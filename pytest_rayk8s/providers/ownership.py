"""Records of the platforms that we made. A record is written first, and a held lock proves a live user."""

from __future__ import annotations

import contextlib
import dataclasses
import fcntl
import json
import logging
import os
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from ..errors import SetupError
from ..host.cache import state_folder, write_private
from ..suppressing import logged
from .identity import Identity
from .journal import discard_journals

logger = logging.getLogger("pytest_rayk8s")
FORMAT = 1
_RECORD, _USERS = "record.json", "users.lock"


@dataclass
class Record:
    folder: Path
    provider: str
    stack: str = ""
    #: Equal for two platforms only if one can stand in for the other.
    fingerprint: str = ""
    #: The lock of the pytest-xdist run whose workers share the platform.
    run: str = ""
    created: float = field(default_factory=time.time)
    ready: bool = False
    kept: bool = False
    #: Something was installed on it after its stack.
    changed: bool = False
    kubernetes: str = ""
    operators: list[dict[str, Any]] = field(default_factory=list)
    #: What the provider needs to find the platform again.
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.folder.name

    @classmethod
    def read(cls, folder: Path) -> Record:
        path = folder / _RECORD
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] > FORMAT:
                raise SetupError(f"{path} has format {stored['format']}, which needs a newer pytest-rayk8s")
            names = {each.name for each in dataclasses.fields(cls)} - {"folder"}
            return cls(folder, **{name: stored[name] for name in names if name in stored})
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise SetupError(f"{path} is not a platform's record: {error}") from None

    def save(self) -> None:
        stored = {"format": FORMAT, **dataclasses.asdict(self)}
        del stored["folder"]
        write_private(self.folder / _RECORD, json.dumps(stored, indent=1))

    def in_use(self) -> bool:
        if self.run and is_held(Path(self.run)):
            return True
        # Workers whose controller has died are on their way out.
        return (self.kept or not self.run) and is_held(self.folder / _USERS)

    def is_stale(self) -> bool:
        # Read again, because its last user may have kept it just before letting go.
        return not self.kept and not self.in_use() and not Record.read(self.folder).kept

    def erase(self) -> None:
        authority = self.folder / "ca.crt"
        if authority.exists():
            with logged(f"remove the journals of {self.name}", OSError, ValueError):
                discard_journals(Identity.of_authority(authority))
        (self.folder / _RECORD).unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)


def platforms_folder() -> Path:
    return state_folder() / "platforms"


def records() -> Iterator[Record]:
    for path in sorted(platforms_folder().glob(f"rayk8s-*/{_RECORD}")):
        try:
            yield Record.read(path.parent)
        except SetupError as error:
            if path.exists():
                logger.warning("left alone: %s", error)


def begin(provider: str, **facts: Any) -> tuple[Record, IO[bytes]]:
    """A new record and the lock on it. No other process sees the one without the other."""
    folder = platforms_folder() / f"rayk8s-{os.urandom(4).hex()}"
    draft = folder.with_name(f".{folder.name}")
    try:
        draft.mkdir(0o700, parents=True)
    except OSError as error:
        raise SetupError(f"platforms cannot be recorded: {error}; set RAYK8S_STATE_DIR") from None
    try:
        record = Record(draft, provider, **facts)
        lock = join(record)
        record.save()
        record.folder = draft.rename(folder)
    except BaseException:
        shutil.rmtree(draft, ignore_errors=True)
        raise
    return record, lock


def join(record: Record) -> IO[bytes]:
    """Count as a user until the file is closed, which the kernel does however we die."""
    lock = (record.folder / _USERS).open("ab")
    fcntl.flock(lock, fcntl.LOCK_SH)
    return lock


def is_held(lock: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), lock.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
