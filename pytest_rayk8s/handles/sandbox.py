"""One namespace, and all that a test does in it."""

from __future__ import annotations

import builtins
import contextlib
import copy
import dataclasses
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, overload

from .. import build, fields
from ..errors import BadInput, SetupError
from ..fields import Object
from ..files.objects import Manifest
from ..integrations import sdk
from ..kube import deadline
from ..model import NODE, QUEUE_LABEL, Goal, Key, Stage, kind_of
from ..providers.base import NodeRequest
from ..stacks import install
from . import conditions, finding, kustomize, queues, scripting, waits
from . import manifests as own_manifests
from .applying import apply_all
from .cluster import Cluster
from .helm import Values
from .job import BatchJob, RayJob
from .juju import JujuModel
from .kinds import handle_for
from .queues import QueueRequest
from .release import Release
from .resource import Node, Resource
from .scope import Scope
from .sdk import bind_sdk, sdk_cluster
from .service import RayService
from .session import Session
from .targets import Target, flattened, key_of, keys_of, scope_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

Self = TypeVar("Self", bound="BaseSandbox")
T = TypeVar("T")


class ApplyOptions(TypedDict, total=False):
    """Those of `Sandbox.apply`."""

    force: bool
    recreate: bool
    timeout: float | None


class BaseSandbox:
    """All of a `Sandbox` but its `platform`."""

    def __init__(self, session: Session, scope: Scope) -> None:
        self._session = session
        self._scope = scope
        # A list, so that the copies that `user` makes share it.
        self._usual_queue: builtins.list[Resource] = []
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

    @overload
    def apply(self, manifest: build.ClusterManifest, **options: Unpack[ApplyOptions]) -> Cluster: ...
    @overload
    def apply(self, manifest: build.RayJobManifest, **options: Unpack[ApplyOptions]) -> RayJob: ...
    @overload
    def apply(self, manifest: build.ServiceManifest, **options: Unpack[ApplyOptions]) -> RayService: ...
    @overload
    def apply(self, manifest: build.JobManifest, **options: Unpack[ApplyOptions]) -> BatchJob: ...
    @overload
    def apply(self, manifest: Manifest, **options: Unpack[ApplyOptions]) -> Any: ...
    def apply(
        self, manifest: Manifest, *, force: bool = False, recreate: bool = False, timeout: float | None = 600
    ) -> Any:
        """Apply one object on the server's side, and give its `Cluster`, `Job`, `RayService` or other handle.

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
        objects = self._load(manifest, timeout)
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
    ) -> builtins.list[Any]:
        """Like `apply`, for a list, a file of several documents or a folder.

        A folder with a kustomization is rendered. CRDs and rights are applied first.
        The handles come in the given order.

        >>> rayk8s.apply_all("deploy/overlays/test")
        """
        objects = self._load(manifests, timeout)
        if not objects:
            raise BadInput("there is no object in this to apply")
        stored = apply_all(self._scope, objects, force=force, recreate=recreate, timeout=timeout)
        return [handle_for(self._scope, obj) for obj in stored]

    def helm(
        self,
        chart: str | os.PathLike[str],
        name: str | None = None,
        *,
        values: Values | None = None,
        version: str | None = None,
        hooks: bool = True,
        timeout: float | None = 600,
    ) -> Release:
        """Run `helm install` in this namespace. It does not wait for the workloads.

        Args:
            chart: A folder or archive, or a reference such as "repo/name" or "oci://…".
            name: The release's. By default, one that is unique.
            values: A dict, the path of a values file, or a list of these of which the later win.
            version: Of a chart that comes from a repository.
            hooks: False leaves out the chart's hooks, which simulated pods cannot run.
            timeout: Seconds for all of it, its hooks included.

        Raises:
            BadInput: The chart cannot be found or rendered.
            Rejected: Helm or the API server refused it.
            WorkloadError: Something failed while a hook ran.

        >>> release = rayk8s.helm("charts/trainer", values={"workers": 2}).wait_ready()
        """
        release = Release(self._scope, name or build.unique("release"), hooks=hooks)
        return release.upgrade(chart, values=values, version=version, timeout=timeout)

    @overload
    def wrap(self, obj: build.Built, queue: build.Named | str | None = None) -> build.Built: ...
    @overload
    def wrap(self, obj: Object, queue: build.Named | str | None = None) -> Object: ...
    def wrap(self, obj: Object, queue: build.Named | str | None = None) -> Object:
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
        # AppWrapper cannot find a TrainJob's pods, which its runtime describes. Kueue can.
        if wrapping == "appwrapper" and obj.get("kind") != "TrainJob":
            return build.appwrapper(obj, queue=queue)
        return queues.in_queue(obj, getattr(queue, "name", str(queue)))

    def get(self, kind: str, name: str, *, wait: bool = False, timeout: float | None = 600) -> Any:
        """The handle on an object.

        Args:
            kind: Written as for kubectl.
            name: The object's.
            wait: Wait for it to exist.
            timeout: Seconds for that wait.

        Raises:
            Rejected: It does not exist.
            WorkloadError, WaitTimeout: With `wait`, as for `until`.

        >>> rayk8s.get("Job", "nightly-run", wait=True).wait()
        """
        scope = self._scope
        with waits.ending_within(timeout, f"{kind}/{name} was not found"):
            key = key_of(scope, f"{kind}/{name}")
            if not wait:
                return handle_for(scope, scope.client.get(key))
        return handle_for(
            scope, conditions.until(scope, lambda: scope.client.find(key), timeout, f"{key} to exist")
        )

    def list(self, kind: str, labels: Mapping[str, str] | str | None = None) -> builtins.list[Any]:
        """Handles on the objects of a kind, sorted by name.

        Args:
            kind: Written as for kubectl. A cluster-scoped one includes other tests' objects.
            labels: Only those with all of these; or a selector such as "team in (a,b)".

        >>> rayk8s.list("workloads", labels={"team": "a"})
        """
        return [handle_for(self._scope, obj) for obj in finding.listed(self._scope, kind, labels)]

    def until(self, condition: Callable[[], T | None], timeout: float | None = 600) -> T:
        """Wait until a function gives something true, and give that.

        Args:
            condition: It is asked after every change in the namespace, and at least once a second.
                A `KeyError`, an `IndexError` or an object that is not there means "not yet".
            timeout: Seconds; None for no limit.

        Raises:
            WorkloadError: Something in this sandbox has failed, and the test has not been told yet.
            WaitTimeout: Time ran out. The message says what is not ready.

        >>> rayk8s.until(lambda: len(cluster.pods()) == 3, timeout=60)
        """
        if not callable(condition):
            raise BadInput(f"until takes a function, such as `lambda: …`, not {type(condition).__name__}")
        return conditions.until(self._scope, condition, timeout, "the condition")

    def wait_for_idle(
        self,
        *targets: Target,
        status: Goal = "ready",
        timeout: float | None = 600,
        idle_period: float | None = None,
        raise_on_error: bool = True,
        raise_on_blocked: bool = False,
        blocked_after: float | None = 30,
        wait_for_exact_units: int | None = None,
    ) -> None:
        """Wait until the targets have held `status` for `idle_period`. An error under them raises at once.

        Args:
            targets: Handles, releases, "Kind/name", manifests or codeflare-sdk objects.
                With none, the whole namespace.
            status: The goal, as for `Resource.wait`, which also explains the next five.
            wait_for_exact_units: The number of pods under each target, or in the namespace.

        >>> rayk8s.wait_for_idle(cluster, "Deployment/api", timeout=120)
        """
        with waits.ending_within(timeout, "the targets were not found"):
            handles = [each for each in flattened(targets) if isinstance(each, Resource)]
            scope = scope_of(self._scope, self._session.scopes, targets)
            waits.wait(
                scope,
                keys_of(scope, targets),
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
        scope = scope_of(self._scope, self._session.scopes, targets)
        return scope.tolerating(keys_of(scope, targets), reasons)

    def hold(self, stage: Stage) -> contextlib.AbstractContextManager[None]:
        """Keep the simulated pods that are made within the block in one stage, until the block ends.

        Args:
            stage: "pull" (of the image), "init" (in the init containers) or "readiness" (running, not ready).

        >>> with rayk8s.hold("init"):
        ...     job = rayk8s.apply(build.job(queue=queue))
        ...     job.workload.events("EvictedDueToPodsReadyTimeout", wait=True)
        """
        return scripting.holding(self._scope, stage)

    def queue(
        self,
        name: str | None = None,
        *,
        cpu: build.Amount | None = None,
        memory: build.Amount | None = None,
        gpus: int | None = None,
        resources: Mapping[str, build.Amount] | None = None,
        node_labels: Mapping[str, str] | None = None,
        topology: Sequence[str] = (),
        cohort: str | None = None,
        borrowing_limit: Mapping[str, build.Amount] | None = None,
        lending_limit: Mapping[str, build.Amount] | None = None,
        preemption: Mapping[str, Any] | None = None,
    ) -> Resource:
        """A Kueue LocalQueue that is ready, with a ClusterQueue and a flavor for this namespace alone.

        Args:
            name: By default, one that is unique. With the name of an earlier one, that one is changed.
            cpu, memory, gpus: The quota. What is not given is not limited.
            resources: The quota of any other resource, such as {"google.com/tpu": 4}.
            node_labels: Admitted pods go only to nodes with these labels.
            topology: Node labels from the widest to the narrowest, for topology-aware scheduling.
            cohort: This sandbox's queues with the same cohort and nodes borrow each other's unused quota.
            borrowing_limit, lending_limit: By resource, the most that it borrows and lends.
            preemption: The ClusterQueue's, such as {"withinClusterQueue": "LowerPriority"}.

        >>> research = rayk8s.queue("research", gpus=4, cohort="shared")
        """
        request = QueueRequest(
            name or build.unique("queue"),
            own_manifests.capacity(cpu, memory, gpus, resources),
            node_labels or {},
            [topology] if isinstance(topology, str) else topology,
            cohort or "",
            preemption or {},
            build.as_quantities(borrowing_limit),
            build.as_quantities(lending_limit),
        )
        return self._make_queue(request).wait_ready(idle_period=0, timeout=60)

    def node(
        self,
        *,
        cpu: build.Amount | None = None,
        memory: build.Amount | None = None,
        gpus: int | None = None,
        resources: Mapping[str, build.Amount] | None = None,
        labels: Mapping[str, str] | None = None,
        taints: Iterable[own_manifests.Taint] | Mapping[str, str] = (),
    ) -> Node:
        """Add a simulated node, after which this sandbox's new pods use only its own nodes.

        On kind it lends extended resources and labels to a real node, another worker for each call.

        Args:
            cpu, memory, gpus: Its capacity, by default 8 CPUs and 32Gi.
            resources: Any other, such as {"google.com/tpu": 4}.
            labels: For node selectors.
            taints: Each written as for `kubectl taint`.

        >>> rayk8s.node(gpus=8, labels={"accelerator": "a100"}, taints=["gpu=true:NoSchedule"])
        """
        if not self._scope.made:
            raise SetupError("nodes cannot be added to an existing cluster; use the embedded provider")
        room = own_manifests.capacity(cpu, memory, gpus, resources)
        request = NodeRequest(
            build.unique("node"), self.namespace, room, labels or {}, own_manifests.taints(taints)
        )
        name = self._scope.made.add_node(request)
        return Node(self._scope, self._scope.client.get(Key(NODE, "", name)))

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
            install.until(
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

    def _load(self, manifests: Manifest | Iterable[Manifest], timeout: float | None) -> builtins.list[Object]:
        with waits.ending_within(timeout, "the manifests were not read"):
            return kustomize.load(manifests)

    def _binding(self) -> sdk.Binding:
        if not self._sdk:
            self._sdk = bind_sdk(self._scope)
        return self._sdk

    def _shared_queue(self) -> Resource:
        if not self._usual_queue:
            # Not waited for: Kueue admits through a queue seconds before it writes that queue's status.
            self._usual_queue.append(self._make_queue(QueueRequest()))
        return self._usual_queue[0]

    def _make_queue(self, request: QueueRequest) -> Resource:
        objects = queues.queue_objects(self._scope.client, self.namespace, request)
        queue: Resource = self.apply_all(objects)[-1]
        return queue
