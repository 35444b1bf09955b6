"""Pods."""

from __future__ import annotations

import re
from dataclasses import replace

from ... import fields
from ...fields import Object
from ...model import NODE, QUEUE_LABEL, WORKLOAD, Verdict
from ..clocks import ended_at
from ..exits import RECENT, disrupted, failure, judge_exits
from ..registry import rule
from ..replicas import GRACE
from ..scheduling import could_ever_fit
from ..subject import Subject

UNREPLACED = 30.0
_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ImageInspectError")
_CANNOT_START = ("InvalidImageName", "ErrImageNeverPull", "CreateContainerError", "RunContainerError")
_PASSING_PULL = re.compile(
    r"time(d )?-?out|deadline exceeded|too ?many ?requests|rate.?limit|QPS exceeded|context canceled", re.I
)
_SETUP_FAILURES = ("FailedMount", "FailedAttachVolume", "FailedMapVolume", "FailedCreatePodSandBox")
_PROGRESS = ("Pulling", "Pulled", "Created", "Started", "SuccessfulAttachVolume")


@rule("", "Pod", essential=True, runs_pods=True, retried_by_wrapper=True)
def pod(obj: Subject) -> Verdict:
    phase = obj.text("status.phase")
    finite = obj.text("spec.restartPolicy") in ("Never", "OnFailure")
    if phase == "Succeeded":
        verdict = obj.succeeded("Completed")
    elif phase == "Failed" and not obj.terminating:
        verdict = _failed(obj)
    else:
        verdict = _on_lost_node(obj) or _current(obj)
    current = phase not in ("Succeeded", "Failed") and not obj.terminating
    return replace(verdict, finite=finite, units=int(current))


def _on_lost_node(obj: Subject) -> Verdict | None:
    name = obj.text("spec.nodeName")
    if obj.was_deleted(*NODE, name, "") and not obj.terminating:
        return obj.blocked("NodeDeleted", f"its node {name} has been deleted")
    node = obj.find(*NODE, name, "")
    if node and (ready := node.condition("Ready")).status in ("False", "Unknown"):
        return obj.blocked("NodeNotReady", f"its node {node.name} is not ready: {ready.message}")
    return None


def _failed(obj: Subject) -> Verdict:
    exits = list(obj.memory().exits.values())
    if reason := obj.text("status.reason"):
        verdict = obj.failed(reason, f"{reason}: {obj.text('status.message')}".removesuffix(": "))
    elif disrupted(obj):
        cause = obj.condition("DisruptionTarget")
        verdict = obj.failed(cause.reason or "Disrupted", cause.message)
    elif exits:
        verdict = replace(failure(max(exits, key=lambda exit: exit.finished)), phase="failed")
    else:
        verdict = obj.failed("Failed", obj.text("status.message") or "has failed")
    if not obj.owners or verdict.reason == "OOMKilled" or not verdict.retryable:
        return verdict
    return obj.after(ended_at(obj), UNREPLACED, verdict)


def _current(obj: Subject) -> Verdict:
    if obj.terminating:
        return obj.waiting("Terminating", "is being deleted")
    probes = [event.last for event in obj.events("Unhealthy") if event.message.startswith("Liveness")]
    obj.disturbed_at = max(probes, default=0.0)
    statuses = obj.items("status.initContainerStatuses") + obj.items("status.containerStatuses")
    stuck = [verdict for status in statuses if (verdict := _stuck(obj, status))]
    exits = obj.memory().exits.values()
    crashed = judge_exits(exits, obj.now)
    if crashed:
        obj.has_stood(max(exit.finished for exit in exits), RECENT)
    error = next((verdict for verdict in stuck if verdict.state == "error"), crashed)
    return error or (stuck[0] if stuck else _unscheduled(obj) or _running(obj, statuses))


def _stuck(obj: Subject, status: Object) -> Verdict | None:
    """The verdict on a container that the kubelet has tried to start and could not."""
    name, reason = fields.text(status, "name"), fields.text(status, "state.waiting.reason")
    if reason in ("", "ContainerCreating", "PodInitializing"):
        return None
    said = fields.text(status, "state.waiting.message")
    message = f"container {name}: {reason}: {said}".removesuffix(": ")
    if reason in _PULL_FAILURES:
        return _failed_pull(obj, status, reason, message)
    if reason == "CreateContainerConfigError":
        since = min((event.first for event in obj.events("Failed")), default=obj.started)
        return obj.after(since or obj.first_seen, GRACE, obj.error(reason, message))
    if reason == "CrashLoopBackOff":
        exit = obj.memory().exits.get((obj.uid, name))
        if not exit:
            return replace(obj.error(reason, message), container=name, retryable=True)
        restarts = fields.number(status, "restartCount")
        word = exit.reason if exit.reason == "OOMKilled" else reason
        return failure(exit, word, f"; {reason} after {restarts} restart{'s' * (restarts != 1)}")
    if reason in _CANNOT_START or reason.endswith("HookError"):
        return obj.error(reason, message)
    return obj.waiting(reason, message)


