"""Kinds that have no rule."""

import pytest

from ...support.objects import brief, condition, make, pod, verdict_of


@pytest.mark.parametrize(
    ("api_version", "kind", "passive"),
    [
        ("v1", "ConfigMap", True),
        ("rbac.authorization.k8s.io/v1", "Role", True),
        ("discovery.k8s.io/v1", "EndpointSlice", True),
        ("kueue.x-k8s.io/v1beta2", "Topology", True),
        ("vendor.k8s.io/v1", "Batch", False),
        ("gateway.networking.k8s.io/v1", "Gateway", False),
        ("example.com/v1", "Topology", False),
    ],
)
def test_only_listed_kinds_are_ready_by_existing(api_version, kind, passive):
    expected = ("ready", "Exists") if passive else ("waiting", "NoStatus")
    assert brief(verdict_of(make(api_version, kind, "x"))) == expected


def conditions(*listed, **rest):
    return {"conditions": list(listed), **rest}


@pytest.mark.parametrize(
    ("status", "state", "reason", "phase"),
    [
        (conditions(condition("Failed", reason="NoDriver")), "error", "NoDriver", "failed"),
        (conditions(condition("Ready"), condition("Stalled")), "error", "Stalled", ""),
        (conditions(condition("Complete")), "ready", "Complete", "succeeded"),
        (conditions(condition("Succeeded", "False")), "error", "Failed", "failed"),
        (conditions(condition("Succeeded", "False"), condition("Running")), "ready", "Running", ""),
        (conditions(condition("Ready"), condition("Reconciling")), "waiting", "Reconciling", ""),
        (conditions(condition("Ready", observedGeneration=1)), "waiting", "NotObserved", ""),
        (conditions(condition("Ready", observedGeneration=2)), "ready", "Ready", ""),
        (conditions(condition("Ready"), observedGeneration=1), "waiting", "NotObserved", ""),
        (conditions(condition("Available", "False")), "waiting", "NotAvailable", ""),
        (conditions(condition("Programmed")), "ready", "Programmed", ""),
        (conditions(condition("Ready", "False"), phase="Error"), "error", "Error", "failed"),
        ({"phase": "Completed"}, "ready", "Completed", "succeeded"),
        ({"state": "healthy"}, "ready", "healthy", ""),
        ({"phase": "Failed", "reason": "Why"}, "error", "Why", "failed"),
        ({"phase": "Loading"}, "waiting", "Loading", ""),
        ({"count": 1}, "waiting", "UnknownStatus", ""),
    ],
)
def test_conventional_status(status, state, reason, phase):
    obj = make("vendor.k8s.io/v1", "Batch", "b", status=status)
    obj["metadata"]["generation"] = 2
    verdict = verdict_of(obj)
    assert (verdict.state, verdict.reason, verdict.phase) == (state, reason, phase)


def test_silent_owner_is_as_ready_as_its_work():
    owner = make("example.com/v1", "App", "a")
    assert brief(verdict_of(owner, pod("p", owner))) == ("ready", "ChildrenReady")
    assert brief(verdict_of(owner, make("v1", "ConfigMap", "c", owner))) == ("waiting", "NoStatus")
