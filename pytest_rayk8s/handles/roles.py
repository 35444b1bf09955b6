"""The roles of an object's pods, such as "head" and "worker"."""

from __future__ import annotations

from ..errors import BadInput
from ..fields import Object
from ..health import traits
from ..health.entry import Entry
from ..model import POD, Key


def roles_of_pod(pod: Entry) -> set[str]:
    """Read the roles from a pod's labels. Any other object has none."""
    if pod.key.kind != POD:
        return set()
    return {pod.label(name) for name in traits.role_labels()} - {""}


def check_role(role: str, key: Key, obj: Object, tree: list[Entry]) -> None:
    """Raise `BadInput` for a role that neither the object nor anything in its tree has."""
    known = traits.roles_of(obj)
    for entry in tree:
        known |= traits.roles_of(entry.object) | roles_of_pod(entry)
    if role in known:
        return
    if known:
        raise BadInput(f"{key} has no role {role!r}; choose from {', '.join(sorted(known))}")
    # A kind that declares no roles may still turn out to have this one, once it has pods.
    if any(entry.key.kind == POD for entry in tree):
        raise BadInput(f"{key} has no role {role!r}; its pods have no roles")
