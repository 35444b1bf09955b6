"""The same verbs, awaited. Each runs on a thread of its own, so no event loop is blocked or bound to."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from concurrent import futures
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar

from ..errors import SetupError
from ..fields import Object
from ..host.processes import in_background
from ..kube import deadline
from ..model import History
from ..ray.dashboard import Answer
from ..waiting import cancellation
from .cluster import Cluster
from .job import Job
from .juju import JujuModel
from .platform import Platform, Sandbox
from .resource import Pod, Resource
from .targets import Target

P = ParamSpec("P")
T = TypeVar("T")
R = TypeVar("R", bound=Resource)


async def _off_loop(action: Callable[[], T]) -> T:
    request, context = cancellation.Cancellation(), contextvars.copy_context()
    context.run(cancellation.current.set, request)
    running = in_background(lambda: context.run(action))
    try:
        return await asyncio.wrap_future(running)
    except asyncio.CancelledError:
        request.request()
        raise


def _awaited(
    method: Callable[Concatenate[Any, P], object],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, Any]]:
    @functools.wraps(method)
    async def call(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
        loop, verb = asyncio.get_running_loop(), getattr(self.sync, method.__name__)
        positional = [_callable_off_loop(each, loop) for each in args]
        named = {name: _callable_off_loop(each, loop) for name, each in kwargs.items()}
        result = await _off_loop(lambda: verb(*positional, **named))
        return self if result is self.sync else _face(result)

    return call


def _callable_off_loop(argument: Any, loop: asyncio.AbstractEventLoop) -> Any:
    """A predicate is called on the wait's thread. If it is async, it is awaited on the caller's loop."""
    if not callable(argument):
        return argument

    async def awaiting(answer: Awaitable[object]) -> object:
        return await answer

    def predicate(obj: Object) -> object:
        answer = argument(obj)
        if not inspect.isawaitable(answer):
            return answer
        running = asyncio.run_coroutine_threadsafe(awaiting(answer), loop)
        # One that hangs must not outlast the wait's time-out, or its cancellation.
        while not futures.wait([running], 0.05).done:
            if not deadline.left() or cancellation.is_requested():
                running.cancel()
                return False
        return running.result()

    return predicate


def _face(value: Any) -> Any:
    if isinstance(value, list):
        return [_face(each) for each in value]
    faces = {
        Cluster: AsyncCluster,
        Job: AsyncJob,
        Pod: AsyncPod,
        Resource: AsyncResource,
        Sandbox: AsyncSandbox,
        JujuModel: AsyncJujuModel,
    }
    for kind, face in faces.items():
        if isinstance(value, kind):
            return face(value)
    return value


class AsyncResource(Generic[R]):
    """Its attributes are as the watch last saw them, since reading one must not block."""

    def __init__(self, sync: R) -> None:
        self.sync = sync
        self.name, self.kind, self.namespace = sync.name, sync.kind, sync.namespace
        self.key = sync.key
        self.wrapper = _face(sync.wrapper)

    def __repr__(self) -> str:
        return repr(self.sync)

    @property
    def object(self) -> Object:
        return self.sync.last_seen

    @property
    def history(self) -> History:
        return self.sync.history

    status = _awaited(Resource.status)
    wait_ready = _awaited(Resource.wait_ready)
    wait = _awaited(Resource.wait)
    holds = _awaited(Resource.holds)
    pods = _awaited(Resource.pods)
    patch = _awaited(Resource.patch)
    delete = _awaited(Resource.delete)


class AsyncPod(AsyncResource[Pod]):
    logs = _awaited(Pod.logs)
    exec = _awaited(Pod.exec)
    forward = _awaited(Pod.forward)
    finish = _awaited(Pod.finish)
    fail = _awaited(Pod.fail)


class AsyncJob(AsyncResource[Job]):
    logs = _awaited(Job.logs)
    stop = _awaited(Job.stop)
    finish = _awaited(Job.finish)
    fail = _awaited(Job.fail)


class AsyncDashboard:
    """A `Dashboard` whose requests are awaited. Each goes to the present head."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    async def get(self, path: str, *, timeout: float = 60) -> Answer:
        return await self.request("GET", path, timeout=timeout)

    async def request(
        self, method: str, path: str, *, json: Any = None, body: bytes | None = None, timeout: float = 60
    ) -> Answer:
        return await _off_loop(
            lambda: self._cluster.dashboard.request(method, path, json=json, body=body, timeout=timeout)
        )


class AsyncCluster(AsyncResource[Cluster]):
    @property
    def head(self) -> AsyncPod:
        heads = self.sync.pods("head", fresh=False)
        if not heads:
            raise SetupError(f"{self.sync.key} has no head pod now; call wait_ready() first")
        return AsyncPod(heads[-1])

    @property
    def sdk(self) -> Any:
        return self.sync.sdk

    @property
    def token(self) -> Awaitable[str | None]:
        """It has to be read from a Secret: `await cluster.token`."""
        return _off_loop(lambda: self.sync.token)

    @property
    def dashboard(self) -> AsyncDashboard:
        return AsyncDashboard(self.sync)

    @contextlib.asynccontextmanager
    async def connect(self, **options: Any) -> AsyncIterator[Any]:
        """`Cluster.connect`, for `async with`."""
        block = contextlib.ExitStack()
        try:
            yield await _off_loop(lambda: block.enter_context(self.sync.connect(**options)))
        finally:
            await _off_loop(block.close)

    scale = _awaited(Cluster.scale)
    forward = _awaited(Cluster.forward)
    submit = _awaited(Cluster.submit)
    run = _awaited(Cluster.run)


class AsyncJujuModel:
    def __init__(self, sync: JujuModel) -> None:
        self.sync = sync

    wait_for_idle = _awaited(JujuModel.wait_for_idle)


class _EitherWith:
    def __init__(self, block: contextlib.AbstractContextManager[None]) -> None:
        self._block = block

    def __enter__(self) -> None:
        self._block.__enter__()

    def __exit__(self, *exception: Any) -> None:
        self._block.__exit__(None, None, None)

    async def __aenter__(self) -> None:
        self.__enter__()

    async def __aexit__(self, *exception: Any) -> None:
        await _off_loop(self.__exit__)


class AsyncSandbox:
    """What `arayk8s` gives.

    >>> cluster = await arayk8s.apply(build.ray_cluster())
    >>> await cluster.wait_ready()
    """

    def __init__(self, sync: Sandbox) -> None:
        self.sync = sync
        self.platform: Platform = sync.platform
        self.namespace = sync.namespace

    def tolerate(self, *targets: Target, reasons: Iterable[str] = ()) -> _EitherWith:
        """Use it with `async with`. A plain `with` works too, and ends with one blocking read."""
        return _EitherWith(self.sync.tolerate(*targets, reasons=reasons))

    apply = _awaited(Sandbox.apply)
    apply_all = _awaited(Sandbox.apply_all)
    wrap = _awaited(Sandbox.wrap)
    get = _awaited(Sandbox.get)
    wait_for_idle = _awaited(Sandbox.wait_for_idle)
    queue = _awaited(Sandbox.queue)
    node = _awaited(Sandbox.node)
    user = _awaited(Sandbox.user)
    sdk_cluster = _awaited(Sandbox.sdk_cluster)
    juju = _awaited(Sandbox.juju)
