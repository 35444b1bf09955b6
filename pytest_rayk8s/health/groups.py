"""Which group a pod is in and which template it comes from, as its owner's traits tell."""

from __future__ import annotations

from .. import fields
from ..model import kind_of
from ..suppressing import logged
from .entry import Entry
from .traits import Traits, traits_of


def leads(pod: Entry) -> bool:
    """Whether the pod has the role that its siblings depend on, such as a Ray head."""
    for traits in _traits_of_owners(pod):
        if not traits.lead_role or not traits.role_labels:
            continue
        if pod.label(traits.role_labels[0]) == traits.lead_role:
            return True
    return False


def group_of(pod: Entry) -> str:
    """Pods of one owner that do the same work share a group. The lead role's is the empty string."""
    if leads(pod):
        return ""
    for traits in _traits_of_owners(pod):
        if traits.group_label:
            return pod.label(traits.group_label)
    return ""


def template_of(owner: Entry, group: str) -> object:
    """A group's pod template, in a form that can be compared. None if it has none."""
    templates = traits_of(owner.key.kind).templates
    if templates is None:
        return fields.canonical(owner.get("spec.template"))
    # This may be a user's function, and it runs on the watch's thread.
    with logged(f"read the templates of {owner.key}", Exception):
        return fields.canonical(templates(owner.object).get(group))
    return None


def _traits_of_owners(pod: Entry) -> list[Traits]:
    return [traits_of(kind_of(owner)) for owner in pod.items("metadata.ownerReferences")]
