"""Where a run's time goes."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Literal

Activity = Literal["platform", "images", "clusters", "tests"]
MEANINGS: dict[Activity, str] = {
    "platform": "starting and removing Kubernetes and the operators",
    "images": "waiting for images to be pulled and loaded",
    "clusters": "waiting for Ray clusters",
    "tests": "everything else in the tests and their fixtures",
}


class Ledger:
    """The seconds that one thread has spent on each activity. Only the innermost activity is charged."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.seconds: dict[Activity, float] = dict.fromkeys(MEANINGS, 0.0)
        self._clock = clock
        self._thread = threading.current_thread()
        self._activities: list[Activity] = []
        self._charged_until = clock()

    @contextlib.contextmanager
    def spending(self, activity: Activity) -> Iterator[None]:
        """Within the block, this is also the ledger that the module's `spending` writes to."""
        if threading.current_thread() is not self._thread:
            yield
            return
        self._charge()
        self._activities.append(activity)
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            self._charge()
            self._activities.pop()

    def _charge(self) -> None:
        now = self._clock()
        if self._activities:
            self.seconds[self._activities[-1]] += now - self._charged_until
        self._charged_until = now


_current: ContextVar[Ledger | None] = ContextVar("rayk8s_ledger", default=None)


def spending(activity: Activity) -> contextlib.AbstractContextManager[None]:
    """Charge the block's time to an activity, if anybody keeps a ledger."""
    ledger = _current.get()
    return ledger.spending(activity) if ledger else contextlib.nullcontext()
