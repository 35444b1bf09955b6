"""Errors that a test expects."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ..health.exits import Exit
from ..health.world import World
from ..model import Key, Verdict

#: In place of reasons: every error, but nothing that is merely blocked.
ONLY_ERRORS = "*errors"
# The kubelet goes back and forth between these words for one and the same fault.
_SAME_FAULT = (
    {"ErrImagePull", "ImagePullBackOff"},
    {"CrashLoopBackOff", "Error", "Completed"},
    {"StartError", "RunContainerError"},
)


@dataclass
class Tolerance:
    """Covers its targets, or with none its whole namespace, until each has recovered after the block."""

    namespace: str
    targets: set[Key]
    reasons: frozenset[str]
    in_block: bool = True

    def covers(self, cause: Verdict, world: World) -> bool:
        keys = {ref.key for ref in cause.chain}
        if ONLY_ERRORS in self.reasons and cause.state != "error":
            return False
        return self._allows(cause.reason) and self._reaches(keys, [ref.uid for ref in cause.chain], world)

    def covers_exit(self, exit: Exit, world: World) -> bool:
        return self._allows(exit.reason) and self._reaches({exit.pod.key}, [exit.pod.uid], world)

    def _allows(self, reason: str) -> bool:
        words = next((same for same in _SAME_FAULT if reason in same), {reason})
        return self.reasons <= {ONLY_ERRORS} or not self.reasons.isdisjoint(words)

    def _reaches(self, keys: set[Key], uids: Iterable[str], world: World) -> bool:
        if not self.targets:
            return any(key.namespace == self.namespace for key in keys)
        owners = (world.known(owner) for uid in uids for owner in world.lineage(uid))
        return not self.targets.isdisjoint(keys | {owner.key for owner in owners if owner})
