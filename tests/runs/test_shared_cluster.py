"""`shared_ray_cluster` with simulated pods. What only real Ray shows is in tests/kind."""

import json

PRELUDE = """
import pytest
from pytest_rayk8s import WorkloadError, build

seen = []

def is_new(cluster):
    assert cluster.status().state == "ready"
    seen.append(cluster.uid)
    return seen.count(cluster.uid) == 1
"""


def test_cluster_is_lent_again_only_while_it_is_whole(project):
    source = """
CHANGES = {
    "scaled": lambda cluster: cluster.scale(2),
    "labelled": lambda cluster: cluster.patch({"metadata": {"labels": {"a": "b"}}}),
    "lost a pod": lambda cluster: cluster.pods(role="worker")[0].delete().wait("deleted"),
    "deleted": lambda cluster: cluster.delete(),
}

def test_first(shared_ray_cluster):
    assert is_new(shared_ray_cluster)
    shared_ray_cluster.note = "mine"

def test_failing(shared_ray_cluster):
    assert not is_new(shared_ray_cluster)
    assert not hasattr(shared_ray_cluster, "note")
    pytest.fail("for a reason of its own")

@pytest.mark.parametrize("change", CHANGES)
def test_change(shared_ray_cluster, change):
    assert is_new(shared_ray_cluster) == (change != "scaled")
    assert len(shared_ray_cluster.pods()) == 2
    CHANGES[change](shared_ray_cluster)

def test_tolerated(rayk8s, shared_ray_cluster):
    assert is_new(shared_ray_cluster)
    with rayk8s.tolerate(shared_ray_cluster):
        shared_ray_cluster.head.fail("OOMKilled")
        rayk8s.wait_for_idle(shared_ray_cluster)

class TestOtherShape:
    @pytest.fixture
    def shared_ray_cluster_spec(self):
        return build.ray_cluster(workers=3)

    @pytest.mark.parametrize("first", [True, False])
    def test_it(self, shared_ray_cluster, first):
        assert is_new(shared_ray_cluster) == first
        assert len(shared_ray_cluster.pods()) == 4

def test_unnoticed_crash(shared_ray_cluster):
    assert is_new(shared_ray_cluster)
    shared_ray_cluster.pods(role="worker")[0].fail("OOMKilled", log="shard 3 of 8")

@pytest.fixture
def crashing_at_the_end(shared_ray_cluster):
    yield shared_ray_cluster
    shared_ray_cluster.head.fail("CrashLoopBackOff", log="in the teardown")

def test_crash_in_teardown(crashing_at_the_end):
    assert is_new(crashing_at_the_end)

@pytest.mark.xfail(raises=WorkloadError, strict=True)
def test_expected_crash(shared_ray_cluster):
    shared_ray_cluster.head.fail("OOMKilled")

def test_last(shared_ray_cluster):
    assert is_new(shared_ray_cluster)
"""
    result = project.write(PRELUDE + source).run("-v")
    result.assert_outcomes(passed=10, failed=2, errors=1, xfailed=1)
    folders = (project.path / "rayk8s-artifacts").iterdir()
    diagnoses = {
        json.loads((folder / "evidence.json").read_text())["test"].partition("::")[2]: (
            folder / "diagnosis.txt"
        ).read_text()
        for folder in folders
    }
    assert diagnoses.keys() == {"test_failing", "test_unnoticed_crash", "test_crash_in_teardown"}
    assert "shard 3 of 8" in diagnoses["test_unnoticed_crash"]
    assert "in the teardown" in diagnoses["test_crash_in_teardown"]
    result.stdout.re_match_lines(
        ["time:", r"  platform +[1-9]", r"  images +0\.0s", r"  clusters +[1-9]", r"  tests +\d"],
        consecutive=True,
    )


def test_crash_while_no_test_has_it_is_a_warning(project):
    source = """
@pytest.fixture
def crash_earlier_cluster():
    kept[0].head.fail("OOMKilled")

kept = []

def test_first(shared_ray_cluster):
    assert is_new(shared_ray_cluster)
    kept.append(shared_ray_cluster)

def test_second(crash_earlier_cluster, shared_ray_cluster):
    assert is_new(shared_ray_cluster)
"""
    result = project.write(PRELUDE + source).run()
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["*the shared Ray cluster failed between tests*OOMKilled*"])
    result.stdout.no_fnmatch_line("time:")


def test_each_worker_has_its_own_on_each_platform_of_a_matrix(project):
    source = """
import os

@pytest.mark.parametrize("number", range(4))
def test_it(shared_ray_cluster, rayk8s_platform, number):
    with open("lent", "a") as file:
        worker = os.environ["PYTEST_XDIST_WORKER"]
        print(worker, rayk8s_platform.kubeconfig, shared_ray_cluster.uid, file=file)
"""
    result = project.write(PRELUDE + source).run("-n2", "--rayk8s-k8s=1.34,1.34.3", "--durations=1")
    result.assert_outcomes(passed=8)
    lent = {tuple(line.split()) for line in (project.path / "lent").read_text().splitlines()}
    users = {(worker, platform) for worker, platform, _ in lent}
    assert len(users) == len(lent) == len({uid for _, _, uid in lent})
    assert len({platform for _, platform in users}) == 2
    result.stdout.fnmatch_lines(["time, summed over 2 workers:"])
