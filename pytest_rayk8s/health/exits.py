"""Container exits, remembered for longer than their pods show them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .. import fields
from ..fields import Object
from ..model import Crash, Ref, Verdict
from .clocks import on_our_clock
from .digest import LogEnding, summarize
from .entry import Entry
from .groups import group_of, leads
from .ranks import torch_rank_of

RECENT = 600.0
#: How long an exit's log may take to arrive, and the exit of the peer that a victim has lost.
_LOG_DELAY = 1.0
_PEER_DELAY = 5.0
_CANNOT_START = ("StartError", "ContainerCannotRun")


@dataclass
class Exit:
    """How often one container has exited, and how it did so last."""

    pod: Ref
    group: str
    container: str
    count: int
    code: int
    reason: str
    message: str
    memory_limit: str
    #: By our clock, whatever the node's says.
    finished: float
    seen: float
    forgiven: int = 0
    liveness: bool = False
    leads: bool = False
    #: How long that run had lasted.
    lasted: float = 0.0
    #: We saw it happen.
    watched: bool = False
    log_ending: LogEnding | None = None
    #: Its pod's, in a PyTorch job.
    rank: int | None = None

    @property
    def crash(self) -> Crash:
        exception, is_victim = self.log_ending or ("", False)
        unsure_until = 0.0
        if self.watched and self.reason == "Error" and (is_victim or not self.log_ending):
            unsure_until = self.seen + (_PEER_DELAY if is_victim else _LOG_DELAY)
        return Crash(is_victim, self.finished, self.seen, exception, unsure_until)

    @property
    def came_with_node_restart(self) -> bool:
        """This is what containerd says of a container that it no longer finds when it starts."""
        return (self.code, self.reason) == (255, "Unknown")

    @property
    def counted(self) -> int:
        return self.count - self.forgiven

    def describe(self) -> str:
        parts = [f"exit code {self.code}"]
        if self.reason == "OOMKilled":
            parts = ["OOMKilled", *parts, f"limit {self.memory_limit or 'not set'}"]
        elif self.reason in _CANNOT_START:
            parts = [self.reason, *parts, self.message]
        elif self.liveness:
            parts.append("killed after its liveness probe failed")
        elif self.log_ending and self.log_ending.exception:
            parts.append(f"after {self.log_ending.exception}")
        elif self.message.strip():
            # Its termination message.
            parts.append(summarize(self.message))
        place = "" if self.rank is None else f" (node rank {self.rank})"
        return f"container {self.container}{place}: {', '.join(filter(None, parts))}"


def disrupted(pod: Entry) -> bool:
    return pod.text("status.reason") == "Evicted" or pod.condition("DisruptionTarget").true


def exits_shown(pod: Entry, *, watched: bool) -> Iterator[Exit]:
    """The exits in a pod's status that count against it. It is `watched` if we have seen it before."""
    statuses = pod.items("status.containerStatuses")
    for section, listed in (
        ("spec.initContainers", pod.items("status.initContainerStatuses")),
        ("spec.containers", statuses),
    ):
        for status in listed:
            current = fields.mapping(status, "state.terminated")
            previous = fields.mapping(status, "lastState.terminated")
            if not (current or previous) or pod.terminating or disrupted(pod):
                continue
            name = fields.text(status, "name")
            spec = next((item for item in pod.items(section) if item.get("name") == name), {})
            sidecar = spec.get("restartPolicy") == "Always"
            if sidecar and _is_winding_up(pod):
                continue
            forever = sidecar or (
                section == "spec.containers" and pod.text("spec.restartPolicy") in ("", "Always")
            )
            restarts = fields.number(status, "restartCount")
            if current and (forever or fields.number(current, "exitCode")):
                yield _exit(pod, spec, name, current, restarts + 1, watched)
            elif previous and (forever or fields.number(previous, "exitCode")):
                # The count goes up only when the next run starts.
                backing_off = fields.text(status, "state.waiting.reason") not in ("", "ContainerCreating")
                yield _exit(pod, spec, name, previous, max(1, restarts + backing_off), watched)


def _is_winding_up(pod: Entry) -> bool:
    """Whether the kubelet has begun to stop the pod's sidecars, since its work has ended or cannot begin."""
    statuses = pod.items("status.containerStatuses")
    all_ended = bool(statuses) and all(fields.dig(main, "state.terminated") for main in statuses)
    return all_ended or pod.text("status.phase") in ("Failed", "Succeeded")


def _exit(pod: Entry, spec: Object, container: str, ended: Object, count: int, watched: bool) -> Exit:
    started, finished = fields.moment(ended, "startedAt"), fields.moment(ended, "finishedAt")
    return Exit(
        pod=Ref.to(pod.key, pod.uid),
        group=group_of(pod),
        container=container,
        count=count,
        code=fields.number(ended, "exitCode"),
        reason=fields.text(ended, "reason") or "Error",
        message=fields.text(ended, "message"),
        memory_limit=fields.text(spec, "resources.limits.memory"),
        finished=on_our_clock(pod, finished, watched=watched),
        lasted=finished - started if started and finished else 0.0,
        watched=watched,
        seen=pod.seen,
        leads=leads(pod),
        rank=torch_rank_of(pod.object),
    )


def failure(exit: Exit, reason: str = "", note: str = "") -> Verdict:
    """The error that an exit is, with its pod as the culprit."""
    return Verdict(
        "error",
        reason or exit.reason,
        exit.describe() + note,
        exit.pod,
        (exit.pod,),
        container=exit.container,
        retryable=exit.reason not in _CANNOT_START,
        leads=exit.leads,
        crash=exit.crash,
    )


def origin_of(exits: Iterable[Exit]) -> Exit:
    """The latest exit or, if others ran beside it, the one among them that failed first."""
    ordered = sorted(exits, key=lambda exit: (exit.finished, exit.seen))
    latest = ordered[-1]
    beside = [exit for exit in ordered if exit is latest or exit.finished > latest.finished - latest.lasted]
    return min(beside, key=lambda exit: exit.crash.is_victim)


def judge_exits(exits: Iterable[Exit], now: float) -> Verdict | None:
    """The error that these exits add up to, if they do."""
    counted = sorted((exit for exit in exits if exit.counted > 0), key=lambda exit: exit.finished)
    if not counted or now - counted[-1].finished >= RECENT:
        return None
    for exit in reversed(counted):
        if exit.reason in ("OOMKilled", *_CANNOT_START) and now - exit.finished < RECENT:
            return failure(exit)
    total = sum(exit.counted for exit in counted)
    if total < 2:
        return None
    pods = len({exit.pod.uid for exit in counted})
    across = f" across {pods} pods" if pods > 1 else ""
    # The kubelet will call it this too, but 10 to 30 s from now, and never if the pods are replaced.
    return failure(origin_of(counted), "CrashLoopBackOff", f"; it keeps restarting, {total} exits{across}")
