"""Which rule judges which kind."""

from __future__ import annotations

import functools
import pkgutil
from collections.abc import Callable
from importlib import import_module, metadata
from typing import NamedTuple

from ..errors import SetupError
from ..model import Kind, Verdict
from .subject import Subject

Rule = Callable[[Subject], Verdict]
ENTRY_POINT = "pytest_rayk8s.rules"


class Registered(NamedTuple):
    judge: Rule
    finite: bool


_built_in: dict[Kind, Registered] = {}
_users: dict[Kind, Registered] = {}


def rule(group: str, kind: str, *, finite: bool = False) -> Callable[[Rule], Rule]:
    """Register the rule for a kind. A kind is `finite` if it is meant to finish, like a job.

    >>> @rule("example.com", "Model")
    ... def model(obj: Subject) -> Verdict:
    ...     return obj.ready() if obj.text("status.phase") == "Loaded" else obj.waiting("Loading")
    """

    def register(judge: Rule) -> Rule:
        ours = judge.__module__.startswith(f"{__package__}.")
        (_built_in if ours else _users)[Kind(group, kind)] = Registered(judge, finite)
        return judge

    return register


@functools.cache
def _load() -> None:
    rules = import_module(f"{__package__}.rules")
    for family in pkgutil.iter_modules(rules.__path__):
        import_module(f"{rules.__name__}.{family.name}")
    for entry_point in metadata.entry_points(group=ENTRY_POINT):
        try:
            entry_point.load()
        except Exception as error:
            raise SetupError(f"the rules in {entry_point.value} cannot be loaded: {error!r}") from error


def rule_for(kind: Kind) -> Registered | None:
    _load()
    return _users.get(kind) or _built_in.get(kind)


def ruled_kinds() -> set[Kind]:
    _load()
    return {*_built_in, *_users}
