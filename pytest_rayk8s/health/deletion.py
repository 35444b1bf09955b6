"""The verdict on an object that is being deleted, and what holds it."""

from __future__ import annotations

from ..model import Verdict
from .entry import Entry
from .overdue import repeated_warning
from .replicas import refusal, refused
from .subject import Subject
from .traits import traits_of

#: How long an operator may take to remove its finalizer once nothing is left under the object.
_FINALIZER_LIMIT = 300.0
#: How long a pod may outlast its deletionTimestamp, which is the end of its grace period.
_KILL_LIMIT = 60.0


def finalizers_of(obj: Entry) -> str:
    """The object's finalizers, joined with commas."""
    finalizers = obj.get("metadata.finalizers")
    return ", ".join(map(str, finalizers)) if isinstance(finalizers, list) else ""


def being_deleted(obj: Subject) -> Verdict:
    """The verdict on an object other than a pod that is being deleted.

    Its earlier children are ignored, unless they are being deleted too. Those made to clean up are judged.
    """
    began, finalizers = obj.moment("metadata.deletionTimestamp"), finalizers_of(obj)
    children = obj.children()
    cleaning = [child for child in children if _was_made_since(child, began)]
    obj.ignore(child for child in children if child not in cleaning and not child.terminating)
    obj.links.clear()
    terminating = obj.waiting("Terminating", _message(finalizers))
    if finalizers and cleaning:
        names = ", ".join(sorted(str(child.key) for child in cleaning))
        return obj.waiting("Terminating", f"{terminating.message} until {names} has cleaned up")
    if not finalizers or any(child.terminating for child in children):
        return terminating
    failed_creation = refusal(obj, began - 1)
    if failed_creation:
        return failed_creation
    warning = repeated_warning(obj)
    if warning and warning.last >= began:
        return refused(obj, warning.reason, warning.message, max(warning.first, began))
    return obj.overdue(began, _FINALIZER_LIMIT, terminating)


def pod_being_deleted(pod: Subject) -> Verdict:
    message = _message(finalizers_of(pod))
    failures = pod.events("FailedKillPod")
    if failures:
        message += f": {failures[-1].message}"
    terminating = pod.waiting("Terminating", message)
    return pod.overdue(pod.moment("metadata.deletionTimestamp"), _KILL_LIMIT, terminating)


def _was_made_since(child: Entry, began: float) -> bool:
    # Stamps are whole seconds. Within the same one, only a job is taken to be there for the clean-up.
    if child.created == began:
        return traits_of(child.key.kind).finite
    return child.created > began > 0


def _message(finalizers: str) -> str:
    return f"is being deleted, held by {finalizers}" if finalizers else "is being deleted"
