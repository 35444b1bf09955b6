"""Running the real wait on a snapshot or a recording, without sleeping."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby

from .. import fields
from ..errors import BadInput
from ..fields import Object
from ..model import Key, Verdict, names_kind
from .machine import Outcome, Wait
from .spec import WaitSpec
from .tracker import Tracker


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    spec: WaitSpec
    tracker: Tracker
    #: Seconds into the wait, target and verdict, for each change of state.
    changes: list[tuple[float, Key, Verdict]]


def split_target(target: str) -> tuple[str, str]:
    kind, _, name = target.partition("/")
    if not kind or not name or "/" in name:
        raise BadInput(f"a target is written Kind/name, not {target!r}")
    return kind, name


def resolve(target: str, objects: Iterable[Object], namespace: str | None) -> Key:
    kind, name = split_target(target)
    keys = {Key.of(obj) for obj in objects}
    keys = {key for key in keys if namespace is None or key.namespace in (namespace, "")}
    alike = sorted(key for key in keys if names_kind(kind, key.kind))
    found = [key for key in alike if key.name == name] or [key for key in alike if key.name == name.lower()]
    if len(found) == 1:
        return found[0]
    if found:
        places = ", ".join(f"{key.kind.name}.{key.kind.group} in {key.namespace!r}" for key in found)
        raise BadInput(f"{target} could be {places}; add -n NAMESPACE or the kind's group")
    there = f"; it has {', '.join(map(str, alike[:10]))}" if alike else ""
    raise BadInput(f"the input has no {target}{there}")


def newest_time(objects: Iterable[Object]) -> float:
    """The latest moment that a snapshot tells of. A deletion's deadline lies ahead, and does not count."""
    stamps: set[object] = set()
    for obj in objects:
        stamps.update(fields.text(obj, path) for path in _STAMPS)
        pending = [obj.get("status")]
        while pending:
            value = pending.pop()
            for name, item in value.items() if type(value) is dict else ():
                if name in _TIMELESS:
                    continue
                if (kind := type(item)) is dict:
                    pending.append(item)
                elif kind is list:
                    pending += item
                elif kind is str and name.endswith(("Time", "At", "Updated", "Timestamp")):
                    stamps.add(item)
    return max((fields.parse_time(str(stamp)) for stamp in stamps), default=0.0)


# The first lies ahead, and the others are most of a pod's status.
_TIMELESS = {"requeueAt", "type", "reason", "name", "image", "imageID", "containerID", "resources", "user"}
_TIMELESS |= {
    "allocatedResources",
    "volumeMounts",
    "podIPs",
    "hostIPs",
    "observedGeneration",
    "lastProbeTime",
}
_STAMPS = ("metadata.creationTimestamp", "lastTimestamp", "eventTime", "series.lastObservedTime")


def explain(objects: list[Object], target: str | None, namespace: str | None, at: float | None) -> Result:
    """The verdict at one moment."""
    now = newest_time(objects) if at is None else at
    tracker = Tracker()
    for obj in objects:
        tracker.world.put(obj, now)
    spec = WaitSpec(namespace, (resolve(target, objects, namespace),) if target else (), idle_period=0)
    return at_a_glance(spec, tracker, now)


def at_a_glance(spec: WaitSpec, tracker: Tracker, now: float) -> Result:
    tracker.judge.advance(now)
    wait = Wait(replace(spec, idle_period=0, timeout=0, raise_on_blocked=True), tracker, now)
    return Result(wait.failure or wait.success(now), spec, tracker, [])


def replay(
    lines: list[Object],
    target: str | None,
    namespace: str | None,
    goal: str | None,
    idle_period: float | None,
) -> Result:
    """The wait that a timeline records or, given a target of its own, one from the timeline's start."""
    recorded = _recorded_wait(lines)
    spec = WaitSpec.from_json(recorded) if recorded else WaitSpec(namespace, timeout=None)
    if target:
        key = resolve(target, (fields.mapping(line, "object") for line in lines), namespace)
        if key not in spec.targets:
            recorded = None
            spec = WaitSpec(
                key.namespace, timeout=None, idle_period=spec.idle_period, fixed_nodes=spec.fixed_nodes
            )
        spec = replace(spec, targets=(key,))
    if goal:
        spec = replace(spec, goal=goal, by_predicate=False)
    if idle_period is not None:
        spec = replace(spec, idle_period=idle_period)

    tracker = Tracker()
    wait: Wait | None = None
    now = 0.0
    for time, batch in groupby(lines, key=lambda line: float(line["time"])):
        while wait and not _ended(wait, now) and (due := max(wait.next_due, now)) < time:
            now = due
            wait.observe(now, tracker.update(now))
        if wait and _ended(wait, now):
            break
        now, begins = time, recorded is None
        for line in batch:
            tracker.feed(line, now)
            begins = begins or line is recorded
        changed = tracker.update(now)
        if wait:
            wait.observe(now, changed)
        elif begins:
            wait = Wait(spec, tracker, now)
    assert wait, "the recorded wait is one of the lines"
    _add_later_logs(tracker, lines, now)
    outcome = wait.failure or (
        wait.success(now) if wait.met_at <= now else Outcome("timeout", wait.pending(), now - wait.started)
    )
    return Result(
        outcome, spec, tracker, [(time - wait.started, key, seen) for time, key, seen in wait.changes]
    )


def _ended(wait: Wait, now: float) -> bool:
    return bool(wait.failure) or wait.met_at <= now


def _recorded_wait(lines: list[Object]) -> Object | None:
    """The wait that the header names, which is the one that failed, or else the last."""
    waits = [line for line in lines if line["type"] == "WAIT"]
    named = next((line.get("wait") for line in lines if line["type"] == "HEADER"), None)
    return next((line for line in waits if line.get("id") == named), waits[-1] if waits else None)


def _add_later_logs(tracker: Tracker, lines: list[Object], now: float) -> None:
    """The log of a crash is fetched after it, and so is recorded after the wait has ended."""
    for line in reversed(lines):
        if line["type"] == "LOG" and line["time"] >= now:
            tracker.feed(line, now)
