"""Free loopback ports for programs that must be told one."""

from __future__ import annotations

import contextlib
import random
import socket
from collections import deque

from ..errors import SetupError

# Below the range from which the kernel hands out ports, so no outgoing connection takes ours meanwhile.
_RANGE = range(15000, 32000)
# These look free until their programs have started.
_recent: deque[int] = deque(maxlen=100)


def free_port() -> int:
    # The system's generator, because test runners give every worker's `random` the same seed.
    for port in random.SystemRandom().sample(_RANGE, 200):
        if port in _recent:
            continue
        with contextlib.suppress(OSError), socket.socket() as probe:
            probe.bind(("127.0.0.1", port))
            _recent.append(port)
            return port
    raise SetupError("no free port on 127.0.0.1")
