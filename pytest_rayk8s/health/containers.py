"""What keeps one container of a pod from running, or from ever running again."""

from __future__ import annotations

import re
from dataclasses import replace

from .. import fields
from ..fields import Object
from ..model import Verdict
from .clocks import on_our_clock
from .exits import failure
from .replicas import GRACE
from .subject import Subject

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ImageInspectError")
_CANNOT_START = ("InvalidImageName", "ErrImageNeverPull", "CreateContainerError", "RunContainerError")
# The kubelet has one reason for all failed pulls, so only the registry's words tell them apart.
_TRANSIENT_PULL = re.compile(
    r"time(d )?-?out|deadline exceeded|too ?many ?requests|rate.?limit|QPS exceeded|context canceled"
    r"|\b50[0234] [A-Z]|(status|code):? 50[0234]\b|Bad Gateway|Service Unavailable|Internal Server Error"
    r"|connection reset|\bEOF\b|RegistryUnavailable",
    re.I,
)
_SLOW_RUNTIME = re.compile(r"deadline ?exceeded|context canceled|is reserved|already in use", re.I)
# "No such file" alone is how `cat /tmp/ready` says "not yet".
_MISSING_PROGRAM = re.compile(
    r"command not found|executable file .*not found|sh: .*: not found|exec: \W*\S+: stat \S+ no such file"
)
#: A container's own start-up may still install what its probe calls.
_PROBE_GRACE = 20.0
#: How long the rest of a pod may take to end, and its owner to notice, after one container has.
_WINDING_UP = 30.0
_SIDECAR = re.compile(r".*(proxy|sidecar|envoy|daprd|vault-agent|fluent|filebeat|otel|otc-container).*")


def is_slow_runtime(message: str) -> bool:
    return bool(_SLOW_RUNTIME.search(message))


def cannot_run(pod: Subject, status: Object) -> Verdict | None:
    """The verdict on a container that the kubelet has tried to start, or to probe, and could not."""
    name, reason = fields.text(status, "name"), fields.text(status, "state.waiting.reason")
    if reason in ("", "ContainerCreating", "PodInitializing"):
        return _unprobeable(pod, status)
    said = fields.text(status, "state.waiting.message")
    message = f"container {name}: {reason}: {said}".removesuffix(": ")
    if reason in _PULL_FAILURES:
        return _failed_pull(pod, status, reason, message)
    if reason == "CrashLoopBackOff":
        return _crash_loop(pod, status, message)
    if is_slow_runtime(said) or "failed to sync" in said:
        return pod.waiting(reason, message)
    if reason == "CreateContainerConfigError":
        since = min((event.first for event in pod.events("Failed")), default=pod.started)
        return pod.after(since or pod.first_seen, GRACE, pod.error(reason, message))
    if reason in _CANNOT_START or reason.endswith("HookError"):
        return pod.error(reason, message)
    return pod.waiting(reason, message)


def outlived(pod: Subject) -> Verdict | None:
    """A container has ended for good while another runs on, so the pod will neither end nor be ready."""
    policy = pod.text("spec.restartPolicy")
    statuses = pod.items("status.containerStatuses")
    running = [
        fields.text(each, "name") for each in statuses if fields.dig(each, "state.running") is not None
    ]
    ended = [each for each in statuses if fields.mapping(each, "state.terminated")]
    if policy not in ("Never", "OnFailure") or not running or not ended:
        return None
    others = f"{', '.join(running)} keeps the pod alive"
    exits = [pod.memory().exits.get((pod.uid, fields.text(each, "name"))) for each in ended]
    failed = [exit for exit in exits if exit]
    if failed:
        first = min(failed, key=lambda exit: exit.finished)
        if policy != "Never":
            return None
        # No owner retries a pod that never fails.
        dead = replace(failure(first, note=f"; it is never restarted, and {others}"), retryable=False)
        return dead if first.reason == "OOMKilled" else pod.after(first.finished, _WINDING_UP, dead)
    if not all(_SIDECAR.fullmatch(name) for name in running):
        return None
    stamp = max(fields.moment(each, "state.terminated.finishedAt") for each in ended)
    done = ", ".join(fields.text(each, "name") for each in ended)
    held = pod.waiting("SidecarStillRunning", f"container {done} has finished, but {others}")
    return pod.overdue(on_our_clock(pod, stamp, watched=False), _WINDING_UP, held)


def _crash_loop(pod: Subject, status: Object, message: str) -> Verdict:
    name = fields.text(status, "name")
    exit = pod.memory().exits.get((pod.uid, name))
    if not exit:
        return replace(pod.error("CrashLoopBackOff", message), container=name, retryable=True)
    restarts = fields.number(status, "restartCount")
    reason = exit.reason if exit.reason == "OOMKilled" else "CrashLoopBackOff"
    noun = "restart" if restarts == 1 else "restarts"
    return failure(exit, reason, f"; CrashLoopBackOff after {restarts} {noun}")


def _failed_pull(pod: Subject, status: Object, reason: str, message: str) -> Verdict:
    image = fields.text(status, "image")
    pulls = [event.message for event in pod.events("Failed") if "pull image" in event.message]
    why = next((each for each in reversed(pulls) if image in each), "")
    # Older kubelets give the cause only in the event while they back off.
    if reason == "ImagePullBackOff" and "ErrImagePull" not in message and why:
        message = f"{message}: {why}"
    without_names = re.sub(r'"[^"]*"', "", message.replace(image, ""))
    if _TRANSIENT_PULL.search(without_names):
        return pod.waiting(reason, message)
    return pod.error(reason, message)


def _unprobeable(pod: Subject, status: Object) -> Verdict | None:
    """A probe that calls a program which the image lacks can never pass."""
    if status.get("ready") is True or fields.dig(status, "state.running") is None:
        return None
    name = fields.text(status, "name")
    probes = [event for event in pod.events("Unhealthy") if event.container in ("", name)]
    if not probes:
        return None
    readiness = [event for event in probes if not event.message.startswith("Liveness")]
    latest = (readiness or probes)[-1]
    if not _MISSING_PROGRAM.search(latest.message):
        return None
    message = f"container {name}: its probe calls a program that the image lacks: {latest.message.strip()}"
    return pod.after(latest.first, _PROBE_GRACE, pod.error("ProbeCannotRun", message))
