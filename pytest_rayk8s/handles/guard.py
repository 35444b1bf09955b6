"""Which of a namespace's faults are one sandbox's business."""

from __future__ import annotations

from ..model import Key
from ..waiting.faults import Fault


class Guard:
    """All of them in a namespace of its own. In a shared one, those under what it has used."""

    def __init__(self, opened_at: float, *, covers_everything: bool) -> None:
        self.opened_at = opened_at
        self._covers_everything = covers_everything
        self._since: dict[Key, float] = {}

    def add(self, key: Key, since: float) -> None:
        self._since.setdefault(key, since)

    def covers(self, fault: Fault) -> bool:
        if self._covers_everything:
            return True
        keys = [fault.root, *(ref.key for ref in fault.cause.chain)]
        return any(key in self._since and self._since[key] <= fault.time for key in keys)
