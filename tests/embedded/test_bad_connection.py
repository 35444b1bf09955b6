"""No false pass, no missed error, and every call ends."""

import os
import signal

import pytest

from pytest_rayk8s import WaitTimeout, WorkloadError, attach, build
from pytest_rayk8s.host.processes import in_background

from ..support import eventually
from ..support.relay import Relay


@pytest.fixture
def relay(rayk8s_platform):
    with Relay(rayk8s_platform._provider.client.transport.connection) as relay:
        yield relay
        relay.shutdown()
        relay.cut_watches()


@pytest.fixture
def remote(rayk8s, ray_cluster, relay, tmp_path):
    """The same namespace, seen through the relay."""
    with attach(relay.kubeconfig(tmp_path / "kubeconfig"), rayk8s.namespace) as sandbox, rayk8s.tolerate():
        sandbox.wait_for_idle(idle_period=0)
        yield sandbox


def waiting(sandbox, **options):
    started = in_background(lambda: sandbox.wait_for_idle(**options))
    eventually(lambda: sandbox._scope.store._driver.waits)
    return started


@pytest.mark.parametrize("status", [410, 429, 503])
def test_error_while_the_watches_are_refused_is_not_missed(remote, relay, ray_cluster, status):
    wait = waiting(remote, idle_period=60)
    relay.refuse = lambda path: status
    relay.cut_watches()
    eventually(lambda: remote._scope.store._tracker.sight.disconnection(remote.namespace))
    ray_cluster.head.fail("OOMKilled")
    relay.refuse = lambda path: None
    with pytest.raises(WorkloadError, match="OOMKilled"):
        wait.result(60)


def test_ready_does_not_pass_while_the_watches_are_down(remote, relay):
    relay.refuse = lambda path: "watch=true" in path and 429
    relay.cut_watches()
    eventually(lambda: remote._scope.store._tracker.sight.disconnection(remote.namespace))
    with pytest.raises(WaitTimeout, match="a watch is down"):
        remote.wait_for_idle(idle_period=0, timeout=1)


def test_watch_that_has_gone_silent_cannot_cause_a_pass(remote, relay, ray_cluster):
    eventually(lambda: len(relay.watches) >= len(remote._scope.provider.observer._running))
    relay.deaf = True
    ray_cluster.head.fail("CrashLoopBackOff")
    with pytest.raises(WorkloadError, match="CrashLoopBackOff"):
        remote.wait_for_idle(idle_period=0)


def test_quiet_wait_makes_no_requests(remote, relay):
    wait = waiting(remote, wait_for_exact_units=9, timeout=2)
    before = len(relay.paths)
    with pytest.raises(WaitTimeout):
        wait.result(60)
    assert [path for path in relay.paths[before:] if "watch=true" not in path] == []


@pytest.mark.rayk8s(dedicated=True)
def test_api_server_frozen_and_then_restarted(rayk8s, ray_cluster):
    control = rayk8s.platform._provider.control
    os.kill(control.processes()["pids"]["kube-apiserver"], signal.SIGSTOP)
    with pytest.raises(WaitTimeout, match="nothing can be confirmed"):
        ray_cluster.wait_ready(timeout=1)
    wait = in_background(lambda: rayk8s.wait_for_idle(idle_period=120))
    control.ask("spawn", name="kube-apiserver")
    ray_cluster.head.fail("OOMKilled")
    with pytest.raises(WorkloadError, match="OOMKilled"):
        wait.result(120)
    assert rayk8s.apply(build.job()).finish().wait().status().final
