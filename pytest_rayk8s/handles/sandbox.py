"""One namespace, and all that a test does in it."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from .. import build, fields
from ..errors import BadInput
from ..fields import Object
from ..files.objects import Manifest, load
from ..integrations import sdk
from ..model import NODE, QUEUE_LABEL, Key, kind_of
from ..providers.base import NodeRequest
from ..stacks.install import in_order, until
from ..waiting.offline import split_target
from . import furnishing
from .applying import apply
from .cluster import Cluster
from .juju import JujuModel
from .kinds import handle_for
from .resource import Resource
from .scope import Scope
from .sdk import bind_sdk, sdk_cluster

if TYPE_CHECKING:
    from .platform import Platform

#: A handle, "Kind/name", a manifest's dict, or a Cluster or RayJob of codeflare-sdk.
Target = Any


class Sandbox:
    """A namespace. As a context manager it cleans up, and raises errors that nothing waited for."""

    def __init__(self, platform: Platform, scope: Scope) -> None:
        self.platform = platform
        self._scope = scope
        self._usual_queue: list[Resource] = []
        self._sdk: sdk.Binding | None = None

    def __repr__(self) -> str:
        return f"<Sandbox {self.namespace}>"

    def __enter__(self) -> Sandbox:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        try:
            if not kind:
                self._scope.raise_unheard()
        finally:
            self.close()

    def close(self) -> None:
        """Begin to remove what was made here. It does not wait for anything to go."""
        self.platform._close_sandbox(self)

    @property
    def namespace(self) -> str:
        return self._scope.namespace

    def apply(self, manifest: Manifest, *, force: bool = False, recreate: bool = False) -> Any:
        """Apply one object on the server's side, and give its `Cluster`, `Job`, `Pod` or `Resource`.

        `force` takes over fields that someone else manages. `recreate` first deletes any object of that name.

        >>> cluster = rayk8s.apply("deploy/raycluster.yaml").wait_ready()
        """
        objects = load(manifest)
        if len(objects) != 1:
            raise BadInput(f"apply takes one object, and this holds {len(objects)}; apply_all takes several")
        return self.apply_all(objects, force=force, recreate=recreate)[0]

    def apply_all(
        self, manifests: Manifest | Iterable[Manifest], *, force: bool = False, recreate: bool = False
    ) -> list[Any]:
        """Apply a list, a file of several documents or a folder: CRDs first, handles in the given order."""
        if not (objects := load(manifests)):
            raise BadInput("there is no object in this to apply")
        stored = {
            id(obj): apply(self._scope, obj, force=force, recreate=recreate) for obj in in_order(objects)
        }
        return [handle_for(self._scope, stored[id(obj)]) for obj in objects]

    def wrap(self, obj: Object, queue: Resource | str | None = None) -> Object:
        """The object as this stack wants it: as it is, in a queue, or in the right kind of AppWrapper.

        >>> rayk8s.apply(rayk8s.wrap(build.ray_job()))
        """
        wrapping, wrapped = self.platform._lease.stack.wrapping, copy.deepcopy(obj)
        if wrapping == "nothing" or obj.get("kind") == "AppWrapper":
            return wrapped
        if wrapping == "mcad":
            wrapper = build.appwrapper(obj, api="v1beta1")
            # MCAD's group before v1.34.1.
            if kind_of(wrapper) not in self._scope.client.apis():
                wrapper["apiVersion"] = "mcad.ibm.com/v1beta1"
            return wrapper
        queue = queue or fields.text(obj, "metadata.labels", QUEUE_LABEL) or self._shared_queue()
        if wrapping == "appwrapper":
            return build.appwrapper(obj, queue=queue)
        wrapped.setdefault("metadata", {}).setdefault("labels", {})[QUEUE_LABEL] = getattr(
            queue, "name", queue
        )
        if obj.get("kind") == "RayJob":
            # Kueue refuses a job whose cluster would outlive it.
            wrapped["spec"]["shutdownAfterJobFinishes"] = True
        return wrapped

    def get(self, kind: str, name: str) -> Any:
        """The handle on an object that exists. The kind is written as for kubectl."""
        return handle_for(self._scope, self._scope.client.get(self._key_of(f"{kind}/{name}")))

    def wait_for_idle(
        self,
        *targets: Target,
        status: str = "ready",
        timeout: float | None = 600,
        idle_period: float | None = None,
        raise_on_error: bool = True,
        raise_on_blocked: bool = False,
        blocked_after: float | None = 30,
        wait_for_exact_units: int | None = None,
    ) -> None:
        """Wait until the targets, or with none the whole namespace, have held `status` for `idle_period`.

        An error anywhere under them raises `WorkloadError` at once.
        """
        self._scope.wait(
            self._keys_of(targets),
            goal=status,
            timeout=timeout,
            idle_period=idle_period,
            raise_on_error=raise_on_error,
            raise_on_blocked=raise_on_blocked,
            blocked_after=blocked_after,
            exact_units=wait_for_exact_units,
        )

    def tolerate(
        self, *targets: Target, reasons: Iterable[str] = ()
    ) -> contextlib.AbstractContextManager[None]:
        """Expect errors under the targets, or anywhere here, until they have recovered after the block.

        >>> with rayk8s.tolerate(cluster, reasons=["OOMKilled"]):
        ...     cluster.head.fail("OOMKilled")
        """
        return self._scope.tolerating(
            self._keys_of(targets), [reasons] if isinstance(reasons, str) else reasons
        )

    def queue(
        self,
        *,
        cpu: build.Amount | None = None,
        memory: build.Amount | None = None,
        gpus: int | None = None,
        node_labels: Mapping[str, str] | None = None,
    ) -> Resource:
        """A Kueue LocalQueue with a quota and flavor of its own. What is not given is not limited."""
        queue = self._make_queue(furnishing.capacity(cpu, memory, gpus), node_labels)
        return queue.wait_ready(idle_period=0, timeout=60)

    def node(
        self,
        *,
        cpu: build.Amount | None = None,
        memory: build.Amount | None = None,
        gpus: int | None = None,
        labels: Mapping[str, str] | None = None,
        taints: Iterable[furnishing.Taint] | Mapping[str, str] = (),
    ) -> Resource:
        """Add a simulated node, by default of 8 CPUs and 32Gi. Later pods use only this sandbox's nodes.

        >>> rayk8s.node(gpus=8, labels={"accelerator": "a100"}, taints=["gpu=true:NoSchedule"])
        """
        room = furnishing.capacity(cpu, memory, gpus)
        request = NodeRequest(
            build.unique("node"), self.namespace, room, labels or {}, furnishing.taints(taints)
        )
        name, remove = self._scope.provider.add_node(request)
        self._scope.removals.append(remove)
        return Resource(self._scope, self._scope.client.get(Key(NODE, "", name)))

    def user(self, name: str, can: furnishing.Rights = ()) -> Sandbox:
        """This sandbox, acting as someone with only these rights in it. Waits still see everything.

        >>> alice = rayk8s.user("alice", can=["appwrappers", "get list pods"])
        """
        admin = self._scope.provider.client
        role, binding = furnishing.role_objects(admin, name, can)
        self.apply_all([role, binding])
        client = self._scope.closing.enter_context(contextlib.closing(admin.acting_as(name)))
        if role["rules"]:
            # The API server's authorizer learns of a binding a moment after it is stored.
            allowed = partial(furnishing.may, client, self.namespace, role["rules"][0])
            until(allowed, 10, lambda: f"the rights of {name} are still not in effect")
        theirs = copy.copy(self)
        theirs._scope, theirs._sdk = dataclasses.replace(self._scope, client=client), None
        return theirs

    def sdk_cluster(self, /, **config: Any) -> Cluster:
        """A ready cluster from these `ClusterConfiguration` fields. Its `.sdk` is codeflare-sdk's object."""
        wrapping = self.platform._lease.stack.wrapping
        if wrapping in ("queue", "appwrapper"):
            queue = config.get("local_queue") or self._shared_queue()
            config["local_queue"] = getattr(queue, "name", queue)
        return sdk_cluster(self._scope, self._bind_sdk(), wrapping, config)

    def juju(self, model: Any) -> JujuModel:
        """Attach a Juju model on this platform, by name or as a `jubilant.Juju`."""
        return JujuModel(self.platform._borrow(JujuModel.namespace_of(model), self._scope), model)

    def _bind_sdk(self) -> sdk.Binding:
        self._sdk = self._sdk or bind_sdk(self._scope)
        return self._sdk

    def _shared_queue(self) -> Resource:
        if not self._usual_queue:
            # Not waited for: Kueue admits through a queue seconds before it writes that queue's status.
            self._usual_queue.append(self._make_queue({}, None))
        return self._usual_queue[0]

    def _make_queue(self, quotas: dict[str, str], node_labels: Mapping[str, str] | None) -> Resource:
        quotas = furnishing.capacity(100_000, "1Pi", 100_000) | quotas
        objects = furnishing.queue_objects(self._scope.client, self.namespace, quotas, node_labels)
        queue: Resource = self.apply_all(objects)[-1]
        return queue

    def _keys_of(self, targets: Iterable[Target]) -> list[Key]:
        flat = [
            each for target in targets for each in (target if isinstance(target, (list, tuple)) else [target])
        ]
        if targets and not flat:
            raise BadInput("the list of targets is empty; pass none to cover the whole namespace")
        return [self._key_of(target) for target in flat]

    def _key_of(self, target: Target) -> Key:
        target = getattr(target, "sync", target)
        if isinstance(target, Resource):
            if target.namespace not in ("", self.namespace):
                raise BadInput(f"{target!r} belongs to another sandbox than {self.namespace}")
            return target._top
        if isinstance(target, Mapping):
            api, name = self._scope.client.api_of(dict(target)), fields.text(target, "metadata.name")
        elif isinstance(target, str) or sdk.is_sdk_object(target):
            kind, name = split_target(target if isinstance(target, str) else sdk.target_of(target))
            api = self._scope.client.api_named(kind)
        else:
            raise BadInput(
                f"a target is a handle, a dict, 'Kind/name' or an SDK object, not {type(target).__name__}"
            )
        return Key(api.kind, self.namespace if api.namespaced else "", name)
