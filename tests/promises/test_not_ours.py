"""Nothing is removed that a test did not create."""

import pytest
from kubernetes import client

from pytest_rayk8s import Rejected, build

from ..support import small


def priority_class(name):
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name},
        "value": 5,
    }


def test_object_that_may_not_be_read_is_not_ours(rayk8s, project, tmp_path):
    theirs = rayk8s.apply(priority_class(rayk8s.namespace))
    rules = [
        {"apiGroups": ["", "apps", "batch", "ray.io"], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": ["scheduling.k8s.io"], "resources": ["*"], "verbs": ["create", "patch", "delete"]},
    ]
    kubeconfig = small.kubeconfig_with(rayk8s, tmp_path / "config", rules, cluster_wide=True)
    both = [priority_class(theirs.name), priority_class(f"{theirs.name}-new")]
    project.write(f"def test_it(rayk8s): rayk8s.apply_all({both!r})")
    project.run(*small.as_existing(rayk8s, kubeconfig)[:2]).assert_outcomes(passed=1)
    names = [
        each.metadata.name
        for each in client.SchedulingV1Api(rayk8s.platform.api_client).list_priority_class().items
    ]
    assert [name for name in names if name.startswith(theirs.name)] == [theirs.name]


def test_recreated_object_keeps_its_owner(rayk8s, project):
    small.core(rayk8s).create_namespaced_config_map(rayk8s.namespace, small.config_map("theirs"))
    project.write(
        f"""
        def test_it(rayk8s):
            rayk8s.apply({small.config_map("mine")!r})
            rayk8s.apply_all({[small.config_map("theirs", a="b"), small.config_map("mine")]!r}, recreate=True)
        """
    )
    project.run(*small.as_existing(rayk8s)).assert_outcomes(passed=1)
    assert rayk8s.get("ConfigMap", "theirs").object["data"] == {"a": "b"}
    with pytest.raises(Rejected, match="not found"):
        rayk8s.get("ConfigMap", "mine")


def test_shared_definition_goes_with_its_last_user(rayk8s):
    kind = f"Shared{rayk8s.namespace[-6:]}"
    with rayk8s.platform.sandbox() as second:
        with rayk8s.platform.sandbox() as first:
            first.apply(small.definition(kind))
            shared = second.apply(small.definition(kind))
            mine = second.apply({"apiVersion": "example.com/v1", "kind": kind, "metadata": {"name": "mine"}})
        assert "deletionTimestamp" not in shared.object["metadata"]
        assert mine.object
    rayk8s.wait_for_idle(f"crd/{shared.name}", status="deleted", timeout=60)


@pytest.mark.rayk8s(stack="kueue")
def test_scaling_their_queued_cluster_does_not_make_it_ours(rayk8s, project):
    theirs = build.ray_cluster("theirs", queue=rayk8s.queue())
    small.custom(rayk8s).create_namespaced_custom_object(
        "ray.io", "v1", rayk8s.namespace, "rayclusters", theirs
    )
    rayk8s.wait_for_idle(timeout=60)
    project.write(
        "def test_it(rayk8s): rayk8s.get('RayCluster', 'theirs').scale(2).wait_ready(idle_period=0)"
    )
    project.run(*small.as_existing(rayk8s)).assert_outcomes(passed=1)
    assert len(rayk8s.get("RayCluster", "theirs").wait_ready().pods()) == 3
