"""The arguments of a wait."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass
from dataclasses import fields as dataclass_fields

from .. import fields
from ..errors import BadInput
from ..fields import Object
from ..model import GOALS, Key
from .lines import key_from_json, key_to_json

IDLE_WITH_CONTAINERS = 5.0
IDLE_WHEN_SIMULATED = 0.5


@dataclass(frozen=True)
class WaitSpec:
    #: None covers every namespace.
    namespace: str | None
    #: With none, the wait covers the namespace.
    targets: tuple[Key, ...] = ()
    goal: str = "ready"
    timeout: float | None = 600
    idle_period: float = IDLE_WITH_CONTAINERS
    raise_on_blocked: bool = False
    blocked_after: float | None = 30
    exact_units: int | None = None
    #: The goal must be met from the start, and for the whole idle period.
    hold: bool = False
    #: A suspended target is not ready: the caller needs its pods.
    needs_pods: bool = False
    #: No autoscaler will add a node.
    fixed_nodes: bool = False
    simulated: bool = False
    #: The caller's predicate stands in for the goal.
    by_predicate: bool = False

    def __post_init__(self) -> None:
        if self.goal not in GOALS:
            raise ValueError(f"unknown goal {self.goal!r}; choose from {', '.join(GOALS)}")
        for name in ("timeout", "idle_period", "blocked_after", "exact_units"):
            value = getattr(self, name)
            if value is None and name != "idle_period":
                continue
            if (
                isinstance(value, bool)
                or not isinstance(value, (int, float))
                or math.isnan(value)
                or value < 0
            ):
                raise ValueError(f"{name} must be a number that is not negative, not {value!r}")

    def to_json(self) -> Object:
        endless = {name: None for name in ("timeout", "blocked_after") if getattr(self, name) == math.inf}
        return asdict(self) | endless | {"targets": [key_to_json(target) for target in self.targets]}

    @classmethod
    def from_json(cls, line: Object) -> WaitSpec:
        stored = fields.mapping(line, "arguments")
        known = {each.name: stored[each.name] for each in dataclass_fields(cls) if each.name in stored}
        known["namespace"] = fields.text(stored, "namespace") or None
        known["targets"] = tuple(map(key_from_json, fields.items(stored, "targets")))
        try:
            return cls(**known)
        except ValueError as error:
            raise BadInput(f"{line.get('where')}: {error}") from None
