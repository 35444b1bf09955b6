"""Load-testing a queue: hundreds of clusters take turns on simulated GPU nodes.

pytest -s --rayk8s-provider embedded examples/test_queue_load.py
"""

import os
import statistics

import pytest

from pytest_rayk8s import build

CLUSTERS = int(os.environ.get("CLUSTERS", "200"))
NODES = 8


@pytest.mark.rayk8s(stack="kueue")
def test_every_cluster_gets_its_turn(rayk8s):
    for _ in range(NODES):
        rayk8s.node(cpu=64, memory="512Gi", gpus=8, labels={"accelerator": "a100"})
    room = min(NODES * 8, CLUSTERS // 2)
    queue = rayk8s.queue(gpus=room, node_labels={"accelerator": "a100"})
    clusters = [rayk8s.apply(build.ray_cluster(gpus=1, queue=queue)) for _ in range(CLUSTERS)]

    waiting = set(clusters)
    while waiting:
        # The queue's own count says when it is full; which clusters it took is up to Kueue.
        turn = min(room, len(waiting))
        queue.wait(lambda obj, turn=turn: obj["status"]["admittedWorkloads"] == turn)
        admitted = [cluster for cluster in waiting if cluster.history.time_to("admitted") is not None]
        for cluster in admitted:
            cluster.wait_ready(idle_period=0).delete()
        waiting -= set(admitted)

    for goal in ("admitted", "ready"):
        times = sorted(cluster.history.time_to(goal) for cluster in clusters)
        print(f"\ntime to {goal}: median {statistics.median(times):.1f}s, worst {times[-1]:.1f}s", end="")
        assert len(times) == CLUSTERS
