"""The verdict on an object that is being deleted, and what holds it."""

from __future__ import annotations

from ..model import Verdict
from .entry import Entry
from .overdue import repeated_warning
from .replicas import refusal, refused
from .subject import Subject
from .traits import traits_of

#: With nothing left under it, a finalizer has only its operator to wait for.
_FINALIZER_STEP = 300.0
#: A pod's deletionTimestamp is the end of its grace period.
_KILL_STEP = 60.0


def finalizers_of(obj: Entry) -> str:
    finalizers = obj.get("metadata.finalizers")
    return ", ".join(map(str, finalizers)) if isinstance(finalizers, list) else ""


def being_deleted(obj: Subject) -> Verdict:
    """What was under it is history, but what was made to clean up after it is judged."""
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
    turned_down = refusal(obj, began - 1)
    if turned_down:
        return turned_down
    warning = repeated_warning(obj)
    if warning and warning.last >= began:
        return refused(obj, warning.reason, warning.message, max(warning.first, began))
    return obj.overdue(began, _FINALIZER_STEP, terminating)


def pod_being_deleted(pod: Subject) -> Verdict:
    message = _message(finalizers_of(pod))
    failures = pod.events("FailedKillPod")
    if failures:
        message += f": {failures[-1].message}"
    terminating = pod.waiting("Terminating", message)
    return pod.overdue(pod.moment("metadata.deletionTimestamp"), _KILL_STEP, terminating)


def _was_made_since(child: Entry, began: float) -> bool:
    # Stamps are whole seconds. Within the same one, only a job is taken to be there for the clean-up.
    if child.created == began:
        return traits_of(child.key.kind).finite
    return child.created > began > 0


def _message(finalizers: str) -> str:
    return f"is being deleted, held by {finalizers}" if finalizers else "is being deleted"
