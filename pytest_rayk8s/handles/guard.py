"""Deciding which of a namespace's faults can fail one sandbox's test."""

from __future__ import annotations

from ..model import Key
from ..waiting.faults import Fault


class Guard:
    """In a sandbox's own namespace it covers every fault.

    In a shared namespace it covers only the faults under an object that the sandbox has used, from that time
    on.
    """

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
