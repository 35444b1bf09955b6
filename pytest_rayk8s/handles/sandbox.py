"""One namespace, and all that a test does in it."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from .. import build, fields
from ..errors import BadInput, SetupError
from ..fields import Object
from ..files.objects import Manifest, load
from ..integrations import sdk
from ..kube import deadline
from ..model import NODE, QUEUE_LABEL, Key, kind_of
from ..providers.base import NodeRequest
from ..stacks.install import until
from . import manifests as own_manifests
from . import waits
from .applying import apply_all
from .cluster import Cluster
from .juju import JujuModel
from .kinds import handle_for
from .resource import Resource
from .scope import Scope
from .sdk import bind_sdk, sdk_cluster
from .session import Session
from .targets import Target, flattened, key_of, keys_of

Self = TypeVar("Self", bound="BaseSandbox")


class BaseSandbox:
    """All of a `Sandbox` but its `platform`."""

    def __init__(self, session: Session, scope: Scope) -> None:
        self._session = session
        self._scope = scope
        # A list, so that the copies that `user` makes share it.
        self._usual_queue: list[Resource] = []
        self._sdk: sdk.Binding | None = None

    def __repr__(self) -> str:
        return f"<Sandbox {self.namespace}>"

    def __enter__(self: Self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._session.close_sandbox(self._scope, under=error)

    def close(self) -> None:
        """Begin to remove what was made here. It does not wait for anything to go.

        Raises:
            WorkloadError: Something here failed, and no wait raised it and no tolerance covered it.
        """
        self._session.close_sandbox(self._scope)

    @property
    def namespace(self) -> str:
        return self._scope.namespace

    def apply(
        self, manifest: Manifest, *, force: bool = False, recreate: bool = False, timeout: float | None = 600
    ) -> Any:
        """Apply one object on the server's side, and give its `Cluster`, `Job`, `Pod` or `Resource`.

        Args:
            manifest: A dict, a path, or YAML or JSON text. It goes to this namespace, whichever it names.
            force: Take over fields that someone else manages.
            recreate: First delete any object of that name. The new one keeps the old one's owner.
            timeout: Seconds for all of it, such as loading an image or waiting for the old object to go.

        Raises:
            Rejected: The API server refused it.
            WaitTimeout: Time ran out. The message says what it was waiting for.

        >>> cluster = rayk8s.apply("deploy/raycluster.yaml").wait_ready()
        """
        objects = load(manifest)
        if len(objects) != 1:
            raise BadInput(f"apply takes one object, and this holds {len(objects)}; apply_all takes several")
        return self.apply_all(objects, force=force, recreate=recreate, timeout=timeout)[0]

    def apply_all(
        self,
        manifests: Manifest | Iterable[Manifest],
        *,
        force: bool = False,
        recreate: bool = False,
        timeout: float | None = 600,
    ) -> list[Any]:
        """Like `apply`, for a list, a file of several documents or a folder.

        CRDs and rights are applied first. The handles come in the given order.
        """
        objects = load(manifests)
        if not objects:
            raise BadInput("there is no object in this to apply")
        stored = apply_all(self._scope, objects, force=force, recreate=recreate, timeout=timeout)
        return [handle_for(self._scope, obj) for obj in stored]

    def wrap(self, obj: Object, queue: Resource | str | None = None) -> Object:
        """The object as this stack wants it: as it is, in a queue, or in the right kind of AppWrapper.

        Args:
            obj: A manifest, which is left unchanged.
            queue: A LocalQueue or its name. By default the manifest's own, or else one without limits.

        >>> rayk8s.apply(rayk8s.wrap(build.ray_job()))
        """
        wrapping = self._session.lease.stack.wrapping
        if wrapping == "nothing" or obj.get("kind") == "AppWrapper":
            return copy.deepcopy(obj)
        if wrapping == "mcad":
            wrapper = build.appwrapper(obj, api="v1beta1")
            # MCAD's group before v1.34.1.
            if kind_of(wrapper) not in self._scope.client.apis():
                wrapper["apiVersion"] = "mcad.ibm.com/v1beta1"
            return wrapper
        queue = queue or fields.text(obj, "metadata.labels", QUEUE_LABEL) or self._shared_queue()
        if wrapping == "appwrapper":
            return build.appwrapper(obj, queue=queue)
        return own_manifests.in_queue(obj, getattr(queue, "name", str(queue)))

    def get(self, kind: str, name: str) -> Any:
        """The handle on an object that exists. The kind is written as for kubectl."""
        return handle_for(self._scope, self._scope.client.get(key_of(self._scope, f"{kind}/{name}")))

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
        """Wait until the targets have held `status` for `idle_period`. An error under them raises at once.

        Args:
            targets: Handles, "Kind/name", manifests or codeflare-sdk objects. With none, the whole namespace.
            status: The goal, as for `Resource.wait`, which also explains the next five.
            wait_for_exact_units: The number of pods under each target, or in the namespace.

        >>> rayk8s.wait_for_idle(cluster, "Deployment/api", timeout=120)
        """
        with waits.ending_within(timeout, "the targets were not found"):
            handles = [each for each in flattened(targets) if isinstance(each, Resource)]
            waits.wait(
                self._scope,
                keys_of(self._scope, targets),
                goal=status,
                timeout=timeout,
                idle_period=idle_period,
                raise_on_error=raise_on_error,
                raise_on_blocked=raise_on_blocked,
                blocked_after=blocked_after,
                exact_units=wait_for_exact_units,
                uids=[(handle.wrapper or handle).uid for handle in handles],
            )

    def tolerate(
        self, *targets: Target, reasons: Iterable[str] = ()
    ) -> contextlib.AbstractContextManager[None]:
        """Expect errors within the block, and after it until the targets have recovered.

        Args:
            targets: As for `wait_for_idle`. With none, anything in this namespace.
            reasons: Expect only these, such as "OOMKilled". By default, any.

        >>> with rayk8s.tolerate(cluster, reasons=["OOMKilled"]):
        ...     cluster.head.fail("OOMKilled")
        """
        if isinstance(reasons, str):
            reasons = [reasons]
        return self._scope.tolerating(keys_of(self._scope, targets), reasons)

    def queue(
        self,
        *,
        cpu: build.Amount | None = None,
        memory: build.Amount | None = None,
        gpus: int | None = None,
        node_labels: Mapping[str, str] | None = None,
    ) -> Resource:
        """A Kueue LocalQueue with a quota and a flavor of its own.

        Args:
            cpu, memory, gpus: The quota. What is not given is not limited.
            node_labels: Admitted pods go only to nodes with these labels.
        """
        queue = self._make_queue(own_manifests.capacity(cpu, memory, gpus), node_labels)
        return queue.wait_ready(idle_period=0, timeout=60)

    def node(
        self,
        *,
        cpu: build.Amount | None = None,
        memory: build.Amount | None = None,
        gpus: int | None = None,
        labels: Mapping[str, str] | None = None,
        taints: Iterable[own_manifests.Taint] | Mapping[str, str] = (),
    ) -> Resource:
        """Add a simulated node. Later pods use only this sandbox's nodes.

        Args:
            cpu, memory, gpus: Its capacity, by default 8 CPUs and 32Gi.
            labels: For node selectors.
            taints: Each written as for `kubectl taint`.

        >>> rayk8s.node(gpus=8, labels={"accelerator": "a100"}, taints=["gpu=true:NoSchedule"])
        """
        if not self._scope.made:
            raise SetupError("nodes cannot be added to an existing cluster; use the embedded provider")
        room = own_manifests.capacity(cpu, memory, gpus)
        request = NodeRequest(
            build.unique("node"), self.namespace, room, labels or {}, own_manifests.taints(taints)
        )
        name = self._scope.made.add_node(request)
        return Resource(self._scope, self._scope.client.get(Key(NODE, "", name)))

    def user(self: Self, name: str, can: own_manifests.Rights = ()) -> Self:
        """This sandbox, acting as someone with only these rights in it. Waits still see everything.

        Args:
            name: The user to impersonate.
            can: Each entry is a kind, which allows every verb, or verbs and then a kind.

        >>> alice = rayk8s.user("alice", can=["appwrappers", "get list pods"])
        """
        admin = self._scope.provider.client
        role, binding = own_manifests.role_objects(admin, name, can)
        self.apply_all([role, binding])
        client = self._scope.closing.enter_context(contextlib.closing(admin.acting_as(name)))
        if role["rules"]:
            # The API server's authorizer learns of a binding a moment after it is stored.
            until(
                lambda: own_manifests.may(client, self.namespace, role["rules"][0]),
                deadline.left(10),
                lambda: f"the rights of {name} are still not in effect",
            )
        theirs = copy.copy(self)
        vars(theirs).update(_scope=dataclasses.replace(self._scope, client=client), _sdk=None)
        return theirs

    def bind_sdk(self: Self) -> Self:
        """Send the test's own codeflare-sdk calls to this sandbox until it closes, as `rayk8s_sdk` does."""
        self._binding()
        return self

    def sdk_cluster(self, /, **config: Any) -> Cluster:
        """A ready cluster from these `ClusterConfiguration` fields. Its `.sdk` is codeflare-sdk's object."""
        wrapping = self._session.lease.stack.wrapping
        if wrapping in ("queue", "appwrapper"):
            queue = config.get("local_queue") or self._shared_queue()
            config["local_queue"] = getattr(queue, "name", queue)
        return sdk_cluster(self._scope, self._binding(), wrapping, config)

    def juju(self, model: Any) -> JujuModel:
        """Attach a Juju model on this platform, by name or as a `jubilant.Juju`."""
        return JujuModel(self._session.borrow(JujuModel.namespace_of(model), self._scope), model)

    def _binding(self) -> sdk.Binding:
        if not self._sdk:
            self._sdk = bind_sdk(self._scope)
        return self._sdk

    def _shared_queue(self) -> Resource:
        if not self._usual_queue:
            # Not waited for: Kueue admits through a queue seconds before it writes that queue's status.
            self._usual_queue.append(self._make_queue({}, None))
        return self._usual_queue[0]

    def _make_queue(self, quotas: dict[str, str], node_labels: Mapping[str, str] | None) -> Resource:
        objects = own_manifests.queue_objects(self._scope.client, self.namespace, quotas, node_labels)
        queue: Resource = self.apply_all(objects)[-1]
        return queue
