"""Opening a socket within the current deadline.

No time-out applies to a name look-up, and nothing interrupts one, so it runs on a thread that can be left.
"""

from __future__ import annotations

import contextvars
import math
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future

from . import deadline

Dial = Callable[[], socket.socket]


def by_deadline(dial: Dial) -> socket.socket:
    """Return the socket that `dial` opens, or raise `TimeoutError` at the deadline."""
    outcome: Future[socket.socket] = Future()
    context = contextvars.copy_context()

    def work() -> None:
        try:
            outcome.set_result(context.run(dial))
        except Exception as error:
            outcome.set_exception(error)

    thread = threading.Thread(target=work, name="rayk8s-dial", daemon=True)
    thread.start()
    left = deadline.left()
    thread.join(left if left < math.inf else None)
    if outcome.done():
        return outcome.result()
    outcome.add_done_callback(_close_unwanted)
    raise TimeoutError("timed out while looking up the name or connecting")


def _close_unwanted(outcome: Future[socket.socket]) -> None:
    if not outcome.exception():
        outcome.result().close()
