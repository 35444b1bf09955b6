"""The fixtures."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

from .choice import Choice
from .options import settings_of
from .run import OWN_SCOPE, pool_of

if TYPE_CHECKING:
    from ..handles.asynchronous import AsyncSandbox
    from ..handles.cluster import Cluster
    from ..handles.platform import Platform, Sandbox


@pytest.fixture(scope="session")
def rayk8s_platform(request: pytest.FixtureRequest) -> Iterator[Platform]:
    """Kubernetes with the stack installed and proven to answer."""
    settings, pool = settings_of(request.config), pool_of(request.config)
    platform = pool.get(getattr(request, "param", None) or Choice(settings.stack, settings.k8s))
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
        request.node.stash[OWN_SCOPE] = session.scopes[-1]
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
    from ..errors import BadInput
    from ..handles.cluster import Cluster
    from ..handles.kustomize import load

    objects = load(ray_cluster_spec)
    handles = rayk8s.apply_all([rayk8s.wrap(obj) if obj["kind"] == "RayCluster" else obj for obj in objects])
    clusters = [handle for handle in handles if isinstance(handle, Cluster)]
    if len(clusters) != 1:
        raise BadInput(f"ray_cluster_spec must hold one RayCluster, and holds {len(clusters)}")
    return clusters[0].wait_ready()


@pytest.fixture
def rayk8s_sdk(rayk8s: Sandbox) -> Sandbox:
    """`rayk8s`, with the test's own codeflare-sdk calls bound to it."""
    return rayk8s.bind_sdk()
