"""Runs anywhere: on kind where a container engine answers, and otherwise on simulated pods."""

import pytest

from pytest_rayk8s import WorkloadError, build


def test_cluster_is_up(ray_cluster):
    assert len(ray_cluster.pods(role="worker")) == 1


def test_cluster_survives_losing_its_head(rayk8s, ray_cluster):
    lost = ray_cluster.head
    with rayk8s.tolerate(ray_cluster):
        lost.delete()
        ray_cluster.wait_ready()
    assert ray_cluster.head != lost


def test_a_fault_is_named_at_once(rayk8s):
    rayk8s.apply(rayk8s.wrap(build.ray_cluster(image="rayproject/Ray:oops")))
    with pytest.raises(WorkloadError) as failure:
        rayk8s.wait_for_idle()
    assert failure.value.reason == "InvalidImageName"
