"""Where we write, and what to say when we cannot."""

from __future__ import annotations

import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import platformdirs

from ..errors import SetupError

_APPLICATION = "pytest-rayk8s"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
_MIB = 1024**2
#: etcd alone sets aside two files of 64 MiB.
_NEARLY_FULL = 128 * _MIB


class CannotWrite(SetupError):
    """A folder is full or read-only, so trying again or fetching from elsewhere would not help."""


def cache_folder() -> Path:
    return Path(os.environ.get("RAYK8S_CACHE_DIR") or platformdirs.user_cache_dir(_APPLICATION)).absolute()


def state_folder() -> Path:
    """Holds the records of running platforms, which must not travel with a cache that CI restores."""
    return Path(os.environ.get("RAYK8S_STATE_DIR") or platformdirs.user_state_dir(_APPLICATION)).absolute()


def temporary_folder() -> Path:
    try:
        return Path(tempfile.gettempdir())
    except OSError as error:
        raise CannotWrite(f"temporary files cannot be written: {error.strerror}; set TMPDIR") from None


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn an `OSError` into an error that names `path`, the file or folder that the block writes."""
    try:
        yield
    except OSError as error:
        raise _cannot_write(path, error) from None


@contextlib.contextmanager
def needing_room(folder: Path) -> Iterator[None]:
    """For a long step that fills `folder`. Programs that run out of room fail in ways that do not say so."""
    try:
        yield
    except CannotWrite:
        raise
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        raise _cannot_write(folder, error) from None
    except SetupError as error:
        free = _free_space(folder)
        if free >= _NEARLY_FULL:
            raise
        raise CannotWrite(f"{error}\n{folder} has only {free // _MIB} MiB free{_advice(folder)}") from None


def _free_space(folder: Path) -> int:
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    return shutil.disk_usage(nearest).free


def _cannot_write(path: Path, error: OSError) -> CannotWrite:
    cause = str(error)
    if isinstance(error, shutil.Error) and isinstance(error.args[0], list):
        # It lists every file that was not copied.
        _source, _target, cause = error.args[0][0]
    return CannotWrite(f"{path} cannot be written: {cause}{_advice(path)}")


def _advice(path: Path) -> str:
    folders = {"RAYK8S_CACHE_DIR": cache_folder, "RAYK8S_STATE_DIR": state_folder, "TMPDIR": temporary_folder}
    for variable, folder in folders.items():
        if path.is_relative_to(folder()):
            return f"; point {variable} at a folder that you can write and that has room"
    return ""
