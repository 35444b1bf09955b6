"""A namespace's timeline so far."""

from __future__ import annotations

import json
import tempfile
import threading
from collections import deque

from .lines import Line, to_json

_MOST_IN_MEMORY = 2 * 1024**2


class Recording:
    """`add` only queues a line, so that it may be called under the store's lock. `flush` writes."""

    def __init__(self) -> None:
        self._queued: deque[tuple[float, Line]] = deque()
        self._writing = threading.Lock()
        self._file = tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY)  # noqa: SIM115 - closed by `close`

    def add(self, line: Line, now: float) -> None:
        self._queued.append((now, line))

    def flush(self) -> None:
        with self._writing:
            while self._queued and not self._file.closed:
                time, line = self._queued.popleft()
                self._file.write(json.dumps({"time": time, **to_json(line)}).encode() + b"\n")

    def read(self) -> list[bytes]:
        self.flush()
        with self._writing:
            if self._file.closed:
                return []
            self._file.seek(0)
            return self._file.readlines()

    def close(self) -> None:
        with self._writing:
            self._file.close()
