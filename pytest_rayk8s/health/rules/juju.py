"""Juju's applications and units, as `integrations.juju` turns them into objects.

`spec.status` holds the workload statuses that the wait accepts.
"""

from __future__ import annotations

from dataclasses import replace

from ...model import POD, Verdict
from ..registry import rule
from ..subject import Subject

GROUP = "status.juju.is"


def _fault(obj: Subject, part: str, label: str) -> Verdict | None:
    current = obj.text("status", part, "current")
    message = obj.text("status", part, "message")
    text = f"{label} is {current}: {message}".removesuffix(": ")
    if current in ("error", "failed"):
        return obj.error(current, text)
    if current == "blocked" and not _accepts(obj, current):
        return obj.blocked(current, text)
    return None


def _accepts(obj: Subject, current: str) -> bool:
    wanted = obj.text("spec.status")
    return current == wanted if wanted else current not in ("", "terminated")


@rule(GROUP, "Model")
def model(obj: Subject) -> Verdict:
    names = obj.get("spec.applications")
    for name in names if isinstance(names, list) else ():
        obj.link(obj.find(GROUP, "Application", str(name)))
    return obj.ready() if obj.links else obj.waiting("NothingToWaitFor", "has no applications")


@rule(GROUP, "Application")
def application(obj: Subject) -> Verdict:
    fault = _fault(obj, "workload", "the application")
    if fault:
        return fault
    problem = obj.text("status.error")
    if problem:
        return obj.waiting("StatusError", problem)
    units = len(obj.children("Unit"))
    scale = obj.number("spec.scale")
    if not units or (scale and units != scale):
        return obj.waiting("UnitsMissing", f"has {units} of {scale or 'its'} units")
    current = obj.text("status.workload.current")
    # An application that sets no status of its own shows "unknown", whatever its units say.
    if current not in ("", "unknown", "unset") and not _accepts(obj, current):
        return obj.waiting(current, f"is {current}: {obj.text('status.workload.message')}")
    return obj.ready(current)


@rule(GROUP, "Unit")
def unit(obj: Subject) -> Verdict:
    pod_name = obj.text("spec.pod")
    pod = obj.find(*POD, pod_name) if pod_name else None
    obj.link(pod)
    return replace(_unit(obj, pod is not None), units=1)


def _unit(obj: Subject, has_pod: bool) -> Verdict:
    fault = _fault(obj, "agent", "its agent") or _fault(obj, "workload", "its workload")
    if fault:
        return fault
    problem = obj.text("status.error")
    if problem:
        return obj.waiting("StatusError", problem)
    agent = obj.text("status.agent.current") or "unknown"
    workload = obj.text("status.workload.current")
    if agent != "idle" or not _accepts(obj, workload):
        reason = workload if agent == "idle" else agent
        message = f"is {workload or 'unknown'} and {agent}: {obj.text('status.workload.message')}"
        return obj.waiting(reason, message.removesuffix(": "))
    return obj.ready(workload) if has_pod else obj.waiting("PodMissing", "its pod does not exist")
