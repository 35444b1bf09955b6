"""Locks that last until their file is closed, which the kernel does however we die.

Windows has no `fcntl`, so it is imported only when a lock is taken.
"""

from __future__ import annotations

from typing import IO

from .machine import require_posix


def hold(file: IO[bytes], *, shared: bool = False) -> None:
    """Wait for the lock on `file`. Any number of holders may have a `shared` one at once."""
    require_posix()
    import fcntl

    fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)


def try_to_hold(file: IO[bytes]) -> bool:
    """Take the lock on `file` if it is free, and return whether it was."""
    require_posix()
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
