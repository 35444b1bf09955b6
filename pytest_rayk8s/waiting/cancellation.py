"""Ending a wait from another thread, which is how an awaited wait is cancelled."""

from __future__ import annotations

import threading
from contextvars import ContextVar


class Cancelled(BaseException):
    """Unwinds a call whose caller has gone."""


class Cancellation:
    def __init__(self) -> None:
        self.requested = False
        self._sleeping_on: threading.Condition | None = None

    def request(self) -> None:
        self.requested = True
        if condition := self._sleeping_on:
            with condition:
                condition.notify_all()

    def check(self) -> None:
        if self.requested:
            raise Cancelled

    def sleep(self, condition: threading.Condition, seconds: float) -> None:
        self._sleeping_on = condition
        self.check()
        condition.wait(max(0.0, min(seconds, threading.TIMEOUT_MAX)))
        self.check()


current: ContextVar[Cancellation | None] = ContextVar("rayk8s_cancellation", default=None)
