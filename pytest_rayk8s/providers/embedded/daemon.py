"""The parent of an embedded platform's processes. It ends them when the platform's last user has gone.

It is a process of its own so that pytest-xdist's workers can share a platform, and a later run reuse one.
"""

from __future__ import annotations

import contextlib
import json
import logging
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

from ...errors import SetupError
from ...fields import Object
from ...host.processes import Child
from ..ownership import Record
from .servers import Servers

_LOOK_EVERY = 0.25


class Supervisor:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.stopping = threading.Event()
        self._children: dict[str, Child] = {}
        self._programs: dict[str, Object] = {}
        self._exits: dict[str, int] = {}
        self._changes = 0
        self._changed = threading.Condition()

    def spawn(self, name: str, program: Object | None) -> None:
        """Start a program in place of any of that name; with none given, the same one again."""
        with self._changed:
            if self.stopping.is_set():
                raise SetupError("the platform is being removed")
            if old := self._children.pop(name, None):
                old.stop()
            self._programs[name] = program = program or self._programs[name]
            with (self.folder / "logs" / f"{name}.log").open("ab") as log:
                child = Child(
                    program["command"], program["env"], self.folder, stdout=log, stderr=subprocess.STDOUT
                )
            self._children[name] = child
            self._exits.pop(name, None)
            self._announce()
        threading.Thread(target=self._await_exit, args=(name, child), daemon=True).start()

    def processes(self, after: int, timeout: float) -> Object:
        with self._changed:
            self._changed.wait_for(lambda: self._changes > after, timeout)
            pids = {name: child.process.pid for name, child in self._children.items()}
            return {"changes": self._changes, "pids": pids, "exits": dict(self._exits)}

    def stop(self) -> None:
        with self._changed:
            self.stopping.set()
            children, self._children = list(self._children.values()), {}
            # Nothing in them is worth a graceful end.
            for child in children:
                child.process.kill()
            for child in children:
                child.stop()
            self._announce()

    def _await_exit(self, name: str, child: Child) -> None:
        code = child.process.wait()
        with self._changed:
            if self._children.get(name) is child:
                del self._children[name]
                child.stop()
                self._exits[name] = code
                self._announce()

    def _announce(self) -> None:
        self._changes += 1
        self._changed.notify_all()


def _is_abandoned(folder: Path) -> bool:
    try:
        return Record.read(folder).is_stale()
    except SetupError:
        return not (folder / "record.json").exists()


def main(folder: Path) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    supervisor = Supervisor(folder)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    abandoned = False
    with contextlib.suppress(KeyboardInterrupt, OSError):
        servers = Servers(supervisor)
        print(json.dumps(servers.ports), flush=True)
        while not supervisor.stopping.wait(_LOOK_EVERY) and not (abandoned := _is_abandoned(folder)):
            pass
    told_to_stop = supervisor.stopping.is_set()
    supervisor.stop()
    if abandoned:
        Record(folder, "embedded").erase()
    elif told_to_stop:
        servers.answered_stop.wait(5)
    # The simulator's threads have nothing left to talk to.
    os._exit(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