def _failed_pull(obj: Subject, status: Object, reason: str, message: str) -> Verdict:
    image = fields.text(status, "image")
    pulls = [event.message for event in obj.events("Failed") if "pull image" in event.message]
    why = next((each for each in reversed(pulls) if image in each), "")
    # Older kubelets give the cause only in the event while they back off.
    if reason == "ImagePullBackOff" and "ErrImagePull" not in message and why:
        message = f"{message}: {why}"
    passing = _PASSING_PULL.search(re.sub(r'"[^"]*"', "", message.replace(image, "")))
    return obj.waiting(reason, message) if passing else obj.error(reason, message)


def _unscheduled(obj: Subject) -> Verdict | None:
    scheduled = obj.condition("PodScheduled")
    if obj.text("spec.nodeName") or not scheduled.false:
        return None
    if scheduled.reason == "SchedulingGated":
        gates = [fields.text(gate, "name") for gate in obj.items("spec.schedulingGates")]
        admitted = any(each.condition("Admitted").true for each in obj.children("Workload"))
        message = f"SchedulingGated by {', '.join(gates)}"
        if obj.label(QUEUE_LABEL) and not admitted:
            obj.needs_operators_of.append(WORKLOAD)
            return obj.waiting("SchedulingGated", message)
        return obj.blocked("SchedulingGated", message)
    # The scheduler appends why preemption would not help either, which only repeats the cause.
    message = re.split(r"\.? (?:no new claims to deallocate|preemption:)", scheduled.message)[0]
    if scheduled.reason != "Unschedulable" or obj.text("status.nominatedNodeName"):
        return obj.waiting(scheduled.reason or "Pending", message)
    if obj.events("TriggeredScaleUp"):
        return obj.waiting("TriggeredScaleUp", message)
    for volume in obj.items("spec.volumes"):
        if claim := fields.text(volume, "persistentVolumeClaim.claimName"):
            obj.link(obj.find("", "PersistentVolumeClaim", claim))
    nodes = obj.every(NODE)
    hopeless = bool(nodes) and not any(could_ever_fit(obj, node) for node in nodes)
    return replace(obj.blocked("Unschedulable", message), hopeless=hopeless)


def _running(obj: Subject, statuses: list[Object]) -> Verdict:
    if not obj.text("status.phase"):
        return obj.no_status()
    mains = obj.items("status.containerStatuses")
    all_up = all(status.get("ready") is True for status in mains)
    if obj.text("status.phase") == "Running" and obj.condition("Ready").true and all_up:
        return obj.ready()
    for status in mains:
        exit = obj.memory().exits.get((obj.uid, fields.text(status, "name")))
        if exit and fields.dig(status, "state.terminated"):
            return obj.waiting(exit.reason, exit.describe())
    started = [each for each in statuses if not fields.dig(each, "state.waiting")]
    if not started:
        return _starting(obj)
    unready = [fields.text(each, "name") for each in started if each.get("ready") is not True]
    message = f"container {', '.join(unready)} is not ready" if unready else "is not ready"
    if probes := obj.events("Unhealthy"):
        message += f": {probes[-1].message.strip()}"
    verdict = obj.waiting("ContainersNotReady" if obj.word == "Running" else "PodInitializing", message)
    return replace(verdict, container=unready[0] if unready else "")


def _starting(obj: Subject) -> Verdict:
    events = obj.events(*_SETUP_FAILURES, *_PROGRESS)
    if not events:
        bound = obj.text("spec.nodeName")
        return obj.waiting("ContainerCreating", "is starting") if bound else obj.waiting("Pending")
    # Within one second the order of events is unknown, and progress comes after the failure.
    last = max(events, key=lambda event: (int(event.last), event.reason in _PROGRESS))
    if last.reason in _PROGRESS or "failed to sync" in last.message:
        return obj.waiting("Pulling" if last.reason == "Pulling" else "ContainerCreating", last.message)
    # The periodic "unmounted volumes" event names no cause; an earlier one does.
    named = [each for each in events if each.reason == last.reason and "timed out" not in each.message]
    return obj.blocked(last.reason, (named[-1] if named else last).message)
