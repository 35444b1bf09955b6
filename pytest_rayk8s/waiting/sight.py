"""What cannot be seen: watches that are down, and kinds that may not be read. It is kept by namespace."""

from __future__ import annotations

from ..model import Kind
from .lines import Disconnected, Line, Reconnected, Unreadable


class Sight:
    def __init__(self) -> None:
        self._down: dict[tuple[str, str], Disconnected] = {}
        self._unreadable: set[Unreadable] = set()
        self._reconnected_at: dict[str, float] = {}
        self._gap_at: dict[str, float] = {}

    def feed(self, line: Disconnected | Reconnected | Unreadable, now: float) -> None:
        if isinstance(line, Unreadable):
            self._unreadable.add(line)
        elif isinstance(line, Disconnected):
            self._down[line.namespace, line.watch] = line
        else:
            self._down.pop((line.namespace, line.watch), None)
            self._reconnected_at[line.namespace] = now
            if not line.resumed:
                self._gap_at[line.namespace] = now

    def disconnection(self, namespace: str | None) -> str:
        """Why a watch that bears on this namespace is down; empty if none is."""
        for line in self._down.values():
            if _bears_on(line.namespace, namespace):
                return line.cause or "it broke"
        return ""

    def reconnected_at(self, namespace: str | None) -> float:
        return _latest(self._reconnected_at, namespace)

    def gap_at(self, namespace: str | None) -> float:
        """When a watch last came back without the changes that it had missed."""
        return _latest(self._gap_at, namespace)

    def unreadable(self, namespace: str | None) -> set[Kind]:
        return {line.kind for line in self._unreadable if _bears_on(line.namespace, namespace)}

    def lines_for(self, namespace: str) -> list[Line]:
        """What a timeline that begins now must begin with."""
        standing: list[Line] = [*self._down.values(), *self._unreadable]
        return [line for line in standing if _bears_on(line.namespace, namespace)]

    def forget(self, namespace: str) -> None:
        self._down = {slot: line for slot, line in self._down.items() if line.namespace != namespace}
        self._unreadable = {line for line in self._unreadable if line.namespace != namespace}
        self._reconnected_at.pop(namespace, None)
        self._gap_at.pop(namespace, None)


def _bears_on(where: str, namespace: str | None) -> bool:
    """A line of no namespace bears on all, and a wait on the namespace None covers all."""
    return namespace is None or where in ("", namespace)


def _latest(times: dict[str, float], namespace: str | None) -> float:
    return max((time for where, time in times.items() if _bears_on(where, namespace)), default=0.0)
