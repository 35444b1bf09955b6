"""Errors that happened whether or not anyone was waiting."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from ..model import Key, Verdict


@dataclass
class Alarm:
    root: Key
    verdict: Verdict
    time: float
    #: A wait raised it, a goal asked for it, or a tolerance took it over.
    heard: bool = False


class Alarms:
    """One alarm for each spell of errors under a root: from its first error until it is ready again."""

    def __init__(self) -> None:
        self._guarded: dict[str, frozenset[str]] = {}
        self._all: list[Alarm] = []
        self.ongoing: dict[Key, Alarm] = {}

    def guard(self, namespace: str, except_uids: Iterable[str] = ()) -> None:
        self._guarded[namespace] = frozenset(except_uids)

    def release(self, namespace: str) -> None:
        self._guarded.pop(namespace, None)
        self._all = [alarm for alarm in self._all if alarm.root.namespace != namespace]
        self.ongoing = {root: alarm for root, alarm in self.ongoing.items() if root.namespace != namespace}

    def guards(self, root: Key, uid: str) -> bool:
        return root.namespace in self._guarded and uid not in self._guarded[root.namespace]

    def sound(self, root: Key, verdict: Verdict, now: float) -> None:
        if root not in self.ongoing:
            self.ongoing[root] = alarm = Alarm(root, verdict, now)
            self._all.append(alarm)

    def hear(self, roots: Iterable[Key], verdict: Verdict, now: float) -> None:
        for root in roots:
            self.ongoing.setdefault(root, Alarm(root, verdict, now)).heard = True
        culprits = {cause.culprit for cause in verdict.causes}
        for alarm in self.ongoing.values():
            alarm.heard = alarm.heard or alarm.verdict.culprit in culprits

    def take_unheard(self, namespace: str) -> list[Alarm]:
        found = [alarm for alarm in self._all if not alarm.heard and alarm.root.namespace == namespace]
        for alarm in found:
            alarm.heard = True
        return found
