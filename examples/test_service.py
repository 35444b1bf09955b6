"""Upgrade a RayService under steady requests, and watch Ray's autoscaler."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_rayk8s import build

pytestmark = pytest.mark.rayk8s(containers=True)

SAYS_ITS_VERSION = """
import os
from ray import serve

@serve.deployment(ray_actor_options={"num_cpus": 0})
def version(request):
    return os.environ["VERSION"]

app = version.bind()
"""


def service_at(version):
    return build.ray_service(name="model", code=SAYS_ITS_VERSION, env={"VERSION": version})


def test_upgrade_loses_no_request(rayk8s):
    service = rayk8s.apply(service_at("one")).wait_ready()
    old_cluster = service.active_cluster
    answers, done = [], threading.Event()

    def keep_asking():
        while not done.wait(0.2):
            answers.append(service.request("/"))

    with ThreadPoolExecutor() as pool:
        asking = pool.submit(keep_asking)
        try:
            rayk8s.apply(service_at("two")).wait_ready()
        finally:
            done.set()
        asking.result()

    assert service.active_cluster != old_cluster
    assert {answer.status for answer in answers} == {200}
    assert (answers[0].text, answers[-1].text) == ("one", "two")


NEEDS_TWO_NODES = """
import ray
ray.init()
group = ray.util.placement_group([{"CPU": 1}, {"CPU": 1}], strategy="STRICT_SPREAD")
ray.get(group.ready())
"""


def test_autoscaler_adds_a_worker_and_removes_it(rayk8s):
    cluster = rayk8s.apply(build.ray_cluster(workers=0, max_workers=1)).wait_ready()

    job = cluster.submit(["python", "-c", NEEDS_TWO_NODES])
    rayk8s.until(lambda: len(cluster.pods(role="worker")) == 1)
    job.wait()
    rayk8s.until(lambda: not cluster.pods(role="worker"))
