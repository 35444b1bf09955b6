"""The same handles, with verbs that are awaited."""

from __future__ import annotations

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, TypeVar, cast, overload

from .. import build
from ..errors import NotYet
from ..fields import Object
from ..files.objects import Manifest
from ..model import History, PodFailure, Stage
from ..ray.dashboard import Answer
from .awaiting import EitherWith, callable_off_loop, off_loop
from .cluster import Cluster
from .job import BatchJob, Job
from .juju import JujuModel
from .operator import Operator
from .platform import Platform, Sandbox
from .release import Release
from .resource import Node, Pod, Resource
from .sandbox import ApplyOptions
from .service import RayService
from .targets import Target

if TYPE_CHECKING:
    from typing_extensions import Unpack

P = ParamSpec("P")
T = TypeVar("T")
Self = TypeVar("Self")
R = TypeVar("R", bound=Resource, covariant=True)


def _awaited(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """For a verb that gives a plain value."""

    @functools.wraps(method)
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        loop, verb = asyncio.get_running_loop(), getattr(self.sync, method.__name__)
        positional = [callable_off_loop(each, loop) for each in args]
        named = {name: callable_off_loop(each, loop) for name, each in kwargs.items()}
        result = await off_loop(lambda: verb(*positional, **named))
        return self if result is self.sync else _face(result)

    return call


def _chained(
    method: Callable[Concatenate[Any, P], object],
) -> Callable[Concatenate[Self, P], Coroutine[Any, Any, Self]]:
    """For a verb that gives its own handle back."""
    return cast(Any, _awaited(method))  # type: ignore[no-any-return]


class _Gives(Generic[T]):
    """For a verb that gives other handles, whose awaited type is `T`."""

    @classmethod
    def of(
        cls, method: Callable[Concatenate[Any, P], object]
    ) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
        return cast(Any, _awaited(method))  # type: ignore[no-any-return]


def _face(value: Any) -> Any:
    """The awaited handle for a plain one."""
    if isinstance(value, list):
        return [_face(each) for each in value]
    for kind in type(value).__mro__:
        if kind in _FACES:
            return _FACES[kind](value)
    return value


class AsyncResource(Generic[R]):
    """Its attributes are as the watch last saw them, since reading one must not block."""

    def __init__(self, sync: R) -> None:
        self.sync = sync
        self.name, self.kind, self.namespace = sync.name, sync.kind, sync.namespace
        self.key = sync.key
        self.wrapper: AsyncResource[Resource] | Any = _face(sync.wrapper)

    def __repr__(self) -> str:
        return repr(self.sync)

    @property
    def object(self) -> Object:
        return self.sync.last_seen

    @property
    def history(self) -> History:
        return self.sync.history

    @property
    def uid(self) -> str:
        return self.sync.uid

    @property
    def workload(self) -> Awaitable[AsyncResource[Resource]]:
        """Kueue may have yet to make it: `await job.workload`."""
        return off_loop(lambda: _face(self.sync.workload))

    status = _awaited(Resource.status)
    wait_ready = _chained(Resource.wait_ready)
    wait = _chained(Resource.wait)
    holds = _chained(Resource.holds)
    pods = _Gives["list[AsyncPod]"].of(Resource.pods)
    children = _awaited(Resource.children)
    events = _awaited(Resource.events)
    patch = _chained(Resource.patch)
    patch_status = _chained(Resource.patch_status)
    delete = _chained(Resource.delete)


class AsyncPod(AsyncResource[Pod]):
    @property
    def node(self) -> AsyncNode:
        return AsyncNode(self.sync.node)

    logs = _awaited(Pod.logs)
    exec = _awaited(Pod.exec)
    forward = _awaited(Pod.forward)
    finish = _chained(Pod.finish)
    fail = _chained(Pod.fail)
    unready = _chained(Pod.unready)
    recover = _chained(Pod.recover)


class AsyncNode(AsyncResource[Node]):
    drain = _chained(Node.drain)
    fail = _chained(Node.fail)
    recover = _chained(Node.recover)
    taint = _chained(Node.taint)
    untaint = _chained(Node.untaint)


class AsyncJob(AsyncResource[Job]):
    logs = _awaited(Job.logs)
    stop = _chained(Job.stop)
    finish = _chained(Job.finish)
    fail = _chained(Job.fail)


class AsyncBatchJob(AsyncJob):
    sync: BatchJob

    async def logs(self, rank: int | None = None) -> str:
        return await off_loop(lambda: self.sync.logs(rank))

    async def finish(
        self,
        exit_code: int = 0,
        *,
        log: str | Sequence[str] = "",
        timeout: float | None = 600,
        rank: int | None = None,
    ) -> AsyncBatchJob:
        await off_loop(lambda: self.sync.finish(exit_code, log=log, timeout=timeout, rank=rank))
        return self

    async def fail(  # type: ignore[override]
        self,
        reason: PodFailure,
        *,
        log: str | Sequence[str] = "",
        timeout: float | None = 600,
        rank: int | None = None,
    ) -> AsyncBatchJob:
        await off_loop(lambda: self.sync.fail(reason, log=log, timeout=timeout, rank=rank))
        return self


class AsyncRayService(AsyncResource[RayService]):
    @property
    def active_cluster(self) -> AsyncCluster:
        return AsyncCluster(self.sync.last_active_cluster)

    request = _awaited(RayService.request)
    forward = _awaited(RayService.forward)
    fail = _chained(RayService.fail)


class AsyncDashboard:
    """A `Dashboard` whose requests are awaited. Each goes to the present head."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    async def get(self, path: str, *, timeout: float = 60) -> Answer:
        return await self.request("GET", path, timeout=timeout)

    async def request(
        self, method: str, path: str, *, json: Any = None, body: bytes | None = None, timeout: float = 60
    ) -> Answer:
        return await off_loop(
            lambda: self._cluster.dashboard.request(method, path, json=json, body=body, timeout=timeout)
        )


class AsyncCluster(AsyncResource[Cluster]):
    @property
    def head(self) -> AsyncPod:
        heads = self.sync.pods("head", fresh=False)
        if not heads:
            raise NotYet(f"{self.sync.key} has no head pod now; call wait_ready() first")
        return AsyncPod(heads[-1])

    @property
    def sdk(self) -> Any:
        return self.sync.sdk

    @property
    def token(self) -> Awaitable[str | None]:
        """It has to be read from a Secret: `await cluster.token`."""
        return off_loop(lambda: self.sync.token)

    @property
    def dashboard(self) -> AsyncDashboard:
        return AsyncDashboard(self.sync)

    @contextlib.asynccontextmanager
    async def connect(self, **options: Any) -> AsyncIterator[Any]:
        """`Cluster.connect`, for `async with`."""
        block = contextlib.ExitStack()
        try:
            yield await off_loop(lambda: block.enter_context(self.sync.connect(**options)))
        finally:
            await off_loop(block.close)

    scale = _chained(Cluster.scale)
    autoscale = _chained(Cluster.autoscale)
    forward = _awaited(Cluster.forward)
    submit = _Gives[AsyncJob].of(Cluster.submit)
    run = _Gives[AsyncJob].of(Cluster.run)


class AsyncRelease:
    def __init__(self, sync: Release) -> None:
        self.sync = sync
        self.name, self.namespace = sync.name, sync.namespace

    @property
    def resources(self) -> list[Any]:
        return [_face(each) for each in self.sync.resources]

    @property
    def workloads(self) -> list[AsyncResource[Resource]]:
        return [_face(each) for each in self.sync.workloads]

    pods = _Gives[list[AsyncPod]].of(Release.pods)
    wait_ready = _chained(Release.wait_ready)
    upgrade = _chained(Release.upgrade)
    uninstall = _chained(Release.uninstall)


class AsyncOperator:
    def __init__(self, sync: Operator) -> None:
        self.sync = sync
        self.name = sync.name

    @property
    def version(self) -> str:
        return self.sync.version

    def stopped(self) -> EitherWith:
        return EitherWith(self.sync.stopped())

    logs = _awaited(Operator.logs)
    restart = _chained(Operator.restart)
    upgrade = _chained(Operator.upgrade)


class AsyncJujuModel:
    def __init__(self, sync: JujuModel) -> None:
        self.sync = sync

    wait_for_idle = _awaited(JujuModel.wait_for_idle)


class AsyncSandbox:
    """What `arayk8s` gives.

    >>> cluster = await arayk8s.apply(build.ray_cluster())
    >>> await cluster.wait_ready()
    """

    def __init__(self, sync: Sandbox) -> None:
        self.sync = sync
        self.platform: Platform = sync.platform
        self.namespace = sync.namespace

    def operator(self, name: str) -> AsyncOperator:
        """`Platform.operator`, with verbs that are awaited."""
        return AsyncOperator(self.platform.operator(name))

    def tolerate(self, *targets: Target, reasons: Iterable[str] = ()) -> EitherWith:
        return EitherWith(self.sync.tolerate(*targets, reasons=reasons))

    def hold(self, stage: Stage) -> EitherWith:
        return EitherWith(self.sync.hold(stage))

    @overload
    async def apply(
        self, manifest: build.ClusterManifest, **options: Unpack[ApplyOptions]
    ) -> AsyncCluster: ...
    @overload
    async def apply(self, manifest: build.RayJobManifest, **options: Unpack[ApplyOptions]) -> AsyncJob: ...
    @overload
    async def apply(
        self, manifest: build.ServiceManifest, **options: Unpack[ApplyOptions]
    ) -> AsyncRayService: ...
    @overload
    async def apply(self, manifest: build.JobManifest, **options: Unpack[ApplyOptions]) -> AsyncBatchJob: ...
    @overload
    async def apply(self, manifest: Manifest, **options: Unpack[ApplyOptions]) -> Any: ...
    async def apply(self, manifest: Manifest, **options: Unpack[ApplyOptions]) -> Any:
        """`Sandbox.apply`."""
        return _face(await off_loop(lambda: self.sync.apply(manifest, **options)))

    @overload
    async def wrap(self, obj: build.Built, queue: build.Named | str | None = None) -> build.Built: ...
    @overload
    async def wrap(self, obj: Object, queue: build.Named | str | None = None) -> Object: ...
    async def wrap(self, obj: Object, queue: build.Named | str | None = None) -> Object:
        """`Sandbox.wrap`."""
        return await off_loop(lambda: self.sync.wrap(obj, queue))

    @overload
    async def until(self, condition: Callable[[], Awaitable[T | None]], timeout: float | None = 600) -> T: ...
    @overload
    async def until(self, condition: Callable[[], T | None], timeout: float | None = 600) -> T: ...
    async def until(self, condition: Callable[[], object], timeout: float | None = 600) -> Any:
        """`Sandbox.until`. The condition may be async."""
        asked = callable_off_loop(condition, asyncio.get_running_loop())
        return await off_loop(lambda: self.sync.until(asked, timeout))

    apply_all = _awaited(Sandbox.apply_all)
    helm = _Gives[AsyncRelease].of(Sandbox.helm)
    get = _awaited(Sandbox.get)
    list = _awaited(Sandbox.list)
    wait_for_idle = _awaited(Sandbox.wait_for_idle)
    queue = _Gives[AsyncResource[Resource]].of(Sandbox.queue)
    node = _Gives[AsyncNode].of(Sandbox.node)
    user = _Gives["AsyncSandbox"].of(Sandbox.user)
    sdk_cluster = _Gives[AsyncCluster].of(Sandbox.sdk_cluster)
    juju = _Gives[AsyncJujuModel].of(Sandbox.juju)


_FACES: dict[type, Callable[[Any], object]] = {
    Resource: AsyncResource,
    Pod: AsyncPod,
    Node: AsyncNode,
    Job: AsyncJob,
    BatchJob: AsyncBatchJob,
    Cluster: AsyncCluster,
    RayService: AsyncRayService,
    Release: AsyncRelease,
    JujuModel: AsyncJujuModel,
    Sandbox: AsyncSandbox,
}
