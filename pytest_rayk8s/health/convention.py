"""The verdict on a kind that has no rule, from the conventions that most operators follow."""

from __future__ import annotations

from dataclasses import replace

from ..model import Kind, Verdict
from .entry import Condition
from .passive import CONFIGURATION, KUBERNETES_GROUPS
from .subject import Subject
from .traits import traits_of

_GOOD_PHASES = {"ready", "running", "active", "available", "bound", "healthy", "deployed"}
_DONE_PHASES = {"succeeded", "completed", "complete"}


def is_passive(kind: Kind) -> bool:
    """Whether a kind without a rule is mere configuration, which is as ready as it gets once it exists."""
    return kind.group in KUBERNETES_GROUPS or kind.name in CONFIGURATION.get(kind.group, ())


def by_convention(obj: Subject) -> Verdict:
    if is_passive(obj.key.kind):
        return obj.ready("Exists")
    if obj.get("status.observedGeneration") is not None and obj.behind:
        return obj.waiting("NotObserved", "its status is about an earlier spec")
    verdict = _from_conditions(obj) or _from_phase(obj)
    if verdict:
        return replace(verdict, finite=verdict.final or not obj.children())
    working = any(_is_work(child.key.kind) for child in obj.children())
    if working and not obj.conditions() and not obj.word:
        return obj.ready("ChildrenReady")
    if obj.get("status"):
        return obj.waiting("UnknownStatus", "its status shows no conventional sign of being ready")
    return obj.no_status()


def _is_work(kind: Kind) -> bool:
    return traits_of(kind).runs_pods or not is_passive(kind)


def _from_conditions(obj: Subject) -> Verdict | None:
    generation = obj.number("metadata.generation")
    conditions = {each.type: each for each in obj.conditions()}
    if any(0 < each.generation < generation for each in conditions.values() if each.type == "Ready"):
        return obj.waiting("NotObserved", "its Ready condition is about an earlier spec")

    def first_true(*names: str) -> Condition | None:
        return next(
            (conditions[name] for name in names if name in conditions and conditions[name].true), None
        )

    if found := first_true("Failed"):
        return obj.failed(found.reason or found.type, found.message)
    if found := first_true("Stalled", "Degraded", "Error"):
        return obj.error(found.reason or found.type, found.message)
    if found := first_true("Succeeded", "Complete", "Completed"):
        return obj.succeeded(found.reason or found.type)
    # Where there is one Succeeded condition and no Failed one, as in Tekton, False is the failure.
    if (found := conditions.get("Succeeded")) and found.false and len(conditions) == 1:
        return obj.failed(found.reason or "Failed", found.message)
    if found := first_true("Reconciling"):
        return obj.waiting(found.reason or found.type, found.message)
    for name in ("Ready", "Available", "Running", "Programmed"):
        if found := conditions.get(name):
            if found.true:
                return obj.ready(found.reason or name)
            return _from_failed_phase(obj) or obj.waiting(found.reason or f"Not{name}", found.message)
    return None


def _from_failed_phase(obj: Subject) -> Verdict | None:
    if obj.word.lower() in ("failed", "error"):
        return obj.failed(obj.text("status.reason") or obj.word, obj.text("status.message"))
    return None


def _from_phase(obj: Subject) -> Verdict | None:
    word = obj.word
    if word.lower() in _DONE_PHASES:
        return obj.succeeded(word)
    if word.lower() in _GOOD_PHASES:
        return obj.ready(word)
    return _from_failed_phase(obj) or (obj.waiting(word, obj.text("status.message")) if word else None)
