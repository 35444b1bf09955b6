"""A sandbox's side of the binding to codeflare-sdk."""

from __future__ import annotations

import inspect

from .. import build, fields
from ..errors import BadInput
from ..fields import Object
from ..integrations import sdk
from ..integrations.sdk_requests import Requests
from ..model import RAY_CLUSTER, Key
from ..waiting.offline import split_target
from .cluster import Cluster
from .images import prepare_images
from .kinds import handle_for
from .scope import Scope

_SDK_IMAGES = ("quay.io/modh/ray", "quay.io/rhoai/ray")
# The fields of every version; each takes those that it has.
_SMALL: Object = {"num_workers": 1, "head_cpus": "250m", "head_memory": "3G"}
_SMALL |= {"min_cpus": "100m", "max_cpus": "1", "min_memory": "256M", "max_memory": "3G"}
_SMALL_SINCE_0_17: Object = {"num_workers": 1}
for _role in ("head", "worker"):
    _SMALL_SINCE_0_17 |= {f"{_role}_cpu_requests": "100m", f"{_role}_cpu_limits": "2"}
    _SMALL_SINCE_0_17 |= {f"{_role}_memory_requests": "512M", f"{_role}_memory_limits": "3G"}
_SMALL_SINCE_0_17["head_memory_limits"] = "5G"


class _Host:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._urls: dict[str, str] = {}

    def prepare(self, obj: Object) -> None:
        self._scope.redactor.learn(obj)
        self._adjust_containers(obj)
        prepare_images(self._scope, obj)

    def made(self, obj: Object) -> None:
        """The server has answered 201. It does that for reviews too, which are not stored."""
        scope = self._scope
        if scope.made and fields.text(obj, "metadata.uid"):
            scope.guard.add(Key.of(obj), scope.guard.opened_at)
            scope.made.note(obj, created=True)

    def check_queue(self, name: str) -> None:
        client = self._scope.provider.client
        queues, _ = client.list_all(client.api_named("LocalQueue"), self._scope.namespace)
        names = [Key.of(queue).name for queue in queues]
        if name not in names:
            raise BadInput(f"there is no LocalQueue {name!r}; this sandbox has: {', '.join(names) or 'none'}")

    def check_job_client(self) -> None:
        self._scope.need_containers("submit a job to Ray")

    def has_dashboard(self, cluster: str) -> bool | None:
        if not self._head_uid(cluster):
            return False
        return True if self._scope.is_simulated else None

    def dashboard_url(self, cluster: str) -> str:
        uid = self._head_uid(cluster)
        if self._scope.is_simulated or not uid:
            return "Dashboard not available: no real head is up"
        if uid not in self._urls:
            self._urls[uid] = Cluster(self._scope, self._scope.client.get(self._key(cluster))).forward().url
        return self._urls[uid]

    def _key(self, cluster: str) -> Key:
        return Key(RAY_CLUSTER, self._scope.namespace, cluster)

    def _head_uid(self, cluster: str) -> str:
        head = self._scope.live_head(self._key(cluster))
        return head.uid if head else ""

    def _adjust_containers(self, obj: Object) -> None:
        provider = self._scope.provider
        for part in fields.nested(obj):
            if fields.text(part, "image").startswith(_SDK_IMAGES) and "ray" in provider.settings.images:
                part["image"] = build.default_ray_image()
            # A side-loaded image is no use to a pod that always pulls.
            if part.get("imagePullPolicy") == "Always" and provider.capabilities.is_ours:
                part["imagePullPolicy"] = "IfNotPresent"


def bind_sdk(scope: Scope) -> sdk.Binding:
    host, transport = _Host(scope), scope.client.transport
    requests = Requests(scope.namespace, host.prepare, host.made)
    return scope.closing.enter_context(
        sdk.Binding(transport.connection, transport.impersonate, requests, host)
    )


def sdk_cluster(scope: Scope, binding: sdk.Binding, wrapping: str, config: Object) -> Cluster:
    known = inspect.signature(binding.sdk.ClusterConfiguration).parameters
    usual = dict(_SMALL_SINCE_0_17 if "worker_cpu_requests" in known else _SMALL)
    usual |= {"name": build.unique("sdk"), "image": build.default_ray_image()}
    if wrapping in ("appwrapper", "mcad") and wrapping in known:
        usual[wrapping] = True
    for name in [name for name in usual if name.endswith("_requests") and name in config]:
        # A larger request must not exceed the small limit.
        limit = name.replace("_requests", "_limits")
        if _size(name, config[name]) > _size(limit, usual[limit]):
            usual[limit] = config[name]
    with sdk.quietly():
        made = binding.sdk.Cluster(binding.sdk.ClusterConfiguration(**usual | config))
    (getattr(made, "apply", None) or made.up)()
    kind, name = split_target(sdk.target_of(made))
    cluster = handle_for(
        scope, scope.client.get(Key(scope.client.api_named(kind).kind, scope.namespace, name))
    )
    assert isinstance(cluster, Cluster), "the SDK wraps exactly one RayCluster"
    cluster.sdk = made
    return cluster.wait_ready()


def _size(field: str, amount: int | str) -> float:
    """To the SDK, a plain number of memory is gigabytes."""
    if isinstance(amount, int) and "memory" in field:
        return amount * 1e9
    return fields.quantity(amount) or 0
