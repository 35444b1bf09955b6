"""The fixtures."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

from .choice import Choice
from .expectation import needs_ray_image
from .options import settings_of
from .run import OWN_SCOPES, pool_of

if TYPE_CHECKING:
    from ..handles.asynchronous import AsyncSandbox
    from ..handles.cluster import Cluster
    from ..handles.platform import Platform, Sandbox
    from ..handles.shared import SharedCluster


@pytest.fixture(scope="session")
def rayk8s_platform(request: pytest.FixtureRequest) -> Iterator[Platform]:
    """Kubernetes with the stack installed and proven to answer."""
    settings, pool = settings_of(request.config), pool_of(request.config)
    choice = getattr(request, "param", None) or Choice(settings.stack, settings.k8s)
    platform = pool.get(choice, expects_ray=needs_ray_image(request.session.items, choice))
    session = pool.session
    assert session, "the pool has one for each platform"
    yield platform
    # A sandbox that nobody has closed still owes its faults.
    with contextlib.ExitStack() as stack:
        for scope in session.scopes:
            stack.callback(session.close_sandbox, scope)


@pytest.fixture
def rayk8s(rayk8s_platform: Platform, request: pytest.FixtureRequest) -> Iterator[Sandbox]:
    """This test's own namespace."""
    sandbox = rayk8s_platform.sandbox(request.node.name.removeprefix("test_"))
    session = pool_of(request.config).session
    if session and session.scopes:
        request.node.stash.setdefault(OWN_SCOPES, []).append(session.scopes[-1])
    yield sandbox
    sandbox.close()


@pytest.fixture
def arayk8s(rayk8s: Sandbox) -> AsyncSandbox:
    """`rayk8s`, with verbs that are awaited."""
    from ..handles.asynchronous import AsyncSandbox

    return AsyncSandbox(rayk8s)


@pytest.fixture
def ray_cluster_spec() -> dict[str, Any]:
    """The RayCluster that `ray_cluster` applies: a head and one worker. Override it for another."""
    from .. import build

    return build.ray_cluster()


@pytest.fixture
def ray_cluster(rayk8s: Sandbox, ray_cluster_spec: Any) -> Cluster:
    """A ready Ray cluster, queued or wrapped as the stack requires."""
    from ..handles.kustomize import load
    from ..handles.shared import apply_cluster

    cluster, _ = apply_cluster(rayk8s, load(ray_cluster_spec), "ray_cluster_spec")
    return cluster.wait_ready()


@pytest.fixture
def shared_ray_cluster_spec(ray_cluster_spec: Any) -> Any:
    """The RayCluster that `shared_ray_cluster` applies. By default it is `ray_cluster_spec`."""
    return ray_cluster_spec


@pytest.fixture(scope="session")
def _rayk8s_shared(rayk8s_platform: Platform, request: pytest.FixtureRequest) -> SharedCluster:
    """Its sandbox closes with the platform's fixture."""
    from ..handles.shared import SharedCluster

    session = pool_of(request.config).session
    assert session, "the pool has one for each platform"
    return SharedCluster(rayk8s_platform, session)


@pytest.fixture
def shared_ray_cluster(
    _rayk8s_shared: SharedCluster, shared_ray_cluster_spec: Any, request: pytest.FixtureRequest
) -> Cluster:
    """A ready Ray cluster that earlier tests may have used. One that they changed or broke is replaced."""
    from ..handles.kustomize import load
    from ..timing import spending

    def take_back() -> None:
        with spending("clusters"):
            _rayk8s_shared.take_back()

    # Also after a start that fails, which leaves a sandbox to close.
    request.addfinalizer(take_back)  # noqa: PT021
    with spending("clusters"):
        cluster = _rayk8s_shared.lend(load(shared_ray_cluster_spec))
    request.node.stash.setdefault(OWN_SCOPES, []).append(_rayk8s_shared.scope)
    return cluster


@pytest.fixture
def rayk8s_sdk(rayk8s: Sandbox) -> Sandbox:
    """`rayk8s`, with the test's own codeflare-sdk calls bound to it."""
    return rayk8s.bind_sdk()
