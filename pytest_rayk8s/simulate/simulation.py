"""The simulator's parts, and what a test may ask of them."""

from __future__ import annotations

from collections.abc import Callable

from ..errors import BadInput
from ..fields import Object
from ..kube.client import Client
from .heads import Heads
from .kubelet import Kubelet
from .pod import SimulatedPod
from .volumes import Provisioner


class Simulation:
    def __init__(self, client: Client) -> None:
        self.kubelet = Kubelet(client)
        self.heads = Heads(client, self.kubelet)
        self._provisioner = Provisioner(client)
        #: By the name under which the daemon serves it.
        self.actions: dict[str, Callable[..., Object | None]] = {
            "pod": self._end_container,
            "probe": self._set_probe,
            "hold": self.kubelet.hold,
            "release": self.kubelet.release,
            "node": self.kubelet.set_node,
            "job": self.heads.end_job,
            "job-log": self._job_log,
            "applications": self.heads.fail_applications,
        }

    def start(self) -> None:
        self.kubelet.start()
        self._provisioner.start()

    def _end_container(self, uid: str, container: str, outcome: str | int, log: str) -> None:
        self.kubelet.script(self._pod(uid), container, outcome, log)

    def _set_probe(self, uid: str, container: str, passes: bool, message: str) -> None:
        self.kubelet.set_probe(self._pod(uid), container, passes, message)

    def _job_log(self, namespace: str, id: str) -> Object:
        return {"log": self.heads.job_log(namespace, id)}

    def _pod(self, uid: str) -> SimulatedPod:
        pod = self.kubelet.pods.get(uid)
        if not pod:
            raise BadInput("the pod is not on a node")
        return pod
