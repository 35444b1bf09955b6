"""A node dies under a Ray worker. On kind its container really stops."""

import pytest

from pytest_rayk8s import WorkloadBlocked, build


@pytest.mark.rayk8s(dedicated=True, workers=2)
def test_worker_moves_when_its_node_is_lost(rayk8s):
    safe = rayk8s.node(labels={"pool": "reserved"})
    spot = rayk8s.node(labels={"pool": "spot"})
    spec = build.ray_cluster(node_selector={"pool": "reserved"})
    worker = spec["spec"]["workerGroupSpecs"][0]["template"]["spec"]
    del worker["nodeSelector"]
    prefers_spot = {"matchExpressions": [{"key": "pool", "operator": "In", "values": ["spot"]}]}
    preferences = [{"weight": 100, "preference": prefers_spot}]
    worker["affinity"] = {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": preferences}}
    cluster = rayk8s.apply(spec).wait_ready()
    assert cluster.pods(role="worker") == spot.pods()

    spot.fail()
    with pytest.raises(WorkloadBlocked, match="is not ready"):
        cluster.wait_ready(raise_on_blocked=True)

    spot.fail(evict=True)
    assert cluster.wait_ready().pods() == safe.pods()
