"""The per-user cache. A folder in it is whole or absent, whoever is interrupted and whenever."""

from __future__ import annotations

import logging
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import filelock
import platformdirs

from ..errors import SetupError

progress = logging.getLogger("pytest_rayk8s.progress")
_APPLICATION = "pytest-rayk8s"
_DONE = ".complete"


def cache_folder() -> Path:
    return Path(os.environ.get("RAYK8S_CACHE_DIR") or platformdirs.user_cache_dir(_APPLICATION)).absolute()


def state_folder() -> Path:
    """Holds the records of running platforms, which must not travel with a cache that CI restores."""
    return Path(os.environ.get("RAYK8S_STATE_DIR") or platformdirs.user_state_dir(_APPLICATION)).absolute()


def cached(section: str, name: str, fill: Callable[[Path], None]) -> Path:
    """A folder that `fill` has filled, once for all processes."""
    folder = cache_folder() / section / re.sub(r"[^\w.+-]+", "_", name)
    if (folder / _DONE).exists():
        return folder
    lock = filelock.FileLock(f"{folder}.lock")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            progress.info("waiting for another run to prepare %s", name)
            lock.acquire()
    except OSError as error:
        raise SetupError(f"the cache cannot be written: {error}; set RAYK8S_CACHE_DIR") from None
    try:
        if not (folder / _DONE).exists():
            _fill(folder, fill)
    finally:
        lock.release()
    return folder


def _fill(folder: Path, fill: Callable[[Path], None]) -> None:
    # Filled in place, because conda packages write their own location into their files.
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    try:
        fill(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    (folder / _DONE).touch()


def write_private(path: Path, content: str | bytes) -> Path:
    """Write a file that only this user can read, and that nobody sees half-written."""
    draft = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(content.encode() if isinstance(content, str) else content)
    return draft.replace(path)
