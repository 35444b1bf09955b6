"""Making one stack out of several, as `kueue+trainer` asks."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from ..errors import SetupError
from .component import Component, Stack

#: A joined stack wraps as the last of these that one of its parts does.
_WRAPPINGS = ("nothing", "queue", "appwrapper", "mcad")
_APPWRAPPER = "workload.codeflare.dev/AppWrapper"


def join(name: str, parts: Sequence[Stack]) -> Stack:
    """Return a stack with each component once, in the order of the parts.

    Raise if two cannot share a platform.
    """
    for first, second in itertools.combinations(parts, 2):
        obstacle = _obstacle(first, second)
        if obstacle:
            raise SetupError(f"the stacks {first.name} and {second.name} cannot be joined: {obstacle}")
    components = {each.name: each for part in parts for each in part.components}
    wrapping = max((part.wrapping for part in parts), key=_WRAPPINGS.index)
    return Stack(name, list(components.values()), wrapping)


def _obstacle(first: Stack, second: Stack) -> str:
    for ours, theirs in itertools.product(first.components, second.components):
        clash = _clash(ours, theirs)
        if clash:
            return clash
    wrappings = {first.wrapping, second.wrapping} - {"nothing"}
    if "mcad" in wrappings and len(wrappings) > 1:
        return "MCAD and Kueue would each decide when a job may start"
    return ""


def _clash(ours: Component, theirs: Component) -> str:
    if ours == theirs:
        return ""
    if ours.name == theirs.name and ours.version != theirs.version:
        return f"one has {ours}, and the other {theirs}"
    if ours.name == theirs.name:
        return f"each has a different component called {ours.name}"
    if _APPWRAPPER in ours.manages and _APPWRAPPER in theirs.manages:
        return f"{ours.name} and {theirs.name} would both act on every AppWrapper"
    return ""
