"""Ending a daemon that does not answer."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

import psutil

from ...errors import SetupError
from ...stacks.install import until
from ...suppressing import logged
from ..ownership import DAEMON_LOCK, is_held
from .control import DAEMON_MODULE

_TIMEOUT = 3


def kill_daemon(folder: Path) -> None:
    """Kill the daemon of the platform in this folder, and its children. Raises if any of them lives on."""
    processes: list[psutil.Process] = []
    for daemon in _daemons_of(folder):
        with logged(f"stop the daemon {daemon.pid}", psutil.Error):
            # So that it starts no child after we have listed them.
            daemon.suspend()
            processes += daemon.children(recursive=True)
        processes.append(daemon)
    for process in processes:
        # psutil checks that the pid has not passed to another process meanwhile.
        with logged(f"kill the process {process.pid}", psutil.Error):
            process.kill()

    def survivors() -> list[str]:
        return [str(process.pid) for process in processes if _is_alive(process)]

    def has_ended() -> bool:
        return not survivors() and not is_held(folder / DAEMON_LOCK)

    try:
        until(has_ended, _TIMEOUT, str)
    except SetupError:
        cause = "its process cannot be seen from here"
        if survivors():
            cause = f"these processes live on: {', '.join(survivors())}"
        raise SetupError(
            f"the daemon of {folder.name} does not answer and cannot be ended ({cause}), so its record stays"
        ) from None


def _daemons_of(folder: Path) -> list[psutil.Process]:
    """Find the processes of this user that have the daemon's exact command line for this folder."""
    found = []
    for process in psutil.process_iter(["cmdline", "uids"]):
        words, owner = process.info["cmdline"], process.info["uids"]
        if not words or not owner or owner.real != os.getuid():
            continue
        if words[1:-1] == ["-m", DAEMON_MODULE] and Path(words[-1]).resolve() == folder.resolve():
            found.append(process)
    return found


def _is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False
