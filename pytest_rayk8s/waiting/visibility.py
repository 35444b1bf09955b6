"""What the plugin cannot see in each namespace: watches that are down, and kinds that it may not read."""

from __future__ import annotations

from ..model import Kind
from .lines import Disconnected, Line, Reconnected, Unreadable


class Visibility:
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
        """Return why a watch on this namespace is down, or "" if all are up."""
        for line in self._down.values():
            if _applies_to(line.namespace, namespace):
                return line.cause or "it broke"
        return ""

    def reconnected_at(self, namespace: str | None) -> float:
        """Return when a watch on this namespace last came back, or 0 if none ever broke."""
        return _latest(self._reconnected_at, namespace)

    def gap_at(self, namespace: str | None) -> float:
        """Return when a watch last came back without the changes that it had missed."""
        return _latest(self._gap_at, namespace)

    def unreadable(self, namespace: str | None) -> set[Kind]:
        return {line.kind for line in self._unreadable if _applies_to(line.namespace, namespace)}

    def lines_for(self, namespace: str) -> list[Line]:
        """Return the current outages and refusals, with which a new timeline must begin."""
        current: list[Line] = [*self._down.values(), *self._unreadable]
        return [line for line in current if _applies_to(line.namespace, namespace)]

    def forget(self, namespace: str) -> None:
        self._down = {slot: line for slot, line in self._down.items() if line.namespace != namespace}
        self._unreadable = {line for line in self._unreadable if line.namespace != namespace}
        self._reconnected_at.pop(namespace, None)
        self._gap_at.pop(namespace, None)


def _applies_to(where: str, namespace: str | None) -> bool:
    """Whether a line from `where` affects a wait on `namespace`.

    A line with no namespace affects every wait. A wait with no namespace is affected by every line.
    """
    return namespace is None or where in ("", namespace)


def _latest(times: dict[str, float], namespace: str | None) -> float:
    return max((time for where, time in times.items() if _applies_to(where, namespace)), default=0.0)
