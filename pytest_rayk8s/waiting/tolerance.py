"""Errors that a test expects."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..health.exits import Exit
from ..health.world import World
from ..model import Key, Ref, Verdict

#: In place of reasons: every error, but nothing that is merely blocked.
ONLY_ERRORS = "*errors"
# The kubelet goes back and forth between these words for one and the same fault.
_SYNONYMS = (
    frozenset({"ErrImagePull", "ImagePullBackOff"}),
    frozenset({"CrashLoopBackOff", "Error", "Completed"}),
    frozenset({"StartError", "RunContainerError"}),
)


def synonyms(reason: str) -> frozenset[str]:
    """Return a reason together with the kubelet's other names for it."""
    for words in _SYNONYMS:
        if reason in words:
            return words
    return frozenset({reason})


@dataclass
class Tolerance:
    """Covers its targets, or its whole namespace if it has none.

    After its block it lasts until they recover.
    """

    namespace: str
    targets: set[Key]
    reasons: frozenset[str]
    in_block: bool = True

    def covers(self, cause: Verdict, world: World) -> bool:
        if ONLY_ERRORS in self.reasons and cause.state != "error":
            return False
        return self._allows(cause.reason) and self._reaches(cause.chain, world)

    def covers_exit(self, exit: Exit, world: World) -> bool:
        return self._allows(exit.reason) and self._reaches([exit.pod], world)

    def _allows(self, reason: str) -> bool:
        named = self.reasons - {ONLY_ERRORS}
        return not named or not named.isdisjoint(synonyms(reason))

    def _reaches(self, chain: Sequence[Ref], world: World) -> bool:
        """Whether any object in the chain is a target, or is owned by one."""
        keys = {ref.key for ref in chain}
        if not self.targets:
            return any(key.namespace == self.namespace for key in keys)
        for ref in chain:
            owners = (world.known(uid) for uid in world.lineage(ref.uid))
            keys.update(owner.key for owner in owners if owner)
        return not self.targets.isdisjoint(keys)
