"""What every provider is."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from .. import fields
from ..errors import Rayk8sError, SetupError
from ..fields import Object
from ..health.world import Operator
from ..kube.client import Client
from ..kube.connection import Connection
from ..settings import Settings
from ..stacks import Component
from ..waiting.lines import operator_line
from ..waiting.logs import Logs
from ..waiting.observer import Observer
from .ownership import Record


@dataclass(frozen=True)
class NodeRequest:
    name: str
    namespace: str
    #: Only what was asked for.
    capacity: Mapping[str, str]
    labels: Mapping[str, str]
    taints: Sequence[Object]


class Provider(ABC):
    name: str
    simulated = False
    #: We made the cluster: no autoscaler adds nodes, and all of it may be watched.
    ours = True
    client: Client
    observer: Observer
    logs: Logs

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.operators: dict[str, Operator] = {}
        self.kubernetes = ""
        self._closing = contextlib.ExitStack()

    @abstractmethod
    def start(self, components: Sequence[Component]) -> None:
        """Return once Kubernetes and these components have been proven to answer."""

    @abstractmethod
    def install(self, components: Sequence[Component]) -> None: ...

    def load_image(self, image: str, *, if_held: bool = False) -> None:
        if not if_held:
            raise SetupError(
                f"images cannot be loaded into an {self.name} cluster; push {image} to a registry"
            )

    def add_node(self, request: NodeRequest) -> tuple[str, Callable[[], None]]:
        """Gives the node's name, and what takes it away again."""
        raise SetupError(f"nodes cannot be added to an {self.name} cluster; use the embedded provider")

    def disconnect(self) -> None:
        self._closing.close()

    def _connect(self, connection: Connection) -> None:
        self.client = Client(connection)
        self.observer = Observer(self.client, cluster_wide=self.ours)
        self.logs = Logs(self.observer)
        for part in (self.client, self.observer, self.logs):
            self._closing.callback(part.close)

    def _observe(self, timeout: float = 30) -> None:
        version = self.client.call("GET", "/version", timeout=timeout)
        self.kubernetes = fields.text(version, "gitVersion").removeprefix("v")
        self.observer.start()

    def _depend_on(self, operator: Operator) -> None:
        """From now on, waits on the operator's kinds fail while it is down."""
        if operator.deployment:
            self.observer.follow(operator.deployment.namespace, operators_only=True)
        self.operators[operator.name] = operator
        self.observer.store.feed(operator_line(operator))


class OwnProvider(Provider):
    """One whose cluster we create, record and remove."""

    def __init__(self, settings: Settings, record: Record) -> None:
        super().__init__(settings)
        self.record = record
        self.folder = record.folder

    @abstractmethod
    def adopt(self) -> None:
        """Connect to the recorded platform. Raises unless it is healthy."""

    @abstractmethod
    def remove(self) -> None:
        """Remove whatever exists of the recorded platform, however far its creation got."""

    def _is_answering(self) -> bool:
        try:
            self.client.transport.request("GET", "/readyz", timeout=3, retry=False)
        except Rayk8sError:
            return False
        return True
