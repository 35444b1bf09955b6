"""Telling the API server of a simulated pod's status and events."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor

from .. import fields
from ..errors import Rayk8sError, Rejected
from ..kube.client import Client
from ..suppressing import logged
from .pod import PodEvent, SimulatedPod

_STRATEGIC = {"Content-Type": "application/strategic-merge-patch+json"}


class Reporter:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._events = ThreadPoolExecutor(1, "events")

    def write(self, pod: SimulatedPod) -> None:
        """Store a pod's status now, and post its events in the background."""
        body = {"metadata": {"uid": pod.uid}, "status": pod.status()}
        try:
            path = self._client.path(pod.key, "status")
            self._client.transport.request("PATCH", path, body=body, headers=_STRATEGIC)
        except Rejected as refusal:
            if refusal.status != 404 and "uid" not in str(refusal).lower():
                raise
        events, pod.events = pod.events, []
        for event in events:
            self._events.submit(self._report, pod, event, fields.format_time(time.time()))

    def _report(self, pod: SimulatedPod, event: PodEvent, now: str) -> None:
        about = {"apiVersion": "v1", "kind": "Pod", "name": pod.key.name, "namespace": pod.key.namespace}
        if event.container:
            field = "initContainers" if event.container.is_init else "containers"
            about["fieldPath"] = f"spec.{field}{{{event.container.name}}}"
        manifest = {
            "apiVersion": "v1",
            "kind": "Event",
            "metadata": {"name": f"{pod.key.name[:200]}.{time.time_ns():x}", "namespace": pod.key.namespace},
            "involvedObject": about | {"uid": pod.uid},
            "source": {"component": "kubelet", "host": pod.node},
            "type": event.type,
            "reason": event.reason,
            "message": event.message,
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        }
        # A namespace that is going takes no more events.
        with logged(f"record an event of {pod.key}", Rayk8sError):
            self._client.create(manifest, retry=False)
