"""Workloads that must not pass for ready, against the real control plane and KubeRay."""

import json

import pytest

from pytest_rayk8s import WorkloadBlocked, WorkloadError, build


def test_failed_kind_in_a_k8s_io_group(rayk8s):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    approval = {"api-approved.kubernetes.io": "unapproved, a test"}
    rayk8s.apply(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "batches.vendor.k8s.io", "annotations": approval},
            "spec": {
                "group": "vendor.k8s.io",
                "scope": "Namespaced",
                "names": {"kind": "Batch", "plural": "batches"},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
            },
        }
    )
    batch = rayk8s.apply({"apiVersion": "vendor.k8s.io/v1", "kind": "Batch", "metadata": {"name": "b"}})
    failed = {"type": "Failed", "status": "True", "reason": "NoDriver"}
    with pytest.raises(WorkloadError, match="NoDriver"):
        batch.patch({"status": {"conditions": [failed]}}).wait_ready(timeout=10)


def test_serve_update_is_awaited(rayk8s):
    service = rayk8s.apply(build.ray_service()).wait_ready(timeout=60)
    for deployment in ("One", "Two"):
        application = {"name": "second", "import_path": "other:app", "deployments": [{"name": deployment}]}
        config = json.dumps({"applications": [application]})
        service.patch({"spec": {"serveConfigV2": config}}).wait_ready(timeout=60)
        shown = service.object["status"]["activeServiceStatus"]["applicationStatuses"]
        assert list(shown) == ["second"]
        assert list(shown["second"]["serveDeploymentStatuses"]) == [deployment]


def test_pods_on_a_deleted_node_are_not_ready(rayk8s):
    node = rayk8s.node()
    cluster = rayk8s.apply(build.ray_cluster()).wait_ready()
    node.delete().wait("deleted")
    with pytest.raises(WorkloadBlocked, match=f"its node {node.name} has been deleted"):
        cluster.wait_ready(raise_on_blocked=True, timeout=10)
