"""Taking the pods that the scheduler binds through their life, and scripting their ends."""

from __future__ import annotations

import itertools
import logging
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from .. import fields
from ..errors import BadInput, Rayk8sError, Rejected
from ..fields import Object
from ..kube.client import Client
from ..kube.watch import Watch
from ..model import NODE, POD, Key, Kind
from ..suppressing import logged
from . import obstacles
from .node import SHARED_NODE
from .pod import FAILURES, Container, SimulatedPod

logger = logging.getLogger(__name__)
_LANES = 4
_RETRY = 0.5
_STRATEGIC = {"Content-Type": "application/strategic-merge-patch+json"}


def _is_redis_clean_up(pod: SimulatedPod) -> bool:
    """KubeRay's own code, which no test would think to finish, and which holds up a cluster's deletion."""
    return fields.text(pod.object, "metadata.labels", "ray.io/node-type") == "redis-cleanup"


class Kubelet:
    def __init__(self, client: Client) -> None:
        self.pods: dict[str, SimulatedPod] = {}
        self.on_start: Callable[[SimulatedPod], None] = lambda pod: None
        self._client = client
        # All that happens to one pod happens in one lane, in order.
        self._lanes = [ThreadPoolExecutor(1, "kubelet") for _ in range(_LANES)]
        self._reporter = ThreadPoolExecutor(1, "events")
        self._addresses = itertools.count(2)
        self._reported: dict[str, set[str]] = {}

    def start(self) -> None:
        Watch(self._client, self._client.api(POD), None, self).start()

    def find(self, namespace: str, name: str) -> SimulatedPod | None:
        key = Key(POD, namespace, name)
        return next((pod for pod in reversed(list(self.pods.values())) if pod.key == key), None)

    def script(self, pod: SimulatedPod, container: str, outcome: str | int, log: str) -> None:
        """Give a container an exit code or one of FAILURES. Returns once the API server knows."""
        self._in_lane(pod, lambda: self._script(pod, pod.container(container), outcome, log)).result(30)

    def listed(self, watch: Watch, objects: list[Object], version: str) -> None:
        for uid in self.pods.keys() - {fields.text(obj, "metadata.uid") for obj in objects}:
            self._forget(uid)
        for obj in objects:
            self.changed(watch, "ADDED", obj)

    def changed(self, watch: Watch, change: str, obj: Object) -> None:
        uid = fields.text(obj, "metadata.uid")
        if change == "DELETED":
            # Its log stays for a moment, as a real container's does.
            self._later(2, lambda: self._forget(uid))
        elif fields.text(obj, "spec.nodeName"):
            if not (pod := self.pods.get(uid)):
                number = next(self._addresses)
                pod = self.pods[uid] = SimulatedPod(obj, f"10.244.{number >> 8 & 255}.{number & 255}")
                self._step(pod, self._start)
            was, pod.object = pod.object, obj
            if fields.text(obj, "metadata.deletionTimestamp"):
                if was is obj or not fields.text(was, "metadata.deletionTimestamp"):
                    self._step(pod, self._terminate)
            elif was["spec"]["containers"] != obj["spec"]["containers"]:
                self._step(pod, self._change_images)

    def connected(self, watch: Watch) -> None:
        logger.info("watching pods")

    def broken(self, watch: Watch, error: Exception) -> None:
        logger.warning("the watch on pods broke: %s", error)

    def _forget(self, uid: str) -> None:
        self.pods.pop(uid, None)
        self._reported.pop(uid, None)

    def _in_lane(self, pod: SimulatedPod, action: Callable[[], None]) -> Future[None]:
        return self._lanes[hash(pod.uid) % _LANES].submit(action)

    def _step(self, pod: SimulatedPod, step: Callable[[SimulatedPod], None]) -> None:
        def attempt() -> None:
            try:
                if pod.uid in self.pods:
                    step(pod)
            except Rayk8sError as error:
                logger.warning("%s: %s", pod.key, error)
                self._later(_RETRY, lambda: self._step(pod, step))
            except Exception:
                logger.exception("%s", pod.key)

        self._in_lane(pod, attempt)

    def _later(self, seconds: float, action: Callable[[], None]) -> None:
        timer = threading.Timer(seconds, action)
        timer.daemon = True
        timer.start()

    def _start(self, pod: SimulatedPod) -> None:
        if pod.ending:
            return
        if not pod.started and not self._has_node(pod):
            # No kubelet would ever hear of it, so it gets no status.
            self._later(_RETRY, lambda: self._step(pod, self._start))
            return
        if not pod.started and not self._try_containers(pod):
            self._later(_RETRY, lambda: self._step(pod, self._start))
        self._write(pod)
        if pod.started and _is_redis_clean_up(pod):
            self._end_run(pod, pod.container(), 0, "", "")
            self._write(pod)

    def _has_node(self, pod: SimulatedPod) -> bool:
        name = fields.text(pod.object, "spec.nodeName")
        return name == SHARED_NODE or bool(self._client.find(Key(NODE, "", name)))

    def _try_containers(self, pod: SimulatedPod) -> bool:
        def lookup(kind: str, name: str) -> Object | None:
            return self._client.find(Key(Kind("", kind), pod.key.namespace, name))

        if lack := obstacles.missing_mount(pod.object, lookup):
            self._warn_once(pod, "FailedMount", lack, None)
            return False
        for container in [*pod.inits, *pod.containers]:
            if obstacle := obstacles.cannot_create(container.spec, pod.object, lookup):
                container.hold(*obstacle)
                self._warn_once(pod, "Failed", f"Error: {obstacle[1]}", container)
                return False
        for container in [*pod.inits, *pod.containers]:
            pod.start(container)
        pod.started = True
        self.on_start(pod)
        return True

    def _warn_once(self, pod: SimulatedPod, reason: str, message: str, container: Container | None) -> None:
        if message not in (reported := self._reported.setdefault(pod.uid, set())):
            reported.add(message)
            pod.events.append(("Warning", reason, message, container))

    def _change_images(self, pod: SimulatedPod) -> None:
        for container, spec in zip(pod.containers, fields.items(pod.object, "spec.containers"), strict=True):
            changed, container.spec = container.image != spec.get("image"), spec
            if changed and pod.started and pod.phase == "Running":
                pod.start(container)
        self._write(pod)

    def _terminate(self, pod: SimulatedPod) -> None:
        if pod.phase in ("Pending", "Running") or pod.ending:
            pod.stop(0 if fields.text(pod.object, "spec.restartPolicy") == "Always" else 143)
            self._write(pod)
        self._client.delete(pod.key, uid=pod.uid, grace=0)

    def _script(self, pod: SimulatedPod, container: Container, outcome: str | int, log: str) -> None:
        if isinstance(outcome, str) and outcome not in FAILURES:
            raise BadInput(f"a pod cannot fail with {outcome!r}; choose from {', '.join(FAILURES)}")
        if pod.ending or pod.phase in ("Succeeded", "Failed"):
            raise BadInput(f"{pod.key} has already ended")
        if not pod.started or container.runs_to_completion:
            raise BadInput(f"container {container.name} of {pod.key} is not running")
        if outcome == "Evicted":
            container.log += log
            pod.evict()
        elif outcome == "ImagePullBackOff":
            pod.fail_pull(container, log)
        else:
            code = outcome if isinstance(outcome, int) else 137 if outcome == "OOMKilled" else 1
            self._end_run(pod, container, code, "OOMKilled" if outcome == "OOMKilled" else "", log)
            if pod.restarts_after(code):
                self._write(pod)
                pod.start(container)
                if outcome == "CrashLoopBackOff":
                    self._end_run(pod, container, code, "", log)
                    pod.back_off(container)
        self._write(pod)

    def _end_run(self, pod: SimulatedPod, container: Container, code: int, reason: str, log: str) -> None:
        if not container.running:
            pod.start(container)
        container.exit(code, reason, log)

    def _write(self, pod: SimulatedPod) -> None:
        body = {"metadata": {"uid": pod.uid}, "status": pod.status()}
        try:
            path = self._client.path(pod.key, "status")
            self._client.transport.request("PATCH", path, body=body, headers=_STRATEGIC)
        except Rejected as refusal:
            if refusal.status != 404 and "uid" not in str(refusal).lower():
                raise
        events, pod.events = pod.events, []
        for event in events:
            self._reporter.submit(self._report, pod, fields.format_time(time.time()), *event)

    def _report(
        self, pod: SimulatedPod, now: str, type: str, reason: str, message: str, container: Container | None
    ) -> None:
        about = {"apiVersion": "v1", "kind": "Pod", "name": pod.key.name, "namespace": pod.key.namespace}
        if container:
            about["fieldPath"] = f"spec.{'initC' if container.is_init else 'c'}ontainers{{{container.name}}}"
        event = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": f"{pod.key.name[:200]}.{time.time_ns():x}", "namespace": pod.key.namespace},
            "involvedObject": about | {"uid": pod.uid},
            "source": {"component": "kubelet", "host": fields.text(pod.object, "spec.nodeName")},
            "type": type,
            "reason": reason,
            "message": message,
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        # A namespace that is going takes no more events.
        with logged(f"record an event of {pod.key}", Rayk8sError):
            self._client.create(event, retry=False)
