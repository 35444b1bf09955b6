"""What the two ways of running an operator, isolated and by a recipe, have in common."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...fields import Object
from ...stacks import edits
from ...stacks.configuring import gates_in


@dataclass(frozen=True)
class Launch:
    #: To apply before it starts.
    objects: list[Object]
    arguments: Sequence[str]
    start: Callable[[], None]
    #: Says why it is not ready yet; empty once it is.
    problem: Callable[[], str]

    @property
    def has_webhook(self) -> bool:
        return bool(edits.of_kind(self.objects, *edits.WEBHOOK_KINDS))

    @property
    def gates(self) -> tuple[str, ...]:
        """The feature gates that its arguments turn on."""
        return tuple(name for name, state in gates_in(self.arguments).items() if state.lower() == "true")
