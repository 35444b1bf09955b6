"""The daemon's isolated operators, and the way from a Service's name to one of them."""

from __future__ import annotations

import socket

from .... import fields
from ....fields import Object
from ....kube.client import Client
from ....kube.connection import Connection
from ....model import Key, Kind
from ..supervisor import Supervisor
from .pod import OperatorPod
from .request import PodRequest


class OperatorPods:
    def __init__(self, supervisor: Supervisor, server: str) -> None:
        self._supervisor = supervisor
        self._client = Client(Connection.in_folder(server, supervisor.folder))
        self._pods: dict[str, OperatorPod] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._pods

    def start(self, request: Object) -> None:
        """In place of any operator of that name."""
        self._start(PodRequest(**request))

    def start_again(self, name: str) -> None:
        """As a new pod, which reads its ConfigMaps and Secrets afresh."""
        self._start(self._pods[name].request)

    def stop(self, name: str) -> None:
        self._pods[name].stop()

    def forget(self, name: str) -> None:
        self._pods.pop(name).stop()

    def problem_of(self, name: str, webhooks: list[str]) -> str:
        """Empty once its probe passes and each of these `host:port` takes a connection."""
        try:
            self._pods[name].check_probe()
        except OSError as error:
            return f"its probe fails: {error}"
        for address in webhooks:
            try:
                self.connect(address).close()
            except OSError as error:
                return f"its webhook at {address} does not answer: {error}"
        return ""

    def connect(self, address: str) -> socket.socket:
        """To `service.namespace.svc:port`. Raises `OSError` unless an operator answers there."""
        host, _, port = address.rpartition(":")
        name, _, rest = host.partition(".")
        namespace, _, domain = rest.partition(".")
        is_service = domain in ("svc", "svc.cluster.local")
        service = self._client.find(Key(Kind("", "Service"), namespace, name)) if is_service else None
        if not service:
            raise ConnectionError("there is no such Service")
        ports = [each for each in fields.items(service, "spec.ports") if str(each["port"]) == port]
        for pod in list(self._pods.values()):
            if ports and pod.is_behind(service):
                return pod.connect(ports[0]["targetPort"])
        raise ConnectionError("no operator is behind that port of the Service")

    def _start(self, request: PodRequest) -> None:
        if request.name in self._pods:
            self.stop(request.name)
        pod = OperatorPod(request, self._client, self._supervisor)
        self._pods[request.name] = pod
        pod.start()
